"""Ten noisy points of sin 2πx, from underfitted to overfitted.

Each degree is fitted twice: by iterating on the residuals, and directly.
Writes polynomial_degrees.png to the current directory.
"""

import numpy as np
from matplotlib.figure import Figure

import numeric

x = np.linspace(0, 1, 10)
y = np.sin(2 * np.pi * x) + np.random.default_rng(1).normal(scale=0.1, size=10)
grid = np.linspace(0, 1, 400)


def compute_residuals(p, x, y):
    return np.poly1d(p)(x) - y


figure = Figure(figsize=(9, 6.5), layout="constrained")
differences = {}
print("Degree  RSS        Relative difference between the two fits")
for degree, ax in zip([0, 1, 3, 9], figure.subplots(2, 2, sharey=True).flat, strict=True):
    direct = numeric.fit_polynomial(x, y, degree)
    iterated = numeric.fit_leastsq(compute_residuals, np.zeros(degree + 1), args=(x, y))
    # np.poly1d puts the highest power first, and fit_polynomial the lowest.
    differences[degree] = np.abs(iterated.params[::-1] / direct.params - 1).max()
    print(f"{degree:6}  {direct.rss:<9.4g}  {differences[degree]:.1e}")

    ax.plot(grid, np.sin(2 * np.pi * grid), "--", color="C2", label="sin 2πx")
    direct.plot(ax)
    ax.set(title=f"Degree {degree}", ylim=(-1.8, 1.8))

figure.savefig("polynomial_degrees.png", dpi=150)
