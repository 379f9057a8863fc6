"""Arrays of every type and layout, and rows that must be refused."""

import numpy as np
import pytest
from samples import ENCODINGS, assert_close, assert_same_bits, formula, rows_for

import gpupool

LAYOUTS = {
    "dense": lambda x: x,
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "spaced": lambda x: np.repeat(np.repeat(x, 2, axis=0), 3, axis=1)[::2, ::3],
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "misaligned": lambda x: np.frombuffer(b"x" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    "list": lambda x: x.tolist(),
}


@pytest.mark.parametrize("dtype", list("?bBhHiIqQefdg"))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_real_type_in_any_layout(pool, dtype, layout):
    x = np.random.default_rng(0).integers(0, 100, size=(70, 7)).astype(dtype)
    x[:, 0] = 1
    for encoding in ("amplitude", "angle"):
        expected = formula(encoding, 7, x.astype(float))
        assert_close(pool.encode(LAYOUTS[layout](x), 7, encoding), expected)


@pytest.mark.parametrize("dtype", "FD")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_complex_amplitudes(pool, dtype, layout):
    x = (rows_for("angle", 9001, 3) + 1j * rows_for("angle", 9001, 3, seed=1)).astype(dtype)
    assert_close(pool.encode(LAYOUTS[layout](x), 14), formula("amplitude", 14, x.astype(complex)))


def test_every_half_precision_value_is_read_exactly(pool):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)]
    assert_same_bits(pool.encode(halves, 16), pool.encode(halves.astype(np.float32), 16))


@pytest.mark.parametrize("width", [1, 2, 3, 5, 31, 33, 63, 65, 2047, 2049, 4097, 8191, 8193, 70001])
@pytest.mark.parametrize("dtype", "fd")
def test_odd_lengths(pool, width, dtype):
    x = rows_for("angle", width, 5).astype(dtype)
    for qubits in (max((width - 1).bit_length(), 1), 18):
        assert_close(pool.encode(x, qubits), formula("amplitude", qubits, x.astype(float)))


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [
        ("f", 1e-30),
        ("f", 1e30),
        ("f", 1e-40),
        ("f", 1e38),
        ("d", 1e-30),
        ("d", 1e-290),
        ("d", 1e290),
    ],
)
@pytest.mark.parametrize("width", [7, 20000])
def test_tiny_and_huge_rows_normalise(pool, dtype, scale, width):
    x = (rows_for("angle", width, 3) * scale).astype(dtype)
    assert_close(pool.encode(x, 15), formula("amplitude", 15, x.astype(float)))


def test_huge_angles_are_reduced_exactly(pool):
    x = np.array([[1e5, -1e11, 1e13, 1e22, 1e300]])
    assert_close(pool.encode(x, 5, "angle", precision="float64"), formula("angle", 5, x), "float64")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_one_row_and_no_rows(pool, encoding):
    x = rows_for(encoding, 4, 3)
    assert_same_bits(pool.encode(x[0], 4, encoding), np.asarray(pool.encode(x, 4, encoding))[:1])
    for nothing in (x[:0], []):
        assert np.asarray(pool.encode(nothing, 4, encoding)).shape == (0, 16)


def test_a_flat_list_of_basis_indices_is_many_rows(pool):
    assert_close(pool.encode([2, 0, 3], 2, "basis"), np.eye(4)[[2, 0, 3]])
    assert_close(pool.encode(2, 2, "basis"), np.eye(4)[[2]])


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinite")])
def test_the_first_bad_row_is_named(pool, encoding, value, cause):
    x = rows_for(encoding, 6, 20000).astype(float)
    x[[12345, 12346, 19999], -1] = value
    with pytest.raises(ValueError, match=f"^row 12345: value {x.shape[1] - 1} is {cause}"):
        pool.encode(x, 6, encoding)
    assert len(pool.encode(x[:100], 6, encoding)) == 100


