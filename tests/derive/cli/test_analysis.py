"""`derive.analyze` gives Python the outputs of `lsq fit`."""

import json
from pathlib import Path

import astropy.units as u
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from derive.fitting.analysis import analyze
from derive.fitting.table_fits import format_group_label
from numeric import InputError

pytestmark = pytest.mark.usefixtures("sample_directory")

RATE = "rate = vmax conc / (K + conc)"


def test_outputs_match_command(lsq):
    analysis = analyze(RATE, "assay.csv", sigma="sd", test_size=2, correlation=True)
    flags = ["assay.csv", RATE, "--sigma", "sd", "--test-size", "2", "--corr"]
    assert lsq(*flags).out == f"{analysis}\n"
    assert lsq(*flags, "--latex").out == analysis.latex()
    assert json.loads(lsq(*flags, "--json").out) == analysis.to_dict()
    assert lsq(*flags, "--predict", "new.csv").out == analysis.predict("new.csv").to_csv()
    assert analysis.fit["K"] == analysis.to_dict()["params"]["K"]
    assert "Derivation of the estimator" in analysis.html()


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("options", [{"by": "g"}, {"test_size": 3, "weights": "w"}])
def test_table_in_memory_matches_its_file(container, options):
    x = np.arange(16.0)
    y = np.where(x == 5, np.nan, 2 * x + np.cos(x))
    data = {"g": ["a", "b"] * 8, "k": list("uuvv") * 4, "x": x, "y": y, "w": 1 + x % 3}
    new = {"x": [0.5, None], "k": ["v", "u"], "w": [2.0, 1.0]}
    pl.DataFrame(data).write_csv("data.csv")
    pl.DataFrame(new).write_csv("new.csv")
    actual, expected = (analyze("y ~ x + k", d, **options) for d in (container(data), "data.csv"))
    assert actual.to_dict() | {"notes": 0} == expected.to_dict() | {"notes": 0}
    assert actual.predict(container(new)).to_csv() == expected.predict("new.csv").to_csv()
    assert "Left out row 5 (counting from 0)" in str(actual)
    if container is dict:
        assert '<th scope="row">row 5 (counting from 0)</th><td>missing</td>' in actual.html()


def test_prediction_takes_arrays_and_scalars():
    analysis = analyze(RATE, "enzymes.csv", by="enzyme", sigma="sd")
    (label, fit), _ = analysis.fits.items()
    columns = analysis.predict({"conc": [1, 2], "enzyme": label, "sd": 0.5}).columns
    assert columns["enzyme"].tolist() == [label] * 2
    assert columns["prediction_upper"] == pytest.approx(
        fit.band([1, 2], "prediction", sigma=0.5)[1]
    )
    assert analysis.predict([1, 2]).columns["predicted"][:2] == pytest.approx(fit.predict([1, 2]))
    with pytest.raises(InputError, match="conc has 2 rows but sd has 3"):
        analysis.predict({"conc": [1, 2], "sd": [1, 1, 1]})


def test_unused_columns_are_echoed_without_loss():
    new = pd.DataFrame({"conc": [1.0], "id": [2**60 + 1], "ok": [True], "day": ["2024-01-31"]})
    new["lag"] = pd.to_timedelta([90], "s")
    (point,) = analyze(RATE, "assay.csv").predict(new).to_records()
    expected = [1.0, str(2**60 + 1), "True", "2024-01-31", "0:01:30"]
    assert [point[name] for name in new] == expected


def test_sigma_array_follows_the_split_and_gives_no_prediction_interval():
    x = np.arange(1.0, 11)
    data = {"x": x * u.s, "y": x + np.sin(x), "s": x / 10}
    actual, expected = (analyze("y ~ x", data, sigma=s, test_size=3) for s in (x / 10, "s"))
    assert actual.fit.params == pytest.approx(expected.fit.params, rel=1e-12)
    predictions = actual.predict(data)
    assert "prediction_lower" not in predictions.columns
    assert "Pass sigma as a column's name" in predictions.notes[0]


def test_held_out_dates_are_plotted_from_the_table_origin():
    days = np.arange(10)
    data = {"day": np.datetime64("2024-01-01") + days.astype("m8[D]"), "y": 2 * days + np.cos(days)}
    lines = analyze("y ~ day", data, test_size=4).plot().axes[0].lines
    assert sorted(np.concatenate([line.get_xdata() for line in lines[:2]])) == days.tolist()


