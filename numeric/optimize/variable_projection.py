"""Separable models, which have exact derivatives and are linear in some of their parameters.

Variable projection on many candidates at once is the fast, approximate descent of a search.
Candidates are the rows of an array of parameters. Only their nonlinear entries are read, because
the optimal linear ones follow from those by a linear solve.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from numeric.data.arrays import Array
from numeric.optimize.constraints import Constraints, Indices
from numeric.optimize.levenberg_marquardt import run_levenberg_marquardt
from numeric.optimize.linearization import (
    MAX_QR_ENTRIES,
    LeastSquaresObjective,
    Linearization,
    Minimum,
    SolverFailure,
    compute_upper_gram,
    factor_gram,
    factor_qr,
)
from numeric.optimize.optimality import find_minimum
from numeric.optimize.problem import BlockData

_RIDGE = 1e-13
_BATCH_ENTRIES = 16_000
type Columns = Sequence[Array]
type ModelKernel = Callable[[Array, Columns, Array], None]
"""`kernel(params, columns, out)` writes output i to `out[i]`. `params[k]` may be an array."""

_CHUNK_ROWS = 8192
"""A chunk's temporaries stay in the cache, and no n × p array is allocated."""
_WARM_START_ROWS = 4000
LARGE_ROW_COUNT = 8 * _WARM_START_ROWS


class SeparableKernels(Protocol):
    """A model in its free parameters, which is linear in those at `linear_indices`."""

    linear_indices: list[int]
    nonlinear_indices: list[int]

    def evaluate_values(self, params: Array, columns: Columns, row_count: int) -> Array: ...

    def fill_jacobian(self, params: Array, columns: Columns, out: Array) -> None:
        """The Jacobian's columns, then the values. May give NaN at a removable singularity."""

    def fill_guarded_jacobian(self, params: Array, columns: Columns, out: Array) -> None:
        """Slower, and finite wherever the true derivatives are."""

    def fill_basis(self, params: Array, columns: Columns, out: Array) -> None:
        """The coefficient of each linear parameter, then the remaining term."""


