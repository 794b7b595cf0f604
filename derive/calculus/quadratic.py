"""The sequence of rules that leads from a quadratic problem to its minimiser."""

from derive.calculus.builder import DerivationBuilder
from derive.calculus.rules.block_solution import solve_system
from derive.calculus.rules.centring import Centring, eliminate_intercept
from derive.calculus.rules.common_factor import cancel_left_factors, find_left_factors
from derive.calculus.rules.expansion import expand_objective
from derive.calculus.rules.matrix_form import convert_to_matrix_form
from derive.calculus.rules.quadratic_gradient import derive_gradient
from derive.calculus.rules.stationarity import StationarySystem, derive_normal_equations
from derive.calculus.rules.uniqueness import RankAnalysis, prove_minimum
from derive.canonical.definiteness import infer_atom_sign
from derive.expressions import nodes


def derive_minimiser(builder: DerivationBuilder) -> tuple[StationarySystem, Centring | None]:
    """Return the normal equations, and the centring that removed an intercept from them, if any."""
    canonical = convert_to_matrix_form(builder)
    scale = derive_gradient(builder, expand_objective(builder, canonical.problem))
    system = derive_normal_equations(builder, canonical, scale)

    rank = RankAnalysis(builder, canonical, system)
    factors = find_left_factors(builder, system) if rank.is_semidefinite else {}
    singular = [a for a in factors.values() if infer_atom_sign(a, builder.scope) != "positive"]
    prove_minimum(builder, rank, singular)
    if factors:
        system = cancel_left_factors(builder, system, factors, may_be_singular=bool(singular))

    centring = eliminate_intercept(builder, system)
    reduced_system = centring.system if centring else system
    solution = solve_system(builder, reduced_system, is_definite=rank.is_definite)
    if centring:
        intercept = centring.intercept.unknown
        formula = builder.formatter.format_terms(centring.formula)
        equation = nodes.create_equation(intercept.symbol, formula)
        builder.record_printed_solution([*builder.record.printed_solution, equation])
        slopes = {u.symbol: solution[u.name] for u in reduced_system.unknowns}
        solution[intercept.name] = nodes.substitute(formula, slopes)
    builder.record_solution({unknown.name: solution[unknown.name] for unknown in system.unknowns})
    return system, centring
