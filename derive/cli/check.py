"""Check a formula or a solver against a problem's exact minimiser."""

import argparse
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
lazy import runpy

from derive.cli.flags import add_problem_argument
from derive.cli.output import show_progress, write_output
lazy from derive.semantics.problem_builder import read_problem
lazy from derive.verify import check
lazy from numeric.errors import InputError, Remedy

EXIT_CHECK_FAILED = 1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_problem_argument(parser)
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--formula", metavar="TEXT", help="such as \"inv(X'X) X'y\"")
    add("--solver", metavar="FILE.py:FUNCTION", help="the file is executed, as by an import")
    add = parser.add_argument
    add("--of", choices=("solution", "gradient"), default="solution", help="what the claim gives")
    add("--rtol", type=float, default=1e-6, help="a solver's tolerance (1e-6)")
    add("--no-stability", dest="stability", action="store_false", help="skip ill-conditioned data")


def run_command(arguments: argparse.Namespace) -> int:
    problem = read_problem(arguments.problem)
    # Whatever the solver prints must not mix with the verdict.
    with show_progress("Checking"), redirect_stdout(sys.stderr):
        claim = arguments.formula if arguments.solver is None else _load_solver(arguments.solver)
        verdict = check(
            problem, claim, of=arguments.of, rtol=arguments.rtol, stability=arguments.stability
        )
    write_output(f"{verdict}\n")
    return 0 if verdict else EXIT_CHECK_FAILED


def _load_solver(reference: str) -> Callable[..., object]:
    """Load the function that `reference`, FILE.py:FUNCTION, names."""
    file, _, name = reference.rpartition(":")
    if not file or not name.isidentifier():
        file, name = reference.rstrip(":"), ""
    path = Path(file)
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {file}. --solver takes FILE.py:FUNCTION.")
    sys.path.insert(0, str(path.resolve().parent))  # Sibling modules import as for a script.
    try:
        namespace = runpy.run_path(file)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{file} could not be loaded: {type(error).__name__}: {error}\nIt must be importable. "
            'Move its script code under `if __name__ == "__main__":`.'
        ) from None
    function: Callable[..., object] | None = namespace.get(name)
    if callable(function):
        return function
    remedies = [
        Remedy({"solver": f"{file}:{key}"}, f"check {key}")
        for key, item in namespace.items()
        if callable(item) and getattr(item, "__module__", None) == namespace["__name__"]
    ]
    reason = f"{file} has no function {name!r}." if name else "--solver takes FILE.py:FUNCTION."
    raise InputError(reason + f" {file} defines no function." * (not remedies), remedies=remedies)
