"""A sample of the mutation study."""

import pytest

from tests.benchmarks.digits_mutations import run_study


@pytest.mark.parametrize("name", ["ridge-intercept", "gls"])
def test_each_mutation_that_changes_the_result_is_detected(name):
    formulas, functions, missed = run_study(name, count=6)
    assert not missed
    assert formulas["caught"]
    assert functions["caught"]
    assert not formulas["flagged"]
