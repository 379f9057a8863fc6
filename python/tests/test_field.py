"""Field arrays against Python's integers, and every way in and out."""

import json
import math
import random
import subprocess
import sys
from pathlib import Path

import circom
import numpy as np
import pytest
from circom import BN254

import gpupool

FIELDS = ["bn254", "bn254-fq", "bls12-381", "secp256k1", 2**256 - 189, 2**64 - 59, 251, 3]


def pairs(prime):
    """Every two of the edges, then random values."""
    ones = [sum((2**64 - 1) << 64 * i for i in range(4) if mask >> i & 1) for mask in range(16)]
    edges, rng = [value % prime for value in (*ones, 1, -1, -2)], random.Random(1)
    both = [(x, y) for x in edges for y in edges]
    both += [(rng.randrange(prime), rng.randrange(prime)) for _ in range(200)]
    return [x for x, _ in both], [y for _, y in both]


def limbs(values):
    raw = b"".join(value.to_bytes(32, "little") for value in values)
    return np.frombuffer(raw, "<u8").reshape(-1, 4)


def agrees_with_integers(pool, name):
    f = pool.field(name, smallest_shard=50)
    p, (xs, ys) = f.prime, pairs(f.prime)
    a, b, both = f.array(xs), f.view(limbs(ys)), list(zip(xs, ys, strict=True))
    for expression in (
        lambda a, b: a + b,
        lambda a, b: a - b,
        lambda a, b: a * b,
        lambda a, b: -a,
        lambda a, b: 2 - a * -2 + 1 * b**0,
        lambda a, b: (a * b - b) * a + b**3,
    ):
        assert expression(a, b).tolist() == [expression(x, y) % p for x, y in both]
    for exponent in (p - 1, 3**200):
        assert (b**exponent).evaluate().tolist() == [pow(y, exponent, p) for y in ys]
    assert a.square() == a * a
    assert list(a.divide(b, allow_zero=True)) == [y and x * pow(y, -1, p) % p for x, y in both]
    units = [x for x in xs if x]
    assert (2 / f.array(units) ** -2 / 2).tolist() == [x * x % p for x in units]
    assert (a.sum(), a.dot(b)) == (sum(xs) % p, sum(x * y for x, y in both) % p)
    assert f.array(units).product() == math.prod(units) % p
    return a


@pytest.mark.parametrize("name", FIELDS)
def test_agrees_with_integers(pool, name):
    agrees_with_integers(pool, name)


@pytest.mark.gpu
def test_slices_hold_a_shard_each(slices):
    assert len(agrees_with_integers(slices, "secp256k1").shards) == 3


def test_a_worker_holds_shards():
    key = gpupool._native.new_key()
    worker = gpupool._native.Worker("cpu@1", key, "127.0.0.1", 0, None, False)
    pool = gpupool.Pool(f"cpu@1,tcp://{worker.address}", key=key)
    shards = agrees_with_integers(pool, "secp256k1").shards
    assert [device for _, device in shards] == [device.id for device in pool.devices]


def test_values_come_in_as_people_have_them(pool):
    f, values = pool.field("bn128"), [0, 7, 2**64, BN254 - 1]
    wide = np.zeros((8, 8), np.uint64)
    wide[::2, 4:] = limbs(values)
    for given in (
        tuple(values),
        iter(values),
        np.array(values, object),
        ["0", " 0x7", str(2**64), hex(BN254 - 1)],
        wide[::2, 4:],
        np.asfortranarray(limbs(values)).astype(">u8"),
        f.array(values),
        f.array(values).limbs(),
    ):
        assert f.array(given).tolist() == values
    assert f.array(np.arange(3)).tolist() == f.array([np.int8(0), True, 2]).tolist() == [0, 1, 2]
    assert (np.int64(2) * f.array(range(3))).tolist() == [0, 2, 4]
    assert (f.array([]).tolist(), f.array([]).sum(), f.array([]).product()) == ([], 0, 1)
    for out in (np.asarray, np.from_dlpack):
        assert np.array_equal(out(f.array(values)), limbs(values))


def test_a_data_frame_gives_its_limbs_and_not_its_labels(cpu):
    class Frame:
        shape = (2, 4)

        def __iter__(self):
            return iter(range(4))

        def __array__(self, dtype=None, copy=None):
            return limbs([5, 2**200])

    assert cpu.field().array(Frame()).tolist() == [5, 2**200]


def test_an_array_is_a_copy(cpu):
    given = limbs([1, 2]).copy()
    array = cpu.field().array(given)
    given[:] = 0
    assert array.tolist() == [1, 2]


@pytest.mark.gpu
def test_tensors_stay_on_the_card():
    torch = pytest.importorskip("torch")
    f, (xs, _) = gpupool.Pool("cuda:0").field(), pairs(BN254)
    flat = torch.from_numpy(np.append(np.int64(0), limbs(xs).view(np.int64))).cuda()
    # The first starts between two of the 16-byte words that a kernel loads.
    for tensor in (flat[1:].view(-1, 4), flat[1:].view(-1, 4).clone()):
        squares = torch.from_dlpack(f.view(tensor).square().limbs("cuda:0"))
        assert squares.is_cuda and f.array(squares).tolist() == [x * x % BN254 for x in xs]


def test_a_bad_value_is_named_unless_it_is_to_be_reduced(pool):
    f = pool.field()
    for bad in (BN254, 2**256 - 1, 10**5000, -1):
        with pytest.raises(ValueError, match=r"^index 2: the value is (not below|negative)"):
            f.array([0, 1, bad, bad])
        assert f.array([bad], reduce=True).tolist() == [bad % BN254]
    with pytest.raises(ValueError, match=r"^index 1: the value is not below"):
        f.array(limbs([0, BN254]))
    assert f.array(limbs([2**256 - 1]), reduce=True).tolist() == [(2**256 - 1) % BN254]
    with pytest.raises(ValueError, match=r"^index 1: zero has no inverse"):
        f.array([1, 0, 0]).inverse().tolist()


