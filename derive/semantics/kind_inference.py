"""Infer whether each name is a scalar, a vector or a matrix, by constraint propagation.

Operator signatures determine most kinds. Naming conventions determine the rest, in order of
priority. If the result depends on the order of the names, the text is rejected as ambiguous.
"""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from operator import contains

from derive.errors import ReadError, ShapeError
from derive.syntax.lexer import quote_name
from derive.syntax.tree import Binary, Call, IndexedSum, Name, Node, Number, Terms, collect_names

type Domains = dict[Hashable, frozenset[str]]

SCALAR, COLUMN, ROW, MATRIX = KINDS = ("scalar", "vector", "row vector", "matrix")

# Each signature is (result, operand, ...).
_KIND_PRESERVING = [(kind, kind) for kind in KINDS]
_SCALED = [(kind, kind, SCALAR) for kind in KINDS]
_SCALING = [*_SCALED, *((kind, SCALAR, kind) for kind in KINDS)]
_ENTRYWISE = [*_SCALING, *((kind, kind, kind) for kind in KINDS)]
_REDUCING = [(SCALAR, kind) for kind in (COLUMN, ROW, MATRIX)]
_SIGNATURES: frozendict[str, Sequence[tuple[str, ...]]] = frozendict(
    {
        "*": [
            *_SCALING,
            (SCALAR, ROW, COLUMN),
            (MATRIX, COLUMN, ROW),
            (COLUMN, MATRIX, COLUMN),
            (ROW, ROW, MATRIX),
            (MATRIX, MATRIX, MATRIX),
        ],
        "/": _SCALED,
        "^": [(SCALAR, SCALAR, SCALAR), (MATRIX, MATRIX, SCALAR)],
        ".*": _ENTRYWISE,
        "./": _ENTRYWISE,
        ".^": _ENTRYWISE,
        "transpose": [(ROW, COLUMN), (COLUMN, ROW), (MATRIX, MATRIX), (SCALAR, SCALAR)],
        "tr": [(SCALAR, MATRIX), (SCALAR, SCALAR)],
        "inv": [(MATRIX, MATRIX), (SCALAR, SCALAR)],
        "diag": [(MATRIX, COLUMN), (COLUMN, MATRIX)],
        "polyvander": [(MATRIX, COLUMN, SCALAR)],
        "sum": _REDUCING,
        "mean": _REDUCING,
        "norm": [*_REDUCING, (SCALAR, SCALAR)],
        "sum_squares": [*_REDUCING, (SCALAR, SCALAR)],
    }
)
_BROADCAST_HINT = (
    "There is no broadcasting: write 'c 1' for a constant vector, and 'c I' for a matrix."
)
_TRANSPOSE_HINT = "Check the transposes, or declare the shapes."
_HINTS = frozendict(
    {
        "*": "Transpose one for an inner product, or write .* to multiply entry by entry.",
        "/": "Write ./ to divide entry by entry, or inv(…) for an inverse.",
        "^": "Write ||…||^2 for a squared norm, or .^ for a power of each entry.",
    }
)


@dataclass(frozen=True)
class ShapeConstraint:
    """`nodes` must have the same kind, which is `kind` if given. `message` is the error text."""

    nodes: tuple[Node, ...]
    message: str
    kind: str | None = None


@dataclass(frozen=True)
class _KindRule:
    keys: tuple[Hashable, ...]
    signatures: Sequence[tuple[str, ...]]
    node: Node
    message: str | None = None
    is_term: bool = False


def get_kind_key(node: Node) -> Hashable:
    """Return the inference variable of `node`. All unindexed uses of a name share one."""
    return node.name if isinstance(node, Name) and not node.index else node


def _get_signatures(node: Node) -> Sequence[tuple[str, ...]]:
    if isinstance(node, Name):
        by_row = [(SCALAR, COLUMN), (COLUMN, MATRIX), (ROW, MATRIX)]
        return {1: by_row, 2: [(SCALAR, MATRIX)]}.get(len(node.index), [])
    if isinstance(node, Binary):
        return _SIGNATURES[node.operator]
    if isinstance(node, Call):
        return _SIGNATURES.get(node.function, _KIND_PRESERVING)
    return _KIND_PRESERVING


