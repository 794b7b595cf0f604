"""The options `start`, `bounds` and `fixed`, as dicts by parameter name."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from numeric.errors import InputError


class FitOptions(NamedTuple):
    """`parse_constraints` validates these against the model's parameters."""

    start: Mapping[str, float]
    bounds: Mapping[str, object]
    fixed: Mapping[str, float]

    @property
    def names(self) -> frozenset[str]:
        return frozenset([*self.start, *self.bounds, *self.fixed])


def parse_option(option: str, values: Any, normalize: Callable[[str], str]) -> dict[str, Any]:
    """`normalize` maps a parameter's spelling to its name."""
    if values is None:
        return {}
    if not hasattr(values, "items"):
        example = {"k": (0, None) if option == "bounds" else 1.5}
        raise InputError(f"{option} must be a dict by parameter name, such as {example}.")
    return {
        normalize(str(name)): value if option == "bounds" else _convert_value(value, option, name)
        for name, value in values.items()
    }


def _convert_value(value: Any, option: str, name: object) -> float:
    try:
        number = float(value)
    except TypeError, ValueError, OverflowError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"{option}[{name!r}] must be a finite number; got {value!r:.40}.")
    return number
