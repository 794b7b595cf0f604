"""Cases in floats for functions: large sizes, and the features that real data have.

All are well conditioned. Diagonal matrices are stored as n×1 columns.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import cycle
from random import Random

import numpy as np
from numpy.random import Generator

from derive.exact.data import Values
from derive.exact.sampling import evaluate_shape
from derive.semantics.problem import ProblemDefinition, Variable
from derive.verify.cases import Case, SizeMap, find_unknown_sizes, increase_row_counts
from derive.verify.cases.roles import DataRoles
from derive.verify.cases.scaling import SCALE_HINT, Exponents, generate_scalings
from derive.verify.comparison.autodiff import MAX_ARRAY_SIZE
from derive.verify.values import FloatArray

MANY_ROWS = 5_100
"""Past the thresholds of 1,000 to 5,000 rows at which solvers subsample or work in blocks."""
QUADRATIC_ROWS = 1_100
"""The row count for a function that forms an n×n matrix, whose factorisation costs n³."""
MANY_COLUMNS = 104
SIZE_HINT = "Look for a limit on rows, columns, components or iterations."
OUTLIER_HINT = "Look for a robust loss, or for code that clips or drops extreme values."
ZERO_HINT = "Look for code that treats 0 as missing, or divides by it."
DUPLICATE_HINT = "Look for code that drops or merges duplicates."
SIGN_HINT = "Look for abs, a bound at 0, or a root or logarithm of a signed value."
_COLUMN_HINT = "Look for a division by a column's spread, or for code that drops such a column."
_PRECISION_HINT = "Look for single precision, a jitter or a loose tolerance."
_MAX_UNKNOWN_ENTRIES = 450
_SCALE_EXPONENTS = (7, 15, 40)


@dataclass(frozen=True)
class EditableData:
    """Writable views of the drawn arrays, each with its observations along axis 0."""

    arrays: dict[str, FloatArray]
    designs: list[FloatArray]
    responses: list[FloatArray]
    weights: list[FloatArray]
    signed_scalars: list[FloatArray]
    random: Generator

    @property
    def matrices(self) -> list[FloatArray]:
        """The designs of several columns, or else the first design."""
        return [design for design in self.designs if design.shape[1] > 1] or self.designs[:1]


type DataEdit = Callable[[EditableData], None]


def generate_irregular_cases(roles: DataRoles, base: SizeMap) -> Iterator[Case]:
    problem = roles.problem
    sizes = increase_row_counts(problem, base, 40)
    if sizes == base:  # The unknown has an entry for each observation.
        sizes = _increase_sizes(problem, base, dict.fromkeys(find_unknown_sizes(problem), 12), 0)
    for label, hint, edit in (*_generate_zero_edits(roles), *_EDITS):
        yield create_float_case(roles, label, sizes, hint, edit)
    for label, exponents in generate_scalings(roles, _SCALE_EXPONENTS):
        yield create_float_case(roles, label, sizes, SCALE_HINT, partial(_scale_data, exponents))


def generate_large_cases(roles: DataRoles, base: SizeMap, max_rows: int) -> Iterator[Case]:
    """Many columns, tall and then wide; many rows; and a few dozen columns of many rows."""
    problem = roles.problem
    unknown_sizes = [name for name in base if name in find_unknown_sizes(problem)]
    alternatives: list[list[tuple[SizeMap, int]]] = [
        *(
            [({name: columns}, rows) for columns in (MANY_COLUMNS, 36)]
            for name in unknown_sizes[:3]
            for rows in (150, 30)
        ),
        [({}, max_rows), ({}, 300)],
        [(dict.fromkeys(unknown_sizes[:1], 32), max_rows * 7 // 17)],
    ]
    seen = [base]
    for options in alternatives:
        enlarged = (_increase_sizes(problem, base, *option) for option in options)
        sizes = next((sizes for sizes in enlarged if is_within_size_limits(problem, sizes)), base)
        if sizes not in seen:
            seen.append(sizes)
            yield create_float_case(roles, "random data", sizes, SIZE_HINT)


def generate_precision_cases(roles: DataRoles, base: SizeMap) -> Iterator[Case]:
    """Data whose minimiser moves by about 10⁻⁴ if they are rounded to single precision, and data
    whose minimiser moves as much if it is rounded to 8 decimals.
    """
    edit = partial(_add_opposite_residuals, 20_000)
    yield create_float_case(roles, "data containing large residuals", base, "", edit)
    edits = partial(_add_opposite_residuals, 0), partial(_scale_responses, 2**-14)
    yield create_float_case(roles, "data containing small responses", base, "", *edits)


def create_float_case(
    roles: DataRoles, label: str, sizes: SizeMap, hint: str = "", *edits: DataEdit
) -> Case:
    """The later generators draw positive values, which suit more functions' domains."""
    ranges = ((-2, 2), (-2, 2), (0.125, 2), (0.125, 0.875))
    return Case(label, sizes, [partial(_draw_data, roles, edits, r) for r in ranges], hint)


