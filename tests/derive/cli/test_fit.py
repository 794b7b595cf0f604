"""`lsq fit`: its options, and the numbers that it prints."""

import csv
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from rich.cells import cell_len

ROOT = Path(__file__).parents[3]
SHIPS = {"intercept": -8.6450715, "length": 0.1612340375}
LINE, RATE = "width ~ length", "rate = vmax conc / (K + conc)"


def fit_json(lsq, *arguments):
    return json.loads(lsq(*arguments, "--json").out, parse_constant=pytest.fail)


def parse_csv(text):
    import pandas as pd

    return pd.read_csv(io.StringIO(text), keep_default_na=False, na_values=[""])


@pytest.mark.parametrize(
    "name",
    ["clean.csv", "excel_german.csv", "logger.txt", "savetxt.dat", "report.csv", "totals.csv"],
)
def test_messy_file_gives_same_fit_as_clean_file(lsq, name):
    result = fit_json(lsq, name, LINE)
    assert list(result["params"].values()) == pytest.approx(list(SHIPS.values()), rel=1e-8)
    assert (result["n"], result["dof"]) == (10, 8)
    assert {"stderr", "rss", "r2"} < result.keys()


def test_summary_describes_file_layout(lsq):
    text = lsq("gaps.csv", LINE, "--corr", "--test-size", "0.3").out
    for message in ["separated by commas", "Left out lines", "Test R² = ", "Correlations", "Σ"]:
        assert message in text
    assert max(map(cell_len, text.splitlines())) <= 80


def test_missing_values_do_not_change_test_split(lsq):
    clean, gaps = (
        fit_json(lsq, name, LINE, "--test-size", "3") for name in ["clean.csv", "gaps.csv"]
    )
    assert (gaps["params"], gaps["test_r2"]) == (clean["params"], clean["test_r2"])
    assert len(gaps["rows_left_out"]) == 3


def test_holdout_score_uses_transformed_response(lsq):
    x, y = np.loadtxt("clean.csv", delimiter=",", skiprows=1, unpack=True)
    test, train = np.split(np.random.RandomState(7).permutation(10), [4])
    errors = np.log(y[test]) - np.polyval(np.polyfit(x[train], np.log(y[train]), 1), x[test])
    result = fit_json(lsq, "clean.csv", "log(width) ~ length", "--test-size", "0.4", "--seed", "7")
    assert result["test_r2"] == pytest.approx(1 - np.mean(errors**2) / np.log(y[test]).var())


def test_reading_flags_and_standard_input(lsq, monkeypatch):
    data = "note\nx:y\n1:2,5\n2:4,5\n3:6,5\n".encode("utf-16")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    options = ["--encoding", "utf-16", "--sep", ":", "--decimal", ",", "--header", "2"]
    assert fit_json(lsq, "-", "y ~ x", *options)["params"] == pytest.approx(
        {"intercept": 0.5, "x": 2}
    )
    result = fit_json(
        lsq, "rows_gbk.csv", "宽度 ~ 长度", "--encoding", "gbk", "--transpose", "--corr"
    )
    assert result["params"]["长度"] == pytest.approx(SHIPS["length"])
    assert result["correlation"]["长度"]["宽度"] ** 2 == pytest.approx(result["r2"])


def test_fitting_flags(lsq):
    known, weighted = (fit_json(lsq, "assay.csv", RATE, o, "sd") for o in ("--sigma", "--weights"))
    assert known["chi2"] == known["rss"] != weighted["rss"]
    fixed = fit_json(lsq, "assay.csv", RATE, "--fix", "K=2", "--start", "vmax=10")
    assert (fixed["params"]["K"], fixed["fixed"], fixed["dof"]) == (2, ["K"], 10)
    bounded = fit_json(lsq, "assay.csv", RATE, "--bound", "K=0:,vmax=:11")
    assert (bounded["params"]["vmax"], bounded["at_bound"]) == (11, ["vmax"])
    x, y = np.loadtxt("clean.csv", delimiter=",", skiprows=1, unpack=True)
    x -= x.mean()
    ridge = fit_json(lsq, "clean.csv", LINE, "--lam", "500")
    assert ridge["params"]["length"] == pytest.approx(x @ y / (x @ x + 500))
    assert fit_json(lsq, "clean.csv", LINE, "--lam", "auto")["lam"] > 0


def test_json_encodes_nan_as_null(lsq):
    Path("two.csv").write_text("x,y\n1,2\n3,7\n")
    assert fit_json(lsq, "two.csv", "y ~ x")["stderr"] == {"intercept": None, "x": None}


