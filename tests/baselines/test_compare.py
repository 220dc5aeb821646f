import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from baselines import runs, table
from baselines.problems import Problem
from baselines.transport_simulator import shots as transport_shots
from tfp_profiles import formats


def run_compare(*arguments):
    command = [sys.executable, "-m", "baselines.compare", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])


def parse_row(text, title):
    row = next(line for line in text.splitlines() if line.startswith(f"| {title} |"))
    return [cell.strip() for cell in row.split("|")[2:-1]]


@pytest.fixture
def measurements():
    return transport_shots.simulate(12, 4).replace(truth=None)


def test_held_out_points_and_their_errors_never_reach_a_method(measurements):
    problem = Problem.from_frames(measurements)
    observed = problem.get_observed_frames()
    assert 0.1 < problem.held_out.mean() < 0.3
    assert np.isnan(
        [getattr(observed, k)[problem.held_out] for k in ("te", "te_error", "ne", "ne_error")]
    ).all()


def test_a_negative_prediction_is_scored(measurements):
    problem = Problem.from_frames(measurements)
    assert problem.compute_score({"te": 1.1 * problem.frames.te}, "te_mean") == pytest.approx(
        100 * np.log(1.1)
    )
    assert problem.compute_score({"te": -problem.frames.te}, "te_mean") == pytest.approx(100 * np.log(1000))


def test_table_reports_a_known_error_its_coverage_and_a_missing_frame():
    problem = Problem.from_frames(transport_shots.simulate(11))
    fit = {k: 1.1 * getattr(problem.frames.truth, k) for k in ("te", "te_gradient", "ne", "ne_gradient")}
    fit |= {"te_std": 0.1 * fit["te"], "ne_std": 0.01 * fit["ne"]}
    fit["te"][0] = np.nan
    text = table.render_table(problem, [runs.Run("High", dict.fromkeys(problem.metric_names, fit), 0.002)])
    assert parse_row(text, "High")[2:] == ["10.00", "10.00", "100 / 100", "0 / 0", "90.0", "2.00"]


def test_command_compares_on_a_users_file(measurements, tmp_path):
    formats.write_archive(tmp_path / "shot.h5", [measurements])
    process = run_compare(tmp_path / "shot.h5", "--methods=spline", f"--output={tmp_path / 'table.md'}")
    assert process.returncode == 0, process.stderr
    for title in ("tfp-profiles", "Robust spline"):
        assert all(2 < float(cell) < 25 for cell in parse_row((tmp_path / "table.md").read_text(), title)[:4])


@pytest.mark.parametrize(
    ("argument", "message"), [("--methods=kriging", 'no method "kriging"'), ("absent.h5", "absent.h5")]
)
def test_command_explains_bad_input(argument, message):
    process = run_compare(argument)
    assert process.returncode == 1
    assert message in process.stderr
    assert "Traceback" not in process.stderr
