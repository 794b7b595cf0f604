"""The values from which a solver builds a `Fit`.

With J the Jacobian of the fitted values by the q free parameters, and W the weights, every
uncertainty follows from the covariance factor F, for which F @ F.T = inv(J'WJ + penalty).
"Whitened" rows are those of J @ F. A solver may compute them in any basis.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

from numeric.data.arrays import Array
lazy from numeric.optimize.problem import Problem

# The text with the fitted values, or a function that inserts the formatted values.
type Equation = str | Callable[[list[str]], str]
# A dataclass evaluates its annotations but not this alias, so the import stays lazy.
type OptionalProblem = Problem | None


class Note(Protocol):
    """A remark on a fit. Code dispatches on its type; only displays read its text."""

    def __str__(self) -> str: ...


@dataclass(frozen=True)
class RidgePath:
    """The penalties that were evaluated, in ascending order."""

    lams: Array
    errors: Array  # the mean squared leave-one-out error of each
    params: Array  # one row a penalty


@dataclass(frozen=True)
class Estimate:
    """The minimum, and the sums that its statistics need."""

    names: tuple[str, ...]
    params: Array
    covariance_factor: Array  # p × q; the row of a fixed parameter is zero
    row_count: int
    rss: float  # weighted, and without the penalty
    tss: float | None = None  # None where there is no response
    is_centred: bool = True  # whether tss is about the mean
    null_rss: float | None = None  # of the F test's null model, if that is not tss
    null_param_count: int = 1  # of the F test's null model: 1 for the mean, 0 for zero
    intercept: str | None = None  # the name of the constant term of a linear fit
    is_weighted: bool = False  # by weights or by sigma
    known_sigma: bool = False
    log_weights: float = 0.0  # the sum of their logarithms
    lam: float = 0.0
    shrinkage: Array | None = None  # with a penalty, M such that M @ M.T = F.T J'WJ F
    # Computed directly where deriving them from `shrinkage` would cancel.
    dof: float | None = None
    sampling_factor: Array | None = None  # S, with S @ S.T = covariance / noise variance
    path: RidgePath | None = None
    fixed: tuple[str, ...] = ()
    at_bound: tuple[str, ...] = ()
    rows_left_out: tuple[int, ...] = ()
    problem: OptionalProblem = None  # None for a linear fit, which is its own quadratic model
    # Other parameter vectors that give the same curve. Deferred, since finding them is a search.
    find_alternatives: Callable[[], tuple[Estimate, ...]] | None = None


@dataclass(frozen=True)
class Labels:
    """The text that describes a fit. All but `latex` is plain text."""

    response: str = "y"
    predictors: tuple[str, ...] = ()
    units: Mapping[str, str] = field(default_factory=dict)  # by column name
    noise_column: str | None = None  # the column or expression of the weights or sigma
    objective: str = ""
    notes: tuple[Note, ...] = ()
    model: str | None = None  # as the user wrote it
    equation: Equation | None = None  # None for a sum of params × names
    latex: Equation | None = None  # the same, as LaTeX
    response_columns: tuple[str, ...] = ()  # the columns in a transformed response such as log(y)


class FittedModel(Protocol):
    """A fitted model at new points: a table, or a 1-D array if there is one predictor."""

    def predict(self, new: Any) -> Array:
        """Return one value a point."""

    def whiten_points(self, new: Any) -> Array:
        """Return J(new) @ F, with one row a point."""


@runtime_checkable
class NoiseSource(Protocol):
    """A model whose sigma or weights are an expression in the columns of a table."""

    @property
    def noise_columns(self) -> tuple[str, ...]: ...

    def evaluate_noise(self, table: object) -> Array: ...


class FittedRows(Protocol):
    """The rows that were fitted, as fields or lazy properties."""

    @property
    def x(self) -> Array | None:
        """The predictor, if there is exactly one and it is numeric."""

    @property
    def y(self) -> Array | None:
        """The response, if there is one."""

    @property
    def weights(self) -> Array | None:
        """1/sigma² where sigma is known, and None for an unweighted fit."""

    @property
    def residuals(self) -> Array:
        """Observed minus fitted, not weighted."""

    @property
    def whitened_jacobian(self) -> Array:
        """J @ F, not weighted."""


def compute_total_squares(y: Array, weights: Array | None, *, centred: bool = True) -> float:
    """Return the weighted sum of squares of y, about its mean or about zero."""
    if centred:
        y = y - y[0]  # so that a constant gives exactly 0
        y = y - (y.sum() / len(y) if weights is None else y @ weights / weights.sum())
    return float(y @ (y if weights is None else weights * y))


def format_objective(is_weighted: bool, known_sigma: bool) -> str:
    if known_sigma:
        return "Σ ((y − ŷ)/σ)²"
    return "Σ w (y − ŷ)²" if is_weighted else "Σ (y − ŷ)²"
