import numpy as np
import pytest
import xarray as xr

import tfp_profiles
from tfp_profiles import ProfileError
from tfp_profiles.data.species import parse_species
from tfp_profiles.fitting.derived.ions import compute_ion_variables
from tfp_profiles.fitting.options import FitOptions

GRID = np.array([0.3, 0.6, 0.9])
# The amplitude and the unit.
QUANTITIES = {
    "te": (2.0, "keV"),
    "ne": (5.0, "1e19 m^-3"),
    "ti": (1500.0, "eV"),
    "n_impurity": (2e18, "m^-3"),
}


def sample_profiles(rng):
    """Returns, by quantity, [sample, point] values and gradients of random profiles A exp(-b x^2)."""
    samples = {}
    for index, (name, (amplitude, _)) in enumerate(QUANTITIES.items()):
        curvature = rng.normal(1 + 0.4 * index, 0.04, (20_000, 1))
        value = amplitude * rng.lognormal(0, 0.02, curvature.shape) * np.exp(-curvature * GRID**2)
        samples[name] = value, -2 * curvature * GRID * value
    return samples


def build_result(samples):
    variables = {}
    for name, (value, gradient) in samples.items():
        for suffix, array in (("", value), ("_gradient", gradient), ("_log_gradient", gradient / value)):
            attributes = {"units": QUANTITIES[name][1]}
            variables[name + suffix] = (("frame", "point"), np.median(array, axis=0)[None], attributes)
            variables[f"{name}{suffix}_std"] = (("frame", "point"), array.std(axis=0)[None], attributes)
    return xr.Dataset(variables, {"position": ("point", GRID, {"units": "1"})})


@pytest.fixture(scope="module")
def samples():
    return sample_profiles(np.random.default_rng(0))


def test_values_gradients_and_errors_equal_those_of_samples(samples):
    def derive_samples(step):
        te, ne, ti, n_impurity = (value + step * gradient for value, gradient in samples.values())
        te, ne = 1e3 * te, 1e19 * ne
        n_main_ion = ne - 6 * n_impurity
        p_ion = 1.602177e-19 * (n_main_ion + n_impurity) * ti
        return {
            "ti_over_te": ti / te,
            "n_main_ion": n_main_ion / 1e19,
            "zeff": (n_main_ion + 36 * n_impurity) / ne,
            "p_ion": p_ion,
            "p_total": p_ion + 1.602177e-19 * ne * te,
        }

    actual = compute_ion_variables(build_result(samples), FitOptions())
    values, shifted = derive_samples(0.0), derive_samples(1e-7)
    for name, value in values.items():
        for key, expected in ((name, value), (f"{name}_gradient", (shifted[name] - value) / 1e-7)):
            assert np.all(
                np.abs(actual[key][0] - np.median(expected, axis=0)) < 0.1 * expected.std(axis=0)
            ), key
            np.testing.assert_allclose(actual[f"{key}_std"][0], expected.std(axis=0), rtol=0.05, err_msg=key)
    assert actual["p_total"].attrs["units"] == "Pa"
    assert "assumption" not in actual["p_total"].attrs


@pytest.mark.parametrize(
    ("main_ion", "impurity", "charges"), [(None, None, (1, 6)), ("He", "Ar16+", (2, 16))]
)
def test_assumptions_give_a_neutral_plasma_and_are_recorded(frames, main_ion, impurity, charges):
    result = tfp_profiles.fit(frames[10], ti_over_te=1.2, zeff=2.5, main_ion=main_ion, impurity=impurity)
    densities = np.array([result["n_main_ion"][0], result["n_impurity"][0]])
    np.testing.assert_allclose(charges @ densities, result["ne"][0], rtol=1e-5)
    np.testing.assert_allclose(np.square(charges) @ densities, 2.5 * result["ne"][0], rtol=1e-5)
    np.testing.assert_allclose(result["ti_gradient_std"], 1.2 * result["te_gradient_std"], rtol=1e-5)
    np.testing.assert_allclose(result["zeff_std"], 0, atol=1e-6)
    assert result["p_total"].attrs["assumption"] == "ti_over_te=1.2, zeff=2.5"
    assert result["n_impurity"].attrs["charge"] == charges[1]


def test_nothing_is_assumed_without_a_flag(samples):
    electrons = build_result({q: samples[q] for q in ("te", "ne")})
    assert compute_ion_variables(electrons, FitOptions()) == {}
    assert "p_total" not in compute_ion_variables(electrons, FitOptions(ti_over_te=1.0))


def test_species_come_from_the_flag_and_else_from_the_file(samples):
    result, neon = build_result(samples), parse_species("Ne")
    assert compute_ion_variables(result, FitOptions(), impurity=neon)["n_impurity"].attrs["species"] == "Ne"
    assert (
        compute_ion_variables(result, FitOptions(impurity="B"), impurity=neon)["n_impurity"].attrs["charge"]
        == 5
    )


def test_a_measurement_takes_precedence_over_its_flag(samples, caplog):
    result = build_result(samples)
    assert compute_ion_variables(result, FitOptions(zeff=4.0))["zeff"].equals(
        compute_ion_variables(result, FitOptions())["zeff"]
    )
    assert "--zeff: not used" in caplog.text


def test_main_ion_density_stays_positive(samples):
    result = build_result(samples | {"n_impurity": tuple(20 * array for array in samples["n_impurity"])})
    np.testing.assert_allclose(
        compute_ion_variables(result, FitOptions())["n_main_ion"], 0.05 * result["ne"], rtol=1e-4
    )


def test_nothing_is_derived_from_units_that_do_not_convert(samples, caplog):
    result = build_result(samples)
    result["ne"].attrs["units"] = "arb"
    assert "zeff" not in compute_ion_variables(result, FitOptions())
    assert '"m^-3" does not convert to "arb"' in caplog.text


@pytest.mark.parametrize(
    ("options", "message"), [({"zeff": 7.0}, "less than 6"), ({"impurity": "H"}, "greater charge")]
)
def test_impossible_species_are_rejected(samples, options, message):
    with pytest.raises(ProfileError, match=message):
        compute_ion_variables(build_result(samples), FitOptions(**options))
