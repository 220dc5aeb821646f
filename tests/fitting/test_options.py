import json
import re
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
from absl import flags
from hypothesis import given
from hypothesis import strategies as st

from tfp_profiles import ProfileError, Status
from tfp_profiles.cli import fit_flags
from tfp_profiles.cli.main import main
from tfp_profiles.fitting.options import FitOptions
from tfp_profiles.formats import write_archive


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"smoth_time": True}, "Use smooth_time"),
        ({"channel_gains": "no"}, "True or False"),
        ({"smoothing": np.nan}, "smoothing is nan"),
        ({"samples": 1.5}, "an integer"),
        ({"samples": 10_001}, "to 10,000"),
        ({"grid": "0,1"}, "grid is '0,1'"),
        ({"times": [np.inf]}, "times is [inf]"),
        ({"pool": (2, 1)}, "smaller first"),
        ({"pool": (1, 2), "smooth_time": True}, "cannot be combined"),
        ({"phase": (0, 1)}, "require each other"),
        ({"events": [1, 2], "phase": (80, 99)}, "between 0 and 1"),
        ({"events": "absent.txt", "phase": (0, 1)}, "absent.txt: cannot be read"),
        ({"interferometer": [1, 2, 3]}, "rows of time and line integral"),
        ({"exclude": "7-3"}, 'cannot exclude "7-3"'),
        ({"minor_radius": 0.6}, "Add --derived"),
    ],
)
def test_invalid_options_name_their_cause(options, cause):
    with pytest.raises(ProfileError, match=re.escape(cause)):
        FitOptions.from_keywords(options)


@given(
    st.sampled_from(sorted(FitOptions.__dataclass_fields__)),
    st.recursive(
        st.none() | st.floats() | st.integers() | st.text("te:-,.019", max_size=8), st.lists, max_leaves=4
    ),
)
def test_any_value_is_rejected_or_serializable(name, value):
    try:
        options = FitOptions(**{name: value})
    except ProfileError:
        return
    assert json.dumps(json.loads(options.to_json())[name]) == json.dumps(value)


def test_options_are_checked_before_tensorflow_loads():
    script = """
import sys, tfp_profiles
try:
    tfp_profiles.fit(tfp_profiles.Frames(position=[0], te=[1], coordinate="reff"), smoothing=-1)
except tfp_profiles.ProfileError:
    print("tensorflow" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize(
    ("fields", "options", "cause"),
    [
        ({}, {"exclude": 80}, "from 0 to 79"),
        ({"system": "core"}, {"exclude": "system:edge"}, "are: core"),
        ({"time": None}, {"exclude": "time:0:1"}, "no times"),
        ({"time": None}, {"pool": (0, 1)}, "no times"),
        ({}, {"samples": 10_000, "grid": (0, 1, 100)}, "frames x samples x grid points"),
        ({}, {"pool": (0, 1)}, "to be contiguous"),
        ({}, {"interferometer": [[0, 1e19]]}, "lengths along the chord"),
        ({}, {"derived": True, "minor_radius": 1}, "not a length"),
        ({"shot": np.arange(120) // 60}, {"events": [0, 1], "phase": (0, 1)}, "several shots"),
    ],
)
def test_options_incompatible_with_the_frames_are_rejected(
    fitter, create_shot, monkeypatch, fields, options, cause
):
    monkeypatch.setattr("tfp_profiles.data.shots._MAX_BATCH_FRAMES", 100)
    with pytest.raises(ProfileError, match=cause):
        fitter.fit(create_shot(120, **fields), **options)


def test_excluded_points_have_no_effect_but_stay_in_the_result(fitter, create_shot):
    frames = create_shot(10, system=np.where(np.arange(80) < 70, "core", "edge"))
    corrupted, items = frames.replace(te=frames.te.copy()), ["te:3-5,9", "system:edge", "time:0.015:0.03"]
    corrupted.te[:, [3, 4, 5, 9, 75]] *= 1.2
    result = fitter.fit(corrupted, exclude=items)
    np.testing.assert_array_equal(result["te"], fitter.fit(frames, exclude=items)["te"])
    np.testing.assert_array_equal(result["te_measured"], corrupted.te)
    assert np.flatnonzero(result["ne_weight"][0] == 0).tolist() == [9, *range(70, 80)]
    assert np.flatnonzero(result["status"] == Status.TOO_FEW_POINTS).tolist() == [2, 3]
    assert json.loads(result.attrs["options"])["exclude"] == items


def test_more_smoothing_reduces_curvature(fitter, create_shot):
    frames = create_shot(1, ne=1 + 0.1 * np.sin(25 * np.abs(np.linspace(-1.1, 1.12, 80))))
    rough, smooth = (
        fitter.fit(frames, smoothing=x, grid=(0, 0.7, 50))["ne_log_gradient"] for x in (0.1, 1000)
    )
    assert np.abs(np.diff(smooth)).sum() < 0.7 * np.abs(np.diff(rough)).sum()


def test_flags_have_the_defaults_of_the_options_and_parse_to_them():
    fit_flags.define_option_flags(flag_values := flags.FlagValues())
    flag_values(["fit"])
    assert FitOptions(**fit_flags.get_option_keywords(flag_values)) == FitOptions()
    flag_values(
        ["fit", "--nochannel_gains", "--samples=4", "--smoothing=2.5", "--exclude=3", "--exclude=te:5"]
    )
    expected = FitOptions(channel_gains=False, samples=4, smoothing=2.5, exclude=["3", "te:5"])
    assert FitOptions(**fit_flags.get_option_keywords(flag_values)) == expected


def test_the_command_writes_what_python_returns(fitter, create_shot, tmp_path):
    frames, source, output = create_shot(12), tmp_path / "shot.h5", tmp_path / "fit.h5"
    write_archive(source, [frames])
    options = ["--smooth_time", "--samples=4", "--derived", "--exclude=3,te:5"]
    assert main(["fit", str(source), f"--output={output}", "--verbose", *options]) == 0
    expected = fitter.fit(frames, smooth_time=True, samples=4, derived=True, exclude=["3,te:5"])
    with xr.open_dataset(output) as actual:
        assert actual.attrs["options"] == expected.attrs["options"]
        assert set(actual.variables) == set(expected.variables)
        for name in ("te", "ne_std", "te_samples", "pe", "ne_gain"):
            np.testing.assert_allclose(actual[name], expected[name], rtol=5e-3)
