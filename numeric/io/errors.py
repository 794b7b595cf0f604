"""The exceptions and size limits of the table reader."""

from numeric.errors import TableError

MAX_BYTES = 2_000_000_000
MAX_LINES = 50_000_000
MAX_LINE_BYTES = 4_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 250_000_000
MAX_WORKBOOK_CELLS = 20_000_000
MAX_METADATA_LINES = 10_000


class MissingColumnError(TableError, KeyError):
    """No column has the requested name."""


class MissingFileError(TableError, FileNotFoundError):
    """The path does not name a file."""


def check_limit(count: int, limit: int, quantity: str) -> None:
    if count > limit:
        raise TableError(f"The file exceeds the reader's limit: more than {limit:,} {quantity}.")


def quote_text(text: str, max_length: int = 40) -> str:
    """Return file content for a message: truncated, with control characters escaped."""
    return repr(text if len(text) <= max_length else text[: max_length - 1] + "…")
