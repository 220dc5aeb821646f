import numpy as np
import pytest
import xarray as xr

from tests.formats.samples import assert_frames_equal, build_frames
from tfp_profiles import ProfileError, read

SQUARE = build_frames(count=4, channels=4)


def build_dataset():
    fields = {"Te": "te", "dTe": "te_error", "n_e": "ne", "n_e_err": "ne_error"}
    return xr.Dataset(
        {k: (("time", "R"), getattr(SQUARE, v), {"units": SQUARE.units[v[:2]]}) for k, v in fields.items()},
        {"time": ("time", SQUARE.time, {"units": "s"}), "R": ("R", SQUARE.position[0], {"units": "m"})},
    )


@pytest.mark.parametrize("order", [("time", "R"), ("R", "time")])
@pytest.mark.parametrize("engine", [None, "h5netcdf", "scipy"])
def test_axes_are_found_by_name_even_in_a_square_array(tmp_path, order, engine):
    source = build_dataset().transpose(*order)
    if engine:
        source.to_netcdf(tmp_path / "a.nc", engine=engine)
    assert_frames_equal(read(tmp_path / "a.nc" if engine else source), SQUARE)


def test_fill_values_are_missing_under_the_archives_names_too(tmp_path):
    source = build_dataset().rename(Te="te", R="position")
    source["te"] = source["te"].where(source["position"] > 1.85)
    source.to_netcdf(tmp_path / "a.nc", engine="h5netcdf", encoding={"te": {"_FillValue": -999.0}})
    assert np.isnan(read(tmp_path / "a.nc", coordinate="major_radius").te[:, 0]).all()


def test_one_time_and_time_spans():
    assert_frames_equal(read(build_dataset().isel(time=2)), SQUARE[2])
    spans = np.array([1000, 1020, 1040, 1060], "timedelta64[ms]").astype("timedelta64[ns]")
    assert_frames_equal(read(build_dataset().assign_coords(time=spans)), SQUARE)


def test_unclear_axes_are_refused():
    unnamed = xr.Dataset({"te": (("a", "b"), SQUARE.te), "R": (("a", "b"), SQUARE.position)})
    with pytest.raises(ProfileError, match="counts frames"):
        read(unnamed)
    with pytest.raises(ProfileError, match="time and channel only"):
        read(build_dataset().expand_dims(laser=2))
