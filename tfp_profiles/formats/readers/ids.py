"""Loads an IMAS data structure, from IMAS's own files or from OMAS's, as nested dicts and lists."""

import contextlib
import json
import logging
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from tfp_profiles.errors import ProfileError
from tfp_profiles.formats.readers import hdf5, size_limits

Tree = dict[str, Any]

_UNSET_BELOW = -8e40
_UNSET_INTEGER = -999_999_999
_MAX_DEPTH = 20
_KNOWN = (
    "thomson_scattering",
    "charge_exchange",
    "ece",
    "core_profiles",
    "equilibrium",
    "dataset_description",
)


def is_ids_file(file: h5py.File) -> bool:
    """A group of arrays that only shares its name with a structure, such as `ece/Te`, is not IMAS."""
    if "HDF5_BACKEND_VERSION" in file.attrs or "data_dictionary_version" in file.attrs:
        return True
    children = {"channel", "profiles_1d", "time_slice", "ids_properties", "data_entry"}
    return any(
        name.partition(".")[0] in _KNOWN
        and ("." in name or (isinstance(node, h5py.Group) and children & set(node)))
        for name, node in file.items()
    )


def is_ids_object(source: object) -> bool:
    """Whether `source` is an `omas.ODS` or an IDS of imas-python. Imports neither."""
    names = {(cls.__module__.partition(".")[0], cls.__name__) for cls in type(source).__mro__}
    return bool(names & {("omas", "ODS"), ("imas", "IDSToplevel")})


def load_tree(source: Any, names: Sequence[str]) -> Tree:
    """Returns those of the named structures that a file, a directory, an ODS or an IDS holds."""
    if is_ids_object(source):
        if hasattr(source, "flat"):
            return _nest_paths(source.flat(), names)
        with import_imas() as imas:
            return {name: _convert_ids(source, imas) for name in names if name == source.metadata.name}
    path = Path(source)
    if path.is_dir():
        if not (path / "master.h5").is_file():
            raise ProfileError("is a directory, but not an IMAS one with a master.h5. Give a file.")
        return _load_hdf5_backend({name: path / f"{name}.h5" for name in names})
    if not h5py.is_hdf5(path):
        return _load_json(path, names)
    with h5py.File(path, "r") as file:
        present = [name for name in names if name in file]
        if "HDF5_BACKEND_VERSION" in file.attrs:
            is_master = path.name == "master.h5"
            return _load_hdf5_backend({x: path.with_name(f"{x}.h5") if is_master else path for x in present})
        if "data_dictionary_version" not in file.attrs:
            # OMAS's netCDF has one variable for each path.
            leaves = {
                k: _convert_groups(v, path) for k, v in file.items() if "." in k and k.split(".")[0] in names
            }
            return _nest_paths(leaves, names) | {name: _convert_groups(file[name], path) for name in present}
        hdf5.validate_sizes(file, path)
    if path.suffix != ".nc":
        raise ProfileError(
            "is IMAS netCDF, which imas-python opens only under a name that ends in .nc. Rename it."
        )
    return _load_entry(str(path.absolute()), present)


def get_node(tree: Any, path: str, default: Any = None) -> Any:
    for key in path.split("/"):
        if not isinstance(tree, dict) or tree.get(key) is None:
            return default
        tree = tree[key]
    return tree


def get_structures(tree: Any, path: str) -> list[Any]:
    """An array of structures."""
    found = get_node(tree, path, [])
    return found if isinstance(found, list) else []


def get_numbers(tree: Any, path: str, ndim: int = 1) -> np.ndarray:
    """NaN where unset. An absent scalar is NaN, and an absent array is empty."""
    try:
        values = np.array(
            get_node(tree, path, np.empty((0,) * ndim) if ndim else np.nan), dtype=float, ndmin=ndim
        )
    except TypeError, ValueError, OverflowError:
        raise ProfileError(f"{path} does not hold numbers. Check the export that wrote it.") from None
    if values.ndim != ndim:
        raise ProfileError(
            f"{path} has {values.ndim} dimensions, not {ndim}. Check the export that wrote it."
        )
    return np.where((values < _UNSET_BELOW) | (values == _UNSET_INTEGER), np.nan, values)


def get_text(tree: Any, *paths: str) -> str:
    """Returns the first of these nodes that holds text, or ""."""
    nodes = (
        np.asarray(node) for path in paths if not isinstance(node := get_node(tree, path, ""), dict | list)
    )
    texts = (" ".join(str(node).split())[:100] for node in nodes if node.dtype.kind == "U")
    return next(filter(None, texts), "")


def get_first_number(tree: Any, *paths: str) -> float:
    """Returns the first of these scalars that is set, or NaN."""
    values = (float(get_numbers(tree, path, 0)) for path in paths)
    return next((value for value in values if np.isfinite(value)), np.nan)


def get_sized_array(tree: Any, path: str, size: int) -> np.ndarray:
    """Returns NaN for an absent array."""
    values = get_numbers(tree, path)
    if values.size not in (0, size):
        raise ProfileError(
            f"{path} has {values.size} entries for {size} times or points. Correct the export."
        )
    return values if values.size else np.full(size, np.nan)


