"""(AᵀWA + ρP⁻¹)⁻¹AᵀW = PAᵀ(APAᵀ + ρW⁻¹)⁻¹: the dual form of ridge, and the Kalman gain."""

from dataclasses import replace

from derive.calculus.builder import DerivationBuilder
from derive.calculus.expression_formatting import join_sums
from derive.calculus.rules.elimination import invert_matrix
from derive.calculus.rules.stationarity import StationarySystem
from derive.calculus.steps import state_at_minimum, state_identity
from derive.canonical.canonical_problem import AffineLossTerm
from derive.canonical.definiteness import infer_definiteness
from derive.canonical.linear_forms import extract_coefficient
from derive.canonical.polynomials import Polynomial, Term
from derive.expressions.scalars import multiply
from derive.semantics.problem import Variable

_REASON = (
    "The push-through identity gives the other form, whose inverse has one row for each "
    "observation. It is the smaller where the unknowns outnumber them."
)


def apply_push_through(builder: DerivationBuilder, system: StationarySystem) -> None:
    """Applies to one unknown, one data term and one prior, both with definite weights."""
    unknown, *others = system.variables
    has_other_terms = len(system.loss_terms) != 2 or system.penalty or system.cancelled_factors
    if others or has_other_terms or unknown.kind == "scalar":
        return
    data = prior = None
    for term in system.loss_terms:
        if builder.algebra.select_variable(term.residual).is_negative:
            term = replace(term, residual=-term.residual)
        design = extract_coefficient(term.residual, unknown)
        signs = {infer_definiteness(factor, builder.scope) for factor in (term.scale, term.weight)}
        if not design or signs != {"positive"} or term.right_weight.atoms:
            return
        if any(part.atoms for part in design):
            data = term, design
        elif len(design) == 1 and not design.terms[0].scalars:
            prior = term, design.terms[0].coefficient
    if data and prior:
        _add_dual_form(builder, unknown, *data, *prior)


def _add_dual_form(
    builder: DerivationBuilder,
    unknown: Variable,
    data: AffineLossTerm,
    design: Polynomial,
    prior: AffineLossTerm,
    prior_design: Term,
) -> None:
    format_terms, select_constant = builder.formatter.format_terms, builder.algebra.select_constant
    ratio = prior.scale * prior_design * prior_design * data.scale.reciprocal
    prior_covariance = invert_matrix(builder, prior.weight)
    noise_covariance = invert_matrix(builder, data.weight)
    weighted = design.T * data.weight
    cross_covariance = Polynomial.from_term(prior_covariance) * design.T
    primal = invert_matrix(builder, weighted * design + ratio * prior.weight)
    dual = invert_matrix(builder, design * cross_covariance + ratio * noise_covariance)
    gain = multiply(format_terms(cross_covariance), format_terms(dual))
    identity = state_identity(multiply(format_terms(primal), format_terms(weighted)), gain)
    prior_mean = -select_constant(prior.residual) * prior_design.reciprocal
    innovation = -select_constant(data.residual) - design * prior_mean
    summands = [format_terms(prior_mean)] if prior_mean else []
    gain = builder.define_symbol("KG", gain) if prior_mean else gain
    summands.append(multiply(gain, format_terms(innovation.move_positive_first())))
    builder.add_step(_REASON, [identity, state_at_minimum(unknown.symbol, join_sums(summands))])
