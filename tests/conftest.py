import os
import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

import hypothesis
import pytest

import tfp_profiles
from tests.support import COMMAND, get_file_sizes
from tfp_profiles.saved_model.manifest import Manifest, get_bundled_model_directory, list_versions

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    directory = os.environ.get("TFP_PROFILES_REAL_DATA")
    if not directory:
        pytest.skip("TFP_PROFILES_REAL_DATA does not name a directory of real measurements")
    return Path(directory)


@pytest.fixture(scope="session")
def run_command():
    """Runs the installed program."""

    def run(*arguments, **keywords):
        return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, **keywords)

    return run


@pytest.fixture(scope="session")
def exported_model(tmp_path_factory):
    """A fresh export, with the files that its version had when a polling server first found it."""
    from tfp_profiles.saved_model.export import export_model, restore_model

    version_root, source = tmp_path_factory.mktemp("models"), get_bundled_model_directory("reff")
    finished, files_at_first_poll = threading.Event(), {}

    def poll_versions():
        while not list_versions(version_root) and not finished.wait(0.002):
            pass
        files_at_first_poll.update(get_file_sizes(version_root / "1"))

    poller = threading.Thread(target=poll_versions)
    poller.start()
    try:
        directory = export_model(restore_model(source), Manifest.read(source), version_root)
    finally:
        finished.set()
        poller.join()
    return SimpleNamespace(directory=directory, files_at_first_poll=files_at_first_poll)


@pytest.fixture(scope="session")
def local_fitter(exported_model):
    return tfp_profiles.load(exported_model.directory)


@pytest.fixture(scope="session")
def frames():
    return tfp_profiles.simulate(40, seed=3, shot_length=20)
