"""`analyze`: fit a table, with optional groups and test rows, and produce every output format."""

import math
import os
from collections.abc import Hashable
from typing import Any
lazy import json

import numpy as np
lazy from matplotlib.figure import Figure

from derive.fitting.columns import evaluate_column
from derive.fitting.fits import FitPlan
from derive.fitting.grouping import GroupColumns
from derive.fitting.sample import PointReader
from derive.fitting.table_fits import GroupResult, Holdout, TableFits, format_group_label
from numeric.data.arrays import Array, RowIndices
from numeric.errors import FitError, InputError, UnavailableError
from numeric.fit import Fit
from numeric.io.correlation import correlation as compute_correlation
from numeric.io.datasets import load_dataset
from numeric.report.rounding import format_r2
from numeric.report.summaries import format_latex_summary, tabulate_groups
from numeric.typesetting import format_text_table, wrap_paragraphs
lazy from derive.fitting import report
lazy from derive.fitting.predictions import Predictions, predict_points
lazy from numeric.report import tex
lazy from numeric.splitting import split

DEFAULT_SEED = 42
_STATISTICS = ("rss", "r2", "r2_is_centred", "r2_adj", "n", "dof", "residual_sd", "aic", "bic")
_KNOWN_SIGMA_STATISTICS = ("chi2", "chi2_pvalue")

type Record = dict[str, object]


class Analysis(TableFits):
    """The result of `analyze`. Printing it shows the summary."""

    def __repr__(self) -> str:
        if self.by:
            blocks = [
                wrap_paragraphs(self.describe_inputs()),
                format_text_table(tabulate_groups(self.by_label, self.fits, self.test_scores)),
                wrap_paragraphs(self.list_remarks() + self.describe_failures()),
            ]
        else:
            holdout = wrap_paragraphs(self.first.describe_holdout())
            blocks = [f"{self.fit}\n{holdout}".rstrip()]
        if self.correlation:
            blocks.append(f"Correlations of the columns\n{self.correlation}")
        return "\n\n".join(filter(None, blocks))

    @property
    def fit(self) -> Fit:
        if self.by:
            raise UnavailableError(f"There is one fit per {self.by_label}. Use fits[label].")
        return self.first.fit

    def latex(self) -> str:
        """Return the equation and the parameter table, or the table of groups."""
        if self.by:
            cells = tabulate_groups(self.by_label, self.fits, self.test_scores, latex=True)
            blocks = [tex.format_tabular(cells)]
        else:
            scores = (tex.format_number(format_r2(r2)) for r2 in self.test_scores.values())
            blocks = [format_latex_summary(self.fit), *(f"Test $R^2 = {r2}$." for r2 in scores)]
        if self.correlation:
            header, *rows = self.correlation.format_cells()
            body = [
                [tex.escape_text(name), *(f"${tex.format_number(r)}$" for r in row)]
                for name, *row in rows
            ]
            blocks.append(tex.format_tabular([list(map(tex.escape_text, header)), *body]))
        return "\n\n".join(blocks) + "\n"

    def to_dict(self) -> Record:
        """Return the JSON record as built-in types, with None for NaN and infinity."""
        if self.by:
            by = list(self.by) if len(self.by) > 1 else self.by[0]
            groups = {label: _build_fit_record(result) for label, result in self.results.items()}
            record: Record = {"by": by, "groups": groups, "failed": self.format_failures()}
        else:
            record = _build_fit_record(self.first)
        record |= {"rows_left_out": self.rows_left_out.tolist(), "notes": self.notes}
        if matrix := self.correlation:
            record["correlation"] = {name: matrix[name] for name in matrix.names}
        return {key: _replace_nonfinite(value) for key, value in record.items()}

    def to_json(self, predictions: Predictions | None = None) -> str:
        record = self.to_dict()
        if predictions:
            record["notes"] = self.notes + predictions.notes
        text = json.dumps(record, indent=2, ensure_ascii=False, allow_nan=False)
        if predictions:
            # One point per line: indenting them is several times slower.
            encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode
            points = ",\n    ".join(map(encode, predictions.to_records()))
            text = text.removesuffix("\n}") + f',\n  "predictions": [\n    {points}\n  ]\n}}'
        return text + "\n"

    def predict(self, points: object) -> Predictions:
        """Predict at a path, a table or an array, with 95% confidence and prediction intervals."""
        if isinstance(points, str | os.PathLike):
            points = load_dataset(points)
        return predict_points(self, self.model.reader.load_points(points))

    def plot(self) -> Figure:
        return report.plot_table_fits(self)

    def html(self, *, figure: Figure | None = None, command: str = "") -> str:
        """Return the report. `figure` replaces its plot; `command` is shown as reproducing it."""
        return report.format_report(self, figure or self.plot(), command)


