"""The search for the global minimum of a separable model, from all, some or no starting values.

Call these functions with NumPy's floating-point warnings disabled.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Protocol

import numpy as np

from numeric.data.arrays import Array
from numeric.errors import ConvergenceError
from numeric.optimize.linearization import Minimum, SolverFailure
from numeric.optimize.optimality import find_minimum
from numeric.optimize.problem import BlockData
from numeric.optimize.sampling import (
    bin_rows,
    compute_row_probabilities,
    compute_signal,
    has_residual_structure,
    sample_rows,
)
from numeric.optimize.variable_projection import (
    LARGE_ROW_COUNT,
    Columns,
    SeparableObjective,
    project_candidates,
    refine_candidates,
    select_rows,
)

_SEARCH_ROWS, _FINAL_ROWS, _MAX_ROWS = 400, 4000, 50_000
_DRAW_FACTORS = (1, 1, 2, 4, 8)
"""The factor on the number of candidates, in each successive search."""
_WINDOW_ROWS, _WINDOW_GROWTH = 200, 1.35
_REQUIRED_AGREEMENT = 3
_MAX_CYCLES = 8
_START_COUNT = 6
_INSIGNIFICANT_REDUCTION = 10.0
"""A reduction in `rss` that chance alone can give, in units of the residual variance."""
_CHANCE_REDUCTION = 40.0
"""The same for the best of all the candidates of a search."""


class CandidateSampler(Protocol):
    """Draws parameter vectors from the form of a model and the scales of its data."""

    components: Sequence[Sequence[int]]
    """The nonlinear parameters of each part of the model, such as one peak of several."""
    is_periodic: bool
    has_coupled_rates: bool
    """Whether several parameters determine how one angle varies between rows, as in a chirp."""

    def set_residuals(self, residuals: Array) -> None:
        """Concentrate later draws on what the best candidate does not explain."""

    def has_spectral_peak(self, residuals: Array) -> bool:
        """Whether the residuals hold a wave in the variables of the model's periodic terms."""

    def draw_candidates(self, base: Array, indices: Sequence[int], count: int) -> Array:
        """`count` copies of `base`, one a row, with random values at `indices`."""

    def generate_neighbors(self, params: Array) -> list[Array]:
        """Batches of candidates in the basins next to that of `params`."""


type SamplerFactory = Callable[[SeparableObjective, np.random.Generator, int], CandidateSampler]


class SearchEvent(Enum):
    """Each value is the template of the note."""

    START_FAILED = "The start led to no minimum, so the starting values were searched for instead."
    START_POOR = "The start led to a poor local minimum (RSS {:.6g}), so a search found this one."
    LOWER_ELSEWHERE = (
        "This is the minimum that the start leads to. A lower one (RSS {:.6g}) exists: omit the "
        "start to get it."
    )
    LOWER_ON_OTHER_BRANCH = (
        "This is the minimum on the branch of the start. The sum of squares is lower (RSS {:.6g}) "
        "where the parameters exchange roles, which evades a bound."
    )
    LOWER_AT_DIVERGENCE = (
        "The sum of squares is slightly lower (RSS {:.6g}) where a parameter diverges or has no "
        "effect. This is the best verified minimum that was found; the data determine it weakly."
    )
    RESIDUAL_STRUCTURE = (
        "The residuals have structure that independent noise does not explain. Either the model "
        "does not fit the data, the errors are correlated, or the search missed a lower minimum. "
        "Check the residuals, and give a start if the model is right."
    )
    INSIGNIFICANT_FIT = (
        "The model explains no more than a search could find in noise. Either the data hold no "
        "such signal, or the search missed it. Give a start if you know one."
    )


@dataclass(frozen=True)
class SearchNote:
    """`rss` is that of the other point that the note mentions, or else of the result."""

    event: SearchEvent
    rss: float

    def __str__(self) -> str:
        return self.event.value.format(self.rss)


