"""Random starting values on the scales that the form of a model and its data imply.

No model is known by name. The expression is traversed from its root, and each node receives a
target value at a random row, until the target reaches a parameter:

- the argument of exp, tanh and the like should be of order 1, which gives rates and widths;
- the terms of a sum should cancel, which gives positions, or have similar magnitudes, which gives
  constants such as K in K + x;
- the argument of a periodic function should have frequencies from the joint periodogram of its
  features, and a periodic function within it should modulate it by a few radians;
- an exponent should be of order 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import sympy as sp

from derive.fitting.nonlinear.compiled_model import (
    ModelObjective,
    PeriodicTerm,
    find_features,
    find_first_column,
    is_periodic,
    split_angle,
)
from numeric.data.arrays import Array
from numeric.data.containers import Mask
from numeric.optimize.constraints import Indices
from numeric.optimize.sampling import (
    MAX_DIMENSIONS,
    AngleRole,
    Periodogram,
    compute_row_probabilities,
    compute_signal,
    draw_indices,
)

_PI_MULTIPLES = np.outer([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64], [1, -1]).ravel()


@lru_cache(maxsize=4096)
def _get_free_symbols(node: sp.Expr) -> frozenset[sp.Symbol]:
    """SymPy traverses the expression on every access."""
    return frozenset(node.free_symbols)


class GuessSampler:
    """The `CandidateSampler` of a compiled model."""

    def __init__(
        self, objective: ModelObjective, rng: np.random.Generator, draw_factor: int = 1
    ) -> None:
        self._draw_factor = draw_factor
        self.objective, self.model, self.rng = objective, objective.kernels, rng
        self.components: Sequence[Sequence[int]] = self.model.structure.components
        terms = self.model.structure.periodic_terms
        self.is_periodic = bool(terms)
        self.has_coupled_rates = any(len(term.rate_indices) > 1 for term in terms)
        self._signal = compute_signal(objective.data)
        self._residuals: Array | None = None
        self._row_distribution = np.cumsum(compute_row_probabilities(self._signal))
        self._periodograms: dict[tuple[sp.Expr, ...], Periodogram] = {}

    def set_residuals(self, residuals: Array) -> None:
        self._residuals = residuals
        self._row_distribution = np.cumsum(compute_row_probabilities(self._signal, residuals))

    def draw_candidates(self, base: Array, indices: Sequence[int], count: int) -> Array:
        formula, traversal = self.model.formula, _TargetPropagation(self, base, indices, count)
        linear = [formula.symbols.params[index] for index in self.model.linear_indices]
        terms = sp.Add.make_args(formula.expression)
        for term in sorted(terms, key=self.has_data, reverse=True):
            target = traversal.create_target(traversal.draw_near_one())
            if _get_free_symbols(term).isdisjoint(linear):
                target = target.replace_value(self.objective.data.response[target.rows])
            traversal.propagate_target(term, target)
        self._copy_shape_parameters(traversal.params, indices)
        # A scale cannot be drawn from a constant predictor.
        return np.where(np.isfinite(traversal.params.T), traversal.params.T, base)

    def generate_neighbors(self, params: Array) -> list[Array]:
        """If a phase is absent or bounded, there is a minimum at each half turn of the angle."""
        return [
            params + np.pi * np.outer(_PI_MULTIPLES, self._solve_unit_shift(params, term))
            for term in self.model.structure.periodic_terms
            if term.rate_indices and (self.objective.bounds or term.phase_index is None)
        ]

    def _solve_unit_shift(self, params: Array, term: PeriodicTerm) -> Array:
        """The step that comes nearest to adding 1 to the angle in every row, to first order."""
        steps = 1e-7 * np.diag(params)[list(term.rate_indices)]
        points = np.vstack([params, params + steps]).T[:, :, None]
        angles = self.model.evaluate_expression(term.angle, points, self.objective.data.predictors)
        changes = np.nan_to_num(angles[1:] - angles[0], posinf=0, neginf=0)
        return np.asarray(np.linalg.lstsq(changes.T, np.ones(changes.shape[1]), 1e-6)[0] @ steps)

    def has_spectral_peak(self, residuals: Array) -> bool:
        return any(periodogram.has_peak(residuals) for periodogram in self._periodograms.values())

    def draw_rows(self, count: int) -> Indices:
        return draw_indices(self._row_distribution, count, self.rng)

    def has_data(self, node: sp.Expr) -> bool:
        return not _get_free_symbols(node).isdisjoint(self.model.formula.symbols.columns)

    def evaluate_feature(self, feature: sp.Expr) -> Array:
        columns = self.objective.data.predictors
        values: Array = self.model.evaluate_expression(feature, np.empty(0), columns)
        return np.nan_to_num(values, posinf=0, neginf=0)

    def draw_phase_ranges(
        self, features: tuple[sp.Expr, ...], count: int, role: AngleRole
    ) -> dict[sp.Expr, Array]:
        """For each feature, the angle from its least value to its greatest."""
        if features not in self._periodograms:
            values = [self.evaluate_feature(feature) for feature in features]
            self._periodograms[features] = Periodogram(values, self._signal, self._draw_factor)
        periodogram = self._periodograms[features]
        periodogram.set_residuals(self._residuals)
        ranges = periodogram.draw_phase_ranges(count, self.rng, role)
        return dict(zip(features, ranges, strict=True))

    def _copy_shape_parameters(self, params: Array, drawn: Sequence[int]) -> None:
        """Like terms differ mostly in position or rate, so half the candidates share the rest."""
        half = np.arange(params.shape[1] // 2)
        for symmetry in self.model.structure.permutations:
            for first, second in zip(symmetry.first[1:], symmetry.second[1:], strict=True):
                source, target = (first, second) if second in drawn else (second, first)
                if target in drawn:
                    # A component that is redrawn alone copies a random one of the others.
                    chosen = half if source in drawn else half[self.rng.random(len(half)) < 0.5]
                    params[target, chosen] = params[source, chosen]


@dataclass(frozen=True)
class _TargetValue:
    """For each candidate: the value at `rows`, minus that at `base_rows` where `is_relative`."""

    value: Array
    rows: Indices
    base_rows: Indices
    is_relative: Mask | bool = False

    def replace_value(self, value: Array) -> _TargetValue:
        return _TargetValue(value, self.rows, self.base_rows, self.is_relative)


class _TargetPropagation:
    """One traversal of the expression. `params` has one column a candidate."""

    def __init__(
        self, sampler: GuessSampler, base: Array, indices: Sequence[int], count: int
    ) -> None:
        self.sampler, self.count, self.rng = sampler, count, sampler.rng
        self.symbols, self.has_data = sampler.model.formula.symbols, sampler.has_data
        self.columns = sampler.objective.data.predictors
        self.params = np.repeat(base[:, None], count, axis=1)
        self.pending = {self.symbols.params[index]: index for index in indices}
        self.joint_ranges: dict[sp.Expr, Array] | None = None

    def propagate_target(self, node: sp.Expr, target: _TargetValue, is_pole: bool = False) -> None:
        """`is_pole` means that the model is singular where `node` is zero."""
        if not self._is_pending(node):
            return
        if node.is_Symbol:
            self.params[self.pending.pop(node)] = target.value
        elif node.is_Mul:
            self._visit_product(node, target, is_pole)
        elif node.is_Add:
            self._visit_sum(node, target, is_pole)
        elif node.is_Pow:
            self._visit_power(node.base, node.exp, target)
        elif is_periodic(node):
            self._visit_angle(node.args[0])
        elif isinstance(node, sp.log):
            value = self.draw_near_one() if self.has_data(node) else np.exp(target.value)
            self.propagate_target(node.args[0], self.create_target(value), is_pole=True)
        elif isinstance(node, sp.exp):
            self._visit_exponent(node.args[0], target)
        else:
            self.propagate_target(node.args[0], self._create_unit_target())

    def create_target(self, value: Array, is_relative: Mask | bool = False) -> _TargetValue:
        base_rows = self.rng.integers(self.sampler.objective.row_count, size=self.count)
        return _TargetValue(value, self.sampler.draw_rows(self.count), base_rows, is_relative)

    def draw_near_one(self) -> Array:
        return np.where(self._draw_flags(0.5), 1.0, self._draw_log_uniform(-1.5, 1.5))

    def _visit_product(self, node: sp.Expr, target: _TargetValue, is_pole: bool) -> None:
        # Factors that contain data go first, because the data determine their scale.
        for factor in sorted(node.args, key=self.has_data, reverse=True):
            cofactor = sp.Mul(*(other for other in node.args if other is not factor))
            if self._is_pending(cofactor):
                self.propagate_target(factor, self.create_target(self.draw_near_one()), is_pole)
            elif self._is_pending(factor):
                value = target.value / self._evaluate_for_target(cofactor, target)
                self.propagate_target(factor, target.replace_value(value), is_pole)

    def _visit_sum(self, node: sp.Expr, target: _TargetValue, is_pole: bool) -> None:
        # In x - m - d/2 the position is written first, and the splitting is relative to it.
        terms = sorted(node.args, key=lambda t: (not self.has_data(t), self._find_first_pending(t)))
        if all(map(self._is_pending, terms)):
            self.propagate_target(terms[0], target)
        known = sp.Add(*(term for term in terms if not self._is_pending(term)))
        has_data = self.has_data(known)
        for term in filter(self._is_pending, terms):
            local = self.create_target(target.value)
            level = self._evaluate_for_target(known, local)
            # Of similar magnitude at some row, or cancelling near a row or outside the data.
            similar = self._draw_signs(0.8) * level * self._draw_scale() ** (-1 if has_data else 1)
            cancelling = -level
            if has_data and not self.has_data(term):
                distance = self._evaluate_for_target(known, replace(local, is_relative=True))
                outside = self._draw_outside_range(known)
                cancelling -= distance * self._draw_signs() * self._draw_log_uniform(-4, -1)
                is_outside = self._draw_flags(0.75 if is_pole else 0.1)
                cancelling = np.where(is_outside, -outside, cancelling)
            is_similar = self._draw_flags(0.1 if not is_pole else 0.5 if has_data else 0.9)
            value = np.where(is_similar, similar, cancelling)
            self.propagate_target(term, local.replace_value(value))

    def _visit_power(self, base: sp.Expr, exponent: sp.Expr, target: _TargetValue) -> None:
        if self.has_data(exponent) and not self.has_data(base):
            unit = self._create_unit_target()
            if self._is_pending(base):
                self.propagate_target(exponent, self.create_target(self.draw_near_one()))
                value = np.exp(unit.value / self._evaluate_for_target(exponent, unit))
                self.propagate_target(base, target.replace_value(value))
            value = unit.value / np.log(self._evaluate_for_target(base, unit))
            self.propagate_target(exponent, unit.replace_value(value))
        elif not self.has_data(base) and not self._is_pending(base):
            value = np.log(np.abs(target.value)) / np.log(self._evaluate_for_target(base, target))
            self.propagate_target(exponent, target.replace_value(value))
        else:
            value = self._draw_signs(0.6) * self._draw_log_uniform(-0.6, 0.8)
            if self._is_pending(exponent) and not self._is_pending(base):
                # Far from the origin, only a large exponent changes the power by a factor of e.
                unit = replace(self._create_unit_target(), is_relative=True)
                steep = unit.value / self._evaluate_for_target(sp.log(base), unit)
                value = np.where(self._draw_flags(0.25), steep, value)
            self.propagate_target(exponent, self.create_target(value))
            root = np.abs(target.value) ** (1 / self._evaluate_at(exponent, target.rows))
            if exponent.is_Integer and exponent % 2:
                root = np.copysign(root, target.value)
            is_pole = not (exponent.is_Integer and exponent > 0)
            self.propagate_target(base, target.replace_value(root), is_pole)

    def _visit_exponent(self, exponent: sp.Expr, target: _TargetValue) -> None:
        """In exp(a + b x), b sets the shape of the curve, and then a sets its magnitude."""
        constant = sp.Add(*(term for term in sp.Add.make_args(exponent) if not self.has_data(term)))
        varying = exponent - constant
        self.propagate_target(varying, self._create_unit_target())
        if self._is_pending(constant):
            value = np.log(np.abs(target.value)) - self._evaluate_at(varying, target.rows)
            self.propagate_target(constant, target.replace_value(value))

    def _visit_angle(self, angle: sp.Expr, is_nested: bool = False) -> None:
        terms = split_angle(self.symbols, angle)
        factors = [f for term in terms for f in sp.Mul.make_args(term) if self.has_data(f)]
        modulations = list(filter(is_periodic, factors))
        role = AngleRole.FACTOR if self.sampler.model.structure.is_modulated else AngleRole.PLAIN
        role = AngleRole.CARRIER if modulations else AngleRole.MODULATION if is_nested else role
        for modulation in filter(self._is_pending, modulations):
            self._visit_angle(modulation.args[0], is_nested=True)
        ranges = self._draw_phase_ranges(find_features(self.symbols, angle)[:MAX_DIMENSIONS], role)
        for term in filter(self._is_pending, sorted(terms, key=self.has_data, reverse=True)):
            if not self.has_data(term):
                phases = self.rng.uniform(-np.pi, np.pi, self.count)
                self.propagate_target(term, self.create_target(phases))
            elif features := [f for f in find_features(self.symbols, term) if f in ranges]:
                self.propagate_target(term, self._create_phase_target(term, features, ranges))
            else:  # In b sin(v x) within an angle, b is a modulation index of a few radians.
                amplitude = sp.Mul(*(f for f in sp.Mul.make_args(term) if f not in modulations))
                index = self._draw_signs() * self._draw_log_uniform(-0.2, 0.9)
                self.propagate_target(amplitude, self.create_target(index))

    def _draw_phase_ranges(
        self, features: tuple[sp.Expr, ...], role: AngleRole
    ) -> dict[sp.Expr, Array]:
        """A product such as sin(k x) cos(l z) appears only in the spectrum of all the features."""
        ranges = self.sampler.draw_phase_ranges(features, self.count, role) if features else {}
        all_features = self.sampler.model.structure.features
        if len(features) < len(all_features) <= 3:
            if self.joint_ranges is None:
                self.joint_ranges = self.sampler.draw_phase_ranges(
                    all_features, self.count, AngleRole.PLAIN
                )
            is_joint = np.arange(self.count) % 2 == 0
            for feature in filter(self.joint_ranges.__contains__, features):
                joint = self.joint_ranges.pop(feature)
                ranges[feature] = np.where(is_joint, joint, ranges[feature])
        return ranges

    def _create_phase_target(
        self, term: sp.Expr, features: Sequence[sp.Expr], ranges: dict[sp.Expr, Array]
    ) -> _TargetValue:
        """The change of a plane wave with these phase ranges, along the first feature."""
        values = [self.sampler.evaluate_feature(feature) for feature in features]
        target = self._create_range_target(values[0])
        change = sum(
            ranges[feature] * (x[target.rows] - x[target.base_rows]) / np.ptp(x)
            for feature, x in zip(features, values, strict=True)
        )
        if len(features) == 1:
            return target.replace_value(np.asarray(change))
        # The term may be far from a plane wave, as a distance from an unknown centre is.
        is_plane = self._draw_flags(0.6)
        distance = np.hypot.reduce([ranges[f] for f in features]) * self._draw_log_uniform(-1, 0)
        return replace(target, value=np.where(is_plane, change, distance), is_relative=is_plane)

    def _create_range_target(self, x: Array) -> _TargetValue:
        """A target for the change from the row with the least `x` to that with the greatest."""
        last, first = (np.full(self.count, row) for row in (x.argmax(), x.argmin()))
        return _TargetValue(np.zeros(self.count), last, first, True)

    def _create_unit_target(self) -> _TargetValue:
        target = self.create_target(self._draw_signs() * self._draw_scale(), self._draw_flags(0.5))
        # A peak's position is near an oversampled row, so its width is measured at a uniform one.
        return replace(target, rows=target.base_rows, base_rows=target.rows)

    def _evaluate_for_target(self, node: sp.Expr, target: _TargetValue) -> Array:
        value = self._evaluate_at(node, target.rows)
        if target.is_relative is False or not self.has_data(node):
            return value
        change = value - self._evaluate_at(node, target.base_rows)
        return np.where(target.is_relative, change, value)

    def _evaluate_at(self, node: sp.Expr, rows: Indices) -> Array:
        columns = [column[rows] for column in self.columns]
        return self.sampler.model.evaluate_expression(node, self.params, columns)

    def _find_first_pending(self, node: sp.Expr) -> int:
        return min((i for s, i in self.pending.items() if s in _get_free_symbols(node)), default=0)

    def _is_pending(self, node: sp.Expr) -> bool:
        return not _get_free_symbols(node).isdisjoint(self.pending)

    def _draw_outside_range(self, node: sp.Expr) -> Array:
        """Values outside those that `node` takes on the data."""
        ends = self._create_range_target(self.columns[find_first_column(self.symbols, node)])
        first, last = (self._evaluate_at(node, rows) for rows in (ends.base_rows, ends.rows))
        margin: Array = (last - first) * self._draw_log_uniform(-2.5, 1.5)
        return np.asarray(np.where(self._draw_flags(0.5), first - margin, last + margin))

    def _draw_scale(self) -> Array:
        """Mostly of order 1; sometimes much larger, which gives narrow features."""
        is_moderate = self._draw_flags(0.75)
        moderate, large = self._draw_log_uniform(-1.3, 1.7), self._draw_log_uniform(1.7, 5)
        return np.where(is_moderate, moderate, large)

    def _draw_log_uniform(self, min_exponent: float, max_exponent: float) -> Array:
        return 10 ** self.rng.uniform(min_exponent, max_exponent, self.count)

    def _draw_signs(self, positive_probability: float = 0.5) -> Array:
        return np.where(self._draw_flags(positive_probability), 1.0, -1.0)

    def _draw_flags(self, probability: float) -> Mask:
        return self.rng.random(self.count) < probability