class SeparableObjective[Kernels: SeparableKernels = Any](LeastSquaresObjective):
    def __init__(
        self, kernels: Kernels, data: BlockData[Columns], constraints: Constraints
    ) -> None:
        row_count = len(data.response)
        super().__init__(constraints, row_count, data.compute_response_norm())
        self.kernels, self.data = kernels, data
        size = math.ceil(row_count / (round(row_count / _CHUNK_ROWS) or 1)) or 1
        self._chunks = [data]
        if size < row_count:
            starts = range(0, row_count, size)
            self._chunks = [select_rows(data, slice(start, start + size)) for start in starts]
        self._buffer = np.empty((len(self.names) + 1, size))
        self._kernel: ModelKernel = kernels.fill_jacobian

    def replace_data(self, data: BlockData[Columns]) -> SeparableObjective[Kernels]:
        return SeparableObjective(self.kernels, data, self.constraints)

    def find_local_minimum(self, start: Array) -> Minimum | SolverFailure:
        """With many rows, the minimum on a random sample of them is the start."""
        if self.row_count >= LARGE_ROW_COUNT:
            rows = np.random.default_rng(0).integers(self.row_count, size=_WARM_START_ROWS)
            sample = self.replace_data(select_rows(self.data, np.sort(rows)))
            if (point := sample.linearize(start)).rss < math.inf:
                point = run_levenberg_marquardt(sample, point, self.bounds, 1e-2, 100)
                outcome = find_minimum(sample, point.params)
                if isinstance(outcome, Minimum):
                    outcome = find_minimum(self, outcome.params)
                if isinstance(outcome, Minimum):
                    return outcome
        return find_minimum(self, start)

    def linearize(self, params: Array) -> Linearization:
        point = Linearization(params, self._factor_jacobian(self._kernel, params))
        if point.rss == math.inf and self._kernel != self.kernels.fill_guarded_jacobian:
            guarded = self.kernels.fill_guarded_jacobian
            point = Linearization(params, self._factor_jacobian(guarded, params))
            if point.rss < math.inf:
                self._kernel = guarded
        return point

    def compute_curvature(self, params: Array, steps: Array) -> Array:
        """By differences of the exact Jacobian."""
        if self.row_count * len(steps) <= MAX_QR_ENTRIES:
            curvature = self._multiply_curvature(self._kernel, params, steps).dot(steps.T)
        else:
            # After this rotation only the first steps move nonlinear parameters. B is zero among
            # the others, which therefore need no pass over the data.
            nonlinear = self.kernels.nonlinear_indices
            rotation, count = np.linalg.qr(steps[:, nonlinear], mode="complete")[0], len(nonlinear)
            rotated, curvature = rotation.T @ steps, np.zeros((len(steps), len(steps)))
            products = self._multiply_curvature(self._kernel, params, rotated[:count])
            curvature[:count] = products @ rotated.T
            curvature[count:, :count] = curvature[:count, count:].T
            curvature = rotation @ curvature @ rotation.T
        if not math.isfinite(curvature.sum()):
            guarded = self.kernels.fill_guarded_jacobian
            curvature = self._multiply_curvature(guarded, params, steps).dot(steps.T)
        return np.asarray(curvature)

    def compute_residuals(self, params: Array) -> Array:
        values = self.kernels.evaluate_values(params, self.data.predictors, self.row_count)
        return self.data.apply_weights(values - self.data.response)

    def evaluate_batch(self, kernel: ModelKernel, candidates: Array, output_count: int) -> Array:
        """The weighted outputs for each row of `candidates`, the last one minus the response."""
        out = np.empty((output_count, len(candidates), self.row_count))
        kernel(candidates.T[:, :, None], self.data.predictors, out)
        out[-1] -= self.data.response
        return self.data.apply_weights(out).transpose(1, 0, 2)

    def _multiply_curvature(self, kernel: ModelKernel, params: Array, steps: Array) -> Array:
        """(J' − J)ᵀr ≈ B s for each step s, with J and r at `params` and J' at `params + s`."""
        points = np.concatenate([params[None], params + steps])
        if self.row_count * len(points) <= MAX_QR_ENTRIES:
            out = self.evaluate_batch(kernel, points, len(self._buffer))
            products = out[:, :-1] @ out[0, -1]
        else:
            products = np.zeros(points.shape)
            for chunk in self._chunks:
                for index, point in enumerate(points):
                    out = self._evaluate_chunk(kernel, point, chunk)
                    if not index:
                        residuals = out[-1].copy()
                    products[index] += out[:-1] @ residuals
        return np.asarray(products[1:] - products[0])

    def _factor_jacobian(self, kernel: ModelKernel, params: Array) -> Array:
        if self._buffer.size <= MAX_QR_ENTRIES:
            return factor_qr(self._evaluate_chunk(kernel, params, self.data))
        gram = reduce(np.add, map(compute_upper_gram, self._iterate_chunks(kernel, params)))
        factor = factor_gram(gram)
        if factor is None and not np.isnan(gram).any():
            parts = [factor_qr(out).T for out in self._iterate_chunks(kernel, params)]
            factor = factor_qr(np.hstack(parts))
        return gram if factor is None else factor

    def _iterate_chunks(self, kernel: ModelKernel, params: Array) -> Iterator[Array]:
        return (self._evaluate_chunk(kernel, params, chunk) for chunk in self._chunks)

    def _evaluate_chunk(
        self, kernel: ModelKernel, params: Array, chunk: BlockData[Columns]
    ) -> Array:
        """[J r] transposed, in a buffer that the next call overwrites."""
        out = self._buffer
        if chunk is not self.data:
            out = out.reshape(-1)[: len(out) * len(chunk.response)].reshape(len(out), -1)
        kernel(params, chunk.predictors, out)
        residuals = out[-1]
        residuals -= chunk.response
        return chunk.apply_weights(out)


def select_rows(data: BlockData[Columns], rows: Indices | slice) -> BlockData[Columns]:
    sqrt_weights = None if data.sqrt_weights is None else data.sqrt_weights[rows]
    columns = [column[rows] for column in data.predictors]
    return BlockData(columns, data.response[rows], sqrt_weights)


