"""The registry of the quantities that can be fitted."""

import dataclasses
import enum


class Link(enum.StrEnum):
    """The function of a quantity that the spline represents."""

    LOG = "log"
    IDENTITY = "identity"


@dataclasses.dataclass(frozen=True)
class Quantity:
    """One measured profile.

    Attributes:
        name: of its variables in frames, files, signatures and results.
        symbol: for figures and messages.
        unit: the unit that IMAS uses.
        aliases: normalized column names that denote it.
        plausible_range: in `unit`, of the upper quartile of its magnitude on any fusion device.
    """

    name: str
    symbol: str
    description: str
    unit: str
    link: Link
    aliases: tuple[str, ...]
    plausible_range: tuple[float, float]

    @property
    def error_name(self) -> str:
        return f"{self.name}_error"


QUANTITY_REGISTRY = {
    quantity.name: quantity
    for quantity in (
        Quantity(
            "te",
            "Te",
            "Electron temperature",
            "eV",
            Link.LOG,
            ("te", "temperature", "temp", "electrontemperature"),
            (0.05, 2e5),
        ),
        Quantity(
            "ne",
            "ne",
            "Electron density",
            "m^-3",
            Link.LOG,
            ("ne", "density", "dens", "electrondensity"),
            (2e15, 1e23),
        ),
        Quantity("ti", "Ti", "Ion temperature", "eV", Link.LOG, ("ti", "iontemperature"), (0.05, 2e5)),
        Quantity(
            "vtor",
            "vtor",
            "Toroidal velocity",
            "m/s",
            Link.IDENTITY,
            ("vtor", "vphi", "vt", "toroidalvelocity", "velocitytor", "velocityphi"),
            (0.0, 3e6),
        ),
        Quantity(
            "omega_tor",
            "omega_tor",
            "Toroidal angular frequency",
            "rad/s",
            Link.IDENTITY,
            ("omegator", "omega", "omeg", "omegaphi", "rotationfrequencytor"),
            (0.0, 3e6),
        ),
        Quantity(
            "n_impurity",
            "n_impurity",
            "Impurity density",
            "m^-3",
            Link.LOG,
            ("nimpurity", "nimp", "nz", "impuritydensity"),
            (1e12, 1e22),
        ),
    )
}
ELECTRON_QUANTITIES = ("te", "ne")
"""Measured together and fitted by one joint model. Every other quantity has a model of its own."""
ION_QUANTITIES = tuple(name for name in QUANTITY_REGISTRY if name not in ELECTRON_QUANTITIES)


def get_point_fields(quantities: tuple[str, ...]) -> tuple[str, ...]:
    """Returns the names of the [frame, channel] arrays that hold measurements of `quantities`."""
    return (
        "position",
        *(field for name in quantities for field in (name, QUANTITY_REGISTRY[name].error_name)),
    )
