import numpy as np
import tensorflow as tf

from tfp_profiles.saved_model.weights import build_checkpoint_root, read_weights


def test_weights_are_read_by_key_whatever_their_order(tmp_path):
    variables = {
        "encoder/10/bias": tf.Variable([1.0]),
        "encoder/2/bias": tf.Variable([2.0]),
        "a": tf.Variable([3.0]),
    }
    tf.train.Checkpoint(build_checkpoint_root(variables)).write(str(tmp_path / "variables" / "variables"))
    weights = read_weights(tmp_path, format_version=2)
    np.testing.assert_equal(weights, {"a": [3.0], "encoder/2/bias": [2.0], "encoder/10/bias": [1.0]})
