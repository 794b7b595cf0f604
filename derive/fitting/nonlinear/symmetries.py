"""Parameter vectors that give the same curve: which is returned, and which others are reported.

Sign changes, swaps of like terms, phase shifts and aliases of a frequency are proposed from the
model's structure, and count only if they reproduce the curve. Any other equivalent, as in flip-flop
kinetics, is another zero of the residuals when the model is fitted to its own curve, so a search
finds it whatever the model.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray

from derive.fitting.nonlinear.compiled_model import (
    CompiledModel,
    ModelObjective,
    PeriodicTerm,
    PermutationSymmetry,
)
from derive.fitting.nonlinear.formula import CompiledFormula
from derive.fitting.nonlinear.initial_guesses import GuessSampler
from numeric.data.arrays import Array
from numeric.optimize.constraints import Constraints
from numeric.optimize.linearization import Linearization, Minimum, invert_jacobian_factor
from numeric.optimize.multistart import select_candidates
from numeric.optimize.optimality import find_minimum
from numeric.optimize.problem import BlockData
from numeric.optimize.variable_projection import (
    Columns,
    SeparableObjective,
    project_candidates,
    refine_candidates,
)

_COMPARED_ROWS = 300
_MAX_BRANCH_COST = 0.05
"""The fraction of the explained sum of squares that is given up to stay on a branch."""
_POINT_COUNT = 60
_DRAW_COUNT, _REFINED_COUNT = 600, 40
_MAX_SWAPPED = 8


def select_canonical_minimum(
    objective: ModelObjective, minimum: Minimum, start: Mapping[int, float]
) -> Minimum:
    """The equivalent nearest to `start`; then low frequencies, positive signs, ordered terms."""
    if _is_on_start_branch(objective, minimum.params, start):
        return minimum
    search = _SymmetrySearch(objective, minimum.linearization, start)
    if (params := search.find_canonical()) is search.params:
        return minimum
    outcome = find_minimum(objective, params)
    noise = objective.estimate_noise(minimum.linearization)
    max_rss = (math.sqrt(minimum.rss) * (1 + 1e-9) + 10 * noise) ** 2
    return outcome if isinstance(outcome, Minimum) and outcome.rss <= max_rss else minimum


def find_excluded_branch(
    objective: ModelObjective, point: Linearization, start: Mapping[int, float]
) -> Array | None:
    """The preferred equivalent of `point`, if the bounds exclude it.

    A fit can evade a bound by symmetry: with Bottom ≥ 0, it swaps Top and Bottom and negates the
    slope. With a `start`, only an equivalent that is nearer to it counts.
    """
    if not objective.bounds or _is_on_start_branch(objective, point.params, start):
        return None
    search = _SymmetrySearch(objective, point, start, should_ignore_bounds=True)
    params = search.find_canonical()
    is_nearer = search.rank_parameters(params)[:2] < search.rank_parameters(point.params)[:2]
    return None if objective.bounds.is_feasible(params) or (start and not is_nearer) else params


def minimize_on_branch(
    objective: ModelObjective, params: Array, rss: float, tss: float
) -> Minimum | None:
    """The bounded minimum near the infeasible `params`, unless it is much higher than `rss`."""
    assert objective.bounds
    outcome = find_minimum(objective, objective.bounds.clip(params))
    is_close = outcome.rss - rss <= _MAX_BRANCH_COST * (tss - rss)
    return outcome if isinstance(outcome, Minimum) and is_close else None


def _create_curve_objective(
    objective: ModelObjective, params: Array, columns: Columns
) -> ModelObjective:
    """The fit of the model to its own curve at `params`."""
    curve = objective.kernels.evaluate_values(params, columns, len(columns[0]) if columns else 1)
    return objective.replace_data(BlockData(columns, curve))


def _is_on_start_branch(
    objective: ModelObjective, params: Array, start: Mapping[int, float]
) -> bool:
    """Whether no sign, order or half turn separates `params` from a complete start."""
    if len(start) < len(params):
        return False
    model, values = objective.kernels, params.tolist()
    structure = model.structure
    has_symmetry = structure.permutations or structure.periodic_terms
    signed = start if has_symmetry else model.nonlinear_indices
    if any(values[i] * start[i] < 0 or (not start[i] and values[i] < 0) for i in signed):
        return False
    for symmetry in structure.permutations:
        first, second = symmetry.first[0], symmetry.second[0]
        if (values[first] - values[second]) * (start[first] - start[second]) <= 0:
            return False
    for term in structure.periodic_terms:
        pair = np.array([values, [start[i] for i in range(len(values))]]).T[:, :, None]
        columns = [column[[0, -1]] for column in objective.data.predictors]
        angles = model.evaluate_expression(term.angle, pair, columns)
        if not np.abs(angles[0] - angles[1]).max() < np.pi / 2:
            return False
    return True


class _SymmetrySearch:
    """A greedy descent in `rank_parameters`, over the symmetries of the model."""

    def __init__(
        self,
        objective: ModelObjective,
        point: Linearization,
        start: Mapping[int, float],
        *,
        should_swap: bool = True,
        should_ignore_bounds: bool = False,
    ) -> None:
        self.model, self.structure = objective.kernels, objective.kernels.structure
        self.start, self.params, self.bounds = start, point.params, objective.bounds
        self.swaps = self.structure.permutations if should_swap else ()
        predictors = objective.data.predictors
        rows = np.random.default_rng(0).permutation(objective.row_count)[:_COMPARED_ROWS]
        columns = [column[rows] for column in predictors]
        self.curve_objective = _create_curve_objective(objective, self.params, columns)
        if should_ignore_bounds:
            self.curve_objective.bounds = None
        curve = self.curve_objective.data.response
        self.tolerance = 1e-12 * curve.var() * len(curve) + 1e-22 * curve.dot(curve)
        self.phase_indices = {term.phase_index for term in self.structure.periodic_terms}
        self.end_points, self.grid_sizes = {}, {}
        for term in self.structure.periodic_terms:
            x = predictors[term.column_index]
            self.end_points[term] = [column[[x.argmin(), x.argmax()]] for column in predictors]
            self.grid_sizes[term] = _count_grid_intervals(x)
        # Distances are weighted by their effect on the curve, equally for swappable parameters.
        self.scale = point.column_norms.copy()
        for symmetry in self.structure.permutations:
            for pair in map(list, zip(symmetry.first, symmetry.second, strict=True)):
                self.scale[pair] = self.scale[pair].max()

    def find_canonical(self) -> Array:
        current = self.params
        for _ in range(20 + 2 * len(self.structure.permutations)):
            best = min([current, *self._find_equivalents(current)], key=self.rank_parameters)
            if best is current:
                break
            current = best
        return current

    def _find_equivalents(self, params: Array) -> list[Array]:
        objective, rank = self.curve_objective, self.rank_parameters
        swaps = [_swap_parameters(params, swap.first, swap.second) for swap in self.swaps]
        proposals = [*swaps, *self._generate_sign_changes(params)]
        for term in self.structure.periodic_terms:
            proposals += self._generate_aliases(params, term)
        candidates, rss = project_candidates(objective, np.array(proposals))
        # In f exp(-a t) + (1 - f) exp(-b t), a swap also changes another nonlinear parameter.
        inexact = np.flatnonzero(rss[: len(swaps)] > self.tolerance)
        if better := [index for index in inexact if rank(candidates[index]) < rank(params)]:
            candidates[better], rss[better] = refine_candidates(objective, candidates[better], 30)
        is_feasible = objective.bounds.is_feasible(candidates) if objective.bounds else True
        return list(candidates[(rss <= self.tolerance) & is_feasible])

    def _generate_sign_changes(self, params: Array) -> Iterator[Array]:
        nonlinear = self.model.nonlinear_indices
        subsets: set[tuple[int, ...]] = {(index,) for index in nonlinear}
        for indices in (*self.structure.components, nonlinear):
            subsets |= {subset for size in (2, 3) for subset in combinations(indices[:6], size)}
        for subset in sorted(subsets):
            negated = params.copy()
            negated[list(subset)] *= -1
            yield negated

    def _generate_aliases(self, params: Array, term: PeriodicTerm) -> Iterator[Array]:
        """The frequencies that the rows cannot distinguish, each with its equivalent phases."""
        angle, phase_range = self._compute_angles(params, term)
        index, start_params = term.frequency_index, params.copy()
        start_params[list(self.start)] = list(self.start.values())
        target = self._compute_angles(start_params, term)[1] if index in self.start else 0.0
        ranges = {phase_range, -phase_range}
        for period in (np.pi * self.grid_sizes[term], 2 * np.pi * self.grid_sizes[term]):
            if period and math.isfinite(target):
                signed_ranges = (phase_range, -phase_range)
                ranges |= {r - period * round((r - target) / period) for r in signed_ranges}
        angles = (0,) if term.phase_index is None else (angle, -angle, angle + np.pi, np.pi - angle)
        for new_range, new_angle in product(sorted(ranges), angles):
            alias = params.copy()
            if index is not None and phase_range:
                alias[index] *= 2
                is_rate = abs(self._compute_angles(alias, term)[1]) > abs(phase_range)
                ratio = np.float64(new_range / phase_range)
                alias[index] = params[index] * (ratio if is_rate else 1 / ratio)
            if term.phase_index is not None:
                self._set_phase(alias, term, term.phase_index, new_angle)
            yield alias

    def _set_phase(self, params: Array, term: PeriodicTerm, index: int, angle: float) -> None:
        """Give `term` this angle at the first row, with the phase nearest to its start or to 0."""
        origin = params[index] = self.start.get(index, 0.0)
        origin_angle = self._compute_angles(params, term)[0]
        step = abs(self.params[index]) + abs(origin) or 1.0
        params[index] += step
        slope = (self._compute_angles(params, term)[0] - origin_angle) / step
        params[index] = origin + ((angle - origin_angle + np.pi) % (2 * np.pi) - np.pi) / slope
        if self.bounds:
            period, excess = abs(2 * np.pi / slope), (params - self.bounds.clip(params))[index]
            params[index] -= np.copysign(np.ceil(abs(excess) / period) * period, excess)

    def _compute_angles(self, params: Array, term: PeriodicTerm) -> tuple[float, float]:
        """The angle at the first row, and its change from there to the last."""
        first, last = self.model.evaluate_expression(term.angle, params, self.end_points[term])
        return first, last - first

    def rank_parameters(self, params: Array) -> tuple[float, ...]:
        """Lower is preferred. Values are rounded, so that rounding errors break no ties."""
        start, structure = self.start, self.structure
        signed = [i for i in range(len(params)) if i not in self.phase_indices]
        threshold = -1e-9 * self.curve_objective.response_norm
        negative = [i for i in signed if params[i] * self.scale[i] < threshold]
        distance = sum((self.scale[i] * (params[i] - value)) ** 2 for i, value in start.items())
        ranges = (abs(self._compute_angles(params, term)[1]) for term in structure.periodic_terms)
        return (
            sum(params[i] * start.get(i, 0.0) < 0 for i in signed),
            _round_significant(distance),
            _round_significant(sum(ranges)),
            sum(i in self.model.nonlinear_indices for i in negative),
            len(negative),
            sum(_is_out_of_order(params, symmetry) for symmetry in structure.permutations),
            _round_significant(sum(abs(params[i]) for i in self.phase_indices if i is not None)),
        )


def _swap_parameters(params: Array, first: Sequence[int], second: Sequence[int]) -> Array:
    swapped = params.copy()
    swapped[[*first, *second]] = params[[*second, *first]]
    return swapped


def _is_out_of_order(params: Array, symmetry: PermutationSymmetry) -> bool:
    first, second = params[symmetry.first[0]], params[symmetry.second[0]]
    return bool(1 / first > 1 / second if symmetry.is_reciprocal else first > second)


def _count_grid_intervals(column: Array) -> int:
    """The number of intervals of the uniform grid that holds the values, or 0 if none does."""
    distinct = np.unique(column)
    if len(distinct) < 2:
        return 0
    span = distinct[-1] - distinct[0]
    count = np.rint(span / np.diff(distinct).min())
    positions = (distinct - distinct[0]) / span * count
    return int(count) if count < 1e9 and np.abs(positions - np.rint(positions)).max() < 1e-6 else 0


def _round_significant(value: float) -> float:
    return float(f"{value:.7g}")


def find_alternative_minima(objective: ModelObjective, params: Array) -> list[Minimum]:
    """The minima of `objective`, within its bounds, with the same curve as `params`."""
    model = objective.kernels
    is_curve = model.nonlinear_indices and objective.data.predictors
    if not (is_curve and _can_have_alternatives(model.formula)):
        return []
    curve_objective = _create_curve_objective(objective, params, _draw_points(objective))
    outcomes = map(objective.find_local_minimum, _search_alternatives(curve_objective, params))
    return [outcome for outcome in outcomes if isinstance(outcome, Minimum)]


@lru_cache(maxsize=128)
def _can_have_alternatives(formula: CompiledFormula) -> bool:
    """A symmetry holds at generic values, so one search at such values serves every later fit."""
    rng, symbols = np.random.default_rng(0), formula.symbols
    model = CompiledModel(formula, list(rng.uniform(0.5, 2, len(symbols.constants))))
    columns: Columns = list(rng.uniform(0.1, 5, (len(symbols.columns), _POINT_COUNT)))
    data = BlockData(columns, np.zeros(_POINT_COUNT))
    objective = SeparableObjective(model, data, Constraints(tuple(map(str, symbols.params))))
    for params in np.exp(rng.uniform(-1.2, 1.5, (100, len(symbols.params)))):
        # Where the model is undefined or nearly degenerate, a search would prove nothing.
        if invert_jacobian_factor(objective.linearize(params))[1] < 300:
            curve_objective = _create_curve_objective(objective, params, columns)
            return bool(_search_alternatives(curve_objective, params))
    return True


def _draw_points(objective: ModelObjective) -> Columns:
    """Points between the rows, at which the aliases of a frequency differ."""
    rng = np.random.default_rng(0)
    rows, columns = rng.integers(objective.row_count, size=4 * _POINT_COUNT), []
    for column in objective.data.predictors:
        distinct = np.unique(column)
        ranks = np.searchsorted(distinct, column[rows]) + rng.uniform(-0.5, 0.5, len(rows))
        columns.append(np.interp(ranks, np.arange(len(distinct)), distinct))
    return columns


def _search_alternatives(objective: ModelObjective, params: Array) -> list[Array]:
    """`objective` fits the model's own curve at `params`."""
    model, rng = objective.kernels, np.random.default_rng(0)
    nonlinear, curve = model.nonlinear_indices, objective.data.response
    drawn = GuessSampler(objective, rng).draw_candidates(params, nonlinear, _DRAW_COUNT)
    pairs = [([i], [j]) for i, j in combinations(nonlinear[:_MAX_SWAPPED], 2)]
    swaps = [_swap_parameters(params, *pair) for pair in pairs]
    candidates = np.vstack([*swaps, select_candidates(objective, drawn, _REFINED_COUNT, rng)])
    if objective.bounds:
        candidates = objective.bounds.clip(candidates)
    variation, known = curve.var() * len(curve), [params]
    # Most candidates return to `params` or stall within a few steps, and are dropped then.
    for step_count, tolerance in ((12, 1e-3), (28, 1e-10)):
        candidates, rss = refine_candidates(objective, candidates, step_count)
        is_new = ~_has_same_magnitudes(candidates, params)
        candidates = candidates[is_new & (rss <= tolerance * variation)]
    for candidate in candidates:
        if _has_same_magnitudes(np.array(known), candidate).any():
            continue
        outcome = find_minimum(objective, candidate)
        noise = objective.estimate_noise(outcome.linearization)
        if not isinstance(outcome, Minimum) or outcome.rss > (1e3 * noise) ** 2:
            continue
        if not any(_is_relabeling(objective, other, outcome.params) for other in known):
            # A shift by a period is not linear in the parameters, so the phases are reduced first.
            reduced, *others = (_reduce_phases(objective, p) for p in (outcome.params, *known))
            if not any(_is_relabeling(objective, other, reduced) for other in others):
                known.append(reduced)
    return known[1:]


