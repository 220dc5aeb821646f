import pytest

import tfp_profiles
from tfp_profiles.cli.serve import select_models
from tfp_profiles.data.quantities import ELECTRON_QUANTITIES
from tfp_profiles.saved_model.local_runner import LocalRunner
from tfp_profiles.saved_model.manifest import Manifest, get_bundled_model_directory
from tfp_profiles.serving.client import connect_runner
from tfp_profiles.serving.server import PredictionService, run_server


@pytest.fixture(scope="module")
def address():
    runners = {name: LocalRunner(directory) for name, directory in select_models(None, "profiles").items()}
    with run_server(PredictionService(runners), "127.0.0.1", 0) as address:
        yield address


@pytest.mark.parametrize("coordinate", ["rho_pol", "height"])
def test_a_server_with_no_model_flag_has_the_bundled_model_for_each_coordinate(address, coordinate):
    runner = connect_runner(address, "profiles", coordinate, ELECTRON_QUANTITIES)
    assert runner.manifest == Manifest.read(get_bundled_model_directory(coordinate))


def test_a_model_that_was_requested_by_name_is_not_substituted(address):
    assert connect_runner(address, "chord", "rho_pol", ELECTRON_QUANTITIES).manifest.coordinate == "chord"
    assert tfp_profiles.connect(address, "chord").manifest.coordinate == "chord"


def test_a_given_model_is_the_only_one_served_for_its_quantities():
    directory_by_name = select_models("chord", "profiles")
    assert directory_by_name.pop("profiles") == get_bundled_model_directory("height")
    assert not {"flux", "chord"} & set(directory_by_name)
