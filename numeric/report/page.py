"""A self-contained, printable HTML page, and its residual diagnostics."""

import base64
from collections.abc import Callable, Mapping
from statistics import NormalDist

import numpy as np
from matplotlib.figure import Figure

from numeric.data.arrays import Array
from numeric.io.correlation import Correlation
from numeric.report import canvas
from numeric.report.rounding import format_significant, format_to_error
from numeric.results.prediction import Predictor
from numeric.typesetting import Cells, escape_html, format_html_paragraph, format_html_table

MAX_CORRELATION_PARAMETERS = 8
INFLUENTIAL_ROW_COUNT = 5
QUANTILE_COUNT = 1000

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff;
  max-width: 46em; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere; }
h1 { font-size: 1.5em; line-height: 1.25; }
h2 { font-size: 1.15em; margin-top: 1.8em; border-bottom: 1px solid #ccc; }
h3 { font-size: 1em; margin-bottom: 0.3em; }
section { overflow-x: auto; }
table { border-collapse: collapse; margin: 0.6em 0; font-variant-numeric: tabular-nums; }
th, td { padding: 0.15em 0.7em; text-align: right; overflow-wrap: break-word; }
th:first-child { text-align: left; padding-left: 0; }
thead th { border-bottom: 1px solid #555; }
tbody th { font-weight: normal; }
img { display: block; max-width: 100%; margin: 0.6em auto; }
pre { white-space: pre-wrap; background: #f4f4f4; padding: 0.7em; font-size: 0.9em; }
.equation { font-size: 1.1em; }
@page { margin: 18mm; }
@media print {
  body { font-size: 10pt; max-width: none; margin: 0; padding: 0; }
  section { overflow: visible; }
  h2, h3 { break-after: avoid; }
  img, tr, pre, li, math, .together { break-inside: avoid; }
  img { max-height: 100mm; }
}
"""


def format_page(title: str, sections: Mapping[str, str]) -> str:
    """`title` and the keys of `sections` are plain text; the values are HTML."""
    body = "\n".join(
        f"<section>\n<h2>{escape_html(heading)}</h2>\n{content}\n</section>"
        for heading, content in sections.items()
        if content
    )
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{escape_html(title)}</title>
<style>{STYLE}</style>
</head>
<body>
<h1>{escape_html(title)}</h1>
{body}
</body>
</html>
"""


def embed_figure(figure: Figure, description: str) -> str:
    data = base64.b64encode(canvas.render_image(figure, "svg")).decode()
    return f'<img alt="{escape_html(description)}" src="data:image/svg+xml;base64,{data}">'


def format_diagnostics(fit: Predictor, locate_row: Callable[[int], str]) -> str:
    """`locate_row` maps the index of a fitted row to its location in the source."""
    criteria = f"AIC = {format_significant(fit.aic, 5)}, BIC = {format_significant(fit.bic, 5)}"
    parts = [format_html_paragraph([criteria])]
    if figure := _plot_diagnostics(fit):
        parts += [
            embed_figure(figure, "Standardised residuals against normal quantiles and leverage"),
            _format_titled_table("Most influential rows", tabulate_influence(fit, locate_row)),
            _format_titled_table("If the variance differs between rows", _tabulate_hc3(fit)),
        ]
    if 1 < len(fit.names) <= MAX_CORRELATION_PARAMETERS:
        cells = Correlation(fit.names, fit.corr).format_cells()
        parts.append(_format_titled_table("Correlations of the parameters", cells))
    return "\n".join(parts)


def _format_titled_table(heading: str, cells: Cells) -> str:
    table = format_html_table(cells)
    return f'<div class="together">\n<h3>{escape_html(heading)}</h3>\n{table}\n</div>'


def standardise_residuals(fit: Predictor) -> Array:
    """Divide each residual by its standard deviation. The result is NaN where leverage is 1."""
    weights = fit.require_rows().weights
    noise = 1.0 if fit.estimate.known_sigma else fit.residual_sd
    variance_ratio = np.where(fit.leverage < 1 - 1e-10, 1 - fit.leverage, np.nan)
    with np.errstate(all="ignore"):
        scales = np.sqrt((1.0 if weights is None else weights) / variance_ratio) / noise
        return np.asarray(fit.residuals * scales)


def _plot_diagnostics(fit: Predictor) -> Figure | None:
    """Plot normal quantiles and residuals against leverage; None for an exact fit."""
    residuals = standardise_residuals(fit)
    is_finite = np.isfinite(residuals)
    count = int(is_finite.sum())
    if count < 3:
        return None
    figure = canvas.create_figure(6.4, 2.7)
    left, right = figure.subplots(1, 2, sharey=True)
    # Every rank in the tails, and fewer in the middle.
    ranks = np.unique(np.geomspace(1, count / 2 + 1, QUANTILE_COUNT).astype(int)) - 1
    ranks = np.union1d(ranks, count - 1 - ranks)
    expected = np.array([NormalDist().inv_cdf((rank + 0.5) / count) for rank in ranks.tolist()])
    canvas.draw_points(left, expected, np.sort(residuals[is_finite])[ranks], "C0")
    left.axline((0, 0), slope=1, color="0.15", linewidth=0.8)
    left.set(xlabel="Normal quantile", ylabel="Standardised residual")
    canvas.draw_points(right, fit.leverage[is_finite], residuals[is_finite], "C0")
    right.axhline(0, color="0.15", linewidth=0.8)
    right.set_xlabel("Leverage")
    right.locator_params(axis="x", nbins=4)
    canvas.apply_axes_style(left)
    canvas.apply_axes_style(right)
    return figure


def tabulate_influence(fit: Predictor, locate_row: Callable[[int], str]) -> Cells:
    """Tabulate the rows with the largest Cook's distance."""
    columns = [fit.residuals, standardise_residuals(fit), fit.leverage, fit.cooks_distance]
    order = np.argsort(-np.nan_to_num(columns[-1], nan=np.inf), kind="stable")
    rows = [["Row", "Residual", "Standardised", "Leverage", "Cook's distance"]]
    for index in order[:INFLUENTIAL_ROW_COUNT]:
        rows.append([locate_row(index), *(format_significant(c[index], 3) for c in columns)])
    return rows


def _tabulate_hc3(fit: Predictor) -> Cells:
    rows = [["Parameter", "Std. error", "Robust (HC3)"]]
    for name, *errors in zip(fit.names, fit.stderr.tolist(), fit.stderr_hc3.tolist(), strict=True):
        if name not in fit.estimate.fixed:
            rows.append([name, *(format_to_error(error, error) for error in errors)])
    return rows
