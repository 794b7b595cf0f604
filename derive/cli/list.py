"""List the well-known problems that can be given by name."""

import argparse
lazy import textwrap

from derive.cli.output import write_output
lazy from derive.semantics.catalog import CATALOGUE


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """This command has no arguments."""


def run_command(arguments: argparse.Namespace) -> int:
    indent = " " * (max(map(len, CATALOGUE)) + 2)
    for name, (description, text) in CATALOGUE.items():
        problem = textwrap.fill(text, 80, initial_indent=indent, subsequent_indent=indent)
        write_output(f"{name:{len(indent)}}{description}\n{problem}\n")
    return 0
