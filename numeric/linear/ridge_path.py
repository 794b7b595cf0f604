"""Selection of `lam` by exact leave-one-out error, from one decomposition for all its values."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from numeric.data.arrays import Array
from numeric.data.observations import Observations
from numeric.errors import DependenceError, InputError
from numeric.linear.basis import Basis
from numeric.linear.blocks import CACHED_ENTRIES
from numeric.linear.model import LinearModel
from numeric.linear.objective import LinearObjective
from numeric.linear.solver_selection import solve_objective
from numeric.results.estimate import RidgePath
from numeric.results.statistics import compute_row_norms

type RidgeSolver = Callable[[float], LinearModel | None]

MAX_SPECTRUM_CONDITION = 1e7  # beyond this, one SVD does not resolve the smallest singular value
MIN_LEVERAGE_COMPLEMENT = 1e-13  # a row with less cannot be predicted from the others
COARSE_GRID_SIZE, FINE_GRID_SIZE = 80, 20


def compute_ridge_path(
    objective: LinearObjective, data: Observations, names: Sequence[str], lams: Array | None
) -> RidgePath:
    """Return the leave-one-out errors of `lams` or, for None, of a grid scaled to the data."""

    def solve_ridge(lam: float) -> LinearModel | None:
        if not lam and len(data.y) <= len(names):
            return None
        try:
            return solve_objective(replace(objective, lam=lam), data, names)
        except DependenceError:
            return None

    if len(data.y) < 2:
        raise InputError("Choosing lam by leave-one-out needs at least 2 rows. Give one value.")
    if lams is not None:
        path = _RidgeSpectrum(data, solve_ridge, lams).compute_path(lams)
    else:
        path = _search_penalties(objective, data, solve_ridge)
    if not np.isfinite(path.errors).any():
        raise InputError(
            "For every value of lam, some row has leverage 1, so its leave-one-out error is "
            "undefined. Try larger values."
        )
    return path


def _search_penalties(
    objective: LinearObjective, data: Observations, solve_ridge: RidgeSolver
) -> RidgePath:
    data.require_finite()
    basis, norms = objective.basis, objective.compute_column_norms(data)
    assert isinstance(basis, Basis)
    norms = (basis.estimate_user_norms(norms) if basis.polynomials else norms)[objective.penalised]
    squares = np.clip(norms[norms > 0] if norms.any() else np.ones(1), 1e-140, 1e140) ** 2
    largest = 1e3 * squares.sum()
    starts = np.geomspace(1e-6 * squares.min(), largest, 12)
    spectrum = _RidgeSpectrum(data, solve_ridge, [0.0, *starts])
    norm = spectrum.singular_values[0]
    smallest = spectrum.lam or (max(1e-4 / norm**2, 1e-290) if norm else starts[0])
    coarse = spectrum.compute_path(np.geomspace(smallest, largest, COARSE_GRID_SIZE))
    best = int(coarse.errors.argmin())
    low, high = coarse.lams[[max(best - 1, 0), min(best + 1, COARSE_GRID_SIZE - 1)]]
    fine = spectrum.compute_path(np.geomspace(low, high, FINE_GRID_SIZE + 2)[1:-1])
    lams, order = np.unique(np.append(coarse.lams, fine.lams), return_index=True)
    errors, params = np.append(coarse.errors, fine.errors), np.vstack([coarse.params, fine.params])
    return RidgePath(lams, errors[order], params[order])


class _RidgeSpectrum:
    """The SVD of the covariance factor at the first solvable `lam`.

    Increasing `lam` by δ multiplies the direction with singular value σ by 1 / (1 + δσ²).
    """

    def __init__(self, data: Observations, solve_ridge: RidgeSolver, lams: Iterable[float]) -> None:
        model = next(filter(None, map(solve_ridge, map(float, lams))), None)
        if model is None:
            raise DependenceError(
                "The predictors are linearly dependent, and every lam is too small to determine "
                "the coefficients. Try larger values."
            )
        self.data, self.solve_ridge, self.model = data, solve_ridge, model
        self.lam, self.factor = model.objective.lam, model.compute_covariance_factor()
        self.sqrt_weights = np.ones(1) if data.weights is None else np.sqrt(data.weights)
        penalised, width = self.factor[model.objective.penalised], self.factor.shape[1]
        _, values, rotation = np.linalg.svd(penalised, full_matrices=len(penalised) < width)
        self.rotation = rotation.T
        self.singular_values = np.append(values, np.zeros(width - len(values)))
        rank = width - model.objective.penalised.start
        self.is_resolved = not rank or values[0] < MAX_SPECTRUM_CONDITION * values[rank - 1]
        self.singular_values[rank:] = 0

    def compute_path(self, lams: Array) -> RidgePath:
        errors, params = np.full(len(lams), np.inf), np.full((len(lams), len(self.factor)), np.nan)
        is_usable = lams >= self.lam
        if self.is_resolved:
            errors[is_usable], params[is_usable] = self._shrink_fit(lams[is_usable] - self.lam)
            return RidgePath(lams, errors, params)
        for i in np.flatnonzero(is_usable):
            if model := self.solve_ridge(float(lams[i])):
                whitened, residuals = self._weight_rows(model)
                complements = 1 - compute_row_norms(whitened)[:, None] ** 2
                errors[i] = _sum_deleted_squares(residuals[:, None], complements)[0] / len(whitened)
                params[i] = model.compute_params()
        return RidgePath(lams, errors, params)

    def _shrink_fit(self, increases: Array) -> tuple[Array, Array]:
        whitened, residuals = self._weight_rows(self.model)
        y = self.sqrt_weights * (self.data.y - self.model.objective.y_shift)
        projections = (y @ whitened) @ self.rotation
        penalties = np.minimum(np.outer(self.singular_values, np.sqrt(increases)), 1e150) ** 2
        removed = penalties / (1 + penalties)
        # An extra direction holds each row's residual and 1 − leverage at the initial `lam`.
        residual_terms = np.vstack([removed * projections[:, None], np.ones(len(increases))])
        complement_terms = np.vstack([removed, np.ones(len(increases))])
        errors, step = np.zeros(len(increases)), max(CACHED_ENTRIES // 2 // len(increases), 64)
        for start in range(0, len(y), step):
            rows = slice(start, start + step)
            rotated = np.column_stack([whitened[rows] @ self.rotation, residuals[rows]])
            squares = rotated**2
            squares[:, -1] = 1 - squares[:, :-1].sum(axis=1)
            errors += _sum_deleted_squares(rotated @ residual_terms, squares @ complement_terms)
        params = (self.factor @ self.rotation) @ (projections[:, None] / (1 + penalties))
        params[0] += self.model.objective.y_shift
        return errors / len(y), params.T

    def _weight_rows(self, model: LinearModel) -> tuple[Array, Array]:
        whitened = model.whiten_rows(self.data.X)
        if self.data.weights is not None:
            whitened *= self.sqrt_weights[:, None]
        return whitened, model.compute_residuals(self.data.X, self.data.y) * self.sqrt_weights


def _sum_deleted_squares(residuals: Array, complements: Array) -> Array:
    """Sum (residual / (1 − leverage))² over each column. `residuals` is overwritten."""
    with np.errstate(all="ignore"):
        residuals /= complements
        sums = np.einsum("ij,ij->j", residuals, residuals)
    return np.where(complements.min(axis=0) > MIN_LEVERAGE_COMPLEMENT, sums, np.inf)
