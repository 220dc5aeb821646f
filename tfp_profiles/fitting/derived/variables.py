"""The result variables that `--derived` adds."""

from tfp_profiles.data.quantities import ELECTRON_QUANTITIES, Link
from tfp_profiles.fitting.derived import quantities
from tfp_profiles.fitting.derived.edge_variables import create_edge_variables
from tfp_profiles.fitting.profiles import FittedProfiles
from tfp_profiles.fitting.variables import Variables


def compute_derived_variables(profiles: FittedProfiles) -> Variables:
    """Returns none for a signed quantity, which has no scale length, peaking factor or pedestal."""
    variables: Variables = {}
    if profiles.fit_input.client.link is Link.IDENTITY:
        return variables
    if profiles.fit_input.client.quantities == ELECTRON_QUANTITIES:
        variables |= quantities.create_pressure_variables(profiles)
    variables |= quantities.create_scale_length_variables(profiles)
    variables |= quantities.create_peaking_variables(profiles)
    return variables | create_edge_variables(profiles)
