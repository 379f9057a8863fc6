"""Public circuits, against the results of the reference programs."""

import json
import os
from pathlib import Path

import pytest
from test_circuits import saved, times_generator

CORPUS = Path(os.environ.get("GPUPOOL_CORPUS", ""), "circuits").absolute()

pytestmark = pytest.mark.skipif(not os.environ.get("GPUPOOL_CORPUS"), reason="needs GPUPOOL_CORPUS")


def test_every_shot_is_the_references(pool):
    compared = 0
    for results in (CORPUS / "expected").glob("*.txt"):
        header, *lines = results.read_text().splitlines()
        totals = {
            key: int(value) for key, value in (word.split("=") for word in header.split()[1:])
        }
        text = (CORPUS / "kickmix" / f"{results.stem}.kmx").read_bytes()
        for path in (CORPUS / "kickmix").glob(f"{results.stem}.*"):
            card, _ = saved(pool, path, shots=totals["shots"], shake=text)
            found = Path("shots.txt").read_text().replace("#", "").splitlines()
            assert [line.split() for line in found] == [line.split() for line in lines], path
            assert (card.toffoli_total, card.clifford_total) == (
                totals["toffoli"],
                totals["clifford"],
            )
            assert card.qubits == totals["qubits"]
            assert card.ops == totals["ops"] or path.suffix == ".kmb"
            compared += 1
    assert compared >= 15


def test_cases_find_each_kind_of_fault(pool):
    names = ["inc3", "inc3_wrong_order", "inc3_wrong_phase", "inc3_wrong_garbage"]
    files = [CORPUS / "kickmix" / f"{name}.kmx" for name in names]
    cards = pool.simulate(files, 800, cases=CORPUS / "kickmix" / "inc3_test_cases.txt")
    counts = [
        (card.failures.value, card.failures.phase > 0, card.failures.ancilla) for card in cards
    ]
    assert counts == [(0, False, 0), (800, False, 0), (0, True, 0), (0, False, 400)]


def test_the_official_totals_are_the_evaluators(pool):
    known = json.loads((CORPUS / "point-add" / "faulty.json").read_text())
    [card] = pool.simulate(CORPUS / "point-add" / "faulty.ops.bin", official=True)
    # The stream shows only through what is drawn from it, and it starts with a scalar.
    scalar = int.from_bytes(bytes.fromhex(known.pop("stream_first_32_bytes")), "little")
    assert card.first_failures[0].inputs[:2] == times_generator(scalar)
    assert known == {
        "ops": card.ops,
        "qubits": card.qubits,
        "shots": card.shots,
        "first_case": [hex(value) for value in card.first_failures[0].inputs],
        "toffoli": card.toffoli_total,
        "clifford": card.clifford_total,
        "wrong_value_shots": card.failures.value,
        "phase_shots": card.failures.phase,
        "phase_batches": card.failed_batches["phase"],
        "dirty_shots": card.failures.ancilla,
        "dirty_batches": card.failed_batches["ancilla"],
    }
    assert card.score == 50 * 514
