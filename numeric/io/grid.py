"""A file as rows of text cells: decoding, a vectorised line index, and splitting into cells."""

import codecs
import csv
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from numeric.errors import Remedy, TableError
from numeric.io.cells import CLOCK_PATTERN, DAY_PATTERN
from numeric.io.errors import MAX_BYTES, MAX_CELLS, MAX_LINE_BYTES, MAX_LINES, check_limit
from numeric.io.options import WHITESPACE, ReadOptions
from numeric.io.table import RowIndices, SourceLocations

type Offsets = NDArray[np.int32]  # wide enough for MAX_BYTES
type Spans = list[tuple[int, int]]

BLOCK_BYTES = 1 << 18
COMMON_ENCODINGS = {
    "utf-16": "it is Excel's Unicode text",
    "cp1252": "it is Western European Windows text",
    "gbk": "it is Chinese text",
    "shift_jis": "it is Japanese text",
    "utf-16-le": "it is UTF-16 with no byte-order mark",
}
_NUL_PADDING = re.compile(rb"(?<![^\r\n])\0++|(?<!\0)\0++(?![^\r\n])")
# A line that holds only these is blank. \x1a is the DOS end-of-file marker.
BLANK_BYTES = b' \t\f,;|"\x1a\0'
_IS_BLANK_BYTE = np.zeros(256, dtype=bool)
_IS_BLANK_BYTE[list(BLANK_BYTES)] = True
_OPENING_QUOTE = re.compile(rb'(?:^|[,;\t|] *+)"(?:[^"]|"")*+$')
_CLOSING_QUOTE = re.compile(rb'(?:[^"]|"")*+" *(?:$|[,;\t|])')

SAMPLE_ROWS = 40
SAMPLE_CELLS = 4000
# A word includes a bracketed unit after it, and a date includes its time.
WORD = re.compile(
    rf'"[^"]*"(?!\S)|(?:{DAY_PATTERN}) {CLOCK_PATTERN}\S*'
    r"|[^\W\d][^ \t]*+ [(\[][^()\[\]]{1,30}[)\]]|[^ \t]+"
)
PHRASE = re.compile(r"[^ \t]+(?: [^ \t]+)*")


def convert_to_utf8(data: bytes, encoding: str) -> bytes:
    """Return the text as UTF-8, with no byte-order mark and no NUL padding around its lines."""
    try:
        if codecs.lookup(encoding).name != "utf-8" or not data.isascii():
            data = data.decode(encoding).removeprefix("\ufeff").encode()
    except LookupError:
        raise TableError(f"Option 'encoding' must name a text codec; got {encoding!r}.") from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise _create_encoding_error(f"line {line} cannot be decoded", encoding) from None
    if b"\0" not in data:
        return data
    head = data[:1000].strip(b"\0")
    if len(re.findall(b"\0+", head)) > len(head) // 4:
        raise _create_encoding_error("NUL bytes separate its characters", encoding)
    return _NUL_PADDING.sub(b"", data)


def _create_encoding_error(cause: str, encoding: str) -> TableError:
    remedies = [Remedy({"encoding": name}, meaning) for name, meaning in COMMON_ENCODINGS.items()]
    return TableError(f"The file is not {encoding} text: {cause}.", remedies=remedies)


