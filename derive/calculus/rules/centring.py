"""An unpenalised intercept makes the mean residual zero, so eliminating it centres the data."""

from dataclasses import dataclass, replace

import sympy as sp

from derive.calculus.builder import DerivationBuilder
from derive.calculus.rules.stationarity import StationarySystem, add_equations_step
from derive.calculus.steps import state_at_minimum, state_identity
from derive.canonical.canonical_problem import AffineLossTerm
from derive.canonical.expansion import build_ones
from derive.canonical.linear_forms import find_parts, partition_terms
from derive.canonical.monomials import SCALAR, Atom
from derive.canonical.polynomials import Polynomial, Term
from derive.expressions import nodes
from derive.expressions.scalars import add, divide, multiply, negate
from derive.printing.document import Sentence
from derive.semantics.problem import Variable
from derive.syntax.names import split_accent, split_name


@dataclass(frozen=True)
class Intercept:
    """`unknown` occurs only in `loss_term`, whose residual is `scale` · 1 · unknownᵀ + `others`."""

    unknown: Variable
    loss_term: AffineLossTerm
    scale: Term
    others: Polynomial

    @property
    def ones(self) -> Term:
        return Term.from_atoms(build_ones(self.others.shape[0]))

    @property
    def total_weight(self) -> Term:
        return self.ones.T * self.loss_term.weight * self.ones


@dataclass(frozen=True)
class Centring:
    """`formula` gives `intercept` in the unknowns of `system`, which has the centred `residual`."""

    intercept: Intercept
    formula: Polynomial
    system: StationarySystem
    residual: Polynomial


def eliminate_intercept(builder: DerivationBuilder, system: StationarySystem) -> Centring | None:
    if (intercept := _find_intercept(builder, system)) is None:
        return None
    if builder.formatter.sum_notation and len(system.variables) == 2:
        return _centre_through_means(builder, system, intercept)
    centring = _solve_for_intercept(builder, system, intercept)
    _add_centred_equations(builder, centring)
    return centring


def _find_intercept(builder: DerivationBuilder, system: StationarySystem) -> Intercept | None:
    if len(system.unknowns) == 1 or system.cancelled_factors:
        return None
    for unknown in system.unknowns:
        terms = [term for term in system.loss_terms if partition_terms(term.residual, unknown)[0]]
        if len(terms) != 1 or partition_terms(system.remainder, unknown)[0]:
            continue
        (term,) = terms
        parts = find_parts(term.residual, unknown) or []
        if len(parts) != 1 or parts[0].right.atoms or parts[0].left.scalars:
            continue
        _, others = partition_terms(term.residual, unknown)
        starts_with_data = all(
            t.atoms and not t.atoms[0].has_unknown and not t.atoms[0].is_ones for t in others
        )
        if (
            parts[0].left.atoms == build_ones(others.shape[0]) != ()
            and starts_with_data
            and builder.algebra.select_variable(others)
            and term.weight.is_symmetric
            and term.right_weight.is_symmetric
        ):
            return Intercept(unknown, term, parts[0].left.coefficient, others)
    return None


def _solve_for_intercept(
    builder: DerivationBuilder, system: StationarySystem, intercept: Intercept
) -> Centring:
    atoms = dict.fromkeys(term.atoms[0] for term in intercept.others)
    means = {atom: _define_mean(builder, intercept, atom) for atom in atoms}
    formula = _replace_first_atoms(intercept.others, means, sp.S.One).T
    terms = sorted(formula * -intercept.scale.reciprocal, key=builder.algebra.compute_degree)
    formula = Polynomial.from_sum(terms, formula.shape).move_positive_first()
    symbol, original = intercept.unknown.symbol, intercept.loss_term
    noun = "weighted means" if original.weight.atoms else "means"
    builder.add_step(
        Sentence(t"Solve the equation of {symbol} first, in {noun} over the rows."),
        [state_at_minimum(symbol, builder.formatter.format_terms(formula))],
    )
    centred = {atom: _define_centred(builder, intercept, atom, means[atom]) for atom in atoms}
    residual = _replace_first_atoms(intercept.others, centred, intercept.others.shape[0])
    loss_terms = (replace(t, residual=residual) if t is original else t for t in system.loss_terms)
    unknowns = (unknown for unknown in system.unknowns if unknown != intercept.unknown)
    system = replace(system, loss_terms=tuple(loss_terms), unknowns=tuple(unknowns))
    return Centring(intercept, formula, system, residual)


def _add_centred_equations(builder: DerivationBuilder, centring: Centring) -> None:
    formatter, intercept, system = builder.formatter, centring.intercept, centring.system
    if not formatter.sum_notation:
        sides = map(formatter.format_terms, (intercept.loss_term.residual, centring.residual))
        builder.add_step(
            Sentence(t"Putting this {intercept.unknown.symbol} in the residual centres the data."),
            [state_at_minimum(*sides)],
        )
    subject = "equations become those" if len(system.variables) > 1 else "equation becomes that"
    reason = f"The other {subject} of the centred data."
    add_equations_step(builder, reason, system.equations.values(), system.variables)


def _replace_first_atoms(
    form: Polynomial, replacements: dict[Atom, Term], row_count: sp.Expr
) -> Polynomial:
    terms = []
    for term in form:
        tail = Term(atoms=term.atoms[1:], shape=(term.atoms[0].shape[1], form.shape[1]))
        terms.append(term.coefficient * replacements[term.atoms[0]] * tail)
    return Polynomial.from_sum(terms, (row_count, form.shape[1]))


