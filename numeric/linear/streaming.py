"""Fits to more rows than memory holds, by merging the triangular factors of blocks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from numeric.data.arrays import Array
from numeric.data.containers import get_columns
from numeric.data.observations import Observations, build_observations
from numeric.errors import InputError, UnavailableError
from numeric.fit import Fit
from numeric.linear.assembly import (
    ColumnReader,
    NullModel,
    ParameterLayout,
    SampleMetadata,
    assemble_linear_fit,
)
from numeric.linear.basis import Basis, estimate_means
from numeric.linear.blocks import reduce_pairwise
from numeric.linear.cholesky import solve_cholesky
from numeric.linear.dependence import (
    find_dependent_columns,
    has_constant_in_span,
    require_independent,
)
from numeric.linear.error_estimates import (
    is_rss_below_rounding,
    needs_correction,
    require_weight_ratio,
)
from numeric.linear.iterative_refinement import refine_on_triangle
from numeric.linear.model import LinearModel
from numeric.linear.objective import LinearObjective
from numeric.linear.options import get_intercept_name, parse_penalties, validate_flag
from numeric.linear.qr import compute_triangle, invert_triangle, reduce_rows, solve_triangle


@dataclass(frozen=True)
class BlockReduction:
    """The sufficient statistics of some rows: R of the weighted [1, X − means, y − mean]."""

    triangle: Array
    means: Array  # approximate, with that of y last
    epsilons: Array
    is_named: bool
    weight_range: tuple[float, float]
    metadata: SampleMetadata

    def shift_triangle(self, means: Array) -> Array:
        """Return the triangle for other `means`. Only its first row changes."""
        triangle = self.triangle.copy()
        triangle[:1, 1:] += triangle[:1, :1] * (self.means - means)
        return triangle


def fit_chunks(
    chunks: Iterable[Any],
    *,
    lam: float = 0,
    intercept: bool = True,
    penalize_intercept: bool = False,
    noise: str = "weights",
    missing: str = "raise",
) -> Fit:
    """Fit an iterable of `(X, y)` blocks, which is read once, with the accuracy of QR.

    A block may have a third part: its weights or, with `noise="sigma"`, its standard deviations.
    The rows are not stored, so the fit has no residuals, leverage or plot.
    """
    if noise not in ("weights", "sigma"):
        raise InputError(f"noise must be 'weights' or 'sigma', not {noise!r}.")
    return fit_blocks(
        lambda: _reduce_chunks(chunks, noise, missing), lam, intercept, penalize_intercept
    )


def fit_blocks(
    reduce_blocks: Callable[[], BlockReduction], lam: Any, intercept: bool, penalize_intercept: bool
) -> Fit:
    """The options are validated before `reduce_blocks` makes its pass over the data."""
    lam, intercept_name = parse_penalties(lam), get_intercept_name(intercept)
    if not isinstance(lam, float):
        raise UnavailableError(
            "Choosing lam by leave-one-out needs the rows, and a fit to chunks or to a Dask array "
            "does not keep them. Give one value, chosen on a sample that fits in memory."
        )
    has_constant = intercept_name is not None
    penalize_intercept = validate_flag("penalize_intercept", penalize_intercept)
    penalize_intercept = penalize_intercept and has_constant and lam > 0
    total = reduce_blocks()
    metadata = total.metadata
    names = [*filter(None, [intercept_name]), *metadata.predictors]
    layout = ParameterLayout(names, names)
    metadata.require_enough_rows(len(names), is_penalised=lam > 0)
    means = total.means * (has_constant and not penalize_intercept)
    basis, shifted = Basis(has_constant, means[:-1]), total.shift_triangle(means)
    objective = LinearObjective(basis, float(means[-1]), lam, penalize_intercept)
    with np.errstate(all="ignore"):
        triangle = compute_triangle(shifted[:, 1 - has_constant :])
        solution = solve_triangle(objective, triangle)
        solution = refine_on_triangle(solution, objective, triangle, metadata.row_count)
        if is_rss_below_rounding(solution) or find_dependent_columns(solution).any():
            require_weight_ratio(*total.weight_range)
        require_independent(solution, objective, total.epsilons, names)
    if not has_constant:
        constant_last = compute_triangle(np.roll(shifted[:, :-1], -1, axis=1))
        has_constant = has_constant_in_span(constant_last, total.epsilons)
    tss = float(np.sum(total.triangle[1:, -1] ** 2)) if has_constant else solution.tss
    null_model = NullModel(tss, has_constant, tss, has_constant)
    reader = ColumnReader(metadata.predictors, total.is_named)
    return assemble_linear_fit(
        LinearModel(objective, solution), layout, metadata, null_model, reader
    )


def reduce_block(index: int, X: Any, y: Any, options: dict[str, Any]) -> BlockReduction:
    """`options` are passed to the data layer, and `index` identifies the block in errors."""
    try:
        data = build_observations(X, y, check_finite=False, **options)
        means = np.zeros(len(data.X.names) + 1)
        triangle = np.empty((0, len(means) + 1))
        if len(data.y):
            with np.errstate(all="ignore"):
                means = np.append(*estimate_means(data))
                triangle = _factorize_block(data, means)
    except InputError as error:
        raise InputError(f"In chunk {index}: {error.reason}", remedies=error.remedies) from None
    weights = np.ones(1) if data.weights is None else data.weights
    weight_range = float(weights.min(initial=np.inf)), float(weights.max(initial=0.0))
    epsilons, metadata = data.X.get_epsilons(), SampleMetadata.from_data(data)
    return BlockReduction(triangle, means, epsilons, data.X.is_named, weight_range, metadata)


def merge_reductions(first: BlockReduction, second: BlockReduction) -> BlockReduction:
    a, b = first.metadata, second.metadata
    if a.predictors != b.predictors or a.is_weighted != b.is_weighted:
        columns = [f"{', '.join(m.predictors)}{' and weights' * m.is_weighted}" for m in (a, b)]
        raise InputError(
            f"The chunks differ: one has the columns {columns[0]}, and a later one the columns "
            f"{columns[1]}. Give every chunk the same columns."
        )
    weights = [float(np.sum(part.triangle[:1, 0] ** 2)) for part in (first, second)]
    means, triangle = second.means, first.triangle
    if weights[0]:
        means = first.means + (second.means - first.means) * (weights[1] / sum(weights))
    row_offset = a.row_count + len(a.rows_left_out)
    metadata = a._replace(
        row_count=a.row_count + b.row_count,
        log_weights=a.log_weights + b.log_weights,
        rows_left_out=a.rows_left_out + tuple(row_offset + row for row in b.rows_left_out),
    )
    if metadata.row_count:
        triangle = compute_triangle(first.shift_triangle(means), second.shift_triangle(means))
    epsilons = np.maximum(first.epsilons, second.epsilons)
    lowest, highest = zip(first.weight_range, second.weight_range, strict=True)
    weight_range = min(lowest), max(highest)
    return BlockReduction(triangle, means, epsilons, first.is_named, weight_range, metadata)


def _factorize_block(data: Observations, means: Array) -> Array:
    """Return R of one block: by Cholesky where that is as accurate, and otherwise by QR."""
    objective = LinearObjective(Basis(True, means[:-1]), means[-1])
    solution = solve_cholesky(objective, data)
    if solution is None or needs_correction(solution, objective):
        return reduce_rows(objective, data)
    upper = invert_triangle(solution.covariance_factor)
    last_row = np.append(np.zeros(len(upper)), solution.rss**0.5)
    return np.vstack([np.column_stack([upper, upper @ solution.coefficients]), last_row])


def _reduce_chunks(chunks: Iterable[Any], noise: str, missing: str) -> BlockReduction:
    if not isinstance(chunks, Iterable):
        raise InputError("chunks must be an iterable of (X, y) blocks, such as a generator.")
    return reduce_pairwise(merge_reductions, _iter_reductions(chunks, noise, missing))


def _iter_reductions(chunks: Iterable[Any], noise: str, missing: str) -> Iterator[BlockReduction]:
    names: tuple[str, ...] = ()
    index = 0  # enumerate() would keep a reference to the previous block
    for chunk in chunks:
        if not isinstance(chunk, tuple | list) or len(chunk) not in (2, 3):
            raise InputError(
                f"Chunk {index} is not a pair. Give each chunk as (X, y) or (X, y, {noise})."
            )
        X, y, scale = (*chunk, None)[:3]
        table = get_columns(X)
        if table and set(table) == set(names):
            X = {name: table[name] for name in names}
        reduction = reduce_block(index, X, y, {noise: scale, "missing": missing})
        names, index = names or reduction.metadata.predictors, index + 1
        del chunk, X, y, scale, table  # frees this block before the next is allocated
        yield reduction
    if not index:
        raise InputError("There are no chunks. If they come from a generator, make a new one.")
