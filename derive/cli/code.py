"""Generate a standalone NumPy solver for a problem."""

import argparse

from derive.cli.flags import add_problem_argument
from derive.cli.output import show_progress, write_output
lazy from derive.derivation import minimize


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_problem_argument(parser)
    parser.add_argument("-o", "--output", metavar="FILE.py", help="write the module to this file")
    parser.add_argument("--name", default="solve", help="the function's name (solve)")


def run_command(arguments: argparse.Namespace) -> int:
    with show_progress("Deriving"):
        source = minimize(arguments.problem).code(arguments.name)
    write_output(source, arguments.output)
    return 0
