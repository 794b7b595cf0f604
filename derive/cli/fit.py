"""Fit a model to a table in a file."""

import argparse
import math
import re
import warnings
from collections.abc import Callable, Container
from functools import partial
from pathlib import Path
from typing import Any
lazy from dataclasses import replace

from derive.cli import flags
from derive.cli.output import print_diagnostic, show_progress, validate_output_path, write_output
lazy from derive.fitting import GroupFailedWarning
lazy from derive.fitting.analysis import DEFAULT_SEED, Analysis, analyze
lazy from derive.fitting.predictions import Predictions
lazy from numeric.errors import FitError, InputError, Remedy
lazy from numeric.io import read_table
lazy from numeric.report.canvas import MissingFontWarning, render_image
lazy from numeric.typesetting import wrap_paragraphs

PLOT_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".tif", ".tiff")
REPORT_SUFFIXES = (".html", ".htm")
# The reading options that the table of --predict inherits from the fitted file.
INHERITED_FLAGS = ("encoding", "sep", "decimal", "missing", "strip", "date_order", "time_format")

EPILOG = """Each flag for reading the file has a counterpart for the table of --predict,
such as --predict-lines.

examples:
  lsq fit ships.csv "width ~ length" --plot ships.png
  lsq fit assay.csv "rate = vmax conc / (K + conc)" --report assay.html
  lsq fit assay.csv "rate = vmax conc / (K + conc)" --predict new.csv -o predicted.csv"""

# The "=" is outside backticks and brackets, as a column's heading may be "sd (n=3)".
_SIGMA_ENTRY = r"(?s)((?:`[^`]*`|[^`=])+)=([^)\]]*|.*[(\[`].*)"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE MODEL [options]"
    parser.epilog, parser.formatter_class = EPILOG, argparse.RawDescriptionHelpFormatter
    add = parser.add_argument
    add("file", metavar="FILE", help="delimited or aligned text, .xlsx, Parquet, or - for a pipe")
    add("model", metavar="MODEL", help='terms, "y ~ x + z", or an equation, "y = a exp(-k t)"')

    group = parser.add_argument_group("output")
    switch: dict[str, Any] = {"action": "store_true", "default": None}
    add = group.add_mutually_exclusive_group().add_argument
    add("--json", help="print one JSON object, at full precision", **switch)
    add("--latex", help="print the equation and the table as LaTeX", **switch)
    add = group.add_argument
    add("--corr", help="add the correlation matrix of the columns", **switch)
    add("--plot", metavar="FILE", help="draw the fit to a .png, .svg or .pdf file")
    add("--report", metavar="FILE.html", help="write a self-contained report")
    add("--predict", metavar="FILE", help="print CSV of predictions at the points in this table")
    add("-o", "--output", metavar="FILE", help="write to this file instead of standard output")

    add = parser.add_argument_group("fitting").add_argument
    repeatable = partial(add, action="append")
    repeatable("--sigma", metavar="[COL=]EXPR", help='standard deviations: sd, "0.05 y" or N=sN')
    add("--weights", metavar="EXPR", help='weights on the squared residuals: w, "1/y^2"')
    repeatable("--by", metavar="COL", help="fit each group separately; repeat it, or write a,b")
    add("--lam", metavar="VALUE|auto", help="a ridge penalty, for a model with ~")
    repeatable("--start", metavar="k=1", help="a starting value; repeat it, or write k=1,c=0")
    repeatable("--fix", metavar="c=0", help="hold a parameter at a value")
    repeatable("--bound", metavar="k=0:", help="LOWER:UPPER, where either may be omitted")
    add("--test-size", metavar="0.3", help="hold out this fraction, or number, of the rows")
    add("--seed", metavar="N", type=int, help="selects the held-out rows (default 42)")

    flags.add_reading_flags(parser, "reading the file")
    for keyword, settings in flags.READING_FLAGS.items():
        flag = flags.format_flag_name(f"predict_{keyword}")
        hidden: dict[str, Any] = settings | {"help": argparse.SUPPRESS}
        parser.add_argument(flag, **hidden)


