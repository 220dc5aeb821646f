import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.formats.samples import assert_frames_equal, build_frames, write_file
from tfp_profiles import Frames, ProfileError, formats, read

STAMPS = st.lists(st.floats(0, 1), min_size=1, max_size=8)


def test_files_with_other_channels_units_and_timestamps(tmp_path):
    core, edge = build_frames(shot=7), build_frames(count=2, channels=2, time=[1.0201, 1.03])
    formats.write_archive(tmp_path / "core.h5", [core])
    formats.write_archive(
        tmp_path / "edge.h5", [edge.to_units({"te": "keV", "time": "ms", "position": "mm"})]
    )
    actual = read([tmp_path / "core.h5", tmp_path / "edge.h5"])
    np.testing.assert_allclose(actual.time, [1, 1.02, 1.03, 1.04])
    np.testing.assert_allclose(actual.te[[0, 1, 3], :5], core.te)
    np.testing.assert_allclose(actual.te[:, 5:], [[np.nan] * 2, *edge.te, [np.nan] * 2])
    assert (actual.system.tolist(), actual.shot.tolist()) == (["core"] * 5 + ["edge"] * 2, [7] * 4)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(STAMPS, min_size=2, max_size=3), st.floats(0, 0.3))
def test_each_measurement_appears_once_within_the_tolerance(timestamps, tolerance):
    parts = [build_frames(count=len(time), channels=1, time=time, te=np.c_[time]) for time in timestamps]
    actual = read(parts, time_tolerance=tolerance)
    for column, time in zip(actual.te.T, timestamps, strict=True):
        assert sorted(column[np.isfinite(column)]) == sorted(time)
        assert np.nanmax(np.abs(column - actual.time)) <= tolerance


@pytest.mark.parametrize(("second", "count"), [((0.9, 1.0), 3), ((0.1, 0.5), 6)])
def test_close_timestamps_in_a_table_join_unless_they_are_a_burst(tmp_path, second, count):
    rows = [
        f"{t + dt},{x},5" for t in (1, 1.02, 1.04) for dt, xs in ((0, (0.1, 0.5)), (1e-5, second)) for x in xs
    ]
    assert len(read(write_file(tmp_path / "a.csv", "\n".join(["t,psi_n,Te", *rows])))) == count


def test_a_system_column_in_any_letter_case(tmp_path):
    text = "t,system,R,Te\n1,core,1,9\n1.001,edge,2,3\n1.02,Core,1,8\n1.021,edge,2,2\n1.04,core,1,7\n"
    actual = read(write_file(tmp_path / "a.csv", text))
    np.testing.assert_array_equal(actual.te, [[9, 3], [8, 2], [7, np.nan]])
    assert actual.system.tolist() == ["core", "edge"]


def test_systems_with_no_common_time_give_a_warning(caplog):
    assert len(read([build_frames(), build_frames(time=[1000, 1020, 1040])])) == 6
    assert "--time_tolerance" in caplog.text


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"shot": 8}, "one shot"), ({"time": None}, "no times"), ({"coordinate": "height"}, "one coordinate")],
)
def test_invalid_input_is_refused(changes, cause):
    with pytest.raises(ProfileError, match=cause):
        read([build_frames(shot=7), build_frames(**changes)])


def test_files_of_te_and_of_ne_share_their_channels():
    both = build_frames()
    assert_frames_equal(read([both.select_quantities(["te"]), both.select_quantities(["ne"])]), both)
    assert read([both, both.replace(te=2 * both.te)]).channel_count == 10


def test_ions_keep_their_channels_and_times_in_the_electrons_units():
    units = {"position": "mm", "ti": "keV", "time": "ms"}
    ions = Frames(position=[1900, 2100], coordinate="major_radius", ti=[[2, 1]], time=[1005], units=units)
    frames = read({"cx": ions, "thomson": build_frames(shot=7)})
    assert_frames_equal(frames, build_frames(shot=7))
    np.testing.assert_allclose([*frames.ions.position[0], *frames.ions.time], [1.9, 2.1, 1.005])
    assert (frames.ions.ti.tolist(), frames[1:].ions.shot.tolist()) == ([[2, 1]], [7])


def test_two_vertical_chords_are_not_one():
    chords = [build_frames(position=[radius] * 5, z=np.linspace(0, 0.8, 5)) for radius in (1.7, 2.0)]
    assert read(chords[0]).coordinate == "height"
    with pytest.raises(ProfileError, match=r"several chords.*--equilibrium"):
        read(chords)