def analyze(
    model: str,
    data: object,
    *,
    by: GroupColumns | None = None,
    test_size: float | None = None,
    seed: int = DEFAULT_SEED,
    correlation: bool = False,
    **options: Any,
) -> Analysis:
    """Fit `model` to `data`. These, `by` and `options` are as for `fit`.

    `test_size` holds out a fraction or a number of each group's complete rows, selected by `seed`.
    `correlation` adds the correlation matrix of the numeric columns.
    """
    plan = FitPlan(model, data, by=by, **options)
    dataset, all_rows = plan.dataset, np.arange(plan.points.row_count)
    matrix = compute_correlation(dataset) if correlation else None
    members: dict[Hashable, RowIndices]
    members = plan.grouping.split_rows(dataset) if plan.grouping else {"": all_rows}
    is_used = np.zeros(len(all_rows), dtype=bool)
    for rows in members.values():
        is_used[rows] = True
    sample = plan.select_sample(np.flatnonzero(is_used) if by else None)
    is_used[list(sample.dropped_rows)] = False
    # Incomplete rows are excluded before the split, so that they do not change which are drawn.
    complete = {key: rows[is_used[rows]] for key, rows in members.items()}
    tests, failures = ({}, {}) if test_size is None else _split_groups(complete, test_size, seed)
    if tests:
        members = {key: np.setdiff1d(members[key], rows) for key, rows in tests.items()}
    fits: dict[Hashable, Fit]
    if by is None:
        fits = {"": plan.fit_rows(members[""] if tests else None)}
    else:
        fits = groups = plan.fit_groups(members)
        failures = groups.failures | failures
    results = {
        format_group_label(key): GroupResult(
            fit,
            members[key][is_used[members[key]]],
            _score_holdout(plan, fit, tests[key], seed) if tests else None,
        )
        for key, fit in fits.items()
    }
    errors = {format_group_label(key): error for key, error in failures.items()}
    return Analysis(dataset, plan.grouping, results, errors, np.flatnonzero(~is_used), matrix)


def _split_groups(
    members: dict[Hashable, RowIndices], test_size: float, seed: int
) -> tuple[dict[Hashable, RowIndices], dict[Hashable, FitError]]:
    """Return each group's test rows, and an error for each group that is too small to split."""
    test_rows: dict[Hashable, RowIndices] = {}
    failures: dict[Hashable, FitError] = {}
    for key, rows in members.items():
        try:
            test_rows[key] = np.sort(split(rows, test_size=test_size, seed=seed)[1])
        except InputError as error:
            failures[key] = error
    if failures and not test_rows:
        raise next(iter(failures.values()))
    return test_rows, failures


def _score_holdout(plan: FitPlan, fit: Fit, rows: RowIndices, seed: int) -> Holdout:
    points = plan.points.take(rows)
    observed = evaluate_column(plan.model.response, points).values
    predictors = PointReader(plan.model.predictors, plan.schema)(points)
    return Holdout(rows, predictors, observed, fit.score(predictors, observed), seed)


def _build_fit_record(result: GroupResult) -> Record:
    fit = result.fit

    def label_values(values: Array) -> Record:
        return dict(zip(fit.names, values.tolist(), strict=True))

    statistics = _STATISTICS + _KNOWN_SIGMA_STATISTICS * fit.estimate.known_sigma
    record = {
        "model": fit.labels.model,
        "objective": fit.labels.objective,
        "equation": fit.equation(),
        "params": label_values(fit.params),
        "stderr": label_values(fit.stderr),
        "conf_int": label_values(fit.conf_int()),
        **({"lam": fit.lam} if fit.lam or fit.path else {}),
        **({} if fit.lam else {"pvalues": label_values(fit.pvalues)}),
        "cov": fit.cov.tolist(),
        **{name: getattr(fit, name) for name in statistics},
        "at_bound": fit.at_bound,
        "fixed": list(fit.estimate.fixed),
        "units": dict(fit.labels.units),
    }
    if fit.alternatives:
        record["alternatives"] = [
            {"params": label_values(other.params), "stderr": label_values(other.stderr)}
            for other in fit.alternatives
        ]
    if result.holdout:
        record |= {"test_r2": result.holdout.r2, "test_n": len(result.holdout.rows)}
    return record


def _replace_nonfinite(value: object) -> object:
    if isinstance(value, dict):
        return {key: _replace_nonfinite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_replace_nonfinite(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
