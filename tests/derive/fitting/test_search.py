"""Fits with no start, or a poor one: the global minimum, the canonical equivalent, or an error."""

from pathlib import Path

import numpy as np
import pytest

import derive
import numeric
from numeric.optimize.multistart import SearchEvent, SearchNote
from numeric.optimize.sampling import has_residual_structure
from tests.derive.fitting.laboratory import MODEL_FAMILY, RANGE_FAMILY, simulate_experiment

X = np.linspace(0, 10, 101)
PEAK = "y = a exp(-(x - m)^2 / (2 s^2)) + c"
WAVE = "y = a sin(w x + phi)"
DECAYS = "y = a exp(-p x) + b exp(-q x)"


def add_noise(curve, x=X, deviation=0.01):
    return {"x": x, "y": curve + np.random.default_rng(0).normal(0, deviation, len(x))}


def get_search_events(fit):
    return [note.event for note in fit.labels.notes if isinstance(note, SearchNote)]


def evaluate_gaussian(x, m, s):
    return np.exp(-((x - m) ** 2) / (2 * s**2))


@pytest.mark.parametrize("name", [*MODEL_FAMILY, *RANGE_FAMILY])
def test_fit_is_as_good_as_the_true_parameters(name):
    for seed in range(1 if name in RANGE_FAMILY else 3):
        experiment = simulate_experiment(name, seed)
        assert derive.fit(experiment.model, experiment.data).rss <= experiment.rss


def test_search_is_deterministic_and_does_not_modify_the_data():
    experiment = simulate_experiment("two peaks", 0)
    for column in experiment.data.values():
        column.flags.writeable = False
    first, second = (
        derive.fit(experiment.model, experiment.data).params.tolist() for _ in range(2)
    )
    assert first == second


def test_a_narrow_peak_among_many_rows():
    x = np.linspace(0, 10, 200_000)
    fit = derive.fit(PEAK, add_noise(evaluate_gaussian(x, 7.3, 0.004), x, 0.05))
    np.testing.assert_allclose(fit.params, [1, 7.3, 0.004, 0], rtol=0.02, atol=1e-3)


def test_start_that_fails_is_replaced_with_a_note():
    data = add_noise(3 * evaluate_gaussian(X, 6, 0.3))
    fit = derive.fit(PEAK, data, start={"a": 1, "m": -500, "s": 1, "c": 0})
    np.testing.assert_allclose(fit.params, [3, 6, 0.3, 0], atol=0.02)
    assert "searched" in str(fit)


def test_a_start_that_leads_to_a_poor_minimum_is_replaced():
    fit = derive.fit(WAVE, add_noise(2 * np.sin(5 * X + 1)), start={"a": 1, "w": 1, "phi": 0})
    np.testing.assert_allclose(fit.params, [2, 5, 1], atol=0.01)
    assert "poor local minimum" in str(fit)


@pytest.mark.parametrize("start", [{"m": 2}, {"a": 1, "m": 2, "s": 0.5, "c": 0}])
def test_a_start_chooses_the_smaller_of_two_peaks(start):
    fit = derive.fit(
        PEAK,
        add_noise(2 * evaluate_gaussian(X, 2, 0.3) + 3 * evaluate_gaussian(X, 7, 0.3)),
        start=start,
    )
    assert fit["m"] == pytest.approx(2, abs=0.01)
    assert "lower one" in str(fit)


@pytest.mark.parametrize(
    ("model", "curve", "start", "expected"),
    [
        (PEAK, 3 * evaluate_gaussian(X, 6, 1), None, [3, 6, 1, 0]),
        (PEAK, 3 * evaluate_gaussian(X, 6, 1), {"s": -2}, [3, 6, -1, 0]),
        (WAVE, -2 * np.sin(3 * X + 1), None, [2, 3, 1 - np.pi]),
        (WAVE, 2 * np.sin(3 * X + 1), {"phi": 7}, [2, 3, 1 + 2 * np.pi]),
        (WAVE, 2 * np.sin((20 * np.pi + 3) * X + 1), None, [2, 3, 1]),
        (WAVE, 2 * np.sin(3 * X + 1), {"w": 66}, [2, 3 + 20 * np.pi, 1]),
        (DECAYS, 5 * np.exp(-3 * X) + 2 * np.exp(-0.3 * X), None, [2, 0.3, 5, 3]),
        (DECAYS, 5 * np.exp(-3 * X) + 2 * np.exp(-0.3 * X), {"p": 4}, [5, 3, 2, 0.3]),
        (
            "y = a exp(-(x - m)^2 / s^2) + b exp(-(x - n)^2 / t^2)",
            5 * np.exp(-((X - 6) ** 2)) + 2 * np.exp(-((X - 4) ** 2) / 4),
            None,
            [2, 4, 2, 5, 6, 1],
        ),
    ],
)
def test_canonical_choice_among_equivalent_parameters(model, curve, start, expected):
    fit = derive.fit(model, add_noise(curve, deviation=1e-4), start=start)
    np.testing.assert_allclose(fit.params, expected, atol=2e-3)


