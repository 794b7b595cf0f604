"""Boston housing, by the generated solver and by the hand-written fit."""

import numpy as np

import derive
import numeric
from tests.numeric.linear.reference import count_correct_digits
from tests.numeric.linear.test_accuracy import BOSTON


def test_both_solvers_give_the_stated_coefficients(shared_data):
    table = np.loadtxt(shared_data / "tables" / "boston.csv", delimiter=",", skiprows=1)
    train, _ = numeric.split(table[table[:, -1] < 50], test_size=0.3, seed=42)
    X, y = train[:, :-1], train[:, -1]
    b, c = derive.minimize("ols-intercept").solver()(X, y)
    for actual in (np.append(c, b), numeric.fit_multiple(X, y).params):
        assert count_correct_digits(actual, np.array(BOSTON.split(), dtype=float)) >= 9
