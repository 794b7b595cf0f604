"""The registry of scalar functions: one entry a function, read by every layer.

Importing this module loads neither SymPy nor NumPy.
"""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Literal

lazy import numpy as np
lazy from scipy import special


@dataclass(frozen=True)
class FunctionNamespace[T]:
    """The registered functions on one type of operand: `f.exp(u)` is `f.apply("exp", u)`."""

    apply: Callable[[str, T], T]
    pi: T | float = math.pi

    def __getattr__(self, name: str) -> Callable[[T], T]:
        return lambda argument: self.apply(name, argument)


type Rule = Callable[[FunctionNamespace[Any], Any], Any]
"""`rule(f, u)`: a formula in `u` that holds for arrays, SymPy expressions and source code."""


@dataclass(frozen=True)
class ScalarFunction:
    """A real function of one argument, applied to arrays entry by entry."""

    name: str
    numpy_source: str | None
    """A call in `np` and `math`, or None to use `definition`. `{0}` must be a whole argument of
    that call, unless it occurs more than once: then it is replaced by a variable's name."""
    derivative: Rule
    evaluate_exact: Callable[[Any, Any], Any]
    """`evaluate_exact(mp, u)`, in the mpmath context `mp`. The oracle reads no other formula."""
    _: KW_ONLY
    definition: Rule | None = None
    """An equal formula in other entries, for where NumPy or SymPy lacks the function."""
    aliases: tuple[str, ...] = ()
    latex: str | None = None
    """The operator's LaTeX, if it is not `\\operatorname{name}`."""
    scipy_name: str | None = None
    """A faster function in `scipy.special`, for code that is not a standalone module."""
    period: float | None = None
    sign: Literal["positive", "nonnegative", "unknown"] = "unknown"
    is_piecewise_linear: bool = False
    """If so, it is not smooth, and `evaluate_exact` maps a `Fraction` to a rational number."""
    is_internal: bool = False
    """If so, it occurs only in derived expressions, and the parser does not accept it."""

    @property
    def latex_operator(self) -> str:
        return self.latex or rf"\operatorname{{{self.name}}}"

    @property
    def repeats_argument(self) -> bool:
        return (self.numpy_source or "").count("{0}") > 1

    @cached_property
    def evaluate(self) -> Callable[[Any], Any]:
        """The function on NumPy arrays."""
        function: Callable[[Any], Any]
        if self.scipy_name:
            function = getattr(special, self.scipy_name)
        elif self.numpy_source:
            function = eval(f"lambda u: {self.numpy_source.format('u')}", {"np": np, "math": math})
        else:
            function = self._evaluate_definition
        return function

    def _evaluate_definition(self, argument: Any) -> Any:
        assert self.definition, f"{self.name} needs numpy_source or definition"
        return self.definition(NUMPY_NAMESPACE, np.asarray(argument, dtype=float))


def _define_standard(name: str, derivative: Rule, **options: Any) -> ScalarFunction:
    """A function that NumPy and mpmath have under this name."""
    return ScalarFunction(
        name, f"np.{name}({{0}})", derivative, _get_exact_evaluator(name), **options
    )


def _get_exact_evaluator(name: str) -> Callable[[Any, Any], Any]:
    return lambda mp, u: getattr(mp, name)(u)


_ENTRIES = (
    _define_standard("exp", lambda f, u: f.exp(u), sign="positive"),
    _define_standard("log", lambda f, u: 1 / u, aliases=("ln",), latex=r"\ln"),
    _define_standard("sqrt", lambda f, u: 1 / (2 * f.sqrt(u)), sign="nonnegative"),
    _define_standard(
        "log10",
        lambda f, u: 1 / (u * f.log(10)),
        definition=lambda f, u: f.log(u) / f.log(10),
        latex=r"\log_{10}",
    ),
    ScalarFunction(
        "abs",
        "np.abs({0})",
        lambda f, u: f.sign(u),
        lambda mp, u: abs(u),
        sign="nonnegative",
        is_piecewise_linear=True,
    ),
    ScalarFunction(
        "sign",
        "np.sign({0})",
        lambda f, u: 0 * u,
        lambda mp, u: (u > 0) - (u < 0),
        is_piecewise_linear=True,
        is_internal=True,
    ),
    ScalarFunction(
        "erf",
        "np.vectorize(math.erf, otypes=[float])({0})",
        lambda f, u: 2 * f.exp(-(u**2)) / f.sqrt(f.pi),
        lambda mp, u: mp.erf(u),
        scipy_name="erf",
    ),
)


def _define_trigonometric(
    name: str, derivative: Rule, definition: Rule | None = None
) -> ScalarFunction:
    """A circular or hyperbolic function, or its inverse. mpmath has each under the same name."""
    is_inverse, is_hyperbolic = name.startswith("a"), name.endswith("h")
    period = math.pi if name in ("tan", "cot") else math.tau
    numpy_name = f"arc{name[1:]}" if is_inverse else name
    return ScalarFunction(
        name,
        None if definition else f"np.{numpy_name}({{0}})",
        derivative,
        _get_exact_evaluator(name),
        definition=definition,
        aliases=(numpy_name,) if is_inverse else (),
        period=None if is_inverse or is_hyperbolic else period,
        sign="positive" if name in ("cosh", "sech") else "unknown",
    )