@pytest.mark.parametrize(
    ("model", "names"),
    [
        ("y = a b x + c", ("a", "b")),
        ("y = a exp(b - k x) + c", ("a", "b")),
        ("y = a x / (b + c x)", ("a", "b", "c")),
        ("y = a x + b x + c", ("a", "b")),
    ],
)
def test_unidentifiable_parameters_are_named(model, names):
    with pytest.raises(numeric.DependenceError) as error:
        derive.fit(model, add_noise(3 * X / (2 + X)))
    assert error.value.names == names


@pytest.mark.parametrize(
    ("model", "curve", "parameter_name"),
    [
        ("y = v x / (K + x)", 2 * X, "K"),
        ("y = a exp(-k x) + c", 1 + 2 * X, "k"),
        ("y = a exp(-k x) + c", np.full(101, 3.0), "k"),
        ("y = a (1 - exp(-k x))", 1.0 * (X > 0), "k"),
        ("y = exp(-k x)", 0 * X, "k"),
        ("y = a sin(w x + phi) + c", np.full(101, 3.0), "w"),
        ("y = a sqrt(x - m)", np.sqrt(X) - 0.1, "m"),
    ],
)
def test_model_without_a_minimum_raises(model, curve, parameter_name):
    with pytest.raises(numeric.FitError, match=rf"\b{parameter_name}\b"):
        derive.fit(model, {"x": X, "y": curve})


def test_a_model_that_is_undefined_on_the_data():
    with pytest.raises(numeric.FitError, match="not finite"):
        derive.fit("y = a exp(k log(x - 5))", add_noise(X))


def test_constant_predictor_is_reported_as_unidentifiable():
    with pytest.raises(numeric.FitError, match=r"not identifiable|flat in"):
        derive.fit(WAVE, add_noise(np.ones(101), np.full(101, 2.0)))


def test_minimum_at_a_nondifferentiable_point():
    y = 2 * np.abs(X - 4)
    y[40] = -0.5  # At x = 4, so that rss increases linearly on both sides of m = 4.
    fit = derive.fit("y = a abs(x - m) + c", {"x": X, "y": y})
    assert fit["m"] == pytest.approx(4, abs=1e-7)
    np.testing.assert_allclose([fit["a"], fit["c"]], np.polyfit(np.abs(X - 4), y, 1), rtol=1e-5)


def test_data_without_noise():
    fit = derive.fit(PEAK, {"x": X, "y": 3 * evaluate_gaussian(X, 6, 0.7) + 1})
    np.testing.assert_allclose(fit.params, [3, 6, 0.7, 1], rtol=1e-13)


@pytest.mark.parametrize("k", [3, 50])
def test_plane_wave_in_two_predictors(k):
    rng = np.random.default_rng(0)
    x, z = rng.uniform(0, 10, (2, 400))
    y = np.sin(k * x - 3 * z + 0.5) + rng.normal(0, 0.05, 400)
    fit = derive.fit("y = a sin(k x + l z + p)", {"x": x, "z": z, "y": y})
    np.testing.assert_allclose(np.abs(fit.params[:3]), [1, k, 3], atol=0.01)
    assert fit["k"] * fit["l"] < 0
    assert fit.r2 == pytest.approx(0.995, abs=1e-3)


@pytest.mark.parametrize("seed", [3, 17])
def test_modulation_index_at_which_the_carrier_vanishes(seed):
    experiment = simulate_experiment("phase modulation", seed)
    assert experiment.params["b"] == pytest.approx(2.405, abs=0.1)  # The first zero of J₀.
    assert derive.fit(experiment.model, experiment.data).rss <= experiment.rss


