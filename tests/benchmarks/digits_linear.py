"""Correct digits of linear fits, beside the peers at their default settings.

Run it with `python -m tests.benchmarks.digits_linear`.
"""

import warnings

import numpy as np
import scipy.linalg
import statsmodels.api as sm
from sklearn.linear_model import LinearRegression

import numeric
from tests.conftest import SHARED
from tests.numeric.linear.problem_families import FAMILIES, fit
from tests.numeric.linear.reference import count_correct_digits, load_nist_sets, solve_exactly

PROBLEMS_PER_FAMILY = 100


def _fit_scikit_learn(A, y, weights, intercept):
    model = LinearRegression(fit_intercept=intercept).fit(A[:, intercept:], y, weights)
    return np.append([model.intercept_] * intercept, model.coef_)


def _wrap_with_weights(lstsq):
    return lambda A, y, weights, _: lstsq(A * weights[:, None] ** 0.5, y * weights**0.5)[0]


PEERS = {
    "NumPy": _wrap_with_weights(np.linalg.lstsq),
    "SciPy gelsy": _wrap_with_weights(lambda A, y: scipy.linalg.lstsq(A, y, lapack_driver="gelsy")),
    "scikit-learn": _fit_scikit_learn,
    "statsmodels": lambda A, y, weights, _: sm.WLS(y, A, weights).fit().params,
}


def main():
    warnings.simplefilter("ignore")
    if (SHARED / "data").is_dir():
        print_nist_table()
    print_exact_table()


def print_nist_table():
    print("\nNIST's certified values: digits of the worst coefficient.\n")
    _print_header("Set", "Ours", "Our standard errors", *PEERS)
    for name, data in load_nist_sets(SHARED / "data").items():
        ours = data.fit()
        theirs = _fit_peers(data.X, data.y, data.degree, data.intercept)
        actual = [
            count_correct_digits(ours.params, data.params),
            count_correct_digits(ours.stderr, data.stderr),
        ]
        _print_row(
            name,
            *(f"{d:.1f}" for d in actual + [count_correct_digits(p, data.params) for p in theirs]),
        )


def print_exact_table():
    print(
        f"\nExact answers: the worst of {PROBLEMS_PER_FAMILY} problems, relative to the largest "
        "column-scaled coefficient.\n"
    )
    _print_header("Family", "Ours", "Refused", *PEERS)
    for family in FAMILIES:
        errors, refused = [], 0
        for seed in range(PROBLEMS_PER_FAMILY):
            X, y, options = family(np.random.default_rng(seed))
            try:
                answers = [fit(X, y, **options).params]
            except numeric.DependenceError:
                refused += 1
                continue
            answers += [] if "lam" in options else _fit_peers(X, y, **options)
            errors.append(list(map(solve_exactly(X, y, **options).compute_error, answers)))
        worst = [f"{abs(np.log10(e)):.1f}" for e in np.clip(np.max(errors, axis=0), 1e-15, 1)]
        blanks = [""] * (1 + len(PEERS) - len(worst))
        _print_row(
            family.__name__.removeprefix("generate_").replace("_", " "),
            worst[0],
            str(refused),
            *worst[1:],
            *blanks,
        )


def _fit_peers(X, y, degree=None, intercept=True, weights=None):
    columns = X if degree is None else X.reshape(-1, 1) ** np.arange(1, degree + 1)
    A = np.column_stack([np.ones((len(y), int(intercept))), columns])
    weights = np.ones(len(y)) if weights is None else weights
    return [peer(A, y, weights, intercept) for peer in PEERS.values()]


def _print_header(*cells):
    _print_row(*cells)
    _print_row(*["---"] * len(cells))


def _print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
