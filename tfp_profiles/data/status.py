"""The outcome of fitting a frame, and its causes."""

import enum


class Status(enum.IntEnum):
    """A quantity with OK or NOVEL has a profile, and the others have NaN. Only OK has no QualityFlag."""

    OK = 0
    NOVEL = 1
    """Flagged but usable: the credible interval has been widened to allow for the cause."""
    NO_PLASMA = 2
    TOO_FEW_POINTS = 3
    FAILED = 4


class QualityFlag(enum.IntFlag):
    """The causes of a status other than OK. The values are part of the result and model formats."""

    UNLIKE_ARCHIVE = 1
    POOR_FIT = 2
    SIDES_DISAGREE = 4
    UNDER_RESOLVED = 8
    CALIBRATION_CHANGED = 16
    CHANNELS_BLIND = 32
    OUTSIDE_EQUILIBRIUM = 64
    NO_PLASMA = 128
    TOO_FEW_POINTS = 256
    NEGATIVE_VALUES = 512
    SYSTEMS_DISAGREE = 1024
    WRONG_COORDINATE = 2048


FLAG_DESCRIPTIONS = {
    QualityFlag.UNLIKE_ARCHIVE: "unlike the model's training archive",
    QualityFlag.POOR_FIT: "adjacent points, or most points, disagree with the fit",
    QualityFlag.SIDES_DISAGREE: "the two sides of the plasma disagree",
    QualityFlag.UNDER_RESOLVED: "a gradient is steeper than the fit",
    QualityFlag.CALIBRATION_CHANGED: "the gains differ from those of other frames or of the given calibration",
    QualityFlag.CHANNELS_BLIND: "channels inside the plasma have no signal",
    QualityFlag.OUTSIDE_EQUILIBRIUM: "the equilibrium does not cover the frame",
    QualityFlag.NO_PLASMA: "no signal above noise or stray light",
    QualityFlag.TOO_FEW_POINTS: "fewer than four valid points, or no data near this time",
    QualityFlag.NEGATIVE_VALUES: "a positive quantity has significantly negative values",
    QualityFlag.SYSTEMS_DISAGREE: "the gains of two systems differ by over 25%",
    QualityFlag.WRONG_COORDINATE: "the profile vanishes toward the axis, as on a chord",
}


def format_flags(flags: int) -> str:
    """Returns the comma-separated names of the flags that are set."""
    return ", ".join(str(flag.name).lower() for flag in QualityFlag(int(flags)))
