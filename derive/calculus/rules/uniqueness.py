"""vᵀHv is a sum of squares. Rank conditions make it positive, and so the minimum unique."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from derive.calculus.builder import DerivationBuilder
from derive.calculus.expression_formatting import build_block_matrix, join_sums
from derive.calculus.rules.stationarity import StationarySystem
from derive.calculus.steps import StepStatement, Validity, state_identity
from derive.canonical import monomials
from derive.canonical.canonical_problem import AffineLossTerm, CanonicalProblem
from derive.canonical.definiteness import (
    SignClass,
    infer_atom_sign,
    infer_definiteness,
    infer_loss_sign,
    is_projection,
)
from derive.canonical.linear_forms import extract_coefficient, find_parts, partition_terms
from derive.canonical.monomials import SCALAR, Atom
from derive.canonical.polynomials import Polynomial, Term
from derive.expressions import nodes
from derive.expressions.operators import create_relation
from derive.expressions.scalars import create_power, get_factors, multiply
from derive.printing.document import Sentence, join_items
from derive.semantics.problem import Variable


@dataclass(frozen=True)
class RankAnalysis:
    """In the Hessian's null space, each residual with a positive weight has a zero linear part.

    A linear part that is an injective function of one unknown determines that unknown.
    """

    builder: DerivationBuilder
    canonical: CanonicalProblem
    system: StationarySystem

    @cached_property
    def constraints(self) -> list[Polynomial]:
        """The linear part of each equality."""
        return list(map(self.builder.algebra.select_variable, self.canonical.affine_equalities))

    @cached_property
    def is_semidefinite(self) -> bool:
        return not self._has_quadratic_penalty and not self._select_terms("negative", "unknown")

    @property
    def is_definite(self) -> bool:
        """Whether the declarations alone, without the constraints, make the Hessian definite."""
        forms = self._get_linear_parts(self._select_terms("positive"))
        return self.is_semidefinite and not self._find_undetermined(forms)

    @property
    def _has_quadratic_penalty(self) -> bool:
        return 2 in map(self.builder.algebra.compute_degree, self.system.penalty)

    def list_declarations(self) -> list[Sentence]:
        """Return the declarations that determine an unknown."""
        count = len(self.system.unknowns)
        return self._describe_positivity(
            term
            for term in self._select_terms("positive")
            if len(self._find_undetermined(self._get_linear_parts([term]))) < count
        )

    def list_assumptions(self) -> list[Sentence]:
        conditions = self._find_uniqueness_condition(), self._find_multiplier_condition()
        return list(filter(None, conditions))

    def _find_uniqueness_condition(self) -> Sentence | None:
        forms = self._get_linear_parts(self._select_terms("positive")) + self.constraints
        undetermined = self._find_undetermined(forms)
        if self.is_semidefinite and not undetermined:
            return None
        condition = self._describe_full_rank(forms, undetermined) if self.is_semidefinite else None
        condition = condition or self._describe_definiteness()
        # A projection is singular, so it cannot be assumed to be positive definite.
        unsigned = [
            term
            for term in self._select_terms("nonnegative", "unknown")
            if not is_projection(term.weight.expression, self.builder.scope)
        ]
        alternatives = self._describe_positivity(unsigned)
        if (
            not alternatives
            or len(self.system.loss_terms) == 1
            or self._has_quadratic_penalty
            or self._select_terms("negative")
            or self._find_undetermined(forms + self._get_linear_parts(unsigned))
        ):
            return condition
        if self.is_semidefinite:
            return Sentence(t"{condition}, or {join_items(alternatives)}")
        return Sentence(t"{condition} (it is enough that {join_items(alternatives)})")

    def _find_multiplier_condition(self) -> Sentence | None:
        data = [variable.symbol for variable in self.builder.scope.data]
        if not any(form.expression.has(*data) for form in self.constraints):
            return None
        if (matrix := self._build_matrix(self.constraints, self.system.unknowns)) is None:
            return Sentence("the constraints are linearly independent")
        return _describe_rank(matrix, "row")

    def _describe_full_rank(
        self, forms: list[Polynomial], unknowns: list[Variable]
    ) -> Sentence | None:
        formatter, sums = self.builder.formatter, self.builder.formatter.sum_notation
        forms = list(filter(None, (partition_terms(form, *unknowns)[0] for form in forms)))
        forms = [-form if form.terms[0].number < 0 else form for form in forms]
        if not forms:
            return None
        if sums and len(forms) == 1 and forms[0].shape[0] != 1:
            columns = filter(None, (extract_coefficient(forms[0], u) for u in unknowns))
            entries = (sums.build_column_entry(_remove_number(column)) for column in columns)
            return _describe_independence(list(map(formatter.format_terms, entries)))
        if (matrix := self._build_matrix(forms, unknowns)) is not None:
            return _describe_rank(matrix, "column")
        parts = find_parts(forms[0], unknowns[0]) or []
        if not len(forms) == len(unknowns) == len(parts) == 1 or unknowns[0].kind == "scalar":
            return None
        left, right = parts[0].left.atoms, parts[0].right.atoms
        conditions = [_describe_rank(monomials.build_product(left), "column")] if left else []
        conditions += [_describe_rank(monomials.build_product(right), "row")] if right else []
        return join_items(conditions) if conditions else None

    def _build_matrix(
        self, forms: list[Polynomial], unknowns: Sequence[Variable]
    ) -> sp.Expr | None:
        """Return A, if `forms` are A times the stacked unknowns, of which some are transposed."""
        columns = []
        for unknown in unknowns:
            options = ([extract_coefficient(f, unknown, t) for f in forms] for t in (False, True))
            if not (column := next((option for option in options if None not in option), None)):
                return None
            blocks = [block for block in column if block is not None]
            blocks = list(map(_remove_number, blocks)) if len(unknowns) == 1 else blocks
            columns.append(map(self.builder.formatter.format_terms, blocks))
        return build_block_matrix(list(zip(*columns, strict=True)))

    def _describe_definiteness(self) -> Sentence:
        first, *others = self.system.unknowns
        matrix = extract_coefficient(self.system.equations[first.name], first)
        if self.constraints:
            return Sentence("the Hessian is positive definite along the constraints")
        if others or matrix is None:
            return Sentence("the matrix of the normal equations is positive definite")
        formula = self.builder.formatter.format_terms(matrix)
        if first.kind == "scalar":
            return describe_positive(formula)
        return Sentence(t"{formula} is positive definite")

    def _describe_positivity(self, terms: Iterable[AffineLossTerm]) -> list[Sentence]:
        """State that the scales and the weights of `terms` are positive."""
        conditions: dict[sp.Basic, Sentence] = {}
        scope = self.builder.scope
        for term in terms:
            for base, exponent in term.scale.scalars:
                factor = self.builder.formatter.format_terms(Term.from_power(base))
                if base not in (*scope.sizes, *scope.fixed) and exponent % 2:
                    conditions[factor] = describe_positive(factor)
            for monomial in filter(None, (term.weight.atoms, term.right_weight.atoms)):
                weight = monomials.build_product(monomial)
                weight = weight.arg if isinstance(weight, sp.Inverse) else weight
                conditions[weight] = Sentence(t"{weight} is positive definite")
        return list(conditions.values())

    def _select_terms(self, *signs: SignClass) -> list[AffineLossTerm]:
        return [term for term, sign in self._signed_terms if sign in signs]

    @cached_property
    def _signed_terms(self) -> list[tuple[AffineLossTerm, SignClass]]:
        return [(t, infer_loss_sign(t, self.builder.scope)) for t in self.system.loss_terms]

    def _get_linear_parts(self, terms: Iterable[AffineLossTerm]) -> list[Polynomial]:
        return [self.builder.algebra.select_variable(term.residual) for term in terms]

    def _find_undetermined(self, forms: list[Polynomial]) -> list[Variable]:
        """Return the unknowns that may be nonzero when all `forms` are zero."""
        unknowns = list(self.system.unknowns)
        while True:
            reduced = (partition_terms(form, *unknowns)[0] for form in forms)
            single_terms = [form for form in reduced if len(form) == 1]
            determined = [u for f in single_terms for u in unknowns if self._is_injective(f, u)]
            if not determined:
                return unknowns
            unknowns = [unknown for unknown in unknowns if unknown not in determined]

    def _is_injective(self, form: Polynomial, unknown: Variable) -> bool:
        scope = self.builder.scope
        return any(
            infer_definiteness(part.left.coefficient, scope) in ("positive", "negative")
            and all(
                (atom.is_ones and not atom.transposed) or infer_atom_sign(atom, scope) == "positive"
                for atom in part.left.atoms + part.right.T.atoms
            )
            for part in find_parts(form, unknown) or ()
        )


def _remove_number(matrix: Polynomial) -> Polynomial:
    """Drop the numeric coefficient of a single term, which does not affect its rank."""
    return matrix * Term(1 / matrix.terms[0].number) if len(matrix) == 1 else matrix


def describe_positive(value: sp.Expr) -> Sentence:
    return Sentence(t"{create_relation(sp.StrictGreaterThan, value, 0)}")


def _describe_rank(matrix: sp.Expr, axis: Literal["row", "column"]) -> Sentence:
    if nodes.get_shape(matrix)[axis == "column"] == 1:
        return Sentence(t"{create_relation(sp.Unequality, matrix, 0)}")
    if isinstance(matrix, sp.Transpose):
        matrix, axis = matrix.arg, "row" if axis == "column" else "column"
    return Sentence(t"{matrix} has full {axis} rank")


def _describe_independence(columns: list[sp.Expr]) -> Sentence:
    nonconstant = [column for column in columns if column != 1]
    if len(nonconstant) == 1 and nonconstant[0].has(MatrixElement):
        degenerate = "equal" if len(columns) > 1 else "zero"
        return Sentence(t"the {nonconstant[0]} are not all {degenerate}")
    return Sentence(t"the columns {join_items(columns)} are linearly independent")


def prove_minimum(builder: DerivationBuilder, rank: RankAnalysis, singular: list[Atom]) -> None:
    """`singular` lists the semidefinite factors that will be cancelled from the equations."""
    unknowns, directions = rank.system.unknowns, {}
    for number, unknown in enumerate(unknowns, 1):
        suffix = f"_{number}" if len(unknowns) > 1 else ""
        names = [letter + suffix for letter in ("VDE" if unknown.kind == "matrix" else "vud")]
        directions[unknown.symbol] = builder.create_direction(names, unknown)
    forms = _format_hessian_forms(builder, rank.system)
    expanded, squares = (nodes.substitute(form, directions) for form in forms)
    statements = [state_identity(expanded, squares)] if expanded != squares else []
    inequality = create_relation(sp.GreaterThan if singular else sp.StrictGreaterThan, squares, 0)
    if singular:
        factors = join_items([atom.expression for atom in singular])
        remark = "or else the solution is one of many, which all fit alike"
        builder.add_assumptions(Sentence(t"{factors} is nonsingular ({remark})"))
        reason = Sentence(
            t"The Hessian is positive semidefinite, so every solution is a minimum. It is the only "
            t"one unless {factors} is singular."
        )
    else:
        reason = _explain_definite(builder, rank, directions)
    builder.add_step(reason, [*statements, StepStatement(inequality, Validity.EVERYWHERE)])


def _explain_definite(
    builder: DerivationBuilder, rank: RankAnalysis, directions: dict[sp.Basic, sp.Basic]
) -> Sentence:
    symbols = list(directions.values())
    domain = Sentence(t"for any {create_relation(sp.Unequality, symbols[0], 0)}")
    if len(symbols) > 1:
        domain = Sentence(t"for any {join_items(symbols)}, not all zero")
    if rank.constraints:
        sides = map(builder.formatter.format_terms, rank.constraints)
        equations = [nodes.create_equation(nodes.substitute(e, directions), sp.S(0)) for e in sides]
        domain += Sentence(t"with {join_items(equations)}")
    subspace = " along the constraints" if rank.constraints else ""
    conclusion = t"Hessian is positive definite{subspace}, so this is the one minimum: {domain},"
    if assumptions := rank.list_assumptions():
        builder.add_assumptions(*assumptions)
        premise = t"Assume that {join_items(assumptions, ', and that ')}. Then the "
    elif declarations := rank.list_declarations():
        premise = t"Since {join_items(declarations)}, the "
    else:
        premise = t"The "
    return Sentence(premise + conclusion)


def _format_hessian_forms(
    builder: DerivationBuilder, system: StationarySystem
) -> tuple[sp.Expr, sp.Expr]:
    """Return vᵀHv, for the matrix H of the normal equations, expanded and as a sum of squares."""
    formatter, algebra = builder.formatter, builder.algebra
    scale = Term.from_power(sp.S(2)) * system.scale.reciprocal
    penalty = algebra.select_degree(system.penalty, 2) * scale
    products, squares = [], []
    for term in system.loss_terms:
        linear = algebra.select_variable(term.residual)
        products.append(term.expand_product(linear, linear) * scale)
        square = _format_square(builder, term, linear)
        squares.append(multiply(formatter.format_terms(term.scale * scale), square))
    if penalty:
        squares.append(formatter.format_quadratic(penalty, system.unknowns))
    expanded = Polynomial.from_sum([*products, penalty], SCALAR).collect_terms()
    return formatter.format_quadratic(expanded, system.unknowns), join_sums(squares)


def _format_square(builder: DerivationBuilder, term: AffineLossTerm, linear: Polynomial) -> sp.Expr:
    formatter = builder.formatter
    linear = -linear if linear.is_negative else linear.move_positive_first()
    if linear.shape == SCALAR:
        return create_power(formatter.format_terms(linear), sp.S(2))
    if sums := formatter.sum_notation:
        entry = formatter.format_terms(sums.build_column_entry(linear))
        summand = multiply(sums.build_entry(term.weight.atoms), create_power(entry, sp.S(2)))
        return sums.build_sum(summand, linear.shape[0])
    operand = formatter.format_terms(linear)
    weight, right_weight = map(formatter.format_factor, (term.weight, term.right_weight))
    if weight == right_weight == 1:
        return nodes.SquaredNorm(operand)
    return sp.Trace(multiply(nodes.transpose(operand), weight, *get_factors(operand), right_weight))
