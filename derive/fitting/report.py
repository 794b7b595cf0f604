"""The fits to a table as a figure, and as an HTML report that derives their estimator."""

import re
from collections.abc import Collection
from fractions import Fraction
from importlib.metadata import version
from typing import cast

from matplotlib.figure import Figure

from derive.errors import ProblemError
from derive.fitting.result import TableModel
from derive.fitting.table_fits import GroupResult, TableFits
from derive.functions import FUNCTION_SPELLINGS
from derive.semantics.model_binding import BoundEquation, ColumnReference, collect_columns
from derive.syntax import tree
from derive.syntax.names import canonicalize_name
from numeric.data.validation import join_names
from numeric.fit import Fit
from numeric.io.datasets import FileDataset
from numeric.notes import SkippedLinesNote
from numeric.report.page import embed_figure, format_diagnostics, format_page
from numeric.report.plots import plot_fit, plot_groups
from numeric.report.summaries import format_html_results, tabulate_groups
from numeric.typesetting import escape_html, format_html_paragraph, format_html_table
lazy from derive.derivation import Derivation
lazy from derive.semantics.problem import ProblemDefinition, allocate_name
lazy from derive.semantics.problem_builder import read_problem, read_statement

MAX_LISTED_ROWS = 50
MAX_LISTED_COLUMNS = 7
MAX_DETAILED_GROUPS = 12


def plot_table_fits(fits: TableFits) -> Figure:
    tests = {
        label: (result.holdout.points, result.holdout.observed)
        for label, result in fits.results.items()
        if result.holdout
    }
    if fits.by:
        return plot_groups(fits.fits, tests)
    return plot_fit(fits.first.fit, test=tests.get(""))


def format_report(fits: TableFits, figure: Figure, command: str) -> str:
    plot = embed_figure(figure, "The data and the fitted model, over the residuals")
    sections = {"Model and data": format_html_paragraph(fits.describe_inputs())}
    derivation = _format_derivation(fits.first.fit)
    if fits.by:
        table = format_html_table(tabulate_groups(fits.by_label, fits.fits, fits.test_scores))
        remarks = fits.list_remarks() + fits.describe_failures()
        if len(fits.results) > MAX_DETAILED_GROUPS:
            remarks.append(f"Diagnostics follow for the first {MAX_DETAILED_GROUPS} groups only.")
        sections |= {"Parameters": table + format_html_paragraph(remarks), "Plot": plot}
        for label, result in list(fits.results.items())[:MAX_DETAILED_GROUPS]:
            details = _format_results(result) + _format_group_diagnostics(fits, result)
            sections[f"Diagnostics for {fits.by_label} = {label}"] = details
        # The penalty and the active bounds may differ between groups.
        scope = f"For {fits.by_label} = {next(iter(fits.results))}."
        derivation = format_html_paragraph([scope]) + derivation
    else:
        sections |= {"Parameters": _format_results(fits.first), "Plot": plot}
        sections["Diagnostics"] = _format_group_diagnostics(fits, fits.first)
    if fits.correlation:
        sections["Correlations of the columns"] = format_html_table(fits.correlation.format_cells())
    sections["Rows left out"] = _format_excluded_rows(fits)
    sections["Derivation of the estimator"] = derivation
    listing = f"<pre>{escape_html(command)}</pre>\n" if command else ""
    provenance = format_html_paragraph([f"Made with lsq-derive {version('lsq-derive')}."])
    sections["To reproduce this report"] = listing + provenance
    source = f"{fits.dataset.source}: " * isinstance(fits.dataset, FileDataset)
    return format_page(f"{source}{fits.first.fit.labels.model}", sections)


def _format_results(result: GroupResult) -> str:
    return format_html_results(result.fit) + format_html_paragraph(result.describe_holdout())


def _format_group_diagnostics(fits: TableFits, result: GroupResult) -> str:
    return format_diagnostics(result.fit, lambda index: fits.dataset.format_row(result.rows[index]))


def _format_derivation(fit: Fit) -> str:
    try:
        problem, definitions = build_estimator_problem(fit)
        steps = Derivation(problem).html()
    except ProblemError as error:
        # The fit and the other sections remain valid without a derivation.
        objective = f"The fit minimises {fit.labels.objective}."
        return format_html_paragraph([objective, f"Not derived: {error}"])
    lines = [f"Here {'; '.join(definitions)}."] if definitions else []
    if fit.at_bound:
        names = join_names(fit.at_bound)
        lines.append(f"The derivation holds for the other parameters, with {names} at a bound.")
    return format_html_paragraph(lines) + steps


def _format_excluded_rows(fits: TableFits) -> str:
    dataset, rows, labels = fits.dataset, fits.rows_left_out, fits.first.fit.labels
    lines: list[str] = [note for note in dataset.notes if isinstance(note, SkippedLinesNote)]
    tests = [result.holdout.rows for result in fits.results.values() if result.holdout]
    lines += [f"Held out for the test: {dataset.format_rows(test)}." for test in tests]
    if not len(rows):
        return format_html_paragraph(lines or ["None: every row of the table was used."])
    count = f"{len(rows):,} of {dataset.count_rows():,} rows"
    lines.append(f"Left out {count}, where {fits.exclusion_reason}: {dataset.format_rows(rows)}.")
    if len(rows) > MAX_LISTED_ROWS:
        lines.append(f"The first {MAX_LISTED_ROWS} are below; the JSON record lists them all.")
    rows = rows[:MAX_LISTED_ROWS]
    response_columns = collect_columns(fits.model.parsed_model.response)
    used = [*fits.by, *response_columns, *labels.predictors, *fits.model.noise_columns]
    columns = {name: dataset.read_labels(name)[rows].tolist() for name in used}
    # Columns with missing values come first, in case some must be omitted.
    names = sorted(columns, key=lambda name: None not in columns[name])[:MAX_LISTED_COLUMNS]
    cells = [
        [dataset.format_row(row), *(columns[name][index] or "missing" for name in names)]
        for index, row in enumerate(rows.tolist())
    ]
    return format_html_paragraph(lines) + format_html_table([["Row", *names], *cells])


