"""The format-independent document model: sentences and displayed relations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string.templatelib import Interpolation, Template

import sympy as sp

from derive.semantics.problem import Scope


class Sentence:
    """Prose with inline expressions: `Sentence(t"Solve for {symbol}.")`.

    An interpolated `Sentence` is spliced in, and a `str` or `int` becomes prose. Prose is never
    escaped, so user-defined names must be interpolated as SymPy expressions.
    """

    def __init__(self, template: Template | str) -> None:
        items = [template] if isinstance(template, str) else template
        self.parts: tuple[str | sp.Basic, ...] = tuple(
            part for item in items for part in _flatten_item(item)
        )

    def render(self, format_expression: Callable[[sp.Basic], str]) -> str:
        return "".join(p if isinstance(p, str) else format_expression(p) for p in self.parts)

    def __add__(self, other: Sentence) -> Sentence:
        return Sentence(t"{self} {other}")


def _flatten_item(item: str | Interpolation[object]) -> tuple[str | sp.Basic, ...]:
    value = item if isinstance(item, str) else item.value
    if isinstance(value, Sentence):
        return value.parts
    return (value if isinstance(value, sp.Basic) else str(value),)


def join_items(items: Sequence[sp.Basic | Sentence], last: str = " and ") -> Sentence:
    """Join `items` as "a, b and c", with `last` as the final separator."""
    result = Sentence(t"{items[0]}")
    for count, item in enumerate(items[1:], 2):
        result = Sentence(t"{result}{last if count == len(items) else ', '}{item}")
    return result


@dataclass(frozen=True)
class Paragraph:
    sentence: Sentence
    equations: tuple[sp.Basic, ...] = ()

    def group_relations(self) -> list[list[sp.Basic]]:
        """Group the relations into chains: a = b and b > 0 become a = b > 0."""
        chains: list[list[sp.Basic]] = []
        for relation in self.equations:
            if chains and chains[-1][-1].args[1] == relation.args[0]:
                chains[-1].append(relation)
            else:
                chains.append([relation])
        return chains


@dataclass(frozen=True)
class Document:
    """The steps are numbered. `decimals` is passed to the `Printer`."""

    title: str
    opening: tuple[Paragraph, ...]
    steps: tuple[Paragraph, ...]
    closing: tuple[Paragraph, ...]
    scope: Scope
    decimals: bool = True
