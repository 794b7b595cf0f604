"""Derivation steps, and the immutable record of a whole derivation."""

from dataclasses import dataclass, field
from enum import Enum, auto

import sympy as sp

from derive.canonical.canonical_problem import CanonicalProblem
from derive.expressions import nodes
from derive.expressions.export import export_expression
from derive.expressions.unevaluated import OrderPreservingPickle
from derive.printing.document import Paragraph, Sentence
from derive.printing.text import format_sentence
from derive.semantics.problem import ProblemDefinition, Scope, Variable


class Validity(Enum):
    """The condition under which a statement is true, which determines how it is verified."""

    BY_DEFINITION = auto()
    """The left side is a new symbol."""
    EVERYWHERE = auto()
    """For all values of the unknowns."""
    AT_MINIMUM = auto()
    BY_HYPOTHESIS = auto()
    """The assumed mean or covariance of a response."""
    OVER_NOISE = auto()
    """A moment of the minimiser, as the responses vary under those hypotheses."""


@dataclass(frozen=True)
class StepStatement:
    relation: sp.Basic
    validity: Validity


@dataclass(frozen=True)
class Step(OrderPreservingPickle):
    """`equations` are the SymPy relations that are verified and printed."""

    reason: str
    sentence: Sentence = field(repr=False)
    statements: tuple[StepStatement, ...] = field(repr=False)

    @property
    def equations(self) -> tuple[sp.Basic, ...]:
        return tuple(export_expression(item.relation) for item in self.statements)

    @property
    def paragraph(self) -> Paragraph:
        return Paragraph(self.sentence, tuple(item.relation for item in self.statements))


@dataclass(frozen=True)
class DerivationRecord:
    """The steps, symbols and results of a derivation. Results are keyed by the unknown's name."""

    canonical_problem: CanonicalProblem
    scope: Scope
    """The problem's variables, and those that the steps introduce."""
    objective_symbol: sp.Symbol
    definitions: frozendict[sp.Expr, sp.Expr]
    steps: tuple[Step, ...] = ()
    assumptions: tuple[Sentence, ...] = ()
    gradient: frozendict[str, sp.Expr] = frozendict()
    normal_equations: frozendict[str, sp.Equality] = frozendict()
    solution: frozendict[str, sp.Expr] = frozendict()
    printed_solution: tuple[sp.Equality, ...] = ()
    """The solution as printed: it may use defined symbols and other unknowns."""
    lagrangian: sp.Symbol | None = None
    directions: frozendict[str, Variable] = frozendict()
    """Arbitrary directions in the null space of the constraints."""
    true_values: frozendict[str, Variable] = frozendict()
    """Arbitrary values that satisfy the constraints."""
    free_parameters: tuple[Variable, ...] = ()
    """Other variables whose values are arbitrary, such as σ."""

    @property
    def problem(self) -> ProblemDefinition:
        return self.canonical_problem.problem

    def find_relations(self, validity: Validity) -> list[sp.Basic]:
        statements = (item for step in self.steps for item in step.statements)
        return [item.relation for item in statements if item.validity is validity]

    def format_assumptions(self) -> list[str]:
        return [format_sentence(item, self.scope) for item in self.assumptions]

    def substitute_definitions(self, expression: sp.Basic) -> sp.Basic:
        """Return `expression` in the problem's own variables."""
        values = {
            symbol: self.substitute_definitions(value)
            for symbol, value in self.definitions.items()
            if expression.has(symbol)
        }
        return nodes.substitute(expression, values)


def state_identity(left: sp.Expr, right: sp.Expr) -> StepStatement:
    return StepStatement(nodes.create_equation(left, right), Validity.EVERYWHERE)


def state_at_minimum(left: sp.Expr, right: sp.Expr) -> StepStatement:
    return StepStatement(nodes.create_equation(left, right), Validity.AT_MINIMUM)


def state_definition(symbol: sp.Expr, value: sp.Expr) -> StepStatement:
    return StepStatement(nodes.create_equation(symbol, value), Validity.BY_DEFINITION)
