"""At a minimum, the gradient of the objective, or of its Lagrangian, is zero."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import sympy as sp

from derive.calculus.builder import DerivationBuilder
from derive.calculus.expression_formatting import join_sums
from derive.calculus.rules.quadratic_gradient import compute_gradient
from derive.calculus.steps import state_at_minimum
from derive.canonical.canonical_problem import AffineLossTerm, CanonicalProblem
from derive.canonical.expansion import sum_traces
from derive.canonical.linear_forms import find_parts
from derive.canonical.monomials import SCALAR, Atom
from derive.canonical.polynomials import Polynomial, Term
from derive.expressions import nodes
from derive.expressions.scalars import multiply
from derive.printing.document import Sentence, join_items
from derive.semantics.problem import Variable


@dataclass(frozen=True)
class StationarySystem:
    """The stationarity conditions of the sum of `loss_terms`, `penalty` and `multiplier_terms`.

    `equations` are the gradients divided by `scale`, without their `cancelled_factors`.
    """

    loss_terms: tuple[AffineLossTerm, ...]
    penalty: Polynomial
    scale: Term
    unknowns: tuple[Variable, ...]
    multipliers: tuple[Variable, ...] = ()
    multiplier_terms: Polynomial = Polynomial(())  # noqa: RUF009
    cancelled_factors: frozendict[str, Atom] = frozendict()

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.unknowns + self.multipliers

    @property
    def remainder(self) -> Polynomial:
        return self.penalty + self.multiplier_terms

    @cached_property
    def equations(self) -> dict[str, Polynomial]:
        squares = (term.expand_product(term.residual, term.residual) for term in self.loss_terms)
        function = Polynomial.from_sum([*squares, self.remainder], SCALAR).collect_terms()
        function *= self.scale.reciprocal
        equations = {v.name: compute_gradient(function, v) for v in self.variables}
        for name in self.cancelled_factors:
            terms = (replace(term, atoms=term.atoms[1:]) for term in equations[name])
            equations[name] = Polynomial.from_sum(terms, equations[name].shape)
        return equations


def derive_normal_equations(
    builder: DerivationBuilder, canonical: CanonicalProblem, scale: Term
) -> StationarySystem:
    unknowns = builder.problem.unknowns
    loss_terms = tuple(_orient_residual(term, unknowns) for term in canonical.affine_terms)
    system = StationarySystem(loss_terms, canonical.polynomial_penalty, scale, unknowns)
    reason = Sentence("Set the gradient to zero. These are the normal equations.")
    if canonical.equalities:
        system = _add_multipliers(builder, system, canonical.affine_equalities)
        reason = Sentence(t"Set the gradients of {builder.record.lagrangian} to zero.")
    equations = add_equations_step(builder, reason, system.equations.values(), system.variables)
    builder.record_normal_equations({u.name: e for u, e in zip(unknowns, equations, strict=False)})
    return system


def add_equations_step(
    builder: DerivationBuilder,
    reason: Sentence | str,
    forms: Iterable[Polynomial],
    variables: tuple[Variable, ...],
) -> list[sp.Equality]:
    """State that each of `forms` is zero at the minimum, and return the printed equations."""
    equations = [builder.formatter.format_equation(form, variables) for form in forms]
    builder.add_step(reason, [state_at_minimum(*equation.args) for equation in equations])
    return equations


def _orient_residual(term: AffineLossTerm, unknowns: tuple[Variable, ...]) -> AffineLossTerm:
    """Transpose a matrix residual if its observations are in its columns."""
    parts = [part for unknown in unknowns for part in find_parts(term.residual, unknown) or ()]
    has_data_on_right = all(part.right.atoms and not part.left.atoms for part in parts)
    can_transpose = all(part.transposed for part in parts) or len(parts) > 1
    return term.T if has_data_on_right and can_transpose else term


def _add_multipliers(
    builder: DerivationBuilder, system: StationarySystem, equalities: tuple[Polynomial, ...]
) -> StationarySystem:
    multipliers, summands = [], [builder.objective_symbol]
    products: list[Term] = []
    for number, equality in enumerate(equalities, 1):
        residual = equality.T if equality.shape[0] == 1 else equality
        names = ["nu", "mu", "eta"] if residual.shape[1] == 1 else ["Lambda", "N", "Theta"]
        names = [f"{names[0]}_{number}"] if len(equalities) > 1 else names
        multipliers.append(builder.create_multiplier(names, residual.shape))
        symbol, format_terms = multipliers[-1].symbol, builder.formatter.format_terms
        products += sum_traces(builder.algebra.expand(symbol).T * residual)
        product = multiply(nodes.transpose(symbol), format_terms(residual))
        scalar = product if residual.shape == SCALAR else sp.Trace(product)
        summands.append(multiply(format_terms(system.scale), scalar))
    builder.define_lagrangian(join_sums(summands))
    noun = "multipliers" if len(multipliers) > 1 else "multiplier"
    symbols = join_items([multiplier.symbol for multiplier in multipliers])
    reason = Sentence(t"Join the constraints to the objective with the Lagrange {noun} {symbols}.")
    builder.add_step(reason)
    multiplier_terms = Polynomial.from_sum(products, SCALAR) * system.scale
    return replace(system, multipliers=tuple(multipliers), multiplier_terms=multiplier_terms)
