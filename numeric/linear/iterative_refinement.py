"""Iterative refinement with residuals and gradients in extended precision.

The coefficients are double-doubles, so each step reduces the error by about ε·κ, and not ε·κ².
"""

import math
from dataclasses import replace

import numpy as np

from numeric.data.arrays import EPSILON, Array
from numeric.data.observations import Observations
from numeric.linear.dependence import find_dependent_columns
from numeric.linear.extended_precision import (
    EXTENDED_EPSILON,
    DoubleDouble,
    ExtendedPrecision,
    SlicedArray,
    add_exactly,
    add_extended,
    multiply_extended,
    round_up_to_power_of_two,
)
from numeric.linear.objective import (
    ExtendedSolution,
    LinearObjective,
    LinearSolution,
    estimate_gram_condition,
)
from numeric.linear.qr import compute_triangle, factorize_scaled, invert_triangle
from numeric.results.statistics import compute_row_norms

MAX_STEPS = 40
MAX_EXTRA_BITS = 80
# Beyond this `gram_condition`, a float64 covariance factor loses several digits.
MAX_FLOAT_FACTOR_CONDITION = 1e4
MAX_VARIANCE_CANCELLATION = 1e4
MIN_SUBTRACTED_DOF = 1e-3
MIN_DIRECT_DOF = 1e-7  # below this, the residuals cancel even though `dof` does not


def refine_solution(
    solution: LinearSolution, objective: LinearObjective, data: Observations, error_ratio: float
) -> LinearSolution:
    """Refine a solution whose error may be `error_ratio` times the target."""
    columns = objective.basis.compute_extended(data.X, slice(None))
    y = add_exactly(data.y, -objective.y_shift)
    extra_bits = math.log2(max(error_ratio, solution.gram_condition)) + 16
    system = _SlicedSystem(objective, columns, y, data.weights, min(extra_bits, MAX_EXTRA_BITS))
    solution = _refine_coefficients(solution, system)
    if error_ratio < math.inf:  # from Cholesky, which has tested the variances for cancellation
        return solution
    return _refine_ridge_variance(solution, objective, system, len(data.y))


def refine_on_triangle(
    solution: LinearSolution, objective: LinearObjective, triangle: Array, row_count: int
) -> LinearSolution:
    """Solve a reduced ridge problem exactly, which leaves only the error of the reduction."""
    if not objective.lam or find_dependent_columns(solution).any():
        return solution
    columns, y = map(DoubleDouble.from_floats, (triangle[:, :-1], triangle[:, -1]))
    system = _SlicedSystem(objective, columns, y, None, MAX_EXTRA_BITS)
    solution = _refine_coefficients(solution, system)
    return replace(_refine_ridge_variance(solution, objective, system, row_count), extended=None)


def has_dof_cancellation(solution: LinearSolution, row_count: int) -> bool:
    """Whether a ridge fit so nearly interpolates that its `dof` or its `rss` loses digits."""
    if solution.dof is not None:
        return solution.dof < MIN_DIRECT_DOF
    if solution.shrinkage is None or row_count > len(solution.norms):
        return False
    return bool(row_count - np.sum(solution.shrinkage**2) < MIN_SUBTRACTED_DOF)


def _refine_coefficients(solution: LinearSolution, system: _SlicedSystem) -> LinearSolution:
    scales, y_scale, data_rows = system.scales, system.y_scale, slice(system.data_row_count)
    factor = corrected_factor = solution.covariance_factor * scales[:, None]
    correction, shrinkage, condition = None, solution.shrinkage, solution.gram_condition
    if condition > MAX_FLOAT_FACTOR_CONDITION:
        whitened = system.whiten_rows(factor)
        upper, norms = factorize_scaled(whitened)
        correction = invert_triangle(upper) / norms[:, None]
        corrected_factor = factor @ correction
        condition = estimate_gram_condition(corrected_factor * (solution.norms / scales)[:, None])
        if shrinkage is not None:
            shrinkage = compute_triangle(whitened[data_rows] @ correction).T

    start = (solution.coefficients * (scales / y_scale))[:, None]
    (high, low), residuals = system.minimise_residuals(start, corrected_factor, condition)
    rss = float(residuals[data_rows, 0] @ residuals[data_rows, 0])
    if rss < EXTENDED_EPSILON**2 * system.data_row_count:  # the fit is exact
        rss = 0.0
    coefficients = DoubleDouble(high[:, 0], low[:, 0]).scale_exactly(y_scale)
    return replace(
        solution,
        coefficients=coefficients.high / scales,
        covariance_factor=corrected_factor / scales[:, None],
        gram_condition=condition,
        rss=rss * y_scale * y_scale,
        shrinkage=shrinkage,
        extended=ExtendedSolution(system.precision, scales, coefficients, factor, correction),
    )


