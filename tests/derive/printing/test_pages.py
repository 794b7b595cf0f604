"""Every output format is well formed, and escapes user-defined names."""

import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from rich.cells import cell_len

import derive
from tests.derive.problems import CASES, NONLINEAR, TEXTS, UNUSUAL, derived

SPECIAL_CHARACTER_NAMES = (
    r"||`\def$%` b - `<script>é`||^2 + class ||b - a_b_c||^2 + `{#&` ||长度 b||^2 + größe b'b "
    r"over b where `\def$%`: n x p, 长度: k x p, class > 0, `{#&` > 0, größe > 0"
)
SYMBOL_NAMES = "sum_i (`∆T_i` - `a′`^2 ϕ x_i - `ℓ` `ϕ²_i`)^2 over ϕ"
MATHML_ARITY = {"msup": 2, "msub": 2, "mfrac": 2, "mover": 2, "munder": 2, "mroot": 2}
MATHML_ARITY |= {"msubsup": 3, "munderover": 3, "mi": 0, "mn": 0, "mo": 0, "mtext": 0}


@pytest.fixture
def pdflatex(tmp_path):
    if not shutil.which("pdflatex"):
        pytest.fail("no pdflatex") if os.environ.get("CI") else pytest.skip("no pdflatex")

    def compile_source(source):
        (tmp_path / "page.tex").write_text(source, encoding="utf-8")
        command = ["pdflatex", "-no-shell-escape", "-interaction=nonstopmode", "page.tex"]
        process = subprocess.run(command, cwd=tmp_path, capture_output=True, errors="replace")
        assert process.returncode == 0, re.findall(r"^!.*\n.*", process.stdout, re.MULTILINE)
        assert re.findall(r"Overfull .hbox.*", process.stdout) == []

    return compile_source


def build_documents():
    examples = [derived(case["problem"]).example(**case["data"]) for case in CASES]
    return [
        *map(derived, [*TEXTS, *UNUSUAL[::3], *NONLINEAR, SPECIAL_CHARACTER_NAMES, SYMBOL_NAMES]),
        *examples,
    ]


def test_documents_compile_without_overfull_lines(pdflatex):
    documents = build_documents()
    fragments = "\n\\newpage\n".join(page.latex() for page in documents)
    preamble = r"\documentclass{article}\usepackage{amsmath,amssymb}\allowdisplaybreaks"
    pdflatex(preamble + r"\begin{document}" + fragments + r"\end{document}")

    standalone_files = [page.latex(document=True).split(r"\begin{document}") for page in documents]
    bodies = "".join(body.replace(r"\end{document}", r"\newpage") for _, body in standalone_files)
    pdflatex(standalone_files[0][0] + r"\begin{document}" + bodies + r"\end{document}")

    for page in documents:
        assert max(map(cell_len, str(page).splitlines())) <= 80


def test_latex_and_markdown_match_golden_files(golden):
    golden("derivations/ridge.tex", derived("ridge").latex(document=True))
    golden("derivations/ridge.md", derived("ridge").markdown())
    assert derived("ridge")._repr_markdown_() == derived("ridge").markdown()


@pytest.mark.parametrize("text", ["line", "constrained", NONLINEAR[0], SPECIAL_CHARACTER_NAMES])
def test_html_is_self_contained_mathml(text):
    fragment = derived(text).html()
    tree = ElementTree.fromstring(f"<body>{fragment}</body>")
    assert len(tree.findall(".//li")) == len(derived(text).steps)
    assert "\\" not in "".join(tree.find("div").itertext())
    assert not re.search("<script|src=|href=", derived(text).html(document=True))


@pytest.mark.parametrize("text", [*derive.CATALOGUE, *TEXTS, *NONLINEAR[:3], SYMBOL_NAMES])
def test_mathml_elements_have_the_required_arity(text):
    tree = ElementTree.fromstring(f"<body>{derived(text).html()}</body>")
    for element in tree.iter():
        tag = element.tag.rpartition("}")[2]
        assert len(element) == MATHML_ARITY.get(tag, len(element)), tag


def test_mathematical_symbols_in_names_have_latex_commands():
    latex = derived(SYMBOL_NAMES).latex()
    assert all(command in latex for command in (r"\Delta", r"\ell", r"\phi", "{}'"))
    assert r"\mathtt" not in latex


def test_names_are_escaped():
    derivation = derived(SPECIAL_CHARACTER_NAMES)
    assert r"\def" not in derivation.latex() + derivation.markdown()
    assert "<script" not in derivation.markdown()
    assert derivation.latex().isascii()
    assert "长" in derivation.html()
