"""Write a least-squares objective once: derive it, generate its solver, and verify formulas."""

from derive.errors import (
    DataError,
    LimitError,
    NoClosedFormError,
    ProblemError,
    ReadError,
    ShapeError,
    UnsupportedError,
)

# Lazy, so that `lsq --help` and a linear `lsq fit` do not import SymPy.
lazy from derive import verify
lazy from derive.derivation import Derivation, minimize
lazy from derive.fitting import fit
lazy from derive.fitting.analysis import Analysis, analyze
lazy from derive.semantics.catalog import CATALOGUE
lazy from derive.verify import Verdict, check_identity

__all__ = [
    "CATALOGUE",
    "Analysis",
    "DataError",
    "Derivation",
    "LimitError",
    "NoClosedFormError",
    "ProblemError",
    "ReadError",
    "ShapeError",
    "UnsupportedError",
    "Verdict",
    "analyze",
    "check_identity",
    "fit",
    "minimize",
    "verify",
]
