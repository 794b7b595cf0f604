"""E[Gy] = G E[y] and Cov(Gy) = G Cov(y) Gᵀ: the moments of a regression's estimator."""

from dataclasses import replace
from itertools import compress

import sympy as sp

from derive.calculus.builder import DerivationBuilder
from derive.calculus.expression_formatting import build_block_matrix, join_sums, stack_blocks
from derive.calculus.rules.block_solution import (
    BlockSystem,
    build_block_system,
    find_block_system,
    format_blocks,
)
from derive.calculus.rules.centring import Centring
from derive.calculus.rules.elimination import invert_matrix
from derive.calculus.rules.responses import Response, find_responses
from derive.calculus.rules.stationarity import StationarySystem
from derive.calculus.steps import StepStatement, Validity
from derive.canonical.linear_forms import extract_coefficient
from derive.canonical.polynomials import Polynomial, Term
from derive.expressions import nodes
from derive.expressions.nodes import convert_to_scalar
from derive.expressions.operators import Covariance, Expectation
from derive.expressions.scalars import create_power, multiply, negate
from derive.printing.document import Sentence, join_items
from derive.semantics.problem import Variable


def derive_moments(
    builder: DerivationBuilder, system: StationarySystem, centring: Centring | None
) -> None:
    """`system` is the one before `centring`."""
    responses = find_responses(builder, system)
    data_terms = [response.loss_term for response in responses]
    is_data = [term in data_terms for term in system.loss_terms]
    system = centring.system if centring else system
    blocks = find_block_system(system) if responses else None
    if not blocks or not all(_has_separate_columns(blocks, term.residual) for term in data_terms):
        return
    variance = _add_noise_model(builder, responses, is_constrained=bool(system.multipliers))
    zero = Polynomial(())
    other_terms = tuple(compress(system.loss_terms, (not flag for flag in is_data)))
    others = replace(system, loss_terms=other_terms, multiplier_terms=zero)
    data = replace(others, loss_terms=tuple(compress(system.loss_terms, is_data)), penalty=zero)
    estimator = _Estimator(builder, system, blocks)
    gradients = estimator.compute_gradients(others)
    mean = estimator.compute_mean(gradients)
    share = data_terms[0].scale * Term.from_power(sp.S(2)) * system.scale.reciprocal
    is_efficient = not other_terms and not gradients
    covariance = estimator.compute_covariance(variance * share, data, is_efficient)
    if (size := nodes.get_shape(estimator.stack)[0]) != 1 and not nodes.is_matrix(covariance):
        covariance = multiply(covariance, sp.Identity(size))
    moments = [(Expectation(estimator.stack), mean), (Covariance(estimator.stack), covariance)]
    # An intercept in another term depends on the responses only through the slopes.
    if centring and centring.intercept.loss_term in data_terms:
        moments += estimator.compute_intercept_moments(centring, variance, bool(gradients))
    noun = "responses" if len(responses) > 1 else "response"
    verdict = "The other terms bias it." if gradients else "It is unbiased."
    builder.add_step(
        f"The solution is linear in the {noun}, which gives its mean and covariance. {verdict}",
        _build_statements(moments, Validity.OVER_NOISE),
    )


def _build_statements(
    moments: list[tuple[sp.Expr, sp.Expr]], validity: Validity
) -> list[StepStatement]:
    return [
        StepStatement(nodes.create_equation(convert_to_scalar(moment), value), validity)
        for moment, value in moments
    ]


def _has_separate_columns(blocks: BlockSystem, residual: Polynomial) -> bool:
    """Return whether each column of the response determines one column of the unknowns."""
    transposed = blocks.transposed
    designs = (extract_coefficient(residual, v, v.name in transposed) for v in blocks.variables)
    return None not in designs and blocks.targets[0].shape[1] == residual.shape[1]


def _add_noise_model(
    builder: DerivationBuilder, responses: list[Response], *, is_constrained: bool
) -> Term:
    """State the mean and the covariance of each response, and return the residuals' variance."""
    true_values = join_items(list(map(builder.create_true_value, builder.problem.unknowns)))
    variance = Term.from_power(builder.create_free_parameter(["sigma", "tau", "s"], "positive"), 2)
    formatter, hypotheses = builder.formatter, []
    for response in responses:
        term = response.loss_term
        model = builder.algebra.select_variable(term.residual) * -response.coefficient.reciprocal
        model = model.move_positive_first()
        mean = formatter.format_terms(model)
        if (sums := formatter.sum_notation) and nodes.is_matrix(response.symbol):
            entry = formatter.format_terms(sums.build_column_entry(model))
            mean = sums.build_column(entry, model.shape[0])
        covariance = variance * invert_matrix(builder, term.weight)
        hypotheses.append((Expectation(response.symbol), _substitute_true_values(builder, mean)))
        hypotheses.append((Covariance(response.symbol), formatter.format_terms(covariance)))
    symbols = join_items([response.symbol for response in responses])
    verb, noise = ("are", "independent noise") if len(responses) > 1 else ("is", "noise")
    reason = Sentence(t"Suppose that {symbols} {verb} the model at {true_values}, plus {noise}.")
    if is_constrained:
        reason += Sentence("The true values meet the constraints.")
    if nodes.get_shape(responses[0].symbol)[1] != 1:
        reason += Sentence("Covariances are those of each column.")
    builder.add_step(reason, _build_statements(hypotheses, Validity.BY_HYPOTHESIS))
    return variance * responses[0].coefficient * responses[0].coefficient


