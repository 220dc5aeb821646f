import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from tfp_profiles import TrainConfig
from tfp_profiles.model.architecture import Architecture
from tfp_profiles.model.profile_model import ProfileModel
from tfp_profiles.training.initialization import average_with_initial_weights, initialize_from_pretrained


def create_constant_model(architecture, value):
    model = ProfileModel(architecture)
    model.set_weights({key: np.full_like(array, value) for key, array in model.get_weights().items()})
    return model


@pytest.mark.parametrize(("frame_count", "basis_count", "expected"), [(200, 4, 2), (5000, 4, 3), (200, 6, 3)])
def test_only_a_small_archives_model_of_the_same_sizes_is_averaged(
    small_architecture, frame_count, basis_count, expected
):
    model = create_constant_model(dataclasses.replace(small_architecture, basis_count=basis_count), 3)
    average_with_initial_weights(model, create_constant_model(small_architecture, 1), frame_count)
    assert all((array == expected).all() for array in model.get_weights().values())


@pytest.mark.parametrize("bases", [1, 8])
def test_fewer_bases_than_the_rank_of_the_mixture_give_a_working_model(synthetic_cache, bases):
    sample, pretrained = (
        synthetic_cache.read_batch(range(len(synthetic_cache))),
        ProfileModel(Architecture(component_rank=12)),
    )
    model = initialize_from_pretrained(
        pretrained, sample, 200, TrainConfig(bases=bases), tf.distribute.get_strategy()
    )
    theta = model.infer(model.mask(sample)).posterior.theta
    assert theta.shape[1] == 2 + bases
    assert np.isfinite(theta).all()
