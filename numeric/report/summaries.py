"""The summary of a fit, or of one fit per group, as text, HTML and LaTeX."""

import math
import re
from collections.abc import Callable, Mapping

from numeric.data.validation import format_row_indices, join_names
from numeric.notes import DroppedRowsNote
from numeric.report.equations import format_equation, format_latex_equation
from numeric.report.rounding import (
    MAX_DIGITS,
    format_pvalue,
    format_r2,
    format_significant,
    format_to_error,
)
from numeric.results.prediction import Predictor
from numeric.results.statistics import Statistics
from numeric.typesetting import (
    NO_BREAK_SPACE,
    escape_html,
    format_html_paragraph,
    format_html_table,
    format_text_table,
    wrap_paragraphs,
)
lazy from numeric.report import tex

MAX_EQUATION_TERMS = 12  # A longer equation only repeats the table.


def format_summary(fit: Predictor) -> str:
    # No-break spaces keep a term, and a statistic with its value, on one line.
    equation = [re.sub(r"(?<=[-+\d]) (?![-+])", NO_BREAK_SPACE, e) for e in _list_equation(fit)]
    footer = _describe_quality(fit) + list_remarks(fit)
    blocks = [
        wrap_paragraphs(describe_inputs(fit)),
        wrap_paragraphs(equation),
        format_text_table(_tabulate_parameters(fit)),
        wrap_paragraphs(line.replace(" = ", "=".center(3, NO_BREAK_SPACE)) for line in footer),
    ]
    return "\n\n".join(filter(None, blocks))


def format_html_summary(fit: Predictor) -> str:
    # The classes stop a notebook from typesetting $...$ in a column name.
    body = f"{format_html_paragraph(describe_inputs(fit))}\n{format_html_results(fit)}"
    return f'<div class="tex2jax_ignore mathjax_ignore">\n{body}\n</div>'


def format_html_results(fit: Predictor) -> str:
    """Return the equation, the parameter table and the goodness of fit."""
    equation = [f'<p class="equation"><b>{escape_html(e)}</b></p>' for e in _list_equation(fit)]
    footer = format_html_paragraph(_describe_quality(fit) + list_remarks(fit))
    return "\n".join([*equation, format_html_table(_tabulate_parameters(fit)), footer])


def format_latex_summary(fit: Predictor) -> str:
    """Return the displayed equation, the parameter table, R² and any equivalent solutions."""
    rows = [["Parameter", "Value", "Standard error", r"95\% interval"]]
    for name, error, limits in zip(fit.names, fit.stderr, fit.conf_int(), strict=True):
        value, stderr, *interval = (
            f"${tex.format_number(format_to_error(number, error))}$"
            for number in (fit[name], error, *limits)
        )
        is_fixed = name in fit.estimate.fixed
        uncertainty = ["fixed", ""] if is_fixed else [stderr, " to ".join(interval)]
        rows.append([f"${tex.format_name(name)}$", value, *uncertainty])
    table = tex.format_tabular([row[: 3 if fit.lam else 4] for row in rows])
    quality = f"$n = {fit.n}$, $R^2 = {tex.format_number(format_r2(fit.r2))}${_get_r2_suffix(fit)}."
    blocks = [f"\\[\n{format_latex_equation(fit)}\n\\]", table, quality]
    alternatives = _describe_alternatives(fit, latex=True)
    return "\n\n".join(blocks + alternatives)


def tabulate_groups(
    by: str, fits: Mapping[str, Predictor], test_scores: Mapping[str, float], *, latex: bool = False
) -> list[list[str]]:
    """Return a header and one row per group, with each parameter ± its standard error."""
    names = collect_parameter_names(fits)
    escape: Callable[[str], str] = tex.escape_text if latex else str
    symbols = [f"${tex.format_name(name)}$" if latex else name for name in ["n", *names]]
    r2_symbol = "$R^2$" if latex else "R²"
    rows = [[escape(by), *symbols, r2_symbol, *[f"Test {r2_symbol}"] * bool(test_scores)]]
    for label, fit in fits.items():
        estimates = _format_estimates(fit, latex=latex)
        scores = [fit.r2, test_scores[label]] if test_scores else [fit.r2]
        r2, *test_r2 = (_join_numbers([format_r2(score)], latex=latex) for score in scores)
        cells = [str(fit.n), *(estimates.get(name, "") for name in names)]
        rows.append([escape(label), *cells, r2 + _get_r2_suffix(fit), *test_r2])
    return rows


def collect_parameter_names(fits: Mapping[str, Predictor]) -> list[str]:
    """Return the union of the names: a group may lack a level of a categorical column."""
    return list(dict.fromkeys(name for fit in fits.values() for name in fit.names))


def describe_inputs(fit: Predictor) -> list[str]:
    """Describe how the model and the data were interpreted."""
    labels, dropped = fit.labels, fit.estimate.rows_left_out
    objective = [f"Minimised: {labels.objective}"] if labels.objective else []
    lines = [*describe_model(fit, fit.names), *objective, *map(str, labels.notes)]
    if dropped and not any(isinstance(note, DroppedRowsNote) for note in labels.notes):
        lines.append(f"Left out {format_row_indices(dropped)}.")
    return lines


def describe_model(fit: Predictor, parameter_names: list[str]) -> list[str]:
    """State which names are data and which are parameters, and the model's text."""
    labels, noise = fit.labels, fit.labels.noise_column
    columns = [labels.response, *labels.predictors]
    lines = [f"Model: {labels.model}"] if labels.model else []
    if noise and noise.isidentifier():
        columns.append(noise)
    elif noise:
        option = "Sigma" if fit.estimate.known_sigma else "Weights"
        lines.append(f"{option}: {append_unit(fit, noise)}")
    data = join_names([append_unit(fit, name) for name in dict.fromkeys(columns)])
    roles = f"Parameters: {join_names(parameter_names)}."
    return [roles if fit.model is None else f"Data: {data}. {roles}", *lines]


