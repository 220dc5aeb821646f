"""Quantities that combine the electrons with the ions, measured or assumed: densities, Zeff and pressures."""

import dataclasses
from typing import Any

import numpy as np
import xarray as xr

from tfp_profiles.data import units
from tfp_profiles.data.species import Species, parse_species
from tfp_profiles.errors import ProfileError, log_warning
from tfp_profiles.fitting.derived.quantities import get_pressure_unit
from tfp_profiles.fitting.derived.uncertain_curve import UncertainCurve
from tfp_profiles.fitting.options import FitOptions
from tfp_profiles.fitting.variables import Variables, create_variables, divide_units

_FITTED_QUANTITIES = ("te", "ne", "ti", "n_impurity")
_MOMENT_SUFFIXES = ("", "_std", "_gradient", "_gradient_std", "_log_gradient_std")
# Of the electron density. Where a measured impurity density implies more, as it may outside the plasma, it is
# limited to this, so that the main-ion density stays positive.
_MAX_IMPURITY_CHARGE_FRACTION = 0.95
_DESCRIPTIONS = {
    "ti": "ion temperature",
    "ti_over_te": "ion over electron temperature",
    "n_impurity": "impurity density",
    "n_main_ion": "main-ion density, by quasi-neutrality",
    "zeff": "effective charge",
    "p_ion": "thermal pressure of the main ions and the impurity",
    "p_total": "thermal pressure of electrons and ions",
}


def resolve_species(
    options: FitOptions, main_ion: Species | None, impurity: Species | None
) -> tuple[Species, Species]:
    """Returns the main ion and the impurity: from the options, else as given by the file, else D and C."""
    main_ion = parse_species(options.main_ion) if options.main_ion else main_ion or parse_species("D")
    impurity = parse_species(options.impurity) if options.impurity else impurity or parse_species("C")
    if impurity.charge <= main_ion.charge:
        raise ProfileError(
            f"the impurity {impurity} must have a greater charge than the main ion {main_ion}. "
            "Check --impurity and --main_ion."
        )
    if options.zeff is not None and not main_ion.charge <= options.zeff < impurity.charge:
        raise ProfileError(
            f"zeff is {options.zeff}, but a plasma of {main_ion} and {impurity} has at least {main_ion.charge} "
            f"and less than {impurity.charge}. Change --zeff, --main_ion or --impurity."
        )
    return main_ion, impurity


