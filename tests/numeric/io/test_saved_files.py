"""Each sample file gives its reference fit, directly or through one remedy."""

import json
from pathlib import Path

import pytest

import derive
from numeric.io import TableError, read_table

DIRECTORY = Path(__file__).parents[2] / "saved"
CASES = [
    case
    for case in json.loads((DIRECTORY / "files.json").read_text())
    if len(case["arguments"]) == 1  # the others test fit options
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_sample_file_gives_reference_fit(case):
    def fit_file(options):
        table = read_table(DIRECTORY / case["file"], **options)
        return list(derive.fit(case["arguments"][0], table).params)

    try:
        results = [fit_file({})]
    except TableError as error:
        assert case["ambiguous"]
        results = [fit_file(remedy.options) for remedy in error.remedies]
    assert pytest.approx(case["params"], rel=1e-7) in results
