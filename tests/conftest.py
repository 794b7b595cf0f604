"""Settings and fixtures that the whole suite shares."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

SHARED = Path(__file__).resolve().parents[2] / "shared"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--refresh-golden", action="store_true", help="rewrite tests/golden/")


@pytest.fixture(scope="session")
def shared_data():
    """The directory of public reference data, which the repository does not carry."""
    if not (SHARED / "data").is_dir():
        reason = "the reference data are not in ../shared/data"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return SHARED / "data"


@pytest.fixture
def golden(request):
    """Compare text with its file in tests/golden/."""

    def assert_matches_golden(name, text):
        path = Path(__file__).parent / "golden" / name
        if request.config.getoption("--refresh-golden"):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        assert text == path.read_text(encoding="utf-8"), "to accept it, pass --refresh-golden"

    return assert_matches_golden
