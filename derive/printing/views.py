"""Render a document as LaTeX, PDF, Markdown, or HTML with MathML."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol

lazy from latex2mathml.converter import convert

from derive.expressions.unevaluated import OrderPreservingPickle
from derive.printing.document import Document, Paragraph
from derive.printing.latex import LINE_EMS, LatexPrinter, estimate_latex_width, format_inline
from derive.printing.math_printer import break_lines, strip_break_marks
from derive.printing.text import render_text

_INDENT_EMS = 2.0
_PAGE_EMS = 38.0
_LATEX_PAGE = r"""\documentclass[11pt,a4paper]{article}
\usepackage{amsmath,amssymb}
\usepackage[margin=25mm]{geometry}
\setlength{\parindent}{0pt}
\setlength{\parskip}{6pt}
\allowdisplaybreaks
\begin{document}
\section*{%s}
%s
\end{document}
"""
# Chromium does not stretch an overline, so a border replaces it.
_HTML_STYLE = """\
.derivation li { margin-bottom: .6em; break-inside: avoid }
.derivation math[display=block] { margin: .5em 0; overflow-x: auto; overflow-y: hidden }
.derivation .rows > math > mrow > mtable > mtr > mtd { math-style: normal; padding: .25em .1em }
.derivation .rows > math > mrow > mtable > mtr > mtd:first-child { text-align: -webkit-right }
.derivation .rows > math > mrow > mtable > mtr > mtd:last-child { text-align: -webkit-left }
.derivation mover:has(> mo[accent]) > mrow { border-top: .05em solid; padding-top: .1em }
.derivation mover > mo[accent] { display: none }"""
_HTML_PAGE = """\
<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{ font: 17px/1.5 Georgia, serif; max-width: 46em; margin: 2em auto; padding: 0 1em }}
</style>
<h1>{title}</h1>
{body}
</html>
"""


def _format_sections(
    document: Document,
    format_paragraph: Callable[[str, str], str],
    format_math: Callable[[str], str] = "${}$".format,
    *,
    ems: float = LINE_EMS,
    unicode: bool = True,
) -> list[list[str]]:
    """Return the opening, steps and closing. `format_paragraph` takes prose and aligned rows."""
    printer = LatexPrinter(document.scope, decimals=document.decimals, unicode=unicode)

    def render_paragraph(paragraph: Paragraph) -> str:
        prose = paragraph.sentence.render(lambda e: format_math(format_inline(printer(e)).strip()))
        return format_paragraph(prose, _format_alignment(paragraph, printer, ems))

    sections = document.opening, document.steps, document.closing
    return [list(map(render_paragraph, section)) for section in sections]


def _render_latex(document: Document, *, is_standalone: bool) -> str:
    def format_paragraph(prose: str, rows: str) -> str:
        return f"{prose}\n\\begin{{align*}}\n{rows}\n\\end{{align*}}" if rows else prose

    ems = _PAGE_EMS if is_standalone else LINE_EMS
    opening, steps, closing = _format_sections(document, format_paragraph, ems=ems, unicode=False)
    items = [r"\begin{enumerate}", *(rf"\item {step}" for step in steps), r"\end{enumerate}"]
    # Lines full of formulas cannot always be justified.
    group_start = r"{\raggedright\addtolength{\jot}{2pt}"
    body = "\n\n".join([group_start, *opening, "\n".join(items), *closing, "}"])
    return _LATEX_PAGE % (document.title, body) if is_standalone else body + "\n"


def _render_markdown(document: Document) -> str:
    def format_paragraph(prose: str, rows: str) -> str:
        return f"{prose}\n\n$$\n\\begin{{aligned}}\n{rows}\n\\end{{aligned}}\n$$" if rows else prose

    opening, steps, closing = _format_sections(document, format_paragraph)
    items = [f"**{number}.** {step}" for number, step in enumerate(steps, 1)]
    return "\n\n".join([*opening, *items, *closing]) + "\n"


def _format_alignment(paragraph: Paragraph, printer: LatexPrinter, ems: float) -> str:
    """Return rows aligned at their relations, or left-aligned if those exceed `ems`."""
    chains = [list(map(printer.format_sides, chain)) for chain in paragraph.group_relations()]
    rows = [(chain[0][0], " ".join(right for _, right in chain)) for chain in chains]
    widths = [[estimate_latex_width(strip_break_marks(side)) for side in row] for row in rows]
    left, right = (max((row[side] for row in widths), default=0) for side in (0, 1))
    if left > ems / 4 and left + right > ems:
        rows, left = [("", " ".join(row)) for row in rows], 0
    return " \\\\\n".join(line for row in rows for line in _break_row(*row, ems - left))


def _break_row(left: str, right: str, ems: float) -> Iterator[str]:
    if estimate_latex_width(strip_break_marks(right)) > ems:
        ems -= _INDENT_EMS
    first, *rest = break_lines(right, estimate_latex_width, ems)
    yield f"{strip_break_marks(left).strip()} &{first}".strip()
    # The braces keep a leading sign binary, and a leading [ from being read as an option.
    yield from (rf"&\qquad {{}}{line}" for line in rest)


def _compile_pdf(latex: str) -> bytes:
    if not shutil.which("pdflatex"):
        raise FileNotFoundError(
            "A PDF needs pdflatex, which is not installed. Install TeX Live or MiKTeX, or write "
            "a .html or .tex file."
        )
    with tempfile.TemporaryDirectory() as directory:
        source = Path(directory, "derivation.tex")
        source.write_text(latex, encoding="utf-8")
        command = ["pdflatex", "-no-shell-escape", "-interaction=nonstopmode", source.name]
        process = subprocess.run(
            command, cwd=directory, capture_output=True, text=True, errors="replace"
        )
        if process.returncode:
            errors = [line for line in process.stdout.splitlines() if line.startswith("!")]
            raise OSError(f"pdflatex failed: {' '.join(errors[:1]) or process.stderr}")
        return source.with_suffix(".pdf").read_bytes()


def _render_html(document: Document, *, is_standalone: bool) -> str:
    def format_paragraph(prose: str, rows: str) -> str:
        if not rows:
            return f"<p>{prose}</p>"
        display = _convert_to_mathml(rf"\begin{{align*}}{rows}\end{{align*}}", "block")
        return f'<p>{prose}</p>\n<div class="rows">{display}</div>'

    opening, steps, closing = _format_sections(document, format_paragraph, _convert_to_mathml)
    items = ["<ol>", *(f"<li>{step}</li>" for step in steps), "</ol>"]
    style = f"<style>\n{_HTML_STYLE}\n</style>"
    body = "\n".join([style, '<div class="derivation">', *opening, *items, *closing, "</div>"])
    return _HTML_PAGE.format(title=document.title, body=body) if is_standalone else body


def _convert_to_mathml(latex: str, display: str = "inline") -> str:
    """Disable stretching, which browsers apply to a delimiter only if it has no superscript."""
    fixed_operator = '<mo stretchy="false" lspace="0" rspace="0"'
    mathml = convert(latex, display=display).replace("<mo>&#x02016;", f"{fixed_operator}>&#x02016;")
    return re.sub("<mo [^>]*minsize[^>]*", f'{fixed_operator} mathsize="170%"', mathml)


class _IPythonPrinter(Protocol):
    def text(self, text: str, /) -> None: ...


class DocumentViews(OrderPreservingPickle):
    """Mixin that renders the result of `document()` in each format."""

    def document(self) -> Document:
        raise NotImplementedError

    def __str__(self) -> str:
        return render_text(self.document())

    def latex(self, document: bool = False) -> str:
        """Return a fragment that requires amsmath and amssymb, or a file if `document` is True."""
        return _render_latex(self.document(), is_standalone=document)

    def markdown(self) -> str:
        return _render_markdown(self.document())

    def html(self, document: bool = False) -> str:
        """Return a self-contained fragment, or a complete page if `document` is True."""
        return _render_html(self.document(), is_standalone=document)

    def pdf(self) -> bytes:
        """Return the PDF. Requires pdflatex."""
        return _compile_pdf(self.latex(document=True))

    def _repr_markdown_(self) -> str:
        return self.markdown()

    def _repr_pretty_(self, printer: _IPythonPrinter, cycle: bool) -> None:
        printer.text(str(self))
