"""Changes of basis for wide ridge problems and for penalised polynomials."""

import decimal
from fractions import Fraction

import numpy as np

from numeric.data.observations import Observations
from numeric.linear.basis import Basis, RidgeBasis
from numeric.linear.extended_precision import DoubleDouble, add_exactly
from numeric.linear.objective import LinearObjective
from numeric.linear.qr import factorize_sorted_rows

MIN_WIDE_COLUMNS = 40
MAX_GRAM_COLUMNS = 2000  # beyond this, the Gram matrix of all the columns is too expensive
MAX_ROW_CONDITION = 100
MAX_PENALTY_RATIO = 1e4
DECIMAL_DIGITS = 350


def select_ridge_basis(objective: LinearObjective, data: Observations) -> Basis | RidgeBasis:
    basis = objective.basis
    if isinstance(basis, Basis) and basis.polynomials:
        return _orthogonalise_with_penalty(basis, objective, data)
    if isinstance(basis, Basis) and len(basis.shift) > max(2 * len(data.y), MIN_WIDE_COLUMNS):
        return _restrict_to_row_space(basis, objective, data)
    return basis


def _restrict_to_row_space(
    basis: Basis, objective: LinearObjective, data: Observations
) -> Basis | RidgeBasis:
    """Ridge coefficients lie in the row space of X, so n basis columns are sufficient."""
    data.require_finite()
    X, first = data.X.get_block(), int(basis.has_constant)
    rows = X[1:] - X[0] if objective.penalised.start and len(X) > 1 else X
    rows = rows / (max(rows.max(), -rows.min()) or 1.0)
    combinations = np.zeros((basis.width, first + len(rows)))
    combinations[:first, :first] = 1
    eigenvalues, eigenvectors = np.linalg.eigh(rows @ rows.T)
    if eigenvalues[-1] < MAX_ROW_CONDITION**2 * eigenvalues[0]:
        np.matmul(rows.T, eigenvectors / np.sqrt(eigenvalues), out=combinations[first:, first:])
    elif len(basis.shift) > MAX_GRAM_COLUMNS:
        order, directions, _ = factorize_sorted_rows(rows.T)
        combinations[first + order, first:] = directions
    else:
        return basis
    transform = DoubleDouble.from_floats(combinations.copy())
    if basis.has_constant:
        offsets = -basis.shift @ combinations[1:]
        transform.high[0], transform.low[0] = add_exactly(combinations[0], offsets)
    return RidgeBasis(basis, DoubleDouble.from_floats(combinations), transform)


def _orthogonalise_with_penalty(
    basis: Basis, objective: LinearObjective, data: Observations
) -> Basis | RidgeBasis:
    """Return columns that are nearly orthogonal when stacked on the penalty.

    The penalty on monomial coefficients can exceed the data term by 10⁵⁰ in one direction and be
    negligible in another, so Gram-Schmidt runs in decimal arithmetic.
    """
    norms = objective.compute_column_norms(data)
    norms[norms == 0] = 1
    if not np.abs(objective.penalty / norms).max() > MAX_PENALTY_RATIO:
        return basis
    with decimal.localcontext(prec=DECIMAL_DIGITS):
        transform = np.vectorize(_convert_to_decimal, otypes=[object])(basis.rational_transform)
        lengths = np.array([decimal.Decimal(norm) for norm in norms.tolist()])
        penalty = transform[objective.penalised] * decimal.Decimal(objective.lam).sqrt()
        columns = np.vstack([np.diag(lengths), penalty])
        for j in range(1, basis.width):
            pivot = columns[:, j - 1]
            columns[:, j:] -= np.outer(pivot, pivot @ columns[:, j:] / (pivot @ pivot))
        combinations = columns[: basis.width] / lengths[:, None]
        rounded = map(DoubleDouble.from_exact, (combinations, transform @ combinations))
        return RidgeBasis(basis, *rounded)


def _convert_to_decimal(value: Fraction | int) -> decimal.Decimal:
    return decimal.Decimal(value.numerator) / value.denominator
