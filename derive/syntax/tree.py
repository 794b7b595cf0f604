"""The syntax tree. Every node has a source span, for the carets in error messages."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

from derive.errors import Span

EMPTY_SPAN = Span("", 0, 0)


@dataclass(frozen=True, eq=False)
class Node:
    span: Span

    @property
    def children(self) -> tuple[Node, ...]:
        return ()

    def walk(self) -> Iterator[Node]:
        """Yield this node and its descendants in source order."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.children))

    def map_children(self, transform: Callable[[Node], Node]) -> Node:
        children = tuple(map(transform, self.children))
        match self:
            case Terms():
                return replace(self, terms=children)
            case Binary():
                return replace(self, left=children[0], right=children[1])
            case Call():
                return replace(self, arguments=children)
            case IndexedSum():
                return replace(self, body=children[0])
        return self

    def map_names(self, transform: Callable[[Name], Node]) -> Node:
        if isinstance(self, Name):
            return transform(self)
        return self.map_children(lambda child: child.map_names(transform))


@dataclass(frozen=True, eq=False)
class Number(Node):
    value: Fraction


@dataclass(frozen=True, eq=False)
class Name(Node):
    """`name` is canonical; `spelling` is the original, for column lookup. `x_i` has an `index`."""

    name: str
    spelling: str
    is_quoted: bool = False
    index: str = ""
    is_bold: bool = False


@dataclass(frozen=True, eq=False)
class Terms(Node):
    """A sum, or one negated term. Each sign is 1 or -1."""

    signs: tuple[int, ...]
    terms: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.terms


@dataclass(frozen=True, eq=False)
class Binary(Node):
    """The operator is one of `*`, `/`, `^`, `.*`, `./` and `.^`."""

    operator: str
    left: Node
    right: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.left, self.right)


@dataclass(frozen=True, eq=False)
class Call(Node):
    """A function by its canonical name. `X'` calls `transpose`, and `||r||^2` `sum_squares`."""

    function: str
    arguments: tuple[Node, ...]
    two_norm_order: Span | None = None
    """The span of the `2` in `||r||_2` or `norm(r, 2)`."""

    @property
    def children(self) -> tuple[Node, ...]:
        return self.arguments


def collect_names(*roots: Node) -> list[Name]:
    return [node for root in roots for node in root.walk() if isinstance(node, Name)]


type Size = str | int


@dataclass(frozen=True, eq=False)
class IndexedSum(Node):
    index: str
    size: Size | None
    body: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.body,)


@dataclass(frozen=True)
class Equation:
    left: Node
    right: Node


@dataclass(frozen=True)
class Declaration:
    """A shape (zero, one or two sizes), or a trait such as `spd` or `positive`."""

    subject: Name
    shape: tuple[Size, ...] | None = None
    trait: str | None = None


@dataclass(frozen=True)
class Statement:
    """A parsed problem. With a `response`, the `objective` is the right side of a model."""

    objective: Node
    unknowns: tuple[Name, ...] = ()
    given: tuple[Name, ...] | None = None
    constraints: tuple[Equation, ...] = ()
    declarations: tuple[Declaration, ...] = ()
    response: Node | None = None
    possible_functions: tuple[Name, ...] = ()

    @property
    def listed_names(self) -> list[Name]:
        """The names in the `over`, `given` and `where` clauses."""
        return [*self.unknowns, *(self.given or ()), *(item.subject for item in self.declarations)]
