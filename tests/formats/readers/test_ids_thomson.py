import json
import sys

import h5py
import numpy as np
import pytest

from tests.formats.samples import assert_frames_equal, build_frames, write_file
from tfp_profiles import ProfileError, read

EXPECTED = build_frames(z=np.linspace(0, 0.1, 5))


def build_tree():
    channels = [
        {
            "position": {"r": EXPECTED.position[0, i], "z": EXPECTED.z[i]},
            "t_e": {"data": EXPECTED.te[:, i], "data_error_upper": EXPECTED.te_error[:, i]},
            "n_e": {"data": EXPECTED.ne[:, i], "data_error_upper": EXPECTED.ne_error[:, i]},
        }
        for i in range(5)
    ]
    return {"ids_properties": {"homogeneous_time": 1}, "time": EXPECTED.time, "channel": channels}


def iterate_leaves(node, path=()):
    if isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from iterate_leaves(child, (*path, key))
    else:
        yield path, node


def write_json(directory, **structures):
    return write_file(directory / "ods.json", json.dumps(structures, default=np.ndarray.tolist))


def test_omas_json_and_hdf5(tmp_path):
    assert_frames_equal(read(write_json(tmp_path, thomson_scattering=build_tree())), EXPECTED)
    with h5py.File(tmp_path / "ods.h5", "w") as file:
        for path, value in iterate_leaves({"thomson_scattering": build_tree()}):
            file["/".join(map(str, path))] = value
    assert_frames_equal(read(tmp_path / "ods.h5"), EXPECTED)


@pytest.mark.parametrize("version", ["3.39.0", "4.1.1"])
def test_imas_in_memory_as_netcdf_as_a_directory_and_as_one_file(tmp_path, version):
    imas = pytest.importorskip("imas")
    ids = imas.IDSFactory(version).thomson_scattering()
    ids.channel.resize(5)
    for path, value in iterate_leaves(build_tree()):
        node = ids
        for key in path[:-1]:
            node = node[key]
        node[path[-1]] = value
    assert_frames_equal(read(ids), EXPECTED)
    for uri in (str(tmp_path / "ts.nc"), f"imas:hdf5?path={tmp_path}/entry"):
        with imas.DBEntry(uri, "w", dd_version=version) as entry:
            entry.put(ids)
    for name in ("ts.nc", "entry", "entry/master.h5"):
        assert_frames_equal(read(tmp_path / name), EXPECTED)
    assert_frames_equal(
        read((tmp_path / "entry/thomson_scattering.h5").rename(tmp_path / "lone.h5")), EXPECTED
    )


def test_invalid_unset_and_blank_points_are_missing(tmp_path):
    ts = json.loads(json.dumps(build_tree(), default=np.ndarray.tolist))
    signals = [channel["t_e"] for channel in ts["channel"]]
    signals[0]["validity"] = -2
    signals[1]["validity_timed"] = [0, -2, -1]
    signals[2]["data"][0] = -9e40
    signals[3]["data"][2] = signals[3]["data_error_upper"][2] = 0
    missing = np.isnan(read(write_json(tmp_path, thomson_scattering=ts)).te)
    assert missing.astype(int).tolist() == [[1, 0, 1, 0, 0], [1, 1, 0, 0, 0], [1, 0, 0, 1, 0]]


def test_time_bases_of_their_own_and_moving_positions(tmp_path):
    ts = build_tree() | {"ids_properties": {"homogeneous_time": 0}, "time": []}
    for i, channel in enumerate(ts["channel"]):
        channel["t_e"]["time"] = channel["n_e"]["time"] = EXPECTED.time + (i > 2) * 1e-5
    ts["channel"][0]["delta_position"] = {"r": [0, 0.02], "time": [1.0, 1.04]}
    actual = read(write_json(tmp_path, thomson_scattering=ts))
    np.testing.assert_array_equal(actual.te, EXPECTED.te)
    np.testing.assert_allclose(actual.position[:, 0], [1.8, 1.81, 1.82])
    assert actual.system.tolist() == ["time base 1"] * 3 + ["time base 2"] * 2


def test_core_profiles_points_keep_their_own_positions(tmp_path):
    electrons = {
        "temperature_fit": {"rho_tor_norm": [0.1, 0.5], "measured": [900, 500]},
        "density_fit": {"rho_tor_norm": [0.2, 0.6], "measured": [3e19, 2e19]},
    }
    actual = read(
        write_json(tmp_path, core_profiles={"profiles_1d": [{"time": 2.0, "electrons": electrons}]})
    )
    assert (actual.coordinate, actual.time.tolist()) == ("rho_tor", [2.0])
    assert actual.position[actual.usable("te")].tolist() == [0.1, 0.5]
    assert actual.position[actual.usable("ne")].tolist() == [0.2, 0.6]


def test_without_imas_python_the_message_names_the_extra(tmp_path, monkeypatch):
    with h5py.File(tmp_path / "ts.nc", "w") as file:
        file.attrs["data_dictionary_version"] = "4.1.1"
        file.create_group("thomson_scattering")
    monkeypatch.setitem(sys.modules, "imas", None)
    with pytest.raises(ProfileError, match=r"tfp-profiles\[imas\]"):
        read(tmp_path / "ts.nc")
