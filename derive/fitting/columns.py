"""Resolve columns by name, and evaluate expressions in them without losing their precision."""

from collections.abc import Collection, Hashable
from fractions import Fraction
from functools import lru_cache, partial

import numpy as np

from derive.errors import ReadError
from derive.fitting.tree_evaluation import evaluate_derivative, evaluate_tree, round_fraction
from derive.semantics.model_binding import ColumnReference, ColumnResolver, collect_columns
from derive.syntax.tree import Binary, Call, Name, Node, Number, Terms
from numeric.data.arrays import EPSILON, INTEGER_EPSILON, Array, NumericArray
from numeric.data.dataset import Dataset, Points
from numeric.errors import TableError
from numeric.io.datasets import get_name_lookup, match_column


class UnknownColumnError(TableError, ReadError):
    """A name in a model or an expression is no column. The remedies read the file differently."""


def create_resolver(dataset: Dataset, reserved: Collection[str] = ()) -> ColumnResolver:
    def create_error(use: Name, hint: str) -> UnknownColumnError:
        error = get_name_lookup(dataset).create_missing_column_error(use.spelling)
        reason = use.span.format_error(f"{error.reason} {hint}".rstrip())
        return UnknownColumnError(reason, remedies=error.remedies)

    return ColumnResolver(dataset.names, partial(match_column, dataset), reserved, create_error)


@lru_cache(maxsize=256)
def list_columns(node: Node) -> tuple[str, ...]:
    """`collect_columns`, cached for the trees that repeated and grouped fits share."""
    return collect_columns(node)


def evaluate_column(node: Node, points: Points) -> NumericArray:
    """The value of `node` on each row. It is NaN or infinite outside the expression's domain."""
    if isinstance(node, ColumnReference):
        return points.columns[node.name]
    inputs = {name: points.columns[name] for name in list_columns(node)}
    remainders, epsilon = None, EPSILON
    with np.errstate(all="ignore"):
        if any(column.remainders is not None for column in inputs.values()):
            offset, deviations = _evaluate_with_offset(node, points)
            high = round_fraction(offset)
            values = high + deviations
            low = float(offset - Fraction(high)) if np.isfinite(high) else 0.0
            remainders = np.nan_to_num((high - values) + deviations + low)
            epsilon = INTEGER_EPSILON + EPSILON * _compute_norm_ratio(deviations, values)
        else:
            values = evaluate_tree(node, points.numbers)
        # The rounding errors of float32 inputs, propagated to first order.
        for name, column in inputs.items():
            if column.epsilon > EPSILON:
                sensitivity = evaluate_derivative(node, points.numbers, name) * column.values
                epsilon += column.epsilon * _compute_norm_ratio(sensitivity, values)
    return NumericArray(np.broadcast_to(values, points.row_count), remainders, epsilon)


def compute_structural_key(node: Node) -> Hashable:
    """A key that is equal for expressions that differ only in spacing and spelling."""
    attribute: Hashable = None
    match node:
        case Name(name=attribute) | Number(value=attribute) | Terms(signs=attribute):
            pass
        case Binary(operator=attribute) | Call(function=attribute):
            pass
    return type(node).__name__, attribute, tuple(map(compute_structural_key, node.children))


def _evaluate_with_offset(node: Node, points: Points) -> tuple[Fraction, Array]:
    """The value as an exact constant plus deviations, so that `t - t0` is exact beyond 2⁵³."""
    if isinstance(node, Number):
        return node.value, np.zeros(())
    if (
        isinstance(node, ColumnReference)
        and (low := points.columns[node.name].remainders) is not None
    ):
        values = points.numbers[node.name]
        offset = np.nan_to_num(values[np.nan_to_num(abs(values), nan=np.inf).argmin()])
        return Fraction(offset), (values - offset) + low
    operands = [_evaluate_with_offset(child, points) for child in node.children]
    match node, operands:
        case Terms(signs=signs), _:
            terms = list(zip(signs, operands, strict=True))
            total = sum((sign * offset for sign, (offset, _) in terms), Fraction())
            return total, sum((sign * part for sign, (_, part) in terms), np.zeros(()))
        case Binary(operator="*"), [(a, u), (b, v)]:
            return a * b, round_fraction(a) * v + round_fraction(b) * u + u * v
        case Binary(operator="/"), [(a, u), (b, v)] if b and not v.any():
            return a / b, u / round_fraction(b)
    # Any other operation is applied to its rounded operands, which replace the children.
    rounded = {
        str(id(child)): round_fraction(offset) + deviations
        for child, (offset, deviations) in zip(node.children, operands, strict=True)
    }
    operation = node.map_children(lambda child: ColumnReference(child.span, str(id(child)), ""))
    return Fraction(), np.asarray(evaluate_tree(operation, rounded or points.numbers))


def _compute_norm_ratio(numerator: Array, denominator: Array) -> float:
    """The ratio of the 1-norms, ignoring NaN; 0 if it is undefined."""
    ratio = np.nansum(np.abs(numerator)) / np.nansum(np.abs(denominator))
    return float(ratio) if np.isfinite(ratio) else 0.0
