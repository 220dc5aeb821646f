import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfp_profiles
from tfp_profiles import ProfileError
from tfp_profiles.data.frames import POINT_FIELDS, concatenate_frames
from tfp_profiles.fitting.fitter import resolve_fitter
from tfp_profiles.formats import write_archive
from tfp_profiles.formats.chunks import Chunks
from tfp_profiles.saved_model.manifest import Manifest, get_bundled_model_directory
from tfp_profiles.simulation.machine import Machine
from tfp_profiles.training.example_cache import ExampleCache
from tfp_profiles.training.pseudo_labels import PseudoLabelDataset
from tfp_profiles.training.training_archive import TrainingArchive

FRAMES = tfp_profiles.simulate(260, 0, Machine(channel_count=30), shot_length=10)


def create_archive(**files):
    return TrainingArchive(
        {name: [frames] for name, frames in files.items()}, Manifest.read(get_bundled_model_directory("reff"))
    )


def sample_frames(training_archive, count=10**6):
    return concatenate_frames([frames for _, frames in training_archive.sample_shots(count)])


@pytest.mark.parametrize(
    ("dropped", "split", "min_run_length"),
    [([], "campaigns", 20), (["campaign"], "shots", 8), (["campaign", "shot", "time"], "blocks of time", 15)],
)
def test_adjacent_frames_are_held_out_together(dropped, split, min_run_length):
    dataset = PseudoLabelDataset([("a", FRAMES.replace(**dict.fromkeys(dropped)))], resolve_fitter("reff"))
    runs = np.split(dataset.held_out_rows, np.flatnonzero(np.diff(dataset.held_out_rows) > 1) + 1)
    assert dataset.split == split
    assert min(map(len, runs)) >= min_run_length
    assert sorted([*dataset.training_rows, *dataset.held_out_rows]) == list(range(len(dataset.cache)))


def test_a_sample_is_whole_shots_from_all_over_the_archive():
    shots, counts = np.unique(sample_frames(create_archive(a=FRAMES), count=60).shot, return_counts=True)
    assert 50 <= counts.sum() <= 70
    assert counts.min() >= 8
    assert shots.max() > 20


def test_empty_frames_and_mixed_units_give_the_clean_archive():
    empty = FRAMES[:40].replace(te=np.full((40, 30), np.nan), ne=-np.abs(FRAMES.ne_error[:40]))
    other = FRAMES[100:].to_units({"te": "eV", "ne": "cm^-3", "position": "mm"})
    clean, mixed = create_archive(a=FRAMES), create_archive(a=FRAMES[:100], b=empty, c=other)
    for name in POINT_FIELDS:
        np.testing.assert_allclose(
            getattr(sample_frames(mixed), name), getattr(sample_frames(clean), name), rtol=1e-9
        )


@pytest.mark.parametrize(
    "change", [{"coordinate": "rho_tor"}, {"coordinate": "height"}, {"units": FRAMES.units | {"ne": "arb"}}]
)
def test_a_file_that_cannot_join_the_others_is_named(change):
    with pytest.raises(ProfileError, match=r"^odd: "):
        create_archive(first=FRAMES, odd=FRAMES.replace(**change))


def test_a_corrupt_file_is_named(tmp_path):
    write_archive(path := tmp_path / "cut.h5", [FRAMES])
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(ProfileError, match=r"cut\.h5"):
        TrainingArchive(
            {"good": [FRAMES], str(path): Chunks(path)}, Manifest.read(get_bundled_model_directory("reff"))
        )


def test_too_few_frames_are_refused():
    with pytest.raises(ProfileError, match="training needs"):
        create_archive(a=FRAMES[:5])


@given(widths=st.lists(st.integers(1, 9), min_size=1, max_size=5))
def test_the_cache_returns_rows_of_any_width(widths):
    cache = ExampleCache()
    for width in widths:
        cache.append(dict.fromkeys(POINT_FIELDS, np.full((2, width), width)), {"position": np.zeros((2, 3))})
    np.testing.assert_array_equal(
        np.nansum(cache.read_batch(range(len(cache)))["te"], axis=1), np.repeat(widths, 2) ** 2
    )
