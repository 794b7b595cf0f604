"""Bind the options `sigma` and `weights` to a table's columns and to the model's left side."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import NamedTuple

import numpy as np

from derive.errors import ReadError
from derive.fitting import units
from derive.fitting.columns import (
    compute_structural_key,
    create_resolver,
    evaluate_column,
    list_columns,
)
from derive.fitting.tree_evaluation import evaluate_derivative
from derive.semantics.design_terms import TermsModel, get_label
from derive.semantics.model_binding import (
    BoundEquation,
    ColumnReference,
    collect_columns,
    quote_column_name,
)
from derive.syntax.clauses import parse_expression
from derive.syntax.tree import EMPTY_SPAN, Call, Node, Number, Terms
from numeric.data.arrays import Array
from numeric.data.containers import get_columns
from numeric.data.dataset import Dataset, Points
from numeric.data.weights import NoiseOption
from numeric.errors import InputError, Remedy
from numeric.io.datasets import match_column

# Searched for in the name and unit of a sigma column. "95% CI" is a level, not a percentage.
_PERCENTAGE = re.compile(r"(?i)(?<!9\d)(?<!9\d )(?<!68)%|‰|percent|(?<![a-z])pct")
_RELATIVE = re.compile(r"(?i)(?<![a-z])(rsd|cv|rel|relerr|relative)(?![a-z])")
_FULL_SCALE = re.compile(r"(?i)(?<![a-z])(f\.?s|fs[dor]|scale|range|span)(?![a-z])")
# The error of a logarithm whose argument has a relative error of 1.
_LOGARITHM_ERRORS = {"log": "", "log10": "/log(10)"}


class NoiseTerm(NamedTuple):
    """The errors of `column`, or those of the whole left side if `column` is None."""

    node: Node
    column: str | None


@dataclass(frozen=True)
class NoiseModel:
    """Each row's sigma or weight, on the scale of the model's left side."""

    option: NoiseOption
    terms: tuple[NoiseTerm, ...]
    response: Node
    is_array: bool  # if so, the values were passed as numbers, and new points have none
    columns: tuple[str, ...]  # those that `compute_values` reads

    @cached_property
    def description(self) -> str:
        texts = []
        for node, column in self.terms:
            text = get_label(node)
            if column is not None:
                factor = f"({text})" if node.children else text
                text = f"{factor} |∂{get_label(self.response)}/∂{column}|"
            texts.append(text)
        return texts[0] if len(texts) == 1 else f"hypot({', '.join(texts)})"

    def compute_values(self, points: Points) -> Array:
        """Errors of columns are independent, and are propagated to first order."""
        values = [evaluate_column(term.node, points).values for term in self.terms]
        if self.terms[0].column is None:
            return values[0]
        with np.errstate(all="ignore"):
            contributions = [
                sigma * evaluate_derivative(self.response, points.numbers, str(term.column))
                for term, sigma in zip(self.terms, values, strict=True)
            ]
            total = np.hypot.reduce(contributions, initial=0.0)
        # A negative sigma is passed on, for the caller's validation to reject.
        smallest = np.min(values, axis=0)
        return np.where(smallest < 0, smallest, total)


class NoiseBinder:
    """Parses the option's value, and binds it once the model is known.

    The model is parsed in between, because it must not use the `reserved` columns by default.
    """

    def __init__(self, option: NoiseOption, value: object, dataset: Dataset) -> None:
        self.option, self.dataset = option, dataset
        self.values: dict[str | None, object] = {None: value}
        if option == "sigma" and isinstance(value, Mapping) and value:
            self.values = {str(key): entry for key, entry in value.items()}
        self._arrays: dict[str, object] = {}
        self.nodes = {key: self._parse_value(entry) for key, entry in self.values.items()}
        self.arrays = Dataset(self._arrays)
        self.reserved = tuple(n.name for n in self.nodes.values() if isinstance(n, ColumnReference))

    def bind_model(self, model: BoundEquation | TermsModel) -> NoiseModel:
        response = model.response
        if self.option == "sigma" and None in self.values and not _has_unit_slope(response):
            raise self._build_scale_error(model)
        terms = []
        for key, node in self.nodes.items():
            column = None if key is None else self._resolve_key(key, model)
            if self.option == "sigma":
                self._require_same_unit(key, response, column)
            terms.append(NoiseTerm(node, column))
        targets = {term.column for term in terms}
        if len(targets) < len(terms) or (None in targets and len(terms) > 1):
            raise InputError(
                f"sigma gives the errors of {get_label(response)} more than once, by the keys "
                f"{', '.join(map(repr, self.values))}. Remove one."
            )
        is_array = not all(isinstance(value, str) for value in self.values.values())
        inputs = [*self.nodes.values(), *[response] * (None not in targets)]
        return NoiseModel(self.option, tuple(terms), response, is_array, collect_columns(*inputs))

    def _parse_value(self, value: object) -> Node:
        if isinstance(value, str):
            node = self._parse_expression(value)
            if node.children:
                units.require_radians([node], self.dataset, {}, is_equation=False)
            return node
        columns = get_columns(value)
        if columns is not None:
            if len(columns) != 1 or isinstance(next(iter(columns.values())), str):
                raise InputError(
                    f"{self.option} must be a column's name, an expression in columns or one "
                    f"column of numbers; got {value!r:.60}."
                )
            (value,) = columns.values()
        name: str = self.option
        while name in self.dataset.names or name in self._arrays:
            name += "="
        self._arrays[name] = value
        return ColumnReference(EMPTY_SPAN, name, name)

    def _parse_expression(self, text: str) -> Node:
        """A column's own name takes precedence over its reading as an expression."""
        if name := match_column(self.dataset, text):
            return ColumnReference(EMPTY_SPAN, name, name)
        requirement = f"{self.option} must name a column or be an expression in columns."
        try:
            node = parse_expression(text, matrices=False)
        except ReadError as error:
            raise InputError(f"{requirement}\n{error}") from None
        return create_resolver(self.dataset).bind_columns(node, requirement)

    def _resolve_key(self, key: str, model: BoundEquation | TermsModel) -> str | None:
        node, left = self._parse_expression(key), get_label(model.response)
        if compute_structural_key(node) == compute_structural_key(model.response):
            return None
        if set(collect_columns(node)) & set(model.predictors):
            raise InputError(
                f"sigma has the key {key!r}, which is on the model's right side. Errors in "
                f"predictors are not supported: give only those of {left}."
            )
        if not isinstance(node, ColumnReference) or node.name not in list_columns(model.response):
            raise InputError(
                f"sigma has the key {key!r}, which is neither the left side, {left}, nor a column "
                "of it. Correct the key."
            )
        return node.name

    def _require_same_unit(self, key: str | None, response: Node, column: str | None) -> None:
        reason, readings = self._list_conversions(key, response, column)
        if not reason:
            return
        if not isinstance(self.values[key], str):
            raise InputError(f"{reason} Convert it.")
        remedies = [
            Remedy({"sigma": text if key is None else self.values | {key: text}}, meaning)
            for text, meaning in readings.items()
        ]
        name = quote_column_name(get_label(self.nodes[key]))
        advice = f" Write sigma as 'FACTOR * {name}', with the factor that converts it."
        raise InputError(reason + advice * (not remedies), remedies=remedies)

    def _list_conversions(
        self, key: str | None, response: Node, column: str | None
    ) -> tuple[str, dict[str, str]]:
        """Why a sigma is not in the unit of `column` (None for `response`); empty if it is.

        Each known conversion follows, with its meaning. Expressions are not checked.
        """
        node = self.nodes[key]
        if not isinstance(node, ColumnReference):
            return "", {}
        if column is None and _has_unit_slope(response):
            column = list_columns(response)[0]
        source = self.arrays if node.name in self._arrays else self.dataset
        unit = units.infer_unit(source, node.name)
        if not (unit or _PERCENTAGE.search(node.name) or _RELATIVE.search(node.name)):
            return "", {}
        name = quote_column_name(node.name)
        expected = units.infer_unit(self.dataset, column) if column else ""
        target = column or get_label(response)
        reason = f"{node.name} is in {unit!r}, but {target} "
        reason += f"is in {expected!r}." if expected else "has no stated unit."
        heading, conversion = f"{node.name} {unit}", units.format_conversion(unit, expected)
        is_percentage = _PERCENTAGE.search(heading) and not (unit and conversion == "")
        if is_percentage or (_RELATIVE.search(heading) and not _RELATIVE.search(target)):
            is_absolute_possible = bool(_PERCENTAGE.search(f"{target} {expected}"))
            relative = name + _format_relative_scale(response, column)
            reason = f"{node.name} is a relative error, but sigma must be in the unit of {target}."
            return reason, _list_relative_readings(heading, name, relative, is_absolute_possible)
        if conversion is not None:
            return (reason, {name + conversion: f"in {expected}"}) if conversion else ("", {})
        # The last word of a name is a unit only if it is commensurable with the other one.
        is_stated = bool(units.find_stated_unit(source, node.name))
        is_expected = bool(column and units.find_stated_unit(self.dataset, column))
        is_mismatch = is_stated and (is_expected or units.parse_unit(unit) is not None)
        return reason * is_mismatch, {}

    def _build_scale_error(self, model: BoundEquation | TermsModel) -> InputError:
        left, value = get_label(model.response), self.values[None]
        columns = [name for name in collect_columns(model.response) if name not in model.predictors]
        reason = f"sigma is ambiguous: it may be the errors of {' or of '.join([*columns, left])}."
        if not isinstance(value, str | Real):
            keywords = " or ".join(f"sigma={{{key!r}: sigma}}" for key in [*columns, left])
            return InputError(f"{reason} Pass {keywords}.")
        remedies = []
        for column in [*columns, None]:
            scale = f"errors of {column}, propagated to {left}" if column else f"errors of {left}"
            mismatch, readings = self._list_conversions(None, model.response, column)
            if not mismatch:
                remedies.append(Remedy({"sigma": {column or left: value}}, scale))
            elif not readings:
                reason += f" {mismatch}"
            remedies += [
                Remedy({"sigma": {column or left: text}}, f"{scale}; {meaning}")
                for text, meaning in readings.items()
            ]
        if not remedies:
            reason += " Name the scale, and multiply sigma by the factor that converts it."
        return InputError(reason, remedies=remedies)