def find_global_minimum(
    objective: SeparableObjective,
    create_sampler: SamplerFactory,
    start: Mapping[int, float],
    tss: float,
) -> tuple[Minimum, list[SearchNote]]:
    """`start` holds any of the free parameters, by index. `tss` is the total sum of squares."""
    size = len(objective.names)
    is_complete = len(start) == size
    local = None
    if is_complete:
        local = objective.find_local_minimum(np.array([start[index] for index in range(size)]))
        if isinstance(local, Minimum) and not _is_poor_fit(objective, local, tss):
            return local, []
    elif start.keys() & set(objective.kernels.nonlinear_indices):
        local = _repeat_search(objective, create_sampler, start, None)[0]
    best, notes = _repeat_search(objective, create_sampler, {}, local)
    if isinstance(best, SolverFailure):
        raise best.error
    if isinstance(local, SolverFailure) and is_complete:
        notes.insert(0, SearchNote(SearchEvent.START_FAILED, local.rss))
    elif isinstance(local, Minimum) and best is not local:
        if _is_separate_feature(objective, local, best, tss):
            return local, [SearchNote(SearchEvent.LOWER_ELSEWHERE, best.rss)]
        if is_complete:
            notes.insert(0, SearchNote(SearchEvent.START_POOR, local.rss))
    return best, notes


def _is_lower(objective: SeparableObjective, rss: float, reference: Minimum) -> bool:
    """Whether `rss` is below that of `reference` by more than rounding error."""
    margin = 10 * objective.estimate_noise(reference.linearization)
    return math.sqrt(rss) < math.sqrt(reference.rss) * (1 - 1e-8) - margin


def _repeat_search(
    objective: SeparableObjective,
    create_sampler: SamplerFactory,
    start: Mapping[int, float],
    local: Minimum | SolverFailure | None,
) -> tuple[Minimum | SolverFailure, list[SearchNote]]:
    """The lowest minimum, or `local` if none is lower.

    While the residuals have structure, the search is repeated with more draws. If independent
    searches keep ending at the same point, that structure is a lack of fit of the model.
    """
    best = local if isinstance(local, Minimum) else None
    failure = local if isinstance(local, SolverFailure) else None
    is_large = objective.row_count >= LARGE_ROW_COUNT
    search_results = []
    factors = _DRAW_FACTORS[:-1] if len(objective.kernels.nonlinear_indices) > 8 else _DRAW_FACTORS
    for seed, draw_factor in enumerate(factors):
        search = _MultistartSearch(objective, create_sampler, start, seed, draw_factor)
        lowest_rss = math.inf
        for params in search.find_starts()[: 2 if is_large else None]:
            if best and np.sum(objective.compute_residuals(params) ** 2) > 1.02 * best.rss:
                continue
            outcome = find_minimum(objective, params)
            lowest_rss = min(lowest_rss, outcome.rss)
            if isinstance(outcome, SolverFailure):
                failure = failure if failure and failure.rss < outcome.rss else outcome
            elif best is None or _is_lower(objective, outcome.rss, best):
                best = outcome
        search_results.append(lowest_rss)
        is_lowest = best is not None and not (failure and _is_lower(objective, failure.rss, best))
        # Many overlapping components have minima too close in `rss` to leave structure.
        needs_second_search = not seed and len(search.sampler.components) >= 4
        defect = search.diagnose_residuals(best) if best else None
        if is_lowest and not needs_second_search and (search.is_exhaustive or not defect):
            break
        lowest_rss = min(search_results) * (1 + 1e-4)
        agreement = sum(rss <= lowest_rss for rss in search_results)
        # Sidebands attract every short search alike, so there agreement shows little.
        is_ambiguous = (
            best and search.sampler.is_periodic and best.rss > 0.2 * search.signal_squares
        )
        if agreement >= _REQUIRED_AGREEMENT - is_large + bool(is_ambiguous):
            break
    notes = [SearchNote(defect, best.rss)] if best and defect else []
    if best and is_lowest:
        return best, notes
    if failure is None or (failure is local and failure.rss == math.inf):
        raise ConvergenceError(
            "The model is not finite on every row for any parameter values that were tried. "
            "Check for a logarithm, root or division that is undefined on the data, or set `start`."
        )
    variance = failure.rss / max(objective.row_count - len(objective.names), 1)
    if best is None or best.rss - failure.rss > _INSIGNIFICANT_REDUCTION * variance:
        return failure, []
    return best, [SearchNote(SearchEvent.LOWER_AT_DIVERGENCE, failure.rss), *notes]


def _has_structure(objective: SeparableObjective, minimum: Minimum, tss: float) -> bool:
    """The test across predictors costs as much as a fit, so only large residuals get it."""
    columns, residuals = objective.data.predictors, objective.compute_residuals(minimum.params)
    subsets = [columns] if minimum.rss > 0.2 * tss else [[column] for column in columns]
    return any(has_residual_structure(subset, residuals, 0.3) for subset in subsets)


def _is_poor_fit(objective: SeparableObjective, minimum: Minimum, tss: float) -> bool:
    """Whether the fit explains almost nothing, or leaves large residuals that are not noise."""
    if minimum.rss <= 0.02 * tss or not objective.kernels.nonlinear_indices:
        return False
    return minimum.rss > 0.7 * tss or _has_structure(objective, minimum, tss)


