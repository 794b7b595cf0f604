"""Compile SymPy expressions to one NumPy function that computes each subexpression once.

Only generated symbols (p0, c0, x0, ...), numbers and registered functions reach the source.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import sympy as sp

from derive.errors import ReadError
from derive.expressions.functions import get_scalar_function
from derive.functions import FUNCTIONS

_MAX_UNROLLED_POWER = 16
_UFUNC_NAMES = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}
_NAMESPACE = {"np": np, "math": math, "FUNCTIONS": FUNCTIONS}
_NAMESPACE |= {name: getattr(np, name) for name in _UFUNC_NAMES.values()}


@dataclass(frozen=True)
class KernelSymbols:
    """The symbols for a model's free parameters, fixed parameters and data columns."""

    params: tuple[sp.Symbol, ...]
    constants: tuple[sp.Symbol, ...]
    columns: tuple[sp.Symbol, ...]

    @classmethod
    def create_numbered(
        cls, parameter_count: int, constant_count: int, column_count: int
    ) -> KernelSymbols:
        counts = {"p": parameter_count, "c": constant_count, "x": column_count}
        return cls(*(sp.symbols(f"{letter}:{count}") for letter, count in counts.items()))

    def is_data_dependent(self, expression: sp.Expr) -> bool:
        """Whether `expression` depends on a column."""
        return not expression.free_symbols.isdisjoint(self.columns)


class Kernel(partial[Any]):
    """A compiled function that pickles as its source. `partial` adds no Python call frame."""

    source: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_kernel, (self.source,)


def _load_kernel(source: str) -> Kernel:
    namespace: dict[str, Any] = dict(_NAMESPACE)
    exec(source, namespace)
    kernel = Kernel(namespace["kernel"])
    kernel.source = source
    return kernel


def compile_kernel(expressions: Sequence[sp.Expr], symbols: KernelSymbols) -> Kernel:
    """`kernel(params, constants, columns, out)` writes expression i to `out[i]`. All broadcast."""
    emitter = _KernelEmitter(symbols, expressions)
    for index, expression in enumerate(expressions):
        emitter.emit_store(expression, f"out[{index}]")
    return emitter.compile_function("p, c, x, out")


def compile_value(expression: sp.Expr, symbols: KernelSymbols) -> Kernel:
    """`kernel(params, constants, columns)` returns the value, in its operands' broadcast shape."""
    emitter = _KernelEmitter(symbols, [expression])
    result = emitter.emit_expression(expression)
    emitter.lines.append(f"return {result}")
    return emitter.compile_function("p, c, x")


