"""Derivation time. No other tool derives these, so the baseline is the import of SymPy."""

import sys
from functools import partial
from pathlib import Path

import derive
from tests.benchmarks.harness import Process, compare_timings
from tests.derive.problems import NONLINEAR, TEXTS, UNUSUAL

LSQ = Path(sys.executable).with_name("lsq")
SYMPY = {"import sympy": Process(sys.executable, "-c", "import sympy")}


def is_derivation_output(output, _):
    return "Solve" in str(output) or "def solve" in str(output)


def build_scalar_model(count):
    terms = " + ".join(f"a_{k} x{k}" for k in range(count))
    return f"y = {terms} over {', '.join(f'a_{k}' for k in range(count))}"


def run_benchmarks():
    add_row = partial(compare_timings, peers=SYMPY, agree=is_derivation_output)
    add_row("`lsq derive ridge`", Process(LSQ, "derive", "ridge"), target=0.5)
    add_row("`lsq code ridge`", Process(LSQ, "code", "ridge"))
    add_row("`lsq derive`, a peak", Process(LSQ, "derive", NONLINEAR[1]))
    add_row("`lsq --help`", Process(LSQ, "--help"), agree=lambda output, _: "usage" in output)

    for name, texts in {"reference cases": TEXTS, "unusual objectives": UNUSUAL}.items():
        commands = [Process(LSQ, "derive", text) for text in texts]
        add_row(
            f"`lsq derive`, slowest of {len(texts)} {name}",
            max(commands, key=Process.measure_seconds),
        )

    add_row("`minimize`, ridge", lambda: str(derive.minimize("ridge")))
    tenth = add_row(
        "`minimize`, 2 scalar unknowns", lambda: str(derive.minimize(build_scalar_model(2)))
    )
    add_row(
        "`minimize`, 20 scalar unknowns",
        lambda: str(derive.minimize(build_scalar_model(20))),
        tenth=tenth,
    )
