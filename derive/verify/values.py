"""Exact values as a solver's arguments, and their rounding error."""

from collections.abc import Iterable
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from derive.exact.data import Values, convert_to_arguments
from derive.exact.evaluator import Evaluator, convert_to_matrix
from derive.semantics.problem import Variable

type FloatArray = NDArray[np.float64]
type Argument = float | FloatArray | tuple[float | FloatArray, ...]
type Arguments = dict[str, Argument]
"""Data as a solver takes them: floats, 1-D vectors and diagonals, and integer degrees."""


def estimate_rounding_error(evaluator: Evaluator) -> Fraction:
    """An upper bound on the absolute error that rounded functions left in `evaluator`'s values."""
    if not evaluator.is_rounded:
        return Fraction(0)
    magnitudes = (abs(convert_to_matrix(value)).max() for value in evaluator.values.values())
    return Fraction(max(1, *magnitudes), 10**60)


def convert_to_floats(variables: Iterable[Variable], values: Values) -> Arguments:
    """The solver's arguments, as new arrays that it may overwrite."""
    variables = list(variables)
    degrees = {variable.name for variable in variables if "integer" in variable.traits}
    arguments: Arguments = {}
    for name, value in convert_to_arguments(variables, values).items():
        array = np.array(value, dtype=int if name in degrees else float)
        arguments[name] = array if array.ndim else array.item()
    return arguments
