"""The statistics of a fit: its parameters, their uncertainty and the goodness of fit."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from numeric.data.arrays import Array
from numeric.errors import InputError, UnavailableError
from numeric.results import distributions
from numeric.results.estimate import Estimate, FittedModel, FittedRows, Labels, RidgePath
lazy from numeric.optimize.problem import Problem
lazy from numeric.optimize.quadratic import create_quadratic_problem


class UnknownParameterError(InputError, KeyError):
    """A fit was indexed by a name that is not one of its parameters."""

    __str__ = InputError.__str__


@dataclass(frozen=True, eq=False, repr=False)
class Statistics:
    """Statistics of an estimate and its rows. Every returned array is a copy."""

    estimate: Estimate
    model: FittedModel | None = None
    rows: FittedRows | None = None
    labels: Labels = field(default_factory=Labels)

    @property
    def names(self) -> list[str]:
        return list(self.estimate.names)

    @property
    def params(self) -> Array:
        return self.estimate.params.copy()

    def __getitem__(self, name: str) -> float:
        if name not in self.estimate.names:
            raise UnknownParameterError(
                f"There is no parameter {name!r}. Use one of {', '.join(self.names)}."
            )
        return float(self.estimate.params[self.estimate.names.index(name)])

    __iter__ = None  # otherwise Python would iterate through `__getitem__`

    def __contains__(self, name: object) -> bool:
        return name in self.estimate.names

    @property
    def lam(self) -> float:
        return self.estimate.lam

    @property
    def path(self) -> RidgePath | None:
        """The penalties among which `lam` was chosen, if it was."""
        return self.estimate.path

    @property
    def at_bound(self) -> list[str]:
        """The names of the parameters that ended on a bound."""
        return list(self.estimate.at_bound)

    @property
    def rows_left_out(self) -> list[int]:
        return list(self.estimate.rows_left_out)

    @property
    def problem(self) -> Problem:
        """The problem that was solved, to be solved again under other constraints."""
        e = self.estimate
        return e.problem or create_quadratic_problem(
            e.names, e.params, e.covariance_factor, e.rss, e.fixed
        )

    @cached_property
    def alternatives(self) -> tuple[Statistics, ...]:
        """Other solutions with the same fitted curve, beyond signs, periods and term order."""
        find_alternatives = self.estimate.find_alternatives
        return (
            ()
            if find_alternatives is None
            else tuple(Statistics(estimate) for estimate in find_alternatives())
        )

    @property
    def n(self) -> int:
        return self.estimate.row_count

    @property
    def effective_params(self) -> float:
        """The number of free parameters or, with a penalty, the trace of the hat matrix."""
        shrinkage = self.estimate.shrinkage
        return (
            self.estimate.covariance_factor.shape[1]
            if shrinkage is None
            else float(np.sum(shrinkage**2))
        )

    @property
    def dof(self) -> float:
        """The residual degrees of freedom: an integer, unless there is a penalty."""
        if self.estimate.dof is not None:
            return self.estimate.dof
        dof = self.n - self.effective_params
        return dof if dof > 1e-13 * self.n else 0  # a smaller value is rounding error

    @property
    def rss(self) -> float:
        return self.estimate.rss

    @property
    def residual_sd(self) -> float:
        """The estimated standard deviation of a row of weight 1."""
        return math.sqrt(self._divide_by_dof(self.rss))

    @property
    def stderr(self) -> Array:
        return self._noise_sd * compute_row_norms(self._sampling_factor)

    @property
    def cov(self) -> Array:
        root = self._noise_sd * self._sampling_factor
        covariance: Array = root @ root.T
        return covariance

    @property
    def corr(self) -> Array:
        root = self._sampling_factor
        unit_rows = _divide_without_warning(root, compute_row_norms(root)[:, None])
        correlation: Array = np.clip(unit_rows @ unit_rows.T, -1, 1)
        np.fill_diagonal(correlation, np.round(np.diag(correlation)))
        return correlation

    @property
    def stderr_hc3(self) -> Array:
        """Heteroscedasticity-consistent (HC3) standard errors."""
        influence = self._compute_weighted_rows() * self._compute_deleted_residuals()[:, None]
        if not np.isfinite(influence).all():
            return np.full(len(self.names), np.nan)
        return compute_row_norms(
            self.estimate.covariance_factor @ np.asarray(np.linalg.qr(influence, mode="r")).T
        )

    @property
    def tvalues(self) -> Array:
        self._require_no_penalty("t values")
        free = np.isin(self.names, self.estimate.fixed, invert=True)
        return np.where(free, _divide_without_warning(self.params, self.stderr), np.nan)

    @property
    def pvalues(self) -> Array:
        """Two-sided, against a parameter of zero."""
        self._require_no_penalty("p values")
        return distributions.compute_two_sided_pvalue(self.tvalues, self._noise_dof)

    def conf_int(self, level: float = 0.95) -> Array:
        """Return one row a parameter: its lower and upper limit."""
        half_width = distributions.compute_critical_value(level, self._noise_dof) * self.stderr
        return np.column_stack([self.params - half_width, self.params + half_width])

    @property
    def r2(self) -> float:
        """About the mean of y or, unless `r2_is_centred`, about zero."""
        return 1 - self.rss / self._tss if self._tss else math.nan

    @property
    def r2_is_centred(self) -> bool:
        """Whether `r2` is about the mean of y, rather than about zero."""
        return self.estimate.is_centred

    @property
    def r2_adj(self) -> float:
        rss_ratio = self.rss / self._tss if self._tss else math.nan
        return 1 - self._divide_by_dof(rss_ratio * (self.n - self.estimate.is_centred))

    @property
    def fvalue(self) -> float:
        """The F statistic against the mean or, if the columns span no constant, against zero."""
        self._require_no_penalty("F value")
        null_rss = self._tss if self.estimate.null_rss is None else self.estimate.null_rss
        tested_count = self.effective_params - self.estimate.null_param_count
        if tested_count <= 0:
            return math.nan
        return float(
            _divide_without_warning(
                max(null_rss - self.rss, 0) / tested_count, self._divide_by_dof(self.rss)
            )
        )

    @property
    def aic(self) -> float:
        return self._deviance + 2 * self.effective_params

    @property
    def bic(self) -> float:
        return self._deviance + math.log(self.n) * self.effective_params

    @property
    def chi2(self) -> float:
        """The sum of the squared residuals, each divided by its known sigma."""
        if not self.estimate.known_sigma:
            raise UnavailableError(
                "chi2 requires known standard deviations. Fit with sigma=, or read rss instead."
            )
        return self.rss

    @property
    def chi2_pvalue(self) -> float:
        return distributions.compute_chi2_pvalue(self.chi2, self.dof)

    @property
    def residuals(self) -> Array:
        """Observed minus fitted, not weighted, for each row that was used."""
        return self.require_rows().residuals.copy()

    @property
    def leverage(self) -> Array:
        return self._leverage.copy()

    @property
    def cooks_distance(self) -> Array:
        changes = self._compute_deleted_residuals() ** 2 * self._leverage
        return _divide_without_warning(changes, self.effective_params * self._noise_sd**2)

    def require_rows(self) -> FittedRows:
        if self.rows is None:
            raise UnavailableError(
                "This requires the rows. A fit to chunks or to a Dask array does not keep them, "
                "nor does a pickled or copied estimator. Call predict() on each block, or fit "
                "arrays that are in memory."
            )
        return self.rows

    @property
    def _sampling_factor(self) -> Array:
        if self.estimate.sampling_factor is not None:
            return self.estimate.sampling_factor
        return self._apply_shrinkage(self.estimate.covariance_factor)

    @property
    def _noise_sd(self) -> float:
        return 1.0 if self.estimate.known_sigma else self.residual_sd

    @property
    def _noise_dof(self) -> float:
        return math.inf if self.estimate.known_sigma else self.dof

    @property
    def _tss(self) -> float:
        if self.estimate.tss is None:
            raise UnavailableError(
                "This requires a response, and fit_leastsq has only residuals. Use fit_curve."
            )
        return self.estimate.tss

    @property
    def _deviance(self) -> float:
        """−2 log L for Gaussian noise."""
        constant = self.n * math.log(2 * math.pi) - self.estimate.log_weights
        if self.estimate.known_sigma:
            return constant + self.rss
        return constant + self.n * (1 + math.log(self.rss / self.n)) if self.rss else -math.inf

    @cached_property
    def _leverage(self) -> Array:
        return np.minimum(compute_row_norms(self._compute_weighted_rows()) ** 2, 1)

    def _compute_sqrt_weights(self) -> Array:
        weights = self.require_rows().weights
        return np.ones(1) if weights is None else np.sqrt(weights)

    def _compute_weighted_rows(self) -> Array:
        return self.require_rows().whitened_jacobian * self._compute_sqrt_weights()[:, None]

    def _compute_deleted_residuals(self) -> Array:
        """Return each row's weighted leave-one-out residual; NaN where its leverage is 1."""
        complements = np.where(self._leverage < 1 - 1e-13, 1 - self._leverage, np.nan)
        return self.residuals * self._compute_sqrt_weights() / complements

    def _apply_shrinkage(self, whitened: Array) -> Array:
        shrinkage = self.estimate.shrinkage
        return whitened if shrinkage is None else whitened @ shrinkage

    def _divide_by_dof(self, squares: float) -> float:
        return squares / self.dof if self.dof else math.nan

    def _require_no_penalty(self, statistic: str) -> None:
        if self.lam:
            raise UnavailableError(
                f"A fit with lam={self.lam:g} is biased, so it has no {statistic}. "
                "Read stderr, or fit with lam=0."
            )


def compute_row_norms(rows: Array) -> Array:
    """Return each row's Euclidean norm, even where its square would overflow or underflow."""
    norms: Array = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    if norms.size and not 1e-140 < norms.min() <= norms.max() < 1e140:
        return np.asarray(np.hypot.reduce(rows, axis=1, initial=0.0))
    return norms


def _divide_without_warning(numerator: Array | float, denominator: Array | float) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.divide(numerator, denominator))
