"""An equation as kernels for the solver, and the structure of its nonlinear parameters."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, permutations

import numpy as np
import sympy as sp

from derive.expressions.differentiation import differentiate
from derive.expressions.functions import get_scalar_function
from derive.expressions.scalars import build_scalar_expression
from derive.fitting.nonlinear.formula import CompiledFormula
from derive.fitting.nonlinear.kernel import KernelSymbols
from derive.semantics.model_binding import BoundEquation, ColumnReference, Parameter
from derive.syntax.tree import Name
from numeric.data.arrays import Array
from numeric.optimize.constraints import Constraints
from numeric.optimize.problem import BlockData
from numeric.optimize.variable_projection import Columns, SeparableObjective

_MAX_PERMUTED_PARAMETERS = 5


@dataclass(frozen=True)
class EquationModel:
    """The residual model of a parsed equation."""

    model: BoundEquation

    def create_objective(
        self, data: BlockData[Columns], constraints: Constraints
    ) -> ModelObjective:
        fixed = constraints.fixed
        fixed_indices = tuple(map(constraints.names.index, fixed))
        constants = list(map(np.float64, fixed.values()))
        kernels = CompiledModel(_compile_model(self.model, fixed_indices), constants)
        return SeparableObjective(kernels, data, constraints)


class CompiledModel:
    """A formula with its fixed parameters bound to `constants`."""

    def __init__(self, formula: CompiledFormula, constants: list[np.float64]) -> None:
        self.formula, self.constants = formula, constants
        self.linear_indices, self.nonlinear_indices = formula.linear, formula.nonlinear

    @property
    def structure(self) -> ModelStructure:
        return _analyze_structure(self.formula)

    def evaluate_expression(self, node: sp.Expr, params: Array, columns: Columns) -> Array:
        """Any expression in the formula's symbols, in the shape that its operands broadcast to."""
        values: Array = self.formula.get_value_kernel(node)(params, self.constants, columns)
        return values

    def evaluate_values(self, params: Array, columns: Columns, row_count: int) -> Array:
        values = self.evaluate_expression(self.formula.expression, params, columns)
        return np.full(row_count, values, dtype=float)

    def fill_jacobian(self, params: Array, columns: Columns, out: Array) -> None:
        self.formula.unguarded_kernel(params, self.constants, columns, out)

    def fill_guarded_jacobian(self, params: Array, columns: Columns, out: Array) -> None:
        self.formula.guarded_kernel(params, self.constants, columns, out)

    def fill_basis(self, params: Array, columns: Columns, out: Array) -> None:
        self.formula.basis_kernel(params, self.constants, columns, out)


type ModelObjective = SeparableObjective[CompiledModel]


@dataclass(frozen=True)
class PermutationSymmetry:
    """The parameters of two terms that are otherwise identical. The first of each orders them."""

    first: tuple[int, ...]
    second: tuple[int, ...]
    is_reciprocal: bool
    """Whether the ordering parameter is the reciprocal of a rate, as tau is in exp(-t/tau)."""

    @property
    def indices(self) -> set[int]:
        return {*self.first, *self.second}


@dataclass(frozen=True)
class PeriodicTerm:
    """The argument of a periodic function, and the roles of its parameters."""

    angle: sp.Expr
    column_index: int
    rate_indices: tuple[int, ...]
    """The parameters whose effect on the angle varies between rows."""
    phase_index: int | None

    @property
    def frequency_index(self) -> int | None:
        return self.rate_indices[0] if len(self.rate_indices) == 1 else None


@dataclass(frozen=True)
class ModelStructure:
    components: tuple[tuple[int, ...], ...]
    """The nonlinear parameters of each part of the model, such as one peak of several."""
    permutations: tuple[PermutationSymmetry, ...]
    periodic_terms: tuple[PeriodicTerm, ...]
    features: tuple[sp.Expr, ...]
    """Those of all the periodic terms."""
    is_modulated: bool
    """Whether one periodic term multiplies or contains another."""


def is_periodic(node: sp.Expr) -> bool:
    function = get_scalar_function(node)
    return function is not None and function.period is not None


def find_first_column(symbols: KernelSymbols, node: sp.Expr) -> int:
    return next(i for i, column in enumerate(symbols.columns) if column in node.free_symbols)


@lru_cache(maxsize=1024)
def find_features(symbols: KernelSymbols, node: sp.Expr) -> tuple[sp.Expr, ...]:
    """The largest parts of an angle with data and no parameter: x and x² in w x + r x² + p."""
    if not symbols.is_data_dependent(node):
        return ()
    if not node.has(*symbols.params, *symbols.constants):
        return (node.as_coeff_Mul()[1],)
    if is_periodic(node):
        return ()
    return tuple(dict.fromkeys(f for part in node.args for f in find_features(symbols, part)))


@lru_cache(maxsize=1024)
def split_angle(symbols: KernelSymbols, angle: sp.Expr) -> tuple[sp.Expr, ...]:
    """The terms of an angle, with a constant factor distributed, as in 2π(u x + v z)."""
    factor, rest = angle.as_independent(*symbols.params, *symbols.columns, as_Add=False)
    if not rest.is_Add:
        return (angle,)
    return tuple(term for part in rest.args for term in split_angle(symbols, factor * part))


