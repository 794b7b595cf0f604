"""The expression types that SymPy lacks, and constructors that preserve the order of operands.

A scalar-valued matrix product, such as x'y, is represented as the `Trace` of the 1×1 product.
"""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import sympy as sp
from sympy.core.symbol import Str
from sympy.matrices.expressions import DiagonalOf
from sympy.matrices.expressions.matexpr import MatrixElement
from sympy.printing.latex import LatexPrinter
from sympy.printing.pycode import PythonCodePrinter

from derive.errors import UnsupportedError
from derive.expressions import scalars
from derive.expressions.functions import apply_function, get_scalar_function
from derive.expressions.unevaluated import create_unevaluated
from derive.functions import FUNCTIONS, ScalarFunction


class NumPyPrintable(sp.Basic):
    """Mixin for `sympy.lambdify`. `NUMPY_TEMPLATE` starts with the name of a NumPy function."""

    __slots__ = ()
    NUMPY_TEMPLATE: ClassVar[str]

    def _numpycode(self, printer: PythonCodePrinter) -> str:
        function, _, arguments = self.NUMPY_TEMPLATE.partition("(")
        name = printer._module_format(f"numpy.{function}")
        return f"{name}({arguments.format(*map(printer._print, self.args))}"


class _CustomNode(NumPyPrintable):
    """A node that `doit` replaces with its definition in standard SymPy nodes."""

    LATEX_TEMPLATE: ClassVar[str]

    def expand_definition(self) -> sp.Expr:
        raise NotImplementedError

    def doit(self, **hints: bool) -> sp.Expr:
        return self.expand_definition().doit(**hints)

    def _eval_simplify(self, **options: object) -> sp.Expr:
        return self.func(sp.simplify(self.args[0], **options), *self.args[1:])

    def _latex(self, printer: LatexPrinter) -> str:
        return self.LATEX_TEMPLATE.format(*map(printer._print, self.args))


class _Reduction(_CustomNode, sp.Expr):
    """A scalar that is computed from the entries of a matrix."""

    is_commutative = True

    @property
    def matrix(self) -> sp.MatrixExpr:
        return self.args[0]


class SquaredNorm(_Reduction):
    """The sum of the squared entries."""

    LATEX_TEMPLATE = r"{{\left\lVert {0}\right\rVert^{{2}}}}"
    NUMPY_TEMPLATE = "sum(({0})**2)"

    def expand_definition(self) -> sp.Expr:
        return sp.Trace(sp.MatMul(sp.Transpose(self.matrix), self.matrix))


class Total(_Reduction):
    """The sum of the entries."""

    LATEX_TEMPLATE = r"\operatorname{{sum}}\left({0}\right)"
    NUMPY_TEMPLATE = "sum({0})"

    def expand_definition(self) -> sp.Expr:
        left, right = (
            sp.ImmutableMatrix.ones(size, 1) if size.is_Integer else create_ones(size)
            for size in get_shape(self.matrix)
        )
        return sp.Trace(sp.MatMul(left.T, self.matrix, right))


class Mean(_Reduction):
    """The mean of the entries."""

    LATEX_TEMPLATE = r"\overline{{{0}}}"
    NUMPY_TEMPLATE = "mean({0})"

    def expand_definition(self) -> sp.Expr:
        return Total(self.matrix) / (self.matrix.rows * self.matrix.cols)


class WeightedMean(_Reduction):
    """`WeightedMean(x, w)` is Σ wᵢxᵢ / Σ wᵢ."""

    LATEX_TEMPLATE = r"{{\overline{{{0}}}_{{{1}}}}}"
    NUMPY_TEMPLATE = "average({0}, weights={1})"

    def expand_definition(self) -> sp.Expr:
        values, weights = self.args
        return sp.Trace(sp.MatMul(sp.Transpose(weights), values)) / Total(weights)


class _FormulaMatrix(_CustomNode, sp.MatrixExpr):
    """A matrix that is defined by `_entry`, a formula in the row and column indices."""

    def expand_definition(self) -> sp.MatrixExpr:
        if all(size.is_Integer for size in get_shape(self)):
            return self.as_explicit()
        names = {symbol.name for symbol in self.atoms(sp.Symbol)}
        row, column = (sp.Dummy(name) if name in names else sp.Symbol(name) for name in "uv")
        return sp.FunctionMatrix(*self.shape, sp.Lambda((row, column), self._entry(row, column)))


class Vandermonde(_FormulaMatrix):
    """`Vandermonde(x, m)` has the columns x⁰ … xᵐ."""

    LATEX_TEMPLATE = r"\operatorname{{polyvander}}\left({0}, {1}\right)"
    NUMPY_TEMPLATE = "vander(({0})[:, 0], {1} + 1, True)"

    @property
    def shape(self) -> tuple[sp.Expr, sp.Expr]:
        return sp.S(self.args[0].rows), self.args[1] + 1

    def _entry(self, i: sp.Expr, j: sp.Expr, **_: object) -> sp.Expr:
        return self.args[0][i, 0] ** j


