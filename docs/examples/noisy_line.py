"""A line through 1,000 noisy points, scored on rows that it has not seen.

Writes noisy_line.png to the current directory.
"""

import numpy as np

import numeric

rng = np.random.default_rng(0)
x = rng.uniform(0, 10, 1000)
y = 2 * x + 3 + rng.normal(size=1000)

x_train, x_test, y_train, y_test = numeric.split(x, y, test_size=0.3, seed=42)
fit = numeric.fit_simple(x_train, y_train)
test_r2 = fit.score(x_test, y_test)

print(fit)
print(f"Test R² = {test_r2:.4f}")
fit.plot(test=(x_test, y_test)).savefig("noisy_line.png")
