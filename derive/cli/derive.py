"""Derive a problem's minimiser, step by step."""

import argparse
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any
lazy import json

lazy import numpy as np

from derive.cli import flags
from derive.cli.output import print_diagnostic, show_progress, write_output
from derive.errors import DataError
lazy from derive.derivation import minimize
lazy from derive.printing.views import DocumentViews
lazy from derive.semantics.problem import Variable
lazy from derive.syntax.names import canonicalize_name
lazy from numeric.data.arrays import Array
lazy from numeric.errors import InputError, Remedy
lazy from numeric.io import Table, read_table

_SUFFIXES = {"text": ".txt", "latex": ".tex", "markdown": ".md", "html": ".html", "pdf": ".pdf"}
_SET_METAVARS = {"scalar": "NUMBER", "vector": "COLUMN", "matrix": "COLUMN,COLUMN"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_problem_argument(parser)
    add = parser.add_argument
    add("--format", choices=("text", "latex", "markdown"), help="printed LaTeX is a fragment")
    add("-o", "--output", metavar="FILE", help="write a document: .tex, .md, .html, .pdf or .txt")
    add("--data", metavar="FILE", help="evaluate the steps on a table or a JSON object")
    set_help = "with --data: a number (lam=1/2), or a table's columns (y=width, X=a,b)"
    add("--set", action="append", metavar="NAME=VALUE", help=set_help)
    flags.add_reading_flags(parser, "reading the table of --data")


def run_command(arguments: argparse.Namespace) -> int:
    output_format = _select_format(arguments.format, arguments.output)
    if arguments.set and not arguments.data:
        raise InputError("--set requires --data FILE.")
    with show_progress("Deriving"):
        derivation = minimize(arguments.problem)
        views: DocumentViews = derivation
        if arguments.data:
            views = derivation.example(**_read_data(arguments, derivation.problem.data))
        renderers: dict[str, Callable[[], str | bytes]] = {
            "text": lambda: f"{views}\n",
            "latex": lambda: views.latex(document=bool(arguments.output)),
            "markdown": views.markdown,
            "html": lambda: views.html(document=True),
            "pdf": views.pdf,
        }
        content = renderers[output_format]()
    write_output(content, arguments.output, filter(None, [arguments.data]))
    return 0


def _select_format(requested: str | None, output: str | None) -> str:
    if not output:
        return requested or "text"
    suffix = Path(output).suffix.lower()
    implied = next((name for name in _SUFFIXES if _SUFFIXES[name] == suffix), requested)
    if implied and (requested in (None, implied) or (requested, implied) == ("latex", "pdf")):
        return implied
    remedies = [
        Remedy({"output": output.removesuffix(Path(output).suffix) + _SUFFIXES[name]}, name)
        for name in ([requested] if requested else _SUFFIXES)
    ]
    reason = f"--format {requested} does not match" if requested else "No format has the suffix of"
    raise InputError(f"{reason} {output}.", remedies=remedies)


def _read_data(arguments: argparse.Namespace, variables: Sequence[Variable]) -> dict[str, Any]:
    """Return the values of --data and --set, keyed by the problem's names."""
    pairs = (text.partition("=") for text in arguments.set or ())
    settings = {canonicalize_name(name.strip()): value for name, _, value in pairs}
    by_name = {variable.name: variable for variable in variables}
    if invalid := [name for name in settings if name not in by_name or not settings[name]]:
        names = ", ".join(by_name)
        raise DataError(f"--set takes NAME=VALUE for one of {names}; got {invalid[0]!r}.")
    options = flags.parse_reading_options(arguments)
    if Path(arguments.data).suffix.lower() == ".json":
        return _read_json(arguments.data, options.get("encoding", "utf-8")) | settings
    table = read_table(arguments.data, **options)
    columns = _match_columns(table, variables, settings)
    data = {name: _extract_values(table, by_name[name], names) for name, names in columns.items()}
    matches = (
        f"{name} is {', '.join(names)}" for name, names in columns.items() if names != [name]
    )
    for note in (*table.notes, *matches):
        print_diagnostic(note)
    return settings | data


def _read_json(path: str, encoding: str) -> dict[str, Any]:
    try:
        data = json.loads(Path(path).read_text(encoding).removeprefix("\ufeff"), parse_float=str)
    except (ValueError, LookupError, RecursionError) as error:
        raise DataError(f"{path} cannot be read as JSON in {encoding}: {error}.") from None
    if not isinstance(data, dict):
        raise DataError(f'{path} must hold one object, such as {{"x": [1, 2], "y": [3, 5]}}.')
    return {canonicalize_name(name): value for name, value in data.items()}


def _match_columns(
    table: Table, variables: Sequence[Variable], settings: Mapping[str, str]
) -> dict[str, list[str]]:
    """Match by `settings`, then by name. A sole matrix takes the remaining numeric columns."""
    by_canonical_name = {canonicalize_name(name): name for name in table}
    columns, unmatched = {}, []
    for variable in variables:
        setting = settings.get(variable.name)
        if setting and variable.kind != "scalar":
            names = [setting] if setting in table else flags.split_names(setting)
            columns[variable.name] = [table.find_column_name(name.strip()) for name in names]
        elif not setting and variable.name in by_canonical_name:
            columns[variable.name] = [by_canonical_name[variable.name]]
        elif not setting:
            unmatched.append(variable)
    used = {name for names in columns.values() for name in names}
    unused = [name for name, kind in table.kinds.items() if kind == "number" and name not in used]
    if unused and [variable.kind for variable in unmatched] == ["matrix"]:
        return columns | {unmatched[0].name: unused}
    if unmatched:
        template = flags.format_flags({"set": {v.name: _SET_METAVARS[v.kind] for v in unmatched}})
        raise DataError(f"The table has the columns {', '.join(table)}. Add {template}.")
    return columns


def _extract_values(table: Table, variable: Variable, names: list[str]) -> Array | float:
    if non_numeric := [name for name in names if table.kinds[name] != "number"]:
        raise DataError(f"Column {non_numeric[0]!r} is not numeric.")
    block = np.column_stack([table[name] for name in names])
    if variable.kind == "scalar":
        if len(distinct := set(block[~np.isnan(block)])) != 1:
            raise DataError(
                f"{variable.name} is a scalar, but its column has {len(distinct)} distinct values. "
                f"Add --set {variable.name}=NUMBER."
            )
        return float(distinct.pop())
    if (rows := np.flatnonzero(np.isnan(block).any(axis=1))).size:
        raise DataError(f"A value of {variable.name} is missing at {table.place(int(rows[0]))}.")
    return block[:, 0] if "diagonal" in variable.traits and len(names) == 1 else block
