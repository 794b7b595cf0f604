"""The passes that turn a `QuadraticSystem` into code, in the order in which they are tried."""

from collections.abc import Callable

from derive.codegen.numpy_printer import NumpyPrinter
from derive.codegen.passes.elimination import Elimination, cancel_kernel, center_intercept
from derive.codegen.passes.solve import (
    solve_by_hessian,
    solve_by_residuals,
    solve_minimum_norm,
    solve_separable,
)
from derive.codegen.passes.system import QuadraticSystem

type EliminationPass = Callable[[NumpyPrinter, QuadraticSystem, str], Elimination | None]
"""Removes the named unknown from the system, or emits nothing and returns None."""
type SolvePass = Callable[[NumpyPrinter, QuadraticSystem, str], bool]
"""Assigns the stacked unknowns to the named variable, or emits nothing and returns False."""

ELIMINATION_PASSES: list[EliminationPass] = [cancel_kernel, center_intercept]
SOLVE_PASSES: list[SolvePass] = [
    solve_separable,
    solve_by_hessian,
    solve_minimum_norm,
    solve_by_residuals,
]