def _define_mean(builder: DerivationBuilder, intercept: Intercept, atom: Atom) -> Term:
    """Return the weighted mean of the rows of `atom`, as a row."""
    weight, formatter = intercept.loss_term.weight, builder.formatter
    if sums := formatter.sum_notation:
        entry = sums.build_entry((atom,))
        return Term.from_power(sums.build_mean(entry, atom.shape[0], weight.atoms))
    total = intercept.ones.T * weight * Term.from_atom(atom)
    total = total if total.shape == SCALAR else total.T
    mean = multiply(*map(formatter.format_terms, (intercept.total_weight.reciprocal, total)))
    symbol = builder.define_symbol(_suggest_names(atom, "bar", "mean", lowercase=True), mean)
    return builder.algebra.expand(symbol).terms[0].T


def _define_centred(
    builder: DerivationBuilder, intercept: Intercept, atom: Atom, mean: Term
) -> Term:
    formatter = builder.formatter
    if sums := formatter.sum_notation:
        entry = add(sums.build_entry((atom,)), negate(formatter.format_terms(mean)))
        return Term.from_atom(Atom(sums.build_column(entry, atom.shape[0])))
    value = add(atom.expression, formatter.format_terms(-intercept.ones * mean))
    symbol = builder.define_symbol(_suggest_names(atom, "tilde", "centred"), value)
    return builder.algebra.expand(symbol).terms[0]


def _suggest_names(atom: Atom, accent: str, suffix: str, *, lowercase: bool = False) -> list[str]:
    """X gives xbar or Xtilde, which are printed with accents. A longer name gets `suffix`."""
    is_named = isinstance(atom.base, sp.MatrixSymbol)
    name = atom.base.name if is_named else "Z" if atom.shape[1] != 1 else "z"
    stem, subscript = split_name(name)
    stems = dict.fromkeys([stem.lower() if lowercase else stem, stem])
    accented = [f"{s}{accent}{subscript}" for s in stems if split_accent(s + accent)[1]]
    return [*accented, f"{name}_{suffix}"]


def _centre_through_means(
    builder: DerivationBuilder, system: StationarySystem, intercept: Intercept
) -> Centring:
    """Centre a straight line by Σ (xᵢ − x̄)(yᵢ − ȳ) = n (mean(xy) − x̄ȳ)."""
    equations = _divide_equations(builder, system, intercept)
    centring = _solve_for_intercept(builder, system, intercept)
    algebra, format_terms = builder.algebra, builder.formatter.format_terms
    (slope,) = centring.system.unknowns
    substitution = {intercept.unknown.symbol: centring.formula.expression}
    form = algebra.expand(nodes.substitute(equations[slope.name].expression, substitution))
    form = form.collect_terms()
    numerator = -algebra.select_constant(form)
    denominator = algebra.select_variable(form) * Term.from_power(slope.symbol, -1)
    quotient = divide(*(format_terms(p.move_positive_first()) for p in (numerator, denominator)))
    builder.add_step(
        Sentence(t"Put this in the other equation, to get {slope.symbol} in means of products."),
        [state_at_minimum(slope.symbol, quotient)],
    )
    columns = {term.atoms: Term.from_atoms(term.atoms) for term in centring.residual}
    predictor = columns[algebra.select_variable(centring.residual).terms[0].atoms]
    products = [predictor.T * intercept.loss_term.weight * column for column in columns.values()]
    builder.add_step(
        "Such a difference is a centred sum, which loses no digits to cancellation.",
        [state_identity(format_terms(p), _expand_sum(builder, p, intercept)) for p in products],
    )
    return centring


def _divide_equations(
    builder: DerivationBuilder, system: StationarySystem, intercept: Intercept
) -> dict[str, Polynomial]:
    formatter, format_terms = builder.formatter, builder.formatter.format_terms
    equations = {n: _divide_by_weight(builder, e, intercept) for n, e in system.equations.items()}
    column = Term.from_atoms(intercept.others.terms[0].atoms)
    column_sum = intercept.ones.T * intercept.loss_term.weight * column
    mean = format_terms(_divide_by_weight(builder, Polynomial.from_term(column_sum), intercept))
    total_weight = format_terms(intercept.total_weight)
    printed = (formatter.format_equation(form, system.unknowns) for form in equations.values())
    builder.add_step(
        Sentence(t"Divide by {total_weight}, which turns each sum into a mean."),
        [state_identity(mean, divide(format_terms(column_sum), total_weight))]
        + [state_at_minimum(*equation.args) for equation in printed],
    )
    return equations


def _divide_by_weight(
    builder: DerivationBuilder, form: Polynomial, intercept: Intercept
) -> Polynomial:
    """Return `form` divided by the total weight, written in means."""
    sums = builder.formatter.sum_notation
    assert sums
    quotient = form * intercept.total_weight.reciprocal
    return sums.convert_polynomial(quotient, intercept.loss_term.weight.atoms)


def _expand_sum(builder: DerivationBuilder, product: Term, intercept: Intercept) -> sp.Expr:
    """Expand the inner product of two centred columns in means of products."""
    (trace,), expand, sides = product.traces, builder.algebra.expand, []
    for atom in (trace.atoms[0], trace.atoms[-1]):
        entry, negated_mean = atom.base.args[0].args
        column = expand(nodes.Column(entry, *atom.base.args[1:]))
        sides.append(column + expand(negated_mean) * intercept.ones)
    inner_product = sides[0].T * intercept.loss_term.weight * sides[1]
    means = _divide_by_weight(builder, inner_product, intercept)
    format_terms = builder.formatter.format_terms
    return multiply(format_terms(intercept.total_weight), format_terms(means))