def _format_relative_scale(response: Node, column: str | None) -> str:
    """The text that makes a relative error of `column`, or of `response`, absolute if appended."""
    if column is None and isinstance(response, Call) and response.function in _LOGARITHM_ERRORS:
        return _LOGARITHM_ERRORS[response.function]
    return f" abs({quote_column_name(column) if column else get_label(response)})"


def _list_relative_readings(
    heading: str, name: str, relative: str, is_absolute_possible: bool
) -> dict[str, str]:
    if _FULL_SCALE.search(heading):
        return {}  # The data do not give the instrument's range.
    if "‰" in heading:
        return {f"{relative}/1000": "it is per mille of the value"}
    readings = {f"{relative}/100": "it is a percentage of the value"}
    if not _PERCENTAGE.search(heading):
        readings[relative if relative != name else f"1 * {name}"] = "it is a fraction of the value"
    elif is_absolute_possible and not _RELATIVE.search(heading):
        readings[f"1 * {name}"] = "it is in percentage points"
    return readings


def _has_unit_slope(response: Node) -> bool:
    """Whether a column's errors equal those of the left side, as for `y` and `y - blank`."""
    terms = response.terms if isinstance(response, Terms) else (response,)
    variable_count = sum(not isinstance(term, Number) for term in terms)
    return len({term.name for term in terms if isinstance(term, ColumnReference)}) == variable_count
