"""`sigma` and `weights` as expressions and by column, and the checks of units."""

from pathlib import Path

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import derive
import numeric

SAVED = Path(__file__).parents[2] / "saved"
COUNTS, DEGREES = SAVED / "counts.csv", SAVED / "degrees.csv"
X = np.arange(1.0, 9)
Y = np.array([2.1, 3.9, 6.3, 7.8, 10.4, 11.7, 14.2, 16.1])
S = np.linspace(0.1, 0.45, 8)
DATA = {"x": X, "y": Y, "s": S, "z": np.sqrt(X) + 1, "sz": S[::-1] / 9}
DEGREES_X = np.arange(0.0, 360, 15)


def assert_same_fit(fit, expected):
    assert_allclose(fit.params, expected.params, rtol=1e-10)
    assert_allclose(fit.stderr, expected.stderr, rtol=1e-10)


def get_remedies(model, data, **options):
    with pytest.raises(numeric.InputError) as error:
        derive.fit(model, data, **options)
    return [remedy.options for remedy in error.value.remedies]


def get_suggested_model(model, data, **options):
    with pytest.raises(derive.ProblemError, match="use radians") as error:
        derive.fit(model, data, **options)
    return str(error.value).splitlines()[-1].strip()


def write_table(directory, header, *columns):
    path = directory / "table.csv"
    np.savetxt(path, np.transpose(columns), "%.17g", ",", header=header, comments="")
    return path


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"sigma": "0.05 y"}, {"sigma": 0.05 * Y}),
        ({"sigma": "sqrt(s^2 + 0.01)"}, {"sigma": np.hypot(S, 0.1)}),
        ({"sigma": "0.2"}, {"sigma": 0.2}),
        ({"sigma": 0.2}, {"sigma": 0.2}),
        ({"sigma": {"y": "s"}}, {"sigma": S}),
        ({"sigma": {"y": S}}, {"sigma": S}),
        ({"weights": "1/y^2"}, {"weights": Y**-2}),
        ({"weights": "x - 1"}, {"weights": X - 1}),
    ],
)
def test_noise_expression_matches_its_values(options, expected):
    assert_same_fit(derive.fit("y ~ x", DATA, **options), numeric.fit_simple(X, Y, **expected))


def test_column_name_takes_precedence_over_expression():
    fit = derive.fit("y ~ x", DATA | {"1/y": S}, weights="1/y")
    assert_same_fit(fit, numeric.fit_simple(X, Y, weights=S))


@pytest.mark.parametrize(
    ("left", "sigma", "response", "expected"),
    [
        ("log(y)", {"y": "s"}, np.log(Y), S / Y),
        ("log(y)", {"ln( y )": "s"}, np.log(Y), S),
        ("1/y", {"y": "0.1 y"}, 1 / Y, 0.1 / Y),
        ("sqrt(y)", {"y": 0.3}, np.sqrt(Y), 0.15 / np.sqrt(Y)),
        ("x/y", {"y": "s"}, X / Y, X * S / Y**2),
        ("y z", {"y": "s", "z": "sz"}, Y * DATA["z"], np.hypot(S * DATA["z"], DATA["sz"] * Y)),
        ("y - z", "s", Y - DATA["z"], S),
    ],
)
def test_sigma_is_propagated_through_the_left_side(left, sigma, response, expected):
    fit = derive.fit(f"{left} = a + b x", DATA, sigma=sigma)
    assert_same_fit(fit, numeric.fit_simple(X, response, sigma=expected))


def test_sigma_at_new_points_is_on_the_fitted_scale():
    fit = derive.fit("log(y) = a + b x^c", DATA, sigma={"y": "s"})
    assert set(fit.model.noise_columns) == {"s", "y"}
    assert_allclose(fit.model.evaluate_noise(DATA), S / Y)
    assert_allclose(fit.band(DATA, "prediction"), fit.band(X, "prediction", sigma=S / Y))


def test_bare_sigma_with_transformed_left_side_offers_both_readings():
    model, table = "log(N) = a - k t", numeric.read_table(COUNTS)
    remedies = get_remedies(model, table, sigma="sN")
    assert remedies == [{"sigma": {"N": "sN"}}, {"sigma": {"log(N)": "sN"}}]
    propagated, direct = (derive.fit(model, table, **options) for options in remedies)
    assert propagated["k"] == pytest.approx(0.05074, abs=5e-6)
    assert propagated.stderr[1] == pytest.approx(0.00056, abs=5e-6)
    assert_same_fit(direct, numeric.fit_simple(-table["t"], np.log(table["N"]), sigma=table["sN"]))
    with pytest.raises(numeric.InputError, match=r"log\(N\)"):
        propagated.inverse(2000, sigma=0.02)


