"""Select the derivation for a problem's class, build its steps, and verify them."""

from collections.abc import Callable

from derive.calculus import validation
from derive.calculus.builder import DerivationBuilder
from derive.calculus.quadratic import derive_minimiser
from derive.calculus.rules.estimator_moments import derive_moments
from derive.calculus.rules.gauss_newton import derive_gauss_newton
from derive.calculus.rules.push_through import apply_push_through
from derive.calculus.step_verification import verify_steps
from derive.calculus.steps import DerivationRecord
from derive.canonical.canonical_problem import CanonicalProblem, ProblemClass


def build_derivation(canonical: CanonicalProblem) -> DerivationRecord:
    builder = DerivationBuilder(canonical)
    _DERIVATIONS[canonical.problem_class](builder)
    return builder.record


def _derive_quadratic(builder: DerivationBuilder) -> None:
    validation.validate_term_sizes(builder.canonical_problem)
    samples = validation.find_samples(builder.canonical_problem)
    system, centring = derive_minimiser(builder)
    apply_push_through(builder, centring.system if centring else system)
    derive_moments(builder, system, centring)
    verify_steps(builder, samples)


def _derive_nonlinear(builder: DerivationBuilder) -> None:
    validation.validate_residual_count(builder.canonical_problem)
    derive_gauss_newton(builder)


def _reject_problem(builder: DerivationBuilder) -> None:
    raise validation.diagnose_degree(builder.problem)


_DERIVATIONS: dict[ProblemClass, Callable[[DerivationBuilder], None]] = {
    ProblemClass.QUADRATIC: _derive_quadratic,
    ProblemClass.NONLINEAR_LEAST_SQUARES: _derive_nonlinear,
    ProblemClass.GENERAL: _reject_problem,
}
