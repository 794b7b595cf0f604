"""Matplotlib primitives: headless figures, axis scales, dense scatter plots and font fallback."""

import io
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import cache

import numpy as np
from matplotlib import font_manager, rc_context, rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text
from numpy.typing import NDArray

from numeric.data.arrays import Array
from numeric.typesetting import replace_control_characters

MAX_INDIVIDUAL_POINTS = 3000
X_BINS, Y_BINS = 260, 150
DOTS_PER_INCH = 150
MAX_LABEL_LENGTH = 60
REPLACEMENT_GLYPH = "□"
MISSING_FONT_MESSAGE = (
    "No installed font has all the characters of the plot's labels, so some are drawn as boxes. "
    "For Chinese, Japanese or Korean, install Noto Sans CJK (on Debian and Ubuntu: "
    "apt install fonts-noto-cjk); for another script, its Noto font."
)


class MissingFontWarning(UserWarning):
    """A label has characters that no installed font can draw."""


class NotebookFigure(Figure):
    """A figure that notebooks display although it is not registered with pyplot."""

    def _repr_png_(self) -> bytes:
        return render_image(self, "png", dpi=100)


def create_figure(width: float, height: float) -> Figure:
    return NotebookFigure(figsize=(width, height), dpi=DOTS_PER_INCH, layout="constrained")


def render_image(figure: Figure, file_format: str, dpi: int = DOTS_PER_INCH) -> bytes:
    """Encode `figure` in a format such as "png". SVG output is deterministic."""
    buffer = io.BytesIO()
    with rc_context({"svg.hashsalt": "lsq"}):
        metadata = {"Date": None} if file_format == "svg" else None
        figure.savefig(buffer, format=file_format, dpi=dpi, metadata=metadata)
    return buffer.getvalue()


