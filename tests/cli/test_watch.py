import contextlib
import subprocess

import pytest
import xarray as xr

import tfp_profiles
from tests.support import COMMAND, assert_fits_close
from tfp_profiles.cli.main import main
from tfp_profiles.formats import write_archive


@pytest.fixture
def input_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


WATCH_ARGUMENTS = ["watch", "in", "--output=out", "--interval=0.05", "--nochannel_gains"]


@contextlib.contextmanager
def start_watch():
    with subprocess.Popen([COMMAND, *WATCH_ARGUMENTS], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline().startswith("Watching in")
            yield process
        finally:
            process.kill()


def test_it_fits_new_files_records_a_bad_file_and_resumes_after_a_kill(input_directory, capfd):
    output, shots = input_directory.parent / "out", [tfp_profiles.simulate(5, seed) for seed in range(2)]
    with start_watch() as process:
        (input_directory / "bad.csv").write_text("no measurements here\n")
        assert process.stdout.readline().startswith("bad.csv: failed: ")
        write_archive(input_directory / "1.h5", shots[:1])
        assert process.stdout.readline().startswith("1.h5: 5 frames")
    write_archive(input_directory / "2.h5", shots[1:])
    assert main([*WATCH_ARGUMENTS, "--once", "--output_format=csv"]) == 0
    # Another flag retries the failure, but not the success.
    assert sorted(line.partition(":")[0] for line in capfd.readouterr().out.splitlines()[1:]) == [
        "2.h5",
        "bad.csv",
    ]
    assert "bad.csv" in (output / "bad.csv.fit.error.txt").read_text()
    assert "te_std" in (output / "2.h5.fit.csv").read_text()
    result = xr.load_dataset(output / "1.h5.fit.h5", engine="h5netcdf", decode_timedelta=False)
    assert_fits_close(
        result, tfp_profiles.fit(tfp_profiles.read(input_directory / "1.h5"), channel_gains=False)
    )


def test_sigterm_ends_it_cleanly(input_directory):
    with start_watch() as process:
        process.terminate()
        assert process.wait(60) == 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing", "--output=out"], "missing: is not a directory"),
        (["--output=out"], "give one directory"),
        (["in", "--output=out", "--model=missing"], "holds no model"),
        (["in", "--output=out", "--grid=0,1"], "grid"),
        (["in", "--output=out", "--coordinate=sideways"], "--coordinate"),
    ],
)
def test_an_invalid_flag_stops_it_at_the_start(input_directory, capfd, arguments, cause):
    assert main(["watch", *arguments, "--once"]) != 0
    (line,) = capfd.readouterr().err.splitlines()
    assert cause in line
    assert not (input_directory.parent / "out").exists()
