"""Student's t and chi-squared. Infinite degrees of freedom give the normal distribution."""

import math
import numbers

import numpy as np
lazy from scipy import special

from numeric.data.arrays import Array
from numeric.errors import InputError


def compute_critical_value(level: float, dof: float) -> float:
    """Return the t for which the interval ±t has probability `level`."""
    if not isinstance(level, numbers.Real) or not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, as in 0.95, but it is {level!r}.")
    tail = (1 - level) / 2
    return -float(special.ndtri(tail) if dof == math.inf else special.stdtrit(dof, tail))


def compute_two_sided_pvalue(t: Array, dof: float) -> Array:
    lower_tail = -np.abs(t)
    return np.asarray(
        2 * (special.ndtr(lower_tail) if dof == math.inf else special.stdtr(dof, lower_tail))
    )


def compute_chi2_pvalue(chi2: float, dof: float) -> float:
    return float(special.chdtrc(dof, chi2)) if dof else math.nan