class LineIndex:
    """The non-blank lines. A quoted cell with line breaks extends its line."""

    def __init__(self, data: bytes) -> None:
        check_limit(len(data), MAX_BYTES, "bytes")  # UTF-8 may be longer than the file.
        self.data = data
        self._bytes = np.frombuffer(data, dtype=np.uint8)
        self.starts, self.ends = self._find_line_bounds()
        self._first_bytes = self._bytes.take(self.starts)
        is_kept = self._find_non_blank_lines()
        self.multiline_numbers = self._join_quoted_lines(is_kept) if b'"' in data else []
        numbers = np.arange(1, len(is_kept) + 1, dtype=np.int32)
        kept = slice(None) if is_kept.all() else is_kept  # A slice makes no copy.
        self.starts, self.ends = self.starts[kept], self.ends[kept]
        self._first_bytes = self._first_bytes[kept]
        self.locations = SourceLocations("line", numbers[kept])
        longest = int((self.ends - self.starts).max(initial=0))
        check_limit(longest, MAX_LINE_BYTES, "bytes on one line")

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> str:
        return self._get_bytes(index).decode()

    def sample_lines(self, indices: RowIndices) -> list[str]:
        return [self[indices[index]] for index in sample_indices(len(indices), SAMPLE_ROWS)]

    def find_prefixed_lines(self, prefix: bytes) -> list[int]:
        rows = np.flatnonzero(self._first_bytes == prefix[0])
        for offset in range(1, len(prefix)):
            following = self._bytes.take(self.starts[rows] + offset, mode="clip")
            rows = rows[following == prefix[offset]]
        return rows.tolist()

    def join_lines(self, indices: NDArray[np.intp]) -> bytes | memoryview:
        """Return these lines as one buffer, with no copy if they are contiguous."""
        first, last = self.locations.numbers[indices[[0, -1]]]
        if last - first < len(indices):
            return memoryview(self.data)[self.starts[indices[0]] : self.ends[indices[-1]]]
        breaks = np.flatnonzero(np.diff(self.locations.numbers[indices]) != 1)
        starts = self.starts[indices[np.r_[0, breaks + 1]]].tolist()
        ends = self.ends[indices[np.r_[breaks, -1]]].tolist()
        return b"\n".join([self.data[start:end] for start, end in zip(starts, ends, strict=True)])

    def _get_bytes(self, index: int) -> bytes:
        return self.data[self.starts[index] : self.ends[index]]

    def _find_offsets(self, character: bytes, limit: int | None = None) -> Offsets:
        offsets, count = [np.empty(0, dtype=np.int32)], 0
        for start in range(0, len(self.data) if character in self.data else 0, BLOCK_BYTES):
            block = self._bytes[start : start + BLOCK_BYTES]
            offsets.append(np.flatnonzero(block == ord(character)).astype(np.int32) + start)
            count += len(offsets[-1])
            if limit:
                check_limit(count, limit, "lines")
        return np.concatenate(offsets)

    def _find_line_bounds(self) -> tuple[Offsets, Offsets]:
        """Return each line's start and end offset. A line ends in LF, CR LF or CR."""
        size = len(self.data)
        breaks = ends = self._find_offsets(b"\n", MAX_LINES)
        returns = self._find_offsets(b"\r", MAX_LINES)
        if len(returns):
            bare_returns = returns[self._bytes[np.minimum(returns + 1, size - 1)] != ord("\n")]
            if len(bare_returns):
                breaks = np.sort(np.concatenate([breaks, bare_returns]))
            paired = self._bytes[np.maximum(breaks - 1, 0)] == ord("\r")
            ends = breaks - (paired & (self._bytes[breaks] == ord("\n")))
        starts = np.zeros(len(breaks) + 1, dtype=np.int32)
        np.add(breaks, 1, out=starts[1:])
        if size and self.data[-1] not in b"\r\n":
            return starts, np.append(ends, np.int32(size))
        return starts[:-1], ends

    def _find_non_blank_lines(self) -> NDArray[np.bool_]:
        """Return a mask of the lines with content. The first or last bytes decide most."""
        has_content = self.ends > self.starts
        undecided = np.flatnonzero(has_content & _IS_BLANK_BYTE.take(self._first_bytes))
        for distance in (1, 2):
            last = np.maximum(self.ends[undecided] - distance, self.starts[undecided])
            undecided = undecided[_IS_BLANK_BYTE[self._bytes[last]]]
        if len(undecided):
            bounds = np.column_stack([self.starts[undecided], self.ends[undecided]]).ravel()
            content = np.append(~_IS_BLANK_BYTE[self._bytes[bounds[0] : bounds[-1]]], False)
            has_content[undecided] = np.logical_or.reduceat(content, bounds - bounds[0])[::2]
        return has_content

    def _join_quoted_lines(self, is_kept: NDArray[np.bool_]) -> list[int]:
        """Extend each line that leaves a quoted cell open, and return those line numbers."""
        quotes = np.searchsorted(self._find_offsets(b'"'), self.ends)
        unbalanced = np.flatnonzero(np.diff(quotes, prepend=0) % 2).tolist()
        multiline_numbers = []
        for first, last in pairwise(unbalanced):
            is_open = is_kept[first] and _OPENING_QUOTE.search(self._get_bytes(first))
            if is_open and _CLOSING_QUOTE.match(self._get_bytes(last)):
                self.ends[first] = self.ends[last]
                is_kept[first + 1 : last + 1] = False
                multiline_numbers.append(first + 1)
        return multiline_numbers


