"""The registry's functions as SymPy nodes."""

from collections.abc import Callable
from typing import Any, ClassVar

import mpmath
import sympy as sp

from derive.functions import FUNCTIONS, FunctionNamespace, ScalarFunction


class RegisteredFunction(sp.Function):
    """A function that SymPy lacks, or must not simplify. It has one subclass for each entry."""

    entry: ClassVar[ScalarFunction]

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return self.entry.derivative(SYMPY_NAMESPACE, self.args[0])

    def doit(self, **hints: Any) -> sp.Expr:
        argument = self.args[0].doit(**hints)
        if self.entry.definition:
            return self.entry.definition(SYMPY_NAMESPACE, argument)
        return self.func(argument)

    def _eval_mpmath(self) -> tuple[Callable[[Any], Any], tuple[sp.Expr, ...]]:
        """SymPy's hook for `evalf`, which sets the precision of mpmath's global context."""
        return lambda u: mpmath.mpf(self.entry.evaluate_exact(mpmath.mp, mpmath.mpf(u))), self.args

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        # The subclass is not a module attribute, so pickle cannot find it by name.
        return _restore_node, (self.entry.name, self.args[0])


def _create_node_class(entry: ScalarFunction) -> type[RegisteredFunction]:
    """`lambdify` evaluates the node through `_imp_`."""
    members = {"entry": entry, "_imp_": staticmethod(lambda u: entry.evaluate(u))}
    return type(entry.name, (RegisteredFunction,), members | {"__module__": __name__})


def _restore_node(name: str, argument: sp.Expr) -> sp.Expr:
    return _NODE_CLASSES[name](argument, evaluate=False)


_NODE_CLASSES = {name: _create_node_class(entry) for name, entry in FUNCTIONS.items()}
_SYMPY_CLASSES = {
    name: sympy_class
    for name in FUNCTIONS
    if isinstance(sympy_class := getattr(sp, "Abs" if name == "abs" else name, None), type)
}


def apply_function(name: str, argument: sp.Expr, *, evaluate: bool = False) -> sp.Expr:
    """The node for the entry `name` at `argument`. A square root is a power, as in SymPy."""
    if name == "sqrt":
        return sp.Pow(argument, sp.S.Half, evaluate=evaluate)
    return (_SYMPY_CLASSES.get(name) or _NODE_CLASSES[name])(argument, evaluate=evaluate)


def get_scalar_function(node: sp.Basic) -> ScalarFunction | None:
    """The entry that `node` applies to `node.args[0]`, or None for any other node."""
    is_call = isinstance(node, sp.Function) and len(node.args) == 1
    return FUNCTIONS.get(type(node).__name__.lower()) if is_call else None


def apply_real_function(name: str, argument: sp.Expr) -> sp.Expr:
    """Like `apply_function`, with automatic simplification, for a real `argument`."""
    if FUNCTIONS[name].is_piecewise_linear and not sp.S(argument).is_number:
        # SymPy's Abs and sign would introduce real and imaginary parts.
        return _NODE_CLASSES[name](argument)
    return apply_function(name, argument, evaluate=True)


SYMPY_NAMESPACE = FunctionNamespace[sp.Expr](apply_real_function, sp.pi)
