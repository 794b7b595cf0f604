"""The extended arithmetic that refinement rests on, against fractions."""

from fractions import Fraction

import numpy as np
import pytest

from numeric.linear.extended_precision import (
    DoubleDouble,
    ExtendedPrecision,
    add_exactly,
    multiply_extended,
)

fractions = np.vectorize(Fraction, otypes=[object])


def sum_exactly(numbers):
    return fractions(numbers.high) + fractions(numbers.low)


def test_sums_and_products_of_two_floats_are_exact():
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 200)) * 10 ** rng.uniform(-20, 20, (2, 200))
    assert (sum_exactly(add_exactly(a, b)) == fractions(a) + fractions(b)).all()
    assert (
        sum_exactly(multiply_extended(DoubleDouble.from_floats(a), DoubleDouble.from_floats(b)))
        == fractions(a) * fractions(b)
    ).all()


@pytest.mark.parametrize("bits", [16, 30, 48])
def test_matrix_products_have_the_requested_precision(bits):
    rng = np.random.default_rng(bits)
    left, right = (add_exactly(*rng.uniform(0, 1, (2, *shape))) for shape in ((3, 500), (500, 2)))
    product, expected = (
        ExtendedPrecision(bits, 500).multiply_matrices(left, right),
        sum_exactly(left) @ sum_exactly(right),
    )
    assert np.abs((sum_exactly(product) - expected) / expected).max() < 2.0 ** -(52 + bits)
