"""Detection of rows whose labels and numbers show them to be statistics of other rows."""

import math
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cache
from itertools import takewhile
from operator import countOf

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from numeric.io.arrow import find_matching_cells
from numeric.io.layout.data_rows import TableLayout

type FloatArray = NDArray[np.float64]

# A row is left out if data would match its statistic with at most this probability.
MAX_COINCIDENCE = 1e-3
MAX_FOOTER_ROWS = 10
MAX_TESTED_COLUMNS = 50
MAX_TESTED_ROWS = 2000
TESTED_ROWS_PER_LABEL = 10

_SUM = (
    r"(?:grand |sub-? ?)?totals?|sums?|summe|gesamt\w*|insgesamt|totale|totaal|somme|suma|summa"
    "|soma|razem|celkem|итого|всего|сумма|合计|总计|總計|合計|小计|小計|总和|합계|Σ"
)
_MEAN = "mean|average|avg|mittelwert|durchschnitt|moyenne|promedio|média|среднее|平均值?|평균"
_SPREAD = r"std|st(?:d|andard)?\.? ?(?:dev(?:iation)?|err(?:or)?)|variance|s\.?d|sem"
_INTERVAL = r"range|(?:\d+ ?% ?)?ci"
# Labels that make a closing row ambiguous whatever its numbers. "Std (5 ppm)" is a standard.
_SUMMARY_LABEL = re.compile(
    rf"(?i)(?:(?P<total>{_SUM})|(?:\w+ )?(?:{_MEAN}))[.:*]?(?: ?\(.*\))?"
    rf"|(?:{_SPREAD}|{_INTERVAL}|median)[.:*]?(?: ?\(n ?=.*\))?"
)
_WORD, _CELL = r"(?i)(?:^|[ _(])(?:{})(?:$|[ _:.*)])", r"(?i)^\s*(?:{})\.?:?(?: ?\(.*\))?\s*$"
# Each label pattern, with the statistics that it may denote.
_STATISTICS: dict[str, Callable[[FloatArray], list[float]]] = {
    _WORD.format(f"{_SUM}|all|overall"): lambda x: [x.sum(), x.mean()],
    _WORD.format(_MEAN): lambda x: [x.mean()],
    _CELL.format(rf"{_SPREAD}|se|%? ?(?:cv|rsd) ?%?"): lambda x: [
        *(x.std(), sd := x.std(ddof=1), sd**2, sd / len(x) ** 0.5, 100 * sd / x.mean())
    ],
    _CELL.format(_INTERVAL): lambda x: [np.ptp(x)],
    _CELL.format("median"): lambda x: [float(np.median(x))],
    _CELL.format("min(?:imum)?"): lambda x: [x.min()],
    _CELL.format("max(?:imum)?"): lambda x: [x.max()],
    _CELL.format("n|count"): lambda x: [len(x)],
    # Dilutions have these labels too, so only adjoining summary rows make them ambiguous.
    _CELL.format("25%|50%|75%"): lambda x: [],
}
_ANY_LABEL = "|".join(f"(?:{pattern})" for pattern in _STATISTICS)


def classify_summary_rows(
    layout: TableLayout, numbers: list[FloatArray], texts: list[pa.ChunkedArray]
) -> tuple[list[int], list[int]]:
    """Return the indices into `layout.rows` of the summary rows, and of the ambiguous rows."""
    labels: dict[int, str] = {}
    for cells in reversed(texts):
        labels |= find_matching_cells(cells, _ANY_LABEL)
    numbers, row_count = numbers[:MAX_TESTED_COLUMNS], len(layout.rows)
    footer, is_detached = _find_footer(layout, labels)
    with np.errstate(all="ignore"):
        confirmed, ambiguous = _classify_labelled_rows(numbers, labels, row_count)
        ambiguous.update(_find_sums_and_means(numbers, footer) if numbers else ())
    for row in {0, *footer}.intersection(labels):
        first = next(filter(None, layout.grid.get_cells(layout.rows[row])), "")
        match = _SUMMARY_LABEL.fullmatch(first)
        if match and (row or match["total"]) and countOf(labels.values(), first) == 1:
            ambiguous.add(row)
    if is_detached or (ambiguous.intersection(footer) and confirmed.isdisjoint(footer)):
        ambiguous.update(footer)
    if (last := max(confirmed | ambiguous, default=0)) >= max(2, row_count - MAX_FOOTER_ROWS):
        ambiguous.update(range(last, row_count))
    return sorted(confirmed), sorted(ambiguous - confirmed)


