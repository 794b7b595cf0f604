"""Typed notes. A note is a sentence; displays select notes by class, never by their wording."""


class SkippedLinesNote(str):
    """Lines of a file that are not in its table: titles, comments, footers or summary rows."""


class DroppedRowsNote(str):
    """Rows of a table that a fit excluded for a missing value or a zero weight."""
