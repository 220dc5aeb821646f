"""Student-t noise on the linear scale, with learned scale and degrees of freedom (Eq. 11)."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras
from tensorflow_probability import distributions as tfd

from tfp_profiles.model.architecture import Architecture
from tfp_profiles.model.discretization import Discretization
from tfp_profiles.model.layers import apply_to_last_axis, get_layer_variables
from tfp_profiles.model.links import LINK_FUNCTIONS
from tfp_profiles.model.observations import NormalizedObservations
from tfp_profiles.model.spline import Spline, evaluate_spline

# The network gives the logarithms of these.
_INITIAL_NOISE_PARAMETERS = {
    "reported": 1.0,  # Times the reported error.
    "relative": 0.04,  # Times f: calibration.
    "absolute": 0.003,  # Background.
    "counting": 0.04,  # Times sqrt(f), for a point with no reported error.
    "displacement": 0.05,  # Times the change of f per uniform knot: an error in position.
    "df": 3.0,
    "skewness": 1.0,
}
NOISE_PARAMETER_COUNT = len(_INITIAL_NOISE_PARAMETERS)
# float32 normal equations fail silently on errors much smaller than this.
MIN_RELATIVE_NOISE = 0.008
_MAX_ABS_LOG = 12.0


class Noise(NamedTuple):
    """Each is [..., frame, quantity, channel]. `eta` is the spline; `skewness` is None for symmetric noise."""

    eta: tf.Tensor
    profile: tf.Tensor
    scale: tf.Tensor
    df: tf.Tensor
    skewness: tf.Tensor | None

    def build_distribution(self) -> tfd.Distribution:
        if self.skewness is None:
            return tfd.StudentT(self.df, self.profile, self.scale)
        return tfd.TwoPieceStudentT(self.df, self.profile, self.scale, self.skewness)

    def get_one_sided_scale(self, value: tf.Tensor) -> tf.Tensor:
        """Returns the scale on the side of the profile where `value` lies."""
        if self.skewness is None:
            return self.scale
        return tf.where(value > self.profile, self.scale * self.skewness, self.scale / self.skewness)

    def compute_weight(self, value: tf.Tensor) -> tf.Tensor:
        """Returns a point's influence on the fit, relative to Gaussian noise of the same scale."""
        return (self.df + 1) / (self.df + ((value - self.profile) / self.get_one_sided_scale(value)) ** 2)


class Likelihood(tf.Module):
    """The network's inputs are position and the profiles.

    It never sees a measured value, and the reported error only adds to its variance: both come from the same
    photons, so it could infer the value from the error.
    """

    def __init__(self, spline: Spline, architecture: Architecture) -> None:
        super().__init__()
        self._spline, self._has_skewed_noise = spline, architecture.has_skewed_noise
        self._quantity_count, self.link = len(architecture.quantities), LINK_FUNCTIONS[architecture.link]
        self.hidden = tf_keras.layers.Dense(16, activation="tanh")
        self.output = tf_keras.layers.Dense(
            self._quantity_count * NOISE_PARAMETER_COUNT, kernel_initializer="zeros"
        )
        self.output(self.hidden(tf.zeros([1, 1 + self._quantity_count])))

    def __call__(
        self,
        coefficients: tf.Tensor,
        noise_log_factors: tf.Tensor,
        observations: NormalizedObservations,
        discretization: Discretization,
    ) -> Noise:
        """
        Args:
            coefficients: [..., frame, quantity, knot].
            noise_log_factors: [frame, NOISE_PARAMETER_COUNT * quantity], added to the network's output.
        """
        knots, count = discretization.knots, self._quantity_count
        position = tf.zeros_like(coefficients[..., :1, :]) + self._spline.normalize_location(knots.location)
        features = tf.linalg.matrix_transpose(tf.concat([position, tf.tanh(coefficients / 4) * 2], axis=-2))
        initial = np.log(list(_INITIAL_NOISE_PARAMETERS.values()), dtype=np.float32).repeat(count)
        logs = apply_to_last_axis(lambda rows: self.output(self.hidden(rows)), features)
        logs = tf.linalg.matrix_transpose(logs + (noise_log_factors + initial)[..., None, :])
        used_count = NOISE_PARAMETER_COUNT - (not self._has_skewed_noise)
        splines = [
            knots.compute_first_difference(coefficients),
            coefficients,
            logs[..., : used_count * count, :],
        ]
        at_points = evaluate_spline(discretization.rows, tf.concat(splines, axis=-2))
        slope, eta, *logs = tf.split(
            tf.clip_by_value(at_points, -_MAX_ABS_LOG, _MAX_ABS_LOG), used_count + 2, -2
        )
        reported, relative, absolute, counting, displacement, df, *skewness = map(tf.exp, logs)
        profile = self.link.invert(eta)
        derivative = self.link.get_derivative(profile)
        variance = (
            (reported * observations.error) ** 2
            + (relative * profile) ** 2
            + ((displacement * slope) ** 2 + MIN_RELATIVE_NOISE**2) * derivative**2
            + absolute**2
            + counting**2 * derivative * (1 - observations.has_error)
        )
        return Noise(eta, profile, tf.sqrt(variance), 1 + tf.minimum(df, 50.0), next(iter(skewness), None))

    def get_variables(self) -> dict[str, tf.Variable]:
        return get_layer_variables(hidden=self.hidden, output=self.output)
