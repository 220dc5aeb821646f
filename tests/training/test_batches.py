import numpy as np
import pytest

import tfp_profiles
from tfp_profiles import TrainConfig
from tfp_profiles.fitting.fitter import resolve_fitter
from tfp_profiles.model.architecture import Architecture
from tfp_profiles.training.batches import create_batch_builder
from tfp_profiles.training.pseudo_labels import PseudoLabelDataset
from tfp_profiles.training.synthetic_examples import build_replay_dataset


@pytest.mark.parametrize(("is_symmetric", "span"), [(True, (0.0, 0.7)), (False, (2400.0, 4900.0))])
def test_replay_frames_lie_in_the_span_and_their_slopes_match_their_labels(is_symmetric, span):
    cache = build_replay_dataset(8, Architecture(is_symmetric, span=span), 140, np.random.default_rng(0))
    batch = cache.read_batch(range(len(cache)))
    position = batch["target_position"]
    assert span[0] <= position.min() < position.max() < span[1]
    assert batch["te"].shape[1] == 140
    rise = np.diff(position) * (batch["target_te_slope"][:, 1:] + batch["target_te_slope"][:, :-1]) / 2
    assert np.nanmedian(rise / np.diff(batch["target_te"])) == pytest.approx(1, abs=0.02)


@pytest.fixture(scope="module")
def sample_batch():
    dataset = PseudoLabelDataset([("shot", tfp_profiles.simulate(50))], resolve_fitter("reff"))

    def sample(config):
        build_batch = create_batch_builder(
            dataset, Architecture(span=(0.0, 0.75)), config, 16, 10, np.random.default_rng(0)
        )
        return build_batch(np.random.default_rng(1))

    return sample


def test_half_of_a_small_archives_batch_is_replay_and_excluded_from_the_elbo(sample_batch):
    batch = sample_batch(TrainConfig())
    assert {len(array) for array in batch.values()} == {16}
    assert batch["elbo_weight"][:8].any()
    assert not batch["elbo_weight"][8:].any()
    assert (batch["te"].shape[1], batch["held_out_te"].shape[1]) == (119, 21)


def test_the_elbo_objective_gets_the_archives_frames_unchanged(sample_batch):
    batch, measured = (
        sample_batch(TrainConfig(objective="elbo")),
        tfp_profiles.simulate(50).te.astype(np.float32),
    )
    assert batch["elbo_weight"].all()
    assert all(any(np.array_equal(row, frame, equal_nan=True) for frame in measured) for row in batch["te"])
