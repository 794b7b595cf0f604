"""Nonlinear fits of Python functions, and the `Fit` of any solved curve."""

import copy
import inspect
from annotationlib import Format
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, Protocol, Self

import numpy as np

from numeric.data.arrays import Array, convert_to_float64
from numeric.data.containers import get_columns
from numeric.data.matrix import get_series_name, read_float_column, read_new_points
from numeric.data.observations import Observations, build_observations
from numeric.data.validation import find_nonfinite_row
from numeric.errors import DataChangedError, InputError, UnavailableError
from numeric.fit import Fit
from numeric.optimize.constraints import Constraints, parse_constraints
from numeric.optimize.function_objective import FiniteDifferences, FunctionModel, FunctionObjective
from numeric.optimize.problem import BlockData, Problem, ProblemSolution, create_solution
from numeric.results.estimate import Estimate, Labels, compute_total_squares, format_objective

type _PredictorLayout = Literal["vector", "rows", "columns", "table"]
"""In "rows" each row of x is one predictor, and in "columns" each column is."""
type _AlternativeFinder = Callable[[], Iterable[ProblemSolution]]


def fit_curve(
    f: Callable[..., Any],
    x: Any,
    y: Any,
    start: Any,
    *,
    jac: Callable[..., Any] | None = None,
    bounds: Any = None,
    weights: Any = None,
    sigma: Any = None,
    missing: str = "raise",
) -> Fit:
    """Fit `f(x, *params)` to y from `start`, as SciPy's `curve_fit` does.

    The parameters take their names from f. `x` is one column, an array with one row (or one
    column) for each predictor, or a table. `jac(x, *params)` returns one row an observation.
    `bounds` is `(lower, upper)`, or a dict of pairs by name. The result is the verified local
    minimum that `start` converges to, or else an error; `derive.fit` searches for the global one.
    """
    start, constraints = _parse_start(start, bounds, _inspect_parameters(f))
    layout = _detect_layout(x, y)
    table = _transpose_array(x) if layout == "rows" else x
    data = build_observations(table, y, weights=weights, sigma=sigma, missing=missing)
    data.X.require_float64_precision()
    validate_row_count(len(data.y), constraints)
    points = _copy_predictors(x, data, layout)
    block = create_block_data(points, data)
    function = _CurveFunction(f, jac, len(data.y))
    model = FunctionModel(function.evaluate_values, function.evaluate_jacobian if jac else None)
    with np.errstate(all="ignore"):
        _validate_start_values(function.evaluate_values(points, start), "f")
        objective = model.create_objective(block, constraints)
        solution = create_solution(objective, objective.find_local_minimum(start))
    curve = _FunctionCurve(
        _CurveFunction(f, jac, None), solution.params, objective.differences, layout, data.X.names
    )
    problem = Problem.from_model(model, block, constraints)
    labels = _create_labels(f, x, data, dict(zip(constraints.names, solution.params, strict=True)))
    tss, x = compute_total_squares(data.y, data.weights), points if layout == "vector" else None
    return create_curve_fit(problem, solution, curve, data, tss, points, x, labels)


