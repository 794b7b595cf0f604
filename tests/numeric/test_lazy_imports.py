import subprocess
import sys

import numeric


def test_a_fit_with_its_standard_errors_imports_no_library_but_numpy():
    code = (
        "import numeric, sys; numeric.fit_simple([1, 2, 3], [2, 4, 7]).stderr; print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    )
    heavy = {"derive", "sympy", "scipy", "matplotlib", "pandas", "pyarrow", "sklearn", "dask"}
    assert not heavy & set(loaded.stdout.split())


def test_every_public_name_resolves():
    assert [getattr(numeric, name).__name__ for name in numeric.__all__] == numeric.__all__