def test_failed_group_does_not_affect_other_groups(lsq):
    result = fit_json(lsq, "groups.csv", "y ~ x", "--by", "g")
    assert (list(result["groups"]), list(result["failed"])) == (["a", "c"], ["b"])
    assert result["groups"]["a"]["params"]["x"] == pytest.approx(2.05)
    assert result["rows_left_out"] == [7, 10]
    text = lsq("groups.csv", "y ~ x", "--by", "g", "--test-size", "1").out
    assert "Not fitted, g = b" in text
    assert "Left out lines 9 and 12" in text


def test_latex_is_only_text_on_stdout(lsq):
    out, err = lsq("totals.csv", LINE, "--latex")
    assert out.startswith("\\[\n\\text{width} = -8.64507 + 0.161234\\,\\text{length}")
    assert "line 12" in err


def test_predictions_match_statsmodels(lsq):
    import statsmodels.api as sm

    Path("new.csv").write_text("Length,=name\n150,=1+1\n,b\n250,-3\n100,c\n120,d\n")
    out, err = lsq("clean.csv", LINE, "--predict", "new.csv")
    x, y = np.loadtxt("clean.csv", delimiter=",", skiprows=1, unpack=True)
    reference = sm.OLS(y, sm.add_constant(x)).fit().get_prediction([[1, 150], [1, 250]])
    result = parse_csv(out)
    expected = reference.summary_frame().drop(columns="mean_se")
    np.testing.assert_allclose(result.iloc[[0, 2], 2:], expected, rtol=1e-12)
    assert result["'=name"].tolist()[:3] == ["'=1+1", "b", "-3"]
    assert np.isnan(result["predicted"][1])
    assert "no prediction for line 3" in err


def test_predictions_preserve_input_columns(lsq):
    Path("new.csv").write_text(
        "id,sex,day,n,n,length\n007,male,01/02/2024,1,2,150\n12345678901234567890,Male,,3,4,200\n"
    )
    rows = csv.reader(io.StringIO(lsq("clean.csv", LINE, "--predict", "new.csv").out))
    assert [row[:6] for row in rows] == [
        ["id", "sex", "day", "n_1", "n_2", "length"],
        ["007", "male", "01/02/2024", "1", "2", "150"],
        ["12345678901234567890", "Male", "", "3", "4", "200"],
    ]


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ("x (ft),day\n1,2024-03-01\n", "new.csv: x is in 'ft' in the new points, but in 'm'"),
        ("x,day\n1,45352\n", "new.csv: 'day' holds no dates in the new points"),
        ("x,day\ninf,2024-03-01\n", "x is inf on line 2"),
        ("x,day,sd\n1,2024-03-01,0\n", "sd is 0 on line 2"),
    ],
)
def test_invalid_prediction_points_are_rejected(lsq, points, message):
    body = "".join(f"{k * k},2024-01-0{k},{k % 3},1\n" for k in range(1, 7))
    Path("run.csv").write_text("x (m),day,y,sd\n" + body)
    Path("new.csv").write_text(points)
    assert message in lsq("run.csv", "y ~ x + day", "--sigma=sd", "--predict=new.csv", status=2).err


def test_prediction_interval_requires_sigma_column(lsq):
    options = ["assay.csv", RATE, "--sigma", "sd", "--predict", "new.csv"]
    first = fit_json(lsq, *options)["predictions"][0]
    curve, point = (first[f"{k}_upper"] - first["predicted"] for k in ("confidence", "prediction"))
    assert point == pytest.approx(np.hypot(curve, 1.959964 * first["sd"]))
    Path("new.csv").write_text("conc\n1\n")
    out, err = lsq(*options)
    assert "prediction_upper" not in out
    assert "Add that column" in " ".join(err.split())