@lru_cache(maxsize=128)
def _compile_model(model: BoundEquation, fixed_indices: tuple[int, ...]) -> CompiledFormula:
    """Fixed values remain symbols, so that a scan over them compiles the model once."""
    fixed = [model.parameters[index] for index in fixed_indices]
    free = [name for name in model.parameters if name not in fixed]
    symbols = KernelSymbols.create_numbered(len(free), len(fixed), len(model.predictors))
    parameters = dict(zip([*free, *fixed], symbols.params + symbols.constants, strict=True))
    columns = dict(zip(model.predictors, symbols.columns, strict=True))

    def resolve_symbol(leaf: Name) -> sp.Expr:
        if isinstance(leaf, Parameter):
            return parameters[leaf.name]
        return columns[leaf.name] if isinstance(leaf, ColumnReference) else sp.pi

    return _create_formula(build_scalar_expression(model.curve, resolve_symbol), symbols)


_create_formula = lru_cache(maxsize=128)(CompiledFormula)


@lru_cache(maxsize=128)
def _analyze_structure(formula: CompiledFormula) -> ModelStructure:
    symbols = formula.symbols
    indices = {symbols.params[index]: index for index in formula.nonlinear}
    terms = [
        node
        for node in dict.fromkeys(sp.preorder_traversal(formula.expression))
        if (node.is_Function or node.is_Pow)
        and symbols.is_data_dependent(node)
        and node.has(*indices)
    ]
    subsets = dict.fromkeys(tuple(i for s, i in indices.items() if t.has(s)) for t in terms)
    components = [s for s in subsets if not any(set(s) < set(other) for other in subsets)]
    components += [(i,) for i in formula.nonlinear if not any(i in part for part in components)]
    matches = (_match_terms(symbols, indices, *pair) for pair in combinations(terms, 2))
    symmetries = list(dict.fromkeys(filter(None, matches)))
    # (x - m)² matches wherever the whole peak does, and must not be swapped on its own.
    maximal = [s for s in symmetries if not any(s.indices < other.indices for other in symmetries)]
    angles = dict.fromkeys(term.args[0] for term in terms if is_periodic(term))
    periodic_terms = tuple(_analyze_angle(symbols, indices, angle) for angle in angles)
    features = dict.fromkeys(f for angle in angles for f in find_features(symbols, angle))
    is_modulated = _compute_periodic_degree(formula.expression, symbols) > 1
    return ModelStructure(
        tuple(components), tuple(maximal), periodic_terms, tuple(features), is_modulated
    )


def _compute_periodic_degree(node: sp.Expr, symbols: KernelSymbols) -> int:
    """The largest number of periodic functions of the data that are multiplied or nested."""
    degrees = [_compute_periodic_degree(part, symbols) for part in node.args]
    if node.is_Mul:
        return sum(degrees)
    return max(degrees, default=0) + (is_periodic(node) and symbols.is_data_dependent(node))


def _match_terms(
    symbols: KernelSymbols, indices: dict[sp.Symbol, int], left: sp.Expr, right: sp.Expr
) -> PermutationSymmetry | None:
    """The renaming of parameters that turns `left` into `right`, if there is one."""
    left_only = [s for s in indices if s in left.free_symbols - right.free_symbols]
    right_only = [s for s in indices if s in right.free_symbols - left.free_symbols]
    if left.func != right.func or not 0 < len(left_only) == len(right_only):
        return None
    left_only.sort(key=lambda symbol: _rank_parameter(symbols, left, symbol))
    for image in permutations(right_only) if len(right_only) <= _MAX_PERMUTED_PARAMETERS else ():
        if left.xreplace(dict(zip(left_only, image, strict=True))) == right:
            first, second = sorted(tuple(indices[s] for s in side) for side in (left_only, image))
            leader = left_only[0]
            is_reciprocal = _rank_parameter(symbols, left, leader) > 0 and left.has(1 / leader)
            return PermutationSymmetry(first, second, is_reciprocal)
    return None


def _rank_parameter(symbols: KernelSymbols, term: sp.Expr, symbol: sp.Symbol) -> int:
    """0 for a position, which is added to data; 2 for a phase or an exponent; 1 for the rest."""
    nodes = list(sp.preorder_traversal(term))
    if any(
        node.is_Pow and node.exp.has(symbol) and not symbols.is_data_dependent(node.exp)
        for node in nodes
    ):
        return 2
    sums = (node for node in nodes if node.is_Add and symbols.is_data_dependent(node))
    if any(summand.as_coeff_Mul()[1] == symbol for node in sums for summand in node.args):
        return 2 if is_periodic(term) else 0
    return 1


def _analyze_angle(
    symbols: KernelSymbols, indices: dict[sp.Symbol, int], angle: sp.Expr
) -> PeriodicTerm:
    present = [symbol for symbol in indices if symbol in angle.free_symbols]
    rates = [
        indices[symbol]
        for symbol in present
        if symbols.is_data_dependent(differentiate(angle, symbol))
    ]
    phase = next((indices[symbol] for symbol in present if indices[symbol] not in rates), None)
    return PeriodicTerm(angle, find_first_column(symbols, angle), tuple(rates), phase)
