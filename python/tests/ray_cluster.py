"""What happens to a pool on a real Ray cluster. `test_ray.py` runs this, sealed off."""

import json
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import ray
import sealed
from ray.cluster_utils import Cluster

import gpupool

# isort: split
import psutil  # Ray's own copy.

PROBLEM = gpupool.Labs(60)


def eventually(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)


def hosts(pool: gpupool.Pool) -> set[str]:
    return {device.host for device in pool.devices if device.host}


def process_at(host: str) -> psutil.Process:
    listening = [it for it in psutil.net_connections() if it.status == "LISTEN"]
    return psutil.Process(next(it.pid for it in listening if host.endswith(f":{it.laddr.port}")))


def wait_for_work(pool: gpupool.Pool, known: set[str]) -> str:
    """Waits until a new worker is in the pool, and has been computing."""
    eventually(lambda: hosts(pool) - known)
    (host,) = hosts(pool) - known
    process = process_at(host)
    before = process.cpu_times().user
    eventually(lambda: process.cpu_times().user > before + 1.5)
    return host


def finishes_a_search_while_a_node_is_removed(cluster: Cluster, pool: gpupool.Pool) -> None:
    local = gpupool.Pool("cpu@2", quiet=True)
    keys = range(8 * local.search(PROBLEM, time_limit=1, checkpoint=False).run.units)
    with ThreadPoolExecutor() as threads:
        job = threads.submit(pool.search, PROBLEM, keys, top=20, checkpoint="removal")
        eventually(Path("removal").exists)
        cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
        assert not job.done()
        found = job.result()
    assert found.run.complete and all(share.units > 0 for share in found.run.devices)
    assert found.best == local.search(PROBLEM, keys, top=20).best
    eventually(lambda: len(hosts(pool)) == 1)


def new_and_restarted_workers_join_a_running_job(cluster: Cluster, pool: gpupool.Pool) -> None:
    # Ray adds nodes only on the main thread, which is in the search.
    signal.signal(signal.SIGUSR1, lambda *_: cluster.add_node(num_cpus=1, **sealed.NODE))

    def meddle() -> list[str]:
        try:
            known = hosts(pool)
            eventually(Path("joining").exists)
            os.kill(os.getpid(), signal.SIGUSR1)
            added = wait_for_work(pool, known)
            process_at(added).kill()
            return [added, wait_for_work(pool, known | {added})]
        finally:
            os.kill(os.getpid(), signal.SIGINT)

    with ThreadPoolExecutor() as threads:
        newcomers = threads.submit(meddle)
        with pytest.raises(KeyboardInterrupt):
            pool.search(PROBLEM, checkpoint="joining")
    resume = "search labs --length 60 --checkpoint joining --time-limit 1ms --devices cpu --json"
    ran = subprocess.run([sys.executable, "-m", "gpupool", *resume.split()], stdout=subprocess.PIPE)
    shares = json.loads(ran.stdout)["run"]["resumed_devices"]
    working = {share["id"] for share in shares if share["units"] != "0"}
    assert working >= {f"tcp://{host}/cpu@1" for host in newcomers.result()}


def encodes_as_a_local_pool_does(pool: gpupool.Pool) -> None:
    rows = np.random.default_rng(0).normal(size=(500, 1024))
    expected = np.asarray(gpupool.Pool("cpu").encode(rows, qubits=10))
    for same in (pool, pickle.loads(pickle.dumps(pool))):
        assert np.array_equal(same.encode(rows, qubits=10), expected)


def main() -> None:
    assert sealed.is_sealed()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    cluster = Cluster(initialize_head=True, head_node_args={"num_cpus": 1, **sealed.NODE})
    cluster.add_node(num_cpus=1, **sealed.NODE)
    ray.init(address=cluster.address)
    with pytest.raises(gpupool.DeviceError, match="no node whose GPUs are free"):
        gpupool.ray.pool("gpu", timeout=1)

    with gpupool.ray.pool() as pool:
        eventually(lambda: len(hosts(pool)) == 2 and not ray.available_resources().get("CPU"))
        encodes_as_a_local_pool_does(pool)
        finishes_a_search_while_a_node_is_removed(cluster, pool)
        new_and_restarted_workers_join_a_running_job(cluster, pool)
    eventually(lambda: ray.available_resources().get("CPU") == 2)
    assert not pool.devices

    # A node that claims a GPU which this process cannot have.
    cluster.add_node(num_cpus=0, num_gpus=1, **sealed.NODE)
    if not any(device.kind == "cuda" for device in gpupool.Pool("auto", quiet=True).devices):
        with pytest.raises(gpupool.DeviceError, match=r"no worker started: .*cuda:all"):
            gpupool.ray.pool()
    ray.shutdown()
    cluster.shutdown()


if __name__ == "__main__":
    main()
