"""Runs in pyrokinetics' environment: prints, as JSON, the species that it reads from a file at psi_n = 0.5."""

import json
import sys

from pyrokinetics import read_equilibrium, read_kinetics
from pyrokinetics.units import ureg

path, file_type, geqdsk_path = sys.argv[1:]
kinetics = read_kinetics(path, file_type, eq=read_equilibrium(geqdsk_path, "GEQDSK"))
psi_n = 0.5 * ureg.dimensionless
values = {
    name: {
        "density": float(species.get_dens(psi_n).to("m**-3").m),
        "temperature": float(species.get_temp(psi_n).to("eV").m),
        "rotation": float(species.get_angular_velocity(psi_n).m),
        "charge": float(species.get_charge(psi_n).m),
    }
    for name, species in kinetics.species_data.items()
}
print(json.dumps(values))
