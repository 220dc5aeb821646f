"""A result with ions and an equilibrium, whose profiles are known in closed form."""

import numpy as np

from tests.formats import samples
from tfp_profiles import read
from tfp_profiles.preprocessing.result_metadata import attach_metadata

# By variable: the value on the axis, its slope in psi_n, and the attributes.
PROFILES = {
    "te": (2100.0, -1600.0, {"units": "eV"}),
    "ne": (5e19, -3e19, {"units": "m^-3"}),
    "ti": (1800.0, -1200.0, {"units": "eV"}),
    "omega_tor": (8e4, -1e5, {"units": "rad/s"}),
    "n_impurity": (1e18, -6e17, {"units": "m^-3", "species": "C", "charge": 6, "mass_number": 12}),
    "n_main_ion": (4.4e19, -2.64e19, {"units": "m^-3", "species": "D", "charge": 1, "mass_number": 2}),
    "zeff": (1.6, 0.0, {"units": "1"}),
}


def compute_profile(name, psi_n):
    return PROFILES[name][0] + PROFILES[name][1] * np.asarray(psi_n)


def convert_to_psi_n(rho_tor):
    """The inverse of `samples.compute_rho_tor`."""
    return (np.sqrt(1 + 8 * np.asarray(rho_tor) ** 2) - 1) / 2


def build_kinetic_result(geqdsk_path):
    """Three equal frames on rho_pol, at 100, 200 and 300 ms."""
    result = samples.build_result("rho_pol", status=(0, 0, 0), grid=np.linspace(0, 1.1, 111))
    rho = result["position"].values
    for name, (axis_value, slope, attributes) in PROFILES.items():
        arrays = {
            "": compute_profile(name, rho**2),
            "_std": 0 * rho + axis_value / 50,
            "_gradient": 2 * slope * rho,
        }
        for suffix, values in arrays.items():
            result[name + suffix] = (("frame", "point"), np.tile(values, (3, 1)), attributes)
    for name in ("quality_flags", "ti_quality_flags", "ti_status"):
        result[name] = ("frame", np.zeros(3, int))
    frames = samples.build_frames(1, machine="DIII-D").to_units({"time": "ms"})
    return attach_metadata(result, read(frames, equilibrium=geqdsk_path))
