"""The bundled models' architectures and training batches."""

import numpy as np

from tfp_profiles.data.quantities import ION_QUANTITIES, get_point_fields
from tfp_profiles.model.architecture import Architecture
from tfp_profiles.training.augmentation import augment_batch
from tfp_profiles.training.example_cache import Arrays, ExampleCache
from tfp_profiles.training.synthetic_examples import generate_synthetic_examples

ARCHITECTURES = {
    "flux": Architecture(),
    "chord": Architecture(is_symmetric=False, knot_count=64),
} | {
    f"{quantity}_{family}": Architecture(
        family == "flux", (quantity,), knot_count=36, basis_count=8, component_rank=4
    )
    for quantity in ION_QUANTITIES
    for family in ("flux", "chord")
}
TRAINED_QUANTITIES = {"n_impurity": "ti", "omega_tor": "vtor"}
"""These quantities use the weights of another with the same link, whose training frames include their shapes."""


# A few widths let the kernels reuse their plans.
_WIDTH_MULTIPLE = 32
_WIDTH_GROUP_COUNT = 6


class SimulatedDataset:
    """Frames of random machines."""

    def __init__(self, architecture: Architecture, seed: int | list[int]) -> None:
        self.architecture, self._rng = architecture, np.random.default_rng(seed)
        self._cache = ExampleCache(channel_count=640 if len(architecture.quantities) > 1 else 96)
        self._channel_counts: list[int] = []

    def add_machines(self, machine_count: int) -> None:
        for points, labels in generate_synthetic_examples(
            machine_count, self.architecture, self._cache.channel_count, self._rng
        ):
            self._cache.append(points, labels)
            frame_count, channel_count = points["position"].shape
            self._channel_counts += [channel_count] * frame_count

    def sample_frames(self, frame_count: int, rng: np.random.Generator) -> Arrays:
        return self._cache.read_batch(rng.integers(len(self._cache), size=frame_count))

    def build_batch(self, frame_count: int, rng: np.random.Generator) -> Arrays:
        """Returns frames of similar channel counts with little padding."""
        candidates = rng.integers(len(self._cache), size=_WIDTH_GROUP_COUNT * frame_count)
        rows = rng.choice(
            np.reshape(sorted(candidates, key=self._channel_counts.__getitem__), (-1, frame_count))
        )
        width = -(-self._channel_counts[rows[-1]] // _WIDTH_MULTIPLE) * _WIDTH_MULTIPLE
        batch = self._cache.read_batch(rows)
        batch |= {name: batch[name][:, :width] for name in get_point_fields(self.architecture.quantities)}
        return augment_batch(batch, self.architecture, rng)
