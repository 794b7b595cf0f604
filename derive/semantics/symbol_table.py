"""Semantic analysis: apply declarations, infer kinds and sizes, and build SymPy expressions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp
from sympy.core.symbol import Str

from derive.errors import LimitError, ReadError, ShapeError
from derive.expressions import nodes, scalars
from derive.expressions.functions import apply_function
from derive.semantics.kind_inference import (
    COLUMN,
    MATRIX,
    ROW,
    SCALAR,
    KindInference,
    ShapeConstraint,
    get_kind_key,
)
from derive.semantics.problem import Scope, Variable, allocate_name
from derive.semantics.shape_inference import Dimension, ShapeInference
from derive.syntax.clauses import MATRIX_TRAITS
from derive.syntax.lexer import quote_name
from derive.syntax.limits import MAX_FACTORS, MAX_NAMES
from derive.syntax.tree import Binary, Call, Declaration, IndexedSum, Name, Node, Number, Terms

_REDUCTIONS = frozendict(sum=nodes.Total, mean=nodes.Mean, tr=sp.Trace)
_SIZE_NAMES = "npkmrsldq"


class SemanticAnalyzer:
    """Analyses expressions together, so that each name has the same shape in all of them.

    Names in `scope` keep their shapes. `listed` names are never constants.
    """

    def __init__(
        self,
        constraints: Sequence[ShapeConstraint],
        declarations: Sequence[Declaration] = (),
        *,
        scope: Scope | None = None,
        listed: Sequence[str] = (),
    ) -> None:
        self.scope = scope = scope or Scope()
        self.nodes = [node for item in constraints for root in item.nodes for node in root.walk()]
        self.uses: dict[str, Name] = {}
        for node in self.nodes:
            if isinstance(node, Name):
                self.uses.setdefault(node.name, node)
        if len(self.uses) > MAX_NAMES:
            raise LimitError(f"There are {len(self.uses)} names; the limit is {MAX_NAMES}.")
        variable_names = {*listed, *scope.variables, *(item.subject.name for item in declarations)}
        indexed = {node.name for node in self.nodes if isinstance(node, Name) and node.index}
        undeclared = set(self.uses) - variable_names - indexed
        self.constants = self._find_constants(undeclared)
        self.size_names = self._find_size_names(declarations)
        identities = {name for name in undeclared if _is_identity(name)}
        known = dict.fromkeys([*self.constants, *self.size_names], SCALAR)
        known |= dict.fromkeys(identities, MATRIX)
        self.names = [name for name in self.uses if name not in known]
        known |= {name: variable.kind for name, variable in scope.variables.items()}
        self.declared = _collect_declared_kinds(declarations, self.names)
        self.known_kinds = known | self.declared
        inference = KindInference(constraints, self.known_kinds)
        self.kinds, self.ambiguous_entries = inference.solve(), inference.ambiguous_entries
        self.indices = {node.index for node in self.nodes if isinstance(node, IndexedSum)}
        used_names = {*self.uses, *self.size_names, *scope.names, *self.indices}
        self.sizes = ShapeInference(self.kinds, used_names, identities)
        self.sizes.fixed |= scope.fixed
        self._infer_sizes(constraints, declarations)
        self.variables = self._create_variables(declarations)
        symbols = {name: variable.symbol for name, variable in self.variables.items()}
        symbols |= {name: sp.Symbol(name) for name in self.size_names} | self.constants
        self.build = _ExpressionBuilder(self.sizes, symbols).build

    @property
    def size_symbols(self) -> tuple[sp.Symbol, ...]:
        shapes = (size for variable in self.variables.values() for size in variable.shape)
        symbols = (symbol for size in shapes for symbol in size.free_symbols)
        return tuple(dict.fromkeys(s for s in symbols if s.name not in self.variables))

    def get_kind(self, node: Node) -> str:
        return self.kinds[get_kind_key(node)]

    def format_sizes(self, name: str) -> list[str]:
        """Return the inferred sizes of the variable `name`, in declaration syntax."""
        variable = self.variables[name]
        sizes = variable.shape[: (SCALAR, COLUMN, MATRIX).index(variable.kind)]
        return [str(self.sizes.fixed.get(size, size)) for size in sizes]

    def _find_constants(self, undeclared: set[str]) -> dict[str, sp.Expr]:
        powers = [node for node in self.nodes if isinstance(node, Binary) and node.operator == "^"]
        bases = [power.left for power in powers if not isinstance(power.right, Number)]
        e_uses = [node for node in self.nodes if isinstance(node, Name) and node.name == "e"]
        constants = {"pi": sp.pi} | ({"e": sp.E} if all(e in bases for e in e_uses) else {})
        return {name: value for name, value in constants.items() if name in undeclared}

    def _find_size_names(self, declarations: Sequence[Declaration]) -> set[str]:
        sums = [node for node in self.nodes if isinstance(node, IndexedSum)]
        sizes = [size for item in declarations for size in item.shape or ()]
        sizes += [node.size for node in sums if node.size]
        for indexed_sum in sums:
            for node in indexed_sum.walk():
                if isinstance(node, Name) and node.name == indexed_sum.index:
                    entry = f"{allocate_name('tuv', set(self.uses))}_{node.name}"
                    message = f"'{node.name}' is the sum's index. Pass its values as a vector, "
                    raise ReadError(f"{message}and write '{entry}'.", node.span)
        named = {size for size in sizes if isinstance(size, str)}
        for item in declarations:
            if item.subject.name in named and (item.shape or item.trait in MATRIX_TRAITS):
                message = "This name is also used as a size. Rename the variable or the size."
                raise ReadError(message, item.subject.span)
        return named | (self.scope.names - set(self.scope.variables))

    def _infer_sizes(
        self, constraints: Sequence[ShapeConstraint], declarations: Sequence[Declaration]
    ) -> None:
        sizes = self.sizes
        for name, variable in self.scope.variables.items():
            sizes.shapes[name] = Dimension(variable.shape[0]), Dimension(variable.shape[1])
        for item in declarations:
            if item.subject.name in self.names:
                shape, span = sizes.get_shape(item.subject.name), item.subject.span
                for dimension, size in zip(shape, item.shape or (), strict=False):
                    declared_size = Dimension(sizes.convert_size(size))
                    sizes.unify_sizes(dimension, declared_size, span, "this is declared")
                if item.trait in MATRIX_TRAITS:
                    sizes.unify_sizes(*shape, span, f"this is {item.trait}")
        for constraint in constraints:
            first, *others = [sizes.visit(node) for node in constraint.nodes]
            for shape in others:
                sizes.unify_shapes(first, shape, constraint.nodes[-1].span, "the two sides agree")
        self._assign_size_names()

    def _assign_size_names(self) -> None:
        """Name the free sizes by convention: the first matrix is n x p, and sum_n runs to N."""
        candidates = [name.upper() if name in self.indices else name for name in _SIZE_NAMES]
        by_rank = sorted(self.names, key=lambda name: self.kinds[name] != MATRIX)
        for name in by_rank:
            for dimension in self.sizes.get_shape(name):
                if (root := dimension.root).value is None:
                    root.value = sp.Symbol(allocate_name(candidates, self.sizes.used_names))

    def _create_variables(self, declarations: Sequence[Declaration]) -> dict[str, Variable]:
        traits = defaultdict(set)
        for degree in self.sizes.degrees.values():
            traits[str(degree)].add("integer")
        for item in declarations:
            traits[item.subject.name] |= {item.trait} if item.trait else set()
        for item in declarations:
            name = item.subject.name
            has_sign = item.trait in ("positive", "nonnegative")
            if has_sign and self.kinds.get(name) == MATRIX and "diagonal" not in traits[name]:
                name = quote_name(name)
                trait, sign = ("spd", ">") if item.trait == "positive" else ("psd", ">=")
                message = (
                    "The sign of a matrix has two readings. Replace this declaration with "
                    f"'{name}: {trait}' or '{name}: diagonal, {name} {sign} 0'."
                )
                raise ReadError(message, item.subject.span)
        variables = {}
        for name in self.names:
            shape = [dimension.root.value for dimension in self.sizes.get_shape(name)]
            is_scalar = self.kinds[name] == SCALAR
            symbol = sp.Symbol(name) if is_scalar else sp.MatrixSymbol(name, *shape)
            variable = Variable(symbol, frozenset(traits[name]))
            variables[name] = self.scope.variables.get(name, variable)
        return variables


def _is_identity(name: str) -> bool:
    """Whether `name` is `I` or has the form `I_n`."""
    return name == "I" or (len(name) == 3 and name.startswith("I_") and name[2].isalpha())


def _collect_declared_kinds(
    declarations: Sequence[Declaration], names: list[str]
) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for item in declarations:
        name, kind = item.subject.name, None
        if item.trait in MATRIX_TRAITS:
            kind = MATRIX
        elif item.shape is not None:
            kind = (SCALAR, COLUMN, MATRIX)[len(item.shape)]
        if kind and name in names and kinds.setdefault(name, kind) != kind:
            message = f"'{name}' is declared both a {kinds[name]} and a {kind}. Remove one."
            raise ShapeError(message, item.subject.span)
    return kinds


@dataclass(frozen=True)
class _ExpressionBuilder:
    """Converts a syntax tree with inferred shapes to a SymPy expression in source order."""

    sizes: ShapeInference
    symbols: dict[str, sp.Expr]

    def build(self, node: Node) -> sp.Expr:
        operands = [self.build(child) for child in node.children]
        kind = self.sizes.kinds[get_kind_key(node)]
        match node:
            case Number(value=value) if kind == SCALAR:
                return sp.Rational(value.numerator, value.denominator)
            case Number(value=value):
                return (sp.OneMatrix if value else sp.ZeroMatrix)(*self._get_shape(node))
            case Name(name=name) if name in self.sizes.identities:
                return sp.Identity(self._get_shape(node)[0])
            case Name():
                return _build_name(self.symbols[node.name], node.index, kind)
            case Terms(signs=signs):
                return scalars.add_signed(signs, operands)
            case Binary():
                result = _build_binary(node, *operands)
                return nodes.convert_to_scalar(result) if kind == SCALAR else result
            case Call(function="polyvander"):
                return nodes.Vandermonde(operands[0], self.sizes.degrees[node])
            case Call(function=function):
                return _build_call(function, operands[0], kind)
        assert isinstance(node, IndexedSum)
        length = self._get_size(self.sizes.lengths[node], node)
        return nodes.create_indexed_sum(operands[0], sp.Symbol(node.index), length)

    def _get_shape(self, node: Node) -> list[sp.Expr]:
        return [self._get_size(dimension, node) for dimension in self.sizes.shapes[node]]

    def _get_size(self, dimension: Dimension, node: Node) -> sp.Expr:
        if dimension.root.value is None:
            message = "The size of this cannot be inferred. Combine it with a vector or matrix."
            raise ShapeError(message, node.span)
        return dimension.root.value


def _build_name(symbol: sp.Expr, index: str, kind: str) -> sp.Expr:
    indices = [sp.Symbol(letter) for letter in index]
    if not indices:
        return symbol
    if kind == SCALAR:
        return nodes.create_entry(symbol, *indices)
    row = nodes.Row(symbol, indices[0])
    return nodes.transpose(row) if kind == ROW else row


def _build_binary(node: Binary, left: sp.Expr, right: sp.Expr) -> sp.Expr:
    if not nodes.is_matrix(left) and not nodes.is_matrix(right):
        return scalars.apply_operator(node, left, right)
    operator = node.operator
    if operator == "^":
        return _build_matrix_power(node, left, right)
    if operator == ".^":
        scalars.check_power(node)
        return sp.HadamardPower(left, right)
    if operator.endswith("/"):
        if nodes.is_matrix(right):
            right = sp.HadamardPower(right, -1)
        else:
            right = scalars.apply_operator(node, sp.S.One, right)
    if operator.startswith(".") and nodes.is_matrix(left) and nodes.is_matrix(right):
        return right if isinstance(left, sp.OneMatrix) else sp.HadamardProduct(left, right)
    return scalars.multiply(left, right)


def _build_matrix_power(node: Binary, base: sp.MatrixExpr, exponent: sp.Expr) -> sp.MatrixExpr:
    if not exponent.is_Integer or exponent == 0:
        message = "A matrix power must be a nonzero integer. For elementwise powers, write '.^'."
        raise ShapeError(message, node.span)
    if abs(exponent) > MAX_FACTORS:
        raise LimitError(f"A matrix power may be at most {MAX_FACTORS}.", node.span)
    scalars.check_power(node)
    return scalars.multiply(*[sp.Inverse(base) if exponent < 0 else base] * abs(int(exponent)))


def _build_call(function: str, argument: sp.Expr, kind: str) -> sp.Expr:
    is_matrix = nodes.is_matrix(argument)
    if function == "transpose":
        return nodes.transpose(argument)
    if function == "sum_squares":
        return nodes.SquaredNorm(argument) if is_matrix else scalars.create_power(argument, sp.S(2))
    if function == "norm":
        return apply_function("sqrt", _build_call("sum_squares", argument, kind))
    if function == "inv":
        return sp.Inverse(argument) if is_matrix else scalars.divide(sp.S.One, argument)
    if function == "diag":
        return nodes.MainDiagonal(argument) if kind == COLUMN else sp.DiagMatrix(argument)
    if function in _REDUCTIONS:
        return _REDUCTIONS[function](argument) if is_matrix else argument
    if not is_matrix:
        return apply_function(function, argument)
    if function == "sqrt":
        return sp.HadamardPower(argument, sp.S.Half)
    return nodes.Entrywise(argument, Str(function))