def test_scale_remedies_include_the_unit_conversion(tmp_path):
    path = write_table(tmp_path, "x,y (V),s (%)", X, Y, S)
    for options in get_remedies("log(y) ~ x", path, sigma="s"):
        expected = numeric.fit_simple(X, np.log(Y), sigma=S / 100)
        assert_same_fit(derive.fit("log(y) ~ x", path, **options), expected)


def test_sigma_in_millivolts_is_refused():
    path = SAVED / "sigma_in_millivolts.csv"
    (options,) = get_remedies("U = R I", path, sigma="sU")
    assert options == {"sigma": "sU/1000"}
    assert derive.fit("U = R I", path, **options).stderr == pytest.approx([0.0027], abs=5e-5)


@pytest.mark.parametrize(
    ("unit", "sigma_unit", "factor"),
    [
        ("V", "mV", 1e-3),
        ("mV", "V", 1e3),
        ("V", "%", Y / 100),
        ("mg/L", "µg/mL", None),
        ("mg/L", "ng/mL", 1e-3),
        ("m^2", "mm²", 1e-6),
        ("min", "s", 1 / 60),
        ("km/h", "m/s", 3.6),
        ("%", "%", None),
        ("deg", "°", None),
        ("°C", "K", None),
        ("°C", "mK", 1e-3),
        ("°F", "°C", 1.8),
        ("nm", "Å", 0.1),
        ("kPa", "bar", 100),
        ("deg", "arcmin", 1 / 60),
        ("deg", "mrad", 0.18 / np.pi),
        ("rad", "°", np.pi / 180),
        ("mM", "µmol/L", 1e-3),
        ("1/s", "kHz", 1e3),
        ("V", "% of reading", Y / 100),
        ("V", "RSD %", Y / 100),
        ("%", "RSD %", Y / 100),
        ("V", "‰", Y / 1000),
    ],
)
@pytest.mark.parametrize("sigma", ["s", {"y": "s"}])
def test_unit_remedy_gives_the_converted_fit(tmp_path, unit, sigma_unit, factor, sigma):
    path = write_table(tmp_path, f"x,y ({unit}),s ({sigma_unit})", X, Y, S)
    (options,) = [{"sigma": sigma}] if factor is None else get_remedies("y ~ x", path, sigma=sigma)
    expected = numeric.fit_simple(X, Y, sigma=S if factor is None else S * factor)
    assert_same_fit(derive.fit("y ~ x", path, **options), expected)


@pytest.mark.parametrize(
    ("response", "sigma", "factors"),
    [
        ("U/V", "sU/mV", [1e-3]),
        ("U_V", "sU_mV", [1e-3]),
        ("U in V", "error of U in mV", [1e-3]),
        ("U [V]", "sU_mV", [1e-3]),
        ("T/°C", "sT/mK", [1e-3]),
        ("v/km/h", "sv/m/s", [3.6]),
        *(("y", name, [Y / 100]) for name in ("RSD%", "%RSD", "CV %", "s/%", "err_pct")),
        *(("y", name, [Y / 100, Y]) for name in ("RSD", "rel_err")),
        ("wt%", "RSD%", [Y / 100]),
        ("w (wt%)", "s (%)", [Y / 100, 1]),
    ],
)
def test_unit_in_a_name_is_checked(response, sigma, factors):
    data, model = {"x": X, response: Y, sigma: S}, f"`{response}` ~ x"
    for options, factor in zip(get_remedies(model, data, sigma=sigma), factors, strict=True):
        expected = numeric.fit_simple(X, Y, sigma=S * factor)
        assert_same_fit(derive.fit(model, data, **options), expected)


@pytest.mark.parametrize(
    ("response", "sigma"),
    [
        ("U/V", "sU/V"),
        ("U_V", "U_s"),
        ("y", "y_pm"),
        ("y", "sd (n=3)"),
        ("yield%", "sd%"),
        ("y (V)", "s"),
        ("y", "release_sd"),
        ("rel_intensity", "rel_intensity_sd"),
    ],
)
def test_name_without_a_conflicting_unit_is_accepted(response, sigma):
    fit = derive.fit(f"`{response}` ~ x", {"x": X, response: Y, sigma: S}, sigma=sigma)
    assert_same_fit(fit, numeric.fit_simple(X, Y, sigma=S))