class _KernelEmitter:
    """Emits one operation a line; each `emit_` method returns the name of its result.

    Scalars are combined before they are applied to a column.
    """

    def __init__(self, symbols: KernelSymbols, expressions: Sequence[sp.Expr]) -> None:
        self.symbols = symbols
        used = set().union(*(expression.free_symbols for expression in expressions))
        groups = {"p": symbols.params, "c": symbols.constants, "x": symbols.columns}
        self.lines = [
            f"{symbol} = {argument}[{index}]"
            for argument, group in groups.items()
            for index, symbol in enumerate(group)
            if symbol in used
        ]
        self._temporaries: dict[str, str] = {}
        self._ufunc_calls: dict[str, tuple[int, str]] = {}
        """For the result of a binary operation: its line index, and an open call of its ufunc."""

    def compile_function(self, parameters: str) -> Kernel:
        return _load_kernel("\n    ".join([f"def kernel({parameters}):", *self.lines]))

    def emit_store(self, node: sp.Expr, target: str) -> None:
        """A column's last operation writes directly to `target`, which saves a copy."""
        first_new_line, name = len(self.lines), self.emit_expression(node)
        index, open_call = self._ufunc_calls.get(name, (-1, ""))
        if index >= first_new_line and self.symbols.is_data_dependent(node):
            self.lines[index] = f"{name} = {open_call}, {target})"
        else:
            self.lines.append(f"{target} = {name}")

    def emit_expression(self, node: sp.Expr) -> str:
        if node.is_Symbol:
            return str(node)
        if not node.free_symbols:
            return _format_constant(node)
        if node.is_Add and _get_common_coefficient(node) == 1:
            return self._emit_sum(node)
        if node.is_Add or node.is_Mul or (node.is_Pow and node.exp.is_Integer):
            return self._emit_product(node)
        if node.is_Pow:
            return self._emit_power(node.base, node.exp)
        argument, entry = self.emit_expression(node.args[0]), get_scalar_function(node)
        if entry is None:  # A `NanGuard`.
            return self._emit_assignment(f"np.where(np.isnan({argument}), 0.0, {argument})")
        if entry.numpy_source and not entry.scipy_name:
            return self._emit_assignment(entry.numpy_source.format(argument))
        return self._emit_assignment(f"FUNCTIONS[{entry.name!r}].evaluate({argument})")

    def _emit_assignment(self, source: str) -> str:
        if source not in self._temporaries:
            self._temporaries[source] = f"t{len(self._temporaries)}"
            self.lines.append(f"{self._temporaries[source]} = {source}")
        return self._temporaries[source]

    def _emit_binary(self, left: str, operator: str, right: str) -> str:
        name = self._emit_assignment(f"{left} {operator} {right}")
        open_call = f"{_UFUNC_NAMES[operator]}({left}, {right}"
        self._ufunc_calls.setdefault(name, (len(self.lines) - 1, open_call))
        return name

    def _emit_sum(self, node: sp.Expr) -> str:
        first, *others = sorted(
            node.args, key=lambda t: (self.symbols.is_data_dependent(t), _is_negative(t))
        )
        if _is_negative(first):
            minuend = self.emit_expression(node - first)
            return self._emit_binary(minuend, "-", self.emit_expression(-first))
        total = self.emit_expression(first)
        for term in others:
            operator, operand = ("-", -term) if _is_negative(term) else ("+", term)
            total = self._emit_binary(total, operator, self.emit_expression(operand))
        return total

    def _emit_product(self, node: sp.Expr) -> str:
        coefficient, scalars, vectors = sp.S.One, list[str](), list[str]()
        for factor in sp.Mul.make_args(node):
            if not factor.free_symbols:
                coefficient *= factor
                continue
            base, power = factor.args if factor.is_Pow and factor.exp.is_Integer else (factor, 1)
            if base.is_Add:
                common_coefficient = _get_common_coefficient(base)
                coefficient *= common_coefficient**power
                base = base / common_coefficient
            (vectors if self.symbols.is_data_dependent(base) else scalars).append(
                self._emit_integer_power(self.emit_expression(base), int(power))
            )
        if coefficient != 1:
            scalars.append(_format_constant(coefficient))
        # A fixed order, so that products with common leading factors share their partial product.
        vectors.sort(key=lambda name: (len(name), name), reverse=True)
        return self._emit_chain([self._emit_chain(names) for names in (vectors, scalars) if names])

    def _emit_chain(self, factors: list[str]) -> str:
        product, *others = factors
        for factor in others:
            product = self._emit_binary(min(product, factor), "*", max(product, factor))
        return product

    def _emit_integer_power(self, base: str, power: int) -> str:
        if abs(power) > _MAX_UNROLLED_POWER:
            return self._emit_assignment(f"{base} ** {power}.0")
        if power < 0:
            return self._emit_integer_power(self._emit_binary("1.0", "/", base), -power)
        if power == 1:
            return base
        halves = power // 2, power - power // 2
        return self._emit_chain([self._emit_integer_power(base, half) for half in halves])

    def _emit_power(self, base: sp.Expr, exponent: sp.Expr) -> str:
        emit = self.emit_expression
        if exponent.is_Rational and exponent.q == 2:
            root = self._emit_assignment(f"np.sqrt({emit(base)})")
            return self._emit_integer_power(root, exponent.p)
        if base.is_number and base.is_positive:
            return self._emit_assignment(f"np.exp({emit(exponent * sp.log(base))})")
        return self._emit_assignment(f"{emit(base)} ** {emit(exponent)}")


def _is_negative(term: sp.Expr) -> bool:
    return bool(term.as_coeff_Mul()[0] < 0)


def _get_common_coefficient(total: sp.Expr) -> sp.Expr:
    """The number that SymPy distributed over a sum, as in 0.3 (x - m), which loses digits."""
    magnitudes = {abs(term.as_coeff_Mul()[0]) for term in total.args}
    magnitude = magnitudes.pop() if len(magnitudes) == 1 else sp.S.One
    return -magnitude if total.could_extract_minus_sign() else magnitude


def _format_constant(constant: sp.Expr) -> str:
    value = complex(constant)
    if value.imag or not math.isfinite(value.real):
        raise ReadError(
            "A constant subexpression of the model, such as log(0) or sqrt(-1), is not a finite "
            "real number."
        )
    return f"({value.real!r})"
