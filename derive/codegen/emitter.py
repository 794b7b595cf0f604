"""The body of a generated function: its statements, and Python names that cannot collide."""

import ast
import copy
import keyword
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, count

import sympy as sp

from derive.canonical.monomials import SCALAR, Atom
from derive.canonical.polynomials import Polynomial, Term
from derive.codegen.code import ArrayValue, Code, build_call, print_number, quote_string
from derive.expressions import nodes
from derive.printing.source import format_source
from derive.semantics.problem import ProblemDefinition, Scope

ASSUMPTION = Code("_ASSUMPTION")
"""The module constant that a solver's error messages quote."""
_GLOBAL_NAMES = frozenset({"np", "math", "float", "range", "Solution"})
"""The globals that a body reads, apart from runtime functions, which start with an underscore."""
_POWER_SUFFIXES = {2: "squared", 3: "cubed", -1: "inverse", sp.S.Half: "root"}


class NameTable:
    """The Python name of each of a problem's variables, and of temporaries."""

    def __init__(self, scope: Scope, reserved: Iterable[str] = ()) -> None:
        self.used = {*_GLOBAL_NAMES, *reserved}
        self.identifiers = assign_identifiers(sorted(scope.names), self.used)

    def __getitem__(self, name: str) -> str:
        return self.identifiers[name]

    def create_name(self, preferred_name: str) -> str:
        stem = _convert_to_identifier(preferred_name)
        candidates = chain([stem], (f"{stem}_{number}" for number in count(2)))
        name = next(name for name in candidates if name not in self.used)
        self.used.add(name)
        return name


def assign_identifiers(names: Iterable[str], used: set[str]) -> dict[str, str]:
    """Valid names map to themselves, and others gain underscores. All are added to `used`."""
    identifiers = {name: _convert_to_identifier(name) for name in names}
    for name in sorted(identifiers, key=lambda name: identifiers[name] != name or name in used):
        while identifiers[name] in used:
            identifiers[name] += "_"
        used.add(identifiers[name])
    return identifiers


def _convert_to_identifier(name: str) -> str:
    characters = unicodedata.normalize("NFKC", name)
    identifier = "".join(c if f"a{c}".isidentifier() else "_" for c in characters)
    if not identifier.isidentifier() or identifier.startswith("_"):
        identifier = f"v{identifier}"
    return f"{identifier}_" if keyword.iskeyword(identifier) else identifier


@dataclass(frozen=True)
class _Unpacking:
    targets: tuple[str, ...]
    value: Code

    def __str__(self) -> str:
        return f"{', '.join(self.targets)} = {self.value}"


