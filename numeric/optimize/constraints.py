"""Bounds and fixed values of the parameters."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numeric.data.arrays import Array
from numeric.errors import InputError

type Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Bounds:
    """Inclusive limits for each parameter; infinite where there is none."""

    lower: Array
    upper: Array

    @classmethod
    def create_unbounded(cls, size: int) -> Bounds:
        return cls(np.full(size, -np.inf), np.full(size, np.inf))

    def clip(self, params: Array) -> Array:
        return np.minimum(np.maximum(params, self.lower), self.upper)

    def is_feasible(self, params: Array) -> Any:
        """One boolean for each parameter vector along the last axis."""
        return (self.clip(params) == params).all(axis=-1)

    def find_active(self, params: Array) -> Indices:
        return np.flatnonzero((params <= self.lower) | (params >= self.upper))

    def is_binding(self, params: Array, gradient: Array) -> NDArray[np.bool_]:
        """Whether each parameter is on a bound that the descent direction would cross."""
        binding = (params <= self.lower) & (gradient > 0)
        binding |= (params >= self.upper) & (gradient < 0)
        binding |= self.lower == self.upper
        return binding

    def select_parameters(self, indices: Sequence[int]) -> Bounds | None:
        """The bounds of these parameters, or None if all of those are infinite."""
        lower, upper = self.lower[list(indices)], self.upper[list(indices)]
        return Bounds(lower, upper) if np.isfinite(np.append(lower, upper)).any() else None

    def pin_parameter(self, index: int, value: float) -> Bounds:
        lower, upper = self.lower.copy(), self.upper.copy()
        lower[index] = upper[index] = value
        return Bounds(lower, upper)


@dataclass(frozen=True)
class Constraints:
    """The names of a parameter vector, with its bounds and its fixed values."""

    names: tuple[str, ...]
    bounds: Bounds | None = None
    fixed: Mapping[str, float] = frozendict()

    @property
    def free_indices(self) -> list[int]:
        return [index for index, name in enumerate(self.names) if name not in self.fixed]

    @property
    def free_names(self) -> tuple[str, ...]:
        return tuple(n for n in self.names if n not in self.fixed) if self.fixed else self.names

    @property
    def free_bounds(self) -> Bounds | None:
        return self.bounds and self.bounds.select_parameters(self.free_indices)

    def expand_parameters(self, free_params: Array) -> Array:
        """The full parameter vector, from the values of the free parameters."""
        if not self.fixed:
            return free_params
        params = np.array([self.fixed.get(name, 0.0) for name in self.names])
        params[self.free_indices] = free_params
        return params

    def select_parameters(self, indices: Sequence[int]) -> Constraints:
        names = tuple(self.names[index] for index in indices)
        fixed = {name: self.fixed[name] for name in names if name in self.fixed}
        return Constraints(names, self.bounds and self.bounds.select_parameters(indices), fixed)

    def fix_parameters(self, values: Mapping[str, float]) -> Constraints:
        self.validate_values("fixed", values)
        return replace(self, fixed={**self.fixed, **{n: float(v) for n, v in values.items()}})

    def validate_values(self, option: str, values: Mapping[str, float]) -> None:
        """Raise unless every key is a parameter and its value is finite and within the bounds."""
        for name, value in values.items():
            index = _find_index(self.names, name, option)
            if not math.isfinite(value):
                raise InputError(f"{option}[{name!r}] must be finite; got {value}.")
            if self.bounds and not self.bounds.lower[index] <= value <= self.bounds.upper[index]:
                raise InputError(
                    f"{option}[{name!r}] = {value:g} is outside its bounds, "
                    f"{self.bounds.lower[index]:g} to {self.bounds.upper[index]:g}."
                )


def parse_constraints(
    names: Sequence[str],
    bounds: Any = None,
    fixed: Mapping[str, float] = frozendict(),
    start: Mapping[str, float] = frozendict(),
) -> Constraints:
    """Validate the options of a fit. `bounds` is a dict of pairs, or SciPy's `(lower, upper)`."""
    constraints = Constraints(tuple(names), _parse_bounds(bounds, names))
    constraints.validate_values("start", start)
    if fixed:
        constraints = constraints.fix_parameters(fixed)
        if not constraints.free_names:
            raise InputError(f"fixed holds every parameter ({', '.join(names)}). Free one.")
    return constraints


def _find_index(names: Sequence[str], name: str, option: str) -> int:
    if name not in names:
        raise InputError(f"{option} names {name!r}, but the parameters are {', '.join(names)}.")
    return names.index(name)


def _parse_bounds(bounds: Any, names: Sequence[str]) -> Bounds | None:
    if bounds is None or (type(bounds) is dict and not bounds):
        return None
    parse = _parse_named_pairs if isinstance(bounds, Mapping) else _parse_limits
    parsed = parse(bounds, names)
    for name, lower, upper in zip(names, parsed.lower, parsed.upper, strict=True):
        if not lower < upper:
            raise InputError(
                f"bounds[{name!r}] requires lower < upper; got lower={lower:g}, upper={upper:g}."
            )
    return parsed.select_parameters(range(len(names)))


def _parse_named_pairs(pairs: Mapping[str, Any], names: Sequence[str]) -> Bounds:
    bounds = Bounds.create_unbounded(len(names))
    for name, pair in pairs.items():
        index = _find_index(names, name, "bounds")
        try:
            lower, upper = pair
            bounds.lower[index] = -math.inf if lower is None else float(lower)
            bounds.upper[index] = math.inf if upper is None else float(upper)
        except TypeError, ValueError:
            raise InputError(
                f"bounds[{name!r}] must be a pair (lower, upper), with None for no limit; "
                f"got {pair!r}."
            ) from None
    return bounds


def _parse_limits(bounds: Any, names: Sequence[str]) -> Bounds:
    def broadcast_limits(limits: Any, default: float) -> Array:
        entries = np.broadcast_to(np.array(limits, dtype=object), len(names))
        return np.array([default if entry is None else float(entry) for entry in entries])

    try:
        lower, upper = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
        return Bounds(broadcast_limits(lower, -math.inf), broadcast_limits(upper, math.inf))
    except TypeError, ValueError:
        raise InputError(
            f"bounds must be (lower, upper), each a number or {len(names)} numbers, or a dict "
            f"such as {{{names[0]!r}: (0, None)}}."
        ) from None