def fit_leastsq(
    residuals: Callable[..., Any],
    start: Any,
    args: Any = (),
    *,
    jac: Callable[..., Any] | None = None,
    bounds: Any = None,
) -> Fit:
    """Minimise the sum of squares of `residuals(params, *args)`, as SciPy's `leastsq` does.

    The parameters are named p0, p1, ..., or by the keys of `start` if that is a dict. `jac` takes
    the same arguments and returns one row a residual. `bounds` is `(lower, upper)`, or a dict of
    pairs. The result is a verified minimum, or else an error. It has no model to predict with;
    for that, use `fit_curve`.
    """
    if not callable(residuals):
        raise InputError("residuals must be a function: pass residuals(params, *args) first.")
    args = args if isinstance(args, tuple) else (args,)
    start, constraints = _parse_start(start, bounds, _FunctionSignature())
    with np.errstate(all="ignore"):
        initial = convert_to_float64(residuals(start.copy(), *args), "The result of residuals")
        if sum(size > 1 for size in initial.shape) > 1:
            raise InputError(
                f"residuals returned shape {initial.shape}, as happens when an (n, 1) array is "
                "broadcast with a 1-D array. Flatten the inputs, or the result if it is intended."
            )
        row_count = initial.size
        validate_row_count(row_count, constraints, "residuals")
        _validate_start_values(initial.reshape(-1), "residuals")

        def evaluate_values(_: None, params: Array) -> Array:
            return _validate_values(residuals(params.copy(), *args), row_count, "residuals")

        def evaluate_jacobian(_: None, params: Array) -> Array:
            if jac is None:
                return objective.differences.compute_jacobian(objective.compute_residuals, params)
            return _validate_jacobian(jac(params.copy(), *args), row_count, len(params))

        model = FunctionModel(evaluate_values, evaluate_jacobian if jac else None)
        block = BlockData(None, np.zeros(row_count))
        objective: FunctionObjective = model.create_objective(block, constraints)
        outcome = objective.find_local_minimum(start)
        params, factor, _, at_bound = create_solution(objective, outcome)
        # Evaluated now, because the function reads arrays that the caller may modify later.
        final = objective.compute_residuals(params)
        rows = _ResidualRows(final, evaluate_jacobian(None, params) @ factor)
    guarded = _GuardedModel(model, params, final, objective.measured_noise)
    problem = Problem.from_model(guarded, block, constraints)
    names, rss = constraints.names, float(final @ final)
    estimate = Estimate(names, params, factor, row_count, rss, at_bound=at_bound, problem=problem)
    return Fit(estimate, None, rows, Labels(objective="Σ residuals²"))


class FittedCurve(Protocol):
    """A model at its fitted parameters. `points` are predictors in the model's own format."""

    def convert_points(self, new: Any) -> Any: ...

    def evaluate_values(self, points: Any) -> Array: ...

    def evaluate_jacobian(self, points: Any) -> Array:
        """One row a point, and one column for each free parameter."""


def create_block_data[T](predictors: T, data: Observations) -> BlockData[T]:
    """Copies the response. `predictors` must already be a copy."""
    sqrt_weights = None if data.weights is None else np.sqrt(data.weights)
    return BlockData(predictors, data.y.copy(), sqrt_weights)


def create_curve_fit(
    problem: Problem,
    solution: ProblemSolution,
    curve: FittedCurve,
    data: Observations,
    tss: float,
    points: Any,
    x: Array | None,
    labels: Labels,
    find_alternatives: _AlternativeFinder | None = None,
) -> Fit:
    """`problem` has one block, made from `data`. `x` is the only predictor, if there is one."""
    block, constraints = problem.residual_blocks[0].data, problem.constraints
    weights = None if data.weights is None else data.weights.copy()
    template = partial(
        Estimate,
        constraints.names,
        row_count=len(data.y),
        tss=tss,
        is_weighted=weights is not None,
        known_sigma=data.known_sigma,
        log_weights=data.log_weights,
        fixed=tuple(constraints.fixed),
        rows_left_out=data.rows_left_out,
        problem=problem,
    )
    deferred = find_alternatives and partial(_estimate_alternatives, template, find_alternatives)
    estimate = _create_estimate(template, solution, deferred)
    factor = solution.covariance_factor
    model = _CurveModel(curve, factor[constraints.free_indices] if constraints.fixed else factor)
    return Fit(estimate, model, _CurveRows(model, points, x, block.response, weights), labels)


def _create_estimate(
    template: partial[Estimate],
    solution: ProblemSolution,
    deferred: Callable[[], tuple[Estimate, ...]] | None = None,
) -> Estimate:
    params, factor, rss, at_bound = solution
    return template(params, factor, rss=rss, at_bound=at_bound, find_alternatives=deferred)


def _estimate_alternatives(
    template: partial[Estimate], find_alternatives: _AlternativeFinder
) -> tuple[Estimate, ...]:
    return tuple(_create_estimate(template, solution) for solution in find_alternatives())


def validate_row_count(row_count: int, constraints: Constraints, noun: str = "rows") -> None:
    names = constraints.free_names
    if row_count < len(names):
        raise InputError(
            f"There are {len(names)} parameters ({', '.join(names)}) but only {row_count} {noun}. "
            "Add data, or fit fewer parameters."
        )