_TRIGONOMETRIC_ENTRIES = (
    _define_trigonometric("sin", lambda f, u: f.cos(u)),
    _define_trigonometric("cos", lambda f, u: -f.sin(u)),
    _define_trigonometric("tan", lambda f, u: f.cos(u) ** -2),
    _define_trigonometric("cot", lambda f, u: -(f.sin(u) ** -2), lambda f, u: 1 / f.tan(u)),
    _define_trigonometric("sec", lambda f, u: f.sec(u) * f.tan(u), lambda f, u: 1 / f.cos(u)),
    _define_trigonometric("csc", lambda f, u: -f.csc(u) * f.cot(u), lambda f, u: 1 / f.sin(u)),
    _define_trigonometric("sinh", lambda f, u: f.cosh(u)),
    _define_trigonometric("cosh", lambda f, u: f.sinh(u)),
    # The derivative 1 - tanh² would cancel to zero in the tails.
    _define_trigonometric("tanh", lambda f, u: f.cosh(u) ** -2),
    _define_trigonometric("coth", lambda f, u: -(f.sinh(u) ** -2), lambda f, u: 1 / f.tanh(u)),
    _define_trigonometric("sech", lambda f, u: -f.sech(u) * f.tanh(u), lambda f, u: 1 / f.cosh(u)),
    _define_trigonometric("csch", lambda f, u: -f.csch(u) * f.coth(u), lambda f, u: 1 / f.sinh(u)),
    _define_trigonometric("asin", lambda f, u: 1 / f.sqrt(1 - u**2)),
    _define_trigonometric("acos", lambda f, u: -1 / f.sqrt(1 - u**2)),
    _define_trigonometric("atan", lambda f, u: 1 / (1 + u**2)),
    _define_trigonometric("acot", lambda f, u: -1 / (1 + u**2), lambda f, u: f.atan(1 / u)),
    _define_trigonometric(
        "asec", lambda f, u: 1 / (u**2 * f.sqrt(1 - u**-2)), lambda f, u: f.acos(1 / u)
    ),
    _define_trigonometric(
        "acsc", lambda f, u: -1 / (u**2 * f.sqrt(1 - u**-2)), lambda f, u: f.asin(1 / u)
    ),
    _define_trigonometric("asinh", lambda f, u: 1 / f.sqrt(u**2 + 1)),
    _define_trigonometric("acosh", lambda f, u: 1 / f.sqrt(u**2 - 1)),
    _define_trigonometric("atanh", lambda f, u: 1 / (1 - u**2)),
    _define_trigonometric("acoth", lambda f, u: 1 / (1 - u**2), lambda f, u: f.atanh(1 / u)),
    _define_trigonometric(
        "asech", lambda f, u: -1 / (u * f.sqrt(1 - u**2)), lambda f, u: f.acosh(1 / u)
    ),
    _define_trigonometric(
        "acsch", lambda f, u: -1 / (u**2 * f.sqrt(1 + u**-2)), lambda f, u: f.asinh(1 / u)
    ),
)

# The stabilising pass rewrites formulas that overflow, or give 0/0, in terms of these.
_STABLE_ENTRIES = (
    ScalarFunction(
        "softplus",
        "np.logaddexp(0.0, {0})",
        lambda f, u: 1 / (1 + f.exp(-u)),
        lambda mp, u: mp.log1p(mp.exp(u)),
        is_internal=True,
    ),
    ScalarFunction(
        "sinc",
        "np.where({0} == 0, 1.0, np.sin({0}) / {0})",
        lambda f, u: f.sinc_derivative(u),
        lambda mp, u: mp.sinc(u),
        is_internal=True,
    ),
    ScalarFunction(
        "sinc_derivative",
        "np.where(np.abs({0}) < 0.03, {0} * (-1 / 3 + {0}**2 / 30 - {0}**4 / 840), "
        "(np.cos({0}) - np.sin({0}) / {0}) / {0})",
        lambda f, u: -f.sinc(u) - 2 * f.sinc_derivative(u) / u,
        lambda mp, u: (mp.cos(u) - mp.sinc(u)) / u,
        is_internal=True,
    ),
    ScalarFunction(
        "exprel",
        "np.where({0} == 0, 1.0, np.expm1({0}) / {0})",
        lambda f, u: f.exprel_derivative(u),
        lambda mp, u: mp.expm1(u) / u,
        is_internal=True,
    ),
    ScalarFunction(
        "exprel_derivative",
        "np.where(np.abs({0}) < 1e-3, 1 / 2 + {0} / 3 + {0}**2 / 8 + {0}**3 / 30, "
        "(np.exp({0}) - np.expm1({0}) / {0}) / {0})",
        lambda f, u: (f.exp(u) - 2 * f.exprel_derivative(u)) / u,
        lambda mp, u: (mp.exp(u) - mp.expm1(u) / u) / u,
        is_internal=True,
    ),
)

FUNCTIONS = frozendict(
    {entry.name: entry for entry in (*_ENTRIES, *_TRIGONOMETRIC_ENTRIES, *_STABLE_ENTRIES)}
)
"""Each entry, by its canonical name."""
FUNCTION_SPELLINGS = frozendict(
    {
        spelling: entry.name
        for entry in FUNCTIONS.values()
        for spelling in (entry.name, *entry.aliases)
        if not entry.is_internal
    }
)
"""The canonical name for each spelling that the parser accepts."""
NUMPY_NAMESPACE = FunctionNamespace[Any](lambda name, argument: FUNCTIONS[name].evaluate(argument))