@pytest.mark.parametrize(
    ("left", "header", "key"),
    [
        ("y", "x,y (V),s (mA)", "y"),
        ("y", "x,y (V),s (counts)", "y"),
        ("y", "x,y (V),s (% FS)", "y"),
        ("y", "x,y,s (mV)", "y"),
        ("log(y)", "x,y (V),s (mV)", "log(y)"),
    ],
)
def test_unknown_conversion_factor_is_not_guessed(tmp_path, left, header, key):
    path = write_table(tmp_path, header, X, Y, S)
    with pytest.raises(numeric.InputError, match=r"'FACTOR \* s'") as error:
        derive.fit(f"{left} ~ x", path, sigma={key: "s"})
    assert not error.value.remedies
    fit = derive.fit(f"{left} ~ x", path, sigma={key: "0.5 * s"})
    assert_same_fit(fit, numeric.fit_simple(X, Y if left == "y" else np.log(Y), sigma=S / 2))


@pytest.mark.parametrize(
    ("left", "unit", "response", "sigma", "remedy_count"),
    [
        ("log10(y)", "%", np.log10(Y), S / 100 / np.log(10), 2),
        ("1/y", "%", 1 / Y, S / 100 / Y, 2),
        ("log(y)", "mV", np.log(Y), S / 1000 / Y, 1),
    ],
)
def test_every_scale_remedy_is_correct(tmp_path, left, unit, response, sigma, remedy_count):
    path = write_table(tmp_path, f"x,y (V),s ({unit})", X, Y, S)
    remedies = get_remedies(f"{left} ~ x", path, sigma="s")
    assert len(remedies) == remedy_count
    for options in remedies:
        expected = numeric.fit_simple(X, response, sigma=sigma)
        assert_same_fit(derive.fit(f"{left} ~ x", path, **options), expected)


def test_temperatures_with_another_offset_are_not_predicted():
    fit = derive.fit("y ~ x", {"x": X * u.K, "y": Y})
    with pytest.raises(numeric.InputError, match="in 'deg_C' in the new points"):
        fit.predict(X * u.deg_C)


def test_units_of_quantities_are_checked():
    data = {"x": X * u.mA, "y": Y * u.V, "s": S * u.mV}
    (options,) = get_remedies("y ~ x", data, sigma="s")
    fit = derive.fit("y ~ x", data, **options)
    assert_same_fit(fit, numeric.fit_simple(X, Y, sigma=S / 1000))
    assert (fit.labels.units["x"], fit.labels.units["y"]) == ("mA", "V")
    assert_allclose(fit.predict(X * u.mA), fit.predict(X))
    with pytest.raises(numeric.InputError, match="in 'A' in the new points, but in 'mA'"):
        fit.predict(X * u.A)
    with pytest.raises(numeric.InputError, match="sigma is in 'mV', but y is in 'V'"):
        derive.fit("y ~ x", data, sigma=S * u.mV)


def test_dot_with_a_noise_expression_is_ambiguous():
    data = {"x": X, "y": Y, "s": S**2}
    assert derive.fit("y ~ .", data, sigma="s").names == ["intercept", "x"]
    with pytest.raises(numeric.InputError, match=r"Write '\. - s' .* or 's \+ \.'"):
        derive.fit("y ~ .", data, sigma="2 s")
    assert derive.fit("y ~ . - s", data, sigma="2 s").names == ["intercept", "x"]
    assert derive.fit("y ~ s + .", data, sigma="2 s").names == ["intercept", "s", "x"]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("y ~ x", {"sigma": {"x": "s", "y": "s"}}, "Errors in predictors are not supported"),
        ("y ~ x", {"sigma": {"z": "s"}}, "neither the left side, y, nor a column of it"),
        ("log(y) ~ x", {"sigma": {"y": "s", "log(y)": "s"}}, "more than once"),
        ("log(y) ~ x", {"sigma": {"y": "-s"}}, "sigma must be positive"),
        ("log(y) ~ x", {"sigma": S}, r"sigma=\{'y': sigma\} or sigma=\{'log\(y\)': sigma\}"),
        ("log(y) ~ x", {"sigma": 0.1}, r"sigma=\{'y': 0.1\}"),
        ("y ~ x", {"sigma": "sqrt(3 - x)"}, "undefined in row 3 .*, where x = 4"),
        ("y ~ x", {"sigma": "0.1 q"}, "no column 'q'"),
        ("y ~ x", {"sigma": "s +"}, "must name a column or be an expression"),
        ("y ~ x", {"weights": {"y": "s"}}, "weights must be"),
        ("y ~ x", {"sigma": {}}, "sigma must be"),
        ("y ~ x", {"sigma": S[:3]}, "8 rows but sigma has 3"),
    ],
)
def test_invalid_noise_is_rejected(model, options, message):
    with pytest.raises(numeric.InputError, match=message):
        derive.fit(model, DATA, **options)


