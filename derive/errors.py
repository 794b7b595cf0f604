"""The exceptions of `derive`, and the source spans that they mark."""

from dataclasses import dataclass, field

lazy from rich.cells import cell_len

_CONTEXT_WIDTH = 36


@dataclass(frozen=True)
class Span:
    text: str = field(repr=False)
    start: int
    end: int

    def extend_to(self, other: Span) -> Span:
        return Span(self.text, self.start, other.end)

    @property
    def source_text(self) -> str:
        return self.text[self.start : self.end]

    def replace_part(self, part: Span, replacement: str) -> str:
        """Return the text of this span, with `replacement` instead of the inner span `part`."""
        return self.text[self.start : part.start] + replacement + self.text[part.end : self.end]

    def format_error(self, message: str) -> str:
        """Return `message`, preceded by the source line and carets under this span."""
        if not self.text:
            return message
        line = "".join(char if char.isprintable() else " " for char in self.text)
        before, marked, after = line[: self.start], line[self.start : self.end], line[self.end :]
        if len(line) > 3 * _CONTEXT_WIDTH:
            before = before if len(before) <= _CONTEXT_WIDTH else f"…{before[-_CONTEXT_WIDTH:]}"
            marked, after = marked[:_CONTEXT_WIDTH], marked[_CONTEXT_WIDTH:] + after
            after = after if len(after) <= _CONTEXT_WIDTH else f"{after[:_CONTEXT_WIDTH]}…"
        carets = " " * cell_len(before) + "^" * max(1, cell_len(marked))
        return f"{before}{marked}{after}".rstrip() + f"\n{carets}\n{message}"


class ProblemError(ValueError):
    """A problem, claim or model that cannot be read or derived."""

    def __init__(self, message: str, span: Span | None = None) -> None:
        super().__init__(span.format_error(message) if span else message)
        self.message, self.span = message, span


class ReadError(ProblemError):
    """Text that is not in the language, or that has two plausible readings."""


class ShapeError(ProblemError):
    """Operands with incompatible shapes."""


class SizeError(ShapeError):
    """Operands that are compatible only if two different sizes were equal."""


class LimitError(ProblemError):
    """Input that exceeds a documented limit."""


class NoClosedFormError(ProblemError):
    """A problem whose minimiser is not the solution of a linear system."""


class UnsupportedError(ProblemError):
    """A problem that may have a closed form, but that no derivation rule handles."""


class DataError(ProblemError):
    """Data whose names, shapes or values do not match the problem."""


class StepCheckError(RuntimeError):
    """A derived step failed verification. This is an internal error; the step is not shown."""
