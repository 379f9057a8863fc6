"""Times the circuit simulator beside kickmix, and the official evaluation beside its SHAKE stream.

Usage: circuit_peers.py [--devices LIST] [CASE...]. The case "thread" needs kickmix. Pin "official"
to two cores with taskset.
"""

import argparse
import hashlib
import tempfile
from pathlib import Path

from timing import median_seconds

import gpupool
from gpupool import circuits

CURVE = "p=251,a=0,b=7"
ROUNDS = 2060
MIX = f"r0 = r0 + {ROUNDS} * r1"


def timed(pool, sources, repeats=3, **options):
    """The median time after a first run, and who did the work in the last."""
    runs = [pool.simulate(sources, **options)]
    seconds = median_seconds(lambda: runs.append(pool.simulate(sources, **options)), repeats)
    shares = ", ".join(f"{share.id} {share.units}" for share in runs[-1].run.devices if share.units)
    return seconds, runs[-1], shares


def large(pool):
    """The 9 M-op circuit at a million shots."""
    circuit, shots = circuits.Circuit(circuits.mix(ROUNDS)), 10**6
    for check in ({"expect": MIX}, {"point_add": "secp256k1"}):
        seconds, [card], shares = timed(pool, circuit, 1, shots=shots, **check)
        assert card.failures.any == (0 if "expect" in check else shots)
        print(
            f"{check}: {seconds:.2f} s, {circuit.ops * shots / seconds:.3g} op-shots/s ({shares})"
        )


def thread(_pool):
    """One thread beside kickmix at its best batch size."""
    import kickmix

    pool = gpupool.Pool("cpu@1", quiet=True)
    for name, text, check in [
        ("mix", circuits.mix(ROUNDS, format="kmx"), {"expect": MIX}),
        ("point adder", circuits.point_adder(inversion="fermat"), {"point_add": CURVE}),
    ]:
        ours, theirs = circuits.Circuit(text), kickmix.Circuit(text.decode())
        shots = 512 * (10**11 // (512 * ours.ops))
        seconds, [card], _ = timed(pool, ours, shots=shots, **check)
        rate = ours.ops * shots / seconds
        assert card.failures.any == 0
        print(f"{name}: gpupool, counting and checking: {rate:.3g} op-shots/s")
        for counting in (False, True):
            rates = {}
            for batch in (256, 512, 1024, 4096):
                simulator = kickmix.Simulator(batch, counting_operations=counting)
                seconds = median_seconds(lambda s=simulator, c=theirs: s.do(c))
                rates[batch] = ours.ops * batch / seconds
            if counting:
                toffoli = simulator.operation_statistics().num_toffoli_like / (3 * batch)
                assert abs(toffoli / card.toffoli - 1) < 1e-3
            best, batch = max((rate, batch) for batch, rate in rates.items())
            print(f"  kickmix, {counting=}, {batch=}: {best:.3g}, {rate / best:.1f} times slower")


def latency(pool):
    """167,984 Toffoli gates at 1,024 shots, on a warm pool."""
    for uncompute in ("unitary", "measured"):
        file = circuits.point_adder(
            inversion="fermat", uncompute=uncompute, pad=167_984, format="ops"
        )
        for what, source in [("compiled", circuits.Circuit(file)), ("from ops.bin", file)]:
            seconds, [card], shares = timed(pool, source, 21, point_add=CURVE)
            assert card.failures.any == 0 and card.toffoli >= 167_983
            print(f"{uncompute}, {card.ops} ops, {what}: {1e3 * seconds:.2f} ms ({shares})")


def many(pool):
    """A thousand candidates of unequal size."""
    designs = [circuits.point_adder(pad=7000 + 1500 * n, format="ops") for n in range(20)]
    candidates = [circuits.Circuit(design) for design in designs] * 50
    for shots in (1024, 16384):
        seconds, cards, shares = timed(pool, candidates, 1, shots=shots, point_add=CURVE)
        rate = sum(card.ops for card in cards) * shots / seconds
        print(f"{shots} shots: {seconds:.3f} s, {rate:.3g} op-shots/s ({shares})")


def official(pool):
    """The official evaluation of the 9 M-op circuit, from its file."""
    ops, measurements = circuits.Circuit(file := circuits.mix(ROUNDS)).ops, 497 * ROUNDS + 1064
    stream_bytes, block = 49 * ops + 64 * 9024 + 8 * 141 * measurements, bytes(1 << 26)
    # Taking a byte in and giving one out cost the same. The quicker of two implementations counts.
    hashers = (lambda: hashlib.shake_256(block), lambda: pool.simulate([], shake=block))
    rates = [len(block) / median_seconds(hasher, 5) for hasher in hashers]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "ops.bin")).write_bytes(file)
        seconds = median_seconds(lambda: pool.simulate(path, official=True))
    stream = stream_bytes / max(rates)
    print(f"SHAKE256: OpenSSL {rates[0] / 1e6:.0f} MB/s, gpupool {rates[1] / 1e6:.0f} MB/s")
    print(f"{seconds:.2f} s, {seconds / stream:.2f} times its stream's {stream:.2f} s")


if __name__ == "__main__":
    cases = {case.__name__: case for case in (large, thread, latency, many, official)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", default="auto")
    parser.add_argument("cases", nargs="*", default=list(cases))
    arguments = parser.parse_args()
    for name in arguments.cases:
        print(f"\n{cases[name].__doc__}", flush=True)
        cases[name](gpupool.Pool(arguments.devices, quiet=True))
