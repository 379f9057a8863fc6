"""Sorting, against NumPy's stable sort."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from test_workers import Command, worker  # noqa: F401

import gpupool

TYPES = ["uint32", "int32", "float32", "uint64", "int64", "float64"]

# Where the CPU changes its ways, and the tiles of the GPU's kernels.
LENGTHS = [0, 1, 2] + [
    edge + step for edge in (32, 96, 3072, 4096, 8192, 16384, 32768, 65536) for step in (-1, 0, 1)
]
SHARED = 2**20
GPU = pytest.mark.gpu


def sample(dtype: str, length: int, kind: str = "mixed") -> Any:
    """Keys of any bits, among which are both zeros, infinities, and NaNs of many kinds."""
    random, size = np.random.default_rng(length), np.dtype(dtype).itemsize
    keys = np.frombuffer(random.bytes(length * size), f"u{size}").copy()
    floats = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan], f"f{size}").view(keys.dtype)
    edges = np.concatenate([floats, ~floats, floats + 1])
    if kind == "equal":
        keys[random.random(length) < 0.99] = 5
    elif kind == "narrow":
        keys &= 0xFF00FF
    elif kind == "mixed":
        keys = np.where(random.random(length) < 0.3, random.choice(edges, length), keys)
    return keys.view(dtype)


def check(pool: gpupool.Pool, keys: Any) -> None:
    indices = np.argsort(keys, kind="stable")
    for found, expected in ((pool.sort(keys), keys[indices]), (pool.argsort(keys), indices)):
        assert (found.shape, found.dtype, found.device) == (expected.shape, expected.dtype, "cpu")
        assert np.from_dlpack(found).tobytes() == expected.tobytes(), f"{len(keys)} keys"


@pytest.mark.parametrize("dtype", TYPES)
def test_agrees_with_numpy_at_boundary_lengths(pool: gpupool.Pool, dtype: str) -> None:
    for length in LENGTHS:
        check(pool, sample(dtype, length))
    for kind in ("equal", "narrow", "any"):
        check(pool, sample(dtype, 100_003, kind))
    check(pool, np.ones(50_000, dtype))
    check(pool, np.arange(50_000, dtype=dtype)[::-1])


@pytest.mark.parametrize(
    "devices", ["cpu@1,cpu@2", pytest.param("cuda:0@64,cuda:0@32,cuda:0@16", marks=GPU)]
)
def test_several_devices_agree_with_numpy(devices: str) -> None:
    pool = gpupool.Pool(devices)
    for turn, dtype in enumerate(TYPES):
        check(pool, sample(dtype, SHARED - 1 + turn, "equal" if turn in (1, 3) else "mixed"))


@pytest.mark.parametrize(
    "worker",
    ["--memory 0.004", pytest.param("--devices cuda:0", marks=GPU)],
    indirect=True,
)
def test_a_worker_agrees_with_numpy_also_if_its_memory_is_too_small(worker: str) -> None:  # noqa: F811
    pool = gpupool.Pool(worker, key="key")
    for turn, length in enumerate([*LENGTHS, SHARED + 1]):
        check(pool, sample(TYPES[turn % 6], length))
    check(pool, sample("float32", SHARED, "equal"))


def test_takes_lists_and_arrays_of_any_layout(cpu: gpupool.Pool) -> None:
    keys = sample("int64", 1000)
    unaligned = np.frombuffer(b"x" + keys.tobytes(), "int64", offset=1)
    for given in (keys.tolist(), keys.astype(">i8"), unaligned, keys[:, None], keys[None]):
        assert np.array_equal(cpu.sort(given), np.sort(keys))
    assert np.array_equal(cpu.sort(cpu.argsort(keys[::2])), np.arange(500))
    assert repr(cpu.sort([2.0, 1.0]).to("cpu")) == "<gpupool.Array (2,) of float64 on cpu>"


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (np.zeros((2, 3)), "one row or column"),
        (np.zeros(3, "int16"), "the keys are int16"),
        (np.ma.array([1, 2], mask=[0, 1]), "missing values"),
        (["a", "b"], "array of numbers"),
    ],
)
def test_refuses_what_it_cannot_sort(cpu: gpupool.Pool, keys: Any, cause: str) -> None:
    with pytest.raises(ValueError, match=cause):
        cpu.sort(keys)


@GPU
@pytest.mark.parametrize("devices", ["cuda:0", "cuda:0@16", "cpu"])
def test_tensors_on_a_gpu_are_sorted_to_there(devices: str) -> None:
    torch, pool = pytest.importorskip("torch"), gpupool.Pool(devices)
    # Long enough for each size of block, with odd and even numbers of passes.
    for dtype, length in (("float32", 4_400_000), ("int64", 2_200_001), ("float64", 300_000)):
        for keys in (sample(dtype, length), sample(dtype, 300_001, "narrow") * 3):
            tensor, indices = torch.from_numpy(keys).cuda()[1:], np.argsort(keys[1:], kind="stable")
            assert pool.sort(tensor).device == "cuda:0"
            assert np.asarray(pool.sort(tensor)).tobytes() == keys[1:][indices].tobytes()
            assert np.array_equal(torch.from_dlpack(pool.argsort(tensor)).cpu(), indices)
    assert np.array_equal(pool.sort(tensor[::2], device="cpu"), np.sort(keys[1::2]))
    assert np.array_equal(pool.sort(keys, device="cuda:0"), np.sort(keys))


@GPU
def test_a_gpu_with_little_free_memory_sorts_part_by_part() -> None:
    torch = pytest.importorskip("torch")
    taken = torch.empty(torch.cuda.mem_get_info()[0] - (3 << 29), dtype=torch.uint8, device="cuda")
    script = """if True:
        import gpupool, numpy as np
        keys = np.arange(2**28, dtype="uint32") * np.uint32(2654435761) & np.uint32(2**28 - 1)
        assert np.array_equal(gpupool.Pool("cuda:0").sort(keys), np.arange(2**28, dtype="uint32"))
    """
    subprocess.run([sys.executable, "-c", script], check=True)
    del taken
    torch.cuda.empty_cache()


def sort_file(command: Command, options: str = "") -> Any:
    process = command(f"sort keys.npy -o out.npy --json {options}".strip())
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return json.loads(output)


@pytest.mark.parametrize(("dtype", "length"), [("<u4", 0), (">f8", 1000), ("<f4", SHARED + 1)])
def test_the_command_writes_numpys_file(command: Command, dtype: str, length: int) -> None:
    keys = sample(dtype[1:], length)
    np.save("keys.npy", keys.byteswap().view(dtype) if dtype[0] == ">" else keys)
    assert sort_file(command)["result"] == {"elements": length}
    assert np.load("out.npy").tobytes() == np.sort(keys, kind="stable").tobytes()
    sort_file(command, "--argsort --devices cpu@1,cpu@1")
    assert np.array_equal(np.load("out.npy"), np.argsort(keys, kind="stable"))


def test_a_large_file_is_sorted_through_the_disk(command: Command) -> None:
    keys = sample("int32", 2**25 + 1, "any")
    np.save("keys.npy", keys)
    assert int(sort_file(command)["run"]["units"]) > 500
    assert np.array_equal(np.load("out.npy"), np.sort(keys))
    assert {path.name for path in Path().iterdir() if path.is_file()} == {"keys.npy", "out.npy"}


def test_the_command_names_a_bad_file_and_writes_nothing(command: Command) -> None:
    np.save("table.npy", np.zeros((2, 3)))
    np.save("keys.npy", np.zeros(5))
    Path("short.npy").write_bytes(Path("keys.npy").read_bytes()[:-1])
    Path("empty.npy").touch()
    for name, cause in (("table", "flatten it"), ("short", "cut off"), ("empty", "not a readable")):
        process = command(f"sort {name}.npy -o out.npy")
        errors = process.communicate()[1]
        assert process.returncode == 2 and f"{name}.npy: " in errors and cause in errors
    assert not list(Path().glob("out*"))


def test_a_list_of_large_integers_is_not_rounded(cpu):
    assert np.asarray(cpu.sort([2**63 + 1, 2**63, 1])).tolist() == [1, 2**63, 2**63 + 1]
    with pytest.raises(ValueError, match="neither int64 nor uint64"):
        cpu.sort([2**63, -1])
