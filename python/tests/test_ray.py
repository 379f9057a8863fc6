"""`gpupool.ray`, on a real cluster of several nodes and on a stand-in."""

import socket
from pathlib import Path
from typing import Any
from unittest.mock import Mock

import pytest
import sealed

import gpupool

pytest.importorskip("ray")


@pytest.mark.skipif(not sealed.is_possible(), reason="needs root, for a network namespace")
def test_a_pool_follows_a_cluster_whose_nodes_come_and_go() -> None:
    assert sealed.run(Path(__file__).with_name("ray_cluster.py")) == 0


def test_bad_options_are_refused_before_ray_starts() -> None:
    with pytest.raises(ValueError, match="use must be"):
        gpupool.ray.pool("tpu")
    with pytest.raises(ValueError, match="per_node"):
        gpupool.ray.pool(per_node=0)
    with pytest.raises(ValueError, match="port"):
        gpupool.ray.pool(port=-1)


@pytest.fixture
def launcher(monkeypatch: pytest.MonkeyPatch) -> Any:
    """A launcher on a stand-in for Ray, in which a call that has been answered is its result."""

    def wait(calls: list[object], **_: object) -> tuple[list[object], list[object]]:
        return [call for call in calls if isinstance(call, str)], []

    monkeypatch.setattr(gpupool.ray, "ray", Mock(nodes=list, wait=wait, get=str))
    monkeypatch.setattr(gpupool.ray, "_BACKOFF", (0, 0))
    return gpupool.ray._Launcher("CPU", None, 0, quiet=False)


def serve(launcher: Any, port: int = 0) -> Any:
    return gpupool._native.Worker("cpu@1", launcher.key, "127.0.0.1", port, None, False)


def post(launcher: Any, entry: str) -> Any:
    launcher.posts.append(gpupool.ray._Post(Mock(), lambda: entry, "node", entry))
    return launcher.posts[-1]


def test_a_node_that_is_replaced_at_its_address_stays_in_the_pool(launcher: Any) -> None:
    worker = serve(launcher)
    old = post(launcher, f"tcp://{worker.address}")
    launcher.step()
    new = post(launcher, old.entry)
    launcher.step()
    # Only now does Ray find the old node gone.
    old.call, old.start = "died", Mock(side_effect=RuntimeError())
    launcher.step()
    assert launcher.posts == [new]
    assert [device.host for device in launcher.pool().devices] == [worker.address]


def test_a_worker_that_cannot_be_reached_is_tried_again(launcher: Any) -> None:
    with socket.socket() as closed, socket.socket() as slow:
        for it in (closed, slow):
            it.bind(("127.0.0.1", 0))
            last = post(launcher, f"tcp://127.0.0.1:{it.getsockname()[1]}")
        launcher.step()
        port = slow.getsockname()[1]
        slow.close()
        worker = serve(launcher, port)
        launcher.step()
        launcher.step()
    assert launcher.posts == [last] and last.entry == f"tcp://{worker.address}"
    assert "port=" in launcher.problem and "gpupool serve" not in launcher.problem
