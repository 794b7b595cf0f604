"""A model's right side, compiled: its values, its Jacobian, and which parameters are linear."""

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any

import sympy as sp

from derive.expressions.differentiation import normalize_formula
from derive.expressions.stabilization import remove_guards, stabilize_model
from derive.fitting.nonlinear.kernel import Kernel, KernelSymbols, compile_kernel, compile_value


class CompiledFormula:
    """`linear` and `nonlinear` are parameter indices. Each kernel is compiled on first use."""

    def __init__(self, expression: sp.Expr, symbols: KernelSymbols) -> None:
        self._original, self.symbols = expression, symbols
        # `doit` expands functions that SymPy lacks, so that the search sees the log in log10.
        model = stabilize_model(normalize_formula(expression).doit(), symbols.params)
        self.expression, self._derivatives = model.value, model.derivatives
        orders = symbols.params, symbols.params[::-1]
        linear = max((_select_linear_parameters(model.value, order) for order in orders), key=len)
        self.linear = [i for i, symbol in enumerate(symbols.params) if symbol in linear]
        self.nonlinear = [i for i, symbol in enumerate(symbols.params) if symbol not in linear]
        self._value_kernels: dict[sp.Expr, Kernel] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # Kernels that other pickled objects refer to keep their identity.
        kernels = {name: item for name, item in vars(self).copy().items() if type(item) is Kernel}
        return CompiledFormula, (self._original, self.symbols), kernels

    @cached_property
    def unguarded_kernel(self) -> Kernel:
        """The Jacobian's columns, then the value. It has no NaN guards, and so may give NaN."""
        powers = [power for power in self.expression.atoms(sp.Pow) if not power.exp.is_number]
        shared_powers = {power.base ** (power.exp - 1): power / power.base for power in powers}
        derivatives = [remove_guards(item).xreplace(shared_powers) for item in self._derivatives]
        return compile_kernel([*derivatives, self.expression], self.symbols)

    @cached_property
    def guarded_kernel(self) -> Kernel:
        """The Jacobian's columns with NaN guards, then the value."""
        return compile_kernel([*self._derivatives, self.expression], self.symbols)

    @cached_property
    def basis_kernel(self) -> Kernel:
        """The coefficient of each linear parameter, then the remainder of the model."""
        coefficients = [remove_guards(self._derivatives[index]) for index in self.linear]
        zeros = {self.symbols.params[index]: sp.S.Zero for index in self.linear}
        return compile_kernel([*coefficients, self.expression.xreplace(zeros)], self.symbols)

    def get_value_kernel(self, part: sp.Expr) -> Kernel:
        """For any expression in the formula's symbols."""
        if part not in self._value_kernels:
            self._value_kernels[part] = compile_value(part, self.symbols)
        return self._value_kernels[part]


def _select_linear_parameters(
    expression: sp.Expr, candidates: Iterable[sp.Symbol]
) -> set[sp.Symbol]:
    selected: set[sp.Symbol] = set()
    for symbol in candidates:
        if _compute_degree(expression, selected | {symbol}) <= 1:
            selected.add(symbol)
    return selected


def _compute_degree(node: sp.Expr, symbols: Collection[sp.Symbol]) -> int:
    """The degree in these symbols together, where any value above 1 means nonlinear."""
    if not node.args:
        return int(node in symbols)
    degrees = [_compute_degree(argument, symbols) for argument in node.args]
    if node.is_Add:
        return max(degrees)
    return sum(degrees) if node.is_Mul else 2 * any(degrees)
