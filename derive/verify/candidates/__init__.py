"""Formulas and functions under test.

`compute_result(data)` returns the exact result by name and a bound on the error from rounded
functions. `build_arguments(data)` returns the data as the user would pass them.
"""

from typing import Literal

type ErrorKind = Literal["undefined", "sizes", "raises", "shape", "inputs", "not finite"]


class CandidateError(Exception):
    """A candidate gave no comparable result. The message completes "the function …".

    `reports_singularity` is set if it raised `LinAlgError`.
    """

    def __init__(
        self, kind: ErrorKind, message: str, hint: str, *, reports_singularity: bool = False
    ) -> None:
        super().__init__(message)
        self.kind, self.hint, self.reports_singularity = kind, hint, reports_singularity