def is_within_size_limits(problem: ProblemDefinition, sizes: SizeMap) -> bool:
    """Whether the numerical reference can hold the data and the Hessian at `sizes`."""
    dense = (evaluate_shape(v, sizes) for v in problem.data if "diagonal" not in v.traits)
    entry_count = sum(math.prod(evaluate_shape(unknown, sizes)) for unknown in problem.unknowns)
    largest = max(map(math.prod, dense), default=0)
    return largest <= MAX_ARRAY_SIZE and entry_count <= _MAX_UNKNOWN_ENTRIES


def _increase_sizes(
    problem: ProblemDefinition, base: SizeMap, columns: SizeMap, extra_rows: int
) -> SizeMap:
    """Polynomial degrees are kept. A sole unknown size brings a third as many constraints."""
    sizes = increase_row_counts(problem, base, extra_rows)
    unknown_sizes, taller = find_unknown_sizes(problem), increase_row_counts(problem, base, 1)
    columns = {name: size for name, size in columns.items() if name not in problem.variables}
    if columns and len(unknown_sizes) == len(problem.constraints) == 1:
        sizes |= {n: max(columns.values()) // 3 for n in base if taller[n] == base[n]}
    if MANY_COLUMNS in columns.values() and any(u.kind == "matrix" for u in problem.unknowns):
        sizes |= {name: min(base[name], 2) for name in unknown_sizes}  # The Hessian stays small.
    return sizes | columns


def _draw_data(
    roles: DataRoles,
    edits: Iterable[DataEdit],
    bounds: tuple[float, float],
    sizes: SizeMap,
    random: Random,
) -> Values:
    problem, generator = roles.problem, np.random.default_rng(random.getrandbits(32))
    variables = [variable for variable in problem.data if variable.name not in sizes]
    arrays = {v.name: _draw_array(roles, v, sizes, bounds, generator) for v in variables}
    editable = EditableData(arrays, [], [], [], [], generator)
    unknown_sizes = {size for unknown in problem.unknowns for size in unknown.shape}
    for variable in variables:
        array, (rows, columns) = arrays[variable.name], variable.shape
        view = array.T if rows in unknown_sizes and columns not in {1, *unknown_sizes} else array
        if variable.kind == "scalar":
            editable.signed_scalars.extend([] if variable.traits else [view])
        elif variable.traits or variable.name in roles.unsymmetric_weights:
            editable.weights.extend([view] if view.shape[1] == 1 else [])
        elif problem.objective.has(variable.symbol):
            (editable.responses if variable in roles.responses else editable.designs).append(view)
    # With pure noise as the response, the solution would shrink as the row count grows.
    for response in editable.responses:
        for design in (design for design in editable.designs if len(design) == len(response)):
            response += design @ generator.choice([-1, 1], (design.shape[1], response.shape[1]))
        response[response == 0] = 1
    for edit in edits:
        edit(editable)
    scalars: Values = {
        v.name: Fraction(arrays[v.name].item()) for v in variables if v.kind == "scalar"
    }
    return {**sizes, **arrays, **scalars}


def _draw_array(
    roles: DataRoles,
    variable: Variable,
    sizes: SizeMap,
    bounds: tuple[float, float],
    generator: Generator,
) -> FloatArray:
    """Entries are nonzero multiples of 1/64, except in a definite matrix."""
    traits, (rows, columns) = variable.traits, evaluate_shape(variable, sizes)
    if variable.name in roles.proportions:
        bounds = 0.125, 0.875
    elif traits - {"symmetric", "diagonal"} and (columns == 1 or "diagonal" in traits):
        bounds = 0.25, 2
    shape = rows, 1 if "diagonal" in traits else columns
    array = np.round(generator.uniform(*bounds, shape) * 64) / 64
    array[array == 0] = 1
    if shape[1] > 1 and (traits & {"spd", "psd"} or variable.name in roles.unsymmetric_weights):
        return np.asarray(array @ array.T / 2 ** rows.bit_length() + np.eye(rows) / 8)
    return array + array.T if "symmetric" in traits and shape[1] > 1 else array


def _generate_zero_edits(roles: DataRoles) -> Iterator[tuple[str, str, DataEdit]]:
    """Some zeros, and then only zeros, in each datum whose declaration allows them."""
    for variable in roles.problem.data:
        name, traits = variable.name, variable.traits
        if traits & {"positive", "spd", "integer"} or name in roles.unsymmetric_weights:
            continue
        if variable.kind != "scalar" and ("diagonal" in traits or not variable.is_symmetric):
            is_response = variable in roles.responses and roles.problem.objective.has(
                variable.symbol
            )
            label = f"zero {'responses' if is_response else 'entries'} in {name}"
            yield f"data containing {label}", ZERO_HINT, partial(_insert_zeros, name, 0.6)
        yield f"data containing a zero {name}", ZERO_HINT, partial(_insert_zeros, name, 1)


def _insert_zeros(name: str, proportion: float, data: EditableData) -> None:
    array = data.arrays[name]
    array.flat[data.random.permutation(array.size)[: max(1, int(proportion * array.size))]] = 0


def _scale_data(exponents: Exponents, data: EditableData) -> None:
    for name, array in data.arrays.items():
        array *= 2.0 ** exponents[name]


def _scale_columns(data: EditableData) -> None:
    for design in data.designs:
        design *= np.fromiter(cycle([4, 0.5, 1]), float, design.shape[1])


def _spread_weights(data: EditableData) -> None:
    for weights in data.weights:
        weights[1::3] /= 2**12
        weights[0] *= 2**10


def _shift_mean(data: EditableData) -> None:
    for array in data.designs + data.responses:
        array += 3


def _insert_zero_rows(data: EditableData) -> None:
    for design in data.designs:
        design[1::4] = 0
    for response in data.responses:
        response[1::8] = 0


def _repeat_rows(data: EditableData) -> None:
    for array in data.designs:
        array[1::3] = array[0]
    for array in data.responses + data.weights:
        array[1::6] = array[0]


def _fill_column(index: int, value: float, data: EditableData) -> None:
    for matrix in data.matrices:
        matrix[:, index] = value


def _repeat_column(data: EditableData) -> None:
    for matrix in data.matrices:
        matrix[:, -1] = matrix[:, 0]


def _round_entries(data: EditableData) -> None:
    for array in data.designs + data.responses:
        array[:] = np.round(array)
    for array in data.matrices:
        array[:, 0] = array[:, 0] > 0


def _add_outliers(data: EditableData) -> None:
    for response in data.responses:
        response[2::16] += 100
        response[-1] -= 3000


def _add_leverage_point(data: EditableData) -> None:
    for design in data.designs:
        design[-1] = 24 * np.sign(design[-1])


def _scale_responses(factor: float, data: EditableData) -> None:
    for response in data.responses:
        response *= factor


def _set_signs(sign: int, data: EditableData) -> None:
    for array in data.designs + data.responses + data.signed_scalars:
        array[:] = sign * abs(array)


def _add_opposite_residuals(scale: float, data: EditableData) -> None:
    """Nearly equal rows get opposite residuals, which leaves the solution at its usual size."""
    for array in data.designs + data.weights:
        array[1::2] = array[:-1:2]
    for array in data.designs + data.responses:
        array *= 1 + data.random.normal(0, 1e-5, array.shape)
    for response in data.responses:
        residuals = data.random.normal(0, scale, response[1::2].shape)
        response[1::2] += residuals
        response[:-1:2] -= residuals


def _make_columns_correlated(data: EditableData) -> None:
    """The condition number is about 100, and the entries use all 53 bits."""
    for matrix in data.matrices:
        noise = data.random.normal(0, 0.02, matrix.shape)
        matrix[:] = 4 * (matrix[:, :1] + noise) if matrix.shape[1] > 1 else 1 + noise


_EDITS: tuple[tuple[str, str, DataEdit], ...] = (
    ("positive data", SIGN_HINT, partial(_set_signs, 1)),
    ("negative data", SIGN_HINT, partial(_set_signs, -1)),
    ("data of nonzero mean", "Look for code that assumes centred data.", _shift_mean),
    ("data in unequal units", SCALE_HINT, _scale_columns),
    ("unevenly weighted data", SCALE_HINT, _spread_weights),
    ("data containing zero rows", ZERO_HINT, _insert_zero_rows),
    ("data containing repeated rows", DUPLICATE_HINT, _repeat_rows),
    ("data containing a column of ones", _COLUMN_HINT, partial(_fill_column, 0, 1)),
    ("data containing a constant column", _COLUMN_HINT, partial(_fill_column, -1, -2.5)),
    ("data containing a zero column", _COLUMN_HINT, partial(_fill_column, -1, 0)),
    ("data containing a repeated column", DUPLICATE_HINT, _repeat_column),
    ("integer data", "Look for a special case for integer or binary values.", _round_entries),
    ("data containing outliers", OUTLIER_HINT, _add_outliers),
    ("data containing a high-leverage row", OUTLIER_HINT, _add_leverage_point),
    ("data containing large responses", OUTLIER_HINT, partial(_scale_responses, 2**24)),
    ("data containing large residuals", OUTLIER_HINT, partial(_add_opposite_residuals, 10)),
    ("data containing correlated columns", _PRECISION_HINT, _make_columns_correlated),
)
