"""A number type for polynomials of degree two at most, in numbered variables.

An objective that is evaluated once on these yields its exact Hessian and gradient.
"""

from fractions import Fraction
from math import lcm
from typing import Any

type Monomial = tuple[int, ...]


class NotQuadraticError(ArithmeticError):
    """The expression is not a polynomial of degree two in the unknowns."""


class Quadratic:
    """The coefficients share one denominator: integers are much faster than fractions."""

    __slots__ = ("denominator", "numerators")

    def __init__(self, numerators: dict[Monomial, Any], denominator: int = 1) -> None:
        self.numerators, self.denominator = numerators, denominator

    @staticmethod
    def create_variable(number: int) -> Quadratic:
        return Quadratic({(number,): 1})

    def __add__(self, other: Any) -> Quadratic:
        if isinstance(other, int | Fraction):
            other = Quadratic({(): other.numerator}, other.denominator)
        if not isinstance(other, Quadratic):
            return NotImplemented
        common = lcm(self.denominator, other.denominator)
        self_factor, other_factor = common // self.denominator, common // other.denominator
        total = self.numerators.copy() if self_factor == 1 else (self * self_factor).numerators
        for monomial, value in other.numerators.items():
            total[monomial] = total.get(monomial, 0) + value * other_factor
        return Quadratic(total, common)

    def __mul__(self, other: Any) -> Quadratic:
        if isinstance(other, int | Fraction):
            numerator = other.numerator
            scaled = {m: c * numerator for m, c in self.numerators.items()} if numerator else {}
            return Quadratic(scaled, self.denominator * other.denominator)
        if not isinstance(other, Quadratic):
            return NotImplemented
        product: dict[Monomial, Any] = {}
        for left, a in self.numerators.items():
            for right, b in other.numerators.items():
                monomial = left + right if left <= right else right + left
                product[monomial] = product.get(monomial, 0) + a * b
        if any(len(monomial) > 2 and value for monomial, value in product.items()):
            raise NotQuadraticError
        nonzero = {m: c for m, c in product.items() if c}
        return Quadratic(nonzero, self.denominator * other.denominator)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Any) -> Any:
        return self + other * -1

    def __rsub__(self, other: Any) -> Any:
        return self * -1 + other

    def __bool__(self) -> bool:
        return any(self.numerators.values())


def get_coefficients(value: Any) -> dict[Monomial, Any]:
    if not isinstance(value, Quadratic):
        return {(): value}
    if value.denominator == 1:
        return value.numerators
    return {m: Fraction(c, value.denominator) for m, c in value.numerators.items()}
