"""The exact minimiser of a problem at given data. It reads the objective, and no derivation."""

from fractions import Fraction

import numpy as np

from derive.exact import linear_algebra as linear
from derive.exact.data import Values, create_zeros, stack_values, unpack_values
from derive.exact.evaluator import Evaluator, convert_to_matrix
from derive.exact.linear_algebra import Matrix, Value
from derive.exact.quadratic import NotQuadraticError, Quadratic, get_coefficients
from derive.semantics.problem import ProblemDefinition


class NoUniqueMinimumError(ArithmeticError):
    """At these data the problem has no minimiser, or many."""


class Oracle:
    """A quadratic problem at fixed data: the objective is ½ xᵀ `hessian` x + `linear_term`ᵀ x + c,
    and the constraints are `constraints` x = `targets`, where x stacks all the unknowns' entries.

    Data may hold `Quadratic` variables with negative indices. The minimiser is then a polynomial
    in those variables.
    """

    def __init__(self, problem: ProblemDefinition, data: Values) -> None:
        self.problem, self.zeros = problem, create_zeros(problem.unknowns, data)
        self.entry_count = sum(convert_to_matrix(zero).size for zero in self.zeros.values())
        point = np.fromiter(map(Quadratic.create_variable, range(self.entry_count)), object)
        evaluate = Evaluator(data | self.unpack_point(point))
        self.hessian, self.linear_term = self._extract_derivatives(evaluate(problem.objective))
        sides = (evaluate(c.lhs) - evaluate(c.rhs) for c in problem.constraints)
        residuals = [residual for side in sides for residual in convert_to_matrix(side).flat]
        self.constraints, self.targets = self._extract_constraints(residuals)
        self.is_rounded = evaluate.is_rounded

    def compute_gradient(self, point: Values) -> Values:
        """The objective's gradient with respect to each unknown."""
        return self.unpack_point(self.hessian @ stack_values(point, self.zeros) + self.linear_term)

    def compute_minimiser(self) -> Values:
        start, directions = self.find_feasible_set()
        if not directions.size:
            return self.unpack_point(start)
        hessian, slope = self.restrict_objective(start, directions)
        if not linear.is_definite(hessian):
            raise NoUniqueMinimumError("the Hessian is not positive definite")
        step = linear.multiply_matrices(directions, linear.solve(hessian, slope))
        return self.unpack_point(start - step)

    def restrict_objective(self, origin: Matrix, directions: Matrix) -> tuple[Matrix, Matrix]:
        """The Hessian and the linear term in z, where x = `origin` + `directions` z is feasible."""
        if not len(self.constraints):
            return self.hessian, self.linear_term
        multiply = linear.multiply_matrices
        slope = multiply(directions.T, multiply(self.hessian, origin) + self.linear_term)
        return multiply(directions.T, multiply(self.hessian, directions)), slope

    def find_feasible_set(self) -> tuple[Matrix, Matrix]:
        """A feasible point, and a basis of the constraints' null space."""
        reduced, targets, pivots = linear.reduce_rows(self.constraints, self.targets)
        if any(map(bool, targets[len(pivots) :, 0])):
            raise NoUniqueMinimumError("the constraints contradict each other")
        free = [column for column in range(self.entry_count) if column not in pivots]
        start = linear.create_filled(self.entry_count, 1)
        directions = linear.create_identity(self.entry_count)[:, free]
        start[pivots] = targets[: len(pivots)]
        directions[pivots] = reduced[: len(pivots), free] * -1
        return start, directions

    def unpack_point(self, stacked: Matrix) -> Values:
        return unpack_values(stacked, self.zeros)

    def _extract_derivatives(self, objective: Value) -> tuple[Matrix, Matrix]:
        hessian = linear.create_filled(self.entry_count, self.entry_count)
        slope = linear.create_filled(self.entry_count, 1)
        for monomial, value in get_coefficients(objective).items():
            indices, value = _split_monomial(monomial, value)
            if len(indices) == 2:
                hessian[indices] += value
                hessian[indices[::-1]] += value
            elif indices:
                slope[indices[0], 0] += value
        return hessian, slope

    def _extract_constraints(self, residuals: list[Value]) -> tuple[Matrix, Matrix]:
        matrix = linear.create_filled(len(residuals), self.entry_count)
        targets = linear.create_filled(len(residuals), 1)
        for row, residual in enumerate(residuals):
            for monomial, value in get_coefficients(residual).items():
                indices, value = _split_monomial(monomial, value)
                if len(indices) == 2:
                    raise NotQuadraticError
                if indices:
                    matrix[row, indices[0]] += value
                else:
                    targets[row, 0] -= value
        return matrix, targets


def _split_monomial(
    monomial: tuple[int, ...], value: int | Fraction
) -> tuple[tuple[int, ...], Value | Quadratic]:
    """The indices of a monomial's unknowns, and its coefficient times the data's variables."""
    indices = tuple(index for index in monomial if index >= 0)
    data_indices = tuple(index for index in monomial if index < 0)
    return indices, Quadratic({data_indices: value}) if data_indices else value
