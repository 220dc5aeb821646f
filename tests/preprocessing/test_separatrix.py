import numpy as np
import pytest

from tfp_profiles import Frames, ProfileError, formats, read
from tfp_profiles.formats.readers import size_limits


def compute_pedestal(rho):
    """80 eV at 1."""
    return 10 + 70 * (1 - np.tanh((np.abs(rho) - 0.98) / 0.02)) / (1 - np.tanh(1))


def test_the_separatrix_moves_to_the_given_te_on_each_side_despite_outliers():
    true = np.concatenate([-np.linspace(1.08, 0.8, 36), np.linspace(0.8, 1.08, 36)])
    wrong = np.where(true < 0, 0.96, [[1.03], [1.01], [1.02]])
    te = compute_pedestal(true) * np.random.default_rng(0).lognormal(0, 0.05, (3, 72))
    te[0, -3], te[0, 45], te[2] = 5000, 0.5, np.nan
    measured = Frames(position=true * wrong, te=te / 1000, coordinate="rho_pol", units={"te": "keV"})
    np.testing.assert_allclose(read(measured, separatrix_te=80).position, [true] * 3, atol=0.002)
    with pytest.raises(ProfileError, match="does not cross"):
        read(measured, separatrix_te=8000)


def test_a_side_without_edge_points_moves_with_the_other():
    true = np.concatenate([[-0.5], np.linspace(0.8, 1.08, 36)])
    measured = Frames(
        position=np.sign(true) * (1.03 * true) ** 2, te=compute_pedestal(true), coordinate="psi_n"
    )
    actual = read(measured, separatrix_te=80, units="te=eV", coordinate="rho_pol")
    np.testing.assert_allclose(actual.position[0], true, atol=0.001)


def test_the_separatrix_is_aligned_by_shot_whatever_the_chunk_size(tmp_path, monkeypatch):
    true = np.linspace(0.8, 1.08, 36)
    scale = np.repeat([1.03, 0.97, 1.0], 4)[:, None]
    te = np.tile(compute_pedestal(true), (12, 1))
    te[[2, 3, 4, 5, 8, 9, 10, 11]] = np.nan
    measured = Frames(
        position=true * scale, te=te, coordinate="rho_pol", shot=np.repeat([1, 2, 3], 4), units={"te": "eV"}
    )
    formats.write_archive(tmp_path / "shots.h5", [measured])
    monkeypatch.setattr(size_limits, "POINTS_PER_CHUNK", 72)
    np.testing.assert_allclose(
        read(tmp_path / "shots.h5", separatrix_te=80).position, [true] * 12, atol=0.001
    )
