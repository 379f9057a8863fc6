"""`gpupool.ray`, on a real cluster of several nodes."""

from pathlib import Path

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
