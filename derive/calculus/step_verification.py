"""Verify every printed statement in exact arithmetic, against the oracle, at two sets of sizes."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import batched, islice
from random import Random

import numpy as np
import sympy as sp

from derive.calculus.builder import DerivationBuilder
from derive.calculus.steps import DerivationRecord, StepStatement, Validity
from derive.errors import StepCheckError, UnsupportedError
from derive.exact import linear_algebra as linear
from derive.exact.data import Values
from derive.exact.evaluator import Evaluator, convert_to_matrix
from derive.exact.linear_algebra import UndefinedError, Value
from derive.exact.oracle import Oracle
from derive.exact.quadratic import Quadratic, get_coefficients
from derive.exact.sampling import INTEGER_REGION, draw_values, generate_solvable_samples
from derive.expressions import operators
from derive.semantics.problem import Variable

DIFFERENCE_STEP = Fraction(1, 2**80)
"""A central difference with this step is exact for a quadratic, and otherwise has 45 digits."""
_REQUIRED_SAMPLES = 2
_MAX_ATTEMPTS = 80

type OracleSample = tuple[Values, Oracle | None]
"""Random data, with their oracle if the problem is quadratic."""


def verify_steps(builder: DerivationBuilder, samples: Iterable[OracleSample] | None = None) -> None:
    """Raise `StepCheckError` for a false statement. Default `samples` suit a quadratic problem."""
    if samples is None:
        samples = (sample[:2] for sample in generate_solvable_samples(builder.problem))
    pass_count = 0
    for seed, (data, oracle) in enumerate(islice(samples, _MAX_ATTEMPTS)):
        try:
            _StepVerifier(builder.record, data, oracle, Random(seed)).verify_statements()
        except UndefinedError:
            continue  # The sample violates an assumption, or is outside a function's domain.
        if (pass_count := pass_count + 1) == _REQUIRED_SAMPLES:
            return
    raise UnsupportedError(
        "The derivation cannot be verified: its formulas are undefined at random data. Declare "
        "the signs and traits of the data, as in 'where w > 0, S: spd'."
    )


def compute_stationary_point(record: DerivationRecord, data: Values, oracle: Oracle) -> Values:
    """Return the minimiser and its Lagrange multipliers."""
    if record.lagrangian is None:
        return oracle.compute_minimiser()
    lagrangian, unknowns = record.substitute_definitions(record.lagrangian), record.scope.unknowns
    saddle = Oracle(replace(record.problem, objective=lagrangian, unknowns=unknowns), data)
    point = saddle.unpack_point(linear.solve(saddle.hessian, saddle.linear_term * -1))
    return point | oracle.compute_minimiser()


class StepEvaluator(Evaluator):
    """Evaluates defined symbols and derivative operators too, without any derivation rule."""

    def __init__(self, values: Values, definitions: Mapping[sp.Expr, sp.Expr]) -> None:
        super().__init__(values)
        self._inputs, self._definitions = values, definitions

    def _compute_value(self, node: sp.Basic) -> Value:
        if node in self._definitions:
            return self(self._definitions[node])
        is_exact_partial = isinstance(node, operators.Partial) and not self.is_rounded
        if is_exact_partial or isinstance(node, operators.Gradient):
            return self._compute_gradient(*node.args)
        if isinstance(node, operators.Partial | operators.VectorPartial):
            function, unknown = node.args
            forward = self._evaluate_shifted(function, {unknown: DIFFERENCE_STEP})
            backward = self._evaluate_shifted(function, {unknown: -DIFFERENCE_STEP})
            return (forward - backward) / (2 * DIFFERENCE_STEP)
        if isinstance(node, operators.ShiftedResidual):
            function, point, step = node.args
            unknowns = list(self._definitions.get(point, [point]))
            shifts = dict(zip(unknowns, convert_to_matrix(self(step)).flat, strict=True))
            return self._evaluate_shifted(function, shifts)
        return super()._compute_value(node)

    def _compute_gradient(self, function: sp.Expr, unknown: sp.Expr) -> Value:
        """Read the gradient from one evaluation on polynomials. A scalar has a 0-D `indices`."""
        point = np.asarray(self(unknown))
        indices = np.arange(point.size).astype(object).reshape(point.shape)
        shift = np.frompyfunc(Quadratic.create_variable, 1, 1)(indices)
        coefficients = get_coefficients(self._evaluate_shifted(function, {unknown: shift}))
        gradient: Value = np.frompyfunc(lambda k: coefficients.get((k,), 0), 1, 1)(indices)
        return gradient

    def _evaluate_shifted(self, function: sp.Expr, shifts: dict[sp.Expr, Value]) -> Value:
        shifted = {unknown.name: self(unknown) + shift for unknown, shift in shifts.items()}
        return StepEvaluator(self._inputs | shifted, self._definitions)(function)


class _StepVerifier:
    """Verifies the statements of `record` at one sample of data."""

    def __init__(
        self, record: DerivationRecord, data: Values, oracle: Oracle | None, random: Random
    ) -> None:
        self.record, self.oracle, self.random = record, oracle, random
        self.data = draw_values(record.free_parameters, data, random, INTEGER_REGION)
        self.has_feasible_direction = True
        if oracle:
            origin, basis = oracle.find_feasible_set()
            self.has_feasible_direction = bool(basis.size)
            self._bind_variables(record.directions, oracle.unpack_point(self._sample_span(basis)))
            true_values = oracle.unpack_point(origin + self._sample_span(basis))
            self._bind_variables(record.true_values, true_values)

    def verify_statements(self) -> None:
        for number, step in enumerate(self.record.steps, 1):
            if not all(map(self._is_true, step.statements)):
                raise StepCheckError(
                    f"Step {number} ({step.reason}) failed verification, so the derivation is not "
                    "returned. This is a bug in lsq-derive: please report the problem."
                )

    def _is_true(self, statement: StepStatement) -> bool:
        left, right = statement.relation.args
        if statement.validity in (Validity.BY_DEFINITION, Validity.BY_HYPOTHESIS):
            return True
        is_at_minimum = statement.validity is Validity.AT_MINIMUM
        evaluate = self.at_minimum if is_at_minimum else self.at_random_point
        if statement.validity is Validity.OVER_NOISE:
            moment = _get_moment(statement.relation)
            evaluate.values[moment] = self._compute_moment(moment)
        if isinstance(statement.relation, sp.Equality | operators.ApproximateEquality):
            return evaluate.are_equal(evaluate(left), evaluate(right))
        return bool(evaluate(left) > evaluate(right)) or not self.has_feasible_direction

    @cached_property
    def at_random_point(self) -> Evaluator:
        unknowns = self.record.scope.unknowns
        return self._create_evaluator(draw_values(unknowns, self.data, self.random, INTEGER_REGION))

    @cached_property
    def at_minimum(self) -> Evaluator:
        assert self.oracle
        point = compute_stationary_point(self.record, self.data, self.oracle)
        return self._create_evaluator(self.data | point)

    def _create_evaluator(self, values: Values) -> Evaluator:
        evaluator = StepEvaluator(values, self.record.definitions)
        evaluator.is_rounded = not self.oracle or self.oracle.is_rounded
        return evaluator

    @cached_property
    def _noise_model(self) -> tuple[Evaluator, list[tuple[range, linear.Matrix]]]:
        """The minimiser as a polynomial in the noise of the first column of each response.

        The list has the variable indices and the covariance of each response's noise.
        """
        data, noises, start = dict(self.data), [], -1
        for pair in batched(self.record.find_relations(Validity.BY_HYPOTHESIS), 2, strict=True):
            mean, covariance = (convert_to_matrix(self.at_random_point(item.rhs)) for item in pair)
            indices = range(start, (start := start - len(mean)), -1)
            noisy, (response,) = mean.copy(), _get_moment(pair[0]).args
            noisy[:, 0] += list(map(Quadratic.create_variable, indices))
            data[response.name] = noisy[0, 0] if response.is_Symbol else noisy
            noises.append((indices, covariance))
        return Evaluator(data | Oracle(self.record.problem, data).compute_minimiser()), noises

    def _compute_moment(self, moment: operators.Expectation | operators.Covariance) -> Value:
        evaluate, noises = self._noise_model
        estimator = convert_to_matrix(evaluate(moment.args[0]))

        def extract_coefficients(monomial: tuple[int, ...]) -> linear.Matrix:
            extract = np.frompyfunc(lambda entry: get_coefficients(entry).get(monomial, 0), 1, 1)
            return convert_to_matrix(extract(estimator))

        if isinstance(moment, operators.Expectation):
            return extract_coefficients(())
        total = linear.create_filled(len(estimator), len(estimator))
        for indices, covariance in noises:
            gain = np.hstack([extract_coefficients((index,))[:, :1] for index in indices])
            total += gain @ covariance @ gain.T
        return total

    def _sample_span(self, basis: linear.Matrix) -> linear.Matrix:
        weights = [[self.random.randint(1, 29)] for _ in range(basis.shape[1])]
        return convert_to_matrix(basis @ np.array(weights, dtype=object).reshape(-1, 1))

    def _bind_variables(self, variables: Mapping[str, Variable], values: Values) -> None:
        self.data |= {variable.name: values[name] for name, variable in variables.items()}


def _get_moment(equation: sp.Equality) -> sp.MatrixExpr:
    return equation.lhs.arg if isinstance(equation.lhs, sp.Trace) else equation.lhs
