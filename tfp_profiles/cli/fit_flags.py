"""The flags that every fitting command shares: the choice of model, and the fields of FitOptions."""

import dataclasses
from collections.abc import Callable
from typing import Any

from absl import flags

from tfp_profiles.fitting.options import FitOptions

_DEFINER_BY_TYPE: dict[type, Callable[..., Any]] = {
    bool: flags.DEFINE_bool,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    str: flags.DEFINE_string,
    list: flags.DEFINE_multi_string,
}


def define_model_flags(flag_values: flags.FlagValues) -> None:
    for name, default, description in (
        ("model", None, "A version directory, or its parent for the newest. Default: the bundled model."),
        ("server", None, "HOST:PORT of a server that has the model."),
        ("model_name", "profiles", "The model's name on the server."),
    ):
        flags.DEFINE_string(name, default, description, flag_values=flag_values)


def get_model_keywords(flag_values: flags.FlagValues) -> dict[str, Any]:
    """Returns the keywords of `resolve_fitter`."""
    return {name: flag_values[name].value for name in ("model", "server", "model_name")}


def define_option_flags(flag_values: flags.FlagValues) -> None:
    for field in dataclasses.fields(FitOptions):
        define_flag = _DEFINER_BY_TYPE[field.metadata["flag_type"]]
        define_flag(field.name, field.default, field.metadata["description"], flag_values=flag_values)


def get_option_keywords(flag_values: flags.FlagValues) -> dict[str, Any]:
    """Returns the keywords of FitOptions."""
    return {field.name: flag_values[field.name].value for field in dataclasses.fields(FitOptions)}