def _find_footer(layout: TableLayout, labels: dict[int, str]) -> tuple[range, bool]:
    """Return the closing rows whose labels set them apart, and whether a blank line does too.

    Such a label names a statistic, is empty, or breaks a pattern such as S1, S2, S3.
    """
    grid, rows, count = layout.grid, layout.rows, len(layout.rows)
    tail = rows[-3 * MAX_FOOTER_ROWS :] if layout.schema.types[0] == "text" else ()
    stems = [re.sub(r"\d+", "", grid.get_cells(row)[0]) for row in tail]
    is_patterned = 2 * len(set(stems)) <= len(stems) + 2
    gaps = [count - n for n, row in enumerate(tail[:0:-1], 1) if grid.is_after_blank_row(row)]
    gap = gaps[0] if len(gaps) == 1 and 3 * gaps[0] >= 2 * count else count

    def is_apart(row: int) -> bool:
        stem = stems[row - count] if stems else ""
        is_new = stems.count(stem) == 1 and (is_patterned or row >= gap)
        return row in labels or is_new or (stem == "" and 2 * stems.count("") < len(stems))

    candidates = range(min(count - 1, 2) or 1, count)[-MAX_FOOTER_ROWS:]
    start = min(takewhile(is_apart, reversed(candidates)), default=count)
    return range(start, count), start <= gap < count


def _classify_labelled_rows(
    numbers: list[FloatArray], labels: dict[int, str], row_count: int
) -> tuple[set[int], set[int]]:
    """Return the rows that are summaries, and those whose evidence is inconclusive."""
    rows = sorted(labels)
    # A run is a range of adjoining labelled rows.
    starts = [row for row in rows if row - 1 not in labels]
    stops = [row + 1 for row in rows if row + 1 not in labels]

    @cache
    def summarize_rows(pattern: str, start: int, stop: int, keep_labelled: bool) -> list[_Terms]:
        skipped = np.array([] if keep_labelled else rows, dtype=np.intp)
        return [_Terms(np.delete(column[start:stop], skipped), pattern) for column in numbers]

    @cache
    def compute_coincidence(row: int) -> float:
        """Test the rows above, the rows below, and the whole table. Infinity is no match."""
        index = bisect(starts, row) - 1
        start, stop = starts[index], stops[index]
        scopes = [
            (stops[index - 1] if index else 0, start, True),
            (stop, starts[index + 1] if index + 1 < len(starts) else row_count, True),
            (0, row_count, False),
            *[(0, start, True)] * (stop == row_count),
        ]
        values = [float(column[row]) for column in numbers]
        patterns = [pattern for pattern in _STATISTICS if re.search(pattern, labels[row])]
        summaries = (summarize_rows(pattern, *scope) for pattern in patterns for scope in scopes)
        return min((_match_row(values, terms) for terms in summaries), default=math.inf)

    groups = defaultdict(list)
    for row in rows:
        groups[re.sub(r"\d+", "", labels[row])].append(row)
    # Where "average" is a grade, only a few of its rows are near the mean.
    matching = [
        group
        for group in list(groups.values())[-MAX_TESTED_ROWS:]
        if np.isfinite([*map(compute_coincidence, group[:TESTED_ROWS_PER_LABEL])]).mean() > 0.5
    ]
    candidates = {row for group in matching for row in group}
    confirmed, ambiguous = set(), set(candidates)
    # The rows of one label, and adjoining rows such as Mean and SD, corroborate each other.
    for group in [*matching, *map(range, starts, stops, strict=True)] if matching else []:
        matches = [r for r in group if r in candidates and compute_coincidence(r) < math.inf]
        if math.prod(map(compute_coincidence, matches)) <= MAX_COINCIDENCE:
            confirmed.update(matches)
            ambiguous.update(group)
    return confirmed, ambiguous


class _Terms:
    """The values of one column that a summary row may describe."""

    def __init__(self, values: FloatArray, pattern: str) -> None:
        values = values[np.isfinite(values)]
        self.count = len(values)
        self.statistics = _STATISTICS[pattern](values) if self.count > 1 else []
        if self.statistics:
            self.range, self.magnitude = np.ptp(values), np.abs(values).max()
            self.resolution = min(map(_compute_resolution, values[-20:].tolist()))

    def compute_coincidence(self, value: float) -> float | None:
        """Return the probability that a datum is as near a statistic, or None for no match."""
        error = min((abs(value - statistic) for statistic in self.statistics), default=math.nan)
        if not error < math.inf:
            return None
        rounding = 0.51 * _compute_resolution(value) + 1e-9 * abs(value)
        is_outside = abs(value) > 1.5 * self.magnitude and self.count > 2
        # The terms may be displayed with fewer digits than they were summed with.
        term_rounding = 0.5 * self.resolution * self.count ** (0.5 if is_outside else -0.5)
        scale = abs(value) if is_outside else self.range
        if error > min(rounding + term_rounding, 0.1 * scale) + 1e-9 * abs(value):
            return None
        window = max(2 * error, min(2 * rounding, self.resolution))
        return min(1, window / scale) * (0.01 if is_outside else 1) if scale else 1


