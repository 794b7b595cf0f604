"""Any text gives a derivation or a ProblemError, and a parsed problem round-trips as source."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import derive
from derive.printing.source import format_problem_source
from derive.semantics.problem_builder import read_problem
from derive.syntax.lexer import tokenize
from tests.derive.problems import NONLINEAR, TEXTS, UNUSUAL

SEED_TEXTS = [*TEXTS, *UNUSUAL, *NONLINEAR]
LEXEMES = sorted({token.span.source_text for text in SEED_TEXTS for token in tokenize(text)})


@st.composite
def generate_mutated_problem(draw):
    """Return a valid problem with up to three tokens deleted, inserted or replaced."""
    lexemes = [token.span.source_text for token in tokenize(draw(st.sampled_from(SEED_TEXTS)))]
    for _ in range(draw(st.integers(1, 3))):
        index = draw(st.integers(0, len(lexemes) - 1))
        lexemes[index : index + draw(st.integers(0, 1))] = [draw(st.sampled_from(LEXEMES))]
    return " ".join(lexemes).replace(" (", "(")


def assert_round_trip_or_problem_error(text):
    try:
        problem = read_problem(text)
    except derive.ProblemError:
        return
    assert read_problem(format_problem_source(problem)) == problem
    with suppress(derive.ProblemError):
        assert derive.minimize(text).steps


@settings(max_examples=250)
@given(generate_mutated_problem())
def test_mutated_problem_round_trips_or_raises(text):
    assert_round_trip_or_problem_error(text)


@settings(max_examples=200)
@given(st.text(max_size=30) | st.lists(st.sampled_from(LEXEMES), max_size=12).map(" ".join))
def test_arbitrary_text_round_trips_or_raises(text):
    assert_round_trip_or_problem_error(f"{text} over b")


EXPLICIT_PRODUCTS = [
    "||b||^2 / 2 * v + 1/2 * sigma^2 b'b over b",
    "`min` * b^2 + b^(t) * v over b",
    "E * ||b||^2 over b",
]


@pytest.mark.parametrize("text", [*SEED_TEXTS, *EXPLICIT_PRODUCTS, *derive.CATALOGUE])
def test_source_round_trip(text):
    problem = read_problem(text)
    assert read_problem(format_problem_source(problem)) == problem