def run_command(arguments: argparse.Namespace) -> int:
    """Produce every output before writing any, so that an error leaves no partial results."""
    _validate_outputs(arguments)
    with show_progress("Reading and fitting"):
        analysis = _run_analysis(arguments)
        predictions = None if arguments.predict is None else _predict_points(analysis, arguments)
        files, font_messages = _render_figures(analysis, arguments)
        text, messages = _render_text(analysis, predictions, arguments)
    for path, content in files.items():
        write_output(content, path)
    for message in filter(None, [*font_messages, *messages]):
        print_diagnostic(message)
    write_output(text, arguments.output)
    return 0


def _validate_outputs(arguments: argparse.Namespace) -> None:
    paths = [p for p in (arguments.plot, arguments.report, arguments.output) if p is not None]
    for path in paths:
        validate_output_path(path, filter(None, [arguments.file, arguments.predict]))
    if len({Path(path).resolve() for path in paths}) < len(paths):
        raise InputError("Two outputs would be written to one file. Give each its own name.")
    for keyword, suffixes in {"plot": PLOT_SUFFIXES, "report": REPORT_SUFFIXES}.items():
        path = getattr(arguments, keyword)
        if path is not None and Path(path).suffix.lower() not in suffixes:
            remedy = Remedy({keyword: str(Path(path).with_suffix(suffixes[0]))}, "write this file")
            reason = f"--{keyword} takes a name that ends in {', '.join(suffixes)}; got {path!r}."
            raise InputError(reason, remedies=[remedy])
    if arguments.predict is not None and arguments.latex:
        raise InputError("--latex and --predict both print. Run the command once for each.")


def _run_analysis(arguments: argparse.Namespace) -> Analysis:
    options = _parse_fit_options(arguments)
    table = read_table(arguments.file, **flags.parse_reading_options(arguments))
    options |= _parse_column_options(arguments, table)
    # Every output format lists the failed groups.
    with warnings.catch_warnings(action="ignore", category=GroupFailedWarning):
        analysis = analyze(arguments.model, table, **options)
    return replace(analysis, format_options=flags.format_flags)


def _predict_points(analysis: Analysis, arguments: argparse.Namespace) -> Predictions:
    path = arguments.predict
    options = flags.parse_reading_options(arguments, "predict_")
    if path == arguments.file and not options:
        return analysis.predict(analysis.dataset)
    if path != "-" and not Path(path).expanduser().exists():
        raise InputError(
            f"--predict reads the new points from {path}, which does not exist.",
            remedies=[Remedy({"predict": arguments.file, "output": path}, "write fitted values")],
        )
    fitted_options = flags.parse_reading_options(arguments)
    inherited = {k: v for k, v in fitted_options.items() if k in INHERITED_FLAGS}
    try:
        return analysis.predict(read_table(path, **inherited | options))
    except FitError as error:
        # Without the prefix, a remedy would apply to the fitted file.
        remedies = [
            Remedy({f"predict_{keyword}": value for keyword, value in keywords.items()}, meaning)
            for keywords, meaning in error.remedies
            if keywords.keys() <= flags.READING_FLAGS.keys()
        ]
        raise InputError(f"--predict {path}: {error.reason}", remedies=remedies) from None


def _render_text(
    analysis: Analysis, predictions: Predictions | None, arguments: argparse.Namespace
) -> tuple[str, list[str]]:
    """Return the text for standard output, which has one format, and the messages for stderr."""
    if arguments.json:
        return analysis.to_json(predictions), [wrap_paragraphs(analysis.describe_failures())]
    if arguments.latex:
        return analysis.latex(), [wrap_paragraphs(analysis.notes)]
    if predictions:
        return predictions.to_csv(), [f"{analysis}\n", wrap_paragraphs(predictions.notes)]
    return f"{analysis}\n", []


def _render_figures(
    analysis: Analysis, arguments: argparse.Namespace
) -> tuple[dict[str, str | bytes], list[str]]:
    """Return the contents of --plot and --report by path, and the warnings that drawing issued."""
    files: dict[str, str | bytes] = {}
    if not (arguments.plot or arguments.report):
        return files, []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MissingFontWarning)
        figure = analysis.plot()
        if arguments.plot:
            files[arguments.plot] = render_image(figure, Path(arguments.plot).suffix[1:].lower())
        if arguments.report:
            command = _format_command(arguments)
            files[arguments.report] = analysis.html(figure=figure, command=command)
    return files, list(dict.fromkeys(wrap_paragraphs([str(w.message)], "") for w in caught))


