"""The simulated frames for training, tuning and testing. Their seeds are disjoint."""

import numpy as np

from baselines.problems import Problem
from baselines.transport_simulator import charge_exchange
from baselines.transport_simulator import shots as transport_shots
from tfp_profiles.data.frames import Frames, concatenate_frames
from tfp_profiles.simulation import shots

SIMULATORS = {
    "first": shots.simulate,
    "second": lambda frame_count, seed: transport_shots.simulate(frame_count, seed, "rho_pol"),
    "second_chord": lambda frame_count, seed: transport_shots.simulate(frame_count, seed, "major_radius"),
    "cx": lambda frame_count, seed: charge_exchange.simulate(frame_count, seed, "rho_pol"),
    "cx_chord": lambda frame_count, seed: charge_exchange.simulate(frame_count, seed, "major_radius"),
}
TRAINING_SEED = 0
VALIDATION_SEEDS = range(1000, 1050)
TEST_SEEDS = range(2000, 2020)
CAMPAIGN_FRAME_COUNT = 100


def simulate_training_frames(frame_count: int) -> Frames:
    return SIMULATORS["first"](frame_count, TRAINING_SEED)


def build_validation_problem(simulator: str) -> Problem:
    return _interleave_campaigns(simulator, VALIDATION_SEEDS)


def build_test_problem(simulator: str) -> Problem:
    return _interleave_campaigns(simulator, TEST_SEEDS)


def _interleave_campaigns(simulator: str, seeds: range) -> Problem:
    """Interleaves one shuffled campaign per seed, so that any prefix is a representative sample."""
    campaigns, ranks = [], []
    for seed in seeds:
        frames = Problem.from_frames(SIMULATORS[simulator](CAMPAIGN_FRAME_COUNT, seed)).frames
        assert frames.shot is not None
        campaigns.append(frames.replace(campaign=seed, shot=seed * CAMPAIGN_FRAME_COUNT + frames.shot))
        ranks.append(np.random.default_rng(seed).permutation(len(campaigns[-1])))
    return Problem.from_frames(concatenate_frames(campaigns))[
        np.argsort(np.concatenate(ranks), kind="stable")
    ]
