"""A x = t gives x = A⁻¹t: solve equations in several unknowns as one block system."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import sympy as sp

from derive.calculus.builder import DerivationBuilder
from derive.calculus.expression_formatting import build_block_matrix, stack_blocks
from derive.calculus.rules.elimination import solve_by_elimination
from derive.calculus.rules.stationarity import StationarySystem
from derive.calculus.steps import state_at_minimum
from derive.canonical.linear_forms import extract_coefficient, partition_terms
from derive.canonical.polynomials import Polynomial, Term
from derive.expressions import nodes
from derive.expressions.scalars import create_power, divide, multiply
from derive.printing.latex import LINE_EMS, LatexPrinter, estimate_latex_width
from derive.printing.math_printer import strip_break_marks
from derive.semantics.problem import Variable


@dataclass(frozen=True)
class BlockSystem:
    """`matrix` times the stacked `variables` equals `targets`. Some variables are `transposed`."""

    variables: tuple[Variable, ...]
    transposed: frozenset[str]
    matrix: list[list[Polynomial]]
    targets: list[Polynomial]

    @property
    def unknowns(self) -> list[sp.Expr]:
        return [self.orient_value(variable, variable.symbol) for variable in self.variables]

    def orient_value(self, variable: Variable, value: sp.Expr) -> sp.Expr:
        return nodes.transpose(value) if variable.name in self.transposed else value

    def build_selector(self, start: int, stop: int) -> sp.Expr:
        """Return the matrix that selects the block rows from `start` to before `stop`."""
        sizes = [target.shape[0] for target in self.targets]
        identity = [[Polynomial((), (rows, columns)) for columns in sizes] for rows in sizes]
        for index, size in enumerate(sizes):
            identity[index][index] += Term(shape=(size, size))
        return build_block_matrix([[e.expression for e in row] for row in identity[start:stop]])


def solve_system(
    builder: DerivationBuilder, system: StationarySystem, *, is_definite: bool
) -> dict[str, sp.Expr]:
    """Return each unknown's formula. If `is_definite`, the Hessian is known to be invertible."""
    blocks = find_block_system(system)
    is_single = len(system.unknowns) == 1 and len(system.multipliers) <= int(is_definite)
    if is_single or blocks is None:
        return solve_by_elimination(builder, system, is_definite=is_definite)
    if len(system.variables) == 2 and all(v.kind == "scalar" for v in system.variables):
        return _apply_cramers_rule(builder, blocks)
    return _invert_block_matrix(builder, system, blocks)


def find_block_system(system: StationarySystem) -> BlockSystem | None:
    """Return None if the unknowns differ in width, or have factors on both sides."""
    vectors, matrices = (
        frozenset(v.name for v in system.variables if v.kind == kind)
        for kind in ("vector", "matrix")
    )
    options = (a | b for a, b in product((frozenset(), matrices), (frozenset(), vectors)))
    return next(filter(None, (build_block_system(system, option) for option in options)), None)


def build_block_system(system: StationarySystem, transposed: frozenset[str]) -> BlockSystem | None:
    variables = system.variables
    forms = [form.T if name in transposed else form for name, form in system.equations.items()]
    if len({form.shape[1] for form in forms}) > 1:
        return None
    rows = [[extract_coefficient(f, v, v.name in transposed) for v in variables] for f in forms]
    if any(None in row for row in rows):
        return None
    matrix = [[block for block in row if block is not None] for row in rows]
    targets = [-partition_terms(form, *variables)[1] for form in forms]
    return BlockSystem(variables, transposed, matrix, targets)


def format_blocks(
    builder: DerivationBuilder, matrix: list[list[Polynomial]], *, named: bool = False
) -> list[list[sp.Expr]]:
    """Define symbols for the blocks if `named`, or if the matrix is wider than a line."""
    rows = [[builder.formatter.format_terms(block) for block in row] for row in matrix]
    if not named and _is_narrow(builder, rows):
        return rows
    for i, row in enumerate(rows):
        for j, block in enumerate(row):
            if j < i and matrix[i][j].equals(matrix[j][i].T):
                row[j] = nodes.transpose(rows[j][i]) if matrix[i][j] else block
            else:
                subscript = f"{i + 1}{'_' if len(rows) > 9 else ''}{j + 1}"
                row[j] = _define_block(builder, "SAG", subscript, block)
    return rows


def _format_targets(
    builder: DerivationBuilder, blocks: BlockSystem, *, named: bool = False
) -> list[sp.Expr]:
    targets = [builder.formatter.format_terms(t.move_positive_first()) for t in blocks.targets]
    if not named and _is_narrow(builder, [[target] for target in targets]):
        return targets
    return [_define_block(builder, "tgh", str(k), target) for k, target in enumerate(targets, 1)]


def _is_narrow(builder: DerivationBuilder, rows: Sequence[Sequence[sp.Expr]]) -> bool:
    printer = LatexPrinter(builder.scope)
    widths = [
        [estimate_latex_width(strip_break_marks(printer(block))) + 1 for block in row]
        for row in rows
    ]
    return sum(map(max, zip(*widths, strict=True))) < 0.75 * LINE_EMS


def _define_block(
    builder: DerivationBuilder, stems: str, subscript: str, block: sp.Expr
) -> sp.Expr:
    if block.is_Atom or isinstance(block, sp.MatrixSymbol | sp.ZeroMatrix | sp.Identity):
        return block
    return builder.define_symbol([f"{stem}_{subscript}" for stem in stems], block)


def _apply_cramers_rule(builder: DerivationBuilder, blocks: BlockSystem) -> dict[str, sp.Expr]:
    (a, b), (c, d) = format_blocks(builder, blocks.matrix, named=True)
    e, f = _format_targets(builder, blocks, named=True)

    def subtract_products(p: sp.Expr, q: sp.Expr, r: sp.Expr, s: sp.Expr) -> sp.Expr:
        second = create_power(r, sp.S(2)) if r == s else multiply(r, s)
        form = builder.algebra.expand(multiply(p, q)) - builder.algebra.expand(second)
        return builder.formatter.format_terms(form.collect_terms().move_positive_first())

    numerators = subtract_products(d, e, b, f), subtract_products(a, f, c, e)
    determinant, values = subtract_products(a, d, b, c), {}
    for symbol, numerator in zip(blocks.unknowns, numerators, strict=True):
        is_numeric = numerator.is_Number and determinant.is_Number
        values[symbol] = numerator / determinant if is_numeric else divide(numerator, determinant)
    if builder.has_pending_definitions:
        builder.add_step("Name the coefficients.")
    builder.add_solution_step("Solve by Cramer's rule.", values.items())
    return {symbol.name: value for symbol, value in values.items()}


def _invert_block_matrix(
    builder: DerivationBuilder, system: StationarySystem, blocks: BlockSystem
) -> dict[str, sp.Expr]:
    matrix = build_block_matrix(format_blocks(builder, blocks.matrix))
    unknowns, targets = map(stack_blocks, (blocks.unknowns, _format_targets(builder, blocks)))
    reason = "This is the Lagrange system." if system.multipliers else "Write them as one system."
    builder.add_step(reason, [state_at_minimum(multiply(matrix, unknowns), targets)])
    stacked = multiply(sp.Inverse(matrix), targets)
    builder.add_solution_step("Solve.", [(unknowns, stacked)])
    solution = {}
    for index, unknown in enumerate(system.unknowns):
        value = nodes.convert_to_scalar(multiply(blocks.build_selector(index, index + 1), stacked))
        solution[unknown.name] = blocks.orient_value(unknown, value)
    return solution
