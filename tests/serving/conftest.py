import contextlib
import subprocess
from types import SimpleNamespace

import grpc
import pytest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from tests.support import COMMAND


@pytest.fixture(scope="session")
def server(exported_model):
    """`tfp-profiles serve` on a free port. Stopping it checks that SIGTERM ends it cleanly."""
    command = [COMMAND, "serve", f"--model={exported_model.directory.parent}", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            announcement = process.stdout.readline()
            assert announcement, process.stderr.read()
            yield SimpleNamespace(address=announcement.split()[-1], pid=process.pid)
            process.terminate()
            assert (process.wait(60), process.stderr.read()) == (0, "")
        finally:
            process.kill()


@pytest.fixture(scope="session")
def stub(server):
    options = [("grpc.enable_http_proxy", 0)]
    with contextlib.closing(grpc.insecure_channel(server.address, options)) as channel:
        yield PredictionServiceStub(channel)