def build_estimator_problem(fit: Fit) -> tuple[ProblemDefinition, list[str]]:
    """Return the problem that `fit` solved, and the definitions of its symbols."""
    model = cast(TableModel, fit.model).parsed_model
    if isinstance(model, BoundEquation):
        return _build_equation_problem(fit, model)
    return _build_linear_problem(fit)


def _build_equation_problem(fit: Fit, model: BoundEquation) -> tuple[ProblemDefinition, list[str]]:
    free = [name for name in model.parameters if name not in fit.estimate.fixed]
    symbols: dict[str, str] = {}
    for column in collect_columns(model.curve, model.response):
        symbols[column] = _choose_symbol(column, [*free, *symbols.values()])
    definitions = [
        f"{s} is {column}" for column, s in symbols.items() if s != canonicalize_name(column)
    ]
    data = list(symbols.values())
    weight = _choose_symbol("w", [*free, *data])
    subscripts = {name.rpartition("_")[2] for name in (*free, *data, weight)}
    index = allocate_name("ijklmpqrstuv", subscripts) if fit.estimate.is_weighted else ""

    def create_name(name: str, index: str = "") -> tree.Name:
        return tree.Name(tree.EMPTY_SPAN, name, name, index=index)

    def substitute_name(node: tree.Name) -> tree.Node:
        if isinstance(node, ColumnReference):
            return create_name(symbols[node.name], index)
        if node.name not in fit.estimate.fixed:
            return create_name(node.name)
        number = tree.Number(node.span, abs(Fraction(repr(fit[node.name]))))
        return tree.Terms(node.span, (-1,), (number,)) if fit[node.name] < 0 else number

    response, curve = (side.map_names(substitute_name) for side in (model.response, model.curve))
    unknowns, given = tuple(map(create_name, free)), tuple(map(create_name, data))
    if not fit.estimate.is_weighted:
        statement = tree.Statement(curve, unknowns, given, response=response)
        return read_statement(statement), definitions
    residual = tree.Terms(tree.EMPTY_SPAN, (1, -1), (response, curve))
    square = tree.Binary(tree.EMPTY_SPAN, "^", residual, tree.Number(tree.EMPTY_SPAN, Fraction(2)))
    summand = tree.Binary(tree.EMPTY_SPAN, "*", create_name(weight, index), square)
    statement = tree.Statement(
        tree.IndexedSum(tree.EMPTY_SPAN, index, None, summand),
        unknowns,
        (*given, create_name(weight)),
        declarations=(tree.Declaration(create_name(weight), trait="positive"),),
    )
    return read_statement(statement), [*definitions, f"{weight} is {_describe_weights(fit)}"]


def _choose_symbol(column: str, taken: Collection[str]) -> str:
    """Return an unused identifier that resembles `column`."""
    name = canonicalize_name("_".join(re.findall(r"[^\W_]+", column)))
    name = name if name[:1].isalpha() and name.isidentifier() else "x"
    while name in (*taken, "pi", "e", *FUNCTION_SPELLINGS):
        name += "1"
    return name


def _build_linear_problem(fit: Fit) -> tuple[ProblemDefinition, list[str]]:
    estimate = fit.estimate
    free = [name for name in fit.names if name not in estimate.fixed]
    terms = [name for name in free if name != estimate.intercept]
    has_intercept, weighted = len(terms) < len(free), estimate.is_weighted
    definitions = [f"y is {fit.labels.response}{' less the fixed terms' * bool(estimate.fixed)}"]
    if len(terms) > 1:
        slope, weight_declaration = "b", "W: diagonal, W > 0"
        residual = f"X b{' + c 1' * has_intercept} - y"
        objective = f"({residual})' W ({residual})" if weighted else f"||{residual}||^2"
        definitions.append(f"the columns of X are {join_names(terms)}, b has their coefficients")
    else:
        slope, weight_declaration = "m" * len(terms), "w > 0"
        fitted = " + ".join(["m x_i"] * len(terms) + ["c"] * has_intercept)
        objective = f"sum_i {'w_i ' * weighted}({fitted} - y_i)^2"
        definitions += [f"x is {term}, m is its coefficient" for term in terms]
    definitions += ["c is the intercept"] * has_intercept
    declarations = [weight_declaration] * weighted
    if weighted:
        weight = "the diagonal of W" if slope == "b" else "w"
        definitions.append(f"{weight} is {_describe_weights(fit)}")
    if fit.lam and slope:
        objective += " + lam ||b||^2" if slope == "b" else " + lam m^2"
        declarations.append("lam > 0")
        definitions.append(f"λ is {fit.lam:.6g}")
    text = f"{objective} over {', '.join([*slope, *'c' * has_intercept])}"
    text += f" where {', '.join(declarations)}" if declarations else ""
    return read_problem(text), definitions


def _describe_weights(fit: Fit) -> str:
    noise = fit.labels.noise_column
    if not fit.estimate.known_sigma:
        return f"the weight {noise or 'of each row'}"
    return f"1/{noise or 'σ'}²" if not noise or noise.isidentifier() else f"1/({noise})²"