class Grid(ABC):
    """The non-blank rows, indexed from 0."""

    delimiter = ""  # empty if the cells do not come from lines of text
    has_multiline_cells = True

    def __init__(self, locations: SourceLocations, options: ReadOptions) -> None:
        self.locations = locations
        self._missing = frozenset(options.missing)
        self._strip_pattern = _compile_strip_pattern(options.strip, self.delimiter)

    def __len__(self) -> int:
        return len(self.locations.numbers)

    @abstractmethod
    def get_raw_cells(self, row: int) -> list[str]:
        """Return the row's cells as written, with no surrounding whitespace."""

    def get_cells(self, row: int) -> list[str]:
        """Return the row's cells with the options `strip` and `missing` applied."""
        cells = self._get_stripped_cells(row) if self._strip_pattern else self.get_raw_cells(row)
        return ["NA" if c in self._missing else c for c in cells] if self._missing else cells

    def get_text(self, row: int) -> str:
        return " ".join(filter(None, self.get_raw_cells(row)))

    def find_prefixed_rows(self, *prefixes: str) -> list[int]:
        return [row for row in range(len(self)) if self.get_raw_cells(row)[0].startswith(prefixes)]

    def format_csv(self, rows: NDArray[np.intp]) -> bytes | memoryview | None:
        """Return these rows as CSV with `delimiter`, or None if they must be split one by one."""
        return None

    def is_after_blank_row(self, row: int) -> bool:
        return row > 0 and bool(self.locations.numbers[row] - self.locations.numbers[row - 1] > 1)

    def sample_rows(self, rows: RowIndices) -> list[list[str]]:
        """Return the cells of evenly spaced rows, fewer if the rows are wide."""
        if not len(rows):
            return []
        width = len(self.get_cells(rows[len(rows) // 2]))
        count = min(SAMPLE_ROWS, max(5, SAMPLE_CELLS // width))
        return [self.get_cells(rows[index]) for index in sample_indices(len(rows), count)]

    def _get_stripped_cells(self, row: int) -> list[str]:
        return [self._strip_flags(cell).strip() for cell in self.get_raw_cells(row)]

    def _strip_flags(self, text: str) -> str:
        return self._strip_pattern.sub("", text) if self._strip_pattern else text


class CellGrid(Grid):
    """Rows that are already split: a worksheet, or a transposed table."""

    def __init__(
        self, rows: Sequence[list[str]], locations: SourceLocations, options: ReadOptions
    ) -> None:
        indices = [index for index, cells in enumerate(rows) if any(cells)]
        super().__init__(locations.take(indices), options)
        self._rows = [rows[index] for index in indices]

    def get_raw_cells(self, row: int) -> list[str]:
        return self._rows[row]


class DelimitedGrid(Grid):
    def __init__(self, lines: LineIndex, delimiter: str, options: ReadOptions) -> None:
        self.lines = lines
        self.delimiter = delimiter
        super().__init__(lines.locations, options)
        self.has_multiline_cells = bool(lines.multiline_numbers)

    def get_text(self, row: int) -> str:
        return self.lines[row]

    def get_raw_cells(self, row: int) -> list[str]:
        return self._split_line(self.lines[row])

    def find_prefixed_rows(self, *prefixes: str) -> list[int]:
        return sorted(row for p in prefixes for row in self.lines.find_prefixed_lines(p.encode()))

    def format_csv(self, rows: NDArray[np.intp]) -> bytes | memoryview | None:
        data = self.lines.data
        # Arrow's parser does not recognise an opening quote after a space.
        if b'"' in data and self.delimiter.encode() + b' "' in data:
            return None
        return self._join_rows(rows)

    def _join_rows(self, rows: NDArray[np.intp]) -> bytes | memoryview:
        text = self.lines.join_lines(rows)
        return self._strip_flags(str(text, "utf-8")).encode() if self._strip_pattern else text

    def _get_stripped_cells(self, row: int) -> list[str]:
        return self._split_line(self._strip_flags(self.lines[row]))

    def _split_line(self, line: str) -> list[str]:
        return split_line(line, self.delimiter)


class AlignedGrid(DelimitedGrid):
    """Whitespace-separated columns. `spans` has their character ranges, if they are aligned."""

    def __init__(
        self, lines: LineIndex, token: re.Pattern[str], spans: Spans, options: ReadOptions
    ) -> None:
        super().__init__(lines, WHITESPACE, options)
        self._token = token
        self._spans = spans

    def align_tokens(self, line: str, token: re.Pattern[str]) -> list[str] | None:
        """Return one cell a column, if each token overlaps exactly one column of its own."""
        cells = [""] * len(self._spans)
        for match in token.finditer(line):
            columns = [
                index
                for index, (start, end) in enumerate(self._spans)
                if start < match.end() and match.start() < end
            ]
            if len(columns) != 1 or cells[columns[0]]:
                return None
            cells[columns[0]] = _remove_quotes(match[0])
        return cells

    def format_csv(self, rows: NDArray[np.intp]) -> bytes | None:
        if self._token is PHRASE or b'"' in self.lines.data:
            return None
        line_bytes = len(self.lines.data) // len(self.lines) + 1
        blocks = np.array_split(rows, len(rows) // max(1, BLOCK_BYTES // line_bytes) or 1)
        return b"\n".join([_collapse_whitespace(self._join_rows(block)) for block in blocks])

    def _split_line(self, line: str) -> list[str]:
        cells = [_remove_quotes(token) for token in self._token.findall(line)]
        aligned = self.align_tokens(line, self._token) if len(cells) < len(self._spans) else None
        return aligned or cells or [""]


def split_line(line: str, delimiter: str) -> list[str]:
    """Return a line's cells. A quote that is never closed is an ordinary character."""
    if delimiter == WHITESPACE:
        return [_remove_quotes(word) for word in WORD.findall(line)] or [""]
    if '"' in line:
        with suppress(csv.Error, ValueError):
            # An unclosed quote consumes the second line, so that the unpacking fails.
            cells, _ = csv.reader([line, "end"], delimiter=delimiter, skipinitialspace=True)
            return [cell.strip() for cell in cells] or [""]
    return [cell.strip() for cell in line.split(delimiter)]


def transpose_rows(grid: Grid, rows: Sequence[int], options: ReadOptions) -> CellGrid:
    records = [grid.get_raw_cells(row) for row in rows]
    width = max(map(len, records))
    check_limit(width * len(records), MAX_CELLS, "cells")
    columns = zip(*(pad_cells(cells, width) for cells in records), strict=True)
    locations = SourceLocations("file column", np.arange(1, width + 1))
    return CellGrid([list(column) for column in columns], locations, options)


def pad_cells(cells: list[str], width: int) -> list[str]:
    """Return exactly `width` cells."""
    return cells[:width] + [""] * (width - len(cells))


def sample_indices(length: int, count: int) -> Sequence[int]:
    """Return at most `count` evenly spaced indices, including the first and the last."""
    if length <= count:
        return range(length)
    return [step * (length - 1) // (count - 1) for step in range(count)]


def _compile_strip_pattern(flags: Sequence[str], delimiter: str) -> re.Pattern[str] | None:
    """Match each flag, but not within a word or as the exponent marker of a number.

    A plus-minus sign takes the uncertainty after it.
    """
    patterns = []
    for flag in sorted(flags, key=len, reverse=True):
        pattern = rf"(?<![^\W\d]){re.escape(flag)}" if flag[0].isalpha() else re.escape(flag)
        if flag in ("e", "E", "d", "D"):
            pattern = rf"(?!(?<=[\d.]).[-+]?\d){pattern}"
        elif flag in ("±", "+/-"):
            pattern = rf"{pattern}(?: ?[\d{'.' if delimiter == ',' else '.,'}]+(?:[eE][-+]?\d+)?)?"
        patterns.append(rf"{pattern}(?![^\W\d])" if flag[-1].isalpha() else pattern)
    return re.compile("|".join(patterns)) if patterns else None


def _remove_quotes(token: str) -> str:
    return (token[1:-1] if len(token) > 1 and token[0] == token[-1] == '"' else token).strip()


def _collapse_whitespace(text: bytes | memoryview) -> bytes:
    """Return the lines with one space between cells, and none at either end."""
    characters = np.frombuffer(bytes(text).replace(b"\t", b" "), dtype=np.uint8)
    # Spaces and line endings have the lowest codes.
    precedes_space = np.append(characters[1:] <= ord(" "), True)
    characters = characters[~((characters == ord(" ")) & precedes_space)]
    follows_space = np.insert(characters[:-1] <= ord(" "), 0, True)
    return bytes(characters[~((characters == ord(" ")) & follows_space)])
