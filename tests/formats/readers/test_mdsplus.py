"""The real `mdsthin` client against a test server on loopback."""

import socket

import numpy as np
import pytest
from absl import flags
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("mdsthin")

import tfp_profiles
from tests.mdsplus_server import run_mdsplus_server
from tests.support import ROOT
from tfp_profiles.cli import mdsplus_flags
from tfp_profiles.errors import ProfileError, ServerError
from tfp_profiles.formats.readers.mdsplus import MdsplusConfig, Node, read_shot

SHOT = 1160930033
NODES = ["r[m]=\\TOP.TS:R", "time[ms]=dim_of(\\TOP.TS:TE,0)", "te[eV]=\\TOP.TS:TE", "te_error=.TS:TE:ERROR"]


def build_nodes(frame_count=3, channel_count=5):
    te = 100 + 10 * np.arange(frame_count * channel_count, dtype=np.float32).reshape(
        frame_count, channel_count
    )
    return {
        "\\TOP.TS:R": 1 + np.arange(channel_count) / 10,
        "dim_of(\\TOP.TS:TE,0)": 10 * np.arange(frame_count, dtype=np.int32),
        "\\TOP.TS:TE": te,
        ".TS:TE:ERROR": te / 8,
    }


def build_config(address, nodes=NODES, **keywords):
    return MdsplusConfig(address, "electrons", tuple(map(Node.parse, nodes)), **keywords)


def read_frames(arrays, nodes=NODES, shot=SHOT, **keywords):
    with run_mdsplus_server({("ELECTRONS", SHOT): arrays}) as server:
        return tfp_profiles.read(read_shot(build_config(server.address, nodes, **keywords), shot))


@given(st.integers(1, 4), st.integers(1, 4), st.booleans(), st.booleans())
def test_frames_equal_the_arrays_in_either_axis_order(frame_count, channel_count, is_transposed, names_axes):
    expected = build_nodes(frame_count, channel_count)
    arrays = {name: array.T if is_transposed else array for name, array in expected.items()}
    axes = ("channel,time" if is_transposed else "time,channel") if names_axes else None
    if frame_count == channel_count > 1 and not names_axes:
        with pytest.raises(ProfileError, match="--mdsplus_axes"):
            read_frames(arrays)
        return
    frames = read_frames(arrays, axes=axes)
    np.testing.assert_array_equal(frames.te, expected["\\TOP.TS:TE"])
    np.testing.assert_array_equal(frames.te_error, expected[".TS:TE:ERROR"])
    np.testing.assert_array_equal(frames.position[-1], expected["\\TOP.TS:R"])
    np.testing.assert_array_equal(frames.time, expected["dim_of(\\TOP.TS:TE,0)"])
    assert (frames.coordinate, frames.units["te"], frames.units["time"]) == ("major_radius", "eV", "ms")
    assert set(frames.shot) == {SHOT}


@pytest.mark.parametrize(("frame_count", "channel_count"), [(1, 4), (4, 1)])
def test_one_dimensional_values_are_one_profile_or_one_time_trace(frame_count, channel_count):
    arrays = {name: array.ravel() for name, array in build_nodes(frame_count, channel_count).items()}
    assert read_frames(arrays).te.shape == (frame_count, channel_count)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"\\TOP.TS:TE": None}, r"node \\TOP.TS:TE holds no data"),
        ({"\\TOP.TS:TE": np.zeros(0)}, r"node \\TOP.TS:TE holds no data"),
        ({"\\TOP.TS:TE": "text"}, "Give a node of numbers"),
        ({"\\TOP.TS:TE": np.ones((2, 3, 5))}, "at most two axes"),
        ({"\\TOP.TS:R": np.ones(4)}, r"shapes disagree: r \(4,\)"),
        ({"\\TOP.TS:R": np.ones(1)}, "shapes disagree"),
        ({".TS:TE:ERROR": np.ones(5)}, "shapes disagree"),
    ],
)
def test_an_unusable_signal_is_reported_in_one_line(changes, cause):
    with pytest.raises(ProfileError, match=rf"^shot {SHOT}: [^\n]*{cause}[^\n]*\Z") as caught:
        read_frames(build_nodes() | changes)
    assert not isinstance(caught.value, ServerError)


def test_an_ion_system_keeps_its_own_channels_and_times():
    arrays = build_nodes() | {
        "\\CX:R": np.array([110.0, 130.0]),
        "\\CX:T": np.arange(4.0) / 100,
        "\\CX:TI": np.full((4, 2), 2.0),
    }
    nodes = [f"ts:{node}" for node in NODES] + ["cx:r[cm]=\\CX:R", "cx:time[s]=\\CX:T", "cx:ti[keV]=\\CX:TI"]
    frames = read_frames(arrays, nodes)
    assert (frames.te.shape, frames.ions.ti.shape) == ((3, 5), (4, 2))
    np.testing.assert_allclose(frames.ions.position[0], [1.1, 1.3])
    np.testing.assert_allclose(frames.ions.time, [0, 10, 20, 30])


