"""The exception hierarchy of `numeric`. Every message names the cause and the remedy."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple


class Remedy(NamedTuple):
    """Keyword arguments that select one reading of ambiguous input."""

    options: Mapping[str, object]
    meaning: str


def format_keywords(options: Mapping[str, object]) -> str:
    return ", ".join(f"{keyword}={value!r}" for keyword, value in options.items())


class FitError(ValueError):
    """Base class. `reason` is the message without its `remedies`."""

    def __init__(self, reason: str, *, remedies: Iterable[Remedy] = ()) -> None:
        super().__init__(reason)
        self.reason = reason
        self.remedies = tuple(remedies)

    def __str__(self) -> str:
        return self.format_message(format_keywords)

    def format_message(self, format_options: Callable[[Mapping[str, object]], str]) -> str:
        """Return the reason, then one line a remedy with its options in the caller's syntax."""
        rows = [(format_options(options), meaning) for options, meaning in self.remedies]
        width = max((len(options) for options, _ in rows), default=0)
        lines = [f"  {options:<{width}}   {meaning}" for options, meaning in rows]
        return "\n".join([self.reason, *lines])


class InputError(FitError):
    """The data or an option has an invalid type, shape or value."""


class TableError(InputError):
    """A file cannot be parsed as a table, or is ambiguous."""


class ConvergenceError(FitError):
    """The optimiser found no point that satisfies the optimality conditions."""


class DependenceError(FitError):
    """The parameters in `names` are not identifiable from the data."""

    def __init__(self, reason: str, names: Iterable[str] = (), relation: str = "") -> None:
        super().__init__(reason)
        self.relation = relation
        self.names = tuple(names)


class UnavailableError(FitError):
    """The requested statistic is not defined or not stored for this kind of fit."""


class DataChangedError(UnavailableError):
    """A diagnostic requires the caller's arrays, which were modified after the fit."""
