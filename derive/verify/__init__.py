"""Verify a formula or a solver against a reference that is computed from the objective alone.

A candidate (`candidates`) runs on generated data (`cases`) and is compared with the reference
(`comparison`). A failure is shrunk and explained (`diagnostics`). Only `strategies` imports
Hypothesis.
"""

from derive.verify.checker import assert_solves, check
from derive.verify.identity import check_identity
from derive.verify.reference import error_bound, exact_minimiser, relative_error
from derive.verify.verdict import Verdict

__all__ = [
    "Verdict",
    "assert_solves",
    "check",
    "check_identity",
    "error_bound",
    "exact_minimiser",
    "relative_error",
]