def _substitute_true_values(builder: DerivationBuilder, expression: sp.Expr) -> sp.Expr:
    true_values = builder.record.true_values
    substitutions = {u.symbol: true_values[u.name].symbol for u in builder.problem.unknowns}
    return nodes.substitute(expression, substitutions)


class _Estimator:
    """The estimation error is M (e − g), where M is the inverse of the equations' matrix.

    e is the noise in their right side, and g is the other terms' gradient at the true values.
    """

    def __init__(
        self, builder: DerivationBuilder, system: StationarySystem, blocks: BlockSystem
    ) -> None:
        self.builder, self.system, self.blocks = builder, system, blocks
        self.format_terms = builder.formatter.format_terms
        self.unknown_count = len(system.unknowns)
        self.stack = stack_blocks(blocks.unknowns[: self.unknown_count])

    def compute_gradients(self, others: StationarySystem) -> list[Polynomial]:
        """Return the blocks of g, or an empty list if g is zero."""
        forms = {u.name: others.equations[u.name] for u in self.system.unknowns}
        gradients = [f.T if name in self.blocks.transposed else f for name, f in forms.items()]
        return gradients if any(gradients) else []

    def compute_mean(self, gradients: list[Polynomial]) -> sp.Expr:
        if not gradients:
            return _substitute_true_values(self.builder, self.stack)
        first, *others = gradients
        factor, first = (Term(), first) if others else first.extract_common_factor()
        column = stack_blocks([self.format_terms(form) for form in (first, *others)])
        scale, matrix = self._invert_matrix(named=True)
        bias = convert_to_scalar(multiply(self.format_terms(factor * scale), matrix, column))
        return _substitute_true_values(self.builder, join_sums([self.stack, negate(bias)]))

    def compute_covariance(
        self, variance: Term, data: StationarySystem, is_efficient: bool
    ) -> sp.Expr:
        """Return `variance` · M N Mᵀ, for the matrix N of `data`. If `is_efficient`, M N M = M."""
        builder, format_terms = self.builder, self.format_terms
        scale, matrix = self._invert_matrix(named=not is_efficient)
        if is_efficient and not self.system.cancelled_factors:
            return convert_to_scalar(multiply(format_terms(variance * scale), matrix))
        data_blocks = build_block_system(data, self.blocks.transposed)
        assert data_blocks
        rows = [
            [self._cancel_right_factor(*pair) for pair in zip(row, data.unknowns, strict=False)]
            for row in data_blocks.matrix[: self.unknown_count]
        ]
        if self.unknown_count > 1:
            middle = builder.define_symbol("NDG", build_block_matrix(format_blocks(builder, rows)))
        else:
            middle = builder.formatter.format_factor(rows[0][0])
        is_symmetric = not nodes.is_matrix(matrix) or builder.algebra.is_symmetric(matrix)
        product = multiply(matrix, middle, matrix if is_symmetric else nodes.transpose(matrix))
        factor, sandwich = builder.algebra.expand(product).extract_common_factor()
        return multiply(format_terms(variance * scale * scale * factor), format_terms(sandwich))

    def compute_intercept_moments(
        self, centring: Centring, variance: Term, is_biased: bool
    ) -> list[tuple[sp.Expr, sp.Expr]]:
        """The response's mean is uncorrelated with the slopes, which use only centred data."""
        intercept, symbol = centring.intercept, centring.intercept.unknown.symbol
        means = [extract_coefficient(-centring.formula, u) for u in self.system.unknowns]
        if None in means or intercept.unknown.kind != "scalar":
            return []
        column = stack_blocks([self.format_terms(mean.T) for mean in means if mean is not None])
        row, mean = nodes.transpose(column), _substitute_true_values(self.builder, symbol)
        if is_biased:
            true_slopes = _substitute_true_values(self.builder, self.stack)
            bias = join_sums([convert_to_scalar(Expectation(self.stack)), negate(true_slopes)])
            mean = join_sums([mean, negate(convert_to_scalar(multiply(row, bias)))])
        slopes = convert_to_scalar(Covariance(self.stack))
        factors = (row, slopes, column) if row.is_Matrix else (create_power(row, sp.S(2)), slopes)
        precision = intercept.total_weight * intercept.scale * intercept.scale
        mean_variance = self.format_terms(variance * precision.reciprocal)
        total = join_sums([mean_variance, convert_to_scalar(multiply(*factors))])
        return [(Expectation(symbol), mean), (Covariance(symbol), total)]

    def _cancel_right_factor(self, block: Polynomial, unknown: Variable) -> Polynomial:
        """A factor that was cancelled from an equation is removed from both sides of N."""
        if not (factor := self.system.cancelled_factors.get(unknown.name)):
            return block
        return block * invert_matrix(self.builder, Term.from_atom(factor.T))

    def _invert_matrix(self, *, named: bool) -> tuple[Term, sp.Expr]:
        """Return M, as a scalar coefficient and a matrix."""
        builder, blocks = self.builder, self.blocks
        if len(blocks.variables) == 1:
            term = invert_matrix(builder, blocks.matrix[0][0], named=named)
            return term.coefficient, builder.formatter.format_factor(term.matrix_part)
        inverse = sp.Inverse(build_block_matrix(format_blocks(builder, blocks.matrix)))
        if self.system.multipliers:
            selector = blocks.build_selector(0, self.unknown_count)
            inverse = convert_to_scalar(multiply(selector, inverse, nodes.transpose(selector)))
        is_symmetric = nodes.is_matrix(inverse) and not self.system.cancelled_factors
        traits = ["symmetric"] if is_symmetric else []
        return Term(), builder.define_symbol("MGH", inverse, *traits) if named else inverse
