"""The devices that training runs on."""

import os

import tensorflow as tf

from tfp_profiles.errors import ProfileError


def create_strategy(name: str) -> tf.distribute.Strategy:
    """Call it before any other use of TensorFlow: workers and TPUs must be initialized first."""
    if name == "multi_worker":
        if "TF_CONFIG" not in os.environ:
            raise ProfileError("--strategy=multi_worker needs the TF_CONFIG variable. See docs/training.md.")
        return tf.distribute.MultiWorkerMirroredStrategy()
    if name == "tpu":
        tpu_name = os.environ.get("TPU_NAME", "local")
        try:
            resolver = tf.distribute.cluster_resolver.TPUClusterResolver(tpu_name)
            tf.config.experimental_connect_to_cluster(resolver)
            tf.tpu.experimental.initialize_tpu_system(resolver)
        except (ValueError, RuntimeError, ImportError, tf.errors.OpError) as error:
            raise ProfileError(
                f'--strategy=tpu cannot initialize the TPU "{tpu_name}" ({type(error).__name__}: {error!s:.300}). '
                "It needs a TPU build of TensorFlow, and a TPU VM or TPU_NAME. See docs/training.md."
            ) from error
        return tf.distribute.TPUStrategy(resolver)
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if name == "mirrored" or (name == "auto" and len(devices) > 1):
        return tf.distribute.MirroredStrategy(devices)
    return tf.distribute.OneDeviceStrategy(devices[0].name)


def get_device_type(strategy: tf.distribute.Strategy) -> str:
    """Returns CPU, GPU or TPU."""
    return tf.DeviceSpec.from_string(strategy.extended.worker_devices[0]).device_type


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    """Whether this is the process that writes files."""
    return bool(strategy.extended.should_checkpoint)
