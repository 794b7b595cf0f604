"""The fits of one model to a table, with or without groups, and the notes that describe them."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import cast
lazy import json

from derive.fitting.grouping import Grouping
from derive.fitting.result import TableModel
from numeric.data.arrays import Array, RowIndices
from numeric.data.dataset import Dataset, Points
from numeric.data.validation import join_names
from numeric.errors import FitError, format_keywords
from numeric.fit import Fit
from numeric.io.correlation import Correlation
from numeric.notes import DroppedRowsNote
from numeric.report import summaries
from numeric.report.rounding import format_r2


@dataclass(frozen=True)
class Holdout:
    """The test rows of one fit, their predictors, their response on the fitted scale, and R²."""

    rows: RowIndices
    points: Points
    observed: Array
    r2: float
    seed: int


@dataclass(frozen=True)
class GroupResult:
    """One fit, and the indices of its training rows in the whole table."""

    fit: Fit
    rows: RowIndices
    holdout: Holdout | None

    def describe_holdout(self) -> list[str]:
        if (holdout := self.holdout) is None:
            return []
        rows = f"{len(holdout.rows):,} held-out row{'s' * (len(holdout.rows) > 1)}"
        return [f"Test R² = {format_r2(holdout.r2)}, on {rows} (seed {holdout.seed})"]


@dataclass(frozen=True, repr=False, eq=False)
class TableFits:
    """`results` and `failures` are keyed by group label. Without `by`, the only label is ""."""

    dataset: Dataset
    grouping: Grouping | None
    results: dict[str, GroupResult]
    failures: dict[str, FitError]
    rows_left_out: RowIndices
    correlation: Correlation | None
    format_options: Callable[[Mapping[str, object]], str] = format_keywords
    """The syntax in which the remedies of `failures` are shown."""

    @property
    def by(self) -> tuple[str, ...]:
        return self.grouping.names if self.grouping else ()

    @property
    def fits(self) -> dict[str, Fit]:
        return {label: result.fit for label, result in self.results.items()}

    @property
    def first(self) -> GroupResult:
        return next(iter(self.results.values()))

    @property
    def model(self) -> TableModel:
        """The first fit's model. Its text and columns are those of every group."""
        return cast(TableModel, self.first.fit.model)

    @property
    def by_label(self) -> str:
        return format_group_label(self.by)

    @property
    def test_scores(self) -> dict[str, float]:
        return {label: r.holdout.r2 for label, r in self.results.items() if r.holdout}

    @property
    def notes(self) -> list[str]:
        """Every sentence of the summary other than the statistics."""
        return [*self.describe_inputs(), *self.list_remarks(), *self.describe_failures()]

    @property
    def exclusion_reason(self) -> str:
        """The reason for `rows_left_out`."""
        estimate = self.first.fit.estimate
        has_weights = estimate.is_weighted and not estimate.known_sigma
        return "a value is missing" + " or the weight is 0" * has_weights

    def describe_inputs(self) -> list[str]:
        if not self.by:
            return summaries.describe_inputs(self.first.fit)
        fits = self.fits
        lines = summaries.describe_model(self.first.fit, summaries.collect_parameter_names(fits))
        objectives = {fit.labels.objective for fit in fits.values()}
        if len(objectives) == 1:  # With lam="auto", λ differs between groups.
            lines.append(f"Minimised: {objectives.pop()}")
        lines += self.dataset.notes
        if len(rows := self.rows_left_out):
            lines.append(f"Left out {self.dataset.format_rows(rows)}: {self.exclusion_reason}.")
        return lines

    def list_remarks(self) -> list[str]:
        """List each remark once, after the labels of its groups unless it applies to all."""
        labels_by_remark: dict[str, list[str]] = {}
        for label, fit in self.fits.items():
            fit_notes = [
                str(note)
                for note in (fit.labels.notes if self.by else ())
                if note not in self.dataset.notes and not isinstance(note, DroppedRowsNote)
            ]
            for remark in fit_notes + summaries.list_remarks(fit):
                labels_by_remark.setdefault(remark, []).append(label)
        return [
            f"{join_names(labels)}: " * (len(labels) < len(self.results)) + remark
            for remark, labels in labels_by_remark.items()
        ]

    def format_failures(self) -> dict[str, str]:
        return {k: error.format_message(self.format_options) for k, error in self.failures.items()}

    def describe_failures(self) -> list[str]:
        return [
            f"Not fitted, {self.by_label} = {label}: {' '.join(message.split())}"
            for label, message in self.format_failures().items()
        ]


def format_group_label(key: Hashable) -> str:
    """Join the parts of a key with commas, quoting them where two keys could otherwise collide."""
    parts = list(map(str, key if isinstance(key, tuple) else [key]))
    if len(parts) > 1 and any("," in part or '"' in part for part in parts):
        parts = [json.dumps(part, ensure_ascii=False) for part in parts]
    return ", ".join(parts)
