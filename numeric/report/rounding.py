"""Number formatting: the number of digits that each displayed value has."""

import math

import numpy as np

from numeric.results.statistics import Statistics, compute_row_norms

ERROR_DIGITS = 2
MAX_DIGITS = 15
MIN_EQUATION_DIGITS = 6


def format_to_error(value: float, error: float) -> str:
    """Round `value` at the second significant digit of `error`, but never to zero."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return format_significant(value)
    last_exponent = _compute_exponent(error, ERROR_DIGITS) - ERROR_DIGITS + 1
    if value == 0:
        return f"{0:.{-last_exponent}f}" if -8 <= last_exponent < 0 else "0"
    if _compute_exponent(value, 17) < last_exponent:
        return format_significant(value, ERROR_DIGITS)
    digits = _compute_exponent(value, 17) - last_exponent + 1
    if digits >= MAX_DIGITS:
        return format_significant(value, MAX_DIGITS)  # an exact fit
    if (-8 if abs(value) >= 1e-3 else -6) <= last_exponent <= 4:
        return f"{round(value, -last_exponent):.{max(-last_exponent, 0)}f}"
    return f"{value:.{max(_compute_exponent(value, digits) - last_exponent, 0)}e}"


def format_significant(value: float, digits: int = 6) -> str:
    """Round to `digits` significant digits, with no positive exponent below 10⁶."""
    if math.isnan(value):
        return "n/a"
    text = f"{value + 0.0:.{digits}g}"
    return f"{float(text):.0f}" if "e+" in text and abs(float(text)) < 1e6 else text


def format_pvalue(pvalue: float) -> str:
    return "<0.0001" if pvalue < 1e-4 else format_significant(pvalue, 2)


def format_r2(r2: float) -> str:
    """Use enough decimals to distinguish `r2` from 1."""
    if not -100 < r2 < 1:
        return format_significant(r2, 4)
    return f"{r2:.{min(max(4, 1 - _compute_exponent(1 - r2, 2)), 12)}f}"


def format_equation_values(fit: Statistics) -> list[str]:
    """Format the parameters with enough digits to reproduce the fitted curve.

    Correlated parameters need more digits than their standard errors suggest, so the precision
    follows from each parameter's conditional error, with the others held constant.
    """
    is_free = np.isin(fit.names, fit.estimate.fixed, invert=True)
    factor, magnitudes = fit.estimate.covariance_factor[is_free], np.abs(fit.params[is_free])
    digits = np.where(is_free, MIN_EQUATION_DIGITS, MAX_DIGITS)
    is_square = factor.size and factor.shape[0] == factor.shape[1]
    if is_square and not fit.lam and np.isfinite(factor).all():
        with np.errstate(all="ignore"):
            scales = compute_row_norms(factor)
            inverse = np.linalg.pinv(np.nan_to_num(factor / scales[:, None]), rcond=0)
            effects = magnitudes / scales * compute_row_norms(inverse.T)
            noise = np.fmax(fit.residual_sd, 1e-12 * effects.max())
            required = np.nan_to_num(np.ceil(np.log10(effects / noise)) + 2)
        digits[is_free] = np.clip(required, MIN_EQUATION_DIGITS, MAX_DIGITS)
    return list(map(format_significant, fit.params.tolist(), digits.tolist(), strict=True))


def _compute_exponent(value: float, digits: int) -> int:
    """Return the decimal exponent of `value` after rounding to `digits` significant digits."""
    return int(f"{value:.{digits - 1}e}".partition("e")[2])