class FunctionEmitter:
    def __init__(self, problem: ProblemDefinition, names: NameTable) -> None:
        self.problem, self.names = problem, copy.deepcopy(names)
        self.triangular_factors: set[sp.Expr] = set()
        self.factorized_arguments: set[sp.Expr] = set()
        """The arguments whose factorisation validates that they are positive definite."""
        self.qr_factors: dict[sp.Expr, tuple[list[sp.Expr], sp.Expr]] = {}
        """For the L of each Z = QLᵀ: the factors of Z, and Q."""
        self.variables: dict[Code, Code] = {}
        """The variable that holds each assigned expression."""
        self.bound_symbols: set[sp.Expr] = set()
        self.values = {size: ArrayValue(Code(names[size.name])) for size in problem.sizes}
        """The value of each symbol, and of each expression that has been computed."""
        self.values |= {s: ArrayValue(print_number(sp.S(n))) for s, n in problem.fixed.items()}
        for variable in problem.variables.values():
            code, is_diagonal = Code(names[variable.name]), "diagonal" in variable.traits
            self.values[variable.symbol] = ArrayValue(code, variable.shape, is_diagonal)
        self._statements: list[str | _Unpacking] = []

    def emit_lines(self, *lines: str) -> None:
        self._statements += lines

    def emit_call(self, function: str, *arguments: object) -> None:
        self.emit_lines(build_call(function, *arguments).text)

    def emit_comment(self, text: str) -> None:
        self.emit_lines("", f"# {text}")

    def emit_unpacking(self, preferred_names: Iterable[str], value: Code) -> list[Code]:
        targets = tuple(map(self.names.create_name, preferred_names))
        self._statements.append(_Unpacking(targets, value))
        return list(map(Code, targets))

    def find_loaded_names(self) -> set[str]:
        tree = ast.parse("\n".join(map(str, self._statements)))
        names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
        return {name.id for name in names if isinstance(name.ctx, ast.Load)}

    def render_lines(self) -> Iterator[str]:
        """The statements, with `_` for each unpacked name that is never read."""
        loaded = self.find_loaded_names()
        for statement in self._statements:
            if isinstance(statement, _Unpacking):
                targets = tuple(name if name in loaded else "_" for name in statement.targets)
                statement = replace(statement, targets=targets)
            yield str(statement)

    def assign_variable(self, preferred_name: str, code: Code) -> Code:
        """A variable that holds `code`, or `code` itself if it is trivial."""
        if code.is_trivial:
            return code
        if code not in self.variables:
            self.variables[code] = Code(self.names.create_name(preferred_name))
            self.emit_lines(f"{self.variables[code]} = {code}")
        return self.variables[code]

    def store_value(self, preferred_name: str, value: ArrayValue) -> Term:
        variable = self.assign_variable(preferred_name, value.code)
        return self.create_placeholder(replace(value, code=variable))

    def create_placeholder(self, value: ArrayValue) -> Term:
        """A symbolic term that stands for `value` in later algebra."""
        name = f" {len(self.values)}"
        if value.shape == SCALAR:
            self.values[sp.Symbol(name)] = value
            return Term.from_power(sp.Symbol(name))
        symbol = sp.MatrixSymbol(name, *value.shape)
        self.values[symbol] = value
        return Term.from_atom(Atom(symbol, symmetric=value.is_diagonal))

    def cache_value(self, node: sp.Expr, value: ArrayValue) -> ArrayValue:
        """Assign a formula in the data to a variable, and check it if it can be non-finite."""
        if value.is_uniform or node.free_symbols & self.bound_symbols:
            return value
        code = value.code
        if has_partial_operation(node) and not code.is_trivial:
            code = build_call("_require_finite", quote_string(self.describe_expression(node)), code)
        default_name = "column" if len(value.dimensions) == 1 else "matrix"
        variable = self.assign_variable(_suggest_name(node) or default_name, code)
        self.values[node] = replace(value, code=variable)
        return self.values[node]

    def describe_expression(self, node: sp.Expr) -> str:
        """The expression in the problem language, shortened for an error message."""
        node = nodes.vectorize_column(node) if isinstance(node, nodes.Column) else node
        text = format_source(node, self.problem)
        return text if len(text) <= 40 else f"{text[:37]}..."

    @contextmanager
    def bind_symbol(self, symbol: sp.Expr, value: ArrayValue) -> Iterator[None]:
        """The scope of a comprehension or a lambda: what depends on `symbol` is not cached."""
        outer_value, outer_symbols = self.values.get(symbol, value), self.bound_symbols
        self.values[symbol], self.bound_symbols = value, outer_symbols | {symbol}
        yield
        self.values[symbol], self.bound_symbols = outer_value, outer_symbols

    def is_diagonal(self, node: sp.Expr | Term | Polynomial) -> bool:
        if isinstance(node, Term | Polynomial):
            return node.shape[0] == node.shape[1] and self.is_diagonal(node.expression)
        if not nodes.is_matrix(node):
            return True
        if isinstance(node, sp.Add | sp.Mul | sp.Inverse | sp.Transpose):
            return all(map(self.is_diagonal, node.args))
        is_stored = node in self.values and self.values[node].is_diagonal
        return is_stored or isinstance(node, sp.DiagMatrix | sp.Identity | sp.ZeroMatrix)


def has_partial_operation(node: sp.Expr) -> bool:
    """Whether `node` can give NaN or infinity from ordinary data."""
    sympy_types = sp.Pow, sp.HadamardPower, sp.Inverse, sp.Function
    node_types = nodes.Entrywise, nodes.Vandermonde, nodes.Column, nodes.MatrixSum
    return bool(node.has(*sympy_types, *node_types))


def _suggest_name(node: sp.Expr) -> str | None:
    """A descriptive name for one operation on one array, such as `x_squared` or `log_x`."""
    node = nodes.vectorize_column(node) if isinstance(node, nodes.Column) else node
    if isinstance(node, nodes.Vandermonde):
        return "powers"
    if not node.args or not isinstance(operand := node.args[0], sp.MatrixSymbol):
        return None
    if isinstance(node, sp.HadamardPower):
        return f"{operand.name}_{_POWER_SUFFIXES.get(node.args[1], 'power')}"
    return f"{node.args[1].name}_{operand.name}" if isinstance(node, nodes.Entrywise) else None