def test_level_absent_from_a_group_is_not_predicted():
    data = {"g": list("aaaabbbb"), "k": list("uuvvuuww"), "y": np.arange(8.0) ** 2}
    with pytest.raises(InputError, match=r"no row in which k is 'w'.* one of u, v,"):
        analyze("y ~ k", data, by="g").predict({"g": ["a"], "k": ["w"]})


def test_data_of_another_type_is_rejected():
    with pytest.raises(InputError, match="got list"):
        analyze(RATE, [1, 2])


@pytest.mark.parametrize(("model", "is_centred"), [("y ~ x", True), ("y ~ 0 + x", False)])
def test_record_states_whether_r2_is_centred(model, is_centred):
    record = analyze(model, "groups.csv").to_dict()
    assert record["r2_is_centred"] is is_centred
    assert any("uncentred" in note for note in record["notes"]) is not is_centred


@pytest.mark.parametrize("flags", [["--by", "a,b"], ["--by", "a", "--by", "b"]])
def test_groups_by_several_columns(lsq, flags):
    slopes = {("u", 1): 1, ("u", 2): 2, ("v", 1): 3}
    rows = [f"{a},{b},{x},{slope * x}" for (a, b), slope in slopes.items() for x in (1, 2, 4)]
    Path("data.csv").write_text("\n".join(["a,b,x,y", *rows]))
    for points, expected in {
        "x\n10\n": [("u", 1, 10), ("u", 2, 20), ("v", 1, 30)],
        "a,b,x\nv,1,10\nv,2,10\n": [("v", 1, 30), ("v", 2, None)],
    }.items():
        Path("new.csv").write_text(points)
        record = json.loads(lsq("data.csv", "y ~ x", *flags, "--predict=new.csv", "--json").out)
        assert (record["by"], list(record["groups"])) == (["a", "b"], ["u, 1", "u, 2", "v, 1"])
        actual = [(p["a"], float(p["b"]), p["predicted"]) for p in record["predictions"]]
        assert actual == [pytest.approx(row) for row in expected]


def test_group_labels_do_not_collide():
    assert format_group_label(("a, b", "c")) != format_group_label(("a", "b, c"))


def test_numeric_labels_are_compared_as_written():
    analysis = analyze("y ~ x", "batches.csv", by="batch")
    assert {"1.1", "1.10"} <= set(analysis.fits)
    Path("new.csv").write_text("batch,x\n1.10,0\n1.1,0\n")
    expected = [analysis.fits[label]["intercept"] for label in ("1.10", "1.1")]
    assert analysis.predict("new.csv").columns["predicted"] == pytest.approx(expected)
    for source in (analysis, analyze("y ~ x + C(batch)", "batches.csv")):
        assert source.predict("new.csv").columns["batch"].tolist() == ["1.10", "1.1"]


def test_prediction_interval_evaluates_sigma_expression():
    Path("new.csv").write_text("conc\n2\n")
    analysis = analyze(RATE, "assay.csv", sigma="0.1 + conc/20")
    assert "Sigma: 0.1 + conc/20" in analysis.notes
    (point,) = analysis.predict("new.csv").to_records()
    curve, total = (point[f"{k}_upper"] - point["predicted"] for k in ("confidence", "prediction"))
    assert total == pytest.approx(np.hypot(curve, 1.959964 * 0.2))


def test_every_format_shows_equivalent_solution():
    t = np.array([0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 16, 24])
    c = 100 * 1.5 / (10 * 1.4) * (np.exp(-0.1 * t) - np.exp(-1.5 * t)) + 0.01 * np.cos(7 * t)
    np.savetxt("pk.csv", np.column_stack([t, c]), delimiter=",", header="t,c", comments="")
    model = "c = (d ka / (V (ka - ke))) (exp(-ke t) - exp(-ka t))"
    analysis = analyze(model, "pk.csv", fixed={"d": 100})
    record = analysis.to_dict()
    volumes = sorted(item["params"]["V"] for item in [record, *record["alternatives"]])
    assert volumes == pytest.approx([10 / 15, 10], rel=0.02)
    for text in (str(analysis), analysis.latex(), analysis.html(), " ".join(record["notes"])):
        assert "Another solution gives the same curve" in text
