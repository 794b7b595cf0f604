"""Hand-written least-squares fits, with one result type."""

from numeric.errors import (
    ConvergenceError,
    DataChangedError,
    DependenceError,
    FitError,
    InputError,
    TableError,
    UnavailableError,
)

# Lazy, so that a program imports only what it calls.
lazy from numeric import estimators as estimators
lazy from numeric.fit import Fit
lazy from numeric.io.correlation import correlation
lazy from numeric.io.reader import read_table
lazy from numeric.linear.fits import fit_multiple, fit_polynomial, fit_ridge, fit_simple
lazy from numeric.linear.streaming import fit_chunks
lazy from numeric.nonlinear import fit_curve, fit_leastsq
lazy from numeric.splitting import split

__all__ = [
    "ConvergenceError",
    "DataChangedError",
    "DependenceError",
    "Fit",
    "FitError",
    "InputError",
    "TableError",
    "UnavailableError",
    "correlation",
    "fit_chunks",
    "fit_curve",
    "fit_leastsq",
    "fit_multiple",
    "fit_polynomial",
    "fit_ridge",
    "fit_simple",
    "read_table",
    "split",
]
