"""What the benchmarks share."""

import statistics
import time
from collections.abc import Callable


def median_seconds(call: Callable[[], object], runs: int = 3) -> float:
    """The median time, of which the freeing of the result is part."""
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return statistics.median(times)
