"""Reads one shot from an MDSplus server, through the `mdsthin` client."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

import numpy as np

from tfp_profiles.data.quantities import QUANTITY_REGISTRY, get_point_fields
from tfp_profiles.errors import ProfileError, ServerError, prefix_errors

if TYPE_CHECKING:
    import mdsthin
    import xarray as xr

MAX_SHOT_NUMBER = 2**31 - 1
AXIS_ORDERS = ("channel,time", "time,channel")

_POSITION_FIELDS = ("r", "z", "position")
_VALUE_FIELDS = get_point_fields(tuple(QUANTITY_REGISTRY))[1:]
_FIELDS = (*_POSITION_FIELDS, "time", *_VALUE_FIELDS)

# The server evaluates what it is sent as a program in TDI, so only a node's path is ever sent.
_NAME = r"[A-Za-z][A-Za-z0-9_]*"
_NODE_PATH = rf"(?:\\(?:{_NAME}::)?|[.:])?{_NAME}(?:[.:]{_NAME})*"
_EXPRESSION = re.compile(rf"{_NODE_PATH}|dim_of\({_NODE_PATH}(?:, ?[0-7])?\)", re.IGNORECASE | re.ASCII)
_NODE_FLAG = re.compile(
    r"(?:(?P<system>\w+):)?(?P<field>\w+) *(?:\[(?P<unit>[^\]]*)\])? *= *(?P<expression>.*)"
)
_ADDRESS = re.compile(r"(?:[\w.-]+@)?[\w.-]+(?::(?P<port>[0-9]{1,5}))?")


@dataclasses.dataclass(frozen=True)
class Node:
    """The node that holds one field of one system. `expression` is its path, or `dim_of(PATH,INDEX)`."""

    system: str
    field: str
    unit: str
    expression: str

    def __post_init__(self) -> None:
        if self.field not in _FIELDS:
            raise ProfileError(f'--mdsplus_node has the field "{self.field}". Use {", ".join(_FIELDS)}.')
        if not _EXPRESSION.fullmatch(self.expression):
            raise ProfileError(
                f'--mdsplus_node: "{self.expression:.100}" is not a node path. Give a path such as '
                "\\TOP.THOMSON:TE, or dim_of(PATH,0). Other TDI expressions are not evaluated."
            )

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := _NODE_FLAG.fullmatch(text.strip())):
            raise ProfileError(
                f'--mdsplus_node cannot be "{text:.100}". Give SYSTEM:FIELD[UNIT]=PATH, as in '
                "core:te[eV]=\\TOP.THOMSON:TE. SYSTEM and UNIT are optional."
            )
        return cls(match["system"] or "", match["field"].lower(), match["unit"] or "", match["expression"])


@dataclasses.dataclass(frozen=True)
class MdsplusConfig:
    """
    Attributes:
        server: [USER@]HOST[:PORT].
        axes: one of AXIS_ORDERS, for the arrays as NumPy shows them; None to infer it from their shapes.
        timeout: seconds for the connection and for each response.
    """

    server: str
    tree: str
    nodes: tuple[Node, ...]
    axes: str | None = None
    timeout: float = 20.0

    def __post_init__(self) -> None:
        if not (match := _ADDRESS.fullmatch(self.server)) or not 0 < int(match["port"] or 1) < 2**16:
            raise ProfileError(
                f'--mdsplus_server cannot be "{self.server}". Give HOST, HOST:PORT or USER@HOST.'
            )
        if not re.fullmatch(_NAME, self.tree):
            raise ProfileError(f'--mdsplus_tree cannot be "{self.tree}". Give a name such as ELECTRONS.')
        for system, nodes in (self.group_nodes_by_system() or {"": []}).items():
            fields, context = [node.field for node in nodes], f' of system "{system}"' if system else ""
            if len(set(fields)) < len(fields):
                raise ProfileError(f"--mdsplus_node gives a field{context} twice. Give each once.")
            if not (set(fields) & set(_POSITION_FIELDS) and set(fields) & set(QUANTITY_REGISTRY)):
                raise ProfileError(
                    f"the --mdsplus_node flags{context} give {', '.join(fields) or 'no field'}. Give at least "
                    "r, z or position, and a quantity such as te."
                )

    def group_nodes_by_system(self) -> dict[str, list[Node]]:
        systems: dict[str, list[Node]] = {}
        for node in self.nodes:
            systems.setdefault(node.system, []).append(node)
        return systems


def read_shot(config: MdsplusConfig, shot: int) -> dict[str, xr.Dataset]:
    """Returns a Dataset for each system, by name, in a form that `read` accepts."""
    if not 0 < shot <= MAX_SHOT_NUMBER:
        raise ProfileError(f"{shot} is not a shot number. Give one from 1 to {MAX_SHOT_NUMBER}.")
    with prefix_errors(f"shot {shot}"):
        with _open_tree(config, shot) as connection:
            arrays = {node: _read_node(connection, node) for node in config.nodes}
        return {
            system or config.tree: _build_dataset({node: arrays[node] for node in nodes}, config.axes, shot)
            for system, nodes in config.group_nodes_by_system().items()
        }


def require_client() -> None:
    try:
        import mdsthin  # noqa: F401
    except ImportError:
        raise ProfileError(
            "reading from MDSplus needs mdsthin. Run: pip install 'tfp-profiles[mdsplus]'"
        ) from None


@contextlib.contextmanager
def _open_tree(config: MdsplusConfig, shot: int) -> Iterator[mdsthin.Connection]:
    require_client()
    import mdsthin

    try:
        with mdsthin.Connection(config.server, timeout=config.timeout) as connection:
            try:
                connection.openTree(config.tree, np.int32(shot))
            except mdsthin.MdsException as error:
                raise ProfileError(
                    f'{config.server} cannot open it in tree "{config.tree}" ({error}). Check the shot number '
                    "and --mdsplus_tree."
                ) from None
            yield connection
    except TimeoutError:
        raise ServerError(
            f"{config.server} did not respond within {config.timeout:g} s. Check --mdsplus_server and your "
            "network access to it, or increase --mdsplus_timeout."
        ) from None
    except ProfileError:
        raise
    # The client raises the last two for a response that is not in its protocol.
    except (OSError, mdsthin.MdsException, ValueError, KeyError) as error:
        raise ServerError(
            f"the connection to {config.server} failed ({error}). Check --mdsplus_server, your network access "
            "to it, and that it accepts your user name."
        ) from None


def _read_node(connection: mdsthin.Connection, node: Node) -> np.ndarray:
    import mdsthin

    try:
        array = np.asarray(connection.get(node.expression).data())
    except mdsthin.exceptions.TreeNODATA:
        array = np.empty(0)
    except mdsthin.MdsException as error:
        raise ProfileError(
            f"node {node.expression} cannot be read ({error}). Check --mdsplus_node for {node.field}."
        ) from None
    # The client gives None for a response with no data.
    if not array.size or array.dtype.kind == "O":
        raise ProfileError(
            f"node {node.expression} holds no data. Check that the diagnostic ran in this shot, or remove "
            "its --mdsplus_node flags."
        )
    if array.dtype.kind not in "fiu" or array.ndim > 2:
        raise ProfileError(
            f"node {node.expression} holds {array.dtype} of shape {array.shape}. Give a node of numbers with at "
            f"most two axes for {node.field}."
        )
    return array.astype(float)


def _build_dataset(arrays: dict[Node, np.ndarray], axes: str | None, shot: int) -> xr.Dataset:
    import xarray as xr

    orders = [tuple(order.split(",")) for order in ([axes] if axes else AXIS_ORDERS)]
    # 1-D values are one frame's profile, or one channel's time trace.
    layouts = [
        dims
        for order in orders
        for vector_axis in ("channel", "time")
        if _are_sizes_consistent(arrays, dims := _assign_dims(arrays, order, vector_axis))
    ]
    shapes = ", ".join(f"{node.field} {array.shape}" for node, array in arrays.items())
    if not layouts:
        raise ProfileError(f"the nodes' shapes disagree: {shapes}. Check --mdsplus_node and --mdsplus_axes.")
    if any(dims != layouts[0] for dims in layouts) and any(array.size > 1 for array in arrays.values()):
        raise ProfileError(
            f"the shapes do not show which axis is time: {shapes}. Pass --mdsplus_axes={' or '.join(AXIS_ORDERS)}, "
            "and give a node for time."
        )
    variables = {}
    for node, array in arrays.items():
        node_dims = layouts[0][node]
        attributes = {"units": node.unit} if node.unit else {}
        variables[node.field] = xr.Variable(node_dims, array if node_dims else array.item(), attributes)
    sizes = {"time": 1, "channel": 1} | {d: n for v in variables.values() for d, n in v.sizes.items()}
    for field, variable in variables.items():
        required = ["time"] if field == "time" else ["channel"] if field in _POSITION_FIELDS else list(sizes)
        variables[field] = variable.set_dims(
            {d: n for d, n in sizes.items() if d in (*required, *variable.dims)}
        )
    return xr.Dataset(variables, attrs={"shot": shot})


def _assign_dims(
    arrays: dict[Node, np.ndarray], order: tuple[str, ...], vector_axis: str
) -> dict[Node, tuple[str, ...]]:
    """Returns each array's axes, given those of a 2-D array and of a 1-D array of values."""

    def get_dims(field: str, array: np.ndarray) -> tuple[str, ...]:
        if field in _POSITION_FIELDS and array.size == 1:
            return ()  # Such as the major radius of a vertical chord.
        axis = "time" if field == "time" else "channel" if field in _POSITION_FIELDS else vector_axis
        return [(), (axis,), order][array.ndim]

    return {node: get_dims(node.field, array) for node, array in arrays.items()}


def _are_sizes_consistent(arrays: dict[Node, np.ndarray], dims: dict[Node, tuple[str, ...]]) -> bool:
    """Whether each axis has one size, which every array of values and some node of positions spans."""
    pairs = {pair for node, array in arrays.items() for pair in zip(dims[node], array.shape, strict=False)}
    sizes = {"time": 1, "channel": 1} | dict(pairs)
    has_positions = any("channel" in dims[node] for node in arrays if node.field in _POSITION_FIELDS)
    expected_counts = {"time": sizes["time"]} | dict.fromkeys(_VALUE_FIELDS, sizes["time"] * sizes["channel"])
    return (
        len(pairs) == len(dict(pairs))
        and (has_positions or sizes["channel"] == 1)
        and all(array.size == expected_counts.get(node.field, array.size) for node, array in arrays.items())
    )