def _describe_conflict(rule: _KindRule, domains: Domains) -> str:
    node = rule.node
    result, *operands = (_select_default_kind(key, domains[key]) for key in rule.keys)
    if rule.is_term:
        hint = _BROADCAST_HINT if SCALAR in (result, *operands) else _TRANSPOSE_HINT
        return f"A {operands[0]} cannot be added to a {result}. {hint}"
    if tuple(operands) in {signature[1:] for signature in _get_signatures(node)}:
        return f"A {result} is required here. Check the expression, or declare the shapes."
    if isinstance(node, Binary):
        hint = _HINTS.get(node.operator, "Both operands must have the same shape.")
        return f"'{node.operator}' does not take a {' and a '.join(operands)}. {hint}"
    subject = node.function if isinstance(node, Call) else "This index"
    return f"{subject} does not take a {' and a '.join(operands)}. Check it, or declare the shapes."


def _select_default_kind(key: Hashable, domain: frozenset[str]) -> str:
    is_capital = isinstance(key, str) and key[0].isupper()
    order = (MATRIX, COLUMN, ROW, SCALAR) if is_capital else (COLUMN, MATRIX, ROW, SCALAR)
    return next(kind for kind in order if kind in domain)


class KindInference:
    """`ambiguous_entries` receives the indexed names that could be vectors or matrices."""

    def __init__(self, constraints: Sequence[ShapeConstraint], known: dict[str, str]) -> None:
        self.nodes = [node for item in constraints for root in item.nodes for node in root.walk()]
        self.names = [node for node in self.nodes if isinstance(node, Name)]
        self.known = known
        self.ambiguous_entries: list[str] = []
        self.indexed = [name.name for name in self.names if name.index]
        self.rules = [rule for node in reversed(self.nodes) for rule in self._generate_rules(node)]
        for constraint in constraints:
            kinds = [constraint.kind] if constraint.kind else KINDS
            signatures = [(kind,) * len(constraint.nodes) for kind in kinds]
            keys = tuple(map(get_kind_key, constraint.nodes))
            self.rules.append(_KindRule(keys, signatures, constraint.nodes[-1], constraint.message))
        self.rules_by_key = defaultdict(list)
        for rule in self.rules:
            for key in rule.keys:
                self.rules_by_key[key].append(rule)

    def solve(self) -> dict[Hashable, str]:
        """Return the kinds, keyed by `get_kind_key`."""
        domains = {key: self._get_initial_domain(key) for key in self.rules_by_key}
        self._require_consistency(domains, self.rules)
        for keys, kind in self._generate_preferences(domains):
            forward = self._apply_preference(domains, keys, kind)
            if len(keys) > 1 and isinstance(keys[0], str) and forward is not domains:
                backward = self._apply_preference(domains, keys[::-1], kind)
                self._check_order_independence(keys, forward, backward)
            domains = forward
        for kind in KINDS:
            domains = self._apply_preference(domains, list(domains), kind)
        return {key: min(domain) for key, domain in domains.items()}

    def _get_initial_domain(self, key: Hashable) -> frozenset[str]:
        if isinstance(key, Number):
            return frozenset(KINDS if key.value == 0 else [SCALAR, COLUMN][: 1 + (key.value == 1)])
        if not isinstance(key, str):
            return frozenset(KINDS)
        if key in self.known:
            return frozenset([self.known[key]])
        may_be_matrix = key[0].isupper() or key in self.indexed
        return frozenset([SCALAR, COLUMN, MATRIX][: 2 + may_be_matrix])

    def _generate_rules(self, node: Node) -> Iterator[_KindRule]:
        if isinstance(node, Name) and node.index:
            yield _KindRule((node, node.name), _get_signatures(node), node)
        elif isinstance(node, Terms):
            for term in node.terms:
                yield _KindRule((node, get_kind_key(term)), _KIND_PRESERVING, term, is_term=True)
        elif node.children:
            signatures, operand = _get_signatures(node), node.children[0]
            is_leaf = isinstance(operand, Name | Number) and get_kind_key(operand) not in self.known
            if is_leaf and isinstance(node, Call) and node.function in ("transpose", "tr"):
                # The operand of a transpose or trace is not an undeclared scalar.
                signatures = [signature for signature in signatures if signature[1] != SCALAR]
            keys = (node, *map(get_kind_key, node.children))
            if keys[1:2] == keys[2:]:  # As in x x.
                signatures = [signature for signature in signatures if signature[1] == signature[2]]
            yield _KindRule(keys, signatures, node)

    def _generate_preferences(self, domains: Domains) -> Iterator[tuple[list[Hashable], str]]:
        def get_names(nodes: Sequence[Node], *, is_capital: bool | None = None) -> list[Hashable]:
            names = (node.name for node in nodes if isinstance(node, Name))
            return list(dict.fromkeys(n for n in names if is_capital in (None, n[0].isupper())))

        products = [node for node in self.nodes if isinstance(node, Binary)]
        factors = [part for node in products if node.operator == "*" for part in node.children]
        numerators = [node.left for node in products if node.operator == "/"]
        numerators += [node.right for node in numerators if isinstance(node, Binary)]
        sums = [node for node in self.nodes if isinstance(node, IndexedSum)]
        summed = [use for use in collect_names(*sums) if not use.index]
        has_rows = any(COLUMN not in domains[name] for name in self.indexed)
        numbers = [node for node in factors if isinstance(node, Number) and node.value == 1]

        yield list(dict.fromkeys(self.indexed)), COLUMN
        if has_rows:  # H x beside a row is a matrix times a vector, as it is outside a sum.
            yield get_names([node.left for node in products], is_capital=True), MATRIX
        yield get_names(summed, is_capital=False if has_rows else None), SCALAR
        yield get_names(factors, is_capital=True), MATRIX
        yield [name for name in self.names if name.index], COLUMN
        yield [node for node in numbers if node not in numerators], COLUMN
        yield get_names(self.names, is_capital=False), COLUMN
        yield get_names(self.names, is_capital=True), MATRIX
        yield get_names(self.names, is_capital=True), COLUMN

    def _apply_preference(self, domains: Domains, keys: Sequence[Hashable], kind: str) -> Domains:
        for key in keys:
            if kind in domains[key] and len(domains[key]) > 1:
                narrowed = domains | {key: frozenset([kind])}
                if self._propagate_domains(narrowed, self.rules_by_key[key]):
                    narrowed = domains | {key: domains[key] - {kind}}
                    self._require_consistency(narrowed, self.rules_by_key[key])
                domains = narrowed
        return domains

    def _require_consistency(self, domains: Domains, rules: Sequence[_KindRule]) -> None:
        if rule := self._propagate_domains(domains, rules):
            raise ShapeError(rule.message or _describe_conflict(rule, domains), rule.node.span)

    def _propagate_domains(self, domains: Domains, rules: Sequence[_KindRule]) -> _KindRule | None:
        """Remove from `domains` the kinds that no signature allows. Return any violated rule."""
        pending = deque(rules)
        while pending:
            rule = pending.popleft()
            allowed = [domains[key] for key in rule.keys]
            signatures = [s for s in rule.signatures if all(map(contains, allowed, s, strict=True))]
            if not signatures:
                return rule
            for key, kinds in zip(rule.keys, zip(*signatures, strict=True), strict=True):
                if domains[key] != (narrowed := frozenset(kinds)):
                    domains[key] = narrowed
                    pending.extend(other for other in self.rules_by_key[key] if other is not rule)
        return None

    def _check_order_independence(
        self, keys: list[Hashable], forward: Domains, backward: Domains
    ) -> None:
        ambiguous = [str(key) for key in keys if forward[key] != backward[key]]
        if ambiguous and ambiguous[0] in self.indexed:
            # The declarations that resolve this contain sizes, which are inferred later.
            self.ambiguous_entries += ambiguous
        elif ambiguous:
            span = next(name.span for name in self.names if name.name == ambiguous[0])
            first, second = quote_name(ambiguous[0]), quote_name(ambiguous[-1])
            clauses = f"'where {first}: scalar' or 'where {second}: scalar'"
            message = f"The scalar here could be {first} or {second}. To select one, add {clauses}."
            raise ReadError(message, span)
