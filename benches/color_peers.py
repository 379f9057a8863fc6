"""Graph coloring: time to a target, and beside GCol and networkx.

color_peers.py targets DEVICES SEEDS FILE:COLORS...
color_peers.py peers FILE...        needs networkx and gcol
color_peers.py sparse               needs networkx
"""

import gc
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import gpupool

COMMAND = os.environ.get("GPUPOOL", "gpupool")


def command(*arguments: object) -> tuple[Any, float, int]:
    """The command's JSON, its seconds, and its peak memory in MB."""
    started = time.perf_counter()
    words = [COMMAND, *map(str, arguments), "--json", "--quiet", "--fresh"]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        assert process.stdout
        out, (_, _, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    return json.loads(out), time.perf_counter() - started, usage.ru_maxrss // 1000


def targets(devices: str, seeds: str, *cases: str) -> None:
    for case in cases:
        file, colors = case.rsplit(":", 1)
        times = []
        for seed in range(int(seeds)):
            options = "--colors", colors, "--seed", seed, "--time-limit", 300
            outcome, seconds, _ = command("color", file, "--devices", devices, *options)
            times.append(seconds if outcome["result"][0]["colors"] <= int(colors) else np.inf)
        each = ", ".join(f"{seconds:.2f}" for seconds in times)
        median = statistics.median(times)
        print(f"{Path(file).name} in {colors} on {devices}: {median:.2f} s ({each})", flush=True)


def peers(*files: str) -> None:
    import gzip

    import gcol
    import networkx as nx

    for file in files:
        lines = gzip.decompress(Path(file).read_bytes()).decode().splitlines()
        graph = nx.Graph(line.split()[1:3] for line in lines if line.startswith("e"))
        started = time.perf_counter()
        theirs = 1 + max(gcol.node_coloring(graph, opt_alg=2, it_limit=10_000).values())
        middle = time.perf_counter()
        ours = gpupool.Pool("cpu@1").color(graph, theirs, checkpoint=False).colors
        times = f"GCol {theirs} in {middle - started:.1f} s, gpupool {ours} in"
        print(f"{Path(file).name}: {times} {time.perf_counter() - middle:.3f} s")


def sparse() -> None:
    edges = np.random.default_rng(0).integers(10**6, size=(10**7, 2))
    edges = edges[edges[:, 0] != edges[:, 1]]
    with tempfile.NamedTemporaryFile("w") as file:
        for part in np.array_split(edges, 100):
            file.write("".join(f"{u} {v}\n" for u, v in part.tolist()))
        file.flush()
        for options in ["--time-limit", 0], ["--steps", 0], ["--time-limit", 20]:
            outcome, seconds, memory = command("color", file.name, *options)
            print(f"{options}: {outcome['result'][0]['colors']} in {seconds:.2f} s, {memory} MB")

    import networkx as nx

    started = time.perf_counter()
    graph = nx.Graph(edges.tolist())
    built = time.perf_counter()
    theirs = 1 + max(nx.greedy_color(graph).values())
    build, greedy = built - started, time.perf_counter() - built
    del graph
    gc.collect()
    started = time.perf_counter()
    ours = gpupool.Pool("cpu").color(edges, theirs).colors
    seconds = time.perf_counter() - started
    print(f"networkx: {theirs} in {greedy:.1f} s, after {build:.1f} s to build its graph")
    ratios = f"{greedy / seconds:.0f}x, or {(build + greedy) / seconds:.0f}x with that"
    print(f"gpupool from the array: {ours} in {seconds:.2f} s: {ratios} (target 20x)")


if __name__ == "__main__":
    {"targets": targets, "peers": peers, "sparse": sparse}[sys.argv[1]](*sys.argv[2:])
