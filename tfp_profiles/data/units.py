"""Units as fusion labs spell them, and the factors between them."""

import functools
import math
import re
from typing import Any, NamedTuple

from tfp_profiles.errors import ProfileError

UNKNOWN = "unknown"

_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"
_PLAIN = str.maketrans(
    _SUPERSCRIPTS
    + "\N{MINUS SIGN}\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}\N{MULTIPLICATION SIGN}\N{MIDDLE DOT}",
    "0123456789--uux*",
)
# "1019 m-3" has lost its superscript, but "100 eV" has not.
_SPELLING = re.compile(
    r"[x*]?(?:(?:1(?:\.0*)?e|e|10\^|10(?=[12]\d))\+?(?P<exponent>-?\d{1,2})[x*]?)?"
    r"(?P<per>1?/)?(?P<name>[a-z]{1,20})(?:\^?(?P<power>-?\d))?"
)
_ARBITRARY = re.compile(r"arb.*|a\.?u\.?")
_MAX_UNIT_LENGTH = 60
_CASED = {"ev": "eV", "kev": "keV", "k": "K", "hz": "Hz", "khz": "kHz"}
# Nearly every file needs only these, and then does not wait for pint.
_PREFIXED = {"kev": ("eV", 3), "cm": ("m", -2), "mm": ("m", -3), "ms": ("s", -3)}
_RATE = re.compile(r"(?:(?:1e|10\^)(?P<exponent>\d)[x*]?)?(?P<name>[ck]?m|k?rad|1?)[.*]?(?:/s(?:ec)?|s\^?-1)")
# The numerator of a rate, as a unit and a power of ten. IMAS gives angular frequencies in s^-1.
_RATE_NUMERATORS = {"km": ("m/s", 3), "m": ("m/s", 0), "cm": ("m/s", -2), "krad": ("rad/s", 3)}
_CYCLE_EXPONENTS = {"hz": math.log10(math.tau), "khz": 3 + math.log10(math.tau)}


class _Parts(NamedTuple):
    exponent: float
    name: str
    power: int


@functools.cache
def _get_registry() -> Any:
    import pint  # Slow to load.

    return pint.UnitRegistry()


def _parse_unit(unit: str) -> _Parts | None:
    """Takes apart a spelling such as `e19m-3`. None if it has no physical size."""
    text = re.sub(f"[{_SUPERSCRIPTS}]+", r"^\g<0>", unit).translate(_PLAIN).lower()
    text = re.sub(r"[\s{}$()]", "", text).replace("**", "^")
    if text in ("1", "-", "", "dimensionless", "none"):
        return _Parts(0, "dimensionless", 1)
    if text in _CYCLE_EXPONENTS:
        return _Parts(_CYCLE_EXPONENTS[text], "rad/s", 1)
    if match := _RATE.fullmatch(text):
        name, prefix = _RATE_NUMERATORS.get(match["name"], ("rad/s", 0))
        return _Parts(int(match["exponent"] or 0) + prefix, name, 1)
    match = _SPELLING.fullmatch(text)
    if not match or _ARBITRARY.fullmatch(text) or text == UNKNOWN:
        return None
    power = int(match["power"] or 1) * (-1 if match["per"] else 1)
    name, prefix = _PREFIXED.get(match["name"], (_CASED.get(match["name"], match["name"]), 0))
    return _Parts(int(match["exponent"] or 0) + prefix * power, name, power)


def normalize_unit(unit: str) -> str:
    """The same spelling in the usual letter case."""
    unit = " ".join(unit.split())[:_MAX_UNIT_LENGTH]
    lower = unit.lower()
    return _CASED.get(lower.replace(" ", ""), lower) if _parse_unit(unit) or _ARBITRARY.match(lower) else unit


def find_conversion_factor(source: str, target: str) -> float | None:
    """What to multiply a value in `source` by to express it in `target`, or None if nothing does."""
    if source == target or all(_ARBITRARY.fullmatch(unit.lower()) for unit in (source, target)):
        return 1.0
    source_parts, target_parts = _parse_unit(source), _parse_unit(target)
    if source_parts is None or target_parts is None:
        return None
    scale = 10.0 ** (source_parts.exponent - target_parts.exponent)
    if source_parts[1:] == target_parts[1:]:
        return scale
    if {source_parts.name, target_parts.name} <= {"eV", "m", "s", "m/s", "rad/s"}:
        return None
    import pint

    try:
        old, new = (
            _get_registry().Quantity(1.0, parts.name) ** parts.power for parts in (source_parts, target_parts)
        )
        return scale * float(f"{(old / new).to('dimensionless').magnitude:.14g}")
    except pint.PintError, ValueError:
        return None


def get_conversion_factor(source: str, target: str) -> float:
    """As `find_conversion_factor`, but units that do not convert are an error."""
    if (value := find_conversion_factor(source, target)) is None:
        raise ProfileError(
            f'cannot convert "{normalize_unit(source)}" to "{normalize_unit(target)}". '
            "If the unit is wrong, pass --units."
        )
    return value
