"""Double-double sums and matrix products.

A product is made exact by splitting both factors into slices of so few bits that BLAS multiplies
and adds them without rounding. This avoids `longdouble`, whose precision depends on the platform.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from numeric.data.arrays import Array

EXTENDED_EPSILON = 2.0**-100


class DoubleDouble(NamedTuple):
    """The unevaluated sum of a float array and a much smaller one."""

    high: Array
    low: Array

    @classmethod
    def from_floats(cls, values: Array | float) -> Self:
        return cls(np.asarray(values), np.zeros_like(values))

    @classmethod
    def from_exact(cls, exact: NDArray[np.object_]) -> Self:
        """Round an array of fractions or decimals."""
        high = exact.astype(float)
        low = [
            float(value - type(value)(rounded)) if value else 0.0
            for value, rounded in zip(exact.flat, high.ravel().tolist(), strict=True)
        ]
        return cls(high, np.reshape(low, high.shape))

    def scale_exactly(self, powers_of_two: Array | float) -> DoubleDouble:
        return DoubleDouble(self.high * powers_of_two, self.low * powers_of_two)


def add_exactly(a: Array | float, b: Array | float) -> DoubleDouble:
    """Knuth's two-sum."""
    high: Any = a + b
    b_part = high - a
    return DoubleDouble(high, (a - (high - b_part)) + (b - b_part))


def add_extended(a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
    high, low = add_exactly(a.high, b.high)
    return add_exactly(high, low + (a.low + b.low))


def multiply_extended(a: DoubleDouble, b: DoubleDouble) -> DoubleDouble:
    high = a.high * b.high
    (a_top, a_rest), (b_top, b_rest) = _split_significand(a.high), _split_significand(b.high)
    low = ((a_top * b_top - high) + a_top * b_rest + a_rest * b_top) + a_rest * b_rest
    return DoubleDouble(high, low + (a.high * b.low + a.low * b.high))


def round_up_to_power_of_two(values: Array) -> Array:
    return np.asarray(np.ldexp(1.0, np.frexp(values)[1]))


@dataclass(frozen=True)
class SlicedArray:
    """An array as exact slices. `remainders[i]` is the array less its first i slices, rounded."""

    parts: list[Array]
    remainders: list[Array]

    @property
    def T(self) -> SlicedArray:
        return SlicedArray([part.T for part in self.parts], [part.T for part in self.remainders])

    def __matmul__(self, other: SlicedArray) -> DoubleDouble:
        depth = len(self.parts)
        terms = [_sum_products(self.parts[: i + 1], other.parts[i::-1]) for i in range(depth)]
        terms.append(_sum_products([*self.parts, self.remainders[depth]], other.remainders[::-1]))
        # Largest first, so that cancellation happens before any rounding.
        total = add_exactly(terms[0], terms[1])
        for term in terms[2:]:
            high, low = add_exactly(total.high, term)
            total = add_exactly(high, low + total.low)
        return total


@dataclass(frozen=True)
class ExtendedPrecision:
    """Matrix products with `extra_bits` beyond float64, for sums of up to `inner_size` terms."""

    extra_bits: float
    inner_size: int

    def slice_array(self, values: DoubleDouble, axis: int | None = None) -> SlicedArray:
        """Slice on one scale, or on one scale for each sum along `axis`."""
        slice_bits = (50 - self.inner_size.bit_length()) // 2
        remainder, low = values
        largest = np.abs(remainder).max(axis=axis, keepdims=True, initial=0.0)
        # Adding and subtracting this constant rounds to `slice_bits` bits.
        rounder = np.ldexp(1.5, np.frexp(largest)[1] + (52 - slice_bits))
        parts, remainders = [], [remainder]
        for slices_left in reversed(range(math.ceil(self.extra_bits / slice_bits))):
            parts.append((remainder + rounder) - rounder)
            if slices_left:
                remainder, low = add_exactly(remainder - parts[-1], low)
                rounder = rounder * 2.0**-slice_bits
            else:
                remainder = (remainder - parts[-1]) + low
            remainders.append(remainder)
        return SlicedArray(parts, remainders)

    def multiply_matrices(self, left: DoubleDouble, right: DoubleDouble) -> DoubleDouble:
        """The error is relative to the largest entries of each row and column."""
        return self.slice_array(left, axis=1) @ self.slice_array(right, axis=0)


def _split_significand(values: Array) -> tuple[Array, Array]:
    spread = values * (2.0**27 + 1)
    top = spread - (spread - values)
    return top, values - top


def _sum_products(lefts: list[Array], rights: list[Array]) -> Array:
    total: Array = lefts[0] @ rights[0]
    for left, right in zip(lefts[1:], rights[1:], strict=True):
        total += left @ right
    return total
