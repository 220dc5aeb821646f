import tracemalloc

import h5py
import numpy as np
import pytest
import xarray as xr

from tests.formats.samples import assert_frames_equal, build_frames, build_result, write_file
from tfp_profiles import Frames, ProfileError, formats, read
from tfp_profiles.data.frames import Truth
from tfp_profiles.data.species import parse_species
from tfp_profiles.formats.readers import archive, size_limits


def write_chunks(path, *chunks):
    formats.write_archive(path, chunks)
    return path


def test_round_trip_also_through_xarray(tmp_path):
    original = build_frames(shot=[1, 1, 2], campaign=["a", "a", "é"], z=np.arange(5.0), system=list("cccee"))
    assert_frames_equal(read(write_chunks(tmp_path / "a.h5", original)), original)
    assert_frames_equal(read(xr.load_dataset(tmp_path / "a.h5")), original)


def test_long_archives_stream(tmp_path, monkeypatch):
    monkeypatch.setattr(size_limits, "POINTS_PER_CHUNK", 20)
    path = write_chunks(tmp_path / "a.h5", build_frames(count=10))
    assert [len(chunk) for chunk in formats.read_chunks(path)] == [4, 4, 2]
    assert_frames_equal(read(path), build_frames(count=10))


def test_plain_h5py_with_flags(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(position=[0.1, 0.5], te=[[5.0, 4.0]], te_error=[[500.0, 400.0]])
        file["te"].attrs["units"], file["te_error"].attrs["units"] = np.bytes_("keV"), "eV"
    with pytest.raises(ProfileError, match="Pass --coordinate"):
        read(tmp_path / "a.h5")
    np.testing.assert_allclose(read(tmp_path / "a.h5", coordinate="rho_tor").te_error, [[0.5, 0.4]])


def test_convert_unifies_units_widths_and_missing_fields(tmp_path):
    first = build_frames(channels=3, time=None, ne=None, ne_error=None, units={"te": "eV", "position": "m"})
    second = build_frames().to_units({"te": "keV", "position": "mm"})
    paths = [
        write_chunks(tmp_path / f"{i}.h5", x)
        for i, x in enumerate([first, second, build_frames(shot=7, channels=4)])
    ]
    formats.convert(paths, tmp_path / "all.h5")
    joined = read(tmp_path / "all.h5")
    assert joined.shot.tolist() == [-1] * 3 + [-2] * 3 + [7] * 3
    assert joined.units == build_frames().units
    assert np.isnan(joined.time[:3]).all() and np.isnan(joined.te[:3, 3:]).all()
    assert_frames_equal(joined[3:6], build_frames(shot=-2))
    formats.convert([tmp_path / "all.h5", paths[1]], tmp_path / "more.h5")
    assert len(set(read(tmp_path / "more.h5").shot)) == 4


def test_among_several_files_units_only_fill_gaps(tmp_path):
    bare = write_file(tmp_path / "bare.csv", "R [m],Te\n1.5,2000\n")
    named = write_file(tmp_path / "named.csv", "R [m],Te [keV]\n1.5,3\n")
    formats.convert([bare, named], tmp_path / "all.h5", units="te=eV")
    assert read(tmp_path / "all.h5").te.tolist() == [[2000], [3000]]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"z": np.ones(5)}, "differ in z"),
        ({"system": "core"}, "system is text here but absent"),
        ({"campaign": 3}, "campaign is a number here but absent"),
        ({"shot": "a"}, "shot is text"),
        ({"coordinate": "reff"}, "is on reff"),
        ({"units": {"position": "m"}}, "--units=te"),
        ({"units": build_frames().units | {"ne": "arb"}}, "cannot convert"),
    ],
)
def test_convert_names_the_file_that_does_not_fit_and_leaves_nothing(tmp_path, changes, cause):
    paths = [
        write_chunks(tmp_path / "a.h5", build_frames()),
        write_chunks(tmp_path / "b.h5", build_frames(**changes)),
    ]
    with pytest.raises(ProfileError, match=rf"b\.h5: .*{cause}"):
        formats.convert(paths, tmp_path / "all.h5")
    assert sorted(tmp_path.iterdir()) == paths


def test_invalid_input_is_refused(tmp_path):
    with h5py.File(write_chunks(tmp_path / "new.h5", build_frames()), "a") as file:
        file.attrs["format_version"] = archive.FORMAT_VERSION + 1
    with h5py.File(tmp_path / "huge.h5", "w") as file:
        file["position"] = np.arange(100.0)
        file.create_dataset("te", (10**12, 100), "f4", chunks=(10, 100))
    write_file(tmp_path / "cut.h5", (tmp_path / "new.h5").read_bytes()[:3000])
    formats.write_result(tmp_path / "fit.h5", [build_result()])
    causes = {
        "new": "Upgrade",
        "huge": "claims",
        "cut": "cut short",
        "fit": "result of a fit",
        "no": "no such file",
    }
    for name, cause in causes.items():
        with pytest.raises(ProfileError, match=rf"{name}\.h5: .*{cause}"):
            read(tmp_path / f"{name}.h5")


def test_ions_round_trip_with_their_species_and_truth(tmp_path):
    values = np.array([[3.0, -2.0]])
    truth = Truth(values, values, vtor=values, vtor_gradient=2 * values)
    keywords = {
        "position": [1.0, 2.0],
        "coordinate": "major_radius",
        "units": {"vtor": "km/s"},
        "truth": truth,
    }
    original = Frames(
        vtor=values, vtor_error=[1, 1], impurity=parse_species("Ar16+"), machine="JET", **keywords
    )
    actual = read(write_chunks(tmp_path / "a.h5", original))
    assert_frames_equal(actual, original)
    assert (actual.quantities, actual.impurity, actual.machine) == (("vtor",), original.impurity, "JET")
    np.testing.assert_array_equal(actual.truth.vtor_gradient, 2 * values)


def test_the_memory_of_convert_does_not_grow_with_the_frame_count(tmp_path, monkeypatch):
    monkeypatch.setattr(size_limits, "POINTS_PER_CHUNK", 20_000)
    peaks = []
    for chunk_count in (3, 12):
        path = write_chunks(tmp_path / f"{chunk_count}.h5", build_frames(200 * chunk_count, 100))
        tracemalloc.start()
        formats.convert([path], tmp_path / "all.h5", overwrite=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.25 * peaks[0]