def compute_ion_variables(
    result: xr.Dataset, options: FitOptions, main_ion: Species | None = None, impurity: Species | None = None
) -> Variables:
    """Returns the variables to add to, or replace in, a result whose quantities share frames and grid.

    `main_ion` and `impurity` are those that the file names. Errors of different fitted quantities are taken
    to be independent, and an assumption has no error.
    """
    has_assumption = options.ti_over_te is not None or options.zeff is not None
    has_ions = "ti" in result or "n_impurity" in result
    if has_assumption and "te" not in result:
        raise ProfileError("--ti_over_te and --zeff need Te and ne. Give the Thomson scattering file too.")
    if not (has_assumption or has_ions):
        return {}
    main_ion, impurity = resolve_species(options, main_ion, impurity)
    for flag, name in (("ti_over_te", "ti"), ("zeff", "n_impurity")):
        if getattr(options, flag) is not None and name in result:
            log_warning(f"--{flag}", f"not used, since {name} is measured. To omit that, use --quantities.")
    variables: Variables = {}
    if "n_impurity" in result:
        variables["n_impurity"] = result["n_impurity"].variable.copy(deep=False)
        variables["n_impurity"].attrs |= _describe_species(impurity)
    if "te" not in result:
        return variables

    def add_curve(
        name: str, curve: UncertainCurve, unit: str, assumptions: list[str], **attributes: Any
    ) -> None:
        attributes |= {"assumption": ", ".join(assumptions)} if assumptions else {}
        gradient_unit = divide_units(unit, result["position"].attrs["units"])
        for key, value, std, key_unit, description in (
            (name, curve.value, curve.std, unit, _DESCRIPTIONS[name]),
            (f"{name}_gradient", curve.gradient, curve.gradient_std, gradient_unit, f"gradient of {name}"),
        ):
            arrays = value.astype(np.float32), std.astype(np.float32)
            variables.update(
                create_variables(
                    key, ("point",), *arrays, unit=key_unit, description=description, **attributes
                )
            )

    te, ne = _read_curve(result, "te", "te"), _read_curve(result, "ne", "ne")
    te_unit, ne_unit = result["te"].attrs["units"], result["ne"].attrs["units"]
    assert te and ne
    ti, ti_assumptions = _read_curve(result, "ti", "te"), []
    if ti:
        add_curve("ti_over_te", ti / te, "1", [])
    elif "ti" not in result and options.ti_over_te is not None:
        ti, ti_assumptions = te * options.ti_over_te, [f"ti_over_te={options.ti_over_te:g}"]
        add_curve("ti", ti, te_unit, ti_assumptions)
        variables |= _copy_scale_lengths(result, ti_assumptions[0])

    n_impurity, density_assumptions = _read_curve(result, "n_impurity", "ne"), []
    if n_impurity:
        n_impurity = _limit_impurity_density(n_impurity, ne, impurity.charge)
    elif "n_impurity" not in result and options.zeff is not None:
        concentration = (options.zeff - main_ion.charge) / (
            impurity.charge * (impurity.charge - main_ion.charge)
        )
        n_impurity, density_assumptions = ne * concentration, [f"zeff={options.zeff:g}"]
        add_curve("n_impurity", n_impurity, ne_unit, density_assumptions, **_describe_species(impurity))
    if not n_impurity:
        return variables

    n_main_ion = (ne + n_impurity * -impurity.charge) * (1 / main_ion.charge)
    add_curve("n_main_ion", n_main_ion, ne_unit, density_assumptions, **_describe_species(main_ion))
    zeff = (n_main_ion * main_ion.charge**2 + n_impurity * impurity.charge**2) / ne
    add_curve("zeff", zeff, "1", density_assumptions)
    if ti:
        unit, factor = get_pressure_unit(te_unit, ne_unit)
        p_ion = (n_main_ion + n_impurity) * ti * factor
        add_curve("p_ion", p_ion, unit, ti_assumptions + density_assumptions)
        add_curve("p_total", p_ion + ne * te * factor, unit, ti_assumptions + density_assumptions)
    return variables


def _read_curve(result: xr.Dataset, name: str, reference_name: str) -> UncertainCurve | None:
    """Returns the fit of `name` in the unit of `reference_name`; None if it is absent or not convertible."""
    if name not in result:
        return None
    unit, reference_unit = result[name].attrs["units"], result[reference_name].attrs["units"]
    factor = 1.0 if unit == reference_unit else units.find_conversion_factor(unit, reference_unit)
    if factor is None:
        log_warning(
            name,
            f'its unit "{unit}" does not convert to "{reference_unit}" of {reference_name}, so nothing is '
            "derived from both. State the units with --units.",
        )
        return None
    value, std, gradient, gradient_std, log_gradient_std = (
        result[name + suffix].values.astype(float) for suffix in _MOMENT_SUFFIXES
    )
    noise_index, noise_count = 2 * _FITTED_QUANTITIES.index(name), 2 * len(_FITTED_QUANTITIES)
    return (
        UncertainCurve.from_moments(
            value, std, gradient, gradient_std, log_gradient_std, noise_index, noise_count
        )
        * factor
    )


def _limit_impurity_density(n_impurity: UncertainCurve, ne: UncertainCurve, charge: int) -> UncertainCurve:
    """The errors are kept, so that they show where the limit has replaced a measurement."""
    limit = ne * (_MAX_IMPURITY_CHARGE_FRACTION / charge)
    is_limited = n_impurity.value > limit.value
    return dataclasses.replace(
        n_impurity,
        value=np.where(is_limited, limit.value, n_impurity.value),
        gradient=np.where(is_limited, limit.gradient, n_impurity.gradient),
    )


def _copy_scale_lengths(result: xr.Dataset, assumption: str) -> Variables:
    """Returns the variables of Ti that equal those of Te when the two are proportional."""
    variables: Variables = {}
    for suffix in ("_log_gradient", "_log_gradient_std", "_a_over_l", "_a_over_l_std"):
        if f"te{suffix}" in result:
            variables[f"ti{suffix}"] = variable = result[f"te{suffix}"].variable.copy()
            variable.attrs |= {"long_name": f"equal to te{suffix}", "assumption": assumption}
    return variables


def _describe_species(species: Species) -> dict[str, Any]:
    return {"species": species.name, "charge": species.charge, "mass_number": species.mass_number}