def test_a_missing_node_and_a_missing_shot_are_named():
    with pytest.raises(ProfileError, match=r"node \\TOP.TS:NE cannot be read \(%TREE-W-NNF"):
        read_frames(build_nodes(), [*NODES, "ne=\\TOP.TS:NE"])
    with pytest.raises(ProfileError, match=r'^shot 7: .* cannot open it in tree "electrons"'):
        read_frames(build_nodes(), shot=7)


def test_a_server_that_disconnects_is_a_server_error():
    with pytest.raises(ServerError, match="connection to 127"):
        read_frames(build_nodes() | {"\\TOP.TS:TE": ConnectionError})


@pytest.mark.parametrize(("listens", "cause"), [(False, "failed"), (True, "did not respond within 0.1 s")])
def test_an_unreachable_or_unresponsive_server_is_a_server_error(listens, cause):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        if listens:
            reserved.listen()
        with pytest.raises(ServerError, match=cause):
            read_shot(build_config(f"127.0.0.1:{reserved.getsockname()[1]}", timeout=0.1), SHOT)


@pytest.mark.parametrize(
    "text", ["\\TE*1000", "data(\\TE)", "\\TE;\\NE", "_te", "$SHOT", "dim_of(\\TE,0)+1", "", "\\TE\n\\NE"]
)
def test_only_a_node_path_can_be_sent(text):
    with pytest.raises(ProfileError, match="--mdsplus_node"):
        Node.parse(f"te={text}")


@pytest.mark.parametrize("address", ["ssh://127.0.0.1", "127.0.0.1:0", "127.0.0.1:port", "", "127.0.0.1 "])
def test_a_malformed_address_is_rejected(address):
    with pytest.raises(ProfileError, match="--mdsplus_server"):
        build_config(address)


def test_shot_arguments_are_numbers_or_ranges():
    assert mdsplus_flags.parse_shot_numbers(["7", "5-8"]) == [7, 5, 6, 8]
    for argument in ("0", "8-5", "1e3", "7+1", "shot.h5", str(2**31)):
        with pytest.raises(ProfileError, match="not a shot number"):
            mdsplus_flags.parse_shot_numbers([argument])
    with pytest.raises(ProfileError, match="limit"):
        mdsplus_flags.parse_shot_numbers(["1-2000000000"])


def build_example_array(node):
    """Returns four channels and three times, with values of 1 keV and 2e19 m^-3 in the node's unit."""
    if node.field == "time":
        return np.array([1.0, 2.0, 3.0]) * {"s": 1, "ms": 1e3}[node.unit]
    if node.expression.endswith("PARAM:R"):
        return np.float32(0.69)
    if node.field in ("r", "z"):
        return (np.linspace(0.1, 0.4, 4) + len(node.system) / 100) * {"m": 1, "cm": 100}[node.unit]
    return np.full((4, 3), {"eV": 1e3, "keV": 1.0, "m^-3": 2e19, "cm^-3": 2e13}[node.unit])


@pytest.mark.parametrize(
    ("name", "coordinate"), [("cmod", "height"), ("nstxu", "major_radius"), ("diiid", None)]
)
def test_each_example_flag_file_reads_a_server_with_its_nodes(name, coordinate):
    flag_values, shots = flags.FlagValues(), {}
    mdsplus_flags.define_mdsplus_flags(flag_values)
    with run_mdsplus_server(shots) as server:
        flag_values(
            [
                "fit",
                f"--flagfile={ROOT}/docs/formats/mdsplus/{name}.flags",
                f"--mdsplus_server={server.address}",
            ]
        )
        config = mdsplus_flags.build_mdsplus_config(flag_values)
        shots[config.tree, SHOT] = {node.expression: build_example_array(node) for node in config.nodes}
        systems = read_shot(config, SHOT)
    assert server.expressions == ["TreeOpen($,$)", *(node.expression for node in config.nodes)]
    assert all(system["te"].sizes == {"time": 3, "channel": 4} for system in systems.values())
    if coordinate:  # DIII-D's two chords need an equilibrium.
        frames = tfp_profiles.read(systems).to_units({"te": "eV", "ne": "m^-3"})
        assert (frames.coordinate, frames.te.shape) == (coordinate, (3, 4 * len(systems)))
        assert len(systems) == 1 or set(frames.system) == set(systems)
        np.testing.assert_allclose([frames.te / 1e3, frames.ne / 2e19], 1)
