"""References for a quadratic problem: which data each accepts, and what error it tolerates."""

import math
from dataclasses import replace
from fractions import Fraction
from functools import cache, cached_property
from random import Random

import numpy as np
import sympy as sp

from derive.exact import linear_algebra as linear
from derive.exact.data import Values, stack_values
from derive.exact.evaluator import Evaluator, convert_to_matrix
from derive.exact.linear_algebra import Matrix
from derive.exact.oracle import NoUniqueMinimumError, Oracle
from derive.semantics.problem import ProblemDefinition
from derive.verify.comparison import ReferenceSolution, UnsuitableDataError, find_minimisers
from derive.verify.values import FloatArray

EPSILON = float(np.finfo(float).eps)
WELL_CONDITIONED_LIMIT = 300
_HALF = Fraction(1, 2)
_ROTATION_COUNT = 3
_MAX_WELL_CONDITIONED_ERROR = 1e4 * EPSILON


class UnderdeterminedError(UnsuitableDataError):
    """The minimiser is not unique at these sizes, as for wide data without a penalty."""


def compute_exact_reference(problem: ProblemDefinition, data: Values) -> ReferenceSolution:
    return _reject_underdetermined(find_minimisers(Oracle(problem, data)), problem, data)


def compute_accuracy_reference(
    problem: ProblemDefinition, data: Values, max_condition: float = WELL_CONDITIONED_LIMIT
) -> ReferenceSolution:
    """By default, accepts only data on which even the normal equations are accurate.

    A higher `max_condition` serves problems without such data, such as polynomials of high degree.
    The error of the normal equations is then tolerated, if it leaves two correct digits.
    """
    stacked = _build_stacked_problem(problem, data, max_condition)
    reference = _reject_underdetermined(stacked.reference, problem, data)
    if max_condition > WELL_CONDITIONED_LIMIT:
        floor = min(EPSILON * stacked.condition**2 / 100, 1e-5)
        return replace(reference, compute_baseline=lambda: max(floor, stacked.measure_qr_error()))
    if len(stacked.constraints) == stacked.oracle.entry_count and problem.sizes:
        raise UnsuitableDataError("the constraints determine the solution")
    if stacked.error_bound > _MAX_WELL_CONDITIONED_ERROR:
        raise UnsuitableDataError("the solution is too sensitive to the residuals")
    return reference


def compute_stability_reference(
    problem: ProblemDefinition, data: Values, max_condition: float
) -> ReferenceSolution:
    """The baseline is the larger of QR's error and the effect of rounding the data."""
    stacked = _build_stacked_problem(problem, data, max_condition)
    reference = stacked.reference
    if reference.null_space is not None:
        raise UnsuitableDataError("the minimiser is not unique")

    @cache
    def compute_baseline() -> float:
        rounding_effect = reference.compute_error(_minimize_at_rounded_data(problem, data))
        return max(stacked.measure_qr_error(), rounding_effect)

    return replace(reference, compute_baseline=compute_baseline, condition=stacked.condition)


def compute_intermediate_condition(problem: ProblemDefinition, data: Values) -> float:
    """The largest condition number of a matrix that is formed and inverted, as Z G Z' + s I."""
    evaluate = Evaluator(data)
    inverted = (part.arg for part in _find_data_subexpressions(problem, sp.Inverse))
    formed = (evaluate(part) for part in inverted if not isinstance(part, sp.MatrixSymbol))
    return max((float(np.linalg.cond(np.asarray(m, float))) for m in formed), default=1.0)


def _build_stacked_problem(
    problem: ProblemDefinition, data: Values, max_condition: float
) -> StackedProblem:
    stacked = StackedProblem(problem, data)
    if not stacked.condition <= max_condition:
        raise UnsuitableDataError(f"the condition number exceeds {max_condition:g}")
    return stacked


def _reject_underdetermined(
    reference: ReferenceSolution, problem: ProblemDefinition, data: Values
) -> ReferenceSolution:
    """A null space is accepted only if it comes from a singular matrix that is declared `psd`."""
    if reference.null_space is not None:
        psd = {v.name: convert_to_matrix(data[v.name]) for v in problem.data if "psd" in v.traits}
        definite = {name: m + linear.create_identity(len(m)) for name, m in psd.items()}
        if not psd or find_minimisers(Oracle(problem, data | definite)).null_space is not None:
            raise UnderdeterminedError
    return reference


def _minimize_at_rounded_data(problem: ProblemDefinition, data: Values) -> Values:
    """The minimiser after a rounding error is added to each datum and each sum of matrices."""
    random, rounded = Random(0), dict(data)
    for variable in problem.data:
        if "integer" not in variable.traits:
            value = _add_rounding_errors(convert_to_matrix(data[variable.name]), random)
            rounded[variable.name] = value[0, 0] if variable.kind == "scalar" else value
    for part in _find_data_subexpressions(problem, sp.MatAdd):
        rounded[part] = _add_rounding_errors(convert_to_matrix(Evaluator(rounded)(part)), random)
    return find_minimisers(Oracle(problem, rounded)).point


def _find_data_subexpressions(
    problem: ProblemDefinition, node_class: type[sp.Expr]
) -> list[sp.Expr]:
    """The objective's nodes of `node_class` that hold only data, innermost first."""
    names = problem.names
    return [
        part
        for part in dict.fromkeys(sp.postorder_traversal(problem.objective))
        if isinstance(part, node_class)
        and not problem.has_unknown(part)
        and all(symbol.name in names for symbol in part.free_symbols)
    ]


