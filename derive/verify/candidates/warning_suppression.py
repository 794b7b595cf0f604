"""Ignore warnings on the current thread only."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import cast

_IS_SUPPRESSING = ContextVar("is_suppressing", default=False)


class _ThreadScopedCategory(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _IS_SUPPRESSING.get()


class _SuppressedWarning(Warning, metaclass=_ThreadScopedCategory):
    """Matches every category inside `suppress_warnings`, and none on other threads."""


_FILTER = ("ignore", None, _SuppressedWarning, None, 0)


@contextmanager
def suppress_warnings() -> Iterator[None]:
    """Unless `context_aware_warnings` is set, `catch_warnings` replaces the filters of all threads,
    and overlapping uses restore them in the wrong order.
    """
    if getattr(sys.flags, "context_aware_warnings", False):
        with warnings.catch_warnings(action="ignore"):
            yield
        return
    filters = cast(list[object], warnings.filters)
    token = _IS_SUPPRESSING.set(True)
    filters.insert(0, _FILTER)
    try:
        yield
    finally:
        _IS_SUPPRESSING.reset(token)
        with suppress(ValueError):  # The caller may have reset the filters.
            filters.remove(_FILTER)
