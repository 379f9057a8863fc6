"""Circuits: their checks against Python's own integers, and the simulator against kickmix."""

import hashlib
import pickle
import queue
import random
import struct
from pathlib import Path

import pytest

from gpupool import circuits

SECP256K1 = 2**256 - 2**32 - 977


def registers(*widths):
    """A circuit that only has registers."""
    places = [register for register, width in enumerate(widths) for _ in range(width)]
    return "".join(f"APPEND_TO_REGISTER q{q} r{r}\n" for q, r in enumerate(places)).encode()


def saved(pool, circuit, **options):
    """The scorecard, and each shot's inputs, outputs, phase and dirt."""
    [card] = pool.simulate([circuit], save_shots="shots.txt", **options)
    shots = []
    for line in Path("shots.txt").read_text().splitlines():
        values, flags = line.split("#")
        sides = [[int(value) for value in side.split()] for side in values.split("->")]
        shots.append((*sides, *(int(flag[-1]) for flag in flags.split())))
    return card, shots


def questions(pool, circuit, **check):
    """Inputs, with what the check expects of them, as a circuit that always fails shows them."""
    dirty = circuits.Circuit(circuit + b"X q99999")
    cards = [pool.simulate(dirty, 5, seed=seed, **check)[0] for seed in range(12)]
    return [(shot.inputs, shot.expected) for card in cards for shot in card.first_failures]


@pytest.mark.parametrize(
    "text",
    [
        "r0 + r1 - 3 * r2",
        "-r0 * r1 * r2 + 0xFF",
        "r0 | r1 ^ r2 & ~r0",
        "(r1 * r1 - r0 >> 7) + (r2 << 3)",
        "r2 ** 5 - -r1 ** 2 + r0 ** 0",
    ],
)
def test_expectations_wrap_as_python_does(pool, text):
    for (r0, r1, r2), expected in questions(pool, registers(70, 300, 5), expect=f"r0 = {text}"):
        assert expected == [eval(text, {"r0": r0, "r1": r1, "r2": r2}) % 2**70, r1, r2]


@pytest.mark.parametrize("p", [2, 5, 251, 256, 2**31 - 1, 10**12, 2**127 - 1, SECP256K1])
def test_expectations_modulo_a_number(pool, p):
    circuit = registers(256, 260, p.bit_length(), 1)
    for text in ["r0 - r1 + r2 - 7", "r0 * r1 - 3 * r2 ** 3 + r3"]:
        for inputs, expected in questions(pool, circuit, expect=f"r1 = {text}; r0 = r1 mod {p}"):
            value = eval(text, dict(zip(["r0", "r1", "r2", "r3"], inputs, strict=True)))
            assert max(inputs) < p and expected == [inputs[1], value % p, *inputs[2:]]


@pytest.mark.parametrize("p", [5, SECP256K1])
def test_division_gives_zero_for_zero(pool, p):
    for (r0, r1), expected in questions(pool, registers(256, 256), expect=f"r0 /= r1 (mod {p})"):
        assert expected == [r0 * pow(r1, p - 2, p) % p, r1]


def test_inputs_below_a_modulus_are_uniform_and_the_same_for_every_circuit(pool):
    options = {"shots": 5000, "expect": "r0 = r0 mod 5"}
    inputs = [shot[0][0] for shot in saved(pool, registers(8), **options)[1]]
    assert all(900 < inputs.count(value) < 1100 for value in range(5))
    assert inputs == [shot[0][0] for shot in saved(pool, registers(3, 9), **options)[1]]
    assert inputs != [shot[0][0] for shot in saved(pool, registers(8), seed=1, **options)[1]]


def chord(p, x1, y1, x2, y2):
    slope = (y2 - y1) * pow(x2 - x1, -1, p)
    x = (slope**2 - x1 - x2) % p
    return [x, (slope * (x1 - x) - y1) % p]


@pytest.mark.parametrize(
    "p, a, b", [(5, 1, 1), (251, 0, 7), (257, 3, 0), (65537, -3, 5), (SECP256K1, 0, 7)]
)
def test_points_lie_on_the_curve_and_are_added(pool, p, a, b):
    for inputs, expected in questions(pool, registers(*[256] * 4), point_add=f"p={p},a={a},b={b}"):
        assert all((y * y - x**3 - a * x - b) % p == 0 for x, y in (inputs[:2], inputs[2:]))
        assert expected == chord(p, *inputs) + inputs[2:]


def test_every_pair_of_a_small_curves_points_is_drawn(pool):
    _, shots = saved(pool, registers(*[5] * 4), shots=20_000, point_add="p=17,a=0,b=7")
    points = [(x, y) for x in range(17) for y in range(17) if (y * y - x**3 - 7) % 17 == 0]
    pairs = {(*one, *other) for one in points for other in points if one[0] != other[0]}
    assert {tuple(shot[0]) for shot in shots} == pairs


def times_generator(scalar):
    x = 0x79BE667EF9DCBBAC55A06295CE870B07029BFCDB2DCE28D959F2815B16F81798
    y = 0x483ADA7726A3C4655DA4FBFC0E1108A8FD17B448A68554199C47D08FFB10D4B8
    total, p = None, SECP256K1
    for place in range(256):
        if scalar >> place & 1:
            total = chord(p, *total, x, y) if total else [x, y]
        slope = 3 * x * x * pow(2 * y, -1, p)
        x, y = (slope**2 - 2 * x) % p, (slope * (3 * x - slope**2) - y) % p
    return total


