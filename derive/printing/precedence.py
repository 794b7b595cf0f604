"""Operator precedence, shared by every printer. This module does not import SymPy."""

from enum import IntEnum


class Precedence(IntEnum):
    """Binding strength of an expression's outermost operator, from weakest to strongest."""

    SUM = 0
    PRODUCT = 1
    POWER = 2
    ATOM = 3


OPERATOR_PRECEDENCE = frozendict(
    dict.fromkeys(("+", "-"), Precedence.SUM)
    | dict.fromkeys(("*", "/", ".*", "./", "@"), Precedence.PRODUCT)
    | dict.fromkeys(("^", ".^", "**", "'"), Precedence.POWER)
)
"""Keyed by the operators of the problem language and of Python."""


def parenthesize(
    text: str, precedence: Precedence, required: Precedence, template: str = "({})"
) -> str:
    """Return `text`, wrapped in `template` if its `precedence` is below `required`."""
    return text if precedence >= required else template.format(text)