class Entrywise(_FormulaMatrix):
    """`Entrywise(A, Str("exp"))` applies a scalar function to each entry."""

    @property
    def shape(self) -> tuple[sp.Expr, sp.Expr]:
        return get_shape(self.args[0])

    def _entry(self, i: sp.Expr, j: sp.Expr, **_: object) -> sp.Expr:
        return apply_function(self.args[1].name, self.args[0][i, j])

    def _latex(self, printer: LatexPrinter) -> str:
        operator = FUNCTIONS[self.args[1].name].latex_operator
        return rf"{operator}\left({printer._print(self.args[0])}\right)"

    def _numpycode(self, printer: PythonCodePrinter) -> str:
        formula = printer._print(apply_function(self.args[1].name, sp.Symbol("x")).doit())
        return f"(lambda x: {formula})({printer._print(self.args[0])})"


class Row(_FormulaMatrix):
    """`Row(X, i)` is row i of X as a column vector, conventionally written xᵢ."""

    LATEX_TEMPLATE = r"{{{0}}}_{{{1}}}"
    NUMPY_TEMPLATE = "reshape(({0})[{1}], (-1, 1))"

    @property
    def shape(self) -> tuple[sp.Expr, sp.Expr]:
        return sp.S(self.args[0].cols), sp.S.One

    def _entry(self, i: sp.Expr, j: sp.Expr, **_: object) -> sp.Expr:
        return self.args[0][self.args[1], i]


class MainDiagonal(_FormulaMatrix, DiagonalOf):
    """The diagonal of a square matrix. `DiagonalOf.shape` raises for an explicit matrix."""

    LATEX_TEMPLATE = r"\operatorname{{diag}}\left({0}\right)"
    NUMPY_TEMPLATE = "reshape(({0}).diagonal(), (-1, 1))"

    @property
    def shape(self) -> tuple[sp.Expr, sp.Expr]:
        return get_shape(self.args[0])[0], sp.S.One

    def _entry(self, i: sp.Expr, j: sp.Expr, **_: object) -> sp.Expr:
        return self.args[0][i, i]


class _IndexBinder(_FormulaMatrix):
    """A node with the arguments (body, index, length), in which the index is bound."""

    @property
    def free_symbols(self) -> set[sp.Basic]:
        body, index, length = self.args
        return set(body.free_symbols | length.free_symbols) - {index}


class Column(_IndexBinder):
    """`Column(entry, i, n)` is the vector of `entry` for i from 0 to n − 1."""

    LATEX_TEMPLATE = r"{{\left[{0}\right]_{{{1}}}}}"
    NUMPY_TEMPLATE = "array([[{0}] for {1} in range({2})])"

    @property
    def shape(self) -> tuple[sp.Expr, sp.Expr]:
        return self.args[2], sp.S.One

    def _entry(self, i: sp.Expr, j: sp.Expr, **_: object) -> sp.Expr:
        return substitute(self.args[0], {self.args[1]: sp.S(i)})


class MatrixSum(_IndexBinder):
    """`MatrixSum(term, i, n)` sums a matrix `term` for i from 0 to n − 1, as in Σ xᵢxᵢᵀ."""

    LATEX_TEMPLATE = r"\left(\sum_{{{1}}} \left({0}\right)\right)"
    NUMPY_TEMPLATE = "sum([{0} for {1} in range({2})], axis=0)"

    @property
    def shape(self) -> tuple[sp.Expr, sp.Expr]:
        return get_shape(self.args[0])

    def _entry(self, i: sp.Expr, j: sp.Expr, **_: object) -> sp.Expr:
        return create_indexed_sum(self.args[0][i, j], *self.args[1:])


def is_matrix(expression: sp.Basic) -> bool:
    return isinstance(expression, sp.MatrixExpr | sp.MatrixBase)


