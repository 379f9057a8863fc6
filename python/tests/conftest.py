import subprocess
import sys

import pytest

import gpupool

SLICES = "cuda:0@64,cuda:0@32,cuda:0@16"


def has_gpu():
    return any(device.kind == "cuda" for device in gpupool.Pool("auto", quiet=True).devices)


def pytest_collection_modifyitems(items):
    if not has_gpu():
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="needs a GPU"))


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def pool(request):
    return gpupool.Pool(request.param)


@pytest.fixture
def cpu():
    return gpupool.Pool("cpu")


@pytest.fixture
def slices():
    return gpupool.Pool(SLICES)


@pytest.fixture
def command():
    """Starts the gpupool command on the CPU."""

    def start(arguments, **options):
        words = [sys.executable, "-m", "gpupool", "--devices=cpu", *arguments.split()]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(words, **pipes, **options)

    return start
