"""Inference of a text file's delimiter, or of the positions of its aligned columns."""

import re
lazy from statistics import mode

import numpy as np

from numeric.io.cells import classify_cell, is_value
from numeric.io.grid import PHRASE, WORD, AlignedGrid, DelimitedGrid, LineIndex, split_line
from numeric.io.options import WHITESPACE, ReadOptions

# In order of preference: a comma or a space can also be part of a number.
DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", WHITESPACE: "spaces"}
SCORED_CHARACTERS = 400
HEAD_LINES = 40

_EXCEL_HINT = re.compile(rb'"?sep=([^\w"\r\n\0\x80-\xff])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
_WRAPPED_LINE = re.compile(r'(?=.*,)(?:"(?:[^"]|"")*+";*|[^";]*+;+)')
# Text that another delimiter would split into numbers.
_UNSPLIT_NUMBERS = re.compile(r"[;|\t]|\d,|,\d|\d +[-+]?\d")


def create_text_grid(data: bytes, options: ReadOptions, sep: str | None = None) -> DelimitedGrid:
    """`data` is UTF-8."""
    sep = sep or options.sep
    if hint := _EXCEL_HINT.match(data):
        sep, data = sep or hint[1].decode(), data[hint.end() :]
    lines = LineIndex(data)
    rows = lines.locations.find_rows(options.lines) if options.lines else range(len(lines))
    sample = lines.sample_lines(rows)
    sample = [line for line in sample if re.search("[0-9]", line) and line[0] != "#"] or sample
    if not sep and sample and (repaired := _repair_commas(data, [lines[0], *sample])):
        return create_text_grid(repaired, options, ",")
    head = [line[:10_000] for line in lines.sample_lines(range(len(lines))[:HEAD_LINES])]
    if not sep:
        sep = _infer_delimiter(sample, head)
        has_one_comma = sample and all(line.count(",") <= 1 for line in sample)
        if sep == options.decimal and has_one_comma and "," not in lines[0]:
            sep = ";"  # one column
    if sep != WHITESPACE:
        return DelimitedGrid(lines, sep, options)
    sample = [line[:10_000] for line in sample]
    token = PHRASE if _has_multiword_cells(sample, head) else WORD
    return AlignedGrid(lines, token, _find_column_spans(sample, token), options)


def _infer_delimiter(sample: list[str], head: list[str]) -> str:
    """Return the delimiter that yields the most numbers and dates."""
    prefixes = [line[:SCORED_CHARACTERS] for line in sample]
    text = "".join(prefixes)
    candidates = [sep for sep in DELIMITERS if sep in text]
    tabbed = [line for line in sample if "\t" in line]
    if 2 * len(tabbed) > len(sample):
        # Tabs that align columns vary in number. They enclose empty cells instead if they do
        # not, or if a header has more names than the rows have words.
        tab_counts = {line.rstrip().count("\t") for line in tabbed}
        word_counts = {len(line.split()) for line in tabbed}
        name_count = max(sum(map(bool, line.split("\t"))) for line in head)
        is_padded = len(tab_counts) > 1 and len({line.count("\t") for line in tabbed}) > 1
        if is_padded and len(word_counts) == 1 and name_count <= min(word_counts):
            return WHITESPACE
        if WHITESPACE in candidates and _score_delimiter(prefixes, "\t") > 0:
            candidates.remove(WHITESPACE)
    if candidates in ([], [WHITESPACE]):
        candidates.insert(0, ",")  # one column, whose name may have a space
    if len(candidates) == 1:
        return candidates[0]
    return max(candidates, key=lambda sep: _score_delimiter(prefixes, sep))


def _score_delimiter(lines: list[str], delimiter: str) -> int:
    score = 0
    for line in lines:
        for cell in split_line(line, delimiter):
            cell_type = classify_cell(cell)
            if cell_type != "text":
                score += cell_type != "missing"
            elif _UNSPLIT_NUMBERS.search(cell) and f'"{cell}"' not in line:
                score -= 1
    return score


def _repair_commas(data: bytes, sample: list[str]) -> bytes | None:
    """Return the file as ordinary CSV, if its commas are full-width or each line is one cell."""
    if all("，" in line and not re.search(r"[,;\t|]", line) for line in sample[1:]):
        return data.replace("，".encode(), b",")
    # A spreadsheet that expects semicolons imports each line as one cell, and saves it so.
    if all(map(_WRAPPED_LINE.fullmatch, sample)) and not is_value(sample[0].strip('";')):
        lines = (line.rstrip(b";") for line in data.splitlines())
        return b"\n".join(x[1:-1].replace(b'""', b'"') if x[:1] == b'"' else x for x in lines)
    return None


def _has_multiword_cells(sample: list[str], head: list[str]) -> bool:
    """Return whether only runs of two or more spaces separate the columns."""
    rows = [PHRASE.findall(line) for line in sample]
    width = mode([len(row) for row in rows if any(map(is_value, row))] or [0])
    rows = [row for row in rows if len(row) == width]
    phrases = [cell for row in rows for cell in row if " " in cell]
    if width < 2 or 2 * len(rows) <= len(sample) or not phrases:
        return False
    texts = [cell.split() for cell in phrases if not is_value(cell)]
    if any(all(map(is_value, words)) for words in texts):
        return False
    # "A 1.5  2.5" is three cells if a header has three names.
    word_counts = {len(WORD.findall("  ".join(row))) for row in rows}
    headers = [line.lstrip("# ") for line in head if not any(map(is_value, line.split()))]
    if any({len(WORD.findall(header))} == word_counts for header in headers):
        return False
    # "3  5 987" is two numbers if a header has two names.
    name_counts = {len(token.findall(header)) for header in headers for token in (WORD, PHRASE)}
    return bool(texts) or (width in name_counts and "number" in map(classify_cell, phrases))


def _find_column_spans(sample: list[str], token: re.Pattern[str]) -> list[tuple[int, int]]:
    """Return the character range of each column, or none if the columns are not aligned."""
    rows = [[match.span() for match in token.finditer(line)] for line in sample]
    width = mode([len(row) for row in rows] or [0])
    if width < 2 or not any("  " in line for line in sample):
        return []
    spans = np.array([row for row in rows if len(row) == width], dtype=np.intp)
    starts, ends = spans[:, :, 0].min(axis=0), spans[:, :, 1].max(axis=0)
    if (starts[1:] <= ends[:-1]).any():
        return []
    return list(zip(starts.tolist(), ends.tolist(), strict=True))
