"""Pools whose devices are behind `gpupool serve`."""

import pickle
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pytest

import gpupool

Command = Callable[[str], "subprocess.Popen[str]"]


@pytest.fixture
def worker(command: Command, request: pytest.FixtureRequest) -> Iterator[str]:
    """The `tcp://` entry of a worker whose key is in the file `key`."""
    command("keygen key").communicate()
    options = getattr(request, "param", "")
    with command(f"serve --key key --listen 127.0.0.1:0 {options}") as process:
        assert process.stderr
        yield f"tcp://{process.stderr.readline().split()[-1]}"
        process.terminate()
    assert process.returncode == 0


def test_a_key_is_a_path_its_bytes_or_in_the_environment(
    worker: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("GPUPOOL_KEY", "key")
    for key in (None, "key", Path("key"), Path("key").read_bytes()):
        assert gpupool.Pool(worker, key=key).search(gpupool.Labs(13)).best[0].score == 6
    with pytest.raises(ValueError, match="not a gpupool key"):
        gpupool.Pool(worker, key=b"key")
    with pytest.raises(gpupool.DeviceError, match="another key"):
        gpupool.Pool(worker, key=gpupool._native.new_key())


def test_a_key_that_is_given_as_text_is_not_quoted(worker: str) -> None:
    with pytest.raises(ValueError, match="give the file's path") as refusal:
        gpupool.Pool(worker, key=Path("key").read_text())
    assert "PRIVATE" not in str(refusal.value)


def ids(pool: gpupool.Pool) -> list[str]:
    assert pickle.loads(pickle.dumps(pool)).devices == pool.devices
    return [device.id for device in pool.devices]


@pytest.mark.parametrize("worker", ["--devices cpu@1,cpu@2"], indirect=True)
def test_one_device_of_a_worker_is_removed_and_a_wrong_name_is_refused(worker: str) -> None:
    pool = gpupool.Pool(worker, key="key")
    for wrong in (f"{worker}/cpu", f"{worker}/cuda:all", "tcp://127.0.0.1", "cpu@1", ""):
        with pytest.raises(ValueError, match="names none of the pool's workers"):
            pool.remove_worker(wrong)
    pool.remove_worker(f"{worker}/cpu@1")
    assert ids(pool) == [f"{worker}/cpu@2"]


@pytest.mark.parametrize("worker", ["--memory 0.2"], indirect=True)
def test_rows_that_fit_only_one_at_a_time_are_encoded(worker: str, cpu: gpupool.Pool) -> None:
    rows = np.random.default_rng(2).random((2, 24))
    found = gpupool.Pool(worker, key="key").encode(rows, 24, "angle")
    assert np.array_equal(found, cpu.encode(rows, 24, "angle"))


def test_workers_are_added_and_removed(worker: str) -> None:
    pool = gpupool.Pool("cpu@1", key="key")
    pool.add_workers(worker)
    assert ids(pool) == ["cpu@1", f"{worker}/cpu"]
    with pytest.raises(ValueError, match="already"):
        pool.add_workers(worker)
    with pytest.raises(ValueError, match="only tcp://"):
        pool.add_workers("cpu")
    pool.remove_worker(worker)
    assert ids(pool) == ["cpu@1"]


def test_encoding_through_a_worker_gives_the_local_bytes(worker: str, cpu: gpupool.Pool) -> None:
    pool, random = gpupool.Pool(worker, key="key"), np.random.default_rng(1)
    cases = [
        (random.normal(size=(300, 4096)), 12, "amplitude"),
        (random.normal(size=(300, 12)).astype(np.float32), 12, "angle"),
        # After the others, so that the worker's recycled memory is not blank.
        (random.integers(2**17, size=10), 17, "basis"),
    ]
    for rows, qubits, encoding in cases * 2:
        expected = np.asarray(cpu.encode(rows, qubits, encoding))
        assert np.array_equal(pool.encode(rows, qubits, encoding), expected)

    rows = cases[0][0]
    rows[[200, 250]] = 0
    with pytest.raises(ValueError, match="row 200"):
        pool.encode(rows, 12)