def test_degrees_are_refused_with_the_converted_model():
    model = get_suggested_model("I = I0 cos(angle - a0)^2 + c", DEGREES)
    assert model == "I = I0 cos(angle pi/180 - a0)^2 + c"
    assert_allclose(derive.fit(model, DEGREES).params, [4.96279, 0.346848, 0.227664], atol=5e-6)


@pytest.mark.parametrize("unit", ["°", "deg", "Degrees"])
@pytest.mark.parametrize(
    ("model", "function"),
    [
        ("y ~ cos(2 q) + sin(q/2)", lambda q: 2 + 3 * np.cos(2 * q) + 4 * np.sin(q / 2)),
        ("y = a + b sin(q) + c q", lambda q: 2 + 3 * np.sin(q) + 4 * np.degrees(q)),
        (
            "y = a + b cos(3*q/2) + c sin(-q)^2",
            lambda q: 2 + 3 * np.cos(1.5 * q) + 4 * np.sin(q) ** 2,
        ),
        (
            "y - sin(q) = a + b q + c cos(q)",
            lambda q: np.sin(q) + 2 + 3 * DEGREES_X + 4 * np.cos(q),
        ),
    ],
)
def test_suggested_model_converts_each_use(tmp_path, unit, model, function):
    path = write_table(tmp_path, f"q ({unit}),y", DEGREES_X, function(np.radians(DEGREES_X)))
    assert_allclose(derive.fit(get_suggested_model(model, path), path).params, [2, 3, 4])


@pytest.mark.parametrize(
    "argument", ["pi q/180", "q/57.29578", "0.01745329 q", "2 pi q/360", "(q + 360) pi/180"]
)
def test_converted_angles_are_accepted(tmp_path, argument):
    path = write_table(tmp_path, "q (deg),y", DEGREES_X, 3 * np.sin(np.radians(DEGREES_X)))
    assert derive.fit(f"y = a sin({argument})", path)["a"] == pytest.approx(3)


def test_free_frequency_absorbs_the_unit_and_a_fixed_one_does_not():
    data = pd.DataFrame({"q (deg)": DEGREES_X, "y": 3 * np.sin(np.radians(2 * DEGREES_X))})
    model = "y = a sin(k `q (deg)`)"
    assert derive.fit(model, data)["k"] == pytest.approx(np.radians(2))
    converted = get_suggested_model(model, data, fixed={"k": 2})
    assert derive.fit(converted, data, fixed={"k": 2})["a"] == pytest.approx(3)


def test_inverse_function_is_not_equated_to_degrees():
    data = {"x": X / 10, "q": np.degrees(np.arcsin(X / 15)) * u.deg}
    model = get_suggested_model("q = asin(x/n)", data)
    assert derive.fit(model, data)["n"] == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("name", "half_turn"),
    [
        *((name, 180) for name in ("Angle/deg", "2Theta/°", "Angle°", "Angle °", "AngleDeg")),
        *((name, 180) for name in ("Winkel [Grad]", "Pos. [°2Th.]", "q in degrees", "degrees")),
        ("q (gon)", 200),
        ("q_arcmin", 10_800),
        ("q (mrad)", 1000 * np.pi),
        ("q/µrad", 1e6 * np.pi),
        ("q [mdeg]", 180_000),
        ("q (turns)", 0.5),
    ],
)
def test_every_angle_unit_is_converted(name, half_turn):
    radians = X / 10
    data = {name: radians * half_turn / np.pi, "y": 3 * np.sin(radians)}
    for model in (f"y = a sin(`{name}`)", f"`{name}` = asin(y/a)"):
        assert derive.fit(get_suggested_model(model, data), data)["a"] == pytest.approx(3)


@pytest.mark.parametrize("name", ["q/rad", "q (Radians)", "q_rev", "T/°C", "t/s", "dq/dt"])
def test_other_units_are_accepted_in_trigonometric_functions(name):
    assert derive.fit(f"y = a sin(`{name}`)", {name: X, "y": 3 * np.sin(X)})["a"] == pytest.approx(
        3
    )


def test_grad_shows_both_readings():
    with pytest.raises(derive.ProblemError, match=r"(?s)pi/200.*For degrees.*pi/180"):
        derive.fit("y = a sin(q_grad)", {"q_grad": X, "y": Y})
