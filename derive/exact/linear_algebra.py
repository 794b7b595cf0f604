"""Rational linear algebra, on NumPy arrays of Python objects."""

from collections.abc import Iterator
from fractions import Fraction
from math import lcm
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Scalar = int | Fraction
"""Inside the oracle, a `Quadratic` stands in for a scalar: it has the same ring operations."""
type Matrix = NDArray[Any]
"""A 2-D array of scalars, with dtype object."""
type Value = Scalar | Matrix

_MIN_INNER_SIZE = 4  # Below this, clearing denominators costs more than it saves.


class UndefinedError(ArithmeticError):
    """An expression has no value at these data: a singular inverse, or the log of a negative."""


def create_filled(rows: int, columns: int, value: int = 0) -> Matrix:
    return np.full((rows, columns), value, dtype=object)


def create_diagonal(entries: ArrayLike) -> Matrix:
    flat = np.ravel(np.asarray(entries, dtype=object))
    matrix = create_filled(len(flat), len(flat))
    np.fill_diagonal(matrix, flat)
    return matrix


def create_identity(size: int) -> Matrix:
    return create_diagonal([1] * size)


def multiply_matrices(left: Matrix, right: Matrix) -> Matrix:
    if len(right) < _MIN_INNER_SIZE or not (_is_rational(left) and _is_rational(right)):
        return np.asarray(left @ right)
    (a, a_scale), (b, b_scale) = clear_denominators(left), clear_denominators(right)
    return _divide_entries(a @ b, a_scale * b_scale)


def reduce_rows(matrix: Matrix, right: Matrix) -> tuple[Matrix, Matrix, list[int]]:
    """Both sides of `matrix x = right` in reduced row echelon form, and the pivot columns.

    Bareiss's elimination stays in integers: each division by the last pivot is exact.
    """
    width, last = matrix.shape[1], 1
    rows = clear_denominators(np.hstack([matrix, right]))[0]
    pivots: list[int] = []
    for column in range(width):
        top = len(pivots)
        pivot_index = next((row for row in range(top, len(rows)) if rows[row, column]), None)
        if pivot_index is None:
            continue
        rows[[top, pivot_index]] = rows[[pivot_index, top]]
        pivot_row = rows[top].copy()
        rows = (rows * pivot_row[column] - np.outer(rows[:, column], pivot_row)) // last
        rows[top], last = pivot_row, pivot_row[column]
        pivots.append(column)
    rows = _divide_entries(rows, last)
    return rows[:, :width], rows[:, width:], pivots


def solve(matrix: Matrix, right: Matrix) -> Matrix:
    if not _is_rational(right):
        return multiply_matrices(solve(matrix, create_identity(len(matrix))), right)
    _, solution, pivots = reduce_rows(matrix, right)
    if len(pivots) < len(matrix):
        raise UndefinedError("a matrix that is inverted is singular")
    return solution


def is_definite(matrix: Matrix, *, strictly: bool = True) -> bool:
    """Whether a symmetric matrix is positive definite, or else positive semidefinite."""
    return all(row[0] > 0 or not (strictly or row.any()) for row, _ in eliminate_symmetric(matrix))


def eliminate_symmetric(matrix: Matrix) -> Iterator[tuple[Matrix, int]]:
    """The first row of each Schur complement, as integers and their denominator, by Bareiss."""
    (complement, scale), last = clear_denominators(matrix), 1
    while len(complement):
        row, complement = complement[0], complement[1:, 1:]
        yield row, last * scale
        if pivot := row[0]:
            complement, last = (complement * pivot - np.outer(row[1:], row[1:])) // last, pivot


def _is_rational(matrix: Matrix) -> bool:
    return all(isinstance(entry, int | Fraction) for entry in matrix.flat)


def clear_denominators(matrix: Matrix) -> tuple[Matrix, int]:
    """The matrix times its common denominator, and that denominator."""
    scale = lcm(*{entry.denominator for entry in matrix.flat})
    return np.frompyfunc(lambda x: x.numerator * (scale // x.denominator), 1, 1)(matrix), scale


def _divide_entries(matrix: Matrix, denominator: int) -> Matrix:
    divide = np.frompyfunc(lambda entry: Fraction(entry, denominator), 1, 1)
    return matrix if denominator == 1 else divide(matrix)