def test_what_is_no_field_element_is_refused(cpu):
    f = cpu.field()
    for given, cause in [
        ([1, 2.0], "index 1: the value is a float"),
        (["1e3"], "not a whole number"),
        (np.zeros((2, 3), np.uint64), "limbs must be uint64"),
        (np.zeros((2, 4)), "limbs must be uint64"),
        (np.full((2, 4), -1), "negative"),
        (bytes(32), "not bytes"),
        (frozenset([1, 2]), "not frozenset"),
        (cpu.field(7).array([1]), "another field"),
    ]:
        with pytest.raises(ValueError, match=cause):
            f.array(given)
    with pytest.raises(ValueError, match="1 and 2 elements"):
        f.array([1]) + f.array([1, 2])
    with pytest.raises(ValueError, match="scalar is not below"):
        f.array([1]) * 2**300
    with pytest.raises(TypeError):
        f.array([1]) * 0.5
    with pytest.raises(ValueError, match="15 is not an odd prime"):
        cpu.field(15)


@pytest.mark.parametrize("count", [0, 1, 9000])
def test_files_are_written_as_others_read_them(pool, count):
    f, rng = pool.field(), random.Random(2)
    values = [rng.randrange(BN254) >> rng.randrange(256) for _ in range(count)]
    raw = {order: b"".join(it.to_bytes(32, order) for it in values) for order in ("little", "big")}
    for name, order, read, expected in [
        ("v.txt", None, Path.read_text, "".join(f"{value}\n" for value in values)),
        ("v.json", None, lambda path: json.loads(path.read_text()), list(map(str, values))),
        ("v.wtns", None, Path.read_bytes, circom.wtns(values)),
        ("v.npy", None, lambda path: np.load(path).tolist(), limbs(values).tolist()),
        ("v.bin", "little", Path.read_bytes, raw["little"]),
        ("v", "big", Path.read_bytes, raw["big"]),
    ]:
        f.array(values).save(name, byte_order=order)
        assert read(Path(name)) == expected
        assert f.array(Path(name), byte_order=order).tolist() == values


def test_files_are_read_as_people_save_them(cpu):
    f, path = cpu.field(), Path("values")
    for contents in [
        b"10\r\n0XfF\r\n\r\n",
        b"010\r255\r",
        b'\xef\xbb\xbf# made by hand\n "10" ,,\n\t+255 # the last',
        "10\n255".encode("utf-16"),
        b'\xef\xbb\xbf [10, "0xff"]',
    ]:
        path.write_bytes(contents)
        assert f.array(path).tolist() == [10, 255]
    np.save("f.npy", np.asfortranarray(limbs([10, 2**200])).astype(">u8"))
    assert f.array("f.npy").tolist() == [10, 2**200]
    for contents, cause in [
        (b"1\n\n1,234\n", ":3: a line must hold one value"),
        (b"1\n2.18882E+76\n", ":2: index 1: .* is not a whole number"),
        (b"ff\n", ":1: .*hexadecimal after 0x"),
        (b"[1e21]", ": index 0: .* is not a whole number"),
        (bytes(64), ": .*--byte-order"),
        (circom.wtns([1], 251), r": .*GF\(251\), and not of bn254"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=f"^values{cause}"):
            f.array(path)
    path.write_bytes(bytes(33))
    with pytest.raises(ValueError, match="33 bytes"):
        f.array(path, byte_order="big")
    # Both of these are as long as a whole number of records.
    path.write_text("1000000\n" * 4)
    assert f.array(path, byte_order="little").tolist() == [1000000] * 4
    assert f.array(Path("f.npy").rename("f.bin"), byte_order="little").tolist() == [10, 2**200]


def test_an_empty_cell_never_shifts_the_values_after_it(cpu):
    f = cpu.field()
    for name, contents, line in [
        ("v.txt", b'1\n""\n3\n', 2),
        ("v.txt", b",,\n2,,\n", 1),
        ("v.txt", b"1,\n,2\n", 2),
        ("v.csv", b"1\r\n2\r\n\r\n4\r\n", 3),
        ("v.TSV", b"\r2\r", 1),
    ]:
        Path(name).write_bytes(contents)
        with pytest.raises(ValueError, match=f"^{name}:{line}: the cell is empty"):
            f.array(name)
    for error in ("#SPILL!", "#NV", "#####"):
        Path("v.csv").write_text(f"1\n{error}\n3\n")
        with pytest.raises(ValueError, match=r"^v\.csv:2: index 1: .* is not a whole number"):
            f.array("v.csv")
    for name, contents in [
        ("v.txt", b"\n1\n\n2\n"),
        ("v.csv", b'"# a, b",\n,1\n# c\n,2\n,\n\n'),
        ("v.csv", b"1\r\r\n2\r\r\n"),
    ]:
        Path(name).write_bytes(contents)
        assert f.array(name).tolist() == [1, 2]


def test_the_file_that_stdout_goes_to_is_not_replaced():
    Path("a.txt").write_text("1\n")
    Path("log").write_text("earlier\n")
    arguments = ["--devices=cpu", "field", "eval", "a", "a=a.txt", "-o", "/dev/stdout"]
    with open("log", "a") as log:
        ran = subprocess.run([sys.executable, "-m", "gpupool", *arguments], stdout=log, check=False)
    assert (ran.returncode, Path("log").read_text()) == (2, "earlier\n")
