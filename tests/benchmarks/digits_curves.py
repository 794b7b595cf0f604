"""Correct digits on NIST's nonlinear sets, and how often the search finds the best fit.

The nine sets that ../shared/data lacks are simulated from their published forms, and marked so.
"""

import sys
import time
import warnings

import numpy as np
from scipy.optimize import curve_fit

import derive
import numeric
from tests.derive.fitting.laboratory import MODEL_NAMES, simulate_experiment
from tests.numeric.optimize.nist import NAMES, SIMULATED, count_digits, load_reference


def measure_digits(run, certified):
    """In the parameters and in their standard errors. None stands for an error."""
    try:
        fit = run()
    except numeric.FitError:
        return None, None
    return count_digits(fit.params, certified.values), count_digits(fit.stderr, certified.errors)


def measure_peer_digits(certified, start):
    f, x, y = certified.create_function_arguments()
    with warnings.catch_warnings(action="ignore"):
        try:
            return count_digits(curve_fit(f, x, y, start)[0], certified.values)
        except RuntimeError:
            return None


def format_digits(values):
    return " / ".join("raises" if value is None else f"{value:.1f}" for value in values)


def create_nist_row(name):
    certified = load_reference(name)
    model, data, starts = certified.model, certified.data, certified.starts
    text = [
        measure_digits(lambda k=k: derive.fit(model, data, start=certified.get_start(k)), certified)
        for k in range(2)
    ]
    plain = [
        measure_digits(
            lambda start=start: numeric.fit_curve(*certified.create_function_arguments(), start),
            certified,
        )
        for start in starts
    ]
    start_time = time.process_time()
    searched = derive.fit(model, data)
    seconds = time.process_time() - start_time
    return [
        name + " (simulated)" * (name in SIMULATED),
        *map(format_digits, zip(*text, strict=True)),
        format_digits([count_digits(searched.params, certified.values)]),
        f"{seconds:.2f}",
        format_digits(params for params, _ in plain),
        format_digits(measure_peer_digits(certified, start) for start in starts),
        format_digits([measure_peer_digits(certified, np.ones(len(certified.values)))]),
    ]


def create_search_row(name, seeds, all_outcomes):
    outcomes, seconds, note_count = [], [], 0
    for seed in range(seeds):
        experiment = simulate_experiment(name, seed)
        start_time = time.process_time()
        try:
            fit = derive.fit(experiment.model, experiment.data)
            outcomes.append(fit.rss <= experiment.rss * (1 + 1e-9))
            note_count += bool(fit.labels.notes)
        except numeric.FitError:
            outcomes.append(None)
        seconds.append(time.process_time() - start_time)
    all_outcomes += outcomes
    counts = [str(outcomes.count(outcome)) for outcome in (True, False, None)]
    return [name, *counts, str(note_count), f"{np.median(seconds):.2f}", f"{max(seconds):.2f}"]


def print_table(headings, rows):
    print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)
    print()


def main(seeds=10):
    headings = ["Set", "`derive.fit`, start 1 / 2", "Its standard errors", "No start", "Seconds"]
    headings += ["`fit_curve`, start 1 / 2", "`curve_fit`, start 1 / 2", "`curve_fit`, no start"]
    print_table(headings, map(create_nist_row, NAMES))
    headings = ["Simulated model, no start", "As good as the true parameters", "Worse", "Raises"]
    headings += ["With a note", "Median seconds", "Longest"]
    outcomes = []
    print_table(headings, (create_search_row(name, seeds, outcomes) for name in MODEL_NAMES))
    print(
        f"{outcomes.count(True)} of {len(outcomes)} fits of {len(MODEL_NAMES)} model forms are as "
        "good as the true parameters."
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
