"""From a file to a result: `lsq fit` as a whole process, the table reader, and plots."""

import compileall
import io
import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from matplotlib.figure import Figure

import derive
import numeric
from tests.benchmarks.harness import Process, compare_timings

LSQ = Path(sys.executable).with_name("lsq")
MODEL = "y ~ a + b + c"

# The narrowest imports that suffice, which are much faster than statsmodels.api.
STATSMODELS = """
import json, sys
import pandas as pd
from statsmodels.regression.linear_model import OLS
table = pd.{read}
X = table[["a", "b", "c"]]
X.insert(0, "intercept", 1.0)
fit = OLS(table["y"], X, missing="drop").fit()
print(json.dumps({{"params": fit.params.to_dict(), "stderr": fit.bse.to_dict(), "r2": fit.rsquared,
                  "p": fit.pvalues.to_dict(), "limits": fit.conf_int().values.tolist()}}))
"""
LMFIT = """
import json, sys
import pandas as pd
from lmfit import Model
table = pd.read_csv(sys.argv[1])
fit = Model(lambda a, v, K: v * a / (K + a)).fit(table["rate"], a=table["a"], v=10, K=1)
print(json.dumps({"params": fit.best_values}))
"""


def generate_measurements(rows):
    rng = np.random.default_rng(rows)
    a, b, c = rng.uniform(0.1, 20, (3, rows))
    y, rate = 3 + 2 * a - b + 0.5 * c, 12 * a / (1.8 + a)
    noisy = {"y": y + rng.normal(size=rows), "rate": rate + rng.normal(size=rows) / 5}
    return pl.DataFrame({k: v.round(5) for k, v in {"a": a, "b": b, "c": c, **noisy}.items()})


def has_equal_params(actual, expected):
    actual, expected = (json.loads(text)["params"] for text in (actual, expected))
    return all(np.isclose(actual[name], expected[name], rtol=1e-5) for name in expected)


def benchmark_command(workload, path, read="read_csv(sys.argv[1])", **row):
    actual = Process(LSQ, "fit", path, MODEL, "--json")
    peer = Process(sys.executable, "-c", STATSMODELS.format(read=read), path)
    return compare_timings(
        f"`lsq fit`, {workload}",
        actual,
        {"pandas, statsmodels": peer},
        agree=has_equal_params,
        **row,
    )


def benchmark_commands(directory):
    measured = {}
    for rows in (200, 200_000, 2_000_000):
        generate_measurements(rows).write_csv(path := directory / f"{rows}.csv")
        measured[rows] = benchmark_command(
            f"{rows:,} rows", path, target=2, tenth=measured.get(rows // 10)
        )
    labelled = generate_measurements(1_000_000).with_columns(
        site=pl.format("site {}", pl.int_range(pl.len()) % 7),
        day=pl.date(2024, 1, pl.int_range(pl.len()) % 28 + 1),
        b=pl.when(pl.col("b") > 0.3).then("b"),
    )
    labelled.write_csv(path := directory / "german.csv", separator=";", decimal_comma=True)
    read = "read_csv(sys.argv[1], sep=';', decimal=',')"
    benchmark_command("1,000,000 rows with labels, dates, gaps and decimal commas", path, read)
    generate_measurements(20_000).to_pandas().to_excel(path := directory / "book.xlsx", index=False)
    benchmark_command(
        "a workbook of 20,000 rows", path, "read_excel(sys.argv[1], engine='calamine')"
    )
    for rows in (200, 2_000_000):
        path = directory / f"{rows}.csv"
        compare_timings(
            f"`lsq fit`, a curve with no start, {rows:,} rows",
            Process(LSQ, "fit", path, "rate = v a / (K + a)", "--json"),
            {"pandas, lmfit": Process(sys.executable, "-c", LMFIT, path)},
            agree=has_equal_params,
        )


def benchmark_reading(directory):
    for rows in (200, 2_000_000):
        path = directory / f"{rows}.csv"
        compare_timings(
            f"`read_table`, {rows:,} rows",
            partial(numeric.read_table, path),
            {"pandas": partial(pd.read_csv, path)},
            agree=lambda actual, expected: np.allclose(actual["y"], expected["y"], rtol=1e-14),
        )


def benchmark_plotting():
    table = generate_measurements(1_000_000)
    x, y = table["a"].to_numpy(), table["y"].to_numpy()
    fit = numeric.fit_simple(x, y)

    def render_png(figure):
        figure.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()

    def plot_with_matplotlib():
        figure = Figure(figsize=(6.4, 5.2), dpi=150, layout="constrained")
        main, below = figure.subplots(2, sharex=True, height_ratios=[3, 1])
        main.plot(x, y, ".", [0, 20], fit.predict([0, 20]))
        below.plot(x, fit.residuals, ".")
        return render_png(figure)

    compare_timings(
        "`plot()` to PNG, 1,000,000 points",
        lambda: render_png(fit.plot()),
        {"Matplotlib": plot_with_matplotlib},
        agree=lambda actual, expected: actual[:24] == expected[:24],  # PNGs of one size
    )


def run_benchmarks():
    for package in (derive, numeric):  # as an installer does, and has done for the peers
        compileall.compile_dir(Path(package.__file__).parent, quiet=2)
    with tempfile.TemporaryDirectory() as directory:
        benchmark_commands(Path(directory))
        benchmark_reading(Path(directory))
    benchmark_plotting()
