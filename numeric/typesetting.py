"""Text wrapping and tables for terminals and HTML. User text is always escaped."""

import html
import unicodedata
from collections.abc import Iterable, Sequence

lazy from rich.cells import cell_len, chop_cells

LINE_WIDTH = 80
COLUMN_GAP = 2
MAX_CELL_WIDTH = 38
NO_BREAK_SPACE = "\u00a0"

type Cells = Sequence[Sequence[str]]


def replace_control_characters(text: str) -> str:
    """Replace control characters and lone surrogates with spaces."""
    if text.isprintable():
        return text
    return "".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)


def wrap_paragraphs(paragraphs: Iterable[str], indent: str = "  ") -> str:
    """Wrap each paragraph to `LINE_WIDTH`, with `indent` before its continuation lines."""
    lines = []
    for paragraph in paragraphs:
        lines.append("")
        for word in replace_control_characters(paragraph).split(" "):
            for segment in _split_to_width(word, LINE_WIDTH - len(indent)):
                if not lines[-1]:
                    lines[-1] = segment
                elif cell_len(lines[-1]) + 1 + cell_len(segment) <= LINE_WIDTH:
                    lines[-1] += f" {segment}"
                else:
                    lines.append(indent + segment)
    return "\n".join(line.rstrip().replace(NO_BREAK_SPACE, " ") for line in lines)


def format_text_table(cells: Cells) -> str:
    """Format a header row and labelled rows. Columns past `LINE_WIDTH` continue in a new block."""
    rows = [
        [_split_to_width(replace_control_characters(cell), MAX_CELL_WIDTH) for cell in row]
        for row in cells
    ]
    widths = [
        max(cell_len(segment) for cell in column for segment in cell)
        for column in zip(*rows, strict=True)
    ]
    blocks = [[0]]
    for index in range(1, len(widths)):
        if sum(widths[column] + COLUMN_GAP for column in blocks[-1]) + widths[index] > LINE_WIDTH:
            blocks.append([0])
        blocks[-1].append(index)
    return "\n\n".join(
        "\n".join(_format_row([row[i] for i in block], [widths[i] for i in block]) for row in rows)
        for block in blocks
    )


def format_html_table(cells: Cells) -> str:
    """Format a header row and labelled rows."""
    head = "".join(f'<th scope="col">{escape_html(cell)}</th>' for cell in cells[0])
    body = "\n".join(
        f'<tr><th scope="row">{escape_html(label)}</th>'
        + "".join(f"<td>{escape_html(cell)}</td>" for cell in row)
        + "</tr>"
        for label, *row in cells[1:]
    )
    return f"<table>\n<thead><tr>{head}</tr></thead>\n<tbody>\n{body}\n</tbody>\n</table>"


def format_html_paragraph(lines: Sequence[str]) -> str:
    return "<p>" + "<br>\n".join(map(escape_html, lines)) + "</p>" if lines else ""


def escape_html(text: str) -> str:
    return html.escape(replace_control_characters(text))


def _split_to_width(text: str, width: int) -> list[str]:
    return [text] if cell_len(text) <= width else chop_cells(text, width)


def _format_row(row: list[list[str]], widths: list[int]) -> str:
    """Each cell is a list of lines. The first cell is left-aligned, the others right-aligned."""
    lines = []
    for line_index in range(max(map(len, row))):
        texts = [cell[line_index] if line_index < len(cell) else "" for cell in row]
        padding = [" " * (width - cell_len(t)) for t, width in zip(texts, widths, strict=True)]
        values = [spaces + text for spaces, text in zip(padding[1:], texts[1:], strict=True)]
        lines.append((" " * COLUMN_GAP).join([texts[0] + padding[0], *values]).rstrip())
    return "\n".join(lines)