def choose_scale(ax: Axes, axis: str, values: Array) -> None:
    """Select a logarithmic scale if `values` span two decades and cluster at the low end.

    With zeros, such as the blank of a dilution series, the x axis becomes symlog.
    """
    sample = values[:: len(values) // 5000 + 1]
    positive = np.unique(sample[sample > 0])
    if len(positive) < 3 or values.min() < 0:
        return
    minimum = float(np.min(values, where=values > 0, initial=np.inf))
    low, median, high = np.quantile(positive, [0.05, 0.5, 1])
    if high < 100 * minimum or high < 50 * low or median > 0.15 * high:
        return
    set_scale = ax.set_xscale if axis == "x" else ax.set_yscale
    if values.min() > 0:
        set_scale("log")
    elif axis == "x":
        set_scale("symlog", linthresh=10 ** np.floor(np.log10(minimum)), linscale=0.5)


def compute_axis_grid(ax: Axes, values: Array, count: int) -> Array:
    """Return `count` points over the range of `values`, evenly spaced in the x axis's scale."""
    scale = ax.xaxis.get_transform()
    ends = np.array([values.min(), values.max()])
    first, last = scale.transform(ends).ravel()
    points = scale.inverted().transform(np.linspace(first, last, count))
    return np.asarray(np.clip(points.ravel(), *ends))


def draw_points(
    ax: Axes, x: Array, y: Array, colour: str, label: str = "", *, marker: str = "o"
) -> None:
    """Above `MAX_INDIVIDUAL_POINTS`, draw one marker per occupied bin, shaded by density.

    Unlike sampling, binning keeps every outlier.
    """
    if len(x) <= MAX_INDIVIDUAL_POINTS:
        # Size markers by the largest series, so that a small test set is not more prominent.
        scatters = [line for line in ax.lines if line.get_linestyle() == "None"]
        max_count = max([len(x), *(np.size(line.get_xdata()) for line in scatters)])
        size, alpha = (5, 0.9) if max_count <= 100 else (3, 0.55)
        ax.plot(x, y, marker, color=colour, markersize=size, mew=0, alpha=alpha, label=label)
        return
    bins = _compute_bin_indices(ax.xaxis, x, X_BINS) * Y_BINS
    bins += _compute_bin_indices(ax.yaxis, y, Y_BINS)
    counts = np.bincount(bins)
    representatives = np.zeros(len(counts), dtype=np.intp)
    representatives[bins] = np.arange(len(bins))
    visible_rows, counts = representatives[counts > 0], counts[counts > 0]
    shades = np.digitize(np.log(counts), np.linspace(0, np.log(counts.max() + 1), 6)[1:])
    for shade in np.unique(shades):
        rows = visible_rows[shades == shade]
        tint = 1 - (1 - np.array(to_rgb(colour))) * (0.45 + 0.55 * shade / 4)
        name = label if shade == shades.max() else ""
        ax.plot(x[rows], y[rows], marker, color=tint, ms=2.6, mew=0, rasterized=True, label=name)


def add_legend(ax: Axes, names: Mapping[str, str] = frozendict()) -> dict[Text, str]:
    """Return the legend's labels, mapped by `names`: Matplotlib hides labels with a leading _."""
    legend = ax.legend(edgecolor="0.85", fontsize="small", ncols=len(names) // 11 + 1, loc="best")
    legend.set_in_layout(False)
    return {text: names.get(text.get_text(), text.get_text()) for text in legend.get_texts()}


def apply_axes_style(ax: Axes) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92", linewidth=0.6)
    ax.set_axisbelow(True)


def set_labels(labels: dict[Text, str]) -> None:
    """Set each label as plain text. Warn once if no font has some of the glyphs."""
    has_missing_glyphs = False
    for label, text in labels.items():
        text = replace_control_characters(text)
        text = text if len(text) <= MAX_LABEL_LENGTH else text[:MAX_LABEL_LENGTH] + "…"
        if not text.isascii():
            families, missing = _find_fallback_fonts(frozenset(text))
            label.set_fontfamily([*rcParams["font.family"], *families])
            text = text.translate(dict.fromkeys(map(ord, missing), REPLACEMENT_GLYPH))
            has_missing_glyphs |= bool(missing)
        label.set(text=text, parse_math=False, usetex=False)
    if has_missing_glyphs:
        warnings.warn(MISSING_FONT_MESSAGE, MissingFontWarning, stacklevel=2)


def _compute_bin_indices(axis: Axis, values: Array, count: int) -> NDArray[np.intp]:
    values = axis.get_transform().transform(values).ravel()
    low, span = values.min(), np.ptp(values) or 1.0
    return np.asarray((values - low) / span * (count - 1), dtype=np.intp)


@cache
def _find_fallback_fonts(characters: frozenset[str]) -> tuple[list[str], frozenset[str]]:
    """Return the fallback font families, and the characters that none of them has."""
    missing = _find_missing_glyphs(font_manager.findfont(font_manager.FontProperties()), characters)
    families = []
    for font in _list_installed_fonts() if missing else []:
        still_missing = _find_missing_glyphs(font.fname, missing)
        if still_missing != missing:
            families.append(font.name)
            missing = still_missing
        if not missing:
            break
    return families, missing


def _list_installed_fonts() -> list[font_manager.FontEntry]:
    """List upright fonts, sans serif first, including those absent from Matplotlib's cache."""
    manager = font_manager.fontManager
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError, NotImplementedError):
            manager.addfont(path)
    # "Last Resort" maps every character to a placeholder glyph.
    fonts = [
        font
        for font in manager.ttflist
        if font.style == "normal" and "lastresort" not in font.name.lower().replace(" ", "")
    ]
    return sorted(fonts, key=lambda font: (font.weight != 400, "Sans" not in font.name, font.name))


def _find_missing_glyphs(path: str, characters: frozenset[str]) -> frozenset[str]:
    try:
        font = FT2Font(str(path))
    except OSError, RuntimeError:
        return characters
    return frozenset(c for c in characters if not font.get_char_index(ord(c)))
