"""Exhaustive QUBO on one CPU thread, beside qubolite.

Needs `pip install qubolite scikit-learn igraph portion`, and `gpupool` on the PATH.
"""

import json
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import numpy.typing as npt
import qubolite
from qubolite.solving import brute_force

Matrix = npt.NDArray[np.float64]


def with_gpupool(matrix: Matrix) -> tuple[float, float]:
    """The least energy, and the seconds of the whole command."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "q.npy")
        np.save(path, matrix)
        command = ["gpupool", "search", "qubo", str(path), "--devices=cpu@1", "--json"]
        started = time.perf_counter()
        output = subprocess.run(command, check=True, capture_output=True).stdout
        seconds = time.perf_counter() - started
    return float(json.loads(output)["result"]["best"][0]["score"]), seconds


def with_qubolite(matrix: Matrix) -> tuple[float, float]:
    started = time.perf_counter()
    energy = brute_force(qubolite.qubo(matrix), max_threads=1).energy
    return float(energy), time.perf_counter() - started


def main() -> None:
    random = np.random.default_rng(0)
    for variables in (20, 28, 30):
        matrix = np.triu(random.normal(size=(variables, variables)))
        theirs, their_seconds = with_qubolite(matrix)
        runs = [with_gpupool(matrix) for _ in range(5)]
        assert np.isclose(runs[0][0], theirs), (runs[0][0], theirs)
        seconds = statistics.median(seconds for _, seconds in runs)
        print(
            f"{variables} variables: gpupool {seconds:.4f} s, qubolite {their_seconds:.3f} s, "
            f"{their_seconds / seconds:.0f} times (target 100 on large problems)"
        )


if __name__ == "__main__":
    main()
