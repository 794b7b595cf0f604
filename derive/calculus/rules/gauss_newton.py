"""Nonlinear least squares: the Jacobian, and the damped Gauss-Newton step."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain, islice
from random import Random

import sympy as sp

from derive.calculus.builder import DerivationBuilder
from derive.calculus.expression_formatting import build_block_matrix, join_sums, stack_blocks
from derive.calculus.quadratic import derive_minimiser
from derive.calculus.rules.uniqueness import describe_positive
from derive.calculus.step_verification import DIFFERENCE_STEP, verify_steps
from derive.calculus.steps import StepStatement, Validity, state_definition, state_identity
from derive.calculus.validation import validate_jacobian
from derive.canonical.canonical_problem import NonlinearLossTerm
from derive.canonical.definiteness import infer_sign
from derive.canonical.monomials import SCALAR
from derive.errors import UnsupportedError
from derive.exact.data import Values
from derive.exact.evaluator import Evaluator, convert_to_matrix
from derive.exact.linear_algebra import Matrix, UndefinedError
from derive.exact.sampling import (
    REGIONS,
    UNIT_REGION,
    draw_values,
    generate_adapted_regions,
    list_size_symbols,
)
from derive.expressions import nodes
from derive.expressions.differentiation import differentiate, iter_leaves, normalize_formula
from derive.expressions.functions import apply_function, get_scalar_function
from derive.expressions.nodes import convert_to_scalar, transpose
from derive.expressions.operators import (
    ApproximateEquality,
    Partial,
    ShiftedResidual,
    VectorPartial,
    create_relation,
)
from derive.expressions.scalars import add, create_power, multiply
from derive.printing.document import Sentence
from derive.printing.printer import is_negative
from derive.semantics.problem import ProblemDefinition, Variable

_SAMPLE_COUNT = 38
"""The number of samples in the standard regions, and then in the adapted ones."""


def derive_gauss_newton(builder: DerivationBuilder) -> None:
    terms, objective = builder.canonical_problem.nonlinear_terms, builder.objective_symbol
    unknowns = [unknown.symbol for unknown in builder.problem.unknowns]
    scale = terms[0].scale if len(terms) == 1 else sp.S.One
    entries = [_whiten_residual(builder, term, include_scale=len(terms) > 1) for term in terms]

    def build_column(formulas: list[sp.Expr]) -> sp.Expr:
        blocks = [
            nodes.Column(formula, builder.row_index, term.row_count) if term.row_count else formula
            for formula, term in zip(formulas, terms, strict=True)
        ]
        return stack_blocks(blocks)

    residual = builder.define_symbol(["r", "e"], build_column(entries))
    squares = multiply(scale, _build_squared_norm(residual))
    total = join_sums([squares, *builder.canonical_problem.constant_terms])
    builder.add_objective_step("Name the residuals.", total)

    columns = {}
    for unknown in unknowns:
        derivatives = [differentiate_residual(entry, unknown) for entry in entries]
        columns[convert_to_scalar(VectorPartial(residual, unknown))] = build_column(derivatives)
    statements = [state_identity(*pair) for pair in columns.items()]
    builder.add_step("Differentiate the residuals by each unknown.", statements)
    jacobian = builder.define_symbol("GAM", build_block_matrix([list(columns)]))
    gradient = stack_blocks([Partial(objective, unknown) for unknown in unknowns])
    builder.add_step(
        "These derivatives are the columns of the Jacobian, and the chain rule gives the gradient. "
        "It is not linear in the unknowns, so no formula gives its zero.",
        [state_identity(gradient, _build_product(sp.S(2), scale, transpose(jacobian), residual))],
    )

    point = unknowns[0]
    if len(unknowns) > 1:
        point = builder.define_symbol(["theta", "beta"], stack_blocks(unknowns))
    step = builder.create_variable(["delta", "h"], nodes.get_shape(point))
    linearization = add(residual, multiply(jacobian, step.symbol))
    shifted_residual = convert_to_scalar(ShiftedResidual(residual, point, step.symbol))
    approximation = create_relation(ApproximateEquality, shifted_residual, linearization)
    reason = Sentence(t"Linearise: to first order in a step {step.symbol},")
    builder.add_step(reason, [StepStatement(approximation, Validity.EVERYWHERE)])
    verify_steps(builder, _generate_samples(builder.problem, step, min_size=3))
    formulas = build_block_matrix([list(columns.values())])
    validate_jacobian(builder.problem, _sample_matrix(builder.problem, formulas, step))

    update = add(point, _derive_damped_step(builder, step, linearization, jacobian))
    builder.register_definitions(columns)
    partials, equations, solution = {}, {}, {}
    for index, (unknown, column) in enumerate(zip(unknowns, columns.values(), strict=True)):
        factors = transpose(column), residual
        unit_vector = stack_blocks([sp.S(int(k == index)) for k in range(len(unknowns))])
        partials[unknown.name] = _build_product(sp.S(2), scale, *factors)
        equations[unknown.name] = nodes.create_equation(_build_product(*factors), sp.S.Zero)
        solution[unknown.name] = _build_product(transpose(unit_vector), update)
    builder.record_gradient(partials)
    builder.record_normal_equations(equations)
    builder.record_solution(solution)


def differentiate_residual(formula: sp.Expr, unknown: sp.Symbol) -> sp.Expr:
    """Return the derivative of a formula in entries and symbols, ordered for printing."""
    symbols = {leaf: sp.Dummy(str(leaf)) for leaf in iter_leaves(formula)}
    if any(leaf != unknown and leaf.has(unknown) for leaf in symbols):
        raise UnsupportedError(
            f"The unknown '{unknown}' occurs inside a sum or a matrix product within a residual. "
            "Write out the terms of that sum."
        )
    result = differentiate(normalize_formula(formula, symbols), symbols.get(unknown, unknown))
    leaves = {symbol: leaf for leaf, symbol in symbols.items()}
    return _order_for_printing(result, leaves)


def _order_for_printing(node: sp.Expr, leaves: dict[sp.Symbol, sp.Expr]) -> sp.Expr:
    """x − m and not −m + x; numbers, then names, then functions. Symbols become their `leaves`."""
    parts = [_order_for_printing(argument, leaves) for argument in node.args]
    if entry := get_scalar_function(node):
        return apply_function(entry.name, *parts)
    if node.is_Add:
        return add(*sorted(parts, key=is_negative))
    if node.is_Mul:
        return multiply(*sorted(parts, key=lambda part: (not part.is_Number, part.count_ops())))
    return create_power(*parts) if node.is_Pow else leaves.get(node, node)


def _whiten_residual(
    builder: DerivationBuilder, term: NonlinearLossTerm, *, include_scale: bool
) -> sp.Expr:
    weight = multiply(term.scale, term.weight)
    if infer_sign(weight, builder.scope) not in ("positive", "nonnegative"):
        builder.add_assumptions(Sentence(t"{create_relation(sp.GreaterThan, weight, 0)}"))
    weight = weight if include_scale else term.weight
    return term.residual if weight == 1 else multiply(apply_function("sqrt", weight), term.residual)


def _derive_damped_step(
    builder: DerivationBuilder, step: Variable, linearization: sp.Expr, jacobian: sp.Expr
) -> sp.Expr:
    """The step minimises a quadratic subproblem, which is derived like any other."""
    delta, problem = step.symbol, builder.problem
    gram = _build_product(transpose(jacobian), jacobian)
    diagonal = sp.DiagMatrix(nodes.MainDiagonal(gram)) if nodes.is_matrix(gram) else gram
    traits = ["positive"] + ["diagonal"] * nodes.is_matrix(gram)
    scaling = builder.define_symbol("DSE", diagonal, *traits)
    damping = builder.create_variable(["mu", "nu"], SCALAR, "positive").symbol
    penalty = _build_product(damping, transpose(delta), scaling, delta)
    objective = add(_build_squared_norm(linearization), penalty)
    data = tuple(v for v in builder.scope.data if v != step and objective.has(v.symbol))
    subproblem = ProblemDefinition(data, (step,), problem.sizes, problem.fixed, objective)
    inner = builder.create_subproblem(subproblem)
    builder.add_step(
        Sentence(
            t"Choose the step that minimises the linearised objective {inner.objective_symbol}. "
            t"A damping {describe_positive(damping)} keeps it short "
            t"enough for the linearisation to hold, and leads to the damped normal equations."
        ),
        [state_definition(inner.objective_symbol, objective)],
    )
    derive_minimiser(inner)
    verify_steps(inner)
    builder.merge_subproblem(inner.record)
    builder.add_step(
        Sentence(
            t"Take the step if {builder.objective_symbol} falls, and lower {damping}. Otherwise "
            t"raise {damping} and try again. Repeat until the gradient vanishes: this is the "
            t"Levenberg-Marquardt method."
        )
    )
    builder.add_assumptions(
        Sentence(t"{jacobian} has full column rank at the minimum"),
        Sentence("the start is near enough, for the method finds a local minimum"),
    )
    return inner.record.solution[step.name]


def _sample_matrix(problem: ProblemDefinition, matrix: sp.Expr, step: Variable) -> Iterator[Matrix]:
    """Yield the values of `matrix` at random points, with more rows than there are unknowns."""
    for values, _ in _generate_samples(problem, step, min_size=2 * len(problem.unknowns)):
        with suppress(UndefinedError):
            yield convert_to_matrix(Evaluator(values)(matrix))


def _generate_samples(
    problem: ProblemDefinition, step: Variable, min_size: int
) -> Iterator[tuple[Values, None]]:
    """Yield random points, with a step so small that the linearisation must hold to 35 digits."""
    random, variables = Random(0), problem.variables.values()
    adapted = generate_adapted_regions(problem, problem.objective, random)
    assignments = chain(
        [[UNIT_REGION] * len(variables)] * 2,
        ([random.choice(REGIONS[1:]) for _ in variables] for _ in range(_SAMPLE_COUNT)),
        ([region] * len(variables) for region in islice(adapted, _SAMPLE_COUNT)),
    )
    for attempt, regions in enumerate(assignments):
        sizes = enumerate(list_size_symbols(problem))
        values: Values = {size.name: min_size + (attempt + k) % 3 for k, size in sizes}
        for variable, region in zip(variables, regions, strict=True):
            values = draw_values([variable], values, random, region)
        # Move the unknowns off the data's grid, on which abs(x − c) would often be at its kink.
        for divisor, unknown in enumerate(problem.unknowns, 1009):
            values[unknown.name] *= 1 - Fraction(1, divisor)
        values = draw_values([step], values, random, UNIT_REGION)
        yield values | {step.name: values[step.name] * DIFFERENCE_STEP}, None


def _build_squared_norm(vector: sp.Expr) -> sp.Expr:
    return nodes.SquaredNorm(vector) if nodes.is_matrix(vector) else create_power(vector, sp.S(2))


def _build_product(*factors: sp.Expr) -> sp.Expr:
    return convert_to_scalar(multiply(*factors))