def _has_same_magnitudes(candidates: Array, params: Array) -> NDArray[np.bool_]:
    """Whether each row equals `params` up to signs and order."""
    is_close = np.isclose(np.sort(np.abs(candidates)), np.sort(np.abs(params)), rtol=1e-4, atol=0)
    return np.asarray(is_close.all(axis=1))


def _reduce_phases(objective: ModelObjective, params: Array) -> Array:
    search = _SymmetrySearch(objective, objective.linearize(params), {}, should_swap=False)
    return search.find_canonical()


def _is_relabeling(objective: ModelObjective, first: Array, second: Array) -> bool:
    """Whether the map between two equivalent vectors only permutes, negates and adds entries.

    By the chain rule its derivative T satisfies J(second) T = J(first). T then has small integer
    entries, as in f → 1 − f or c → c + a; it does not in V → V ke/ka.
    """
    kernel = objective.kernels.fill_guarded_jacobian
    jacobians = objective.evaluate_batch(kernel, np.array([first, second]), len(first) + 1)[:, :-1]
    source_norms, image_norms = np.abs(jacobians).max(axis=2, keepdims=True)
    source, image = jacobians[0] / source_norms, jacobians[1] / image_norms
    if not np.isfinite(source + image).all():
        return True
    scaled = np.linalg.lstsq(image.T, source.T)[0]
    integers = np.rint(scaled * source_norms.T / image_norms)
    integers[~((np.abs(scaled) > 1e-6) & (np.abs(integers) <= 2))] = 0
    mapped = (integers * image_norms / source_norms.T).T @ image
    return bool(np.abs(mapped - source).max() < 1e-5)