def _match_row(values: list[float], columns: list[_Terms]) -> float:
    """Return the probability of a coincidence, or infinity unless most of the values match."""
    given = [(v, terms) for v, terms in zip(values, columns, strict=True) if math.isfinite(v)]
    matches = [p for v, terms in given if (p := terms.compute_coincidence(v)) is not None]
    probability = math.prod(matches) * (1 if len(matches) == len(given) else 100)
    if 2 * len(matches) > len(given):
        return min(probability, 1)
    return 1 if matches and probability <= 10 * MAX_COINCIDENCE else math.inf


def _find_sums_and_means(numbers: list[FloatArray], footer: range) -> Iterator[int]:
    """Yield the rows that equal the sum or the mean of the rows above, whatever their labels.

    The rows above start at the first row, or below the previous such row.
    """
    start = max(len(numbers[0]) - MAX_TESTED_ROWS, 0)
    initial = np.array([_sum_finite(c[:start]) for c in numbers]).T[:, :, None] if start else 0
    while (block := np.array([column[start:] for column in numbers])).size:
        terms = np.array([np.where(is_given := np.isfinite(block), block, 0), is_given])
        sums, counts = terms.cumsum(axis=2) - terms + initial
        errors = np.maximum(abs(block - np.array([sums, sums / counts])) - 1e-9 * abs(block), 0)
        # Only the closing rows may be rounded.
        tolerances = 0.51 * (np.arange(block.shape[1], 0, -1) <= MAX_FOOTER_ROWS)
        for index, statistic in np.argwhere(~(errors > tolerances).any(axis=1).T).tolist():
            columns, is_last = block[:, : index + 1], index + 1 == block.shape[1]
            if _is_summary(columns, errors[statistic, :, index], start + index in footer, is_last):
                yield start + index
                start, initial = start + index + 1, 0
                break
        else:
            return


def _is_summary(columns: FloatArray, errors: FloatArray, is_footer: bool, is_last: bool) -> bool:
    """Return whether the last values, with these errors from a statistic, may be that statistic."""
    is_given = np.isfinite(errors)
    errors, columns = errors[is_given], columns[is_given]
    values, above = columns[:, -1], columns[:, :-1].T
    resolutions = np.array([*map(_compute_resolution, values.tolist())])
    if not above.size or (errors > 0.51 * resolutions).any():
        return False
    low, high = np.fmin.reduce(above), np.fmax.reduce(above)
    is_varying, is_inside = high > low, (low <= values) & (values <= high)
    if not is_varying.any() or (errors > 0.1 * (high - low)).any():
        return False
    # The next term of a series 0, 1, 2 and the centre of a factorial design are planned data.
    is_series = (abs(np.diff(columns, 2)) <= 1e-9 * abs(values[:, None])).all(axis=1) & is_varying
    is_level = np.isclose(values, [low, (low + high) / 2, high], atol=0).any(axis=0)
    is_factor = ((above == low) | (above == high)).all(axis=0) & is_varying & is_level
    is_planned = is_series.any() or (len(above) > 2 and is_factor.sum() > 1)
    is_exact, is_single = is_last and not errors.any(), len(values) == 1
    has_terms = above.any(axis=1).sum() > (1 if is_exact and not is_single else 2)
    if is_planned or not has_terms or (is_single and not (is_last and is_given.all())):
        return is_footer
    coincidence = np.minimum(resolutions / (high - low), 1).prod() * (1 if is_last else 10)
    return bool(is_footer or is_exact or not is_inside.all() or coincidence <= MAX_COINCIDENCE)


def _sum_finite(column: FloatArray) -> tuple[float, int]:
    """Return the sum and the count of the finite values, without the copy that `nansum` makes."""
    if math.isfinite(total := column.sum()):
        return total, len(column)
    is_finite = np.isfinite(column)
    return column.sum(where=is_finite), int(np.count_nonzero(is_finite))


def _compute_resolution(value: float) -> float:
    """Return the unit of the last digit: 0.01 for 18.41, and 1 for an integer."""
    return 10.0 ** int(Decimal(repr(value).removesuffix(".0")).as_tuple().exponent)
