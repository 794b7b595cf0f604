"""NIST's nonlinear reference sets, for the tests and the benchmarks."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

INDEX = Path(__file__).resolve().parents[4] / "shared" / "data" / "nist" / "index.json"

# The nine sets that ../shared lacks are SIMULATED: their models, with similar scales
# and starts. Each has a formula, x, the parameters, the noise and two starts.
_GAUSS = "b1*exp(-b2*x) + b3*exp(-(x-b4)**2/b5**2) + b6*exp(-(x-b7)**2/b8**2)"
SIMULATED = {
    "Misra1c": (
        "b1*(1-(1+2*b2*x)**(-.5))", np.linspace(78, 760, 14), [636.4, 2.081e-4], 0.058,
        [500, 1e-4], [600, 2e-4],
    ),
    "Chwirut2": (
        "exp(-b1*x)/(b2+b3*x)", np.geomspace(0.5, 6, 18).repeat(3), [0.1666, 0.005165, 0.01215],
        3.2, [0.1, 0.01, 0.02], [0.15, 0.008, 0.01],
    ),
    "Lanczos2": (
        "b1*exp(-b2*x) + b3*exp(-b4*x) + b5*exp(-b6*x)", np.linspace(0, 1.15, 24),
        [0.0963, 1.006, 0.8642, 3.008, 1.553, 5.003], 1.1e-6,
        [1.2, 0.3, 5.6, 5.5, 6.5, 7.6], [0.5, 0.7, 3.6, 4.2, 4, 6.3],
    ),
    "Gauss3": (
        _GAUSS, np.arange(1.0, 251), [98.94, 0.01095, 100.7, 111.6, 23.3, 73.7, 147.8, 19.67], 2.3,
        [94.9, 0.009, 90.1, 113, 20, 73.8, 140, 20], [96, 0.0096, 80, 110, 25, 74, 139, 25],
    ),
    "Kirby2": (
        "(b1 + b2*x + b3*x**2)/(1 + b4*x + b5*x**2)", np.linspace(9.6, 371, 151),
        [1.675, -0.1393, 0.002596, -0.001724, 2.166e-5], 0.16,
        [2, -0.1, 0.003, -0.001, 1e-5], [1.5, -0.15, 0.0025, -0.0015, 2e-5],
    ),
    "Roszman1": (
        "b1 - b2*x - arctan(b3/(x-b4))/pi", -np.geomspace(4870, 464, 25),
        [0.202, -6.195e-6, 1204, -181.3], 0.0049,
        [0.1, -1e-5, 1000, -100], [0.2, -5e-6, 1200, -150],
    ),
    "MGH10": (
        "b1*exp(b2/(x+b3))", np.linspace(50, 125, 16), [0.00561, 6181, 345.2], 2.6,
        [2, 400000, 25000], [0.02, 4000, 250],
    ),
    "Eckerle4": (
        "(b1/b2)*exp(-0.5*((x-b3)/b2)**2)", np.r_[400:435:5, 435:466:1.5, 470:501:5],
        [1.554, 4.089, 451.5], 0.0068, [1, 10, 500], [1.5, 5, 450],
    ),
    "Rat43": (
        "b1/((1+exp(b2-b3*x))**(1/b4))", np.arange(1.0, 16), [699.6, 5.277, 0.7596, 1.279], 28,
        [100, 10, 1, 1], [700, 5, 0.75, 1.3],
    ),
}  # fmt: skip
REAL = [
    *("Bennett5", "BoxBOD", "Chwirut1", "DanWood", "ENSO", "Gauss1", "Gauss2", "Hahn1"),
    *("Lanczos1", "Lanczos3", "MGH09", "MGH17", "Misra1a", "Misra1b", "Misra1d", "Nelson"),
    *("Rat42", "Thurber"),
]
NAMES = [*REAL, *SIMULATED]


@dataclass(frozen=True)
class NistReference:
    name: str
    response: str
    formula: str
    parameters: list
    data: dict
    starts: list
    values: np.ndarray
    errors: np.ndarray
    rss: float

    @property
    def model(self):
        return f"{self.response} = {self.formula} over {', '.join(self.parameters)}"

    def get_start(self, index):
        return dict(zip(self.parameters, self.starts[index], strict=True))

    def create_function_arguments(self):
        """f, x and y, as for curve_fit."""
        predictors = [name for name in self.data if name != "y"]
        arguments = ", ".join([*predictors, *self.parameters])
        f = eval(f"lambda {arguments}: {self.formula}", vars(np).copy())
        y = eval(self.response, vars(np) | self.data)
        if len(predictors) == 1:
            return f, self.data["x"], y
        return (lambda x, *b: f(*x, *b)), np.array([self.data[name] for name in predictors]), y


@cache
def load_reference(name):
    """Any of NIST's sets, linear ones too, or a simulated one."""
    if name in SIMULATED:
        return simulate_reference(name)
    entry = next(entry for entry in json.loads(INDEX.read_text()) if entry["name"] == name)
    return NistReference(
        name,
        entry["response"],
        entry["model"],
        entry["parameters"],
        dict(zip(entry["columns"], np.array(entry["data"], float).T.copy(), strict=True)),
        [np.array(entry[key], float) for key in ("start1", "start2") if key in entry],
        np.array(entry["certified_values"], float),
        np.array(entry["certified_sd"], float),
        float(entry["certified_rss"]),
    )


def simulate_reference(name, seed=0):
    """The noise is orthogonal to the Jacobian, so the true parameters are the minimum."""
    formula, x, values, deviation, *starts = SIMULATED[name]
    values, names = np.array(values, float), [f"b{k + 1}" for k in range(len(values))]
    f = eval(f"lambda x, {', '.join(names)}: {formula}", vars(np).copy())
    # Complex steps give derivatives that are exact to rounding.
    jacobian = np.array([f(x, *(values + 1e-100j * step)).imag for step in np.eye(len(values))])
    q, r = np.linalg.qr(1e100 * jacobian.T)
    noise = np.random.default_rng(seed).normal(0, deviation, len(x))
    noise -= q @ (q.T @ noise)
    rss = noise @ noise
    errors = np.linalg.norm(np.linalg.inv(r), axis=1) * np.sqrt(rss / (len(x) - len(values)))
    data = {"y": f(x, *values) + noise, "x": x}
    return NistReference(
        name, "y", formula, names, data, np.array(starts, float), values, errors, rss
    )


def count_digits(actual, expected):
    """The correct digits of the worst entry."""
    error = np.max(np.abs(np.asarray(actual) / expected - 1))
    return float(np.clip(-np.log10(max(error, 1e-15)), 0, 15)) if np.isfinite(error) else 0.0
