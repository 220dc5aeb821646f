"""Ion species."""

import dataclasses
import re

from tfp_profiles.errors import ProfileError

# Symbol: name, atomic number and mass number. An element's most abundant isotope comes first.
_NUCLIDES = {
    "H": ("hydrogen", 1, 1),
    "D": ("deuterium", 1, 2),
    "T": ("tritium", 1, 3),
    "He": ("helium", 2, 4),
    "Li": ("lithium", 3, 7),
    "Be": ("beryllium", 4, 9),
    "B": ("boron", 5, 11),
    "C": ("carbon", 6, 12),
    "N": ("nitrogen", 7, 14),
    "O": ("oxygen", 8, 16),
    "F": ("fluorine", 9, 19),
    "Ne": ("neon", 10, 20),
    "Al": ("aluminum", 13, 27),
    "Si": ("silicon", 14, 28),
    "Ar": ("argon", 18, 40),
    "Ca": ("calcium", 20, 40),
    "Fe": ("iron", 26, 56),
    "Ni": ("nickel", 28, 58),
    "Cu": ("copper", 29, 63),
    "Kr": ("krypton", 36, 84),
    "Mo": ("molybdenum", 42, 98),
    "Xe": ("xenon", 54, 132),
    "W": ("tungsten", 74, 184),
}
_SYMBOL_BY_NAME = {key.lower(): symbol for symbol, entry in _NUCLIDES.items() for key in (symbol, entry[0])}
# C, C6+, C+6, H+, and with the mass number in front, 3He or 12C6.
_LABEL = re.compile(r"(?P<mass>\d{1,3})?(?P<name>[a-z]+) ?(?P<charge>\d{1,2}\+?|\+\d{0,2})?")


@dataclasses.dataclass(frozen=True)
class Species:
    """`name` is the chemical symbol, or D or T. `charge` is in elementary charges."""

    name: str
    charge: int
    mass_number: int

    @property
    def atomic_number(self) -> int:
        return _NUCLIDES[self.name][1]

    def __str__(self) -> str:
        """A label that `parse_species` reads back."""
        mass = "" if self.mass_number == _NUCLIDES[self.name][2] else str(self.mass_number)
        return mass + self.name + ("" if self.charge == self.atomic_number else f"{self.charge}+")


def parse_species(label: str) -> Species:
    """Reads `C`, `carbon`, `C6+` or `3He`. With no charge in the label, the ion is fully stripped."""
    match = _LABEL.fullmatch(label.strip().lower())
    species = None
    if match and match["name"] in _SYMBOL_BY_NAME:
        _, atomic_number, mass_number = _NUCLIDES[_SYMBOL_BY_NAME[match["name"]]]
        charge = int(match["charge"].strip("+") or 1) if match["charge"] else atomic_number
        species = find_species(atomic_number, int(match["mass"] or mass_number), charge) if charge else None
    if species is None:
        raise ProfileError(
            f'"{label[:30]}" is not a known ion. Give one of {", ".join(_NUCLIDES)}, '
            "with its charge if it is not fully stripped, as in Ar16+."
        )
    return species


def find_species(atomic_number: float, mass: float, charge: float) -> Species | None:
    """Returns the species with these numbers, or None. `mass` and `charge` may be NaN."""
    candidates = {entry[2]: symbol for symbol, entry in _NUCLIDES.items() if entry[1] == atomic_number}
    if not candidates or charge > atomic_number:
        return None
    default_mass = next(iter(candidates))
    mass_number = round(mass) if atomic_number <= mass < 300 else default_mass
    symbol = candidates.get(mass_number, candidates[default_mass])
    return Species(symbol, round(charge if charge >= 1 else atomic_number), mass_number)
