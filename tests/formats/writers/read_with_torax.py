"""Runs in TORAX's environment: prints, as JSON, the first time slice of what it converts a file to."""

import json
import sys
from pathlib import Path

import numpy as np
from torax._src.core_profiles.plasma_composition.plasma_composition import PlasmaComposition
from torax._src.core_profiles.profile_conditions import ProfileConditions
from torax._src.imas_tools.input import core_profiles, loader

path = Path(sys.argv[1])
ids = loader.load_imas_data(path.name, "core_profiles", path.parent)
conditions = core_profiles.profile_conditions_from_IMAS(ids)
composition = core_profiles.plasma_composition_from_IMAS(ids)
# TORAX's own validation of a configuration. It negates the file's current, and then needs it to be positive.
ProfileConditions.from_dict(conditions | {"Ip": (conditions["Ip"][0], np.abs(conditions["Ip"][1]))})
PlasmaComposition.from_dict(composition)
values = {name: conditions[name][2][0] for name in ("T_e", "T_i", "n_e", "psi")}
values |= {
    "rho_tor": conditions["T_e"][1][0],
    "Ip": conditions["Ip"][1],
    "main_ion": list(composition["main_ion"]),
}
values |= {name: ratio[2][0] for name, ratio in composition["impurity"]["species"].items()}
print(json.dumps({name: np.asarray(value).tolist() for name, value in values.items()}))
