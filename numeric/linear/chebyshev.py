"""Well-conditioned columns that replace the powers x², x³, ... of one predictor."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from numeric.data.arrays import Array
from numeric.errors import InputError
from numeric.linear.extended_precision import DoubleDouble, add_extended, multiply_extended

MAX_DEGREE = 100


@dataclass(frozen=True)
class ChebyshevColumns:
    """T₂(t) ... T_degree(t), where t = (x − centre) · scale maps the data to [−1, 1].

    A polynomial with no constant term has x T₁(t) ... x T_degree−1(t) instead.
    """

    degree: int
    centre: float
    scale: float
    through_origin: bool

    @classmethod
    def from_data(cls, x: Array, degree: int, *, through_origin: bool) -> Self:
        low, high = float(x.min()), float(x.max())
        centre = low / 2 + high / 2
        half_range = high / 2 - low / 2 or abs(centre) or 1.0
        decades = [math.log10(size) for size in (half_range, abs(centre) + half_range)]
        if degree * max(-decades[0], decades[1], decades[1] - decades[0] + 0.4) > 280:
            raise InputError(
                f"With x from {low:g} to {high:g}, the coefficients of degree {degree} are beyond "
                "the range of floats. Lower the degree, or change the unit or the origin of x."
            )
        return cls(degree, centre, 1 / half_range, through_origin)

    @property
    def max_abs_x(self) -> float:
        return abs(self.centre) + 1 / self.scale

    def fill_columns(self, x: Array, remainder: Array | None, out: Array) -> None:
        """Write one column into each row of `out`. `remainder` is the rounding error of `x`."""
        t = (x - self.centre if remainder is None else x - self.centre + remainder) * self.scale
        two_t = t + t
        if self.through_origin:
            previous, current = x, np.multiply(x, t, out=out[0])
        else:
            previous, current = t, np.subtract(two_t * t, 1, out=out[0])
        for row in out[1:]:
            np.multiply(two_t, current, out=row)
            row -= previous
            previous, current = current, row

    def compute_extended(self, x: DoubleDouble) -> list[DoubleDouble]:
        """Return the same columns in extended precision."""
        widen = DoubleDouble.from_floats
        t = multiply_extended(add_extended(x, widen(-self.centre)), widen(self.scale))
        two_t = t.scale_exactly(2.0)
        columns = (
            [x, multiply_extended(x, t)] if self.through_origin else [widen(x.high * 0 + 1), t]
        )
        while len(columns) <= self.degree - self.through_origin:
            product = multiply_extended(two_t, columns[-1])
            columns.append(add_extended(product, columns[-2].scale_exactly(-1.0)))
        return columns[1 - self.degree :]

    def expand_in_powers(self) -> list[list[Fraction]]:
        """Return each column's exact coefficients of 1, x, x², ..."""
        # In integers, t = (slope x + offset) / unit, and the k-th numerators are over unit^k.
        scale, scale_unit = self.scale.as_integer_ratio()
        centre, centre_unit = self.centre.as_integer_ratio()
        slope, offset, unit = scale * centre_unit, -scale * centre, scale_unit * centre_unit
        numerators = [[1], [offset, slope]]
        while len(numerators) <= self.degree - self.through_origin:
            previous, current = numerators[-2:]
            terms = zip([0, *current], [*current, 0], [*previous, 0, 0], strict=True)
            numerators.append([2 * (slope * a + offset * b) - unit**2 * c for a, b, c in terms])
        return [
            [Fraction(term, unit ** (len(terms) - 1)) for term in [0] * self.through_origin + terms]
            for terms in numerators[1 - self.degree :]
        ]
