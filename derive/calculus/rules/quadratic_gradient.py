"""∇ tr(UᵀG) = G: with the product rule, this gives the gradient of any quadratic form."""

from derive.calculus.builder import DerivationBuilder
from derive.calculus.steps import state_identity
from derive.canonical.definiteness import infer_definiteness
from derive.canonical.linear_forms import find_parts, group_parts, iter_cofactors
from derive.canonical.monomials import CyclicTrace
from derive.canonical.polynomials import Polynomial, Term, find_leading_term
from derive.expressions.operators import create_gradient
from derive.printing.document import Sentence
from derive.semantics.problem import Variable


def compute_gradient(function: Polynomial, unknown: Variable) -> Polynomial:
    """Each occurrence of `unknown` contributes its cofactor."""
    cofactors = (cofactor for term in function for cofactor in iter_cofactors(term, unknown))
    return Polynomial.from_sum(cofactors, unknown.shape).collect_terms()


def derive_gradient(builder: DerivationBuilder, function: Polynomial) -> Term:
    """Add the step, and return the positive factor by which the normal equations are divided."""
    unknowns = builder.problem.unknowns
    gradients = [compute_gradient(function, unknown) for unknown in unknowns]
    formulas = {
        unknown.name: builder.formatter.format_linear(gradient, unknowns)
        for unknown, gradient in zip(unknowns, gradients, strict=True)
    }
    builder.record_gradient(formulas)
    objective = builder.objective_symbol
    builder.add_step(
        _describe_gradient(builder, gradients),
        [state_identity(create_gradient(objective, u.symbol), formulas[u.name]) for u in unknowns],
    )
    return _find_scale(builder, [term for gradient in gradients for term in gradient])


def _describe_gradient(builder: DerivationBuilder, gradients: list[Polynomial]) -> Sentence:
    if len(gradients) > 1:
        return Sentence("Differentiate by each unknown in turn.")
    (unknown,) = builder.problem.unknowns
    groups = group_parts(find_parts(gradients[0], unknown) or [])
    if unknown.kind == "vector" and len(groups) == 1:
        _, matrix = groups[0].left.extract_common_factor()
        if all(term.is_symmetric for term in matrix) and any(term.atoms for term in matrix):
            formula = builder.formatter.format_terms(matrix)
            return Sentence(t"Differentiate; {formula} is symmetric.")
    return Sentence("Differentiate.")


def _find_scale(builder: DerivationBuilder, terms: list[Term]) -> Term:
    """Return the leading term's number, its positive divisors, and the common positive factors."""
    leading = find_leading_term(filter(builder.algebra.compute_degree, terms))
    factors = (
        (base, power)
        for base, power in leading.scalars
        if not isinstance(base, CyclicTrace) and not builder.scope.has_unknown(base)
        if infer_definiteness(Term.from_power(base, power), builder.scope) == "positive"
        if power < 0 or all((base, power) in term.scalars for term in terms)
    )
    return Term(abs(leading.number), tuple(factors))