def _refine_ridge_variance(
    solution: LinearSolution, objective: LinearObjective, system: _SlicedSystem, row_count: int
) -> LinearSolution:
    """Where the covariance or the degrees of freedom cancel, compute both without subtraction.

    Orthonormal responses that span the columns are fitted. Their coefficients are a factor of the
    covariance, and their minima sum to the degrees of freedom within that span.
    """
    if solution.shrinkage is None or solution.extended is None:
        return solution
    user_factor = objective.basis.transform @ solution.covariance_factor
    limits = MAX_VARIANCE_CANCELLATION * compute_row_norms(user_factor @ solution.shrinkage)
    if (compute_row_norms(user_factor) <= limits).all() and not has_dof_cancellation(
        solution, row_count
    ):
        return solution
    responses = system.build_spanning_responses()
    start = np.zeros((len(system.scales), responses.shape[1]))
    factor, condition = solution.covariance_factor * system.scales[:, None], solution.gram_condition
    coefficients, residuals = system.minimise_residuals(start, factor, condition, responses)
    transform = objective.basis.extended_transform
    scaled_transform = transform.scale_exactly(1 / system.scales)
    sampling_factor = system.precision.multiply_matrices(scaled_transform, coefficients).high
    dof, rss = row_count - responses.shape[1] + float(np.sum(residuals**2)), solution.rss
    if dof < EPSILON:
        # The residuals may be below even extended precision; they equal λ Sᵀb to within `dof`.
        params = solution.extended.evaluate_rows(transform).high[objective.penalised]
        rss = float(np.sum((objective.lam * params @ sampling_factor[objective.penalised]) ** 2))
    return replace(solution, rss=rss, dof=dof, sampling_factor=sampling_factor)


class _SlicedSystem:
    """[columns, y] stacked on the penalty, scaled by powers of two and sliced once."""

    def __init__(
        self,
        objective: LinearObjective,
        columns: DoubleDouble,
        y: DoubleDouble,
        weights: Array | None,
        extra_bits: float,
    ) -> None:
        self.data_row_count = n = len(y.high)
        shape = (n + len(objective.penalty), objective.basis.width + 1)
        rows = DoubleDouble(np.zeros(shape, order="F"), np.zeros(shape, order="F"))
        rows.high[:n, :-1], rows.low[:n, :-1] = columns
        rows.high[:n, -1], rows.low[:n, -1] = y
        if objective.lam:
            penalty = (part[objective.penalised] for part in objective.basis.extended_transform)
            rows.high[n:, :-1], rows.low[n:, :-1] = penalty
        self.weights: Array | None = None
        if objective.lam or weights is not None:
            # √weight would be rounded, so only its power of two is multiplied into the row.
            all_weights = np.full((shape[0], 1), objective.lam)
            all_weights[:n, 0] = 1 if weights is None else weights
            row_scales = round_up_to_power_of_two(np.sqrt(all_weights))
            rows, self.weights = rows.scale_exactly(row_scales), all_weights / row_scales**2
        self.sqrt_weights = np.ones((1, 1)) if self.weights is None else np.sqrt(self.weights)
        scales = round_up_to_power_of_two(np.abs(rows.high).max(axis=0))
        rows = rows.scale_exactly(1 / scales)
        self.scales, self.y_scale, self.columns = scales[:-1], float(scales[-1]), rows.high[:, :-1]
        self.precision = ExtendedPrecision(extra_bits, max(shape))
        self.slices = self.precision.slice_array(rows)

    def whiten_rows(self, factor: Array) -> Array:
        padded = DoubleDouble.from_floats(np.vstack([factor, np.zeros(len(factor))]))
        return self._multiply_sliced(self.slices, padded).high * self.sqrt_weights

    def build_spanning_responses(self) -> Array:
        """Return responses that are orthonormal under the weights, and span the data columns."""
        n, sqrt_weights = self.data_row_count, self.sqrt_weights[: self.data_row_count]
        is_wide = n <= len(self.scales)
        directions = np.eye(n) if is_wide else np.linalg.qr(self.columns[:n] * sqrt_weights).Q
        return np.pad(directions / sqrt_weights, ((0, len(self.columns) - n), (0, 0)))

    def minimise_residuals(
        self, start: Array, factor: Array, gram_condition: float, responses: Array | None = None
    ) -> tuple[DoubleDouble, Array]:
        """Return the coefficients, and the weighted residuals with the opposite sign.

        Each column of `start` is fitted to y or, if given, to that column of `responses`.
        """
        high = np.vstack([start, np.full(start.shape[1], -1.0 if responses is None else 0.0)])
        low, previous_size = np.zeros_like(high), math.inf
        contraction = min(64 * EPSILON * gram_condition, 1.0)
        tolerance = max(2.0 ** -(52 + self.precision.extra_bits), EXTENDED_EPSILON / 16)
        for _ in range(MAX_STEPS):
            residuals = weighted = self._multiply_sliced(self.slices, DoubleDouble(high, low))
            if responses is not None:
                residuals = weighted = add_extended(residuals, DoubleDouble.from_floats(-responses))
            if self.weights is not None:
                weighted = multiply_extended(residuals, DoubleDouble.from_floats(self.weights))
            whitened_step = factor.T @ self._multiply_sliced(self.slices.T, weighted).high[:-1]
            step, size = factor @ whitened_step, float(np.linalg.norm(whitened_step))
            high[:-1], carry = add_exactly(high[:-1], -step)
            high[:-1], low[:-1] = add_exactly(high[:-1], low[:-1] + carry)
            if size * contraction <= tolerance or size >= previous_size:
                break
            previous_size = size
        final_residuals = (residuals.high - self.columns @ step) * self.sqrt_weights
        return DoubleDouble(high[:-1], low[:-1]), final_residuals

    def _multiply_sliced(self, left: SlicedArray, right: DoubleDouble) -> DoubleDouble:
        return left @ self.precision.slice_array(right, axis=0)
