"""Sorting beside NumPy and PyTorch: `python benches/sort_peers.py [cpu] [host] [auto]`.

`host` and `auto` need a GPU, and `host` needs PyTorch.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from timing import median_seconds

import gpupool

RANDOM = np.random.default_rng(0)


def milliseconds(call: Callable[[], Any], runs: int = 5) -> float:
    return 1e3 * median_seconds(call, runs)


def integers(count: int) -> Any:
    return RANDOM.integers(-(2**31), 2**31, count, dtype=np.int32)


def cpu() -> None:
    one, every = gpupool.Pool("cpu@1"), gpupool.Pool("cpu")
    for keys in (integers(10**7), RANDOM.standard_normal(10**7)):
        for name in ("sort", "argsort"):
            ours = [milliseconds(partial(getattr(pool, name), keys), 3) for pool in (one, every)]
            theirs = [
                milliseconds(partial(getattr(np, name), keys, kind=kind), 1)
                for kind in ("stable", None)
            ]
            print(
                f"{name} of 10^7 {keys.dtype}: {ours[0]:.0f} ms on one thread, {ours[1]:.1f} on "
                f"all; NumPy {theirs[0]:.0f} stable, {theirs[1]:.0f} unstable"
            )


def host() -> None:
    import torch

    keys, pool = integers(2**28), gpupool.Pool()

    def with_torch() -> Any:
        return torch.from_numpy(keys).cuda().sort().values.cpu()

    assert np.array_equal(pool.sort(keys), with_torch())
    ours, theirs = milliseconds(partial(pool.sort, keys)), milliseconds(with_torch, 3)
    print(f"2^28 int32, host to host: {ours:.0f} ms, PyTorch {theirs:.0f} (target 5 times)")


def auto() -> None:
    pools, every = [gpupool.Pool(name) for name in ("cpu", "cuda:0", "auto")], integers(10**8)
    pools[1].sort(every)
    for count in (1, 100, 1000, 5000, 10**4, 30_000, 10**5, 300_000, 10**6, 10**7, 10**8):
        runs = min(201, max(7, 10**7 // count))
        times = [milliseconds(partial(pool.sort, every[:count]), runs) for pool in pools]
        print(
            f"{count:>9} keys: CPU {times[0]:.4f} ms, GPU {times[1]:.4f}, auto {times[2]:.4f}, "
            f"{times[2] / min(times[:2]):.2f} of the better (target 1.2)"
        )


if __name__ == "__main__":
    for name in sys.argv[1:] or ["cpu"]:
        {"cpu": cpu, "host": host, "auto": auto}[name]()
