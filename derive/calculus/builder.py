"""`DerivationBuilder`, the only means by which a rule changes a derivation."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import sympy as sp

from derive.calculus.expression_formatting import ExpressionFormatter, SumNotation
from derive.calculus.steps import (
    DerivationRecord,
    Step,
    StepStatement,
    state_at_minimum,
    state_definition,
    state_identity,
)
from derive.canonical.canonical_problem import CanonicalProblem
from derive.canonical.canonicalize import canonicalize_problem, find_row_indices
from derive.canonical.expansion import Algebra
from derive.canonical.monomials import SCALAR, Shape
from derive.expressions import nodes
from derive.printing.document import Sentence
from derive.printing.text import format_sentence
from derive.semantics.problem import ProblemDefinition, Scope, Variable, allocate_name


class DerivationBuilder:
    """Accumulates a `DerivationRecord`. Each method that takes `names` uses the first free one."""

    __slots__ = ("_pending_definitions", "_record", "_sum_notation", "_used_names")

    def __init__(self, canonical: CanonicalProblem, reserved_names: Iterable[str] = ()) -> None:
        problem = canonical.problem
        indices = (canonical.row_index, *find_row_indices(problem).values())
        self._used_names = {*problem.names, *reserved_names, *(i.name for i in indices), "I"}
        symbol = sp.Symbol(allocate_name("JFQ", self._used_names))
        scope = Scope(problem.data, problem.unknowns, problem.sizes, problem.fixed)
        definitions = frozendict({symbol: problem.objective})
        self._record = DerivationRecord(canonical, scope, symbol, definitions)
        self._pending_definitions: list[StepStatement] = []
        self._sum_notation: SumNotation | None = None

    @property
    def record(self) -> DerivationRecord:
        return self._record

    @property
    def canonical_problem(self) -> CanonicalProblem:
        return self.record.canonical_problem

    @property
    def problem(self) -> ProblemDefinition:
        return self.record.problem

    @property
    def row_index(self) -> sp.Symbol:
        return self.canonical_problem.row_index

    @property
    def objective_symbol(self) -> sp.Symbol:
        return self.record.objective_symbol

    @property
    def scope(self) -> Scope:
        return self.record.scope

    @property
    def algebra(self) -> Algebra:
        return Algebra(self.scope)

    @property
    def formatter(self) -> ExpressionFormatter:
        return ExpressionFormatter(self.scope, self._sum_notation)

    @property
    def has_pending_definitions(self) -> bool:
        return bool(self._pending_definitions)

    def add_step(self, reason: Sentence | str, statements: Iterable[StepStatement] = ()) -> None:
        """Append a step, which starts with the definitions made since the previous step."""
        sentence = Sentence(reason) if isinstance(reason, str) else reason
        stated, text = tuple(statements), format_sentence(sentence, self.scope)
        step = Step(text, sentence, (*self._pending_definitions, *stated))
        self._record = replace(self.record, steps=(*self.record.steps, step))
        self._pending_definitions.clear()

    def add_objective_step(self, reason: str, value: sp.Expr) -> None:
        """Append a step that rewrites the objective as `value`."""
        self.add_step(reason, [state_identity(self.objective_symbol, value)])

    def add_solution_step(
        self, reason: Sentence | str, values: Iterable[Sequence[sp.Expr]]
    ) -> None:
        """Append a step that gives the unknowns' `values`, which become the printed solution."""
        statements = [state_at_minimum(*pair) for pair in values]
        self.add_step(reason, statements)
        self.record_printed_solution(statement.relation for statement in statements)

    def add_assumptions(self, *assumptions: Sentence) -> None:
        self._record = replace(self.record, assumptions=self.record.assumptions + assumptions)

    def set_sum_notation(self, notation: SumNotation) -> None:
        """Print inner products as sums over the rows from now on."""
        self._sum_notation = notation

    def create_variable(self, names: Iterable[str], shape: Shape, *traits: str) -> Variable:
        variable = Variable(self._allocate_symbol(names, shape), frozenset(traits))
        scope = replace(self.scope, data=(*self.scope.data, variable))
        self._record = replace(self.record, scope=scope)
        return variable

    def create_multiplier(self, names: Iterable[str], shape: Shape) -> Variable:
        multiplier = Variable(self._allocate_symbol(names, shape))
        scope = replace(self.scope, unknowns=(*self.scope.unknowns, multiplier))
        self._record = replace(self.record, scope=scope)
        return multiplier

    def create_direction(self, names: Iterable[str], unknown: Variable) -> sp.Expr:
        direction = self.create_variable(names, unknown.shape)
        directions = self.record.directions | {unknown.name: direction}
        self._record = replace(self.record, directions=directions)
        return direction.symbol

    def create_true_value(self, unknown: Variable) -> sp.Expr:
        true_value = self.create_variable([f"{unknown.name}_true"], unknown.shape)
        true_values = self.record.true_values | {unknown.name: true_value}
        self._record = replace(self.record, true_values=true_values)
        return true_value.symbol

    def create_free_parameter(self, names: Iterable[str], *traits: str) -> sp.Symbol:
        parameter = self.create_variable(names, SCALAR, *traits)
        parameters = (*self.record.free_parameters, parameter)
        self._record = replace(self.record, free_parameters=parameters)
        return parameter.symbol

    def define_symbol(self, names: Iterable[str], value: sp.Expr, *traits: str) -> sp.Expr:
        """Return a symbol for `value`. If it is new, the next step prints its definition."""
        for symbol, defined_value in self.record.definitions.items():
            if defined_value == value and symbol != self.objective_symbol:
                return symbol
        symbol = self.create_variable(names, nodes.get_shape(value), *traits).symbol
        self.register_definitions({symbol: value})
        self._pending_definitions.append(state_definition(symbol, value))
        return symbol

    def define_lagrangian(self, value: sp.Expr) -> sp.Symbol:
        symbol = self.define_symbol("LGF", value)
        self._record = replace(self.record, lagrangian=symbol)
        return symbol

    def register_definitions(self, definitions: Mapping[sp.Expr, sp.Expr]) -> None:
        """Add definitions that are substituted in the results, and are not printed."""
        merged = self.record.definitions | frozendict(definitions)
        self._record = replace(self.record, definitions=merged)

    def record_gradient(self, gradient: Mapping[str, sp.Expr]) -> None:
        self._record = replace(self.record, gradient=frozendict(gradient))

    def record_normal_equations(self, equations: Mapping[str, sp.Equality]) -> None:
        self._record = replace(self.record, normal_equations=frozendict(equations))

    def record_solution(self, solution: Mapping[str, sp.Expr]) -> None:
        self._record = replace(self.record, solution=frozendict(solution))

    def record_printed_solution(self, equations: Iterable[sp.Equality]) -> None:
        self._record = replace(self.record, printed_solution=tuple(equations))

    def create_subproblem(self, problem: ProblemDefinition) -> DerivationBuilder:
        """Return a builder for `problem` whose new names do not collide with this one's."""
        return DerivationBuilder(canonicalize_problem(problem), self._used_names)

    def merge_subproblem(self, inner: DerivationRecord) -> None:
        """Append the steps of `inner`, which must be verified, and adopt its printed solution."""
        scope = replace(self.scope, data=tuple(dict.fromkeys(self.scope.data + inner.scope.data)))
        self._record = replace(self.record, scope=scope, steps=self.record.steps + inner.steps)
        self.record_printed_solution(inner.printed_solution)

    def _allocate_symbol(self, names: Iterable[str], shape: Shape) -> sp.Expr:
        name = allocate_name(names, self._used_names)
        return sp.Symbol(name) if shape == SCALAR else sp.MatrixSymbol(name, *shape)
