"""State encoding through Python, beside QDP, PyTorch and NumPy.

    python benches/encode_peers.py gpu     # needs torch, and qumat-qdp if it is to be compared
    python benches/encode_peers.py cpu     # needs torch

Each time is the median of whole calls, allocation included, that end with a finished tensor.
"""

import math
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

import gpupool

ENCODINGS = ["amplitude", "angle", "basis", "phase", "iqp-z", "iqp"]
GPU_SHAPES = [(10, 4096), (16, 1024), (20, 256), (24, 16)]
GPU_SHAPES += [(4, 1), (4, 1_000_000), (7, 300), (13, 5000), (18, 333), (22, 37), (27, 1)]
CPU_SHAPES = [(4, 1), (4, 200_000), (10, 4096), (16, 256), (22, 4)]


def milliseconds(call: Callable[[], object], wait: Callable[[], None]) -> float:
    # The last contender's threads may still be spinning, and OpenBLAS's do so for 0.1 s.
    time.sleep(0.15)
    times: list[float] = []
    while len(times) < 4 or (sum(times[1:]) < 0.05 and len(times) < 300):
        started = time.perf_counter()
        result = call()
        wait()
        times.append(time.perf_counter() - started)
        del result
    return 1e3 * statistics.median(times[1:])


def sample(encoding: str, qubits: int, rows: int, device: str) -> torch.Tensor:
    if encoding == "basis":
        return torch.randint(2**qubits, (rows,), device=device)
    width = {"amplitude": 2**qubits, "iqp": qubits * (qubits + 1) // 2}.get(encoding, qubits)
    return torch.rand(rows, width, device=device) * 6 - 3


class Peer:
    """The encodings in PyTorch or NumPy, written for speed. Constant tables are made once."""

    def __init__(self, xp: Any, qubits: int, device: str) -> None:
        self.xp, self.qubits = xp, qubits
        self.constant = partial(xp.asarray, device=device)
        self.halves = [range(qubits // 2), range(qubits // 2, qubits)]
        counts = [len(half) for half in self.halves]
        bits = [np.arange(2**count)[:, None] >> np.arange(count) & 1 for count in counts]
        self.masks = [self.constant(table == 1) for table in bits]
        self.bits = [self.constant(table.astype(np.float32)) for table in bits]
        self.pairs = [self.constant(index) for index in np.triu_indices(qubits, 1)]
        steps = [len(step) for step in np.array_split(range(qubits), math.ceil(qubits / 6))]
        self.hadamards = [self.constant(self.hadamard(step)) for step in steps]

    @staticmethod
    def hadamard(bits: int) -> Any:
        matrix = np.ones((1, 1))
        for _ in range(bits):
            matrix = np.kron(matrix, [[0.5, 0.5], [0.5, -0.5]])
        return matrix.astype(np.complex64)

    def complex(self, x: Any) -> Any:
        return self.xp.asarray(x, dtype=self.xp.complex64)

    def product(self, zero: Any, one: Any) -> Any:
        """The outer product of the states of the two halves of the qubits."""
        low, high = (
            self.complex(
                self.xp.where(
                    mask, one[:, None, h.start : h.stop], zero[:, None, h.start : h.stop]
                ).prod(-1)
            )
            for mask, h in zip(self.masks, self.halves, strict=True)
        )
        return (high[:, :, None] * low[:, None, :]).reshape(len(zero), -1)

    def iqp(self, x: Any) -> Any:
        xp, n, (low, high) = self.xp, self.qubits, self.bits
        w = xp.zeros((len(x), n, n), dtype=x.dtype, device=x.device)
        w[:, self.pairs[0], self.pairs[1]] = x[:, n:]
        m = n // 2
        own = [
            x[:, a:b] @ bits.T + ((bits @ w[:, a:b, a:b]) * bits).sum(-1)
            for bits, a, b in ((low, 0, m), (high, m, n))
        ]
        phase = high @ w[:, :m, m:].mT @ low.T + own[1][:, :, None] + own[0][:, None, :]
        state, done = self.complex(xp.exp(1j * phase)), 1
        for matrix in self.hadamards:
            size = len(matrix)
            rows = state.reshape(-1, size, done)
            state = rows[..., 0] @ matrix if done == 1 else matrix @ rows
            done *= size
        return state.reshape(len(x), -1)

    def encode(self, encoding: str, x: Any) -> Any:
        xp = self.xp
        if encoding == "amplitude":
            return self.complex(x / xp.linalg.vector_norm(x, axis=1, keepdims=True))
        if encoding == "basis":
            states = xp.zeros((len(x), 2**self.qubits), dtype=xp.complex64, device=x.device)
            states[xp.arange(len(x), device=x.device), x] = 1
            return states
        if encoding == "angle":
            return self.product(xp.cos(x), xp.sin(x))
        if encoding == "iqp":
            return self.iqp(x)
        turned = xp.exp(1j * x)
        if encoding == "phase":
            return self.product(xp.ones_like(turned) * 0.5**0.5, turned * 0.5**0.5)
        return self.product((1 + turned) / 2, (1 - turned) / 2)


def compare(name: str, calls: dict[str, Callable[[], Any]], wait: Callable[[], None]) -> None:
    """Checks the answers against the first call's, then prints the times."""
    ours = torch.as_tensor(calls["gpupool"]())[-2:].clone()
    times = {}
    for who, call in calls.items():
        try:
            theirs = torch.as_tensor(call())[-2:].clone()
        except (RuntimeError, ValueError) as error:
            print(f"  {who} refuses: {str(error)[:80]}")
            continue
        assert who == "fill" or (ours - theirs).norm(dim=1).max() < 5e-3, (name, who)
        times[who] = milliseconds(call, wait)
    peer = min(time for who, time in times.items() if who not in ("gpupool", "fill"))
    figures = " ".join(f"{who} {time:.3f}" for who, time in times.items())
    print(f"{name:22} {figures} ms: {peer / times['gpupool']:.2f}x", flush=True)


def on_gpu() -> None:
    pool, engine = gpupool.Pool(), None
    try:
        from qumat_qdp import QdpEngine

        engine = QdpEngine(0)
    except ImportError:
        print("qumat-qdp is not installed")
    for qubits, rows in GPU_SHAPES:
        peer = Peer(torch, qubits, "cuda")
        for encoding in [*ENCODINGS, "host"]:
            name = "amplitude" if encoding == "host" else encoding
            x = sample(name, qubits, rows, "cuda")
            data = x.double().cpu().numpy() if encoding == "host" else x
            calls: dict[str, Callable[[], Any]] = {
                "gpupool": partial(as_tensor, pool.encode, data, qubits, name),
                "torch": partial(through_torch, peer, name, data),
            }
            if engine:
                theirs = x.double() if name.startswith("iqp") else data
                theirs = x.double().cpu().numpy() if name == "phase" else theirs
                theirs = x[:, None] if name == "basis" else theirs
                calls["qdp"] = partial(as_tensor, engine.encode, theirs, qubits, name)
            if encoding == "angle":
                calls["fill"] = partial(
                    torch.zeros, rows, 2**qubits, dtype=torch.cfloat, device="cuda"
                )
            compare(f"{qubits}x{rows} {encoding}", calls, torch.cuda.synchronize)
        torch.cuda.empty_cache()


def as_tensor(encode: Callable[..., Any], *arguments: Any) -> torch.Tensor:
    return torch.from_dlpack(encode(*arguments))


def through_torch(peer: Peer, encoding: str, data: Any) -> Any:
    return peer.encode(encoding, torch.as_tensor(data, device="cuda"))


def on_cpu() -> None:
    pool = gpupool.Pool(f"cpu@{torch.get_num_threads()}")
    print(pool.devices[0].name, torch.get_num_threads(), "threads")
    for qubits, rows in CPU_SHAPES:
        for encoding in ENCODINGS:
            x = sample(encoding, qubits, rows, "cpu")
            calls: dict[str, Callable[[], Any]] = {
                "gpupool": partial(as_tensor, pool.encode, x.numpy(), qubits, encoding),
                "torch": partial(Peer(torch, qubits, "cpu").encode, encoding, x),
                "numpy": partial(Peer(np, qubits, "cpu").encode, encoding, x.numpy()),
            }
            compare(f"{qubits}x{rows} {encoding}", calls, lambda: None)


if __name__ == "__main__":
    {"gpu": on_gpu, "cpu": on_cpu}[sys.argv[1]]()
