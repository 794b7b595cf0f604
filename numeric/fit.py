"""The result of every fit."""

from dataclasses import replace
from typing import Any, Self

lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from numeric.results.prediction import Predictor
lazy from numeric.report.equations import format_equation, format_latex_equation
lazy from numeric.report.plots import plot_fit, plot_ridge_path
lazy from numeric.report.summaries import format_html_summary, format_summary


class Fit(Predictor):
    """Parameters, their uncertainty, the goodness of fit, predictions and displays."""

    def replace_labels(self, **labels: Any) -> Self:
        """Return this fit with some of its `Labels` replaced, such as `units` or `notes`."""
        return replace(self, labels=replace(self.labels, **labels))

    def equation(self) -> str:
        """Return the model with its fitted values."""
        return format_equation(self)

    def latex(self) -> str:
        """Return the fitted model as LaTeX."""
        return format_latex_equation(self)

    def plot(self, ax: Axes | None = None, test: tuple[Any, Any] | None = None) -> Figure:
        """Draw the data, the fit and any held-out `(x, y)`."""
        return plot_fit(self, ax, test)

    def plot_path(self, ax: Axes | None = None) -> Figure:
        """Draw the coefficients and the leave-one-out error against λ."""
        return plot_ridge_path(self, ax)

    def __str__(self) -> str:
        return format_summary(self)

    def _repr_html_(self) -> str:
        return format_html_summary(self)

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={self[name]:.6g}" for name in self.names)
        return f"Fit({values}; n={self.n})"