def list_remarks(fit: Predictor) -> list[str]:
    """List the conditions that affect the interpretation of the statistics."""
    remarks = []
    if fit.lam:
        method = f", chosen from {len(fit.path.lams)} by leave-one-out" if fit.path else ""
        penalty = f"Ridge penalty λ = {format_significant(fit.lam, 4)}{method}."
        remarks.append(f"{penalty} The standard errors leave out its bias.")
    if fit.estimate.known_sigma:
        remarks.append("The standard errors come from the given sigma, and are not rescaled.")
        if fit.chi2_pvalue < 1e-3:
            remarks.append("The scatter is more than sigma allows: check the model and sigma.")
    elif not fit.dof:
        remarks.append("No degrees of freedom are left, so the uncertainty cannot be estimated.")
    if fit.at_bound:
        names = join_names(fit.at_bound)
        remarks.append(f"On a bound, where standard errors are only approximate: {names}.")
    if fit.estimate.tss is not None and not fit.r2_is_centred:
        remarks.append(
            "R² is uncentred: the model has no constant term, so R² is relative to zero and is "
            "not comparable with a centred one."
        )
    return remarks + _describe_alternatives(fit)


def append_unit(fit: Predictor, name: str) -> str:
    unit = fit.labels.units.get(name)
    return f"{name} ({unit})" if unit else name


def _get_r2_suffix(fit: Predictor) -> str:
    return "" if fit.r2_is_centred else " (uncentred)"


def _describe_alternatives(fit: Predictor, *, latex: bool = False) -> list[str]:
    sentences = []
    for alternative in fit.alternatives:
        values = ", ".join(
            f"${tex.format_name(name)}$ = {estimate}" if latex else f"{name} = {estimate}"
            for name, estimate in _format_estimates(alternative, latex=latex).items()
            if name not in fit.estimate.fixed
        )
        advice = "" if latex else " Select one with starting values or bounds."
        sentences.append(f"Another solution gives the same curve: {values}.{advice}")
    return sentences


def _format_estimates(fit: Statistics, *, latex: bool) -> dict[str, str]:
    """Format each parameter as value ± standard error, or as its value if it is fixed."""
    estimates = {}
    for name, value, error in zip(fit.names, fit.params.tolist(), fit.stderr.tolist(), strict=True):
        numbers = [format_to_error(value, error), format_to_error(error, error)]
        is_fixed = name in fit.estimate.fixed
        numbers = [format_significant(value, MAX_DIGITS)] if is_fixed else numbers
        estimates[name] = _join_numbers(numbers, latex=latex)
    return estimates


def _join_numbers(numbers: list[str], *, latex: bool) -> str:
    return f"${r' \pm '.join(map(tex.format_number, numbers))}$" if latex else " ± ".join(numbers)


def _list_equation(fit: Predictor) -> list[str]:
    is_shown = fit.model is not None and len(fit.names) <= MAX_EQUATION_TERMS
    return [format_equation(fit)] if is_shown else []


def _tabulate_parameters(fit: Predictor) -> list[list[str]]:
    """Return a header and one row per parameter, rounded to its standard error."""
    has_tests = not fit.lam and (fit.dof > 0 or fit.estimate.known_sigma)
    header = ["Parameter", "Value", "Std. error", *["95% interval", "p"] * has_tests]
    intervals, pvalues = (fit.conf_int().tolist(), fit.pvalues.tolist()) if has_tests else ([], [])
    rows = [header]
    estimates = zip(fit.names, fit.params.tolist(), fit.stderr.tolist(), strict=True)
    for index, (name, value, error) in enumerate(estimates):
        row = [name, format_to_error(value, error), format_to_error(error, error)]
        if name in fit.estimate.fixed:
            row = [name, format_significant(value, MAX_DIGITS), "fixed"]
        elif name in fit.estimate.at_bound:
            row = [name, format_significant(value, MAX_DIGITS), row[2], "at its bound"]
        elif has_tests:
            interval = " to ".join(format_to_error(limit, error) for limit in intervals[index])
            row += [interval, format_pvalue(pvalues[index])]
        rows.append([*row, "", ""][: len(header)])
    return rows


def _describe_quality(fit: Predictor) -> list[str]:
    dof = f"{fit.dof:.1f}" if fit.lam else format_significant(fit.dof, 4 + len(str(fit.n)))
    counts = f"n = {fit.n}, degrees of freedom = {dof}"
    if fit.estimate.tss is not None:
        counts += f", R² = {format_r2(fit.r2)}{_get_r2_suffix(fit)}"
        counts += f", adjusted R² = {format_r2(fit.r2_adj)}"
    if fit.estimate.known_sigma:
        reduced = format_significant(fit.chi2 / fit.dof if fit.dof else math.nan, 3)
        pvalue = f"p = {format_pvalue(fit.chi2_pvalue)}".replace("= <", "< ")
        return [counts, f"χ² = {format_significant(fit.chi2, 4)}, χ²/dof = {reduced}, {pvalue}"]
    rss = format_significant(fit.rss) + " (weighted)" * fit.estimate.is_weighted
    residual_sd = format_significant(fit.residual_sd, 4)
    return [counts, f"Residual standard deviation = {residual_sd}, RSS = {rss}"]
