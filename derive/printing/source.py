"""Print expressions and problems in the problem language. Parsing the output restores them."""

from collections.abc import Iterator, Sequence

import sympy as sp

from derive.expressions import nodes
from derive.printing.precedence import Precedence
from derive.printing.printer import Printer, is_divisor, is_inner_product
from derive.semantics.problem import ProblemDefinition, Scope
from derive.syntax.lexer import quote_name
from derive.syntax.names import STANDARD_DEVIATIONS, split_name

_SIGNS = frozendict(positive="> 0", nonnegative=">= 0")


class SourcePrinter(Printer):
    TEMPLATES = Printer.TEMPLATES | frozendict(
        Equality="{0} = {1}",
        Transpose="{0:a}'",
        Inverse="inv({0})",
        DiagMatrix="diag({0})",
        DiagonalOf="diag({0})",
        SquaredNorm="||{0}||^2",
        Mean="mean({0})",
        HadamardPower="{0:a}.^{1:a}",
        Pi="pi",
        Exp1="exp(1)",
    )

    def format_symbol(self, symbol: sp.Expr, indices: str) -> str:
        if symbol in self.scope.fixed:
            return str(self.scope.fixed[symbol])
        return quote_name(f"{symbol.name}_{indices}" if indices else symbol.name)

    def print_Pow(self, power: sp.Expr) -> str:
        if power.exp == sp.S.Half:
            return f"sqrt({self(power.base)})"
        if power.exp == -1:
            return f"1/{self.format_operand(power.base, Precedence.POWER)}"
        return "^".join(self.format_operand(operand, Precedence.ATOM) for operand in power.args)

    def print_Row(self, row: nodes.Row) -> str:
        return self.format_symbol(row.args[0], str(row.args[1]))

    def print_Column(self, column: nodes.Column) -> str:
        return self.format_operand(nodes.vectorize_column(column), Precedence.ATOM)

    def format_product(self, factors: Sequence[sp.Expr]) -> str:
        text = ""
        for position, factor in enumerate(factors):
            if position and is_divisor(factor) and factor.exp == -1:
                text += f" / {self.format_operand(factor.base, Precedence.POWER)}"
                continue
            if position and is_inner_product(factor):
                part = self.parenthesize(self(factor))
            elif not position and (factor.is_Rational or is_divisor(factor)):
                part = self(factor)
            else:
                part = self.format_factor(factor, is_last=position == len(factors) - 1)
            ends_in_number = text[-1:].isdigit() and not isinstance(factor, sp.OneMatrix)
            is_ambiguous = position and _is_juxtaposition_ambiguous(factors[:position], factor)
            text += (
                " * " if is_ambiguous or (ends_in_number and part[0].isdigit()) else " "
            ) + part
        return text.lstrip()


def _is_juxtaposition_ambiguous(preceding: Sequence[sp.Expr], factor: sp.Expr) -> bool:
    """Whether the parser may reject a space before `factor`, as in `x^2 / 2 s` or `r^t r`."""
    *numerator, last = preceding
    if not is_divisor(last) and not (last.is_Rational and last.q != 1):
        return last == sp.Symbol("E") or (isinstance(last, sp.Pow) and last.exp.is_Symbol)
    symbols = factor.base.free_symbols if isinstance(factor, sp.Pow) else ()
    is_variance = any(split_name(symbol.name)[0] in STANDARD_DEVIATIONS for symbol in symbols)
    return is_variance or not all(operand.is_Atom for operand in numerator)


def format_source(expr: sp.Basic, scope: Scope | None = None) -> str:
    """Print `expr`. With `scope`, fixed sizes are printed as numbers."""
    return SourcePrinter(scope)(expr)


def format_problem_source(problem: ProblemDefinition, *, shapes: bool = True) -> str:
    """Print `problem`. If `shapes` is False, the shape declarations are omitted."""
    printer = SourcePrinter(problem)
    given = problem.data if problem.has_positional_data else ()
    clauses = {
        "over": [printer(variable.symbol) for variable in problem.unknowns],
        "given": [printer(variable.symbol) for variable in given],
        "subject to": list(map(printer, problem.constraints)),
        "where": list(_format_declarations(printer, shapes=shapes)),
    }
    suffixes = (f" {keyword} {', '.join(items)}" for keyword, items in clauses.items() if items)
    return printer(problem.objective) + "".join(suffixes)


def _format_declarations(printer: SourcePrinter, *, shapes: bool) -> Iterator[str]:
    for variable in printer.scope.variables.values():
        name = printer(variable.symbol)
        sizes = variable.shape[: ("scalar", "vector", "matrix").index(variable.kind)]
        if shapes and all(size.is_Atom for size in sizes):
            yield f"{name}: {' x '.join(map(printer, sizes)) or 'scalar'}"
        for trait in sorted(variable.traits - {"integer"}):
            yield f"{name} {_SIGNS[trait]}" if trait in _SIGNS else f"{name}: {trait}"
