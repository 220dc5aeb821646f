import numpy as np
import pytest

from tfp_profiles.saved_model import schema
from tfp_profiles.saved_model.runner import get_axis_sizes
from tfp_profiles.serving.padding import add_padding, remove_padding

SIZES = {"channel": 5, "point": 33}
PADDED_SIZES = {"channel": 32, "point": 64}


def build_arrays(axes, sizes):
    """Every other axis has size 40, so that padding or truncating it by mistake changes it."""
    return {name: np.ones((3, *(sizes.get(axis, 40) for axis in names))) for name, names in axes.items()}


@pytest.mark.parametrize("quantities", [("te", "ne"), ("vtor",)])
def test_only_channel_and_point_axes_are_padded_and_truncated(quantities):
    for signature, input_axes in schema.get_input_axes(quantities).items():
        inputs = build_arrays(input_axes, SIZES)
        padded = add_padding(inputs, input_axes)
        for name, expected in build_arrays(input_axes, PADDED_SIZES).items():
            assert padded[name].shape == expected.shape
            assert np.isfinite(padded[name]).sum() == inputs[name].size
        output_axes = schema.get_output_axes(quantities)[signature]
        outputs = build_arrays(output_axes, PADDED_SIZES)
        truncated = remove_padding(outputs, output_axes, get_axis_sizes(inputs, input_axes))
        for name, expected in build_arrays(output_axes, SIZES).items():
            assert truncated[name].shape == expected.shape
