"""Step verification detects a faulty rule before the derivation is returned."""

from dataclasses import replace

import pytest

import derive
from derive.calculus.rules import (
    centring,
    estimator_moments,
    expansion,
    gauss_newton,
    push_through,
    quadratic_gradient,
)
from derive.canonical.monomials import Atom
from derive.canonical.polynomials import Polynomial, Term
from derive.errors import StepCheckError
from derive.expressions.scalars import negate

DECAY = "y = a exp(-k t) + c over a, k, c"


def scale_term(term):
    return term * Term(2)


MUTATIONS = [
    (quadratic_gradient, "iter_cofactors", "ridge", lambda terms: list(terms)[:1], "Differentiate"),
    (expansion, "_rewrite_norms", "ols", negate, "inner product"),
    (centring, "_define_mean", "ols-intercept", scale_term, "Solve the equation of c"),
    (Polynomial, "move_positive_first", "ridge", lambda form: -form, "gradient to zero"),
    (push_through, "invert_matrix", "kalman-update", scale_term, "push-through"),
    (estimator_moments, "_add_noise_model", "weighted", scale_term, "covariance"),
    (gauss_newton, "differentiate_residual", DECAY, negate, "Differentiate"),
]


@pytest.mark.parametrize(("owner", "name", "problem", "mutate", "reason"), MUTATIONS)
def test_mutated_rule_raises_step_check_error(owner, name, problem, mutate, reason, monkeypatch):
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: mutate(original(*args, **kwargs)))
    with pytest.raises(StepCheckError, match=reason):
        derive.minimize(problem)


def test_false_symmetry_raises_step_check_error(monkeypatch):
    def transpose_unless_square(atom):
        is_square = atom.shape[0] == atom.shape[1]
        return atom if is_square else replace(atom, transposed=not atom.transposed)

    monkeypatch.setattr(Atom, "T", property(transpose_unless_square))
    with pytest.raises(StepCheckError, match="Differentiate"):
        derive.minimize("x' A x - 2 b' x over x")
