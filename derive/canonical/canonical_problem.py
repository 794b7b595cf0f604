"""The canonical form of a problem, which the derivation and the code generator both read."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import sympy as sp

from derive.canonical.expansion import sum_traces
from derive.canonical.monomials import SCALAR
from derive.canonical.polynomials import Polynomial, Term
from derive.semantics.problem import ProblemDefinition


class ProblemClass(Enum):
    """Selects the derivation and the solver."""

    QUADRATIC = auto()
    """Affine residuals, a polynomial penalty and affine equalities."""
    NONLINEAR_LEAST_SQUARES = auto()
    """Squared nonlinear residuals in scalar unknowns, with no penalty and no constraint."""
    GENERAL = auto()
    """Any other form. `minimize` refuses it."""


@dataclass(frozen=True)
class AffineLossTerm:
    """scale · tr(residualᵀ · weight · residual · right_weight), for a `residual` of degree one.

    The weights have coefficient 1 and need not be symmetric. A vector's `right_weight` is 1.
    """

    scale: Term
    weight: Term
    right_weight: Term
    residual: Polynomial

    @property
    def T(self) -> AffineLossTerm:
        """The term of equal value whose residual is transposed."""
        return AffineLossTerm(self.scale, self.right_weight.T, self.weight.T, self.residual.T)

    def expand_product(self, left: Polynomial, right: Polynomial) -> Polynomial:
        """Return the expansion of scale · tr(leftᵀ · weight · right · right_weight)."""
        return sum_traces(left.T * self.weight * right * self.right_weight) * self.scale


@dataclass(frozen=True)
class NonlinearLossTerm:
    """scale · Σ weight · residual² over `row_count` rows; one square if `row_count` is None.

    `weight` and `residual` are scalar expressions in the problem's `row_index`.
    """

    scale: sp.Expr
    weight: sp.Expr
    residual: sp.Expr
    row_count: sp.Expr | None


type LossTerm = AffineLossTerm | NonlinearLossTerm
type Penalty = Polynomial | sp.Expr
"""A part of the objective that is no loss of a residual. A `Polynomial` has degree 1 or 2."""
type Constraint = Polynomial | sp.Expr
"""The left side minus the right side. It is a `Polynomial` if it is affine."""


@dataclass(frozen=True)
class CanonicalProblem:
    """Up to a constant, the objective of `problem` is the sum of `loss_terms` and `penalties`.

    Residuals stay factored: expanding their squares would square the condition number.
    `constant_terms` lists that constant only beside nonlinear loss terms.
    """

    problem: ProblemDefinition
    row_index: sp.Symbol
    loss_terms: tuple[LossTerm, ...]
    penalties: tuple[Penalty, ...]
    equalities: tuple[Constraint, ...]
    constant_terms: tuple[sp.Expr, ...] = ()

    @cached_property
    def problem_class(self) -> ProblemClass:
        parts = (*self.loss_terms, *self.penalties, *self.equalities)
        if all(isinstance(part, AffineLossTerm | Polynomial) for part in parts):
            return ProblemClass.QUADRATIC
        if self.penalties or self.equalities:
            return ProblemClass.GENERAL
        return ProblemClass.NONLINEAR_LEAST_SQUARES

    @property
    def affine_terms(self) -> tuple[AffineLossTerm, ...]:
        return tuple(term for term in self.loss_terms if isinstance(term, AffineLossTerm))

    @property
    def nonlinear_terms(self) -> tuple[NonlinearLossTerm, ...]:
        return tuple(term for term in self.loss_terms if isinstance(term, NonlinearLossTerm))

    @property
    def polynomial_penalty(self) -> Polynomial:
        return Polynomial.from_sum((p for p in self.penalties if isinstance(p, Polynomial)), SCALAR)

    @property
    def affine_equalities(self) -> tuple[Polynomial, ...]:
        return tuple(item for item in self.equalities if isinstance(item, Polynomial))
