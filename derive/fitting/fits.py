"""`fit`: bind the model to the table, select the complete rows, and dispatch to a solver."""

from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import Any, overload

import numpy as np

from derive.errors import ReadError
from derive.fitting.columns import create_resolver, list_columns
from derive.fitting.design_matrix import fit_linear_equation, fit_terms, is_linear
from derive.fitting.grouping import GroupColumns, Grouping, Groups, fit_groups
from derive.fitting.options import FitOptions, parse_option
from derive.fitting.result import attach_labels
from derive.fitting.sample import ColumnSchema, Sample
from derive.fitting.units import require_radians
from derive.semantics.design_terms import Factor, TermsModel, has_terms, read_terms
from derive.semantics.model_binding import BoundEquation, quote_column_name, read_model
from derive.syntax.names import canonicalize_name
from numeric.data.arrays import RowIndices
from numeric.data.dataset import Dataset
from numeric.data.weights import select_noise_option
from numeric.errors import InputError
from numeric.fit import Fit
from numeric.io.datasets import FileDataset, load_dataset
lazy from derive.fitting.noise import NoiseBinder, NoiseModel
lazy from derive.fitting.nonlinear.equation import find_common_branch_starts, fit_equation

_canonicalize_cached = lru_cache(maxsize=1024)(canonicalize_name)
_has_terms_cached = lru_cache(maxsize=128)(has_terms)


@overload
def fit(model: str, data: object, *, by: None = None, **options: Any) -> Fit: ...
@overload
def fit(model: str, data: object, *, by: GroupColumns, **options: Any) -> Groups: ...
def fit(  # type: ignore[misc]
    model: str,
    data: object,
    *,
    start: object = None,
    bounds: object = None,
    fixed: object = None,
    weights: object = None,
    sigma: object = None,
    lam: Any = None,
    by: GroupColumns | None = None,
) -> Fit | Groups:
    """Fit an equation, "y = a exp(-k t) + c", or terms, "y ~ x + z", to a table.

    `data` is a path, a dict of columns or a data frame; rows with a missing value are dropped.
    `start`, `bounds` (pairs, with None for an open end) and `fixed` are dicts by parameter name,
    and no start is required. `weights` and `sigma` are a column or an expression in columns; with
    a transformed left side, `sigma` is a dict such as {"N": "sN"} or {"log(N)": "s"}. `lam` is a
    ridge penalty for terms: a number, a sequence or "auto". With `by`, a column or a list of
    columns, the result is a dict of fits.
    """
    plan = FitPlan(model, data, start, bounds, fixed, weights, sigma, lam, by)
    if plan.grouping is None:
        return plan.fit_rows(None)
    return plan.fit_groups(plan.grouping.split_rows(plan.dataset))


