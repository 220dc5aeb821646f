import numpy as np
import pytest

from tfp_profiles.model.architecture import Architecture
from tfp_profiles.training.example_cache import ExampleCache
from tfp_profiles.training.synthetic_examples import generate_synthetic_examples


@pytest.fixture(scope="session")
def small_architecture():
    return Architecture(
        knot_count=16,
        basis_count=4,
        component_count=2,
        component_rank=2,
        hidden_width=8,
        joint_iteration_count=1,
    )


@pytest.fixture(scope="session")
def synthetic_cache():
    cache = ExampleCache()
    for example in generate_synthetic_examples(6, Architecture(), 60, np.random.default_rng(0)):
        cache.append(*example)
    return cache
