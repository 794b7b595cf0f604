"""`minimize`, and the `Derivation` that it returns."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from derive.calculus.documents import WorkedExample, build_document
from derive.calculus.pipeline import build_derivation
from derive.calculus.steps import Step, Validity
from derive.canonical.canonicalize import canonicalize_problem
from derive.errors import ReadError
from derive.expressions import nodes
from derive.expressions.export import export_expression
from derive.printing.document import Document, Sentence
from derive.printing.text import format_sentence
from derive.printing.views import DocumentViews
from derive.semantics.problem import ProblemDefinition
from derive.semantics.problem_builder import read_expression, read_problem
lazy from derive import codegen, verify

type _Symbols = Iterable[sp.Basic | str] | sp.Basic | None


def minimize(
    problem: str | sp.Expr,
    over: _Symbols = None,
    given: _Symbols = None,
    *,
    subject_to: Iterable[sp.Equality | tuple[sp.Expr, sp.Expr]] | sp.Equality = (),
    where: str = "",
) -> Derivation:
    """Derive the minimiser of a problem's text, a name in the catalogue, or a SymPy expression.

    A text contains its own clauses. The other arguments supply them for an expression.
    """
    if isinstance(problem, sp.Basic):
        data = None if given is None else _coerce_list(given)
        constraints = _coerce_list(subject_to)
        return Derivation(*read_expression(problem, _coerce_list(over), data, constraints, where))
    if isinstance(problem, str) and (over, given, subject_to, where) != (None, None, (), ""):
        raise ReadError(
            "over, given, subject_to and where apply only to a SymPy expression. Put the clauses "
            "in the text, as in '||X b - y||^2 over b given X, y'."
        )
    return Derivation(read_problem(problem))


def _coerce_list(items: _Symbols) -> list[sp.Basic | str]:
    return [] if items is None else [items] if isinstance(items, sp.Basic | str) else list(items)


class Derivation(DocumentViews):
    """The verified steps from an objective to its minimiser. `str()` formats them as text.

    `objective`, `gradient`, `normal_equations` and `solution` use only the problem's variables.
    For a nonlinear model, `solution` is the Levenberg-Marquardt update, with a damping `mu`.
    """

    def __init__(
        self, problem: ProblemDefinition, originals: dict[sp.Basic, sp.Basic] | None = None
    ) -> None:
        self.problem = problem
        self.canonical_problem = canonicalize_problem(problem)
        self._record = build_derivation(self.canonical_problem)
        self._originals = {size: sp.S(n) for size, n in problem.fixed.items()} | (originals or {})

    @property
    def steps(self) -> tuple[Step, ...]:
        return self._record.steps

    @cached_property
    def objective(self) -> sp.Expr:
        return self._export_expression(self.problem.objective)

    @cached_property
    def gradient(self) -> dict[str, sp.Expr]:
        return self._export_results(self._record.gradient)

    @cached_property
    def normal_equations(self) -> dict[str, sp.Equality]:
        """With constraints, the equations contain the Lagrange multipliers too."""
        return self._export_results(self._record.normal_equations)

    @cached_property
    def solution(self) -> dict[str, sp.Expr]:
        return self._export_results(self._record.solution)

    @property
    def assumptions(self) -> list[str]:
        """The conditions that the solution requires, in addition to the declarations."""
        return self._record.format_assumptions()

    def document(self) -> Document:
        return build_document(self._record)

    def example(self, /, **data: object) -> WorkedExample:
        """Evaluate the steps on small `data`, shaped as for the solver. 0.1 is read as 1/10."""
        return WorkedExample(self._record, data)

    def code(self, name: str = "solve") -> str:
        """Return the source of a module that imports only NumPy and the standard library."""
        solution, assumptions = self._format_solution(), self.assumptions
        return codegen.generate_solver_source(self.canonical_problem, name, solution, assumptions)

    def solver(self) -> Callable[..., Any]:
        """Compile `code()`, and return its solver function."""
        return codegen.compile_solver(self.code())

    def check(
        self, claim: object, *, of: str = "solution", rtol: float = 1e-6, stability: bool = True
    ) -> verify.Verdict:
        """Compare a formula, a SymPy expression or a function with the exact minimiser."""
        return verify.check(self.problem, claim, of=of, rtol=rtol, stability=stability)

    def assert_solves(self, claim: object, *, rtol: float = 1e-6, stability: bool = True) -> None:
        """Raise an `AssertionError` that contains the verdict, unless `claim` is correct."""
        __tracebackhide__ = True
        verify.assert_solves(self.problem, claim, rtol=rtol, stability=stability)

    def __repr__(self) -> str:
        objective = format_sentence(Sentence(t"{self.problem.objective}"), self.problem)
        return f"<Derivation of {objective} in {len(self.steps)} steps>"

    def _export_expression(self, expression: sp.Basic) -> sp.Basic:
        expanded = self._record.substitute_definitions(expression)
        # With the definition w = [1/sᵢ²], the entry wᵢ is 1/sᵢ².
        entries = {
            entry: nodes.build_entry_formula(entry.parent, entry.i)
            for entry in expanded.atoms(MatrixElement)
            if isinstance(entry.parent, nodes.Column)
        }
        expanded = nodes.substitute(expanded, entries)
        return export_expression(nodes.substitute(expanded, self._originals))

    def _export_results(self, results: Mapping[str, sp.Basic]) -> dict[str, sp.Basic]:
        return {name: self._export_expression(result) for name, result in results.items()}

    def _format_solution(self) -> list[str]:
        """Return the printed solution, followed by the definitions that it uses."""
        equations = list(self._record.printed_solution)
        for definition in reversed(self._record.find_relations(Validity.BY_DEFINITION)):
            if any(equation.has(definition.lhs) for equation in equations):
                equations.append(definition)
        return [format_sentence(Sentence(t"{item}"), self._record.scope) for item in equations]
