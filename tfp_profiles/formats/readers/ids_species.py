"""The ion species that IMAS structures name."""

import contextlib

import numpy as np

from tfp_profiles.data.species import Species, find_species, parse_species
from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers import ids


def read_species(ion: ids.Tree) -> Species | None:
    """Prefers the numbers to the label, which may say H for any of its isotopes."""
    element = next(iter(ids.get_structures(ion, "element")), ion)
    charge = ids.get_first_number(ion, "z_ion")
    species = find_species(ids.get_first_number(element, "z_n"), ids.get_first_number(element, "a"), charge)
    if species is None:
        with contextlib.suppress(ProfileError):
            labeled = parse_species(ids.get_text(ion, "name", "label"))
            species = find_species(
                labeled.atomic_number, labeled.mass_number, charge if charge > 0 else labeled.charge
            )
    return species


def list_species(core_profiles: ids.Tree) -> tuple[Species | None, list[Species]]:
    """Returns the main ion, which is the densest hydrogen or helium, and the heavier ions beside it."""
    densities: dict[Species, float] = {}
    for item in ids.get_structures(core_profiles, "profiles_1d"):
        for ion in ids.get_structures(item, "ion"):
            if species := read_species(ion):
                values = np.concatenate(
                    [ids.get_numbers(ion, name) for name in ("density_thermal", "density")]
                )
                densities[species] = np.fmax.reduce(values, initial=densities.get(species, 0))
    light = sorted(
        (species for species in densities if species.atomic_number <= 2), key=lambda x: x.atomic_number
    )
    main_ion = max(light, key=densities.__getitem__, default=None)
    if main_ion and main_ion.atomic_number == 2 and not densities[main_ion]:
        main_ion = None
    return main_ion, [species for species in densities if species.atomic_number > 1 and species != main_ion]
