"""Reference solutions from the normal equations in 200-digit decimals, and NIST's data sets."""

import decimal
import json
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

import numeric

DIGITS = 200
convert_to_decimals = np.vectorize(lambda value: Decimal(float(value)), otypes=[object])


def build_design_matrix(X, degree=None, intercept=True):
    """The design matrix, unrounded."""
    X = convert_to_decimals(np.asarray(X).reshape(len(X), -1))
    ones = np.full((len(X), int(intercept)), Decimal(1))
    if degree is not None:
        X = np.cumprod(np.repeat(X, degree, axis=1), axis=1)
    return np.hstack([ones, X])


def invert_matrix(matrix):
    size = len(matrix)
    rows = np.hstack([matrix, convert_to_decimals(np.eye(size))])
    for j in range(size):
        pivot = rows[j] / rows[j, j]
        rows -= np.outer(rows[:, j], pivot)
        rows[j] = pivot
    return rows[:, size:]


@dataclass
class ExactFit:
    params: np.ndarray
    stderr: np.ndarray
    rss: float
    dof: float
    residuals: np.ndarray
    column_norms: np.ndarray  # the norms of the weighted columns
    condition: float  # with those scaled to 1, to within a factor of their number
    predictions: np.ndarray  # at `new`
    prediction_stderr: np.ndarray  # their standard errors

    def compute_error(self, params):
        """The worst error, relative to the largest column-scaled coefficient."""
        worst = np.abs((params - self.params) * self.column_norms).max()
        return worst / np.abs(self.params * self.column_norms).max()


def solve_exactly(
    X,
    y,
    *,
    degree=None,
    intercept=True,
    weights=None,
    lam=0,
    penalize_intercept=False,
    new=None,
    precision=DIGITS,
):
    with decimal.localcontext(prec=precision):
        A, y = build_design_matrix(X, degree, intercept), convert_to_decimals(y)
        w = convert_to_decimals(np.ones(len(y)) if weights is None else weights)
        gram, penalty = (A.T * w) @ A, np.full(A.shape[1], float(lam))
        penalty[: int(intercept and not penalize_intercept)] = 0
        hessian = gram + convert_to_decimals(np.diag(penalty))
        inverted = invert_matrix(hessian)
        params = inverted @ (A.T @ (w * y))
        residuals = y - A @ params
        hat = inverted @ gram if lam else convert_to_decimals(np.eye(len(gram)))
        rss, dof = w @ residuals**2, len(y) - hat.trace()
        cov = (hat @ inverted if lam else inverted) * (rss / dof if dof else Decimal("nan"))
        B = A[:1] if new is None else build_design_matrix(new, degree, intercept)
        return ExactFit(
            params.astype(float),
            _compute_square_roots(cov.diagonal()),
            float(rss),
            float(dof),
            residuals.astype(float),
            _compute_square_roots(gram.diagonal()),
            float((inverted.diagonal() @ hessian.diagonal()).sqrt()),
            (B @ params).astype(float),
            _compute_square_roots(((B @ cov) * B).sum(axis=1)),
        )


def _compute_square_roots(squares):
    return np.array([float(abs(square).sqrt()) for square in squares])


def count_correct_digits(actual, certified):
    """Correct digits in the worst entry, up to 15. Against a certified 0, the error is absolute."""
    error = np.abs(actual - certified) / np.where(certified == 0, 1, np.abs(certified))
    return float(np.clip(-np.log10(max(error.max(), 1e-15)), 0, 15))


@dataclass
class NistSet:
    X: np.ndarray
    y: np.ndarray
    degree: int | None
    intercept: bool
    params: np.ndarray
    stderr: np.ndarray
    r2: float

    def fit(self):
        if self.degree is None:
            return numeric.fit_multiple(self.X, self.y)
        return numeric.fit_polynomial(self.X, self.y, self.degree, intercept=self.intercept)


def load_nist_sets(data_directory):
    sets = {}
    for entry in json.loads((data_directory / "nist" / "index.json").read_text(encoding="utf-8")):
        if entry["kind"] == "linear":
            rows, intercept = np.array(entry["data"], dtype=float), "b0" in entry["parameters"]
            sets[entry["name"]] = NistSet(
                rows[:, 1:],
                rows[:, 0],
                len(entry["parameters"]) - intercept if rows.shape[1] == 2 else None,
                intercept,
                np.array(entry["certified_values"], dtype=float),
                np.array(entry["certified_sd"], dtype=float),
                float(entry["certified_r_squared"]),
            )
    return sets
