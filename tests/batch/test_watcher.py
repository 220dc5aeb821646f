"""The logic of `watch`, with a stub for the fit."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.batch.harness import Harness
from tests.support import ROOT
from tfp_profiles.batch import journal
from tfp_profiles.batch.directory_scanner import get_fingerprint
from tfp_profiles.batch.task import FitReport
from tfp_profiles.errors import ProfileError, ServerError, prefix_errors


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.lists(st.dictionaries(st.sampled_from(["1.csv", "1.dat"]), st.sampled_from(["x", "yy", "bad"]))))
def test_outputs_follow_any_history_of_writes_and_restarts(history):
    with tempfile.TemporaryDirectory() as root:
        harness, content = Harness(root), {}
        for writes in history:
            for name, text in writes.items():
                harness.write_input(name, text)
            harness.fitted.clear()
            harness.run_watch()
            changed = {name for name, text in writes.items() if content.get(name) != text}
            # A file that failed may be tried again when it is rewritten, even with the same content.
            assert (
                changed <= set(harness.fitted) <= changed | {n for n, text in writes.items() if text == "bad"}
            )
            assert len(set(harness.fitted)) == len(harness.fitted)
            content |= writes
            assert harness.read_outputs() == dict(
                (f"{name}.fit.error.txt", f"{name}: bad\n") if text == "bad" else (f"{name}.fit.h5", text)
                for name, text in content.items()
            )


def test_a_growing_file_waits(harness):
    parts = iter(["ab", "abc", "abcd"])
    harness.write_input("shot", "a")
    harness.run_watch(
        poll_count=6, after_poll=lambda: (text := next(parts, None)) and harness.write_input("shot", text)
    )
    assert (harness.fitted, harness.read_outputs()) == (["shot"], {"shot.fit.h5": "abcd"})


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_file_waits_for_its_writer_but_not_for_a_reader(harness):
    with open(harness.input_directory / "shot", "w") as file:
        print("half", file=file, flush=True)
        assert harness.run_watch() == []
    with open(harness.input_directory / "shot"):
        assert harness.run_watch() == ["shot: Wrote shot.fit.h5"]


def test_a_file_that_changes_during_its_fit_is_not_published(harness):
    def fit_then_change(source, result):
        harness.write_input("shot", "changed")
        result.write_text("mixed")
        return FitReport("")

    harness.write_input("shot", "first")
    harness.run_watch(fit_then_change, poll_count=2)
    assert harness.read_outputs() == {}
    harness.run_watch()
    assert harness.read_outputs() == {"shot.fit.h5": "changed"}


def test_a_replacement_of_the_same_size_and_time_is_refitted(harness):
    for text in ("old", "new"):
        harness.write_input("shot", text)
        os.utime(harness.input_directory / "shot", (1, 1))
        harness.run_watch()
    assert harness.read_outputs() == {"shot.fit.h5": "new"}


def test_a_result_that_was_removed_is_not_recreated(harness):
    harness.write_input("shot", "x")
    harness.run_watch()
    (harness.output_directory / "shot.fit.h5").unlink()
    assert harness.run_watch() == []


def test_a_result_that_is_a_directory_is_replaced(harness):
    def fit(source, result):
        result.mkdir()
        (result / source.read_text()).touch()
        return FitReport("")

    for text in ("old", "newer"):
        harness.write_input("shot", text)
        harness.run_watch(fit)
    assert os.listdir(harness.output_directory / "shot.fit.h5") == ["newer"]


def test_hidden_and_temporary_files_directories_and_its_own_outputs_are_not_input(tmp_path):
    harness = Harness(tmp_path, output_name="in")
    for name in ("shot", "bad", ".hidden", "shot.part", "shot~"):
        harness.write_input(name, name)
    (harness.input_directory / "directory").mkdir()
    (harness.input_directory / "link").symlink_to("missing")
    harness.run_watch(poll_count=6)
    assert harness.fitted == ["bad", "shot"]


def test_the_pattern_selects_files(harness):
    harness.write_input("1.dat", "x")
    harness.write_input("notes.txt", "x")
    harness.run_watch(pattern="*.dat")
    assert harness.fitted == ["1.dat"]


def test_other_settings_retry_only_the_failures(harness):
    harness.write_input("good", "x")
    harness.write_input("bad", "bad")
    for options in ("first", "first", "second"):
        harness.run_watch(settings=options)
    assert harness.fitted == ["bad", "good", "bad"]


def test_a_bug_in_one_fit_is_recorded_and_the_next_file_is_fitted(harness):
    harness.write_input("1", "x")
    harness.write_input("2", "x")
    harness.run_watch(lambda source, result: 1 / 0 if source.name == "1" else harness.fit(source, result))
    assert "ZeroDivisionError" in harness.read_outputs()["1.fit.error.txt"]
    assert harness.read_outputs()["2.fit.h5"] == "x"


@pytest.mark.parametrize("error", [ServerError("down"), OSError("down")])
def test_a_dead_server_or_a_full_disk_only_postpones_a_file(harness, error):
    errors = [error, error]

    def fit(source, result):
        with prefix_errors(source):
            if errors:
                raise errors.pop()
        return harness.fit(source, result)

    harness.write_input("shot", "x")
    postponed, fitted = harness.run_watch(fit, poll_count=5)
    assert (postponed.startswith("shot: postponed: "), fitted) == (True, "shot: Wrote shot.fit.h5")
    assert harness.read_outputs() == {"shot.fit.h5": "x"}


def test_two_watchers_cannot_share_an_output(harness):
    with journal.open_journal(harness.output_directory), pytest.raises(ProfileError, match="another `watch`"):
        harness.run_watch()


def test_kill_9_before_any_file_operation_neither_loses_nor_repeats_work(tmp_path):
    # In a process of its own, since forking is unsafe once TensorFlow has started threads.
    subprocess.run([sys.executable, "-m", "tests.batch.kill_watcher", tmp_path], cwd=ROOT, check=True)


def test_a_journal_of_release_0_1_0_is_resumed(harness):
    """It holds an unchanged, a touched, a changed and a failed file, and one whose publication was interrupted."""
    journal_directory = harness.output_directory / ".watch"
    for directory in ("records", "drafts/interrupted"):
        (journal_directory / directory).mkdir(parents=True)
    (journal_directory / "drafts/interrupted/interrupted.fit.h5").write_text("x")
    for name in ("unchanged", "touched", "changed", "failed", "interrupted"):
        harness.write_input(name, "x")
        record = {
            "stamp": get_fingerprint(harness.input_directory / name),
            "digest": hashlib.sha256(b"x").hexdigest(),
        }
        record |= {"failed_with": "[{'model': None}]"} if name == "failed" else {}
        (journal_directory / "records" / name).write_text(json.dumps(record))
    os.utime(harness.input_directory / "touched", (1, 1))
    harness.write_input("changed", "yy")
    harness.run_watch()
    assert harness.fitted == ["changed", "failed", "interrupted"]