def _add_rounding_errors(matrix: Matrix, random: Random) -> Matrix:
    units = np.array(random.choices(range(-4, 5), k=matrix.size), dtype=object)
    units = units.reshape(matrix.shape)
    if np.array_equal(matrix, matrix.T):
        units = np.triu(units) + np.triu(units, 1).T
    return np.asarray(matrix * (1 + units * Fraction(1, 2**55)))


class StackedProblem:
    """A quadratic problem as min ‖A x − t‖ subject to C x = d, in floats.

    A is the exact Hessian's Cholesky factor, which every way of stacking and whitening the
    objective gives up to a rotation. The minimiser is lazy, so `condition` rejects data cheaply.
    """

    def __init__(self, problem: ProblemDefinition, data: Values) -> None:
        self.data, self.oracle = data, (oracle := Oracle(problem, data))
        self.factor = _factor_hessian(oracle)
        _, _, independent = linear.reduce_rows(oracle.constraints.T, oracle.constraints.T[:, :0])
        constraints = oracle.constraints[independent].astype(float)
        self.constraints = constraints / np.linalg.norm(constraints, axis=1, keepdims=True)
        basis, _ = np.linalg.qr(self.constraints.T, mode="complete")
        self.row_space, self.null_space = np.hsplit(basis, [len(constraints)])
        self.norm = _compute_singular_range(self.factor)[0] * bool(self.factor.size)
        # That of A on the feasible directions, times that of the constraints.
        largest, smallest = _compute_singular_range(self.constraints)
        if (feasible := self.factor @ self.null_space).size:
            largest, smallest = largest * self.norm, smallest * _compute_singular_range(feasible)[1]
        self.condition = largest / smallest if smallest else math.inf

    @cached_property
    def reference(self) -> ReferenceSolution:
        return find_minimisers(self.oracle)

    @cached_property
    def solution(self) -> FloatArray:
        return np.asarray(stack_values(self.reference.point)[:, 0], dtype=float)

    @cached_property
    def residual_norm(self) -> float:
        """From the exact minimum of the objective, which would cancel in floats."""
        oracle, point = self.oracle, stack_values(self.reference.point)
        at_zero = Evaluator(self.data | oracle.zeros)(oracle.problem.objective)
        mean_slope = linear.multiply_matrices(oracle.hessian, point) * _HALF + oracle.linear_term
        return math.sqrt(max(at_zero + (point * mean_slope).sum(), 0))

    @property
    def error_bound(self) -> float:
        """ε(κ + κ²‖r‖/(‖A‖‖x‖)), the first-order error of a backward-stable solve."""
        scale = self.norm * float(np.linalg.norm(self.solution))
        relative_residual = self.residual_norm / scale if scale else 0.0
        return EPSILON * self.condition * (1 + self.condition * relative_residual)

    def measure_qr_error(self) -> float:
        """The larger error of QR and `lstsq`, maximised over a few random rotations."""
        random, rank, errors = np.random.default_rng(0), len(self.factor), []
        constraints, row_space, null_space = self.constraints, self.row_space, self.null_space
        origin = row_space @ np.linalg.solve(constraints @ row_space, constraints @ self.solution)
        for _ in range(_ROTATION_COUNT):
            rotation, _ = np.linalg.qr(random.normal(size=(rank + 4, rank + 1)))
            matrix = rotation[:, :rank] @ self.factor
            target = matrix @ self.solution + rotation[:, rank] * self.residual_norm
            matrix, target = matrix @ null_space, target - matrix @ origin
            q, r = np.linalg.qr(matrix)
            steps = np.linalg.lstsq(r, q.T @ target, rcond=0)[0], np.linalg.lstsq(matrix, target)[0]
            errors += [np.linalg.norm(origin + null_space @ step - self.solution) for step in steps]
        return float(max(errors) / (np.linalg.norm(self.solution) or 1))


def _factor_hessian(oracle: Oracle) -> FloatArray:
    """R with 2 RᵀR = the Hessian, and as many rows as its rank. Only the last step rounds.

    Adding the constraints' squares makes a Hessian convex off the feasible set too.
    """
    matrix, rows = oracle.hessian * _HALF, []
    for power in range(-1, 80, 8) if len(oracle.constraints) else ():
        if linear.is_definite(matrix, strictly=False):
            break
        squares = linear.multiply_matrices(oracle.constraints.T, oracle.constraints)
        matrix = matrix + squares * Fraction(2) ** power
    for row, denominator in linear.eliminate_symmetric(matrix):
        if (pivot := row[0]) > 0:
            scaled = (row / pivot).astype(float) * math.sqrt(pivot / denominator)
            rows.append(np.append(np.zeros(len(matrix) - len(row)), scaled))
        elif row.any():
            raise NoUniqueMinimumError("the objective has no lower bound")
    return np.reshape(rows, (len(rows), len(matrix)))


def _compute_singular_range(matrix: FloatArray) -> tuple[float, float]:
    """The largest and the smallest singular value, which are 1 for an empty matrix."""
    values = np.linalg.svdvals(matrix) if matrix.size else np.ones(1)
    return float(values[0]), float(values[-1])
