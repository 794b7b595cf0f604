"""Infer the sign of a scalar, of a vector's entries or of a quadratic form from declarations."""

from dataclasses import replace
from typing import Literal

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from derive.canonical import monomials
from derive.canonical.canonical_problem import AffineLossTerm
from derive.canonical.expansion import expand_distributed
from derive.canonical.monomials import Atom, CyclicTrace, MatrixMonomial
from derive.canonical.polynomials import Polynomial, Term
from derive.expressions import nodes
from derive.expressions.nodes import find_applied_function
from derive.semantics.problem import Scope

type SignClass = Literal["positive", "nonnegative", "negative", "unknown"]


def infer_sign(node: sp.Expr, scope: Scope) -> SignClass:
    """Return the sign of the entries wherever `node` is defined, so 1/s² is positive."""
    if node.is_number:
        return "positive" if node > 0 else "negative" if node < 0 else "nonnegative"
    if isinstance(node, MatrixElement | nodes.Column | nodes.Total | nodes.Mean | sp.Sum):
        return infer_sign(node.args[0], scope)
    if isinstance(node, sp.Symbol | sp.MatrixSymbol):
        traits = scope.get_traits(node)
        if "positive" in traits or node in scope.fixed:
            return "positive"
        return "nonnegative" if traits & {"nonnegative", "integer"} else "unknown"
    if isinstance(node, sp.Pow | sp.HadamardPower):
        return _infer_power_sign(infer_sign(node.args[0], scope), node.args[1])
    if isinstance(node, sp.Add | sp.Mul | sp.HadamardProduct):
        signs = [infer_sign(part, scope) for part in node.args]
        return _add_signs(signs) if isinstance(node, sp.Add) else _multiply_signs(signs)
    if isinstance(node, sp.OneMatrix | nodes.SquaredNorm):
        return "positive" if isinstance(node, sp.OneMatrix) else "nonnegative"
    function = find_applied_function(node)
    return function.sign if function else "unknown"


def _multiply_signs(signs: list[SignClass]) -> SignClass:
    is_odd = signs.count("negative") % 2
    if "unknown" in signs or (is_odd and "nonnegative" in signs):
        return "unknown"
    return "negative" if is_odd else "nonnegative" if "nonnegative" in signs else "positive"


def infer_definiteness(matrix: Term | Polynomial, scope: Scope) -> SignClass:
    """A "positive" matrix is symmetric positive definite, a "nonnegative" one semidefinite."""
    if isinstance(matrix, Polynomial):
        return _add_signs([infer_definiteness(term, scope) for term in matrix])
    signs: list[SignClass] = ["positive" if matrix.number > 0 else "negative"]
    for base, power in matrix.scalars:
        is_trace = isinstance(base, CyclicTrace)
        sign = _infer_monomial_sign(base.atoms, scope) if is_trace else infer_sign(base, scope)
        if power % 2 != 1 or sign == "nonnegative":
            sign = "positive" if power < 0 or sign in ("positive", "negative") else "nonnegative"
        signs.append(sign)
    return _multiply_signs([*signs, _infer_monomial_sign(matrix.atoms, scope)])


def infer_loss_sign(term: AffineLossTerm, scope: Scope) -> SignClass:
    factors = (term.scale, term.weight, term.right_weight)
    return _multiply_signs([infer_definiteness(factor, scope) for factor in factors])


def is_projection(matrix: sp.Expr, scope: Scope) -> bool:
    """Return whether `matrix` is a sum P with PᵀP = P, such as I − 11ᵀ/n or I − Z(ZᵀZ)⁻¹Zᵀ."""
    if not isinstance(matrix, sp.MatAdd) or not matrix.has(sp.Identity):
        return False
    expanded = expand_distributed(matrix, scope)
    square = (_cancel_product_inverse(term, scope) for term in expanded.T * expanded)
    return expanded.equals(Polynomial.from_sum(square, expanded.shape))


def _add_signs(signs: list[SignClass]) -> SignClass:
    if set(signs) <= {"positive", "nonnegative"}:
        return "positive" if "positive" in signs else "nonnegative"
    return "negative" if set(signs) == {"negative"} else "unknown"


def _infer_power_sign(base: SignClass, exponent: sp.Expr) -> SignClass:
    if base == "positive":
        return base
    if not exponent.is_Rational:
        return "nonnegative" if base == "nonnegative" else "unknown"
    if exponent.is_Integer and exponent % 2 and base != "nonnegative":
        return base
    return "positive" if exponent < 0 or base == "negative" else "nonnegative"


def _infer_monomial_sign(monomial: MatrixMonomial, scope: Scope) -> SignClass:
    if all(_is_diagonal(atom, scope) for atom in monomial) or len(monomial) == 1:
        sign = _multiply_signs([infer_atom_sign(atom, scope) for atom in monomial])
        if sign != "unknown" or len(monomial) == 1:
            return sign
    if monomial[:1] != monomials.transpose_monomial(monomial[-1:]):
        return "unknown"
    middle = _infer_monomial_sign(monomial[1:-1], scope)
    if middle == "positive" and monomial[0].is_ones:
        return middle
    return "nonnegative" if middle in ("positive", "nonnegative") else "unknown"


def _is_diagonal(atom: Atom, scope: Scope) -> bool:
    return isinstance(atom.base, sp.DiagMatrix) or "diagonal" in scope.get_traits(atom.base)


def infer_atom_sign(atom: Atom, scope: Scope) -> SignClass:
    base, traits = atom.base, scope.get_traits(atom.base)
    if traits & {"spd", "psd"}:
        return "positive" if traits & {"spd", "positive"} else "nonnegative"
    if _is_diagonal(atom, scope):
        return infer_sign(base.args[0] if isinstance(base, sp.DiagMatrix) else base, scope)
    if isinstance(base, sp.Inverse):
        sign = infer_definiteness(expand_distributed(base.arg, scope), scope)
        return "positive" if sign == "nonnegative" else sign
    if not isinstance(base, sp.Add):
        return "unknown"
    if is_projection(base, scope):
        return "nonnegative"
    return infer_definiteness(expand_distributed(base, scope), scope)


def _cancel_product_inverse(term: Term, scope: Scope) -> Term:
    """Apply (ZᵀZ)⁻¹ZᵀZ = I."""
    for index, atom in enumerate(term.atoms):
        inverted = expand_distributed(atom.base.arg, scope).terms if atom.base.is_Inverse else ()
        end = index + 1 + sum(len(part.atoms) for part in inverted)
        if inverted == (Term.from_atoms(term.atoms[index + 1 : end], atom.shape),):
            return replace(term, atoms=term.atoms[:index] + term.atoms[end:])
    return term