@pytest.mark.parametrize(
    ("data", "qubits", "encoding", "message"),
    [
        ([[1, 2], [0, 0], [np.nan, 1]], 1, "amplitude", "row 1: all its values are zero"),
        (np.eye(3, 40000) * [[1], [1], [0]], 16, "amplitude", "row 2: all its values are zero"),
        ([[1e308, 1e308]], 1, "amplitude", "row 0: its norm is not between"),
        ([[1, 2], [None, 1]], 1, "amplitude", "row 1: value 0 is NaN or missing"),
        ([[1, 2], [np.nan, 2], [1]], 2, "angle", "row 1: value 0 is NaN"),
        ([[0, 0], [1, "x"]], 1, "amplitude", "row 0: all its values are zero"),
        ([1, 10**400], 2, "basis", "row 1: value 0 is infinite"),
        (np.float16([2049]), 12, "basis", "row 0: the index 2048 is a float16"),
        ([[1, 2], None], 1, "amplitude", "row 1: it is None"),
        ([[1, 2], [3, "4"]], 1, "amplitude", "row 1: it has a value that is not a number"),
        (
            np.ma.masked_equal([[1, 2], [3, 4]], 4),
            1,
            "amplitude",
            "row 1: value 1 is NaN or missing",
        ),
        ([[1, 2], [3, 4], [5]], 1, "amplitude", "row 2: it has 1 values, and row 0 has 2"),
        (
            [[1, 2, 3]],
            1,
            "amplitude",
            "row 0: it has 3 values, and amplitude on 1 qubits takes 1 to 2",
        ),
        ([[1, 2]], 3, "angle", "row 0: it has 2 values, and angle on 3 qubits takes 3"),
        ([[1j]], 1, "angle", "angle does not take complex128"),
        ([0, 4], 2, "basis", "row 1: the index 4 is not a whole number from 0 to 3"),
        ([0, -1], 2, "basis", "row 1: the index -1"),
        ([0, 1, 0.5], 2, "basis", "row 2: the index 0.5"),
        (np.float32([2**24 + 1]), 25, "basis", "row 0: the index 16777216 is a float32"),
        (np.ones((2, 2, 2)), 2, "amplitude", "reshape"),
        ([[1]], 1, "zz-feature-map", "qubits must be from 2 to 30"),
        ([[1]], 31, "amplitude", "qubits must be from 1 to 30"),
        ([[1]], -1, "amplitude", "qubits cannot be -1"),
        ([[1]], 1, "angel", "not an encoding: use amplitude, angle"),
    ],
)
def test_bad_input_says_where_and_why(pool, data, qubits, encoding, message):
    with pytest.raises(ValueError, match=message):
        pool.encode(data, qubits, encoding)


@pytest.mark.parametrize(
    ("encoding", "options", "message"),
    [
        ("angle", {"reps": 2}, "angle has no reps"),
        ("zz-feature-map", {"reps": 0}, "reps must be from 1"),
        ("zz-feature-map", {"entanglement": [(0, 2)]}, r"pair \(0, 2\)"),
        ("zz-feature-map", {"entanglement": [(0, 1), (1, 0)]}, "listed once"),
        ("angle", {"device": "tpu"}, "use cpu or cuda:N"),
        ("angle", {"label": "y"}, "are for files"),
    ],
)
def test_options_that_do_not_apply_are_refused(cpu, encoding, options, message):
    with pytest.raises(ValueError, match=message):
        cpu.encode([[1, 2]], 2, encoding, **options)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_bits_do_not_depend_on_the_split(encoding):
    for qubits, rows in ((5, 30000), (16, 33)):
        x = rows_for(encoding, qubits, rows)
        alone = gpupool.Pool("cpu@1").encode(x, qubits, encoding)
        assert_same_bits(gpupool.Pool("cpu@1,cpu@3").encode(x, qubits, encoding), alone)
