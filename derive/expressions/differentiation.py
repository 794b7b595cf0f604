"""The differentiator for scalar formulas: the chain rule over the registry's derivatives.

The printed Jacobian, the generated solver's and the fitting kernels' all come from here.
"""

from collections.abc import Iterator

import sympy as sp

from derive.expressions.functions import SYMPY_NAMESPACE, apply_real_function, get_scalar_function


def is_arithmetic(node: sp.Basic) -> bool:
    """Whether `node` is a number or a scalar operation, as opposed to a name, an entry or a sum."""
    node_types = sp.Number | sp.NumberSymbol | sp.Add | sp.Mul | sp.Pow | sp.Function
    return isinstance(node, node_types) and not node.is_Matrix


def iter_leaves(formula: sp.Expr) -> Iterator[sp.Expr]:
    """The outermost subexpressions of `formula` that are not arithmetic."""
    if is_arithmetic(formula):
        for argument in formula.args:
            yield from iter_leaves(argument)
    else:
        yield formula


def rebuild_evaluated(node: sp.Expr, arguments: list[sp.Expr]) -> sp.Expr:
    """The operation of `node` on real `arguments`, with SymPy's automatic simplification."""
    if entry := get_scalar_function(node):
        return apply_real_function(entry.name, *arguments)
    operation = sp.Add if node.is_Add else sp.Mul if node.is_Mul else sp.Pow
    return operation(*arguments)


def normalize_formula(formula: sp.Expr, symbols: dict[sp.Expr, sp.Symbol] | None = None) -> sp.Expr:
    """`formula` in SymPy's canonical order, with each leaf replaced by its value in `symbols`."""
    if not formula.args or not is_arithmetic(formula):
        return (symbols or {}).get(formula, formula)
    return rebuild_evaluated(formula, [normalize_formula(part, symbols) for part in formula.args])


def differentiate(formula: sp.Expr, parameter: sp.Symbol) -> sp.Expr:
    """The derivative of a normalised formula whose leaves are symbols."""
    return sp.Add(*list_chain_products(formula, parameter))


def list_chain_products(formula: sp.Expr, parameter: sp.Symbol) -> list[sp.Expr]:
    """The terms of the derivative: one product for each occurrence of `parameter`."""
    if formula == parameter:
        return [sp.S.One]
    return [
        _compute_partial(formula, index) * inner_product
        for index, argument in enumerate(formula.args)
        if parameter in argument.free_symbols
        for inner_product in list_chain_products(argument, parameter)
    ]


def _compute_partial(node: sp.Expr, index: int) -> sp.Expr:
    """The derivative of one operation by `node.args[index]`."""
    if entry := get_scalar_function(node):
        return entry.derivative(SYMPY_NAMESPACE, node.args[0])
    if node.is_Add:
        return sp.S.One
    if node.is_Mul:
        return sp.Mul(*node.args[:index], *node.args[index + 1 :])
    base, exponent = node.args
    return node * sp.log(base) if index else exponent * base ** (exponent - 1)
