"""The names under which files hold measurements, and the units inside those names."""

import re
import unicodedata
from collections.abc import Sequence

from tfp_profiles.data.quantities import QUANTITY_REGISTRY

ERROR_WORDS = ("err", "error", "errors", "std", "sd", "sigma", "sig", "unc", "uncertainty", "errorbar")
TIME_NAMES = ("time", "times", "t", "timestamp")
SHOT_NAMES = tuple(
    noun + suffix
    for noun in ("shot", "pulse", "discharge")
    for suffix in ("", "no", "nr", "num", "number", "id")
)


def list_error_names(name: str) -> list[str]:
    """Returns the normalized names of the error of a column called `name`."""
    affixed = [spelling for word in ERROR_WORDS for spelling in (name + word, word + name)]
    return [*affixed, *(prefix + name for prefix in ("d", "delta", "\N{GREEK SMALL LETTER DELTA}"))]


FIELDS = {
    **{
        spelling: q.error_name
        for q in QUANTITY_REGISTRY.values()
        for name in q.aliases
        for spelling in list_error_names(name)
    },
    **{name: q.name for q in QUANTITY_REGISTRY.values() for name in q.aliases},
    **dict.fromkeys(TIME_NAMES, "time"),
    **dict.fromkeys(SHOT_NAMES, "shot"),
    **dict.fromkeys(("channel", "chan", "ch", "channelno", "channelnumber"), "channel"),
    **dict.fromkeys(("system", "diagnostic"), "system"),
    **dict.fromkeys(("z", "height"), "z"),
    "campaign": "campaign",
    "frame": "frame",
}
# None: a position whose name does not tell its coordinate.
POSITIONS = {
    **dict.fromkeys(("r", "majorradius", "rmajor", "rmaj", "rmid"), "major_radius"),
    **dict.fromkeys(("psin", "psinorm", "normalizedpsi", "normalisedpsi"), "psi_n"),
    **dict.fromkeys(("rhopol", "rhop", "rhopolnorm"), "rho_pol"),
    **dict.fromkeys(("rhotor", "rhot", "rhotornorm"), "rho_tor"),
    **dict.fromkeys(("z", "height"), "height"),
    **dict.fromkeys(("distanceseparatrixmidplane", "rrsep"), "distance_separatrix_midplane"),
    "reff": "reff",
    **dict.fromkeys(("position", "pos", "x", "rho", "radius"), None),
}
_BRACKETED = re.compile(r"([^\[({]+)[\[({](.*)[\])}]")
_SUFFIXED = re.compile(
    r"(.+?)[_ /,](k?ev|(?:k?m|k?rad)/s|[cm]?m|[mu]?s(?:ec)?|(?:(?:1?e|10\^)\d\d[_ ]?)?c?m\^?-[23])",
    re.IGNORECASE,
)
_QUALIFIED = re.compile(
    r"(?P<name>[^\[(]+)[\[(](?P<remark>[^\[\]()]*)[\])](?: ?[\[(](?P<unit>[^\[\]()]*)[\])])?"
)
_BRACKETED_TIME = re.compile(r"(?:t ?=|@).*|-?[\d.,]+ ?[mu]?s", re.IGNORECASE)
_MAX_LABEL_LENGTH = 200


def split_label(label: str) -> tuple[str, str]:
    """Returns the name and the unit of `Te [keV]`, `Te (keV)` or `Te_keV`."""
    label = label.strip()[:_MAX_LABEL_LENGTH]
    if qualified := _QUALIFIED.fullmatch(label):
        # A time in brackets is part of the name. Any other remark before a unit is dropped.
        if _BRACKETED_TIME.fullmatch(qualified["remark"]):
            return label[: qualified.end("remark") + 1], qualified["unit"] or ""
        if qualified["unit"] is not None:
            return qualified["name"].strip(), qualified["unit"].strip()
    match = _BRACKETED.fullmatch(label) or _SUFFIXED.fullmatch(label)
    return (match[1].strip(), match[2].strip().replace("_", " ")) if match else (label, "")


def normalize_name(label: str) -> str:
    """Returns the name without its unit, letter case or punctuation."""
    name = unicodedata.normalize("NFKC", split_label(label)[0]).lower()
    return re.sub(r"[\s_.:#\-\N{EN DASH}\N{MINUS SIGN}\"'\u200b\ufeff]", "", name)


def format_labels(labels: Sequence[str]) -> str:
    """Formats names for a one-line message."""
    shown = [f'"{" ".join(label.split())[:30]}"' for label in labels if label]
    return ", ".join(shown[:12]) + ", ..." * (len(shown) > 12)


def match_labels(name: str, labels: Sequence[str]) -> list[int]:
    """Returns the indices of the labels that a user means by `name`."""
    exact = [i for i, label in enumerate(labels) if name in (label, split_label(label)[0])]
    return exact or [i for i, label in enumerate(labels) if normalize_name(label) == normalize_name(name)]
