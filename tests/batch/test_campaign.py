"""The logic of `batch`, with stubs for the fit and the cluster."""

import errno
import os
import shutil

import pytest

from tests.batch.harness import Harness
from tfp_profiles.batch.campaign import MAX_CONSECUTIVE_OUTAGE_COUNT, list_campaign_files
from tfp_profiles.batch.task import FitReport
from tfp_profiles.errors import ProfileError


def test_the_summary_has_a_row_for_each_input_and_a_second_run_repeats_it_without_fitting(harness):
    harness.write_input("1.dat", "abc")
    harness.write_input("2.dat", 'bad, "quoted"')
    rows = harness.run_batch()
    assert [(row["outcome"], row["result"], row["frame_count"], row["error"]) for row in rows] == [
        ("fitted", "1.dat.fit.h5", "3", ""),
        ("failed", "", "", '2.dat: bad, "quoted"'),
    ]
    assert harness.run_batch() == rows
    assert harness.fitted == ["1.dat", "2.dat"]


def test_a_file_name_cannot_become_a_spreadsheet_formula(harness, monkeypatch):
    monkeypatch.chdir(harness.input_directory)
    harness.write_input("=1+1", "x")
    (row,) = harness.run_batch(
        sources=[harness.input_directory.joinpath("=1+1").relative_to(harness.input_directory)]
    )
    assert (row["file"], row["result"]) == ("'=1+1", "'=1+1.fit.h5")


def test_a_file_name_that_is_not_utf_8_gets_its_result_and_its_row(harness):
    harness.write_input(name := os.fsdecode(b"caf\xe9.dat"), "x")
    assert [row["outcome"] for row in harness.run_batch()] == ["fitted"]
    assert harness.read_outputs() == {f"{name}.fit.h5": "x"}


def test_other_settings_or_a_missing_result_cause_a_refit_but_a_touched_input_does_not(harness):
    harness.write_input("1", "x")
    harness.run_batch()
    os.utime(harness.input_directory / "1", (1, 1))
    harness.run_batch()
    assert len(harness.fitted) == 1
    harness.run_batch(settings="new model")
    assert len(harness.fitted) == 2
    (harness.output_directory / "1.fit.h5").unlink()
    harness.run_batch(settings="new model")
    assert (len(harness.fitted), harness.read_outputs()) == (3, {"1.fit.h5": "x"})


def test_batch_and_watch_share_the_journal(harness):
    harness.write_input("1", "x")
    harness.run_watch()
    harness.write_input("2", "yy")
    assert [row["frame_count"] for row in harness.run_batch()] == ["1", "2"]
    harness.run_watch()
    assert harness.fitted == ["1", "2"]


def test_a_run_with_a_wrong_flag_or_another_format_deletes_no_result(harness):
    def reject_input(source, result):
        raise ProfileError("wrong unit")

    harness.write_input("1", "x")
    harness.run_batch()
    assert harness.run_batch(reject_input, settings="wrong flag")[0]["outcome"] == "failed"
    harness.run_batch(settings="csv", result_suffix=".fit.csv")
    assert harness.read_outputs() == {"1.fit.h5": "x", "1.fit.csv": "x"}


def test_a_rejected_output_path_postpones_its_input_only(harness):
    def validate_output(path, is_recorded):
        if path.name == "1.fit.h5":
            raise ProfileError("is not a result")

    harness.write_input("1", "x")
    harness.write_input("2", "x")
    rows = harness.run_batch(validate_output=validate_output)
    assert [(row["outcome"], row["error"]) for row in rows] == [
        ("postponed", "is not a result"),
        ("fitted", ""),
    ]
    assert harness.fitted == ["2"]


def test_the_result_of_another_file_of_the_same_name_is_replaced_only_with_overwrite(harness, tmp_path):
    harness.write_input("1", "first")
    harness.run_batch()
    (other := tmp_path / "1").write_text("second")
    with pytest.raises(ProfileError, match="have the same name"):
        list_campaign_files([harness.input_directory, other], "*", harness.output_directory)
    assert "--overwrite" in harness.run_batch(sources=[other])[0]["error"]
    assert harness.read_outputs() == {"1.fit.h5": "first"}
    harness.run_batch(sources=[other], overwrite=True)
    assert harness.read_outputs() == {"1.fit.h5": "second"}


def test_a_copy_of_the_inputs_is_not_fitted_again(harness, tmp_path):
    harness.write_input("1", "x")
    harness.run_batch()
    shutil.copy(harness.input_directory / "1", tmp_path / "1")
    assert harness.run_batch(sources=[tmp_path / "1"])[0]["outcome"] == "fitted"
    assert harness.fitted == ["1"]


def test_outputs_beside_the_inputs_are_not_inputs(tmp_path):
    harness = Harness(tmp_path, output_name="in")
    harness.write_input("1", "x")
    harness.run_batch()
    arguments = [harness.input_directory, *harness.input_directory.glob("[!.]*")]
    assert len(arguments) == 4
    assert list_campaign_files(arguments, "*", harness.output_directory) == [harness.input_directory / "1"]


def test_a_full_disk_stops_the_run_early_and_the_next_run_completes_it(harness):
    def fill_disk(source, result):
        harness.fitted.append(source.name)
        result.write_text("partial")
        raise OSError(errno.ENOSPC, "No space left on device")

    for index in range(MAX_CONSECUTIVE_OUTAGE_COUNT + 5):
        harness.write_input(f"{index:02}", "x")
    rows = harness.run_batch(fill_disk)
    assert {row["outcome"] for row in rows} == {"postponed"}
    assert "Free space" in rows[0]["error"]
    assert "not started" in rows[-1]["error"]
    assert (len(harness.fitted), harness.read_outputs()) == (MAX_CONSECUTIVE_OUTAGE_COUNT, {})
    assert {row["outcome"] for row in harness.run_batch()} == {"fitted"}


@pytest.mark.parametrize(("source", "error"), [(7, ProfileError("no such shot")), ("file", MemoryError())])
def test_a_missing_shot_and_a_lack_of_memory_are_retried_by_the_next_run(harness, source, error):
    errors = [error]

    def fail_once(source, result):
        if errors:
            raise errors.pop()
        result.write_text("x")
        return FitReport("fitted")

    harness.write_input("file", "x")
    sources = [source if source == 7 else harness.input_directory / source]
    outcomes = [harness.run_batch(fail_once, sources)[0]["outcome"] for _ in range(2)]
    assert (outcomes, harness.read_outputs()) == (["failed", "fitted"], {f"{source}.fit.h5": "x"})
