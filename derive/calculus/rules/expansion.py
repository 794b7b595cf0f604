"""‖r‖² = rᵀr: expand the objective to a polynomial in the unknowns."""

import sympy as sp

from derive.calculus.builder import DerivationBuilder
from derive.canonical.polynomials import Polynomial
from derive.expressions import nodes
from derive.expressions.scalars import get_factors, get_terms, multiply
from derive.semantics.problem import ProblemDefinition


def expand_objective(builder: DerivationBuilder, problem: ProblemDefinition) -> Polynomial:
    formatter, objective = builder.formatter, problem.objective
    expanded = builder.algebra.expand(objective)
    collected = expanded.collect_terms()
    grouped = formatter.format_quadratic(collected, problem.unknowns)
    if formatter.sum_notation:
        builder.add_objective_step("Multiply out, and take the unknowns out of the sums.", grouped)
        return collected
    if (products := _rewrite_norms(objective, problem)) != objective:
        has_matrix = any(norm.matrix.cols != 1 for norm in objective.atoms(nodes.SquaredNorm))
        remark = ": for a matrix, a trace" if has_matrix else ""
        builder.add_objective_step(f"A squared norm is an inner product{remark}.", products)
    if has_brackets := len(expanded) > len(get_terms(products)):
        builder.add_objective_step("Multiply out.", formatter.format_terms(expanded))
    if has_brackets or len(get_terms(grouped)) < len(expanded):
        builder.add_objective_step(_describe_collection(expanded, collected), grouped)
    return collected


def _rewrite_norms(node: sp.Expr, problem: ProblemDefinition) -> sp.Expr:
    if not problem.has_unknown(node):
        return node
    if isinstance(node, nodes.SquaredNorm):
        operand = node.matrix if node.matrix.rows != 1 else nodes.transpose(node.matrix)
        return sp.Trace(multiply(nodes.transpose(operand), *get_factors(operand)))
    return nodes.rebuild_node(node, [_rewrite_norms(part, problem) for part in node.args])


def _describe_collection(expanded: Polynomial, collected: Polynomial) -> str:
    traces = [trace for term in collected for trace in term.traces]
    if len(collected) == len(expanded) or not traces:
        return "Collect like terms."
    if any(trace.is_matrix_trace for trace in traces):
        return "A trace is unchanged by transposing or rotating its factors. Collect like terms."
    return "A scalar equals its transpose. Collect like terms."
