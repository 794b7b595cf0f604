"""SymPy nodes whose operands stay in their original order, also when they are copied.

`evaluate=False` applies to one call only: `func(*args)`, `copy` and `pickle` evaluate the node.
"""

import io
import pickle
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, SupportsIndex

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from derive.expressions.functions import RegisteredFunction

type PickleReduction = tuple[Callable[..., object], tuple[object, ...]]

_EVALUATING_TYPES = (sp.Add, sp.Mul, sp.Pow, sp.Function, sp.Rel, sp.Sum)
_SUBCLASSES: dict[type[sp.Basic], type[Unevaluated]] = {}


class Unevaluated(sp.Basic):
    """Mixin for a subclass of `BASE_TYPE` that is evaluated only when its arguments change."""

    __slots__ = ()
    BASE_TYPE: ClassVar[type[sp.Basic]]

    def __new__(cls, *arguments: sp.Basic) -> sp.Basic:
        if cls.BASE_TYPE is not sp.Sum:
            return super().__new__(cls, *arguments, evaluate=False)
        node = sp.Expr.__new__(cls, *arguments)  # Sum has no `evaluate` option.
        node.is_commutative = True
        return node

    @property
    def func(self) -> _NodeConstructor:
        return _NodeConstructor(self)

    def __reduce_ex__(self, protocol: SupportsIndex) -> PickleReduction:
        return create_stable_node, (self.BASE_TYPE, self.args)

    def doit(self, **hints: bool) -> sp.Basic:
        node = self.BASE_TYPE(*(argument.doit(**hints) for argument in self.args))
        # SymPy would search for seconds for a closed form of a sum over symbolic data.
        is_explicit_sum = isinstance(node, sp.Sum) and all(n.is_Integer for *_, n in node.limits)
        return node.doit(**hints) if is_explicit_sum else node

    def _eval_simplify(self, **options: object) -> sp.Basic:
        """Simplify with placeholders for matrix subexpressions, which SymPy's rules corrupt."""
        placeholders: dict[sp.Basic, sp.Basic] = {}

        def mask_matrices(node: sp.Basic) -> sp.Basic:
            is_opaque = isinstance(node, sp.Sum | MatrixElement) or node.is_Matrix
            if is_opaque or any(isinstance(argument, sp.MatrixExpr) for argument in node.args):
                return placeholders.setdefault(node, sp.Dummy())
            return get_base_type(node)(*map(mask_matrices, node.args)) if node.args else node

        if isinstance(self, sp.Rel):
            return create_stable_node(
                self.BASE_TYPE, [sp.simplify(a, **options) for a in self.args]
            )
        simplified = sp.simplify(mask_matrices(self), **options)
        return simplified.xreplace({dummy: node for node, dummy in placeholders.items()})


class _NodeConstructor:
    """The `func` of an `Unevaluated` node. It stands for `BASE_TYPE`, except on the node's `args`.

    SymPy requires both that `func(*args)` equals the node, and that `func` evaluates new arguments.
    """

    def __init__(self, node: Unevaluated) -> None:
        self._node = node

    def __call__(self, *arguments: sp.Basic, **options: bool) -> sp.Basic:
        is_unchanged = arguments == self._node.args and not options.get("evaluate")
        return self._node if is_unchanged else self._node.BASE_TYPE(*arguments, **options)

    def __getattr__(self, name: str) -> object:
        return getattr(self._node.BASE_TYPE, name)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self._node.BASE_TYPE)

    def __eq__(self, other: object) -> bool:
        return other == self._node.BASE_TYPE

    def __hash__(self) -> int:
        return hash(self._node.BASE_TYPE)


def get_base_type(node: sp.Basic) -> type[sp.Basic]:
    return node.BASE_TYPE if isinstance(node, Unevaluated) else type(node)


def has_evaluating_constructor(node_type: type) -> bool:
    is_exempt = issubclass(node_type, sp.MatrixExpr | RegisteredFunction)
    return issubclass(node_type, _EVALUATING_TYPES) and not is_exempt


def create_stable_node(base_type: type[sp.Basic], arguments: Sequence[sp.Basic]) -> sp.Basic:
    """Return an unevaluated node that `func(*args)`, `copy` and `pickle` reproduce exactly."""
    if base_type not in _SUBCLASSES:
        # Printers dispatch on the class name. With `setdefault`, racing threads get one class.
        namespace = {"BASE_TYPE": base_type, "__slots__": (), "__module__": __name__}
        subclass = type(base_type.__name__, (Unevaluated, base_type), namespace)
        _SUBCLASSES.setdefault(base_type, subclass)
    return _SUBCLASSES[base_type](*arguments)


def create_unevaluated(node_type: type[sp.Basic], arguments: Sequence[sp.Basic]) -> sp.Basic:
    """Return a node of `node_type` with exactly these `arguments`."""
    if issubclass(node_type, Unevaluated):
        return node_type(*arguments)
    if node_type is sp.Sum:
        return create_stable_node(sp.Sum, arguments)
    if issubclass(node_type, sp.MatrixBase):
        return sp.ImmutableMatrix(*arguments[:2], list(arguments[2]))
    if has_evaluating_constructor(node_type):
        return node_type(*arguments, evaluate=False)
    return node_type(*arguments)


class OrderPreservingPickle:
    """Mixin that makes `pickle` and `copy` restore the contained expressions unevaluated."""

    def __reduce__(self) -> PickleReduction:
        buffer = io.BytesIO()
        _UnevaluatedPickler(buffer).dump(self)
        return pickle.loads, (buffer.getvalue(),)


class _UnevaluatedPickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        if isinstance(value, OrderPreservingPickle):
            return object.__new__, (type(value),), vars(value)
        if isinstance(value, sp.Basic) and has_evaluating_constructor(type(value)):
            is_stable = isinstance(value, Unevaluated)
            return NotImplemented if is_stable else (create_unevaluated, (type(value), value.args))
        return NotImplemented
