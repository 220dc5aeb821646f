import pytest

from tfp_profiles import ProfileError
from tfp_profiles.data import units


@pytest.mark.parametrize(
    ("source", "target", "factor"),
    [
        ("keV", "eV", 1e3),
        ("KEV", "ev", 1e3),
        ("mm", "m", 1e-3),
        ("ms", "s", 1e-3),
        ("\N{MICRO SIGN}s", "msec", 1e-3),
        ("cm^-3", "m^-3", 1e6),
        ("cm**-3", "1/m3", 1e6),
        ("e19m-3", "m^-3", 1e19),
        ("10^16 m^-3", "1e19 m^-3", 1e-3),
        ("10¹⁹ m⁻³", "m^-3", 1e19),
        ("1019 m-3", "m^-3", 1e19),
        ("$10^{20}$ m$^{-3}$", "m^-3", 1e20),
        ("10^20/m^3", "1e13 cm^-3", 10),
        ("a.u.", "arb", 1),
        ("km/s", "m s^-1", 1e3),
        ("kRad/sec", "rad/s", 1e3),
        ("kHz", "rad/s", 6283.185307179586),
    ],
)
def test_spellings(source, target, factor):
    assert units.get_conversion_factor(source, target) == pytest.approx(factor, rel=1e-12)


@pytest.mark.parametrize(
    ("source", "target"),
    [("arb", "m^-3"), ("eV", "m"), ("m/s", "rad/s"), ("m^-2", "m^-3"), ("100 eV", "eV"), ("1e19", "m^-3")],
)
def test_what_cannot_be_converted_is_refused(source, target):
    with pytest.raises(ProfileError, match="cannot convert"):
        units.get_conversion_factor(source, target)