def get_error(tree: Any, path: str, size: int) -> np.ndarray:
    """Returns the upper error of the array at `path`, averaged with the lower one where that is set."""
    upper, lower = (get_sized_array(tree, f"{path}_error_{side}", size) for side in ("upper", "lower"))
    return np.where(lower > 0, (upper + lower) / 2, upper)


def get_slice_times(tree: Tree, path: str) -> np.ndarray:
    """The time of each structure in the array at `path`."""
    slice_times = np.array([get_numbers(item, "time", 0) for item in get_structures(tree, path)])
    shared = get_numbers(tree, "time")
    is_shared = get_numbers(tree, "ids_properties/homogeneous_time", 0) == 1 or np.isnan(slice_times).all()
    return shared if is_shared and len(shared) == len(slice_times) else slice_times


@contextlib.contextmanager
def import_imas() -> Iterator[Any]:
    """imas-python, without its progress messages."""
    try:
        import imas
    except ImportError:
        raise ProfileError("IMAS files need imas-python. Run: pip install 'tfp-profiles[imas]'") from None
    logger = logging.getLogger("imas")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield imas
    finally:
        logger.setLevel(level)


def _load_json(path: Path, names: Sequence[str]) -> Tree:
    try:
        tree = json.loads(path.read_bytes(), object_hook=_decode_json_object)
    except (ValueError, RecursionError) as error:
        raise ProfileError(f"is not valid JSON ({error}). If it was cut short, copy it again.") from None
    return {name: tree[name] for name in names if get_node(tree, name)}


def _decode_json_object(node: Tree) -> Any:
    for name, child in list(node.items()):
        if isinstance(child, dict) and "__udarray_tolist_avg__" in child:
            node |= {
                name: child["__udarray_tolist_avg__"],
                f"{name}_error_upper": child.get("__udarray_tolist_std__"),
            }
    return node.get("__ndarray_tolist__", node)


def _convert_groups(node: h5py.Group | h5py.Dataset, path: Path, depth: int = 0) -> Any:
    if isinstance(node, h5py.Dataset):
        size_limits.validate_declared_size(node.nbytes, path, node.name)
        return hdf5.read_values(node)
    if depth > _MAX_DEPTH:
        raise ProfileError("its groups link to themselves. Export it again.")
    return _convert_to_list(
        {key: _convert_groups(child, path, depth + 1) for key, child in node.items() if child is not None}
    )


def _nest_paths(leaves: Mapping[str, Any], names: Sequence[str] | None = None) -> Any:
    """Builds the tree of paths such as `ece.channel.0.time`. An array with uncertainties becomes two."""
    tree: Tree = {}
    branches: dict[str, dict[str, Any]] = {}
    for path, value in leaves.items():
        key, _, rest = path.partition(".")
        if names is not None and key not in names:
            continue
        if rest:
            branches.setdefault(key, {})[rest] = value
        elif (
            (array := np.asarray(value)).dtype == object and array.size and hasattr(array.flat[0], "std_dev")
        ):
            tree[key] = np.vectorize(lambda x: getattr(x, "nominal_value", x), "d")(array)
            tree[f"{key}_error_upper"] = np.vectorize(lambda x: getattr(x, "std_dev", np.nan), "d")(array)
        else:
            tree[key] = value
    return _convert_to_list(tree | {key: _nest_paths(branch) for key, branch in branches.items()})


def _convert_to_list(children: Tree) -> Any:
    """An array of structures is stored as a group whose names are its indices."""
    if children and all(key.isdecimal() for key in children):
        return [children[key] for key in sorted(children, key=int)]
    return children


def _load_hdf5_backend(files: dict[str, Path]) -> Tree:
    # IMAS opens only a directory with a master file, but people pass single files around.
    files = {name: source for name, source in files.items() if source.is_file()}
    with tempfile.TemporaryDirectory() as directory:
        with h5py.File(Path(directory) / "master.h5", "w") as master:
            for name, source in files.items():
                with h5py.File(source, "r") as file:
                    hdf5.validate_sizes(file, source)
                    master.attrs["HDF5_BACKEND_VERSION"] = file.attrs.get(
                        "HDF5_BACKEND_VERSION", np.bytes_("1.0")
                    )
                shutil.copyfile(source, Path(directory) / f"{name}.h5")
                master[name] = h5py.ExternalLink(f"{name}.h5", name)
        return _load_entry(f"imas:hdf5?path={directory}", list(files)) if files else {}


def _load_entry(uri: str, names: Sequence[str]) -> Tree:
    with import_imas() as imas:
        try:
            with imas.DBEntry(uri, "r") as entry:
                return {name: _convert_ids(entry.get(name, autoconvert=False), imas) for name in names}
        except MemoryError:
            raise
        except Exception as error:  # Its backends share no base class.
            reason = " ".join(str(error).split())[:200]
            raise ProfileError(f"imas-python cannot read it ({reason}). Export it again.") from None


def _convert_ids(node: Any, imas: Any) -> Any:
    if isinstance(node, imas.ids_struct_array.IDSStructArray):
        return [_convert_ids(item, imas) for item in node]
    if isinstance(node, imas.ids_structure.IDSStructure):
        return {child.metadata.name: _convert_ids(child, imas) for child in node.iter_nonempty_()}
    return node.value