@dataclass(frozen=True)
class _CurveModel:
    curve: FittedCurve
    covariance_factor: Array

    def predict(self, new: Any) -> Array:
        with np.errstate(all="ignore"):
            return self.curve.evaluate_values(self.curve.convert_points(new))

    def whiten_points(self, new: Any) -> Array:
        return self.whiten_converted(self.curve.convert_points(new))

    def whiten_converted(self, points: Any) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self.curve.evaluate_jacobian(points) @ self.covariance_factor)


@dataclass(frozen=True)
class _CurveRows:
    """The diagnostics are computed on first use, so the arrays must be the fit's own copies."""

    model: _CurveModel
    points: Any
    x: Array | None
    y: Array
    weights: Array | None

    @cached_property
    def residuals(self) -> Array:
        with np.errstate(all="ignore"):
            return self.y - self.model.curve.evaluate_values(self.points)

    @property
    def whitened_jacobian(self) -> Array:
        return self.model.whiten_converted(self.points)


@dataclass(frozen=True)
class _ResidualRows:
    """The rows of a fit that has residuals but no model."""

    residuals: Array
    whitened_jacobian: Array
    x = y = weights = None


@dataclass(frozen=True)
class _GuardedModel:
    """A residual function reads data that cannot be copied, so a later solve checks its output."""

    model: FunctionModel | None
    params: Array
    residuals: Array
    noise: float

    def create_objective(
        self, data: BlockData[None], constraints: Constraints
    ) -> FunctionObjective:
        if self.model is None:
            raise UnavailableError("A pickled fit_leastsq result has no function. Fit again.")
        change = np.linalg.norm(self.model.function(None, self.params) - self.residuals)
        if not change <= 10 * self.noise:
            raise DataChangedError(
                "residuals returns other values than during the fit, so its data were modified. "
                "Fit again."
            )
        return self.model.create_objective(data, constraints)

    def __reduce__(self) -> tuple[Any, ...]:
        return _GuardedModel, (None, self.params, self.residuals, self.noise)

    def __deepcopy__(self, memo: object) -> Self:
        return self


@dataclass(frozen=True)
class _CurveFunction:
    """The user's functions, with their output checked against `row_count` if that is known."""

    f: Callable[..., Any]
    jac: Callable[..., Any] | None
    row_count: int | None

    def evaluate_values(self, points: Any, params: Array) -> Array:
        return _validate_values(self.f(points, *params), self.row_count, "f")

    def evaluate_jacobian(self, points: Any, params: Array) -> Array:
        assert self.jac
        row_count = self.row_count or len(self.evaluate_values(points, params))
        return _validate_jacobian(self.jac(points, *params), row_count, len(params))


@dataclass(frozen=True)
class _FunctionCurve:
    function: _CurveFunction
    params: Array
    differences: FiniteDifferences
    layout: _PredictorLayout
    predictor_names: tuple[str, ...]

    def convert_points(self, new: Any) -> Any:
        if self.layout == "table":
            read_new_points(new, self.predictor_names)
            return new
        table = _transpose_array(new) if self.layout == "rows" else new
        columns = read_new_points(table, self.predictor_names, by_name=False).get_block().T
        return _orient_columns(columns, self.layout)

    def evaluate_values(self, points: Any) -> Array:
        return self.function.evaluate_values(points, self.params).copy()

    def evaluate_jacobian(self, points: Any) -> Array:
        if self.function.jac:
            return self.function.evaluate_jacobian(points, self.params)
        return self.differences.compute_jacobian(
            lambda params: replace(self, params=params).evaluate_values(points), self.params
        )


@dataclass(frozen=True)
class _FunctionSignature:
    """The parameters after x in `f(x, *params)`. The default accepts any number."""

    names: tuple[str, ...] = ()
    required_count: int = 0
    is_variadic: bool = True


