"""The documents of a derivation: its general form, and a worked example in exact fractions."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from itertools import groupby

import numpy as np
import sympy as sp

from derive.calculus.step_verification import StepEvaluator, compute_stationary_point
from derive.calculus.steps import DerivationRecord, Step, StepStatement, Validity
from derive.canonical.canonical_problem import ProblemClass
from derive.errors import DataError, LimitError, UnsupportedError
from derive.exact.data import bind_data
from derive.exact.evaluator import Evaluator, convert_to_matrix
from derive.exact.linear_algebra import UndefinedError, Value
from derive.exact.oracle import NoUniqueMinimumError, Oracle
from derive.expressions import nodes
from derive.expressions.operators import ApproximateEquality, ShapeDeclaration, create_relation
from derive.expressions.scalars import multiply
from derive.printing.document import Document, Paragraph, Sentence, join_items
from derive.printing.views import DocumentViews
from derive.semantics.problem import Variable
from derive.syntax.limits import MAX_EXAMPLE_ROWS, MAX_EXAMPLE_UNKNOWNS

_TRAIT_DESCRIPTIONS = {
    "spd": "symmetric positive definite",
    "psd": "symmetric positive semidefinite",
    "symmetric": "symmetric",
    "diagonal": "diagonal",
}


def build_document(record: DerivationRecord) -> Document:
    steps = tuple(step.paragraph for step in record.steps)
    closing: tuple[Paragraph, ...] = ()
    if record.assumptions:
        assumptions = join_items(record.assumptions, ", and that ")
        closing = (Paragraph(Sentence(t"This assumes that {assumptions}.")),)
    opening = _describe_problem(record)
    return Document("A least-squares derivation", opening, steps, closing, record.scope)


def _describe_problem(record: DerivationRecord) -> tuple[Paragraph, ...]:
    problem = record.problem
    unknowns = join_items([ShapeDeclaration(unknown.symbol) for unknown in problem.unknowns])
    objective = nodes.create_equation(record.objective_symbol, problem.objective)
    paragraphs = [Paragraph(Sentence(t"Minimise over {unknowns}"), (objective,))]
    if problem.constraints:
        paragraphs.append(Paragraph(Sentence("subject to"), problem.constraints))
    declarations = [_describe_variable(variable) for variable in problem.data]
    declarations += [nodes.create_equation(size, sp.S(n)) for size, n in problem.fixed.items()]
    sentence = Sentence(t"with {join_items(declarations) if declarations else 'no data'}.")
    rows = (node for node in sp.preorder_traversal(objective) if isinstance(node, nodes.Row))
    for row in dict.fromkeys(rows):
        matrix, index = row.args
        sentence += Sentence(t"{row} is row {index} of {matrix}, as a column vector.")
    return (*paragraphs, Paragraph(sentence))


def _describe_variable(variable: Variable) -> Sentence:
    signs = [trait for trait in ("positive", "nonnegative") if trait in variable.traits][:1]
    if variable.kind == "scalar" and signs:
        comparison = sp.StrictGreaterThan if signs == ["positive"] else sp.GreaterThan
        return Sentence(t"{create_relation(comparison, variable.symbol, 0)}")
    if "integer" in variable.traits:
        return Sentence(t"an integer {create_relation(sp.GreaterThan, variable.symbol, 0)}")
    traits = [text for trait, text in _TRAIT_DESCRIPTIONS.items() if trait in variable.traits]
    return Sentence(t"{ShapeDeclaration(variable.symbol)}{' '.join(['', *signs, *traits])}")


_MAX_DISPLAYED_SIZE = 12
_MAX_DISPLAYED_INTEGER = 10**14
"""A fraction with a larger numerator or denominator is displayed as a decimal."""


class WorkedExample(DocumentViews):
    """In `steps`, each equation is followed by the same equation with the data substituted.

    `solution` and `minimum` are exact, unless the problem has a function such as sin.
    """

    def __init__(self, record: DerivationRecord, data: Mapping[str, object]) -> None:
        if record.canonical_problem.problem_class is not ProblemClass.QUADRATIC:
            raise UnsupportedError(
                "example() requires a model that is linear in its parameters: this one has no "
                "exact solution. Fit it with derive.fit."
            )
        self._record = record
        values = bind_data(record.problem, data, decimal=True)
        _validate_size(record, Evaluator(values))
        try:
            oracle = Oracle(record.problem, values)
            point = compute_stationary_point(record, values, oracle)
        except (NoUniqueMinimumError, UndefinedError) as error:
            assumptions = "; ".join(record.format_assumptions())
            hint = f" The derivation assumes that {assumptions}." if assumptions else ""
            raise DataError(f"These data give no unique minimum: {error}.{hint}") from None
        self._evaluator = StepEvaluator(values | point, record.definitions)
        self._evaluator.is_rounded = oracle.is_rounded
        self.solution = {u.name: self._evaluate_result(u.symbol) for u in record.problem.unknowns}
        self.minimum = self._evaluate_result(record.objective_symbol)

    @cached_property
    def steps(self) -> tuple[Step, ...]:
        steps = self._record.steps
        return tuple(replace(step, statements=tuple(self._evaluate_step(step))) for step in steps)

    def document(self) -> Document:
        problem, general = self._record.problem, build_document(self._record)
        symbols = [variable.symbol for variable in problem.data if self._is_small(variable.symbol)]
        data = tuple(nodes.create_equation(item, self._format_value(item)) for item in symbols)
        remark = "" if len(symbols) == len(problem.data) else " (long columns are not shown)"
        results = tuple(self._format_results())
        return replace(
            general,
            title="A worked least-squares example",
            opening=(*general.opening, Paragraph(Sentence(t"The data{remark}:"), data)),
            steps=tuple(step.paragraph for step in self.steps),
            closing=(Paragraph(Sentence("At these data the minimum is"), results),),
            decimals=False,
        )

    def _format_results(self) -> Iterator[sp.Basic]:
        unknowns = [unknown.symbol for unknown in self._record.problem.unknowns]
        for symbol in (*unknowns, self._record.objective_symbol):
            exact = self._evaluate_result(symbol)
            yield _equate_values(symbol, exact)
            if any(not number.is_Integer for number in exact.atoms(sp.Rational)):
                decimal = _convert_to_sympy(self._evaluator(symbol), rounded=True)
                yield create_relation(ApproximateEquality, exact, decimal)

    def _evaluate_step(self, step: Step) -> Iterator[StepStatement]:
        for statement in step.statements:
            yield statement
            left, right = statement.relation.args
            if not isinstance(statement.relation, sp.Equality) or self._is_symbolic(statement):
                continue
            try:
                is_chained = self._is_constant(left) or self._substitute_data(left) == left
                left = right if is_chained else self._substitute_data(left)
                right = self._substitute_data(right)
            except UndefinedError:
                continue  # An alternative form of the solution may invert a singular matrix.
            if left != right:
                yield StepStatement(_equate_values(left, right), statement.validity)

    def _is_symbolic(self, statement: StepStatement) -> bool:
        """Return whether `statement` is a hypothesis, or a form of the objective or the Hessian."""
        record, left = self._record, statement.relation.args[0]
        arbitrary = [*record.directions.values(), *record.free_parameters]
        return (
            left in (record.objective_symbol, record.lagrangian)
            or statement.validity is Validity.BY_HYPOTHESIS
            or left.has(*(variable.symbol for variable in arbitrary))
        )

    def _substitute_data(self, node: sp.Expr) -> sp.Expr:
        """Replace each subexpression that depends only on the data by its value."""
        if self._is_constant(node):
            return self._format_value(node) if self._is_small(node) else node
        if isinstance(node, sp.Mul):
            scalars = [f for f in node.args if self._is_constant(f) and not nodes.is_matrix(f)]
            runs = groupby((f for f in node.args if f not in scalars), self._is_constant)
            factors = [f for constant, run in runs for f in ([multiply(*run)] if constant else run)]
            return multiply(*map(self._substitute_data, [multiply(*scalars), *factors]))
        if isinstance(node, sp.Add | sp.Trace):
            return nodes.rebuild_node(node, list(map(self._substitute_data, node.args)))
        return node

    def _is_constant(self, node: sp.Expr) -> bool:
        record = self._record
        variables = [*record.scope.unknowns, *record.true_values.values(), *record.free_parameters]
        return not node.has(*(variable.symbol for variable in variables))

    def _is_small(self, node: sp.Expr) -> bool:
        inverses = self._record.substitute_definitions(node).atoms(sp.Inverse)
        sizes = (size for part in (node, *inverses) for size in nodes.get_shape(part))
        return all(self._evaluator(size) <= _MAX_DISPLAYED_SIZE for size in sizes)

    def _format_value(self, node: sp.Expr) -> sp.Expr:
        value = self._evaluator(node)
        integers = (max(abs(x.numerator), x.denominator) for x in convert_to_matrix(value).flat)
        return _convert_to_sympy(value, rounded=max(integers) > _MAX_DISPLAYED_INTEGER)

    def _evaluate_result(self, symbol: sp.Expr) -> sp.Expr:
        return _convert_to_sympy(self._evaluator(symbol), rounded=self._evaluator.is_rounded)


def _equate_values(left: sp.Expr, right: sp.Expr) -> sp.Basic:
    is_rounded = sp.Tuple(left, right).has(sp.Float)
    return create_relation(ApproximateEquality if is_rounded else sp.Equality, left, right)


def _convert_to_sympy(value: Value, *, rounded: bool) -> sp.Expr:
    if isinstance(value, np.ndarray):
        rows = [[_convert_to_sympy(entry, rounded=rounded) for entry in row] for row in value]
        return sp.ImmutableMatrix(rows)
    number = sp.Rational(*Fraction(value).as_integer_ratio())
    return sp.Float(number, 17) if rounded and not number.is_Integer else number


def _validate_size(record: DerivationRecord, evaluate: Evaluator) -> None:
    entry_count = sum(evaluate(u.shape[0]) * evaluate(u.shape[1]) for u in record.scope.unknowns)
    inverses = record.problem.objective.atoms(sp.Inverse)
    system_size = max([entry_count, *(evaluate(inverse.rows) for inverse in inverses)])
    row_count = max((evaluate(size) for v in record.problem.data for size in v.shape), default=0)
    if system_size > MAX_EXAMPLE_UNKNOWNS or row_count > MAX_EXAMPLE_ROWS:
        raise LimitError(
            f"example() accepts up to {MAX_EXAMPLE_ROWS:,} rows, and {MAX_EXAMPLE_UNKNOWNS} "
            f"unknown entries or rows of an inverse; got {row_count:,} and {system_size:,}. "
            "Use solver() for larger data."
        )