def test_the_official_evaluation_draws_from_the_hash_of_the_ops(pool):
    raw = circuits.mix(1, format="raw-ops")
    records = [raw[start : start + 56] for start in range(16, len(raw), 56)]
    hashed = b"quantum_ecc-fiat-shamir-v2" + raw[8:16] + b"".join(r[:1] + r[8:] for r in records)
    scalars = struct.iter_unpack("32s", hashlib.shake_256(hashed).digest(64 * 5))
    points = [times_generator(int.from_bytes(scalar, "little")) for (scalar,) in scalars]
    cards = pool.simulate([raw, circuits.mix(1), circuits.mix(1, format="kmx")], official=True)
    assert len({(card.toffoli_total, card.clifford_total) for card in cards}) == 1
    assert cards[0].shots == cards[0].failures.value == 9024
    for shot, target, offset in zip(
        cards[0].first_failures, points[::2], points[1::2], strict=True
    ):
        assert shot.inputs == target + offset
        assert shot.expected[:2] == chord(SECP256K1, *target, *offset)


def random_circuit(seed):
    """Version 2 gates under nested conditions, with no measurements."""
    draw, lines = random.Random(seed), [registers(12).decode()]
    lines += [f"APPEND_TO_REGISTER b{bit} r1" for bit in range(6)]
    for _ in range(400):
        q, b, k = draw.sample(range(12), 3), draw.randrange(6), draw.randrange(6)
        gates = [f"{name} q{q[0]} q{q[1]} q{q[2]}" for name in ("CCX", "CCZ")]
        gates += [f"{name} q{q[0]} q{q[1]}" for name in ("CX", "CZ", "SWAP")]
        gates += [f"X q{q[0]}", f"Z q{q[0]}", f"Z_POW q{q[0]} -0.5", "NEG", f"BIT_INVERT b{b}"]
        gate = draw.choice([*gates, f"BIT_STORE{k % 2} b{b}"]) + draw.choice(["", f" if b{k}"])
        lines.append(draw.choice([gate] * 8 + [f"PUSH_CONDITION if b{k}"] + ["POP_CONDITION"] * 2))
    return "\n".join(lines).encode()


@pytest.mark.parametrize(
    "make, check",
    [
        (lambda: random_circuit(1), {}),
        (lambda: random_circuit(2), {}),
        (lambda: circuits.adder(70), {}),
        (lambda: circuits.multiplier(65521), {"expect": "r2 += r0 * r1 mod 65521"}),
        (lambda: circuits.point_adder(), {"point_add": "p=251,a=0,b=7"}),
        (
            lambda: circuits.point_adder(inversion="fermat", uncompute="unitary"),
            {"point_add": "p=251,a=0,b=7"},
        ),
    ],
)
def test_agrees_with_kickmix(pool, make, check):
    kickmix = pytest.importorskip("kickmix")
    text = make()
    card, shots = saved(pool, text, shots=256, **check)
    theirs = kickmix.Circuit(text.decode())
    simulator = kickmix.Simulator(len(shots), counting_operations=True)
    simulator.use_same_registers_as(theirs)
    for index, (inputs, *_) in enumerate(shots):
        for register, value in enumerate(inputs):
            simulator.write_within_shot(kickmix.r(register), index, value)
    simulator.do(theirs)
    for index, (_, outputs, phase, _) in enumerate(shots):
        places = map(kickmix.r, range(len(outputs)))
        assert outputs == [simulator.read_within_shot(r, index, out=int) for r in places]
        assert phase == (simulator.read_shot_phase(index) != 0)
    assert card.toffoli_total == simulator.operation_statistics().num_toffoli_like
    assert card.qubits == theirs.num_qubits

    theirs.to_file("theirs.kmb", format="kmb")
    binary, again = saved(pool, "theirs.kmb", shots=256, **check)
    assert (again, binary.clifford_total) == (shots, card.clifford_total)


def test_a_broken_candidate_costs_the_others_nothing(cpu):
    Path("adder.kmx").write_bytes(circuits.adder(4))
    good, broken, missing = cpu.simulate(
        [Path("adder.kmx"), b"X", "gone"], cases=[([3, 5], [8, 5])]
    )
    assert (good.error, good.shots, good.failures.value) == (None, 1, 0)
    assert broken.error == "<candidate 1>:1: X takes 1 qubit, not 0"
    assert pickle.loads(pickle.dumps([good, missing])) == [good, missing]
    with pytest.raises(ValueError, match="gone: No such file"):
        _ = missing.score
    with pytest.raises(ValueError, match="only one of"):
        cpu.simulate("adder.kmx", expect="r0 = r1", official=True)


def test_any_buffer_is_one_circuit(cpu):
    adder = circuits.adder(4)
    assert cpu.simulate(memoryview(adder)) == cpu.simulate(bytearray(adder)) == cpu.simulate(adder)


def test_a_circuit_that_had_no_shot_has_no_score(cpu):
    cut, unrun = cpu.simulate([circuits.adder(9), circuits.adder(2)], 2**48, time_limit=1)
    assert cut.shots > 0 and not cut.complete
    with pytest.raises(ValueError, match="ended before its turn"):
        _ = unrun.score


def test_a_generator_can_wait_for_results_and_its_error_comes_last(cpu):
    scores = queue.Queue()

    def candidates():
        for width in (2, 3, 4):
            yield circuits.adder(width)
            assert scores.get(timeout=60) == width - 1
        raise KeyError("out of ideas")

    with pytest.raises(KeyError, match="out of ideas"):
        for card in cpu.simulate_iter(candidates(), expect="r0 += r1"):
            scores.put(card.toffoli)
    assert scores.empty()
