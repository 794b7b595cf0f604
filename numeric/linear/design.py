"""The entry point of the linear solver for data in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from numeric.data.arrays import Array
from numeric.data.observations import Observations
from numeric.data.snapshot import Snapshot
from numeric.fit import Fit
from numeric.linear.assembly import (
    ColumnReader,
    DesignReader,
    LinearRows,
    NullModel,
    ParameterLayout,
    SampleMetadata,
    assemble_linear_fit,
)
from numeric.linear.dependence import has_implicit_intercept
from numeric.linear.options import parse_penalties, validate_degree, validate_flag
from numeric.linear.ridge_path import compute_ridge_path
from numeric.linear.solver_selection import create_objective, solve_objective
from numeric.results.estimate import compute_total_squares


def fit_design(
    data: Observations,
    *,
    names: Sequence[str],
    degrees: Sequence[int] | None = None,
    intercept: str | None = "intercept",
    lam: Any = 0,
    penalize_intercept: bool = False,
    offset: Array | None = None,
    fixed: Mapping[str, float] | None = None,
    order: Sequence[str] | None = None,
    read: DesignReader | None = None,
    x: Array | None = None,
    centred_r2: bool = False,
) -> Fit:
    """Fit y to `offset` plus a linear combination of the columns of `data.X`.

    Column j represents its powers 1 to `degrees[j]`, and `names` has a name for each power.
    `intercept` names the constant term, if there is one. `fixed` holds parameters that are part of
    `offset`, to be reported among the others in `order`. Where the columns were built from a table,
    `read(new)` returns the columns and the offset at new points, and `x` is their predictor, if
    there is only one. `centred_r2` takes R² about the mean even if the columns span no constant.
    """
    lams, degrees = parse_penalties(lam), [validate_degree(degree) for degree in degrees or ()]
    first = [] if intercept is None else [intercept]
    solved_names = first + _move_powers_last(names, degrees)
    layout = ParameterLayout(solved_names, order or [*first, *names, *(fixed or ())], fixed or {})
    metadata = SampleMetadata.from_data(data)
    metadata.require_enough_rows(
        len(solved_names), is_penalised=not isinstance(lams, float) or lams > 0
    )
    response = None
    if offset is not None:
        response, data = data.y.copy(), replace(data, y=data.y - offset)

    penalize_intercept = validate_flag("penalize_intercept", penalize_intercept) and bool(
        first and (lams is None or np.any(lams))
    )
    objective = create_objective(
        data, degrees, has_constant=bool(first), penalize_intercept=penalize_intercept
    )
    path = None
    if not isinstance(lams, float):
        path = compute_ridge_path(objective, data, solved_names, lams)
        lams = float(path.lams[path.errors.argmin()])
    model = solve_objective(replace(objective, lam=lams) if lams else objective, data, solved_names)

    has_constant = bool(first) or has_implicit_intercept(objective.basis, data)
    null_rss = model.solution.tss
    if has_constant and not first:
        null_rss = compute_total_squares(data.y, data.weights)
    tss, is_centred = null_rss, has_constant or centred_r2
    if response is not None or is_centred != has_constant:
        y = data.y if response is None else response
        tss = compute_total_squares(y, data.weights, centred=is_centred)
    null_model = NullModel(tss, is_centred, null_rss, has_constant)

    predictor: Array | int | None = None if x is None else np.array(x, dtype=float)
    if read is None:
        read = ColumnReader(data.X.names, data.X.is_named)
        predictor = 0 if x is None and len(data.X.names) == 1 else predictor
    rows = LinearRows(model, Snapshot(data), predictor, response)
    return assemble_linear_fit(model, layout, metadata, null_model, read, rows, path)


def _move_powers_last(names: Sequence[str], degrees: Sequence[int]) -> list[str]:
    """Order `names` as the working basis does: all first powers, then the higher ones."""
    if not degrees:
        return list(names)
    starts = set(np.cumsum([0, *degrees[:-1]]).tolist())
    return [names[i] for i in sorted(range(len(names)), key=lambda i: i not in starts)]