@pytest.mark.parametrize(("seed", "phase"), [(75, ""), (77, ""), (75, " + p")])
def test_chirp_whose_frequency_crosses_zero(seed, phase):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.uniform(0, 10, 300))
    curve = np.sin(5 * x + 12 * np.exp(-0.5 * x) + bool(phase))
    noise = rng.normal(0, 0.03 * curve.std(), 300)
    fit = derive.fit(f"y = a sin(w x + b exp(-k x){phase})", {"x": x, "y": curve + noise})
    assert fit.rss <= noise @ noise
    np.testing.assert_allclose(np.abs(fit.params[:4]), [1, 5, 12, 0.5], rtol=0.01)
    assert not get_search_events(fit)


@pytest.mark.parametrize(
    ("model", "curve", "event"),
    [
        (WAVE, np.sin(3 * X + 0.2 * X**2), SearchEvent.RESIDUAL_STRUCTURE),
        ("y = a exp(-k x)", np.exp(-3 * X) + np.exp(-0.3 * X), SearchEvent.RESIDUAL_STRUCTURE),
        (WAVE, 0 * X, SearchEvent.INSIGNIFICANT_FIT),
    ],
)
def test_poor_fit_has_a_note(model, curve, event):
    fit = derive.fit(model, add_noise(curve))
    assert get_search_events(fit) == [event]
    assert event.value in " ".join(str(fit).split())


def test_residual_structure_of_a_chirp_that_spans_all_frequencies():
    rows = np.arange(400.0)
    noise = np.random.default_rng(0).normal(0, 0.3, 400)
    assert has_residual_structure([rows], np.sin(np.pi * rows**2 / 800) + noise, 0.1)
    assert not has_residual_structure([rows], noise * np.exp(rows / 100), 0.1)


def test_residual_structure_in_any_predictor_or_only_jointly():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(0, 10, (2, 400))
    noise = rng.normal(0, 0.3, 400)
    assert not has_residual_structure([x, z], noise, 0.1)
    assert has_residual_structure([x, z], np.sin(z) + noise, 0.1)
    assert has_residual_structure([np.arange(400.0)], np.sin(1.6 * np.arange(400)) + noise, 0.1)
    oblique = np.sin(2 * x - 2 * z) + noise
    assert [has_residual_structure(c, oblique, 0.1) for c in ([x], [z], [x, z])] == [0, 0, 1]


YEARS = np.arange(2008, 2024)
COUNTS = [150, 195, 281, 352, 510, 655, 910, 1195, 1650, 2190, 2995, 4010, 5450, 7320, 9905, 13350]


@pytest.mark.parametrize("start", [None, {"a": 1, "b": 0.1}])
def test_exponent_far_from_the_origin(start):
    data = {"year": YEARS, "y": COUNTS}
    fit = derive.fit("y = a exp(b year)", data, start=start)
    logarithmic = derive.fit("y = exp(c + b year)", data)
    assert fit["b"] == pytest.approx(0.2998744395, abs=1e-10)
    a = np.exp(logarithmic["c"])
    np.testing.assert_allclose(fit["a"], a, rtol=1e-8)
    np.testing.assert_allclose(fit.stderr, logarithmic.stderr * [a, 1], rtol=1e-7)
    np.testing.assert_allclose(fit.band([2024]), logarithmic.band([2024]), rtol=1e-9)


@pytest.mark.parametrize("rate", [0.5, -0.5])
def test_factor_outside_the_range_of_float64_raises_with_a_remedy(rate):
    data = {"year": YEARS, "y": np.exp(rate * (YEARS - 2008))}
    with pytest.raises(
        numeric.ConvergenceError, match=r"a reached the limit .* subtract an origin"
    ):
        derive.fit("y = a exp(b year)", data)
    np.testing.assert_allclose(derive.fit("y = a exp(b (year - 2008))", data).params, [1, rate])


def fit_plate(start):
    model = "viability = Bottom + (Top-Bottom)/(1+(conc/IC50)^h)"
    path = Path(__file__).parents[2] / "saved" / "plate.csv"
    return derive.fit(model, path, by="compound", bounds={"Bottom": (0, None)}, start=start)


@pytest.mark.parametrize("start", [{"Top": 100, "Bottom": 0}, {"h": 1}, None])
def test_groups_take_the_branch_of_a_complete_start(start):
    fits, expected = fit_plate(start), fit_plate({"Top": 100, "Bottom": 0, "IC50": 100, "h": 1})
    np.testing.assert_allclose(fits["cpd A"].params, [0, 99.9, 32.43, 1.0965], rtol=1e-3)
    for key, fit in fits.items():
        np.testing.assert_allclose(fit.params, expected[key].params, rtol=1e-8)
    if start:
        assert fits["cpd A"].labels.notes[-1].event is SearchEvent.LOWER_ON_OTHER_BRANCH


