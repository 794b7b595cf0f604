"""SymPy nodes for the operators and statements of a derivation: ∂J/∂m, ∇J, E[b], Cov(b), b ∈ ℝᵖ."""

import sympy as sp

from derive.expressions.nodes import get_shape
from derive.expressions.unevaluated import create_unevaluated


class Partial(sp.Expr):
    """`Partial(J, m)` is ∂J/∂m."""

    is_commutative = True


class Gradient(sp.MatrixExpr):
    """`Gradient(J, b)` has the shape of b."""

    @property
    def shape(self) -> tuple[sp.Expr, sp.Expr]:
        return get_shape(self.args[1])


class _ShapePreservingOperator(sp.MatrixExpr):
    @property
    def shape(self) -> tuple[sp.Expr, sp.Expr]:
        return get_shape(self.args[0])


class VectorPartial(_ShapePreservingOperator):
    """`VectorPartial(r, a)` is ∂r/∂a for a vector r and a scalar a."""


class ShiftedResidual(_ShapePreservingOperator):
    """`ShiftedResidual(r, θ, δ)` is r(θ + δ), where θ names the stacked unknowns."""


class Expectation(_ShapePreservingOperator):
    """The expectation over the noise. For a scalar, its shape is 1×1."""


class Covariance(sp.MatrixExpr):
    """The covariance over the noise. For a matrix, it is the covariance of each column."""

    @property
    def shape(self) -> tuple[sp.Expr, sp.Expr]:
        return (get_shape(self.args[0])[0],) * 2


class ShapeDeclaration(sp.Basic):
    """`ShapeDeclaration(X)` states the shape of X."""


class ApproximateEquality(sp.Basic):
    """`ApproximateEquality(x, 0.333333)` is x ≈ 0.333333."""


def create_relation(kind: type, left: sp.Expr, right: sp.Expr) -> sp.Basic:
    """Return the unevaluated relation of type `kind`, whose sides may be matrices."""
    return create_unevaluated(kind, (left, sp.S(right)))


def create_gradient(function: sp.Symbol, unknown: sp.Expr) -> sp.Expr:
    return Partial(function, unknown) if unknown.is_Symbol else Gradient(function, unknown)
