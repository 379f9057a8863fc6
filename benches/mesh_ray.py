"""An empty chunk's round trip to a worker, beside a call of a Ray actor that does nothing.

Needs Ray and root: `python python/tests/sealed.py benches/mesh_ray.py PROGRAM`, where PROGRAM is
what `cargo bench --bench mesh --no-run` prints.
"""

import statistics
import subprocess
import sys
import time

import ray


@ray.remote
class Idle:
    def nothing(self) -> None:
        pass


def actor_call() -> float:
    """Its median time, in microseconds."""
    actor, seconds = Idle.remote(), []
    for _ in range(6000):
        started = time.perf_counter()
        ray.get(actor.nothing.remote())
        seconds.append(time.perf_counter() - started)
    return 1e6 * statistics.median(seconds[1000:])


def main() -> None:
    ray.init(include_dashboard=False, resources={"TPU": 0})
    for _ in range(3):
        theirs = actor_call()
        ours = float(subprocess.check_output([sys.argv[1], "round-trip"], text=True).split()[-2])
        print(f"gpupool {ours:.0f} us, Ray {theirs:.0f} us: {ours / theirs:.2f} (target 0.33)")


if __name__ == "__main__":
    main()