def _format_command(arguments: argparse.Namespace) -> str:
    """Return the command that reproduces this run, with the seed made explicit."""
    options: dict[str, Any] = vars(arguments) | {"run_command": None}
    if arguments.test_size is not None and arguments.seed is None:
        options["seed"] = DEFAULT_SEED
    file, model = (flags.quote_argument(options.pop(name)) for name in ("file", "model"))
    return f"lsq fit {file} {model} {flags.format_flags(options)}"


def _parse_fit_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the keywords that do not depend on the table."""
    lam = arguments.lam
    options = {
        "start": _parse_pairs(arguments.start, "--start", "k=1", _parse_number),
        "fixed": _parse_pairs(arguments.fix, "--fix", "c=0", _parse_number),
        "bounds": _parse_pairs(arguments.bound, "--bound", "k=0:", _parse_bounds),
        "weights": arguments.weights,
        "lam": lam if lam in (None, "auto") else _parse_number(lam, "--lam", " or auto"),
        "test_size": _parse_test_size(arguments),
        "seed": arguments.seed,
        "correlation": arguments.corr,
    }
    return {keyword: value for keyword, value in options.items() if value not in (None, {})}


def _parse_column_options(arguments: argparse.Namespace, columns: Container[str]) -> dict[str, Any]:
    """Return `by` and `sigma`. A value that is the name of one of `columns` is never split."""
    by = [
        name
        for text in arguments.by or ()
        for name in ([text] if text in columns else flags.split_names(text) or [text])
    ]
    # A later --sigma replaces a bare one, so that a remedy can be appended to the command.
    sigma: str | dict[str, str] | None = None
    for text in arguments.sigma or ():
        if text not in columns and (entry := re.fullmatch(_SIGMA_ENTRY, text)):
            sigma = sigma if isinstance(sigma, dict) else {}
            sigma[entry[1].strip()] = entry[2].strip()
        elif isinstance(sigma, dict):
            raise InputError(f"After --sigma COL=EXPR, each --sigma needs a column; got {text!r}.")
        else:
            sigma = text
    return {"by": list(dict.fromkeys(by)) or None, "sigma": sigma}


def _parse_test_size(arguments: argparse.Namespace) -> float | None:
    if (text := arguments.test_size) is None:
        if arguments.seed is not None:
            remedy = Remedy({"test_size": 0.3}, "hold out 30% of the rows")
            raise InputError("--seed requires --test-size.", remedies=[remedy])
        return None
    size = _parse_number(text, "--test-size")
    if not (0 < size < 1 or (1 <= size < math.inf and text.isdecimal())):
        raise InputError(f"--test-size takes a fraction between 0 and 1, or a count; got {text!r}.")
    return size if size < 1 else int(size)


def _parse_pairs[T](
    texts: list[str] | None, flag: str, example: str, parse_value: Callable[[str, str], T]
) -> dict[str, T]:
    pairs: dict[str, T] = {}
    for text in texts or ():
        # A single name may contain a comma, as in "site[Rome, Italy]=0".
        for item in text.split(",") if text.count("=") > 1 else [text]:
            name, _, value = (part.strip() for part in item.rpartition("="))
            if not name:
                raise InputError(f"{text!r} names no parameter. The form is {flag} {example}.")
            if name in pairs:
                raise InputError(f"{flag} names {name!r} twice. Remove one of them.")
            pairs[name] = parse_value(value, flag)
    return pairs


def _parse_number(text: str, flag: str, alternative: str = "") -> float:
    try:
        value = float(text.replace("−", "-"))
    except ValueError:
        value = math.nan
    if math.isnan(value):
        raise InputError(f"{flag} takes a number such as 0.5{alternative}; got {text!r}.")
    return value


def _parse_bounds(text: str, flag: str) -> tuple[float | None, ...]:
    if text.count(":") != 1:
        raise InputError(f"{flag} takes LOWER:UPPER, as in k=0:5, k=0: or k=:5; got {text!r}.")
    return tuple(_parse_number(end, flag) if end.strip() else None for end in text.split(":"))
