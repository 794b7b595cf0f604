"""An analysed problem: SymPy expressions in which every name has a shape."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain, count
from typing import Literal

import sympy as sp

from derive.expressions.nodes import get_shape
from derive.expressions.unevaluated import OrderPreservingPickle

type Kind = Literal["scalar", "vector", "matrix"]
TRAIT_DESCRIPTIONS = frozendict(
    spd="symmetric positive definite",
    psd="symmetric positive semidefinite",
    diagonal="the diagonal of a diagonal matrix",
    integer="a whole number from 0",
)
"""Descriptions of the traits whose names are not self-explanatory."""


@dataclass(frozen=True)
class Variable:
    """A named scalar (a `Symbol`), or a vector or matrix (a `MatrixSymbol`; a vector is n×1).

    Traits are `spd`, `psd`, `symmetric`, `diagonal`, `positive`, `nonnegative` and `integer`.
    A sign applies to a scalar, or to the entries of a vector or diagonal matrix.
    """

    symbol: sp.Expr
    traits: frozenset[str] = frozenset()

    @property
    def name(self) -> str:
        return str(self.symbol.name)

    @property
    def shape(self) -> tuple[sp.Expr, sp.Expr]:
        return get_shape(self.symbol)

    @property
    def kind(self) -> Kind:
        if isinstance(self.symbol, sp.Symbol):
            return "scalar"
        return "vector" if self.symbol.cols == 1 else "matrix"

    @property
    def is_symmetric(self) -> bool:
        return bool(self.traits & {"spd", "psd", "symmetric", "diagonal"})


@dataclass(frozen=True)
class Scope(OrderPreservingPickle):
    """The names that expressions may use.

    Sizes are symbols. A large literal size or degree is also represented by a symbol,
    with its value in `fixed`, so that exact checks can run at small sizes.
    """

    data: tuple[Variable, ...] = ()
    unknowns: tuple[Variable, ...] = ()
    sizes: tuple[sp.Symbol, ...] = ()
    fixed: dict[sp.Symbol, int] = field(default_factory=dict, hash=False)

    @cached_property
    def variables(self) -> dict[str, Variable]:
        return {variable.name: variable for variable in (*self.unknowns, *self.data)}

    def get_traits(self, expression: sp.Basic) -> frozenset[str]:
        """Return the declared traits of `expression`, if it is a symbol."""
        if expression in self.sizes:
            return frozenset({"positive"})
        is_named = isinstance(expression, sp.Symbol | sp.MatrixSymbol)
        variable = self.variables.get(expression.name) if is_named else None
        return variable.traits if variable else frozenset()

    def has_unknown(self, expression: sp.Basic) -> bool:
        return not self._unknown_symbols.isdisjoint(_collect_symbols(expression))

    @cached_property
    def _unknown_symbols(self) -> frozenset[sp.Basic]:
        return frozenset(unknown.symbol for unknown in self.unknowns)

    @property
    def names(self) -> set[str]:
        return {*self.variables, *(symbol.name for symbol in (*self.sizes, *self.fixed))}


@dataclass(frozen=True)
class ProblemDefinition(Scope):
    """`data` is in `given` order if `has_positional_data`, and otherwise in source order.

    A model has its left side as `response`, an expression in the entries of the data.
    """

    objective: sp.Expr = sp.S.Zero
    constraints: tuple[sp.Equality, ...] = ()
    has_positional_data: bool = False
    response: sp.Expr | None = field(default=None, compare=False)


@lru_cache(maxsize=2**14)
def _collect_symbols(expression: sp.Basic) -> frozenset[sp.Basic]:
    if isinstance(expression, sp.Symbol | sp.MatrixSymbol):
        return frozenset([expression])
    return frozenset().union(*map(_collect_symbols, expression.args))


def allocate_name(preferred_names: Iterable[str], used_names: set[str]) -> str:
    """Add to `used_names` and return the first unused name, numbering the first if all are used."""
    preferred_names = list(preferred_names)
    numbered = (f"{preferred_names[0]}{number}" for number in count(1))
    name = next(name for name in chain(preferred_names, numbered) if name not in used_names)
    used_names.add(name)
    return name
