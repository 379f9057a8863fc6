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
def worker(command: Command) -> Iterator[str]:
    """The `tcp://` entry of a worker whose key is in the file `key`."""
    command("keygen key").communicate()
    with command("serve --key key --listen 127.0.0.1:0") as process:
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


def test_workers_are_added_and_removed(worker: str) -> None:
    def ids(pool: gpupool.Pool) -> list[str]:
        assert pickle.loads(pickle.dumps(pool)).devices == pool.devices
        return [device.id for device in pool.devices]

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
