import numpy as np
import pytest

from tests.support import assert_fits_close

EXPECTED = {
    "te": np.array([[1000.0, 10.0, np.nan]]),
    "te_std": np.array([[30.0, 1.0, np.nan]]),
    "te_predicted": np.array([[1000.0, 10.0, 5.0]]),
    "status": np.array([0]),
}


def test_a_hundredth_of_a_standard_deviation_is_accepted():
    assert_fits_close(EXPECTED | {"te": EXPECTED["te"] + 0.01 * EXPECTED["te_std"]}, EXPECTED)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("te", [[1000.0, 10.1, np.nan]]),
        ("te", [[1000.0, 10.0, 1.0]]),
        ("te", [[1000.0, np.nan, np.nan]]),
        ("te_std", [[30.0, 1.05, np.nan]]),
        ("te_predicted", [[1000.0, 10.5, 5.0]]),
        ("status", [1]),
    ],
)
def test_a_difference_at_the_edge_is_detected_though_it_is_small_relative_to_the_peak(name, values):
    with pytest.raises(AssertionError, match=name):
        assert_fits_close(EXPECTED | {name: np.array(values)}, EXPECTED)
