"""Chooses among the groups of a netCDF file, the structures of a MATLAB file or the sheets of a workbook."""

from collections.abc import Callable, Iterable, Sequence

from tfp_profiles.data.quantities import QUANTITY_REGISTRY
from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers.column_names import FIELDS, format_labels, match_labels, normalize_name
from tfp_profiles.formats.readers.options import ReadOptions


def select_group(names: Sequence[str], has_profile: Callable[[str], bool], options: ReadOptions) -> str:
    """Returns `options.group`, or else the only group with a profile. The top level is "", and comes first."""
    if options.group is not None:
        if (name := options.group.strip("/")) in names:
            return name
        if options.is_single_source:
            known = f"Use one of {format_labels(names)}." if any(names) else "Omit --group."
            raise ProfileError(f'has no group or sheet "{options.group}". {known}')
    candidates = [name for name in names if has_profile(name)]
    if len(candidates) > 1 and candidates[0]:
        raise ProfileError(
            f"has profiles in each of {format_labels(candidates)}. Choose one with --group=NAME."
        )
    if not candidates and any(names) and len(names) > 1:
        raise ProfileError(
            f"holds no profile under a known name, at the top level or in {format_labels(names)}. "
            "Choose one with --group=NAME, and name its data with --columns."
        )
    return (candidates or names)[0]


def has_quantity(labels: Iterable[str], options: ReadOptions) -> bool:
    chosen = [name for field, name in options.columns.items() if field in QUANTITY_REGISTRY]
    return any(
        FIELDS.get(normalize_name(label)) in QUANTITY_REGISTRY
        or any(match_labels(name, [label]) for name in chosen)
        for label in labels
    )