class FitPlan:
    """The validated arguments of `fit`, which all subsets of the rows share."""

    def __init__(
        self,
        text: str,
        data: object,
        start: object = None,
        bounds: object = None,
        fixed: object = None,
        weights: object = None,
        sigma: object = None,
        lam: Any = None,
        by: GroupColumns | None = None,
    ) -> None:
        if not isinstance(text, str):
            raise ReadError(
                f"The model must be text, such as 'y = a exp(-k t)', not {type(text).__name__}. "
                "For a Python function, use numeric.fit_curve."
            )
        is_terms = _has_terms_cached(text)
        if not is_terms and lam is not None and (isinstance(lam, str) or np.any(lam)):
            raise InputError("lam is for models with '~'. Write one, as in 'y ~ x', or remove lam.")
        self.lam = 0 if lam is None else lam
        self.dataset = dataset = load_dataset(data)
        normalize = str if is_terms else _canonicalize_cached
        self.options = FitOptions(
            parse_option("start", start, normalize),
            parse_option("bounds", bounds, normalize),
            parse_option("fixed", fixed, normalize),
        )
        self.grouping = None if by is None else Grouping(dataset, by)
        option, value = select_noise_option(weights, sigma)
        binder = None if value is None else NoiseBinder(option, value, dataset)
        by_columns = self.grouping.names if self.grouping else ()
        reserved = (*(binder.reserved if binder else ()), *by_columns)
        self.model = model = _bind_model(text, dataset, reserved, self.options.names)
        self.noise = binder.bind_model(model) if binder else None
        self.is_nonlinear = isinstance(model, BoundEquation) and not is_linear(model, self.options)
        if isinstance(model, TermsModel):
            factors = [factor for term in model.terms for factor in term]
            nodes = [model.response, *(factor.node for factor in factors)]
            numeric, categorical = _classify_columns(factors, dataset, self.noise)
        else:
            nodes, numeric, categorical = [model.response, model.curve], [*model.predictors], []
        require_radians(nodes, dataset, self.options.fixed, is_equation=not is_terms)
        response_columns = list_columns(model.response)
        noise_columns = [n for n in self.noise.columns if n in dataset.names] if self.noise else []
        if by_columns:
            dataset.select_points(response_columns[:1], by_columns)  # checks that the labels align
        self.points = dataset.select_points(
            dict.fromkeys([*response_columns, *numeric, *noise_columns]),
            categorical,
            binder.arrays if binder else None,
        )
        self.schema = ColumnSchema.from_points(dataset, self.points)

    def select_sample(self, rows: RowIndices | None) -> Sample:
        return Sample(self.dataset, self.points, self.schema, self.model.response, self.noise, rows)

    def fit_rows(self, rows: RowIndices | None, options: FitOptions | None = None) -> Fit:
        model, options, sample = self.model, options or self.options, self.select_sample(rows)
        if isinstance(model, TermsModel):
            result = fit_terms(model, sample, options, self.lam)
        elif self.is_nonlinear:
            for name in model.predictors:
                sample.points.columns[name].require_float64_precision(name)
            result = fit_equation(model, sample, options)
        else:
            result = fit_linear_equation(model, sample, options)
        return attach_labels(result, model, sample)

    def fit_groups(self, members: Mapping[Hashable, RowIndices]) -> Groups:
        assert self.grouping is not None
        fits = fit_groups(self.grouping, members, self.fit_rows)
        if self.is_nonlinear and self.options.bounds and not self.options.start:
            # Bounds can put groups on different branches of an equivalent parameterisation.
            for key, start in find_common_branch_starts(fits).items():
                fits[key] = self.fit_rows(members[key], self.options._replace(start=start))
        return fits


def _bind_model(
    text: str, dataset: Dataset, reserved: tuple[str, ...], parameters: frozenset[str]
) -> BoundEquation | TermsModel:
    """Repeated fits to data in memory share one tree, unless it depends on the columns' kinds."""
    is_terms = _has_terms_cached(text)
    if not isinstance(dataset, FileDataset) and not (is_terms and "." in text):
        model = _bind_to_numeric_columns(text, dataset.names, reserved, parameters)
        if not is_terms or "text" not in map(dataset.get_kind, model.predictors):
            return model
    resolver = create_resolver(dataset, reserved)
    if is_terms:
        return read_terms(text, resolver, dataset.get_kind)
    return read_model(text, resolver, parameters)


@lru_cache(maxsize=128)
def _bind_to_numeric_columns(
    text: str, names: tuple[str, ...], reserved: tuple[str, ...], parameters: frozenset[str]
) -> BoundEquation | TermsModel:
    resolver = create_resolver(Dataset(dict.fromkeys(names)), reserved)
    if has_terms(text):
        return read_terms(text, resolver, lambda _: "number")
    return read_model(text, resolver, parameters)


def _classify_columns(
    factors: list[Factor], dataset: Dataset, noise: NoiseModel | None
) -> tuple[list[str], list[str]]:
    """The columns that the terms read as numbers, and those that they read as levels."""
    for factor in factors:
        if factor.is_implicitly_categorical:
            dataset.require_categorical(factor.name)
        if noise and factor.is_from_dot and factor.name in noise.columns:
            name = quote_column_name(factor.name)
            raise InputError(
                f"{noise.option} uses the column {name}, so '.' is ambiguous. Write '. - {name}' "
                f"to exclude it from the predictors, or '{name} + .' to include it."
            )
    numeric = [name for f in factors if not f.is_categorical for name in list_columns(f.node)]
    return numeric, [factor.name for factor in factors if factor.is_categorical]
