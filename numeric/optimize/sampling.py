"""Structure in the data: tests of residuals, and importance sampling of rows and frequencies."""

import math
from collections.abc import Sequence
from enum import Enum

import numpy as np
lazy from scipy.spatial import KDTree

from numeric.data.arrays import Array
from numeric.optimize.constraints import Indices
from numeric.optimize.problem import BlockData
from numeric.optimize.variable_projection import Columns, select_rows

_MAX_TESTED_ROWS, _BLOCK_ROWS = 5000, 24
MAX_DIMENSIONS = 6
_MAX_INTERVALS = (2**17, 128, 26, 8, 4, 3)
"""Along each axis, by the number of axes. The FFT then has about a million entries at most.
A repeated search has up to eight times as many."""


def compute_signal(data: BlockData[Columns]) -> Array:
    """The weighted deviations of the response from its median."""
    response = data.response
    return data.apply_weights(response - np.median(response[:: len(response) // 5000 | 1]))


def mix_distributions(parts: Sequence[Array]) -> Array:
    """The equal mixture of those unnormalised distributions that have a finite, positive sum."""
    usable = [part / total for part in parts if 0 < (total := part.sum()) < np.inf]
    return np.asarray(np.mean(usable or [np.full(len(parts[0]), 1 / len(parts[0]))], axis=0))


def compute_row_probabilities(*signals: Array) -> Array:
    """Rows with a large signal are oversampled, so that a sample keeps narrow peaks."""
    return mix_distributions([np.ones(len(signals[0])), *(signal**2 for signal in signals)])


def sample_rows(
    data: BlockData[Columns], probabilities: Array, count: int, rng: np.random.Generator
) -> BlockData[Columns]:
    """About `count` rows, weighted so that their `rss` estimates that of all rows."""
    rows = np.flatnonzero(rng.random(len(probabilities)) < count * probabilities)
    sample = select_rows(data, rows)
    sqrt_weights = sample.apply_weights(np.minimum(count * probabilities[rows], 1.0) ** -0.5)
    return BlockData(sample.predictors, sample.response, sqrt_weights)


def bin_rows(data: BlockData[Columns], probabilities: Array, count: int) -> BlockData[Columns]:
    """About `count` means of rows that are adjacent in the only predictor."""
    data = select_rows(data, order := np.argsort(data.predictors[0], kind="stable"))
    x, weights = data.predictors[0], data.apply_weights(np.ones(len(order))) ** 2
    is_first = np.diff(np.floor(count * np.cumsum(probabilities[order])), prepend=-1.0) > 0
    # No bin spans one of the widest gaps.
    is_first[1 + np.argpartition(np.diff(x), -count // 8)[-count // 8 :]] = True
    starts = np.flatnonzero(is_first)
    totals, x_sums, y_sums = (np.add.reduceat(weights * v, starts) for v in (1.0, x, data.response))
    return BlockData([x_sums / totals], y_sums / totals, np.sqrt(totals))


def has_residual_structure(columns: Columns, residuals: Array, min_correlation: float) -> bool:
    """Whether residuals at neighbouring points are significantly correlated.

    Half the mean squared difference between neighbours estimates the noise variance, whatever the
    model. Neighbours are taken along each predictor, and in the space of all of them.
    """
    stride = len(residuals) // _MAX_TESTED_ROWS + 1
    columns, residuals = [column[::stride] for column in columns], residuals[::stride]
    if not (rss := residuals.dot(residuals)):
        return False

    def estimate_correlation(differences: Array) -> float:
        return float(1 - differences.dot(differences) / (2 * rss))

    stderr = 1 / math.sqrt(len(residuals))
    limit, strict_limit = (max(min_correlation, z * stderr) for z in (2.5, 4.0))
    for column in columns:
        ordered = residuals[np.argsort(column, kind="stable")]
        first, second = (estimate_correlation(ordered[k:] - ordered[:-k]) for k in (1, 2))
        # An oscillation with a period of a few rows is negatively correlated at one of the lags.
        if first > limit or min(first, second) < -strict_limit:
            return True
        if _has_local_correlation(ordered, min_correlation):
            return True
    if len(columns) < 2:
        return False
    points = np.column_stack([(x - x.min()) / (np.ptp(x) or 1.0) for x in columns])
    nearest = KDTree(points).query(points, k=2)[1]
    # A replicate may be listed before the point itself.
    neighbors = np.where(nearest[:, 0] == np.arange(len(points)), nearest[:, 1], nearest[:, 0])
    return estimate_correlation(residuals - residuals[neighbors]) > strict_limit


def _has_local_correlation(ordered: Array, min_correlation: float) -> bool:
    """A chirp's correlation changes sign along the rows, so each block is tested separately.

    A block's score is normalised by its own products, so the noise variance may vary by row.
    """
    block_count = (len(ordered) - 2) // _BLOCK_ROWS
    size = block_count * _BLOCK_ROWS
    products = [ordered[:size] * ordered[lag : size + lag] for lag in (1, 2)]
    blocks = np.reshape(products, (2 * block_count, _BLOCK_ROWS))
    chi_squared = np.nansum(blocks.sum(axis=1) ** 2 / np.vecdot(blocks, blocks))
    excess = chi_squared - len(blocks)
    return bool(excess > max(5 * math.sqrt(2 * len(blocks)) + 5, min_correlation**2 * size))


class AngleRole(Enum):
    """The probabilities of drawing a peak, the midpoint of two peaks, and their spacing."""

    PLAIN = (1.0, 0.0, 0.0)
    FACTOR = (0.45, 0.2, 0.35)
    CARRIER = (0.3, 0.7, 0.0)
    MODULATION = (0.05, 0.0, 0.95)


def draw_indices(cumulative: Array, count: int, rng: np.random.Generator) -> Indices:
    """Sample from a cumulative distribution."""
    return np.minimum(np.searchsorted(cumulative, rng.random(count)), len(cumulative) - 1)


class Periodogram:
    """The joint spectrum over some features, such as x and z, or x and x².

    It is an FFT, with each row moved to the nearest cell of a uniform grid. A frequency is given as
    its phase range: the angle from the least value of its feature to the greatest.
    """

    def __init__(self, features: Sequence[Array], signal: Array, draw_factor: int) -> None:
        limit = _MAX_INTERVALS[len(features) - 1] * min(draw_factor, 4) ** (1.5 / len(features))
        intervals = np.array([min(_count_resolved_intervals(x), limit) for x in features])
        oversampling = 4 if len(features) == 1 and intervals[0] < 5_000 else 1
        cell_counts = np.rint(intervals).astype(int) * oversampling
        self._shape = tuple(3 * cell_counts)
        if len(features) == 1:
            self._shape = (1 << int(2 * oversampling * cell_counts[0]).bit_length(),)
        cells = [
            np.rint((x - x.min()) / (np.ptp(x) or 1.0) * count).astype(np.intp)
            for x, count in zip(features, cell_counts, strict=True)
        ]
        self._cells = np.ravel_multi_index(cells, self._shape)
        cycles = [*map(np.fft.fftfreq, self._shape[:-1]), np.fft.rfftfreq(self._shape[-1])]
        self._axes = [2 * np.pi * c * count for c, count in zip(cycles, cell_counts, strict=True)]
        self._max_ranges = np.pi * intervals
        self._axes[-1] = self._axes[-1][self._axes[-1] <= self._max_ranges[-1] * (1 + 1e-12)]
        self._signal_spectrum = self._compute_spectrum(signal)
        self._residuals: Array | None = None
        self._cumulative = np.cumsum(self._signal_spectrum)

    def set_residuals(self, residuals: Array | None) -> None:
        if residuals is not None and residuals is not self._residuals:
            spectrum = (self._signal_spectrum + self._compute_spectrum(residuals)) / 2
            self._residuals, self._cumulative = residuals, np.cumsum(spectrum)

    def has_peak(self, residuals: Array) -> bool:
        """Whether the power at some frequency exceeds what noise gives once in a thousand times."""
        magnitudes = self._compute_magnitudes(residuals)
        threshold = (np.log(len(magnitudes)) + 7) * residuals.dot(residuals)
        return bool(magnitudes.max() ** 2 > threshold)

    def draw_phase_ranges(self, count: int, rng: np.random.Generator, role: AngleRole) -> Array:
        """One row a feature, and one column a draw."""
        peaks = self._draw_peaks(count, rng)
        # A square or a harmonic appears at a multiple of the model's frequency. Sidebands are
        # centred on the carrier, and spaced by multiples of the modulation frequency.
        ranges = peaks / (1 + draw_indices(np.array([0.75, 0.95, 1]), count, rng))
        if role is not AngleRole.PLAIN:
            others = self._draw_peaks(count, rng)
            spacings = (peaks - others) / rng.choice([1, 2, 3, 4], count, p=[0.35, 0.35, 0.1, 0.2])
            spacings *= np.where(spacings[-1] < 0, -1, 1)
            kinds = rng.choice(3, count, p=role.value)
            ranges = np.choose(kinds, [ranges, (peaks + others) / 2, spacings])
        log_uniform = np.exp(
            rng.uniform(np.log(0.3), np.log(self._max_ranges[:, None]), peaks.shape)
        )
        log_uniform[:-1] *= np.where(rng.random(log_uniform[:-1].shape) < 0.5, 1, -1)
        is_peak = (rng.random(count) < 0.75) & ranges.any(axis=0)
        return np.where(is_peak, ranges, log_uniform) * np.where(rng.random(count) < 0.85, 1, -1)

    def _draw_peaks(self, count: int, rng: np.random.Generator) -> Array:
        bins = draw_indices(self._cumulative, count, rng)
        indices = np.unravel_index(bins, [len(axis) for axis in self._axes])
        return np.array([axis[index] for axis, index in zip(self._axes, indices, strict=True)])

    def _compute_spectrum(self, signal: Array) -> Array:
        power = self._compute_magnitudes(signal)
        power = (power / power.max()) ** 2
        cubed = power * power * power
        # The noise floor of several axes has so many bins that it would outweigh any peak.
        return mix_distributions([power if len(self._axes) == 1 else cubed * cubed, cubed])

    def _compute_magnitudes(self, signal: Array) -> Array:
        grid = np.bincount(self._cells, signal - signal.mean(), int(np.prod(self._shape)))
        transform = np.fft.rfftn(grid.reshape(self._shape))[..., : len(self._axes[-1])]
        return np.asarray(np.abs(transform)).ravel()


def _count_resolved_intervals(x: Array) -> float:
    """For uniform spacing this is the Nyquist limit. Irregular rows resolve beyond their mean."""
    gaps = np.diff(np.unique(x))
    if not len(gaps):
        return 1.0
    return float(
        min(gaps.sum() / np.quantile(gaps, 0.2), max(min(16 * len(gaps), 20_000), len(gaps)))
    )
