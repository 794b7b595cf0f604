"""Statistics treat every response as random, and never a prior mean."""

import pytest

from derive.calculus.steps import Validity
from derive.expressions.operators import Expectation
from tests.derive.problems import derived

POOLED_MEAN = "sum_i (y_i - a)^2 + sum_j (z_j - a)^2 over a"


def get_responses(text):
    statements = [item for step in derived(text).steps for item in step.statements]
    hypotheses = [item.relation for item in statements if item.validity is Validity.BY_HYPOTHESIS]
    return [mean.args[0].name for item in hypotheses for mean in item.atoms(Expectation)]


@pytest.mark.parametrize(
    ("text", "covariance"),
    [
        (POOLED_MEAN, "Var(a) = σ²/(n + p)"),
        ("||y - a 1||^2 + ||z - a 1||^2 over a where a: scalar", "Var(a) = σ²/(n + p)"),
        (
            "sum_i w_i (y_i - a)^2 + sum_j v_j (z_j - a)^2 over a where w > 0, v > 0",
            "Var(a) = σ²/(Σᵢ wᵢ + Σⱼ vⱼ)",
        ),
        ("||X b - y||^2 + ||Z b - z||^2 over b", "Cov(b) = σ²(XᵀX + ZᵀZ)⁻¹"),
        ("||X b - y||^2 + (u' b - z)^2 over b", "Cov(b) = σ²(XᵀX + uuᵀ)⁻¹"),
        (
            "(y - H x)' inv(R) (y - H x) + (z - G x)' inv(S) (z - G x) over x where R: spd, S: spd",
            "Cov(x) = σ²(HᵀR⁻¹H + GᵀS⁻¹G)⁻¹",
        ),
    ],
)
def test_pooled_estimator_is_unbiased(text, covariance):
    assert get_responses(text) == ["y", "z"]
    assert derived(text).steps[-1].reason.endswith("It is unbiased.")
    assert covariance in str(derived(text))


@pytest.mark.parametrize(
    "text",
    [
        "(b - b_0)' inv(P) (b - b_0) + (y - x' b)^2 over b where P: spd",
        "(b - m)' inv(P) (b - m) + (y - x' b)^2 / s^2 over b where P: spd",
        "(x - m)^2/P + (y - h x)^2/R over x where P > 0, R > 0",
        "(a - m)^2/t + sum_i (y_i - a)^2 over a where t > 0",
        "||L (b - m)||^2 + ||X b - y||^2 over b",
        "alpha ||w - m||^2 + beta ||y - X w||^2 over w where alpha > 0, beta > 0",
        "||b - b0||^2 + ||y - c 1 - X b||^2 over b, c",
        "||X b - y||^2 + lam ||b - z||^2 over b where lam > 0",
        "lam ||D z||^2 + ||z - y||^2 over z where lam > 0",
    ],
)
def test_prior_mean_is_not_a_response(text):
    assert get_responses(text) == ["y"]
    assert derived(text).steps[-1].reason.endswith("The other terms bias it.")


@pytest.mark.parametrize(
    "text",
    [
        "||b - m||^2 + ||X b - log(y)||^2 over b",
        "||X b - y||^2 + ||Z b - log(z)||^2 over b",
        "||X b - y||^2 + ||Z b - y||^2 over b",
        "||x - y||^2 + ||A x - z||^2 over x",
        "||b - m||^2 + ||y - c 1 - X b||^2 over b, c",
        "(a - u)^2 + sum_i (y_i - a t_i)^2 over a",
        "||x - y||^2/s^2 + ||A x - z||^2/t^2 over x",
        "(x - y_1)' inv(R) (x - y_1) + (y_2 - H x)' inv(S) (y_2 - H x) over x where R: spd, S: spd",
        "lam ||L b - d||^2 + ||X b - y||^2 over b where lam > 0",
        "||z - y||^2 + lam ||L z - d||^2 over z where lam > 0",
        "||b - b0||^2 + lam ||L b||^2 over b where lam > 0",
        "||b - m||^2 over b subject to C b = d",
        "(x - m)^2/P + (z - x)^2/R over x where P > 0, R > 0",
        "w' S w + lam (mu' w - r)^2 over w where S: spd, lam > 0",
        "sum_i (x_i - mu)' (x_i - mu) + (mu - m)' inv(P) (mu - m) over mu where X: n x p, P: spd",
    ],
)
def test_ambiguous_response_omits_statistics(text):
    assert get_responses(text) == []
    assert "E[" not in str(derived(text))


def test_worked_example_evaluates_pooled_variance():
    example = derived(POOLED_MEAN).example(y=[1, 2], z=[3, 4, 5])
    assert example.solution == {"a": 3}
    assert "Var(a) = σ²/(n + p) = σ²/5" in str(example)


def test_sums_over_different_ranges_keep_their_indices():
    text = str(derived(POOLED_MEAN))
    assert "a = (Σᵢ yᵢ + Σⱼ zⱼ)/(n + p)" in text
    assert "zᵢ" not in text