def test_partial_start_selects_the_other_branch():
    assert all(fit["h"] < 0 and fit["Bottom"] > 98 for fit in fit_plate({"Bottom": 100}).values())


def test_bound_that_excludes_a_branch_is_respected_in_each_group():
    x, group = np.tile(X + 0.1, 2), np.repeat([0, 1], 101)
    data = add_noise(100 / (1 + (x / 3) ** np.where(group, 2, -2)), x) | {"group": group}
    model = "y = lo + (hi - lo) / (1 + (x / m)^h) over lo, hi, m, h"
    fits = derive.fit(model, data, by="group", bounds={"lo": (None, 50)})
    np.testing.assert_allclose([fit["h"] for fit in fits.values()], [-2, 2], rtol=1e-2)


def test_phase_is_shifted_into_its_bounds():
    bounds = {"phi": (0, 2 * np.pi)}
    fit = derive.fit(WAVE, add_noise(2 * np.sin(3 * X - 0.2)), start={"a": 1}, bounds=bounds)
    np.testing.assert_allclose(fit.params, [2, 3, 2 * np.pi - 0.2], atol=0.01)


ORAL_DOSE = "y = (100 ka / (V (ka - ke))) (exp(-ke x) - exp(-ka x)) over ka, V, ke"
CONCENTRATIONS = 100 * 3 / (20 * 2.9) * (np.exp(-0.1 * X) - np.exp(-3 * X))


@pytest.mark.parametrize(
    ("model", "curve", "first", "second"),
    [
        (ORAL_DOSE, CONCENTRATIONS, [3, 20, 0.1], [0.1, 2 / 3, 3]),
        (
            "y = (100 ka / (V ka - CL)) (exp(-CL x / V) - exp(-ka x)) over ka, V, CL",
            CONCENTRATIONS,
            [3, 20, 2],
            [0.1, 2 / 3, 2],
        ),
        ("y = v x / ((K + x) (1 + x / J))", 6 * X / (1 + X) / (1 + X / 4), [6, 1, 4], [24, 4, 1]),
        (
            "y = a (q + x - m)^2 / (1 + (x - m)^2) + c",
            (X - 3) ** 2 / (1 + (X - 5) ** 2) + 1,
            [1, 2, 5, 1],
            [-4, -0.5, 5, 6],
        ),
    ],
)
def test_both_equivalent_solutions_are_reported(model, curve, first, second):
    data = add_noise(curve, deviation=1e-4)
    fit = derive.fit(model, data)
    (alternative,) = fit.alternatives
    solutions = sorted([fit.params.tolist(), alternative.params.tolist()])
    np.testing.assert_allclose(solutions, sorted([first, second]), rtol=2e-3)
    assert "Another solution gives the same curve" in str(fit)
    selected = derive.fit(model, data, start=dict(zip(fit.names, alternative.params, strict=True)))
    np.testing.assert_allclose(selected.params, alternative.params, rtol=1e-8)
    np.testing.assert_allclose(selected.stderr, alternative.stderr, rtol=1e-6)
    np.testing.assert_allclose(selected.alternatives[0].params, fit.params, rtol=1e-8)


@pytest.mark.parametrize(
    ("model", "curve", "options"),
    [
        (ORAL_DOSE, CONCENTRATIONS, {"bounds": {"ka": (1, None)}}),
        (ORAL_DOSE, CONCENTRATIONS, {"fixed": {"V": 20}}),
        (DECAYS, CONCENTRATIONS, {}),
        ("y = a (f exp(-p x) + (1 - f) exp(-q x))", np.exp(-X) + 2 * np.exp(-0.1 * X), {}),
        ("y = a / (1 + exp(-(x - m) / s)) + c", np.tanh(X - 5), {}),
        ("y = a sin(2 pi (x - m) / P)", np.sin(2 * X + 1), {}),
        ("y = a cos(w x + phi)^2 + c", np.sin(2 * X + 1), {}),
    ],
)
def test_signs_periods_and_order_are_not_alternatives(model, curve, options):
    assert derive.fit(model, add_noise(curve), **options).alternatives == ()