def project_candidates(objective: SeparableObjective, candidates: Array) -> tuple[Array, Array]:
    """The candidates with their optimal linear parameters, and the `rss` of each."""
    size = max(8, _BATCH_ENTRIES // objective.row_count)
    if not len(candidates):
        return candidates, np.empty(0)
    starts = range(0, len(candidates), size)
    parts = [_project_batch(objective, candidates[start : start + size]) for start in starts]
    params, rss = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
    return params, rss


def refine_candidates(
    objective: SeparableObjective, candidates: Array, max_steps: int
) -> tuple[Array, Array]:
    """Levenberg-Marquardt on the nonlinear parameters, with a damping for each candidate."""
    params, rss = project_candidates(objective, candidates)
    bounds, damping = objective.bounds, np.full(len(params), 1e-2)
    active = np.flatnonzero(np.isfinite(rss))
    for _ in range(max_steps):
        if not len(active):
            break
        moved = params[active] - _compute_steps(objective, params[active], damping[active])
        trial, trial_rss = project_candidates(objective, bounds.clip(moved) if bounds else moved)
        is_lower = trial_rss < rss[active]
        has_converged = np.abs(trial_rss - rss[active]) <= 1e-7 * rss[active]
        params[active[is_lower]], rss[active[is_lower]] = trial[is_lower], trial_rss[is_lower]
        increased = np.maximum(damping[active] * 6, 1e-4)
        damping[active] = np.where(is_lower, damping[active] / 8, increased)
        active = active[~has_converged & (damping[active] < 1e6)]
    return params, rss


def _project_batch(objective: SeparableObjective, candidates: Array) -> tuple[Array, Array]:
    linear, bounds = objective.kernels.linear_indices, objective.bounds
    columns = objective.evaluate_batch(objective.kernels.fill_basis, candidates, len(linear) + 1)
    params, residuals = candidates.copy(), columns[:, -1]
    if linear:
        gram, norms = _compute_scaled_gram(columns)
        values = -_solve_normal_equations(gram, norms)
        if bounds:
            is_active = np.zeros(values.shape, dtype=bool)
            for _ in linear:
                clipped = np.clip(values, bounds.lower[linear], bounds.upper[linear])
                if not (is_outside := np.abs(clipped - values) > 0).any():
                    break
                # Hold the parameters that violate a bound on it, and solve for the others again.
                is_active |= is_outside
                active_values = np.where(is_active, clipped, 0.0) * norms[:, :-1] / norms[:, -1:]
                shifted = gram.copy()
                shifted[:, :-1, -1] += np.matvec(gram[:, :-1, :-1], active_values)
                free_values = -_solve_normal_equations(shifted, norms, is_active)
                values = np.where(is_active, clipped, free_values)
        params[:, linear] = values
        residuals = residuals + (values[:, None] @ columns[:, :-1])[:, 0]
    rss = np.vecdot(residuals, residuals)
    return params, np.where(np.isfinite(rss) & np.isfinite(params).all(axis=1), rss, np.inf)


def _compute_steps(objective: SeparableObjective, params: Array, damping: Array) -> Array:
    kernels, bounds, output_count = objective.kernels, objective.bounds, params.shape[1] + 1
    columns = objective.evaluate_batch(kernels.fill_jacobian, params, output_count)
    if np.isnan(columns.sum()):
        columns = objective.evaluate_batch(kernels.fill_guarded_jacobian, params, output_count)
    gram, norms = _compute_scaled_gram(columns)
    is_active = bounds.is_binding(params, gram[:, :-1, -1]) if bounds else None
    # Damp each parameter by the part of its column that is orthogonal to the linear columns.
    linear = np.array(kernels.linear_indices, int)
    nonlinear = np.array(kernels.nonlinear_indices, int)
    cross_gram = gram[:, linear[:, None], nonlinear]
    coefficients = _solve_with_ridge(gram[:, linear[:, None], linear], cross_gram)
    orthogonal = 1 - (cross_gram * coefficients).sum(axis=1)
    gram[:, nonlinear, nonlinear] += damping[:, None] * np.maximum(orthogonal, 1e-10)
    return _solve_normal_equations(gram, norms, is_active)


def _compute_scaled_gram(columns: Array) -> tuple[Array, Array]:
    """Gram matrices with unit diagonals, and the column norms. Non-finite entries become 0."""
    gram = columns @ columns.mT
    squares = gram.diagonal(axis1=1, axis2=2)
    if squares.min() > 1e-290 and squares.max() < 1e290:
        norms = np.sqrt(squares)
        return gram / (norms[:, :, None] * norms[:, None, :]), norms
    # A column such as exp(b year) is representable where its square is not.
    scales, is_extreme = np.ones(squares.shape), (squares < 1e-290) | (squares > 1e290)
    peaks = np.abs(columns[is_extreme]).max(axis=1)
    scales[is_extreme] = np.where((peaks > 1e-305) & (peaks < np.inf), peaks, 1.0)
    selected = (scales != 1).any(axis=1)
    scaled = columns[selected] / scales[selected, :, None]
    gram[selected] = scaled @ scaled.mT
    norms = np.where(squares > 1e-300, np.sqrt(squares), np.inf)
    gram /= norms[:, :, None] * norms[:, None, :]
    gram[~np.isfinite(gram)] = 0.0
    norms[np.isinf(norms[:, -1]), -1] = 0.0
    return gram, norms * scales


def _solve_normal_equations(
    gram: Array, norms: Array, is_active: NDArray[np.bool_] | None = None
) -> Array:
    """Solve A x ≈ b from each scaled Gram matrix of [A b], with x = 0 where `is_active`."""
    matrices, rhs = gram[:, :-1, :-1], gram[:, :-1, -1:]
    if is_active is not None:
        is_free = ~is_active[:, :, None]
        matrices, rhs = matrices * (is_free & is_free.mT), rhs * is_free
    return np.asarray(_solve_with_ridge(matrices, rhs)[..., 0] * norms[:, -1:] / norms[:, :-1])


def _solve_with_ridge(matrices: Array, rhs: Array) -> Array:
    if matrices.shape[1] == 1:
        return rhs / (matrices + _RIDGE)
    return np.asarray(np.linalg.solve(matrices + _RIDGE * np.eye(matrices.shape[1]), rhs))
