"""Workbooks, .npz, MATLAB files, gzip, packed HDF5 and groups hold the same shot."""

import gzip

import h5py
import numpy as np
import openpyxl
import pytest
import xarray as xr
from scipy.io import savemat

from tests.formats.readers import test_dataset, test_table
from tests.formats.samples import assert_frames_equal, build_frames, write_file
from tfp_profiles import ProfileError, formats, read
from tfp_profiles.formats.readers import size_limits

EXPECTED = build_frames(ne=None, ne_error=None, units={"position": "m", "te": "eV", "time": "s"})
ARRAYS = {
    "R_m": EXPECTED.position[0],
    "time_s": EXPECTED.time,
    "Te": EXPECTED.te.T,
    "Te_err": EXPECTED.te_error.T,
    "Te_units": "eV",
}


def write_workbook(path, *sheet_names):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes on the calibration"])
    for name in sheet_names:
        sheet = workbook.create_sheet(name)
        for row in (["Shot 12"], [], test_table.HEADER.split(",")):
            sheet.append(row)
        for row in test_table.ROWS:
            sheet.append([float(cell) if cell else None for cell in row.split(",")])
    workbook.save(path)
    return path


def test_a_workbook_gives_its_only_table_or_the_chosen_one(tmp_path):
    assert_frames_equal(read(write_workbook(tmp_path / "a.xlsx", "core")), test_table.EXPECTED)
    path = write_workbook(tmp_path / "b.xlsx", "core", "edge")
    with pytest.raises(ProfileError, match=r'"core", "edge". Choose one with --group'):
        read(path)
    assert_frames_equal(read(path, group="edge"), test_table.EXPECTED)


def test_arrays_find_their_axes_by_length(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", **ARRAYS)
    savemat(tmp_path / "a.mat", ARRAYS)
    savemat(tmp_path / "structure.mat", {"thomson": ARRAYS, "gain": 3.0})
    with h5py.File(tmp_path / "v73.mat", "w", userblock_size=512) as file:
        file.update({name: np.atleast_2d(array).T for name, array in ARRAYS.items() if name != "Te_units"})
        file["Te_units"] = np.uint16([[ord("e")], [ord("V")]])
        file["Te_units"].attrs["MATLAB_class"] = np.bytes_("char")
    with (tmp_path / "v73.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    for path in tmp_path.iterdir():
        assert_frames_equal(read(path), EXPECTED)


def test_arrays_of_one_length_are_a_long_table(tmp_path):
    columns = {"time_s": np.repeat(EXPECTED.time, 5), "R_m": EXPECTED.position.ravel()}
    np.savez(tmp_path / "a.npz", Te_eV=EXPECTED.te.ravel(), dTe=EXPECTED.te_error.ravel(), **columns)
    assert_frames_equal(read(tmp_path / "a.npz"), EXPECTED)


def test_a_square_array_without_named_axes_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", R=[1.0, 2.0], time=[0.1, 0.2], Te=[[4, 3], [2, 1]])
    with pytest.raises(ProfileError, match="either axis could be time"):
        read(tmp_path / "a.npz")


def test_objects_in_npz_are_not_unpickled(tmp_path, caplog):
    class CreatesFile:
        def __reduce__(self):
            return open, (str(tmp_path / "unpickled"), "w")

    np.savez(tmp_path / "a.npz", header=np.array([CreatesFile()]), **ARRAYS)
    assert_frames_equal(read(tmp_path / "a.npz"), EXPECTED)
    assert "never unpickled" in caplog.text and not (tmp_path / "unpickled").exists()


def test_gzip_of_text_and_of_hdf5(tmp_path, monkeypatch):
    formats.write_archive(tmp_path / "a.h5", [test_table.EXPECTED])
    for content in (test_table.CLEAN.encode(), (tmp_path / "a.h5").read_bytes()):
        assert_frames_equal(read(write_file(tmp_path / "a.gz", gzip.compress(content))), test_table.EXPECTED)
    monkeypatch.setattr(size_limits, "MAX_DECOMPRESSED_BYTES", 100)
    with pytest.raises(ProfileError, match="more than 100 bytes"):
        read(tmp_path / "a.gz")


def test_packed_values_in_an_archive(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(position=[1.0, 2.0, 3.0], te=np.int16([[100, 90, -999]]), ne=np.float32([[4, 1e36, 2]]))
        file["te"].attrs.update(scale_factor=10.0, add_offset=5.0, _FillValue=np.int16(-999))
        file["ne"].attrs["missing_value"] = 1e36
    frames = read(tmp_path / "a.h5", coordinate="major_radius")
    np.testing.assert_array_equal([frames.te[0], frames.ne[0]], [[1005, 905, np.nan], [4, np.nan, 2]])


def test_netcdf_groups(tmp_path):
    path, dataset = tmp_path / "a.nc", test_dataset.build_dataset()
    xr.Dataset(attrs={"machine": "MAST"}).to_netcdf(path, engine="h5netcdf")
    dataset.to_netcdf(path, "a", group="ts/core", engine="h5netcdf")
    assert_frames_equal(read(path), test_dataset.SQUARE)
    assert read(path).machine == "MAST"
    dataset.isel(time=[0]).to_netcdf(path, "a", group="ts/edge", engine="h5netcdf")
    with pytest.raises(ProfileError, match=r'"ts/core", "ts/edge". Choose one with --group'):
        read(path)
    assert_frames_equal(read(path, group="/ts/edge"), test_dataset.SQUARE[0])
