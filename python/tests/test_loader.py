"""Batches, epochs and labels."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from samples import assert_same_bits, rows_for

X = rows_for("angle", 4, 103)
NUMBERS = np.arange(len(X))


@pytest.fixture(params=["array", "npy", "parquet", "csv"])
def source(request):
    """The rows, and the options that label each with its number."""
    if request.param == "array":
        return X, {"labels": NUMBERS.tolist()}
    if request.param == "npy":
        np.save("in.npy", X)
        return "in.npy", {"labels": NUMBERS}
    if request.param == "csv":
        np.savetxt("in.csv", np.c_[X, NUMBERS], "%.17g", ",", header="a,b,c,d,y", comments="")
        return "in.csv", {"label": "y"}
    pq.write_table(pa.table({"y": NUMBERS, "x": list(X)}), "in.parquet", row_group_size=25)
    return "in.parquet", {"label": "y"}


def epoch(batches):
    states, labels = zip(*batches, strict=True)
    return np.concatenate([np.asarray(part) for part in states]), np.concatenate(labels)


def test_batches_come_in_order_every_epoch(pool, source):
    loader = pool.loader(source[0], 4, "angle", batch_size=10, **source[1])
    assert [len(states) for states, _ in loader] == [10] * 10 + [3] and len(loader) == 11
    states, labels = epoch(loader)
    assert_same_bits(states, pool.encode(X, 4, "angle"))
    assert (labels == NUMBERS).all()


def test_a_seed_decides_each_epochs_order(pool, source):
    def shuffled(seed):
        return pool.loader(
            source[0], 4, "angle", batch_size=8, shuffle=True, seed=seed, **source[1]
        )

    loader = shuffled(1)
    (states, first), (_, second) = epoch(loader), epoch(loader)
    assert_same_bits(states, pool.encode(X[first], 4, "angle"))
    assert sorted(first) == sorted(second) == list(NUMBERS) and list(first) != list(second)
    again = shuffled(1)
    again.set_epoch(np.int64(1))
    assert list(epoch(again)[1]) == list(second)
    assert list(epoch(shuffled(2))[1]) != list(first)


def test_text_labels_and_dropping_the_last_batch(cpu):
    names = pa.array(["cat", "dog", "cat"]).dictionary_encode()
    pq.write_table(pa.table({"x": [1.0, 2.0, 3.0], "y": names}), "in.parquet")
    [(_, labels)] = cpu.loader("in.parquet", 1, "angle", label="y", batch_size=2, drop_last=True)
    assert list(labels) == ["cat", "dog"]


def test_a_bad_row_keeps_its_number_when_shuffled(pool):
    x = X.copy()
    x[77, 2] = np.inf
    with pytest.raises(ValueError, match=r"^row 77: value 2 is infinite"):
        list(pool.loader(x, 4, "angle", batch_size=8, shuffle=True))
    with pytest.raises(ValueError, match="there are 2 labels for 103 rows"):
        pool.loader(x, 4, "angle", labels=[0, 1])


@pytest.mark.parametrize("workers", [0, 2])
def test_as_a_pytorch_dataset(cpu, workers):
    torch = pytest.importorskip("torch")
    options = {"batch_size": 8, "shuffle": True, "labels": NUMBERS, "transform": torch.from_dlpack}
    batches = torch.utils.data.DataLoader(
        cpu.loader(X, 4, "angle", **options),
        batch_size=None,
        num_workers=workers,
        multiprocessing_context="spawn" if workers else None,
    )
    (states, first), (_, second) = epoch(batches), epoch(batches)
    assert sorted(first) == sorted(second) == list(NUMBERS) and list(first) != list(second)
    assert_same_bits(states, cpu.encode(X[first], 4, "angle"))


@pytest.mark.gpu
def test_batches_in_shards(slices):
    batches = list(slices.loader(X, 4, "angle", batch_size=56, gather=False))
    assert [rows for rows, _ in batches[0].shards] == [range(32), range(32, 48), range(48, 56)]
    assert_same_bits(np.concatenate([np.asarray(b) for b in batches]), slices.encode(X, 4, "angle"))
