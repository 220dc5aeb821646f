"""Te and ne through a shot, from cylindrical particle and heat transport equations.

Time is in confinement times. No profile has a formula: pedestals and internal barriers come from dips in the
diffusivity, and the scrape-off layer from a loss along open field lines.
"""

import numpy as np
from scipy.linalg import solve_banded

from baselines.transport_simulator.devices import MachineKind

_FACES = np.linspace(0, 1.4, 421)
_CELL_WIDTH = _FACES[1]
RHO = (_FACES[1:] + _FACES[:-1]) / 2
_INNER_FACES = _FACES[1:-1]
_TIME_STEP = 0.08
_WARMUP_STEP_COUNT = 12


def evolve_profiles(
    kind: MachineKind, frame_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Te and ne, each [frame, RHO], in the units of `kind`."""
    onset = rng.uniform(-0.5, 0.5) * frame_count if rng.random() < kind.h_mode_probability else np.inf
    width = rng.uniform(0.018, 0.05)
    edge_barrier = _evaluate_gaussian(_INNER_FACES, 1 - rng.uniform(0.6, 1.0) * width, width)
    heat_depth, particle_depth = rng.uniform(2, 3.5), rng.uniform(1.5, 3)
    inner_barrier = (
        (rng.random() < 0.2)
        * rng.uniform(0.8, 1.8)
        * _evaluate_gaussian(_INNER_FACES, rng.uniform(0.25, 0.6), 0.08)
    )
    island = (
        (rng.random() < 0.15)
        * rng.uniform(1.5, 3)
        * _evaluate_gaussian(_INNER_FACES, rng.uniform(0.45, 0.8), 0.05)
    )
    shape = (
        0.12 * (1 + rng.uniform(1, 6) * _INNER_FACES ** rng.uniform(1.5, 3)) * np.exp(island - inner_barrier)
    )
    pinch = -_INNER_FACES * (rng.uniform(0, 1.5) if kind.has_sawteeth else rng.uniform(-1, 0.6))
    stiffness, threshold = rng.uniform(0, 0.8), rng.uniform(1.5, 3.5)
    open_lines = 0.5 + 0.5 * np.tanh((RHO - 1.01) / 0.012)
    heat_loss, particle_loss = (open_lines * 0.4 / rng.uniform(*r) ** 2 for r in ((0.03, 0.07), (0.04, 0.1)))
    neutrals = _normalize_source(np.exp(-np.hypot(RHO - 1, 0.03) / rng.uniform(0.04, 0.18)))
    beam = rng.uniform(0, 0.15) * _normalize_source(_evaluate_gaussian(RHO, 0, 0.5))
    ohmic = _normalize_source(_evaluate_gaussian(RHO, 0, 0.55))
    waves = _normalize_source(
        _evaluate_gaussian(RHO, float(rng.choice([0.0, rng.uniform(0.1, 0.5)])), rng.uniform(0.1, 0.35))
    )
    powers, fuelling = (
        np.interp(range(frame_count), [0, frame_count / 2, frame_count], rng.lognormal(0, s, 3))
        for s in (0.8, 0.3)
    )
    mixing = rng.uniform(0.2, 0.4) if kind.has_sawteeth and rng.random() < 0.5 else 0.0
    pellet_rate = rng.choice([0, 0.12], p=[0.8, 0.2])

    te, ne = np.ones_like(RHO), np.ones_like(RHO)
    history = np.empty((2, frame_count, len(RHO)))
    for i in range(-_WARMUP_STEP_COUNT, frame_count):
        row, step = max(i, 0), _TIME_STEP if i >= 0 else 2.0
        is_elm = i >= 0 and rng.random() < 0.1
        barrier = edge_barrier * np.clip((row - onset) / 2, 0, 1) * (0.4 if is_elm else 1)
        is_crash = mixing and i >= 0 and rng.random() < 0.25
        turbulence = shape * (1 + 100 * np.exp(-((_INNER_FACES / mixing) ** 6))) if is_crash else shape
        source = fuelling[row] * (neutrals + beam)
        if i >= 0 and rng.random() < pellet_rate:
            source = source + rng.uniform(0.1, 0.3) * ne[0] / step * _evaluate_gaussian(
                RHO, rng.uniform(0.55, 0.85), 0.1
            )
        diffusivity = 0.6 * turbulence * np.exp(-particle_depth * barrier)
        wall = 0.01 * ne[0] * particle_loss
        previous_ne, ne = (
            ne,
            _solve_implicit_step(ne / step + source + wall, 1 / step + particle_loss, diffusivity, pinch),
        )
        excess = np.clip(-np.diff(np.log(te)) / _CELL_WIDTH / threshold - 1, 0, 1) * (_INNER_FACES < 0.85)
        conductivity = turbulence * (1 + stiffness * excess) * np.exp(-heat_depth * barrier)
        conductivity *= (ne[1:] + ne[:-1]) / 2 + 0.3 * ne[0]
        heating = ohmic + powers[row] * waves + 0.004 * te[0] * ne[0] * heat_loss
        te = _solve_implicit_step(
            previous_ne * te / step + heating, ne / step + ne[0] * heat_loss, conductivity, 0 * pinch
        )
        history[:, row] = te, ne
    peaks = np.array([kind.te, kind.ne]) * rng.lognormal(0, 0.35, 2)
    history *= (peaks / history.max(axis=2).mean(axis=1))[:, None, None]
    return history[0], history[1]


def _solve_implicit_step(
    source: np.ndarray, loss: np.ndarray, diffusivity: np.ndarray, pinch: np.ndarray
) -> np.ndarray:
    """Solves loss u + div(flux) = source by finite volumes, with flux = diffusivity (pinch u - u')."""
    outward = _INNER_FACES * diffusivity * (1 / _CELL_WIDTH + pinch / 2) / _CELL_WIDTH
    inward = _INNER_FACES * diffusivity * (1 / _CELL_WIDTH - pinch / 2) / _CELL_WIDTH
    bands = np.zeros((3, len(RHO)))
    bands[0, 1:], bands[1], bands[2, :-1] = -inward, RHO * loss, -outward
    bands[1, :-1] += outward
    bands[1, 1:] += inward
    return solve_banded((1, 1), bands, RHO * source)


def _evaluate_gaussian(rho: np.ndarray, center: float, width: float) -> np.ndarray:
    return np.exp(-(((rho - center) / width) ** 2))


def _normalize_source(source: np.ndarray) -> np.ndarray:
    return source / (source @ RHO * _CELL_WIDTH)
