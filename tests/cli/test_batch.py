"""`tfp-profiles batch`, with real workers and fits."""

import csv
import subprocess

import numpy as np
import psutil
import pytest
import xarray as xr

import tfp_profiles
from tests.support import COMMAND, assert_fits_close, is_running, wait_until
from tfp_profiles.cli.fit_job import FitJob
from tfp_profiles.cli.main import main
from tfp_profiles.formats import write_archive


def read_summary(directory):
    with (directory / "summary.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def load_result(path):
    return xr.load_dataset(path, engine="h5netcdf", decode_timedelta=False)


def test_a_killed_batch_resumes_and_gives_the_results_of_fit(tmp_path, run_command):
    shots, output = [tfp_profiles.simulate(12, seed, shot_length=12) for seed in range(6)], tmp_path / "out"
    for index, shot in enumerate(shots):
        write_archive(tmp_path / "in" / f"{index}.h5", [shot])
    (tmp_path / "in" / "notes.txt").write_text("no measurements here\n")
    arguments = ["batch", "in", "--output=out", "--workers=1"]
    with subprocess.Popen([COMMAND, *arguments], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        first_line, children = process.stdout.readline(), psutil.Process(process.pid).children()
        process.kill()
    assert first_line.startswith("[1/7] ")
    assert len(children) == 1
    wait_until(lambda: not is_running(children[0].pid))
    finished = {path: path.stat().st_mtime_ns for path in output.glob("*.fit.*")}

    process = run_command(*arguments, cwd=tmp_path)
    assert (process.returncode, process.stderr) == (0, "")
    assert f"7 inputs: 6 fitted, 1 failed ({len(finished)} in earlier runs)" in process.stdout
    assert finished == {path: path.stat().st_mtime_ns for path in finished}
    *rows, failure = read_summary(output)
    assert (failure["file"], failure["outcome"]) == ("in/notes.txt", "failed")
    assert failure["error"].startswith("in/notes.txt: ")
    for index, row in enumerate(rows):
        expected = tfp_profiles.fit(tfp_profiles.read(tmp_path / "in" / f"{index}.h5"))
        assert_fits_close(load_result(output / row["result"]), expected)
        assert (row["frame_count"], row["status_ok"]) == ("12", str(np.sum(expected["status"].values == 0)))
    assert not [*tmp_path.rglob(".partial-*"), *output.glob(".watch/scratch")]


def test_fit_and_batch_read_shot_numbers_from_an_mdsplus_server(tmp_path, capfd, monkeypatch):
    pytest.importorskip("mdsthin")
    from tests.mdsplus_server import run_mdsplus_server

    monkeypatch.chdir(tmp_path)
    simulated = tfp_profiles.simulate(6, shot_length=6)
    arrays = {
        name: getattr(simulated, name) for name in ("position", "time", "te", "te_error", "ne", "ne_error")
    }
    units = simulated.units | {"te_error": "", "ne_error": ""}
    with run_mdsplus_server({("TS", 7): {f"\\{name}": array.T for name, array in arrays.items()}}) as server:
        options = [f"--mdsplus_server={server.address}", "--mdsplus_tree=ts", "--coordinate=reff"]
        options += [f"--mdsplus_node={name}[{units[name]}]=\\{name}" for name in arrays]
        assert main(["fit", "7", "--output=fit.h5", *options]) == 0
        assert main(["batch", "7-8", "--output=out", "--workers=1", *options]) == 0
    expected = tfp_profiles.fit(
        tfp_profiles.Frames(coordinate="reff", units=simulated.units, shot=7, **arrays)
    )
    for path in ("fit.h5", "out/7.fit.h5"):
        assert_fits_close(load_result(path), expected)
    fitted, missing = read_summary(tmp_path / "out")
    assert (fitted["file"], fitted["outcome"], missing["outcome"]) == ("7", "fitted", "failed")
    assert "cannot open it in tree" in missing["error"]
    capfd.readouterr()
    assert main(["fit", "7", "--output=other.h5", *options]) == 1
    (line,) = capfd.readouterr().err.splitlines()
    assert "--mdsplus_server" in line


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing"], "missing: there is no such file"),
        (["in", "--pattern=*.dat"], "--pattern"),
        (["in", "--workers=0"], "workers"),
        (["in", "--timeout=nan"], "timeout"),
        (["in", "--grid=0,1"], "grid"),
        (["in", "--model=missing"], "holds no model"),
        (["in", "--output=in"], "summary.csv: this would overwrite"),
        (["in/1.csv", "--output=in"], "--overwrite"),
        (["7", "--mdsplus_tree=ts"], "--mdsplus_server"),
    ],
)
def test_a_usage_error_stops_it_before_anything_is_written(tmp_path, monkeypatch, capfd, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    for name in ("1.csv", "summary.csv"):
        (tmp_path / "in" / name).write_text("r,te\n")
    assert main(["batch", "--output=out", *arguments]) != 0
    (line,) = capfd.readouterr().err.splitlines()
    assert cause in line
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["1.csv", "in", "summary.csv"]


def test_each_shot_gets_the_equilibria_that_match_its_name(tmp_path):
    for name in ("g7.100", "g7.200", "g70.100"):
        (tmp_path / name).touch()
    job = FitJob({}, {}, {"equilibrium": [f"{tmp_path}/g{{shot}}.*"]}, {})
    for source in (7, tmp_path / "7.csv"):
        assert [path.name for path in job.list_auxiliary_paths([source])] == ["g7.100", "g7.200"]
    assert job.list_auxiliary_paths() == []


def test_a_file_that_is_not_a_result_is_not_replaced(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    for name in ("1.h5", "1.h5.fit.h5"):
        write_archive(name, [tfp_profiles.simulate(2)])
    measurements = (tmp_path / "1.h5.fit.h5").read_bytes()
    assert main(["batch", "1.h5", "--output=."]) == 1
    assert "--overwrite" in capfd.readouterr().err
    assert (tmp_path / "1.h5.fit.h5").read_bytes() == measurements
