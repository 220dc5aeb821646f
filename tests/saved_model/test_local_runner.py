import re
import subprocess
import sys

import pytest
import tensorflow as tf

from tfp_profiles.errors import ProfileError
from tfp_profiles.saved_model.local_runner import build_session_config

# What `tf.config` gives on a machine with GPUs, after the caller hid all but one and enabled memory growth.
GPU_CONFIG = tf.compat.v1.ConfigProto(
    device_count={"CPU": 1, "GPU": 1}, gpu_options={"visible_device_list": "2", "allow_growth": True}
)


@pytest.mark.parametrize("device", ["", "/job:localhost/replica:0/task:0/device:CPU:0"])
def test_a_session_sees_no_gpu_unless_one_is_requested(device):
    config = build_session_config(GPU_CONFIG, device)
    assert dict(config.device_count) == {"CPU": 1, "GPU": 0}


def test_a_requested_gpu_is_used_with_the_callers_settings():
    config = build_session_config(GPU_CONFIG, "/device:GPU:0")
    assert (config.device_count["GPU"], config.gpu_options) == (1, GPU_CONFIG.gpu_options)
    with pytest.raises(ProfileError, match="sees no GPU"):
        build_session_config(tf.compat.v1.ConfigProto(device_count={"CPU": 1, "GPU": 0}), "/device:GPU:0")


def test_a_fit_initializes_no_eager_device_and_follows_a_device_block():
    """In a new process, since logical devices can be configured only before their first use."""
    program = """
import numpy as np, sys, tensorflow as tf, tfp_profiles
frames = tfp_profiles.simulate(40)
expected = tfp_profiles.fit(frames, channel_gains=False)
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
tf.debugging.set_log_device_placement(True)
with tf.device("CPU:1"):
    np.testing.assert_allclose(tfp_profiles.fit(frames, channel_gains=False)["te"], expected["te"], rtol=1e-3)
"""
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr[-2000:]
    assert re.search(r"\(PartitionedCall\): \S*/device:CPU:1\n", process.stdout + process.stderr)
