"""The flags that make a command read shot numbers from an MDSplus server instead of files."""

import re
from collections.abc import Sequence

from absl import flags

from tfp_profiles.data.limits import check_limit
from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers import mdsplus

_MAX_SHOT_COUNT = 1_000_000


def define_mdsplus_flags(flag_values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "mdsplus_server",
        None,
        "[USER@]HOST[:PORT] of an MDSplus server. The arguments are then shot numbers instead of files.",
        flag_values=flag_values,
    )
    flags.DEFINE_string("mdsplus_tree", None, "The tree to open.", flag_values=flag_values)
    flags.DEFINE_multi_string(
        "mdsplus_node",
        None,
        "SYSTEM:FIELD[UNIT]=PATH, where SYSTEM and UNIT are optional. FIELD is r, z, position, time, or a "
        "quantity or its error, such as te or te_error. PATH may also be dim_of(PATH,0)",
        flag_values=flag_values,
    )
    flags.DEFINE_enum(
        "mdsplus_axes",
        None,
        mdsplus.AXIS_ORDERS,
        "The axes of 2-D nodes in NumPy's order. By default they are inferred from the shapes.",
        flag_values=flag_values,
    )
    flags.DEFINE_float(
        "mdsplus_timeout",
        mdsplus.MdsplusConfig.timeout,
        "Seconds to wait for the connection and for each response.",
        flag_values=flag_values,
    )
    message = "it must be between 0.01 and 3600"
    flags.register_validator("mdsplus_timeout", lambda x: 0.01 <= x <= 3600, message, flag_values=flag_values)


def build_mdsplus_config(flag_values: flags.FlagValues) -> mdsplus.MdsplusConfig | None:
    """Returns None if the command reads files."""
    if not (flag_values.mdsplus_server or flag_values.mdsplus_tree or flag_values.mdsplus_node):
        return None
    for name in ("mdsplus_server", "mdsplus_tree", "mdsplus_node"):
        if not flag_values[name].value:
            raise flags.Error(f"reading from MDSplus also needs --{name}")
    mdsplus.require_client()
    return mdsplus.MdsplusConfig(
        flag_values.mdsplus_server,
        flag_values.mdsplus_tree,
        tuple(map(mdsplus.Node.parse, flag_values.mdsplus_node)),
        flag_values.mdsplus_axes,
        flag_values.mdsplus_timeout,
    )


def parse_shot_numbers(arguments: Sequence[str]) -> list[int]:
    """Returns the distinct shots of arguments such as 1160930033 and 170000-170099."""
    if not arguments:
        raise flags.Error("give a shot number")
    shots: dict[int, None] = {}
    for argument in arguments:
        match = re.fullmatch(r"([0-9]{1,10})(?:-([0-9]{1,10}))?", argument)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (0, 0)
        if not 0 < first <= last <= mdsplus.MAX_SHOT_NUMBER:
            raise ProfileError(
                f'"{argument}" is not a shot number or a range FIRST-LAST. To read a file, remove the '
                "--mdsplus flags."
            )
        check_limit(len(shots) + last - first + 1, _MAX_SHOT_COUNT, "shots")
        shots |= dict.fromkeys(range(first, last + 1))
    return list(shots)
