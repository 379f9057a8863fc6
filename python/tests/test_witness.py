"""The check of circom witnesses."""

import json
import os
import resource
import struct
from pathlib import Path

import circom
import pytest
from circom import BN254

import gpupool


def write(name, contents):
    Path(name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return name


def check(command, arguments, **options):
    process = command(f"field check --json {arguments}", **options)
    out, err = process.communicate()
    return process.returncode, json.loads(out)["result"] if out else None, err


@pytest.fixture
def small():
    rows, witness = circom.circuit(5)
    write("c.r1cs", circom.r1cs(rows, len(witness)))
    write("w.wtns", circom.wtns(witness))
    return rows, witness


def finds_the_violated_rows(pool, count, prime=BN254, width=32):
    rows, witness = circom.circuit(count, prime, seed=count)
    write("c.r1cs", circom.r1cs(rows, len(witness), prime, width))
    assert pool.check_witness("c.r1cs", write("w.wtns", circom.wtns(witness, prime, width)))
    for wire in (len(witness) // 2, -1):
        witness[wire] = (witness[wire] + 1) % prime
    expected, found = circom.violated(rows, witness, prime), pool.check_witness("c.r1cs", witness)
    assert found == gpupool.WitnessCheck(count, len(expected), expected)
    assert bool(found) == (count == 0)


@pytest.mark.parametrize("count", [0, 1, 127, 129, 1023, 1025, 5000])
def test_finds_the_rows_that_python_does(pool, count):
    finds_the_violated_rows(pool, count)


@pytest.mark.parametrize("prime, width", [(2**256 - 189, 32), (2**64 - 2**32 + 1, 8), (251, 32)])
def test_takes_any_prime(pool, prime, width):
    finds_the_violated_rows(pool, 300, prime, width)


@pytest.mark.gpu
def test_slices_find_the_same_rows(slices):
    finds_the_violated_rows(slices, 50_000)


@pytest.mark.parametrize("devices", ["cpu@1,cpu@1", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def test_a_worker_finds_the_same_rows(devices):
    key = gpupool._native.new_key()
    worker = gpupool._native.Worker(devices, key, "127.0.0.1", 0, None, False)
    finds_the_violated_rows(gpupool.Pool(f"tcp://{worker.address}", key=key), 20_000)


def test_several_witnesses_get_an_entry_each_and_the_worst_status(command, small):
    rows, witness = small
    wrong = [*witness[:4], *(value + 1 for value in witness[4:])]
    write("bad.json", json.dumps([str(value) for value in wrong]))
    expected = circom.violated(rows, wrong)
    status, result, _ = check(command, "c.r1cs w.wtns bad.json --first 2")
    assert status == 1
    assert result == [
        {"file": "w.wtns", "constraints": 5, "violated": 0, "first_violated": []},
        {
            "file": "bad.json",
            "constraints": 5,
            "violated": len(expected),
            "first_violated": expected[:2],
        },
    ]
    status, result, said = check(command, "c.r1cs missing bad.json --all")
    assert (status, set(result[0]), result[1]["first_violated"]) == (2, {"file", "error"}, expected)
    assert "missing" in said
    assert check(command, "c.r1cs w.wtns")[0] == 0
    status, result, _ = check(command, "c.r1cs w.wtns --time-limit 1ns")
    assert (status, set(result[0])) == (4, {"file", "error"})


def test_a_sym_file_names_the_signals(command):
    write("c.r1cs", circom.r1cs([([(2, 1)], [(3, 1), (0, 5)], [(1, 1)])], 4))
    write("c.sym", "\ufeff1,1,0,main.out\r\n2,-1,0,main.gone\r\n3,2,0,main.in[0]\r\n\r\n")
    write("w.json", "[1, 2, 3, 4]")
    names = ["main.out", "main.in[0]", "w[3]"]
    assert check(command, "c.r1cs w.json --sym c.sym")[1][0]["signals"] == [names]
    text, _ = command("field check c.r1cs w.json --sym c.sym").communicate()
    assert f"row 0: {', '.join(names)}" in text
    assert gpupool.R1cs("c.r1cs", "c.sym").signals(0) == names
    with pytest.raises(ValueError, match=r"other\.sym:1: it names wire 4"):
        gpupool.R1cs("c.r1cs", write("other.sym", "1,4,0,main.x\n"))


def test_a_circuit_that_was_read_outlives_its_file(cpu, small):
    rows, witness = small
    circuit, wrong = gpupool.R1cs("c.r1cs"), [*witness[:-1], witness[-1] + 1]
    for contents in (bytes(Path("c.r1cs").stat().st_size), b""):
        write("c.r1cs", contents)
        assert (
            cpu.check_witness(circuit, wrong).first_violated == circom.violated(rows, wrong) != []
        )


def test_a_witness_that_does_not_suit_never_passes(command, small):
    _, witness = small
    for contents, cause in [
        (circom.wtns(witness, 2**256 - 189), "its prime is that of GF("),
        (circom.wtns(witness[:-1]), "it has 8 values, and the circuit has 9 wires"),
        (circom.wtns([*witness, 0]), "it has 10 values"),
        (circom.wtns([0] * 9), "a witness starts with 1"),
        (circom.wtns([1, BN254, *witness[2:]]), "index 1: the value is not below the prime"),
        (json.dumps([1, BN254, *witness[2:]]), "index 1: the value is not below the prime"),
        ('{"in": "3"}', "not a JSON array"),
        (b"", "it has 0 values"),
    ]:
        status, result, _ = check(command, f"c.r1cs {write('x', contents)}")
        assert status == 2 and cause in result[0]["error"]


def test_a_circuit_that_cannot_be_checked_never_passes(command, small):
    rows, witness = small
    one, none = struct.pack("<I", 1), struct.pack("<I", 0)
    for contents, cause in [
        (circom.r1cs(rows, 9, more=[(4, one + b"G\0" + none)]), "custom gates"),
        (circom.r1cs(rows, 9, more=[(4, none), (5, one + none + none)]), "custom gates"),
        (circom.r1cs(rows, 9, more=[(2, b"")]), "section 2 twice"),
        (circom.r1cs(rows, 9) + b"more", "4 bytes more"),
        (circom.r1cs(rows, 8), "row 4: it names wire 8"),
        (circom.r1cs([([(0, BN254)], [], [])], 9), "row 0: a coefficient"),
        (circom.r1cs(rows, 9, width=48), "48 bytes"),
        (circom.wtns(witness), "not a .r1cs file"),
    ]:
        status, result, said = check(command, f"{write('x', contents)} w.wtns")
        assert (status, result) == (2, None) and cause in said
    write("x", circom.r1cs(rows, 9, more=[(4, none), (5, none)]))
    assert check(command, "x w.wtns")[0] == 0


def test_a_file_that_is_cut_off_anywhere_is_refused(cpu, small):
    for position, name in enumerate(["c.r1cs", "w.wtns"]):
        whole, files = Path(name).read_bytes(), ["c.r1cs", "w.wtns"]
        for length in range(len(whole)):
            files[position] = write(f"cut{Path(name).suffix}", whole[:length])
            with pytest.raises(ValueError, match=r"^cut\."):
                cpu.check_witness(*files)


def test_false_sizes_exit_2_in_bounded_memory(command, small):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    circuit, witness = Path("c.r1cs").read_bytes(), Path("w.wtns").read_bytes()
    header = 24 + struct.unpack_from("<Q", circuit, 16)[0] + 12
    # Counts of sections, their lengths, a count of terms, and the sizes in the header.
    places = [(circuit, "X w.wtns", at) for at in (8, 16, 20, 24, header - 8, header - 4)]
    places += [(circuit, "X w.wtns", header + at) for at in (0, 36, 60, 68)]
    places += [(witness, "c.r1cs X", at) for at in (8, 16, 20, 24, 60, 68, 72)]
    for whole, arguments, at in places:
        # A count of terms that is off by one may give another circuit that is well formed.
        for size in (2**32 - 1, struct.unpack_from("<I", whole, at)[0] ^ (32 if at == 24 else 1)):
            write("X", whole[:at] + struct.pack("<I", size) + whole[at + 4 :])
            status, _, said = check(command, arguments, preexec_fn=limit)
            assert status == 2, (arguments, at, size, said)


@pytest.mark.parametrize(
    "circuit, witness, violated, first",
    [
        ("ark_circuit2", "ark_circuit2.wtns", 0, []),
        ("ark_mycircuit", "ark_mycircuit.json", 0, []),
        ("chain_bls", "chain_bls.wtns", 0, []),
        ("chain_bn", "chain_bn.wtns", 0, []),
        ("chain_bn", "chain_bn_bad.wtns", 2, [497]),
    ],
)
def test_public_files_get_their_verdicts(pool, circuit, witness, violated, first):
    if not os.environ.get("GPUPOOL_CORPUS"):
        pytest.skip("needs GPUPOOL_CORPUS")
    folder = Path(os.environ["GPUPOOL_CORPUS"], "circom")
    found = pool.check_witness(folder / f"{circuit}.r1cs", folder / witness)
    assert (found.violated, found.first_violated[:1]) == (violated, first)
