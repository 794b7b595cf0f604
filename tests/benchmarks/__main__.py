"""Run the benchmarks: all of them, or those named, as in `python -m tests.benchmarks linear`."""

import importlib
import sys
from pathlib import Path

from tests.benchmarks.harness import HEADER

available = [path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")]
for name in sys.argv[1:] or sorted(available):
    module = importlib.import_module(f"tests.benchmarks.bench_{name}")
    print(f"\n### {module.__doc__.splitlines()[0].rstrip('.')}\n\n{HEADER}")
    module.run_benchmarks()