@pytest.mark.parametrize("points", ["x\n0\n", "g,x\na,0\nc,0\n"])
def test_predictions_by_group(lsq, points):
    Path("new.csv").write_text(points)
    lsq("groups.csv", "y ~ x", "--by", "g", "--predict", "new.csv", "-o", "out.csv")
    result = parse_csv(Path("out.csv").read_text())
    assert dict(zip(result["g"], result["predicted"], strict=True)) == pytest.approx(
        {"a": -1, "c": 11.05}
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["clean.csv", "width ~ lenght"], "Did you mean length?"),
        (["clean.csv", LINE, "--by", "widht"], "Did you mean width?"),
        (["text_cell.csv", LINE], "line 8"),
        (["rows_gbk.csv", LINE], "--encoding"),
        (["absent.csv", LINE], "absent.csv"),
        ([".", LINE], "is a directory"),
        (["clean.csv", LINE, "--header", "top"], "'header' must be a line number"),
        (["clean.csv", LINE, "--lam", "much"], "--lam takes a number"),
        (["clean.csv", LINE, "--seed", "1"], "--seed requires --test-size"),
        (["clean.csv", LINE, "--test-size", "1.5"], "between 0 and 1"),
        (["clean.csv", LINE, "--test-size", "30"], "A test size of 30 holds out 30 of 10"),
        (["assay.csv", RATE, "--start", "1"], "--start k=1"),
        (["assay.csv", RATE, "--fix", "K=1,5"], "got '1,5'"),
        (["assay.csv", RATE, "--fix", "K=1", "--fix", "K=2"], "twice"),
        (["assay.csv", RATE, "--bound", "K=0"], "LOWER:UPPER"),
        (["clean.csv", LINE, "--predict", "out.csv"], "--predict clean.csv -o out.csv"),
        (["clean.csv", LINE, "--plot", "fit.doc"], ".png"),
        (["clean.csv", LINE, "--report", "fit.pdf"], ".html"),
        (["clean.csv", LINE, "--plot", "a.png", "--report", "no/a.html"], "existing directory"),
        (["clean.csv", LINE, "--plot", "a.png", "-o", "./a.png"], "one file"),
        (["clean.csv", LINE, "-o", "./clean.csv"], "is an input"),
        (["assay.csv", RATE, "--predict", "new.csv", "-o", "new.csv"], "is an input"),
        (["text_cell.csv", LINE, "-o", "gaps.csv", "--plot", "a.png"], "line 8"),
    ],
)
def test_error_names_cause_and_writes_no_file(lsq, arguments, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    out, err = lsq(*arguments, status=2)
    assert message in " ".join(err.split())
    assert not out
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_linear_fit_imports_no_unused_library():
    script = (
        "import sys, scipy.special; preloaded = set(sys.modules); from derive.cli import main;"
        f"assert main(['fit', sys.argv[1], {LINE!r}, '--predict', sys.argv[1]]) == 0;"
        "slow = {'sympy', 'pandas', 'matplotlib', 'scipy.linalg', 'pyarrow.compute'};"
        "sys.exit(', '.join(slow & set(sys.modules) - preloaded) or 0)"
    )
    process = subprocess.run(
        [sys.executable, "-c", script, ROOT / "tests/messy/clean.csv"], capture_output=True
    )
    assert process.returncode == 0, process.stderr[-200:]


@pytest.mark.parametrize(
    ("name", "model", "n", "params"),
    [
        ("penguins", "body_mass_g ~ flipper_length_mm", 342, [-5780.831358, 49.68556641]),
        (
            "stackloss",
            "STACKLOSS ~ .",
            21,
            [-39.91967442, 0.7156402005, 1.295286124, -0.1521225191],
        ),
    ],
)
def test_reference_tables(lsq, shared_data, name, model, n, params):
    result = fit_json(lsq, str(shared_data / "tables" / f"{name}.csv"), model)
    assert (result["n"], list(result["params"].values())) == (n, pytest.approx(params, rel=1e-9))


def test_only_iso_dates_are_parsed_as_dates(lsq, shared_data):
    path = shared_data / "tables" / "co2.csv"
    assert "as numbers, not as dates" in " ".join(lsq(str(path), "co2 ~ date").out.split())
    head, *rows = path.read_text().splitlines()
    Path("co2.csv").write_text("\n".join([head, *(f"{r[:4]}-{r[4:6]}-{r[6:]}" for r in rows)]))
    result = fit_json(lsq, "co2.csv", "co2 ~ date")
    assert list(result["params"].values()) == pytest.approx([310.2080183, 0.003676783003], rel=1e-9)
    assert (result["n"], result["units"]) == (2225, {"date": "days since 1958-03-29"})


def test_boston_reference_split(lsq, shared_data):
    head, *rows = (shared_data / "tables" / "boston.csv").read_text().splitlines()
    Path("boston.csv").write_text("\n".join([head, *(r for r in rows if not r.endswith(",50"))]))
    result = fit_json(lsq, "boston.csv", "MEDV ~ .", "--test-size", "0.3", "--seed", "42")
    assert result["params"]["intercept"] == pytest.approx(37.55993342610523, rel=1e-10)
    assert result["test_r2"] == pytest.approx(0.753844682585, rel=1e-11)
