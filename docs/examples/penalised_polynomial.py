"""A small penalty tames the polynomial of degree 9, and three solvers agree on it.

A common tutorial appends sqrt(0.5 λ p²) to the residuals for `leastsq`. Squared and summed, those
add (λ/2)‖p‖² over every coefficient: that is ridge with λ/2 and a penalised intercept.
Writes penalised_polynomial.png to the current directory.
"""

import numpy as np
from matplotlib.figure import Figure

import derive
import numeric

DEGREE, LAM = 9, 1e-4

x = np.linspace(0, 1, 10)
y = np.sin(2 * np.pi * x) + np.random.default_rng(1).normal(scale=0.1, size=10)


def compute_residuals(p, x, y):
    return np.append(np.poly1d(p)(x) - y, np.sqrt(0.5 * LAM * p**2))


iterated = numeric.fit_leastsq(compute_residuals, np.ones(DEGREE + 1), args=(x, y))
ridge = numeric.fit_polynomial(x, y, DEGREE, lam=LAM / 2, penalize_intercept=True)
solve = derive.minimize("ridge-polynomial").solver()

# np.poly1d puts the highest power first, and the other two the lowest.
answers = np.array([iterated.params[::-1], ridge.params, solve(x, y, DEGREE, LAM / 2)])
difference = np.abs(answers / ridge.params - 1).max()

print(f"Power{'fit_leastsq':>18}{'fit_polynomial':>18}{'generated':>18}")
for power, row in enumerate(answers.T):
    print(f"{power:5}" + "".join(f"{value:18.10f}" for value in row))
print(f"Largest relative difference: {difference:.1e}")

grid = np.linspace(0, 1, 400)
overfit = numeric.fit_polynomial(x, y, DEGREE)
figure = Figure(figsize=(7, 4.5), layout="constrained")
ax = figure.subplots()
ax.plot(x, y, "o", label="Data")
ax.plot(grid, np.sin(2 * np.pi * grid), "--", color="C2", label="sin 2πx")
ax.plot(grid, overfit.predict(grid), color="C3", linewidth=1, label="Degree 9")
ax.plot(grid, ridge.predict(grid), color="0.15", label="Degree 9, λ = 10⁻⁴")
ax.set(xlabel="x", ylabel="y")
ax.legend()
figure.savefig("penalised_polynomial.png", dpi=150)
