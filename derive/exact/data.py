"""Convert user data to exact values, validating shapes and declarations."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import sympy as sp

from derive.errors import DataError
from derive.exact import linear_algebra as linear
from derive.exact.evaluator import Evaluator, convert_to_matrix
from derive.exact.linear_algebra import Matrix, Value
from derive.semantics.problem import TRAIT_DESCRIPTIONS, Scope, Variable

type ValueMapping = Mapping[str, Value]
type Values = dict[str, Value]
"""Every name's value, sizes included. Vectors are n×1, and diagonal matrices are n×n."""


def bind_data(scope: Scope, data: Mapping[str, Any], *, decimal: bool = False) -> Values:
    """`data` is laid out as for a solver. With `decimal`, the float 0.1 means 1/10."""
    expected_names = [variable.name for variable in scope.data]
    remedy = f"Give {', '.join(expected_names)}."
    if missing := [name for name in expected_names if name not in data]:
        raise DataError(f"No data for {', '.join(missing)}. {remedy}")
    if extra := [name for name in data if name not in expected_names]:
        raise DataError(f"The problem has no data {', '.join(extra)}. {remedy}")
    values: Values = {symbol.name: value for symbol, value in scope.fixed.items()}
    for variable in sorted(scope.data, key=lambda variable: variable.kind != "scalar"):
        values[variable.name] = _convert_array(variable, data[variable.name], decimal)
        _bind_sizes(variable, values)
        for trait in sorted(variable.traits):
            if not _has_trait(trait, variable, values[variable.name]):
                meaning = TRAIT_DESCRIPTIONS.get(trait, trait)
                raise DataError(f"{variable.name} is declared {meaning}, and these data are not.")
    if unsized := [size.name for size in scope.sizes if size.name not in values]:
        raise DataError(f"No data determine the size {unsized[0]}. Declare it as a number.")
    return values


def convert_to_arguments(variables: Iterable[Variable], values: Values) -> dict[str, Value]:
    """Values as a solver takes and returns them: vectors and diagonals are 1-D."""

    def convert_value(variable: Variable, value: Value) -> Value:
        if not isinstance(value, np.ndarray):
            return value
        if variable.kind == "vector" or "diagonal" in variable.traits:
            return value[:, 0] if value.shape[1] == 1 else value.diagonal().copy()
        return value

    return {variable.name: convert_value(variable, values[variable.name]) for variable in variables}


def stack_values(values: Values, names: Iterable[str] | None = None) -> Matrix:
    """The entries of the values in `names`, by default all, in one column."""
    return np.vstack([convert_to_matrix(values[name]).reshape(-1, 1) for name in names or values])


def unpack_values(column: Matrix, template: Values) -> Values:
    """Split `column` into values with the names and shapes of `template`."""
    values, start = dict[str, Value](), 0
    for name, value in template.items():
        block = column[start : (start := start + getattr(value, "size", 1))]
        values[name] = block.reshape(value.shape) if isinstance(value, np.ndarray) else block.item()
    return values


def create_zeros(variables: Iterable[Variable], sizes: ValueMapping) -> Values:
    evaluate = Evaluator(sizes).evaluate_size
    return {
        v.name: 0 if v.kind == "scalar" else linear.create_filled(*map(evaluate, v.shape))
        for v in variables
    }


def _convert_array(variable: Variable, given: Any, decimal: bool) -> Value:
    is_1d = "diagonal" in variable.traits or variable.kind == "vector"
    rank = 1 if is_1d else 2 * (variable.kind == "matrix")
    array = np.array(given.tolist() if isinstance(given, sp.MatrixBase) else given, dtype=object)
    if variable.kind == "vector" and array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != rank or not array.size:
        form = ("one number", "a list of numbers", "a list of rows of one length")[rank]
        raise DataError(f"{variable.name} must be {form}, but its shape is {array.shape}.")
    exact: Matrix = np.frompyfunc(_convert_number, 3, 1)(array, variable.name, decimal)
    if "diagonal" in variable.traits:
        return linear.create_diagonal(exact)
    return exact[:, None] if is_1d else exact


def _convert_number(item: Any, name: str, decimal: bool) -> int | Fraction:
    try:
        if isinstance(item, float | np.floating):
            value = Fraction(str(item)) if decimal else Fraction(float(item))
        elif isinstance(item, str | Decimal):
            # `Fraction` would expand an arbitrarily large exponent.
            value = Fraction(item) if "e" not in str(item).lower() else Fraction(str(float(item)))
        else:
            value = Fraction(int(item.numerator), int(item.denominator))
    except ValueError, OverflowError, AttributeError, ZeroDivisionError:
        raise DataError(f"{name} holds {item!r}, which is not a finite number.") from None
    return value.numerator if value.denominator == 1 else value


def _bind_sizes(variable: Variable, values: Values) -> None:
    shape = convert_to_matrix(values[variable.name]).shape
    for size, length in zip(variable.shape, shape, strict=True):
        for symbol in size.free_symbols:
            values.setdefault(symbol.name, length - int(size - symbol))
        if (expected := Evaluator(values)(size)) != length:
            raise DataError(
                f"{variable.name} has a dimension of length {length}, but the other data give "
                f"{size} = {expected}."
            )


def _has_trait(trait: str, variable: Variable, value: Value) -> bool:
    matrix = convert_to_matrix(value)
    entries = matrix.diagonal() if "diagonal" in variable.traits else matrix
    if trait in ("positive", "nonnegative"):
        return bool((entries > 0 if trait == "positive" else entries >= 0).all())
    if trait == "integer":
        return isinstance(value, int) and value >= 0
    is_definite = trait not in ("spd", "psd") or linear.is_definite(matrix, strictly=trait == "spd")
    return bool((matrix == matrix.T).all()) and is_definite
