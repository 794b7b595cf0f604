"""Random problem texts, each of which has a closed form and, for most data, one minimiser."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hypothesis import strategies as st

type TermTemplate = tuple[str, str]
"""A template, and the declarations that it needs."""

_FACTORS = ("", "2 ", "1/2 ", "0.3 ")
_VECTOR_LOSSES: tuple[TermTemplate, ...] = (
    ("||{r}||^2", ""),
    ("({r})' ({r})", ""),
    ("({r})' W{k} ({r})", "W{k}: diagonal, W{k} > 0"),
    ("({r})' diag(w{k}) ({r})", "w{k} > 0"),
    ("||({r}) ./ s{k}||^2", "s{k} > 0"),
    ("||w{k} .* ({r})||^2", "w{k} > 0"),
    ("({r})' inv(S{k}) ({r})", "S{k}: spd"),
    ("({r})' M{k} ({r})", "M{k}: spd"),
    ("||{r}||^2 / sigma{k}^2", "sigma{k} > 0"),
)
_VECTOR_PRIORS: tuple[TermTemplate, ...] = (
    ("lam{k} ||{u}||^2", "lam{k} > 0"),
    ("lam{k} {u}' {u}", "lam{k} >= 0"),
    ("lam{k} ||{u} - {u}0||^2", "lam{k} > 0"),
    ("lam{k} ||L{k} {u}||^2", "lam{k} > 0"),
    ("||L{k} ({u} - {u}0)||^2", ""),
    ("({u} - {u}0)' inv(P{k}) ({u} - {u}0)", "P{k}: spd"),
    ("{u}' Q{k} {u}", "Q{k}: psd"),
    ("{u}' D{k} {u}", "D{k}: diagonal, D{k} > 0"),
    ("g{k}' {u}", ""),
)
_SCALAR_PRIORS: tuple[TermTemplate, ...] = (
    ("lam{k} {u}^2", "lam{k} > 0"),
    ("lam{k} ({u} - {u}0)^2", "lam{k} > 0, {u}0: scalar"),
    ("({u} - 1)^2", ""),
)
_VECTOR_CONSTRAINTS = ("C {u} = d", "1' {u} = 1", "sum({u}) = 0", "h' {u} = 2", "C {u} = 0")
_SUM_LOSSES: tuple[TermTemplate, ...] = (
    ("sum_i ({r})^2", ""),
    ("sum_i w_i ({r})^2", "w > 0"),
    ("sum_i (({r}) / s_i)^2", "s > 0"),
    ("sum_i ({r})^2 / s_i^2", "s > 0"),
)
_BASES = ("", "x_i", "x_i^2", "z_i", "x_i z_i", "sin(x_i)", "cos(2 x_i)", "exp(-z_i)")
_MATRIX_LOSSES: tuple[TermTemplate, ...] = (
    ("||{r}||_F^2", ""),
    ("tr(({r})' ({r}))", ""),
    ("tr(({r})' W ({r}))", "W: diagonal, W > 0"),
    ("tr(({r})' inv(S) ({r}))", "S: spd"),
)
_MATRIX_PRIORS: tuple[TermTemplate, ...] = (
    ("lam{k} ||{u}||^2", "lam{k} > 0"),
    ("lam{k} ||{u} - {u}0||^2", "lam{k} > 0"),
    ("lam{k} tr({u}' {u})", "lam{k} > 0"),
)


def objectives() -> st.SearchStrategy[str]:
    """Weights, intercepts, priors and constraints, on vectors, indexed sums and matrices."""
    return st.one_of(_draw_vector_objective(), _draw_sum_objective(), _draw_matrix_objective())


@dataclass
class _ObjectiveBuilder:
    draw: st.DrawFn
    terms: list[str] = field(default_factory=list)
    declarations: list[str] = field(default_factory=list)

    def draw_subset(self, items: Sequence[str], min_size: int = 0, max_size: int = 2) -> list[str]:
        elements = st.sampled_from(items)
        return self.draw(st.lists(elements, min_size=min_size, max_size=max_size, unique=True))

    def add_term(self, templates: Sequence[TermTemplate], **names: str) -> None:
        term, declarations = self.draw(st.sampled_from(templates))
        names["k"] = str(len(self.terms) + 1)
        self.terms.append(self.draw(st.sampled_from(_FACTORS)) + term.format(**names))
        self.declarations += filter(None, [declarations.format(**names)])

    def draw_residual(self, parts: Sequence[str], response: str) -> str:
        parts = self.draw(st.permutations(parts))
        forms = f"{' + '.join(parts)} - {response}", " - ".join([response, *parts])
        return self.draw(st.sampled_from(forms))

    def build_text(self, unknowns: Sequence[str], constraints: Sequence[str]) -> str:
        clauses = {
            "over": self.draw(st.permutations(unknowns)),
            "subject to": constraints,
            "where": self.declarations,
        }
        formatted = (f"{word} {', '.join(items)}" for word, items in clauses.items() if items)
        return " ".join([" + ".join(self.draw(st.permutations(self.terms))), *formatted])


@st.composite
def _draw_vector_objective(draw: st.DrawFn) -> str:
    builder = _ObjectiveBuilder(draw)
    parts = {"b": "X b", "c": "c 1", "u": "Z u", "a": "a t"}
    unknowns = ["b", *builder.draw_subset(["c", "u", "a"])]
    builder.declarations += ["a: scalar"] * ("a" in unknowns)
    residual = builder.draw_residual([parts[name] for name in unknowns], "y")
    builder.add_term(_VECTOR_LOSSES, r=residual)
    if draw(st.integers(0, 3)) == 3:
        builder.add_term(_VECTOR_LOSSES, r=builder.draw_residual(["H b"], "z"))
    for name in builder.draw_subset(unknowns):
        builder.add_term(_VECTOR_PRIORS if name in "bu" else _SCALAR_PRIORS, u=name)
    options = [form.format(u="b") for form in _VECTOR_CONSTRAINTS]
    options += ["C b + E u = d"] * ("u" in unknowns) + ["sum(b) + c = 1"] * ("c" in unknowns)
    return builder.build_text(unknowns, builder.draw_subset(options, max_size=1))


@st.composite
def _draw_sum_objective(draw: st.DrawFn) -> str:
    builder = _ObjectiveBuilder(draw)
    bases = builder.draw_subset(_BASES, min_size=1, max_size=3)
    scalars = list("amc"[: len(bases)])
    parts = [f"{name} {basis}".strip() for name, basis in zip(scalars, bases, strict=True)]
    vectors = builder.draw_subset(["b"], max_size=1)
    builder.declarations += ["R: n x p", "b: p"] * len(vectors)
    builder.add_term(_SUM_LOSSES, r=builder.draw_residual(parts + ["R_i' b"] * len(vectors), "y_i"))
    for name in builder.draw_subset(scalars + vectors):
        builder.add_term(_VECTOR_PRIORS if name in vectors else _SCALAR_PRIORS, u=name)
    constraints = builder.draw_subset(["a + m = 1", "a = 2 m"], max_size=1) if scalars[1:] else []
    return builder.build_text(scalars + vectors, constraints)


@st.composite
def _draw_matrix_objective(draw: st.DrawFn) -> str:
    """All terms multiply an unknown from one side. Otherwise a Sylvester equation would arise."""
    builder = _ObjectiveBuilder(draw)
    side = draw(st.sampled_from(["left", "right", "both"]))
    if side == "both":
        builder.add_term(_MATRIX_LOSSES, r=builder.draw_residual(["X B V'"], "Y"))
        return builder.build_text(["B"], [])
    if side == "left":
        parts, losses = {"B": "X B", "c": "1 c'", "U": "Z U"}, _MATRIX_LOSSES
        prior, constraint = ("||L{k} {u}||^2", ""), "C B = D"
    else:
        parts, losses = {"B": "B X", "c": "c 1'", "U": "U Z'"}, _MATRIX_LOSSES[:2]
        prior, constraint = ("||{u} L{k}||^2", ""), "B C = D"
    unknowns = ["B", *builder.draw_subset(["c", "U"], max_size=1)]
    builder.add_term(losses, r=builder.draw_residual([parts[name] for name in unknowns], "Y"))
    for name in builder.draw_subset([name for name in unknowns if name != "c"]):
        builder.add_term((*_MATRIX_PRIORS, prior), u=name)
    return builder.build_text(unknowns, builder.draw_subset([constraint], max_size=1))
