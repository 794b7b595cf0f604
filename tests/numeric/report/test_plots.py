"""Plots contain the fitted data, curve, band and labels."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
from matplotlib.figure import Figure

import numeric
from numeric.report import canvas
from numeric.report.canvas import render_image
from numeric.report.page import standardise_residuals, tabulate_influence

X = np.array([1.0, 2, 3, 4, 5, 6, 7])
Y = np.array([2.9, 5.2, 6.8, 9.4, 10.6, 13.9, 14.1])


def get_line_data(ax, label):
    (line,) = [line for line in ax.lines if line.get_label() == label]
    return line.get_xydata().T


def test_plot_has_data_curve_band_and_residuals():
    fit = numeric.fit_simple({"dose": X}, {"growth": Y}, sigma=X / 10)
    main, lower = fit.replace_labels(units={"dose": "mg", "growth": "cm"}).plot().axes
    assert (lower.get_xlabel(), main.get_ylabel()) == ("dose (mg)", "growth (cm)")
    np.testing.assert_array_equal(get_line_data(main, "Data"), [X, Y])
    np.testing.assert_allclose(get_line_data(lower, "Data"), [X, fit.residuals])
    grid, curve = get_line_data(main, "Fit")
    np.testing.assert_allclose(curve, fit.predict(grid))
    bars, band = main.collections
    np.testing.assert_allclose([np.ptp(bar[:, 1]) / 2 for bar in bars.get_segments()], X / 10)
    assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(fit.band([7])[1][0])


def test_plot_on_given_axes_with_test_points():
    figure = Figure()
    ax = figure.subplots()
    assert numeric.fit_simple(X[:5], Y[:5]).plot(ax, test=(X[5:], Y[5:])) is figure
    assert figure.axes == [ax]
    np.testing.assert_array_equal(get_line_data(ax, "Test"), [X[5:], Y[5:]])
    assert get_line_data(ax, "Fit")[0].max() == 7


def test_multiple_predictors_plot_observed_against_fitted():
    columns = {"a": X, "b": np.sin(X)}
    fit = numeric.fit_multiple(columns, Y)
    np.testing.assert_allclose(get_line_data(fit.plot().axes[0], "Data"), [fit.predict(columns), Y])


@pytest.mark.parametrize(
    ("x", "scale"),
    [
        (np.geomspace(0.01, 100, 9), "log"),
        (np.append(0, np.geomspace(0.01, 100, 9)), "symlog"),
        (np.linspace(0.01, 100, 50), "linear"),
        (-np.geomspace(0.01, 100, 9), "linear"),
    ],
)
def test_axis_is_logarithmic_when_data_span_decades(x, scale):
    assert numeric.fit_simple(x, np.cos(x)).plot().axes[0].get_xscale() == scale


def test_binned_scatter_keeps_outlier():
    x, y = np.random.default_rng(0).normal(size=(2, 10**6))
    y[123] = 40
    lines = numeric.fit_simple(x, y).plot().axes[0].lines
    assert sum(len(line.get_xdata()) for line in lines) < 40_000
    assert max(line.get_ydata().max() for line in lines) == 40


def test_ridge_path_is_plotted_with_fit():
    fit = numeric.fit_ridge({"_a": X, "b": np.sin(X)}, Y, [0.1, 1, 10])
    assert len(fit.plot().axes) == 4
    legend = fit.plot_path().axes[0].get_legend()
    assert [text.get_text() for text in legend.get_texts()][:2] == ["_a", "b"]


def test_labels_are_not_parsed_as_math():
    name = r"$\broken{ in $"
    figure = numeric.fit_simple({name: X}, Y).plot()
    assert render_image(figure, "png").startswith(b"\x89PNG")
    assert figure.axes[1].get_xlabel() == name


def test_chinese_labels_are_rendered():
    if canvas._find_fallback_fonts(frozenset("长度"))[1]:
        pytest.skip("no Chinese font is installed")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)  # Matplotlib warns of each glyph it lacks.
        figure = numeric.fit_simple({"长度": X}, Y).plot()
        for file_format in ("png", "svg", "pdf"):
            render_image(figure, file_format)
    assert figure.axes[1].get_xlabel() == "长度"


def test_missing_font_warns_once(monkeypatch):
    monkeypatch.setattr(canvas, "_list_installed_fonts", list)
    monkeypatch.setattr(canvas, "_find_fallback_fonts", canvas._find_fallback_fonts.__wrapped__)
    with pytest.warns(UserWarning, match="install Noto Sans CJK") as caught:
        render_image(numeric.fit_simple({"长度": X}, {"宽度": Y}).plot(), "png")
    assert len([warning for warning in caught if issubclass(warning.category, UserWarning)]) == 1


def test_summary_and_plot_import_no_gui_module():
    script = (
        "import sys, numeric; fit = numeric.fit_simple([1, 2, 3], [2, 4, 7]); str(fit);"
        "assert 'matplotlib' not in sys.modules; fit.plot();"
        "assert 'matplotlib.pyplot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_influence_table_ranks_high_leverage_outlier_first():
    x, y = np.append(X, 20), np.append(Y, 10)
    fit = numeric.fit_simple(x, y)
    assert tabulate_influence(fit, str)[1][0] == "7"
    expected = fit.residuals / fit.residual_sd / np.sqrt(1 - fit.leverage)
    np.testing.assert_allclose(standardise_residuals(fit), expected)
