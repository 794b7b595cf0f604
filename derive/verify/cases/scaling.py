"""Changes of units that make one variable small or large, found by dimensional analysis.

The other variables follow so that the objective's terms keep their ratios. A scale-invariant
solver then has its usual error, and only an absolute threshold can change the result.
"""

from collections.abc import Iterable, Iterator
from itertools import pairwise, product

import numpy as np
import sympy as sp
from sympy.matrices.expressions import DiagonalOf
from sympy.matrices.expressions.matexpr import MatrixElement

from derive.expressions import nodes
from derive.semantics.problem import ProblemDefinition
from derive.verify.cases.roles import DataRoles, is_quadratic
from derive.verify.values import FloatArray

type Exponents = dict[str, int]
"""For each variable, the power of two that multiplies it."""

SCALE_HINT = (
    "Look for a fixed threshold, bound or cap, or for a jitter, a loose tolerance or single "
    "precision."
)
_MAX_UNKNOWN_EXPONENT = 16
"""Far beyond this, finite differences at a start of order 1 vanish in rounding."""
_LINEAR_NODES = (
    *(sp.Sum, sp.Transpose, sp.Trace, sp.DiagMatrix, DiagonalOf, MatrixElement),
    *(nodes.MatrixSum, nodes.Row, nodes.Total, nodes.Mean),
)


def generate_scalings(
    roles: DataRoles, magnitudes: Iterable[int]
) -> Iterator[tuple[str, Exponents]]:
    """Labelled scalings that divide or multiply each variable by 2^m, for m in `magnitudes`."""
    problem, seen = roles.problem, []
    names = [name for name, v in problem.variables.items() if "integer" not in v.traits]
    unknown_count, responses = len(problem.unknowns), [v.name for v in roles.responses]
    directions, objective_dimension = _find_unit_changes(problem, names)
    for magnitude, (index, name), sign in product(magnitudes, enumerate(names), (-1, 1)):
        exponents = np.round(directions[index] * sign * magnitude)
        if (
            name in roles.proportions
            or abs(exponents[:unknown_count]).max() > _MAX_UNKNOWN_EXPONENT
        ):
            continue
        if index >= unknown_count and name not in responses:
            # A tiny gradient would excuse any result, as it meets an absolute tolerance.
            shift = np.clip(-objective_dimension @ exponents, 0, _MAX_UNKNOWN_EXPONENT)
            exponents += np.isin(names, responses) * shift
        if (scaling := dict(zip(names, map(int, exponents), strict=True))) not in seen:
            seen.append(scaling)
            yield f"data of {'small' if sign < 0 else 'large'} {name}", scaling


def _find_unit_changes(
    problem: ProblemDefinition, names: list[str]
) -> tuple[FloatArray, FloatArray]:
    """For each of `names`, a row of exponents in which its own is 1; and the objective's dimension.

    A dimensionless variable is scaled alone, and mildly, since that changes the condition number.
    """
    identity = np.eye(len(names))
    dimensions, equations = dict(zip(names, identity, strict=True)), list[FloatArray]()

    def find_dimension(node: sp.Basic) -> FloatArray:
        zero = np.zeros(len(names))
        match node:
            case sp.Symbol() | sp.MatrixSymbol():
                return dimensions.get(node.name, zero)
            case sp.Add() | sp.Equality():
                nonzero = (a for a in node.args if a != 0 and not isinstance(a, sp.ZeroMatrix))
                terms = list(map(find_dimension, nonzero))
                equations.extend(left - right for left, right in pairwise(terms))
                return terms[0] if terms else zero
            case sp.Mul() | sp.HadamardProduct():
                return sum(map(find_dimension, node.args), zero)
            case sp.Pow() | sp.HadamardPower() | sp.Inverse() if node.exp.is_Number:
                return find_dimension(node.base) * float(node.exp)
            case nodes.SquaredNorm():
                return find_dimension(node.args[0]) * 2
        if isinstance(node, _LINEAR_NODES):
            return find_dimension(node.args[0])
        equations.extend([find_dimension(argument) for argument in node.args])
        return zero

    objective, *_ = [find_dimension(part) for part in (problem.objective, *problem.constraints)]
    unknowns = identity[: len(problem.unknowns)]
    # By priority: consistent units; one unit for the unknowns of a linear problem, which keeps its
    # condition number; unchanged unknowns; an unchanged objective; unchanged data.
    penalties = (equations, np.diff(unknowns, axis=0) * is_quadratic(problem), unknowns, objective)
    blocks = [np.reshape(rows, (-1, len(names))) for rows in penalties]
    weighted = (w * b.T @ b for w, b in zip((1e10, 1e5, 1e3, 30), blocks, strict=True))
    inverse = np.linalg.inv(sum(weighted, identity))
    variances = inverse.diagonal()[:, None]
    return np.where(variances > 1e-8, inverse / variances, identity / 6), objective
