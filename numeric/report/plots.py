"""The data with the fitted curve, or observed against fitted, over a panel of residuals."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.text import Text

from numeric.data.arrays import Array
from numeric.data.containers import get_columns
from numeric.data.matrix import read_float_column
from numeric.data.validation import require_same_length
from numeric.errors import InputError, UnavailableError
from numeric.report import canvas
from numeric.report.summaries import append_unit
from numeric.results.prediction import Predictor

CURVE_POINTS = 800
MAX_ERROR_BARS = 1000
MAX_LEGEND_GROUPS = 20
MAX_LEGEND_SLOPES = 10
COLOUR_COUNT = 10
MARKERS = "os^Dv"


@dataclass(frozen=True)
class PlotSeries:
    """`x` is the one predictor or, where there are several, the fitted value."""

    x: Array
    y: Array
    residuals: Array
    errors: Array | None = None  # the standard deviation of each y


def plot_fit(fit: Predictor, ax: Axes | None = None, test: tuple[Any, Any] | None = None) -> Figure:
    """Draw the main panel on `ax`, or create a figure with residuals and any ridge path too."""
    training = _get_training_series(fit)
    test_series = None if test is None else _build_test_series(fit, test)
    ax, lower_ax, path_axes = _create_panels(ax, with_path=fit.path is not None)
    x = _set_scales(ax, fit, [training] if test_series is None else [training, test_series])
    _draw_series(ax, lower_ax, training, "C0", "Data" if test is None else "Training")
    if test_series is not None:
        _draw_series(ax, lower_ax, test_series, "C1", "Test", marker="s")
    _draw_model(ax, fit, x, "0.15", labelled=True)
    labels = _build_axis_labels(ax, lower_ax, fit) | canvas.add_legend(ax)
    canvas.set_labels(labels | (_draw_ridge_path(fit, *path_axes) if path_axes else {}))
    return ax.figure.figure  # The axes may be in a subfigure.


def plot_groups(
    fits: Mapping[str, Predictor], tests: Mapping[str, tuple[Any, Any]] = frozendict()
) -> Figure:
    """Draw each group's fit in its own colour, with the test points in `tests`."""
    ax, lower_ax, _ = _create_panels(None, with_path=False)
    first, groups = next(iter(fits.values())), [_get_training_series(fit) for fit in fits.values()]
    test_series = {name: _build_test_series(fits[name], test) for name, test in tests.items()}
    all_x = _set_scales(ax, first, [*groups, *test_series.values()])
    members, style_count = list(zip(fits, groups, strict=True)), COLOUR_COUNT * len(MARKERS)
    for index in range(min(len(fits), style_count)):
        # One artist per style keeps thousands of groups fast.
        same_style = dict(members[index::style_count])
        colour, marker = f"C{index % COLOUR_COUNT}", MARKERS[index // COLOUR_COUNT]
        merged = _merge_series([*same_style.values()])
        _draw_series(ax, lower_ax, merged, colour, str(index), marker=marker)
        if test_parts := [test_series[name] for name in same_style if name in test_series]:
            _draw_series(ax, lower_ax, _merge_series(test_parts), colour, "", marker="P")
        if _has_curve(first) and len(fits) <= MAX_LEGEND_GROUPS:
            _draw_model(ax, fits[members[index][0]], groups[index].x, colour)
        elif _has_curve(first):
            _draw_curves(ax, [(fits[name], s.x) for name, s in same_style.items()], colour)
    if test_series:
        ax.plot([], [], "P", color="0.4", markersize=5, mew=0, label="Test")
    if not _has_curve(first):
        _draw_model(ax, first, all_x, "0.15")
    labels = _build_axis_labels(ax, lower_ax, first)
    if len(fits) <= MAX_LEGEND_GROUPS:
        labels |= canvas.add_legend(ax, {str(index): name for index, name in enumerate(fits)})
    canvas.set_labels(labels)
    return ax.figure.figure


def plot_ridge_path(fit: Predictor, ax: Axes | None = None) -> Figure:
    """Draw the coefficients on `ax`, or create a figure with the leave-one-out error too."""
    lower_ax = None
    if ax is None:
        ax, lower_ax = canvas.create_figure(6.4, 5.2).subplots(2, sharex=True, height_ratios=[2, 1])
    assert ax is not None
    canvas.set_labels(_draw_ridge_path(fit, ax, lower_ax))
    return ax.figure.figure


def _create_panels(ax: Axes | None, *, with_path: bool) -> tuple[Axes, Axes | None, list[Axes]]:
    if ax is not None:
        return ax, None, []
    figure = canvas.create_figure(10.5 if with_path else 6.4, 5.2)
    grid = figure.subplots(2, 1 + with_path, sharex="col", height_ratios=[3, 1], squeeze=False)
    for panel in grid.flat:
        canvas.apply_axes_style(panel)
    grid[1, 0].axhline(0, color="0.15", linewidth=0.8)
    return grid[0, 0], grid[1, 0], list(grid[:, 1]) if with_path else []


def _has_curve(fit: Predictor) -> bool:
    return fit.require_rows().x is not None


def _get_training_series(fit: Predictor) -> PlotSeries:
    fit.require_model()
    rows = fit.require_rows()
    y, residuals, weights = rows.y, rows.residuals, rows.weights
    assert y is not None
    noise = 1.0 if fit.estimate.known_sigma else fit.residual_sd
    errors = None if weights is None else noise / np.sqrt(weights)
    return PlotSeries(y - residuals if rows.x is None else rows.x, y, residuals, errors)


def _merge_series(parts: list[PlotSeries]) -> PlotSeries:
    x, y, residuals = np.hstack([[part.x, part.y, part.residuals] for part in parts])
    errors = [part.errors for part in parts if part.errors is not None]
    return PlotSeries(x, y, residuals, np.concatenate(errors) if errors else None)


def _build_test_series(fit: Predictor, test: tuple[Any, Any]) -> PlotSeries:
    if not isinstance(test, tuple | list) or len(test) != 2:
        raise InputError(f"test must be a pair, test=(x, y); got {type(test).__name__}.")
    new, y = test[0], read_float_column(test[1], "the test y")
    x = fitted = fit.predict(new)
    if _has_curve(fit):
        columns = get_columns(new) or {}
        predictors = [columns[name] for name in fit.labels.predictors if name in columns]
        x = read_float_column(predictors[0] if predictors else new, "the test x")
    require_same_length({"the test x": len(x), "the test y": len(y)})
    is_finite = np.isfinite(y) & np.isfinite(fitted)
    return PlotSeries(x[is_finite], y[is_finite], y[is_finite] - fitted[is_finite])


def _set_scales(ax: Axes, fit: Predictor, groups: list[PlotSeries]) -> Array:
    """Choose both axis scales, and return the x values of all series."""
    x = np.concatenate([series.x for series in groups])
    y = np.concatenate([series.y for series in groups])
    if _has_curve(fit):
        canvas.choose_scale(ax, "x", x)
        canvas.choose_scale(ax, "y", y)
    elif x.min() > 0 and y.min() > 0:
        canvas.choose_scale(ax, "y", y)
        ax.set_xscale(ax.get_yscale())
    return x


def _draw_series(
    ax: Axes, lower_ax: Axes | None, series: PlotSeries, colour: str, label: str, marker: str = "o"
) -> None:
    for panel, y in [(ax, series.y), (lower_ax, series.residuals)]:
        if panel is None:
            continue
        canvas.draw_points(panel, series.x, y, colour, label, marker=marker)
        if series.errors is not None and len(y) <= MAX_ERROR_BARS:
            panel.errorbar(series.x, y, series.errors, fmt="none", ecolor=colour, elinewidth=0.9)


def _draw_model(ax: Axes, fit: Predictor, x: Array, colour: str, labelled: bool = False) -> None:
    grid = canvas.compute_axis_grid(ax, x, CURVE_POINTS)
    if not _has_curve(fit):
        ax.plot(grid, grid, color=colour, linewidth=1, label="Observed = fitted" * labelled)
        return
    with np.errstate(all="ignore"):
        curve, band = fit.predict(grid), np.array(fit.band(grid))
    data_limits = ax.dataLim.frozen()
    ax.plot(grid, curve, color=colour, linewidth=1.4, label="Fit" * labelled)
    if np.isfinite(band).any():
        label = "95% confidence band" * labelled
        ax.fill_between(grid, *band, color=colour, alpha=0.15, linewidth=0, label=label)
    # The curve and band may extend the y limits by at most a third of the data's range.
    scale = ax.yaxis.get_transform()
    low, high = scale.transform(data_limits.intervaly).ravel()
    if high > low:
        margin = (high - low) / 3
        limits = scale.inverted().transform(np.array([low - margin, high + margin]))
        ax.dataLim.intervaly = np.clip(ax.dataLim.intervaly, *limits.ravel())


def _draw_curves(ax: Axes, curves: list[tuple[Predictor, Array]], colour: str) -> None:
    """Draw many curves as one collection, without confidence bands."""
    grids = [canvas.compute_axis_grid(ax, x, CURVE_POINTS // 8) for _, x in curves]
    with np.errstate(all="ignore"):
        lines = [
            np.column_stack([x, fit.predict(x)]) for (fit, _), x in zip(curves, grids, strict=True)
        ]
    ax.add_collection(LineCollection(lines, colors=colour, linewidths=0.8), autolim=False)


def _build_axis_labels(ax: Axes, lower_ax: Axes | None, fit: Predictor) -> dict[Text, str]:
    response = append_unit(fit, fit.labels.response)
    if _has_curve(fit):
        x, y = append_unit(fit, (*fit.labels.predictors, "x")[0]), response
    else:
        x, y = f"Fitted {response}", f"Observed {response}"
    labels = {(lower_ax or ax).xaxis.label: x, ax.yaxis.label: y}
    return labels | ({lower_ax.yaxis.label: "Residual"} if lower_ax else {})


def _draw_ridge_path(fit: Predictor, ax: Axes, lower_ax: Axes | None) -> dict[Text, str]:
    """Draw the path, and return the labels to pass to `canvas.set_labels`."""
    path = fit.path
    if path is None:
        raise UnavailableError("The fit has no ridge path. Fit with lam='auto' or a sequence.")
    slopes = [index for index, name in enumerate(fit.names) if name != fit.estimate.intercept]
    slopes.sort(key=lambda index: -np.abs(path.params[:, index]).max())
    labelled = slopes[:MAX_LEGEND_SLOPES]
    unlabelled = slopes[MAX_LEGEND_SLOPES : 20 * MAX_LEGEND_SLOPES]
    marker = "." if len(path.lams) < 20 else ""
    if unlabelled:
        ax.plot(path.lams, path.params[:, unlabelled], color="0.8", linewidth=0.7)
    for index in labelled:
        ax.plot(path.lams, path.params[:, index], marker=marker, linewidth=1.3, label=str(index))
    labels = {ax.yaxis.label: "Coefficient", (lower_ax or ax).xaxis.label: "Penalty λ"}
    if lower_ax:
        canvas.choose_scale(lower_ax, "y", path.errors[np.isfinite(path.errors)])
        lower_ax.plot(path.lams, path.errors, marker=marker, color="0.15", linewidth=1.3)
        labels[lower_ax.yaxis.label] = "LOO error"
    positive = path.lams[path.lams > 0]
    if len(positive) == len(path.lams):
        ax.set_xscale("log")
    elif len(positive):
        ax.set_xscale("symlog", linthresh=positive[0])
    for panel in filter(None, [lower_ax, ax]):
        chosen = panel.axvline(fit.lam, color="0.4", linestyle=":", linewidth=1)
    chosen.set_label(f"Chosen λ = {fit.lam:.3g}")
    return labels | canvas.add_legend(ax, {str(index): fit.names[index] for index in labelled})