def _is_separate_feature(
    objective: SeparableObjective, local: Minimum, best: Minimum, tss: float
) -> bool:
    """Whether `local` fits a real feature that `best` omits, such as the smaller of two peaks."""
    is_real = tss - local.rss > 0.1 * (tss - best.rss)
    is_incomplete = best.rss > 0.25 * local.rss or best.rss > 0.1 * tss
    return is_real and is_incomplete and _has_structure(objective, best, tss)


class _MultistartSearch:
    """Draws all nonlinear parameters, refines the best, then redraws one component at a time."""

    def __init__(
        self,
        objective: SeparableObjective,
        create_sampler: SamplerFactory,
        start: Mapping[int, float],
        seed: int,
        draw_factor: int,
    ) -> None:
        self.given_start, self.draw_factor, self.rng = (
            start,
            draw_factor,
            np.random.default_rng(seed),
        )
        self.is_repeat, self.nonlinear = seed > 0, objective.kernels.nonlinear_indices
        if objective.row_count > 1.5 * _MAX_ROWS:
            probabilities = compute_row_probabilities(compute_signal(objective.data))
            data = sample_rows(objective.data, probabilities, _MAX_ROWS, self.rng)
            objective = objective.replace_data(data)
        self.objective, self.sampler = objective, create_sampler(objective, self.rng, draw_factor)
        # One search covers the whole range of a single parameter, unless that is a frequency.
        self.is_exhaustive = len(self.nonlinear) <= 1 and not self.sampler.is_periodic
        self.signal = compute_signal(objective.data)
        self.signal_squares = float(self.signal.dot(self.signal))
        self.sample = self._reduce_rows(_SEARCH_ROWS)
        self.starts, self.rss = np.empty((0, len(objective.names))), np.empty(0)

    def find_starts(self) -> Array:
        """Distinct starts, one a row, in ascending order of `rss`."""
        nonlinear = self.nonlinear
        size, base = len(nonlinear), np.ones(len(self.objective.names))
        for _ in range(1 if size <= 1 else 2):
            self._redraw_indices(base, nonlinear, 250 * min(size + 1, 4), 12 + 4 * min(size, 5))
        if not len(self.rss):
            return self.starts
        if self.is_repeat and self.sampler.has_coupled_rates:
            for _ in range(2 + self.draw_factor):
                self._refine_best(self._fit_growing_window(base), 10)
        components = self.sampler.components
        if len(components) == 1:
            components = [[index] for index in nonlinear] if size > 1 else []
        sampler_rss = None
        for _ in range(_MAX_CYCLES):
            previous_rss = self.rss[0]
            for indices in components:
                if sampler_rss != self.rss[0]:
                    sampler_rss = self.rss[0]
                    self.sampler.set_residuals(self._compute_residuals())
                self._redraw_indices(self.starts[0], indices, 120 * min(len(indices), 2), 10)
            for candidates in self.sampler.generate_neighbors(self.starts[0]):
                self._refine_best(candidates, 10)
            if self.rss[0] > previous_rss * (1 - 1e-3):
                break
        if self.sample is not self.objective:
            sample = self._reduce_rows(_FINAL_ROWS, self._compute_residuals())
            params, rss = refine_candidates(sample, self.starts, 30)
            return params[_select_distinct(rss)]
        return self.starts

    def diagnose_residuals(self, minimum: Minimum) -> SearchEvent | None:
        """The evidence, if any, that `minimum` is not the global one."""
        objective = self.objective
        if math.sqrt(minimum.rss) < 1e3 * objective.estimate_noise(minimum.linearization):
            return None
        residuals = objective.compute_residuals(minimum.params)
        rss = residuals.dot(residuals)
        is_correlated = has_residual_structure(objective.data.predictors, residuals, 0.1)
        if is_correlated or self.sampler.has_spectral_peak(residuals):
            return SearchEvent.RESIDUAL_STRUCTURE
        chance_reduction = min(rss, _CHANCE_REDUCTION * rss / objective.row_count)
        if not self.is_exhaustive and self.signal_squares - rss < chance_reduction:
            return SearchEvent.INSIGNIFICANT_FIT
        return None

    def _fit_growing_window(self, base: Array) -> Array:
        """Candidates that are fitted to the rows near a random one, then to more and more rows.

        A window of a few cycles has few local minima, and each fit predicts the phase of the next
        rows to within a half turn, so it remains in the basin of the global minimum.
        """
        data, rng = self.objective.data, self.rng
        center = rng.choice(len(self.signal), p=compute_row_probabilities(self.signal))
        distances = sum(((x - x[center]) / (np.ptp(x) or 1.0)) ** 2 for x in data.predictors)
        order = np.argsort(distances, kind="stable")
        row_count = max(len(order) * 2 ** rng.uniform(-4, -1.5), 5 * len(base))
        candidates = np.empty((0, len(base)))
        while row_count < len(order):
            rows = rng.permutation(order[: int(row_count)])[:_WINDOW_ROWS]
            window = self.objective.replace_data(select_rows(data, rows))
            if len(candidates):
                neighbors = self.sampler.generate_neighbors(candidates[0])
                added = [select_candidates(window, batch, 6, rng) for batch in neighbors]
            else:
                drawn = self._draw_candidates(base, self.nonlinear, 600)
                added = [select_candidates(window, drawn, 30, rng)]
            candidates, rss = refine_candidates(window, np.concatenate([candidates, *added]), 12)
            candidates = candidates[_select_distinct(rss)[:30]]
            row_count *= _WINDOW_GROWTH
        return candidates

    def _reduce_rows(self, count: int, *residuals: Array) -> SeparableObjective:
        """Bins have less noise than a sample, but they would attenuate a periodic model."""
        data: BlockData[Columns] = self.objective.data
        if self.objective.row_count <= 1.5 * count:
            return self.objective
        probabilities = compute_row_probabilities(self.signal, *residuals)
        if len(data.predictors) == 1 and not self.sampler.is_periodic:
            return self.objective.replace_data(bin_rows(data, probabilities, count))
        return self.objective.replace_data(sample_rows(data, probabilities, count, self.rng))

    def _compute_residuals(self) -> Array:
        residuals = self.objective.compute_residuals(self.starts[0])
        return np.nan_to_num(residuals, posinf=0.0, neginf=0.0)

    def _draw_candidates(self, base: Array, indices: Sequence[int], count: int) -> Array:
        """A parameter that has a value in `start` takes it, and is not drawn."""
        base = base.copy()
        for index in self.given_start.keys() & indices:
            base[index] = self.given_start[index]
        indices = [index for index in indices if index not in self.given_start]
        return self.sampler.draw_candidates(base, indices, count if indices else 1)

    def _redraw_indices(
        self, base: Array, indices: Sequence[int], draw_count: int, refine_count: int
    ) -> None:
        candidates = self._draw_candidates(base, indices, self.draw_factor * draw_count)
        self._refine_best(candidates, self.draw_factor * refine_count)

    def _refine_best(self, candidates: Array, count: int) -> None:
        """Refine `count` of the candidates, and merge the results into the finalists."""
        candidates = select_candidates(self.sample, candidates, count, self.rng)
        params, rss = refine_candidates(self.sample, candidates, 14)
        best = _select_distinct(rss)[: max(3, count // 4)]
        params, rss = refine_candidates(self.sample, params[best], 40)
        params, rss = np.concatenate([self.starts, params]), np.concatenate([self.rss, rss])
        best = _select_distinct(rss)[:_START_COUNT]
        self.starts, self.rss = params[best], rss[best]


def select_candidates(
    objective: SeparableObjective, candidates: Array, count: int, rng: np.random.Generator
) -> Array:
    """At most `count` feasible candidates of low `rss`, with their optimal linear parameters."""
    if bounds := objective.bounds:
        # A value that is still infeasible after reflection is drawn uniformly.
        reflected = 2 * bounds.clip(candidates) - candidates
        uniform = bounds.lower + (bounds.upper - bounds.lower) * rng.random(candidates.shape)
        candidates = np.where(bounds.clip(reflected) == reflected, reflected, uniform)
    candidates, rss = project_candidates(objective, candidates)
    order = np.argsort(rss, kind="stable")[: np.isfinite(rss).sum()]
    # The best candidates often share one basin, so the ranks are spaced geometrically.
    ranks = np.arange(count) + np.geomspace(1, len(order) / 3 + 1, count).astype(int) - 1
    return np.asarray(candidates[order[ranks[ranks < len(order)]]])


def _select_distinct(rss: Array) -> list[int]:
    """The indices of the finite values in ascending order, without near duplicates."""
    selected: list[int] = []
    for index in np.argsort(rss, kind="stable")[: np.isfinite(rss).sum()]:
        if not selected or rss[index] > rss[selected[-1]] * (1 + 1e-5):
            selected.append(int(index))
    return selected
