"""Times field arrays from Python, and the witness check beside snarkjs.

python benches/field_peers.py arrays DEVICES [BITS...]
python benches/field_peers.py check GPUPOOL [SNARKJS] [--bits 20]
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent / "python/tests"))
import circom
from timing import median_seconds

import gpupool


def seconds(work: Callable[[], object], repeats: int = 21) -> float:
    return median_seconds(work, repeats)


def arrays(devices: str, bits: int) -> None:
    f, count, rng = gpupool.Pool(devices).field("bn254"), 1 << bits, np.random.default_rng(bits)
    x, y = (rng.integers(1, 2**64, (count, 4), np.uint64) >> np.uint64(3) for _ in range(2))
    a, b = f.array(x), f.array(y)
    c, d, chain = (a + b).evaluate(), (a * b).evaluate(), a
    for _ in range(100):
        chain = chain * b
    ints = (f.view(x[: 1 << 16]) * 1).tolist()
    cases: dict[str, tuple[int, Callable[[], object]]] = {
        "a + b": (count, lambda: (a + b).evaluate()),
        "a * b": (count, lambda: (a * b).evaluate()),
        "100 products in a chain": (100 * count, chain.evaluate),
        "(a*b - c)*d + a*a": (count, lambda: ((a * b - c) * d + a * a).evaluate()),
        "1 / a": (count, lambda: a.inverse().evaluate()),
        "a.dot(b)": (count, lambda: a.dot(b)),
        "views of NumPy, a + b, NumPy": (count, lambda: np.asarray(f.view(x) + f.view(y))),
        "copies of NumPy, a + b, NumPy": (count, lambda: np.asarray(f.array(x) + f.array(y))),
        "integers, a * a, integers": (len(ints), lambda: f.array(ints).square().tolist()),
        "the same in Python": (len(ints), lambda: [it * it % f.prime for it in ints]),
    }
    for case, (things, work) in cases.items():
        took = seconds(work)
        print(f"{devices} 2^{bits} {case:30} {took * 1e3:9.3f} ms {things / took / 1e9:8.4f} G/s")


def check(command: str, snarkjs: str | None, bits: int) -> None:
    rows, witness = circom.circuit(1 << bits)
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, "c.r1cs"), Path(folder, "w.wtns")]
        files[0].write_bytes(circom.r1cs(rows, len(witness)))
        files[1].write_bytes(circom.wtns(witness))
        del rows, witness

        def whole(*words: str, repeats: int) -> float:
            run = [*words, *files]
            return seconds(lambda: subprocess.run(run, check=True, capture_output=True), repeats)

        ours = whole(command, "field", "check", repeats=9)
        print(f"2^{bits} constraints, {files[0].stat().st_size >> 20} MiB: gpupool {ours:.3f} s")
        if snarkjs:
            theirs = whole(snarkjs, "wtns", "check", repeats=1)
            print(f"snarkjs {theirs:.2f} s, which is {theirs / ours:.0f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    commands = parser.add_subparsers(dest="what", required=True)
    of_arrays, of_check = commands.add_parser("arrays"), commands.add_parser("check")
    of_arrays.add_argument("devices")
    of_arrays.add_argument("bits", type=int, nargs="*", default=[10, 20, 24])
    of_check.add_argument("gpupool")
    of_check.add_argument("snarkjs", nargs="?")
    of_check.add_argument("--bits", type=int, default=20)
    given = parser.parse_args()
    if given.what == "check":
        check(given.gpupool, given.snarkjs, given.bits)
    else:
        for bits in given.bits:
            arrays(given.devices, bits)


if __name__ == "__main__":
    main()
