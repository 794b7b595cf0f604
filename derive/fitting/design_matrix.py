"""Build and fit the design matrix of terms or of a linear equation. No SymPy is imported."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache, reduce
from itertools import product
from math import prod

import numpy as np

from derive.errors import LimitError
from derive.fitting.columns import compute_structural_key, evaluate_column, list_columns
from derive.fitting.options import FitOptions
from derive.fitting.sample import PointReader, Sample
from derive.semantics.design_terms import Factor, Term, TermsModel
from derive.semantics.model_binding import (
    BoundEquation,
    ColumnReference,
    Parameter,
    substitute_parameters,
)
from derive.syntax.tree import EMPTY_SPAN, Binary, Node, Number, Terms
from numeric.data.arrays import Array, NumericArray
from numeric.data.categorical import MISSING_CODE
from numeric.data.dataset import Points
from numeric.data.matrix import Matrix
from numeric.errors import DependenceError, InputError
from numeric.fit import Fit
from numeric.linear.design import fit_design
lazy from numeric.linear.bounded import apply_bounds
lazy from numeric.optimize.constraints import parse_constraints

MAX_COLUMNS = 5_000
MAX_ENTRIES = 250_000_000
ONE = Number(EMPTY_SPAN, Fraction(1))

type Coefficients = dict[str | None, Node]
"""The coefficient of each parameter and, under None, the terms without a parameter."""


@dataclass(frozen=True)
class Regressor:
    """`node` (None for 1) on the rows where each (column, code) of `levels` holds, and else 0."""

    name: str
    node: Node | None
    levels: tuple[tuple[str, int], ...] = ()

    def build_column(self, points: Points) -> NumericArray:
        if not self.levels:
            return evaluate_column(self.node or ONE, points)
        matches = reduce(np.logical_and, (points.codes[name] == code for name, code in self.levels))
        if self.node is None:
            return NumericArray(matches)
        column = evaluate_column(self.node, points)
        return column.map_rows(lambda values: np.where(matches, values, 0))


def expand_terms(
    terms: Sequence[Term], levels: Mapping[str, Mapping[str, int]], row_count: int
) -> list[Regressor]:
    """As in R, a categorical factor omits its first level where earlier terms span it."""
    regressors: list[Regressor] = []
    for index, term in enumerate(terms):
        earlier, choices = terms[:index], []
        for factor in term:
            if factor.is_categorical:
                first = _is_spanned(set(term) - {factor}, earlier)
                choices.append(_build_indicators(factor.name, levels[factor.name])[first:])
            else:
                choices.append([Regressor(factor.name, factor.node)])
        _require_size_within_limits(term, len(regressors) + prod(map(len, choices)), row_count)
        columns = [_multiply_regressors(parts) for parts in product(*choices)]
        categorical = [factor for factor in term if factor.is_categorical]
        has_all_cells = len(columns) == prod(len(levels[factor.name]) for factor in categorical)
        # Without g or h, the cells of g:h sum to the intercept.
        if categorical and has_all_cells and _is_spanned(set(term) - set(categorical), earlier):
            del columns[0]
        regressors += columns
    return regressors


def group_powers(regressors: Sequence[Regressor]) -> list[list[Regressor]]:
    """Sequences x, x², x³, ..., which the solver orthogonalises, and each other regressor alone."""
    powers = {_split_power(r.node): r for r in reversed(regressors) if r.node and not r.levels}
    sequences: dict[str, list[Regressor]] = {}
    for base in [base for base, exponent in powers if exponent == 1]:
        sequence = sequences[powers[base, 1].name] = []
        while (base, len(sequence) + 1) in powers:
            sequence.append(powers[base, len(sequence) + 1])
    grouped = {regressor.name for sequence in sequences.values() for regressor in sequence[1:]}
    return [sequences.get(r.name, [r]) for r in regressors if r.name not in grouped]


def is_linear(model: BoundEquation, options: FitOptions) -> bool:
    return _extract_coefficients(model, tuple(options.fixed.items())) is not None


@lru_cache(maxsize=128)
def _extract_coefficients(
    model: BoundEquation, fixed: tuple[tuple[str, float], ...]
) -> Coefficients | None:
    """None if the equation is not linear in its free parameters."""
    numbers = {name: Number(EMPTY_SPAN, Fraction(value)) for name, value in fixed}
    return _collect_coefficients(substitute_parameters(model.curve, numbers))


def _collect_coefficients(node: Node) -> Coefficients | None:
    if isinstance(node, Parameter):
        return {node.name: ONE}
    operands = [c for child in node.children if (c := _collect_coefficients(child)) is not None]
    if len(operands) < len(node.children):
        return None
    has_parameters = [set(operand) != {None} for operand in operands]
    match node, has_parameters:
        case _ if not any(has_parameters):
            return {None: node}
        case Terms(signs=signs), _:
            names = dict.fromkeys(name for operand in operands for name in operand)
            signed = list(zip(signs, operands, strict=True))
            return {n: _add_nodes([(s, c[n]) for s, c in signed if n in c]) for n in names}
        case Binary(operator="*" | "/"), [True, False]:
            return {n: _scale_node(c, node.operator, node.right) for n, c in operands[0].items()}
        case Binary(operator="*"), [False, True]:
            return {n: _scale_node(c, "*", node.left) for n, c in operands[1].items()}
    return None


def _add_nodes(terms: list[tuple[int, Node]]) -> Node:
    signs, nodes = zip(*terms, strict=True)
    return nodes[0] if signs == (1,) else Terms(EMPTY_SPAN, signs, nodes)


def _scale_node(node: Node, operator: str, scale: Node) -> Node:
    return scale if node is ONE and operator == "*" else Binary(EMPTY_SPAN, operator, node, scale)


def _require_size_within_limits(term: Term, column_count: int, row_count: int) -> None:
    name = ":".join(factor.name for factor in term)
    remedy = "Merge levels, fit each level separately, or remove the term."
    if column_count > MAX_COLUMNS:
        raise LimitError(
            f"With {name} the model has more than {MAX_COLUMNS:,} coefficients. {remedy}"
        )
    if any(factor.is_categorical for factor in term) and column_count * row_count > MAX_ENTRIES:
        raise LimitError(
            f"With {name} the design matrix has {row_count:,} rows and {column_count:,} columns; "
            f"the limit is {MAX_ENTRIES:,} entries. {remedy}"
        )


def _build_indicators(column: str, levels: Mapping[str, int]) -> list[Regressor]:
    if len(levels) < 2:
        raise InputError(
            f"{column} is {next(iter(levels))!r:.40} in every row, so it has no effect to "
            "estimate. Remove it from the model."
        )
    return [Regressor(f"{column}[{label}]", None, ((column, c),)) for label, c in levels.items()]


def _is_spanned(factors: set[Factor], terms: Sequence[Term]) -> bool:
    return any(
        factors <= set(term) and all(factor.is_categorical for factor in set(term) - factors)
        for term in terms
    )


def _multiply_regressors(factors: Sequence[Regressor]) -> Regressor:
    nodes = [factor.node for factor in factors if factor.node]
    return Regressor(
        ":".join(factor.name for factor in factors) or "intercept",
        reduce(lambda a, b: Binary(EMPTY_SPAN, "*", a, b), nodes) if nodes else None,
        tuple(level for factor in factors for level in factor.levels),
    )


@lru_cache(maxsize=1024)
def _split_power(node: Node) -> tuple[Hashable, int]:
    """The structural key of the base, and the integer exponent."""
    match node:
        case Binary(operator="^", right=Number(value=exponent)) if exponent.denominator == 1:
            base, inner = _split_power(node.left)
            return base, inner * int(exponent)
        case Binary(operator="*"):
            (base, left), (other, right) = map(_split_power, node.children)
            if base == other:
                return base, left + right
    return compute_structural_key(node), 1


def fit_terms(model: TermsModel, sample: Sample, options: FitOptions, lam: object) -> Fit:
    reader = PointReader.from_sample(sample, model.predictors)
    regressors = expand_terms(model.terms, reader.levels, sample.points.row_count)
    offsets = [(options.fixed[r.name], r) for r in regressors if r.name in options.fixed]
    free = [regressor for regressor in regressors if regressor.name not in options.fixed]
    names = [regressor.name for regressor in regressors]
    return _fit_regressors(names, free, offsets, reader, sample, options, lam)


def fit_linear_equation(model: BoundEquation, sample: Sample, options: FitOptions) -> Fit:
    nodes = _extract_coefficients(model, tuple(options.fixed.items()))
    assert nodes is not None
    free = [name for name in model.parameters if name in nodes]
    regressors = [Regressor(name, None if nodes[name] is ONE else nodes[name]) for name in free]
    offsets = [(1.0, Regressor("", nodes[None]))] if None in nodes else []
    reader = PointReader.from_sample(sample, model.predictors)
    try:
        return _fit_regressors(
            model.parameters, regressors, offsets, reader, sample, options, centred_r2=True
        )
    except DependenceError as error:
        raise _build_dependence_error(error.names) from None


@dataclass(frozen=True)
class _DesignBuilder:
    """Evaluates the design matrix and the offset: the terms that have no free parameter."""

    reader: PointReader
    columns: Sequence[Regressor]
    offsets: Sequence[tuple[float, Regressor]]

    def __call__(self, new: object) -> tuple[Matrix, Array | float]:
        points = self.reader(new)
        X, offset = self.build_design(points)
        is_missing = np.any([codes == MISSING_CODE for codes in points.codes.values()], axis=0)
        if is_missing.any():
            X = replace(X, parts=tuple(np.where(is_missing[:, None], np.nan, p) for p in X.parts))
            offset = np.where(is_missing, np.nan, offset)
        return X, offset

    def build_design(self, points: Points) -> tuple[Matrix, Array | float]:
        arrays = [regressor.build_column(points) for regressor in self.columns]
        names = [regressor.name for regressor in self.columns]
        offset = sum(
            (scale * term.build_column(points).values for scale, term in self.offsets), 0.0
        )
        return Matrix.from_arrays(arrays, names, points.row_count, False), offset


def _fit_regressors(
    names: Sequence[str],
    free: Sequence[Regressor],
    offsets: Sequence[tuple[float, Regressor]],
    reader: PointReader,
    sample: Sample,
    options: FitOptions,
    lam: object = 0,
    *,
    centred_r2: bool = False,
) -> Fit:
    constraints = None
    if options.names:
        constraints = parse_constraints(names, options.bounds, options.fixed, options.start)
    intercept = next((r for r in free if r.node is None and not r.levels), None)
    groups = group_powers([regressor for regressor in free if regressor is not intercept])
    design = _DesignBuilder(reader, [group[0] for group in groups], offsets)
    X, offset = design.build_design(sample.points)
    for regressor, part in zip(design.columns, X.parts, strict=True):
        _require_finite_term(sample, regressor, part[:, 0])
    for _, regressor in offsets:
        term = regressor.build_column(sample.points)
        _require_finite_term(sample, regressor, term.values)
        term.require_float64_precision("The term without a free parameter")
    has_one_predictor = len(reader.names) == 1 and not reader.levels
    fit = fit_design(
        sample.build_observations(X),
        names=[regressor.name for group in groups for regressor in group],
        degrees=list(map(len, groups)) if len(groups) < sum(map(len, groups)) else None,
        intercept=intercept.name if intercept else None,
        lam=lam,
        offset=np.asarray(offset) if offsets else None,
        fixed=options.fixed,
        order=names,
        read=design,
        centred_r2=centred_r2,
        x=sample.points.numbers[reader.names[0]] if has_one_predictor else None,
    )
    return fit if constraints is None else apply_bounds(fit, constraints)


def _require_finite_term(sample: Sample, regressor: Regressor, values: Array) -> None:
    if regressor.node and not isinstance(regressor.node, ColumnReference):
        name = f"The term for {regressor.name}" if regressor.name else "The model"
        sample.require_finite(values, name, list_columns(regressor.node))


def _build_dependence_error(names: Sequence[str]) -> DependenceError:
    """The solver's message names columns; an equation's names parameters."""
    *others, last = names
    if not others:
        message = f"The data do not determine {last}: its coefficient is 0. Fix it, or remove it."
        return DependenceError(message, names)
    return DependenceError(
        f"The data cannot separate {', '.join(others)} and {last}: their terms are linearly "
        "dependent. Fix one of them, or simplify the model.",
        names,
    )
