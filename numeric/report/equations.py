"""The fitted model as an equation, in text and in LaTeX."""

from collections.abc import Callable
from itertools import batched

from numeric.report.rounding import format_equation_values
from numeric.results.estimate import Equation
from numeric.results.prediction import Predictor
from numeric.typesetting import replace_control_characters
lazy from numeric.report import tex

TERMS_PER_LINE = 3


def format_equation(fit: Predictor) -> str:
    """Return text such as "width = -8.64507 + 0.161234 length"."""
    fit.require_model()
    if fit.labels.equation is not None:
        return replace_control_characters(_fill_template(fit.labels.equation, fit))
    terms = _format_terms(fit, str, lambda name: f" {name}")
    return replace_control_characters(f"{fit.labels.response} = {' '.join(terms)}")


def format_latex_equation(fit: Predictor) -> str:
    """Return the equation for math mode, without delimiters."""
    fit.require_model()
    if fit.labels.latex is not None:
        return _fill_template(fit.labels.latex, fit)
    if fit.labels.equation is not None:
        return rf"\text{{{tex.escape_text(format_equation(fit))}}}"
    terms = _format_terms(fit, tex.format_number, lambda name: rf"\,{tex.format_name(name)}")
    response = tex.format_name(fit.labels.response)
    if len(terms) <= TERMS_PER_LINE + 1:
        return f"{response} = {' '.join(terms)}"
    body = " \\\\\n&\\quad ".join(map(" ".join, batched(terms, TERMS_PER_LINE, strict=False)))
    return f"\\begin{{aligned}}\n{response} &= {body}\n\\end{{aligned}}"


def _fill_template(template: Equation, fit: Predictor) -> str:
    return template if isinstance(template, str) else template(format_equation_values(fit))


def _format_terms(
    fit: Predictor, format_number: Callable[[str], str], format_factor: Callable[[str], str]
) -> list[str]:
    """Return each coefficient times its predictor, after the sign that joins it to the sum."""
    terms: list[str] = []
    for name, value in zip(fit.names, format_equation_values(fit), strict=True):
        factor = "" if name == fit.estimate.intercept else format_factor(name)
        signs = ("+ ", "- ") if terms else ("", "-")
        terms.append(signs[value.startswith("-")] + format_number(value.lstrip("-")) + factor)
    return terms
