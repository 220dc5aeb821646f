"""Leaves out the frames that another code should not be given."""

import dataclasses

import numpy as np

from tfp_profiles.data.quantities import ELECTRON_QUANTITIES
from tfp_profiles.errors import ProfileError
from tfp_profiles.preprocessing.export_preprocessing import Export, count_causes

# A transport code needs these at every time that it is given.
_REQUIRED_ION_PROFILES = ("ti", "n_main_ion")
_ASSUME_ADVICE = "To assume the ions in every frame, pass --quantities=te,ne with --ti_over_te and --zeff"


def remove_incomplete_frames(export: Export) -> Export:
    """Removes frames that lack an ion profile which others have, if an assumption asks for complete profiles."""
    required = [name for name in _REQUIRED_ION_PROFILES if name in export.profiles]
    is_complete = np.all([export.profiles[name].is_present for name in required], axis=0)
    if not (export.assumptions and required) or is_complete.all() or not is_complete.any():
        return export
    missing = " or ".join(name for name in required if not export.profiles[name].is_present.all())
    return dataclasses.replace(
        export,
        profiles={
            k: dataclasses.replace(v, is_present=v.is_present & is_complete)
            for k, v in export.profiles.items()
        },
        notes=[
            *export.notes,
            f"Left out {np.sum(~is_complete)} fitted frames with no {missing}. {_ASSUME_ADVICE}",
        ],
    )


def remove_suspect_frames(export: Export, needs_complete_frames: bool) -> Export:
    """A fault of Te or ne removes the frame, and that of an ion quantity removes that quantity.

    Args:
        needs_complete_frames: also removes frames that lack an ion profile which other frames have.
    """
    profiles, causes = export.profiles, np.full(len(export.time), "", object)
    primary = [name for name in ELECTRON_QUANTITIES if name in profiles] or list(profiles)[:1]
    for name in primary:
        causes = np.where((causes == "") & profiles[name].is_present, profiles[name].faults, causes)
    is_written = np.isin(np.arange(len(causes)), export.rows)
    if (causes[is_written] != "").all():
        raise ProfileError(
            f"every fitted frame would be left out: {count_causes(causes[is_written])}. Pass --keep_flagged "
            "to write them anyway, or write .h5 or IMAS, which can mark them."
        )
    for name in _REQUIRED_ION_PROFILES if needs_complete_frames else ():
        if profile := profiles.get(name):
            ion_causes = np.where(
                profile.faults == "", "", f"{name} that has " + profile.faults.astype(object)
            )
            ion_causes = np.where(profile.is_present, ion_causes, f"no {name}")
            if (is_written & (causes == "") & (ion_causes == "")).any():
                causes = np.where(is_written & (causes == ""), ion_causes, causes)
    is_kept, notes, selected = causes == "", list(export.notes), {}
    if not is_kept.all():
        notes.append(f"Left out {np.sum(~is_kept)} fitted frames: {count_causes(causes[~is_kept])}")
    for name, profile in profiles.items():
        if (is_removed := is_kept & profile.is_present & (profile.faults != "")).any():
            notes.append(
                f"Left out {name} in {is_removed.sum()} further frames: {count_causes(profile.faults[is_removed])}"
            )
        if (is_present := is_kept & profile.is_present & ~is_removed).any():
            selected[name] = dataclasses.replace(profile, is_present=is_present)
    if len(notes) > len(export.notes):
        notes.append("Pass --keep_flagged to write them anyway")
    return dataclasses.replace(export, profiles=selected, notes=notes)


def describe_missing_ions(export: Export) -> dict[str, tuple[int, str]]:
    """Returns, for each required ion profile that some written frames lack, their count and a next step."""
    missing = {}
    for name, flag in zip(_REQUIRED_ION_PROFILES, ("--ti_over_te", "--zeff"), strict=True):
        is_present = export.profiles[name].is_present[export.rows] if name in export.profiles else None
        is_measured = name in export.result and "assumption" not in export.result[name].attrs
        if is_present is None or not is_present.all():
            count = len(export.rows) if is_present is None else int(np.sum(~is_present))
            missing[name] = count, _ASSUME_ADVICE if is_measured else f"Give ion measurements, or pass {flag}"
    return missing
