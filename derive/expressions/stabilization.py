"""Rewrite a model and its derivatives into forms that floating point can evaluate.

The plain forms give NaN at regular points: x^b log(x) at x = 0, and inf/inf in the tail of a
logistic. Every rewritten model is checked against the plain one in high precision.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import mpmath
import sympy as sp

from derive.errors import StepCheckError
from derive.expressions.differentiation import list_chain_products, rebuild_evaluated
from derive.expressions.functions import SYMPY_NAMESPACE, get_scalar_function

_PRECISION_BITS = 1024
_RELATIVE_TOLERANCE = 1e-30

type _Terms = Sequence[sp.Expr]


class NanGuard(sp.Function):
    """A chain-rule product that evaluates to 0 where floating point gives NaN.

    Where the model is finite, 0·inf in a derivative means that the model has saturated (a logistic
    in its tail, x^b at x = 0), so the true product is 0.
    """


@dataclass(frozen=True)
class StableModel:
    """Evaluate these expressions with NumPy's floating-point warnings disabled."""

    value: sp.Expr
    derivatives: tuple[sp.Expr, ...]


def stabilize_model(model: sp.Expr, parameters: Sequence[sp.Symbol]) -> StableModel:
    """A normalised `model` and its derivatives, without overflows and removable singularities."""

    def list_outputs(value: sp.Expr) -> list[_Terms]:
        return [[value], *(list_chain_products(value, parameter) for parameter in parameters)]

    rewritten = rewrite_unstable_forms(model)
    outputs = list_outputs(rewritten)
    if rewritten != model:
        plain_outputs = list_outputs(model)
        outputs = outputs if _check_rewrite(plain_outputs, outputs) else plain_outputs
    [value], *chain_products = outputs
    return StableModel(value, tuple(sp.Add(*map(_add_guard, terms)) for terms in chain_products))


def remove_guards(derivative: sp.Expr) -> sp.Expr:
    """A faster form of `derivative`, which has the same value wherever it is not NaN."""
    return derivative.replace(NanGuard, lambda product: product)


def _add_guard(product: sp.Expr) -> sp.Expr:
    return product if product.is_polynomial() else NanGuard(product)


def rewrite_unstable_forms(node: sp.Expr) -> sp.Expr:
    if not node.args:
        return node
    node = rebuild_evaluated(node, list(map(rewrite_unstable_forms, node.args)))
    if isinstance(node, sp.log):
        return _rewrite_log_of_sum(node.args[0]) or node
    if node.is_Pow and not node.exp.is_number and (logarithm := _rewrite_log_of_sum(node.base)):
        return sp.exp(node.exp * logarithm)
    if node.is_Mul:
        return _cancel_common_zeros(_cancel_exponentials(node))
    return node


def _rewrite_log_of_sum(argument: sp.Expr) -> sp.Expr | None:
    """log(c + exp(u)) = log(c) + softplus(u - log(c)), for a positive number c."""
    constant, exponential = argument.as_coeff_Add()
    if not (constant.is_positive and isinstance(exponential, sp.exp)):
        return None
    return sp.log(constant) + SYMPY_NAMESPACE.softplus(exponential.args[0] - sp.log(constant))


def _cancel_exponentials(product: sp.Expr) -> sp.Expr:
    """exp(u) / (c + d exp(u))^k = 1 / (c exp(-u/k) + d exp(u - u/k))^k, for an integer k."""
    for numerator in product.args:
        if not (isinstance(numerator, sp.exp) or (numerator.is_Pow and numerator.base.is_number)):
            continue
        for divisor in product.args:
            total, power = divisor.as_base_exp()
            if total.is_Add and power.is_Integer and power < 0 and total.has(numerator):
                base, exponent = numerator.as_base_exp()
                multiplier = base ** (exponent / power)
                terms = [sp.powsimp(t * multiplier) for t in sp.Add.make_args(sp.expand_mul(total))]
                others = [factor for factor in product.args if factor not in (numerator, divisor)]
                return sp.Mul(*others, sp.Add(*terms) ** power)
    return product


def _cancel_common_zeros(product: sp.Expr) -> sp.Expr:
    """sin(u)/u = sinc(u) and (exp(u) - 1)/u = exprel(u), with any constant factor in u."""
    for factor in sp.Mul.make_args(product):
        base, power = factor.as_base_exp()
        if power.is_Integer and (factorization := _factor_out_zero(base)):
            u, regular_part = factorization
            cofactor = product / factor
            opposite = {b for b, e in cofactor.as_powers_dict().items() if (e * power).is_negative}
            if opposite & set(sp.Mul.make_args(u)):
                parts = sp.Mul.make_args(u * regular_part)
                product = cofactor * sp.Mul(*(part**power for part in parts))
    return product


def _factor_out_zero(factor: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
    """u and g(u), if `factor` is u g(u) with g a multiple of sinc or exprel."""
    if isinstance(factor, sp.sin):
        return factor.args[0], SYMPY_NAMESPACE.sinc(factor.args[0])
    constant, remainder = factor.as_coeff_Add()
    if constant != 0 and isinstance(exponential := -remainder / constant, sp.exp):
        return exponential.args[0], -constant * SYMPY_NAMESPACE.exprel(exponential.args[0])
    return None


def _check_rewrite(plain_outputs: list[_Terms], rewritten_outputs: list[_Terms]) -> bool:
    """Raise if the outputs differ at a random point; return False if they have no value there.

    The rewrites hold for complex values too, so the point need not be in the model's domain.
    """
    # Not mpmath's global context, whose precision other threads depend on.
    context, random = mpmath.MPContext(), Random(0)
    context.prec = _PRECISION_BITS
    symbols = sorted(plain_outputs[0][0].free_symbols, key=str)
    point = {symbol: context.mpf(random.uniform(0.3, 0.9)) for symbol in symbols}
    for plain_terms, rewritten_terms in zip(plain_outputs, rewritten_outputs, strict=True):
        terms = [_evaluate_precisely(term, point, context) for term in plain_terms]
        terms += [-_evaluate_precisely(term, point, context) for term in rewritten_terms]
        if not all(map(context.isfinite, terms)):
            return False
        if abs(sum(terms)) > _RELATIVE_TOLERANCE * sum(map(abs, terms)):
            raise StepCheckError(
                f"The stabilised form of {plain_outputs[0][0]} failed its check. "
                "This is a bug in lsq-derive: please report it."
            )
    return True


def _evaluate_precisely(
    node: sp.Expr, values: dict[sp.Expr, mpmath.mpf], context: mpmath.MPContext
) -> mpmath.mpc:
    """NaN at a pole, or where an argument overflows a float. Results are cached in `values`."""
    if node in values:
        return values[node]
    operands = [_evaluate_precisely(argument, values, context) for argument in node.args]
    if node.is_Rational or node.is_Float:
        numerator, denominator = sp.Rational(node).as_numer_denom()
        value = context.mpf(numerator.p) / denominator.p
    elif not operands:
        constants = {sp.pi: context.pi, sp.E: context.e, sp.I: context.j}
        value = +constants.get(node, context.nan)
    elif node.is_Add or node.is_Mul:
        value = context.fsum(operands) if node.is_Add else context.fprod(operands)
    elif not operands[0] or not abs(operands[-1]) < 2**1024:
        value = context.nan
    elif entry := get_scalar_function(node):
        argument = operands[0].real if entry.is_piecewise_linear else operands[0]
        value = context.convert(entry.evaluate_exact(context, argument))
    else:
        value = context.power(*operands)
    values[node] = value
    return value