def get_shape(expression: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    rows, columns = expression.shape if is_matrix(expression) else (1, 1)
    return sp.S(rows), sp.S(columns)


def create_ones(size: sp.Expr) -> sp.MatrixExpr:
    return sp.OneMatrix(size, 1)


def create_entry(matrix: sp.MatrixExpr, row: sp.Expr, column: sp.Expr = sp.S.Zero) -> sp.Expr:
    return MatrixElement(matrix, row, column)


def create_indexed_sum(body: sp.Expr, index: sp.Symbol, size: sp.Expr) -> sp.Expr:
    """Return the sum of `body` for `index` from 0 to `size` − 1."""
    if is_matrix(body):
        return MatrixSum(body, index, size)
    return create_unevaluated(sp.Sum, (body, sp.Tuple(index, 0, size - 1)))


def unpack_sum(total: sp.Expr) -> tuple[sp.Expr, sp.Symbol, sp.Expr]:
    """Return the body, index and size of a result of `create_indexed_sum`."""
    if isinstance(total, MatrixSum):
        return total.args[0], total.args[1], total.args[2]
    body, (index, _, last) = total.args
    return body, index, last + 1


def transpose(matrix: sp.Expr) -> sp.Expr:
    if isinstance(matrix, sp.Transpose):
        return matrix.arg
    return sp.Transpose(matrix) if is_matrix(matrix) else matrix


def convert_to_scalar(expression: sp.Expr) -> sp.Expr:
    """Convert a 1×1 matrix to a scalar. Other expressions are returned unchanged."""
    is_one_by_one = is_matrix(expression) and get_shape(expression) == (1, 1)
    return sp.Trace(expression) if is_one_by_one else expression


def create_equation(left: sp.Expr, right: sp.Expr) -> sp.Equality:
    return sp.Equality(left, right, evaluate=False)


def rebuild_node(expression: sp.Basic, arguments: Sequence[sp.Basic]) -> sp.Basic:
    """Return an unevaluated node of the type of `expression`, with new `arguments`."""
    if all(new is old for new, old in zip(arguments, expression.args, strict=True)):
        return expression
    if isinstance(expression, sp.Mul):
        return scalars.multiply(*arguments)
    if isinstance(expression, sp.Add):
        return scalars.add(*arguments)
    if isinstance(expression, sp.Sum):
        body, (index, _, last) = arguments
        return create_indexed_sum(body, index, last + 1)
    node_type = MainDiagonal if isinstance(expression, DiagonalOf) else type(expression)
    return create_unevaluated(node_type, arguments)


def substitute(expression: sp.Basic, replacements: Mapping[sp.Basic, sp.Basic]) -> sp.Basic:
    """Like `xreplace`, but without evaluation, so that the order of operands is preserved."""
    if expression in replacements:
        return replacements[expression]
    operands = [substitute(operand, replacements) for operand in expression.args]
    return rebuild_node(expression, operands)


def build_entry_formula(vector: sp.Expr, index: sp.Symbol) -> sp.Expr | None:
    """Return entry `index` of an elementwise column expression, such as xᵢyᵢ for x .* y.

    Returns None if `vector` is not elementwise.
    """
    if not is_matrix(vector):
        return vector
    if vector.cols != 1:
        return None
    if isinstance(vector, sp.MatrixSymbol | sp.OneMatrix):
        return sp.S.One if isinstance(vector, sp.OneMatrix) else create_entry(vector, index)
    if isinstance(vector, Column):
        return substitute(vector.args[0], {vector.args[1]: index})
    operands = [build_entry_formula(operand, index) for operand in vector.args]
    if None in operands:
        return None
    match vector:
        case Entrywise():
            return apply_function(vector.args[1].name, operands[0])
        case sp.MatAdd():
            return scalars.add(*operands)
        case sp.MatMul() | sp.HadamardProduct():
            return scalars.multiply(*operands)
        case sp.HadamardPower():
            return scalars.create_power(*operands)
    return None


def vectorize_column(column: Column) -> sp.MatrixExpr:
    """Convert `column` to operations on whole vectors: the column of xᵢyᵢ is x .* y."""
    body, index, length = column.args
    vectors = {entry: entry.parent for entry in body.atoms(MatrixElement) if entry.i == index}
    vector = vectorize_formula(body, vectors)
    return vector if is_matrix(vector) else scalars.multiply(vector, create_ones(length))


def vectorize_formula(formula: sp.Expr, arrays: Mapping[sp.Expr, sp.MatrixExpr]) -> sp.Expr:
    """Apply a scalar `formula` elementwise, with each key of `arrays` ranging over its value."""
    if formula in arrays or not formula.has(*arrays) or isinstance(formula, sp.Sum):
        return arrays.get(formula, formula)
    operands = [vectorize_formula(operand, arrays) for operand in formula.args]
    matrices = [operand for operand in operands if is_matrix(operand)]
    if not matrices:
        return formula
    if isinstance(formula, sp.Add):
        all_ones = sp.OneMatrix(*matrices[0].shape)
        terms = (term if is_matrix(term) else scalars.multiply(term, all_ones) for term in operands)
        return scalars.add(*terms)
    if isinstance(formula, sp.Mul):
        product = sp.HadamardProduct(*matrices) if len(matrices) > 1 else matrices[0]
        return scalars.multiply(*(o for o in operands if not is_matrix(o)), product)
    if isinstance(formula, sp.Pow):
        return sp.HadamardPower(*operands)
    if function := get_scalar_function(formula):
        return Entrywise(operands[0], Str(function.name))
    raise UnsupportedError(f"SymPy's {type(formula).__name__} cannot be applied elementwise.")


def find_applied_function(node: sp.Basic) -> ScalarFunction | None:
    """Return the registered function that `node` applies, to a scalar or entry by entry."""
    is_entrywise = isinstance(node, Entrywise)
    return FUNCTIONS[node.args[1].name] if is_entrywise else get_scalar_function(node)
