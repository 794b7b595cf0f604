"""The base of the text and LaTeX printers: fractions, juxtaposition and line breaks."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, groupby

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from derive.expressions import nodes
from derive.expressions.operators import Expectation, VectorPartial
from derive.expressions.scalars import multiply
from derive.printing.precedence import Precedence
from derive.printing.printer import Printer, is_divisor, is_inner_product
from derive.syntax.names import GREEK, split_accent, split_name

TERM_BREAK, FACTOR_BREAK = "\ue000", "\ue001"
"""Marks in printed text where a line may break. `strip_break_marks` removes them."""
_BREAK_PATTERN = f"[{TERM_BREAK}{FACTOR_BREAK}]"


class MathPrinter(Printer, ABC):
    RELATIONS: frozendict[str, str]
    SPACE, TIMES = " ", "·"

    @abstractmethod
    def format_name(self, head: str, subscripts: Sequence[str], accent: str = "") -> str: ...
    @abstractmethod
    def format_power(self, base: str, exponent: sp.Expr) -> str: ...
    @abstractmethod
    def format_shape(self, name: str, sizes: Sequence[str]) -> str: ...
    @abstractmethod
    def format_matrix(self, rows: list[list[str]]) -> str: ...
    @abstractmethod
    def format_mean(self, values: sp.Expr, weights: str) -> str: ...

    def format_fraction(self, numerator: sp.Expr, denominator: sp.Expr, *, is_factor: bool) -> str:
        """Print the fraction with a slash. `is_factor` is True if further factors follow."""
        if isinstance(numerator, sp.Sum):
            text = f"{self.parenthesize(self(numerator))}{TERM_BREAK} / "
        else:
            text = f"{self.format_operand(numerator, Precedence.PRODUCT)}{FACTOR_BREAK}/"
        text += self.format_operand(denominator, Precedence.POWER)
        return self.parenthesize(text) if is_factor else text

    def format_symbol(self, symbol: sp.Expr, indices: str) -> str:
        head, tail = split_name(symbol.name)
        if not head or not re.fullmatch(r"\d*(_[^\W_]+)*", tail):
            head, tail = symbol.name, ""
        elif tail[:1].isdigit() and f"{head}_{tail}" in self.scope.names:
            head, tail = symbol.name, ""  # b0 would look like b_0.
        stem, accent = split_accent(head)
        return self.format_name(stem, list(filter(None, [*tail.split("_"), indices])), accent)

    def print_Row(self, row: nodes.Row) -> str:
        matrix, index = row.args
        lower = sp.Symbol(matrix.name.lower())
        return self.format_symbol(matrix if lower.name in self.scope.names else lower, str(index))

    def print_Relational(self, relation: sp.Basic) -> str:
        return " ".join(self.format_sides(relation))

    print_ApproximateEquality = print_Relational

    def format_sides(self, relation: sp.Basic) -> tuple[str, str]:
        """Return the left side, and the operator with the right side. A column prints by entry."""
        left, right = relation.args
        if isinstance(right, nodes.Column):
            vector = left.args[0] if isinstance(left, Expectation | VectorPartial) else left
            left = nodes.substitute(left, {vector: nodes.create_entry(vector, right.args[1])})
            right = right.args[0]
        return self(left), f"{TERM_BREAK}{self.RELATIONS[type(relation).__name__]} {self(right)}"

    def print_ShapeDeclaration(self, statement: sp.Basic) -> str:
        symbol = statement.args[0]
        rows, columns = nodes.get_shape(symbol)
        sizes = [rows, columns] if columns != 1 else [rows] * nodes.is_matrix(symbol)
        required = Precedence.ATOM if sizes[1:] else Precedence.SUM
        printed_sizes = [strip_break_marks(self.format_operand(size, required)) for size in sizes]
        return self.format_shape(self(symbol), printed_sizes)

    def print_MatrixBase(self, matrix: sp.MatrixBase) -> str:
        if matrix.shape == (1, 1):  # A scalar among blocks.
            return self(matrix[0, 0])
        return self.format_matrix([[self(entry) for entry in row] for row in matrix.tolist()])

    def print_BlockMatrix(self, matrix: sp.BlockMatrix) -> str:
        return self.print_MatrixBase(matrix.blocks)

    def print_Covariance(self, covariance: sp.Expr) -> str:
        estimator = covariance.args[0]
        return self.format_call("Cov" if nodes.is_matrix(estimator) else "Var", estimator)

    def print_Pow(self, power: sp.Expr) -> str:
        base, exponent = power.args
        if is_divisor(power):
            return self.format_fraction(sp.S.One, _get_denominator(power), is_factor=False)
        if exponent == sp.S.Half:
            return self.format_call("sqrt", base)
        return self.format_power(self.format_operand(base, Precedence.ATOM), exponent)

    def print_MatPow(self, power: sp.Expr) -> str:
        return self.format_power(self.format_operand(power.base, Precedence.ATOM), power.exp)

    def print_DiagMatrix(self, matrix: sp.Expr) -> str:
        operand = matrix.args[0]
        is_column = isinstance(operand, nodes.Column)
        return self.format_call("diag", operand.args[0] if is_column else operand)

    print_DiagonalOf = print_DiagMatrix

    def print_Mean(self, mean: nodes.Mean | nodes.WeightedMean) -> str:
        weights = self(mean.args[1]) if isinstance(mean, nodes.WeightedMean) else ""
        values = mean.matrix
        if isinstance(values, nodes.Column):
            body, index, _ = values.args
            entries = [e for e in body.atoms(MatrixElement) if e.i == index and e.parent.cols == 1]
            values = nodes.substitute(body, {e: sp.Symbol(e.parent.name) for e in entries})
        return self.format_mean(values, weights)

    print_WeightedMean = print_Mean

    def format_product(self, factors: Sequence[sp.Expr]) -> str:
        numerator, denominator, rest = self._split_fraction(_merge_repeated_factors(factors))
        text = ""
        if denominator != 1:
            text = self.format_fraction(numerator, denominator, is_factor=bool(rest))
        for position, (previous, factor) in enumerate(zip([None, *rest], rest, strict=False), 1):
            if factor.is_Number and not text:
                text = self(factor)
                continue
            if text:
                text += self._select_separator(previous, factor) + FACTOR_BREAK
            text += self.format_factor(factor, is_last=position == len(rest))
        return text

    def _split_fraction(self, factors: Iterable[sp.Expr]) -> tuple[sp.Expr, sp.Expr, list[sp.Expr]]:
        """Split a product into numerator, denominator and the factors after the last divisor."""
        numerator: list[sp.Expr] = []
        denominator: list[sp.Expr] = []
        rest: list[sp.Expr] = []
        for factor in factors:
            if is_divisor(factor):
                numerator, rest = numerator + rest, []
                denominator.append(_get_denominator(factor))
            elif factor.is_Rational and factor.q != 1 and not self.convert_to_decimal(factor):
                numerator, rest = [*numerator, *rest, sp.S(factor.p)], []
                denominator.append(sp.S(factor.q))
            elif denominator and not rest and self._is_parameter(factor):
                numerator.append(factor)
            else:
                rest.append(factor)
        return multiply(*numerator), multiply(*denominator), rest

    def _is_parameter(self, expr: sp.Expr) -> bool:
        base = expr.base if isinstance(expr, sp.Pow) else expr
        return isinstance(base, sp.Symbol) and not self.scope.has_unknown(base)

    def _select_separator(self, left: sp.Expr | None, right: sp.Expr) -> str:
        if right.is_Number or (isinstance(right, sp.Pow) and right.base.is_Number):
            return self.TIMES
        if _needs_spacing(right) or (left is not None and _needs_spacing(left)):
            return self.SPACE
        first = _get_first_operand(right)
        if left is not None and left.is_Number and isinstance(first, sp.OneMatrix):
            return self.TIMES
        if isinstance(first, sp.Add | nodes.SquaredNorm) or left is None:
            return self.SPACE * isinstance(first, sp.OneMatrix)
        if nodes.is_matrix(left):
            return ""
        if is_inner_product(right) or is_inner_product(left) or isinstance(first, sp.OneMatrix):
            return self.SPACE
        return "" if left.is_Number or nodes.is_matrix(right) else self.SPACE


def _get_denominator(power: sp.Expr) -> sp.Expr:
    return power.base if power.exp == -1 else sp.Pow(power.base, -power.exp, evaluate=False)


def _merge_repeated_factors(factors: Sequence[sp.Expr]) -> Iterator[sp.Expr]:
    """Replace KK with K²."""
    for factor, run in groupby(factors):
        count, is_named = len(list(run)), isinstance(factor, sp.MatrixSymbol)
        yield from [sp.MatPow(factor, count)] if is_named and count > 1 else [factor] * count


def _get_first_operand(expr: sp.Expr) -> sp.Expr:
    while isinstance(expr, sp.Mul | sp.Transpose | sp.MatPow | sp.Pow) or is_inner_product(expr):
        expr = expr.args[0]
    return expr


def _needs_spacing(expr: sp.Expr) -> bool:
    """Whether `expr` starts with a word, which must be separated from other factors."""
    expr = _get_first_operand(expr)
    if isinstance(expr, MatrixElement | nodes.Row):
        expr = expr.args[0]
    if isinstance(expr, sp.Symbol | sp.MatrixSymbol):
        head, tail = split_name(expr.name)
        head = split_accent(head)[0]
        return (len(head) > 1 and head not in GREEK) or not re.fullmatch(r"_?\d*", tail)
    if isinstance(expr, nodes.Mean):
        return not isinstance(expr.matrix, sp.MatrixSymbol) or _needs_spacing(expr.matrix)
    bracketed_types = sp.Add | nodes.SquaredNorm | sp.MatrixBase | sp.BlockMatrix
    return not isinstance(expr, bracketed_types | sp.Identity | sp.OneMatrix | sp.Number)


def strip_break_marks(text: str) -> str:
    return re.sub(_BREAK_PATTERN, "", text)


def break_lines(text: str, measure_width: Callable[[str], float], limit: float) -> Iterator[str]:
    """Break `text` at its marks, preferring `=`, then terms, then the lowest bracket depth."""
    first, *remaining = re.split(f"({_BREAK_PATTERN})", text)
    chunks, marks = [first, *remaining[1::2]], remaining[::2]
    depths = list(accumulate(chunk.count("(") - chunk.count(")") for chunk in chunks))
    ends = list(accumulate(map(measure_width, chunks), initial=0.0))
    costs = [
        2 * depth + 3 * (mark == FACTOR_BREAK) - after.startswith("=")
        for depth, mark, after in zip(depths, marks, chunks[1:], strict=False)
    ]
    start = 0
    while ends[-1] - ends[start] > limit and start < len(marks):
        candidates = [k for k in range(start, len(marks)) if ends[k + 1] - ends[start] <= limit]
        preferred = [k for k in candidates if ends[k + 1] - ends[start] > limit / 3]
        end = 1 + min(preferred or candidates or [start], key=lambda k: (costs[k], -k))
        yield "".join(chunks[start:end]).strip()
        start = end
    yield "".join(chunks[start:]).strip()
