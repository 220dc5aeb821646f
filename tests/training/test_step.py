import dataclasses
import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from tests.support import ROOT
from tfp_profiles import ProfileError, TrainConfig
from tfp_profiles.data.quantities import ELECTRON_QUANTITIES, get_point_fields
from tfp_profiles.model.profile_model import ProfileModel
from tfp_profiles.saved_model.export import restore_model
from tfp_profiles.saved_model.manifest import get_bundled_model_directory
from tfp_profiles.training.augmentation import augment_batch, hold_out_channels
from tfp_profiles.training.losses import compute_losses
from tfp_profiles.training.step import build_step, use_full_precision
from tfp_profiles.training.strategy import create_strategy


def build_worker_environments():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (a, b)]}
    return [
        {"TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": "worker", "index": i}})}
        for i in (0, 1)
    ]


@pytest.mark.parametrize("strategy", ["mirrored", "multi_worker"])
def test_two_replicas_give_the_gradients_of_one_device(strategy):
    program = [sys.executable, "-m", "tests.training.replicas", strategy]
    environments = build_worker_environments() if strategy == "multi_worker" else [{}]
    processes = [
        subprocess.Popen(program, env=os.environ | e, cwd=ROOT, stdout=subprocess.PIPE) for e in environments
    ]
    try:
        assert max(float(process.communicate(timeout=400)[0]) for process in processes) < 2e-3
    finally:
        for process in processes:
            process.kill()


def test_the_compiled_step_has_static_shapes_and_full_precision_float32_products(
    synthetic_cache, small_architecture
):
    model, rng = ProfileModel(small_architecture), np.random.default_rng(0)
    batch = augment_batch(synthetic_cache.read_batch([10, 11]), small_architecture, rng)
    batch |= hold_out_channels(batch, small_architecture.quantities, rng)
    inputs, initial = tf.nest.map_structure(tf.constant, (batch, np.zeros(2, np.int32))), model.get_weights()
    with use_full_precision():
        step = build_step(
            model,
            tf_keras.optimizers.legacy.Adam(),
            tf.distribute.get_strategy(),
            TrainConfig(),
            jit_compile=True,
        )
        assert np.isfinite(step(*inputs)["gradient_norm"])
        text = tf.function(step, jit_compile=True).experimental_get_compiler_ir(*inputs)(stage="hlo")
    assert any((initial[key] != value).any() for key, value in model.get_weights().items())
    products = [line for line in text.splitlines() if " dot(" in line or " convolution(" in line]
    assert len(products) > 100
    assert all("operand_precision={highest,highest}" in line for line in products)
    assert "f64[" not in text
    assert "dimension-size" not in text
    assert tf.config.experimental.tensor_float_32_execution_enabled()


@pytest.mark.parametrize("has_skewed_noise", [False, True])
def test_missing_values_errors_and_positions_leave_gradients_finite(
    synthetic_cache, small_architecture, has_skewed_noise
):
    model = ProfileModel(dataclasses.replace(small_architecture, has_skewed_noise=has_skewed_noise))
    batch, rng = synthetic_cache.read_batch([5, 15, 25]), np.random.default_rng(0)
    for offset, name in enumerate(get_point_fields(ELECTRON_QUANTITIES)):
        batch[name][:, offset::11] = np.nan
    batch["ne"][1], batch["te_error"][2, :3] = np.nan, np.inf
    batch["target_ne"][1] = batch["target_ne_slope"][1] = np.nan
    batch = augment_batch(batch, small_architecture, rng)
    batch = tf.nest.map_structure(tf.constant, batch | hold_out_channels(batch, ELECTRON_QUANTITIES, rng))
    with tf.GradientTape() as tape:
        total = compute_losses(model, batch, tf.constant([0, 0]), TrainConfig())["total"]
    assert 0 < tf.linalg.global_norm(tape.gradient(total, model.trainable_variables)) < np.inf


def test_the_elbo_objective_trains_the_residual_variance_toward_a_higher_elbo(synthetic_cache):
    model, config = restore_model(get_bundled_model_directory("reff")), TrainConfig(objective="elbo")
    batch = tf.nest.map_structure(tf.constant, synthetic_cache.read_batch(np.tile(np.arange(24), 4)))
    offset = model.get_variables()["encoder/2/variance_offset"]
    with tf.GradientTape() as tape:
        before = tf.reduce_mean(compute_losses(model, batch, tf.constant([0, 0]), config)["total"])
    direction, norm = tf.linalg.normalize(tape.gradient(before, offset))
    offset.assign_sub(0.3 * direction)
    after = tf.reduce_mean(compute_losses(model, batch, tf.constant([0, 0]), config)["total"])
    assert float(before - after) == pytest.approx(0.3 * float(tf.squeeze(norm)), rel=0.4)


def test_a_failure_to_reach_a_tpu_keeps_its_cause(monkeypatch):
    def fail(name):
        raise ImportError("cloud-tpu-client is missing")

    monkeypatch.setattr(tf.distribute.cluster_resolver, "TPUClusterResolver", fail)
    with pytest.raises(ProfileError, match="cloud-tpu-client is missing"):
        create_strategy("tpu")