def _inspect_parameters(f: Callable[..., Any]) -> _FunctionSignature:
    if not callable(f):
        raise InputError(
            f"f must be a function f(x, *params), not {type(f).__name__}. For a model written as "
            "text, use derive.fit."
        )
    try:
        # An annotation may name a type that is imported only for type checking.
        declared = inspect.signature(f, annotation_format=Format.FORWARDREF).parameters.values()
    except ValueError:  # Some built-in functions have no signature.
        return _FunctionSignature()
    positional = [p for p in declared if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return _FunctionSignature(
        tuple(p.name for p in positional[1:]),
        sum(p.default is p.empty for p in positional[1:]),
        any(p.kind is p.VAR_POSITIONAL for p in declared),
    )


def _parse_start(
    start: Any, bounds: Any, signature: _FunctionSignature
) -> tuple[Array, Constraints]:
    declared = signature.names
    mismatch = f"f takes {', '.join(declared) or 'no parameters'}. Give a start for each of them."
    if isinstance(start, Mapping):
        names = [*declared[: len(start)], *(name for name in start if name not in declared)]
        if set(names) != set(start):
            raise InputError(f"start names {', '.join(map(str, start))}, but {mismatch}")
        values = convert_to_float64([start[name] for name in names], "start").flatten()
    else:
        values = convert_to_float64(start, "start").flatten()
        names = [declared[k] if k < len(declared) else f"p{k}" for k in range(len(values))]
    if not len(values) or len(values) != len(names) or not np.isfinite(values).all():
        raise InputError(f"start must hold one finite number for each parameter; got {values}.")
    has_excess = len(values) > len(declared) and not signature.is_variadic
    if len(values) < signature.required_count or has_excess:
        raise InputError(f"start has {len(values)} values, but {mismatch}")
    named_start = {} if bounds is None else dict(zip(names, values, strict=True))
    return values, parse_constraints(names, bounds, start=named_start)


def _validate_values(output: Any, row_count: int | None, label: str) -> Array:
    """A function's output as a 1-D array, so that a column is not broadcast into a matrix."""
    if type(output) is np.ndarray and output.shape == (row_count,) and output.dtype == np.float64:
        return output
    values = convert_to_float64(output, f"The result of {label}")
    if row_count is None or values.size == row_count:
        return values.reshape(-1)
    raise InputError(
        f"{label} returned shape {values.shape}, but {row_count} values are required, one a row."
    )


def _validate_jacobian(output: Any, row_count: int, size: int) -> Array:
    jacobian = convert_to_float64(output, "The result of jac")
    if jacobian.shape != (row_count, size) and not (size == 1 and jacobian.size == row_count):
        raise InputError(
            f"jac returned shape {jacobian.shape}, not {(row_count, size)}. Return one row for "
            "each observation and one column for each parameter."
        )
    return jacobian.reshape(row_count, size)


def _validate_start_values(values: Array, label: str) -> None:
    if (row := find_nonfinite_row(values)) is not None:
        raise InputError(
            f"{label} returns {values[row]} in row {row} (counting from 0) at the start. Set "
            "`start` where it is finite, or correct that row."
        )


def _detect_layout(x: Any, y: Any) -> _PredictorLayout:
    if get_columns(x) is not None:
        return "table"
    shape = np.shape(convert_to_float64(x, "x"))
    if len(shape) < 2:
        return "vector"
    return "rows" if shape[1] == len(read_float_column(y, "y")) else "columns"


def _transpose_array(x: Any) -> Any:
    return x.T if isinstance(x, np.ndarray) else convert_to_float64(x, "x").T


def _orient_columns(columns: Array, layout: _PredictorLayout) -> Array:
    """`columns` has one row a predictor."""
    return columns[0] if layout == "vector" else columns if layout == "rows" else columns.T


def _copy_predictors(x: Any, data: Observations, layout: _PredictorLayout) -> Any:
    """A copy of the rows that are fitted, in the layout of `x`."""
    if layout == "table" and not data.rows_left_out and not isinstance(x, dict):
        return copy.deepcopy(x)
    columns = data.X.get_block().T.copy()
    columns.flags.writeable = False  # A function that modified x in place would fit other data.
    if layout == "table":
        return dict(zip(data.X.names, columns, strict=True))
    return _orient_columns(columns, layout)


def _create_labels(
    f: Callable[..., Any], x: Any, data: Observations, params: Mapping[str, float]
) -> Labels:
    function_name = getattr(f, "__name__", "f")
    prefix = f"{function_name if function_name.isidentifier() else 'f'}({get_series_name(x, 'x')}"
    values = ", ".join(f"{name}={value:.6g}" for name, value in params.items())
    return Labels(
        data.response,
        data.X.names,
        objective=format_objective(data.weights is not None, data.known_sigma),
        model=f"{data.response} = {prefix}, {', '.join(params)})",
        equation=f"{data.response} = {prefix}, {values})",
    )
