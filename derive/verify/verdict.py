"""The result of a check."""

from dataclasses import dataclass, field
from typing import Any, Literal

type Status = Literal["correct", "wrong", "unstable"]


@dataclass(frozen=True, repr=False)
class Verdict:
    """Only a `correct` verdict is truthy.

    `counterexample` holds data as a solver takes them. `expected` and `actual` are the results
    there, by name; `actual` is None if the claim returned none. `listing` is all three as Python.
    If the failure needs an earlier call, `previous` holds that call's data.
    """

    status: Status
    reason: str
    hint: str = ""
    listing: str = ""
    counterexample: dict[str, Any] | None = field(default=None, compare=False)
    expected: dict[str, Any] | None = field(default=None, compare=False)
    actual: dict[str, Any] | None = field(default=None, compare=False)
    previous: dict[str, Any] | None = field(default=None, compare=False)

    def __bool__(self) -> bool:
        return self.status == "correct"

    def __repr__(self) -> str:
        parts = (f"{self.status}: {self.reason}", self.hint and f"Hint: {self.hint}", self.listing)
        return "\n\n".join(part for part in parts if part)
