"""Rows for each encoding, and the formulas of QDP's encodings in plain NumPy."""

import numpy as np

QDP_ENCODINGS = ["amplitude", "angle", "basis", "phase", "iqp-z", "iqp"]
ENCODINGS = [*QDP_ENCODINGS, "z-feature-map", "zz-feature-map", "angle-embedding", "iqp-embedding"]
TOLERANCE = {"float32": 1e-5, "float64": 1e-11}


def rows_for(encoding, qubits, rows, seed=0):
    random = np.random.default_rng(seed)
    if encoding == "basis":
        return random.integers(2**qubits, size=(rows, 1))
    width = {"amplitude": 2**qubits, "iqp": qubits * (qubits + 1) // 2}.get(encoding, qubits)
    return random.uniform(-np.pi, np.pi, size=(rows, width))


def formula(encoding, qubits, x):
    x, size = np.asarray(x), 2**qubits
    if encoding == "amplitude":
        scaled = x / np.abs(x).max(axis=1, keepdims=True)
        scaled /= np.linalg.norm(scaled, axis=1, keepdims=True)
        return np.pad(scaled, ((0, 0), (0, size - x.shape[1])))
    if encoding == "basis":
        return (np.arange(size) == x).astype(float)
    bits = [np.arange(size) >> k & 1 for k in range(qubits)]
    if encoding == "angle":
        states = np.ones((len(x), size))
        for k, bit in enumerate(bits):
            states *= np.where(bit, np.sin(x[:, [k]]), np.cos(x[:, [k]]))
        return states
    pairs = (bits[i] & bits[j] for i in range(qubits) for j in range(i + 1, qubits))
    phases = sum(column[:, None] * term for column, term in zip(x.T, [*bits, *pairs], strict=False))
    states = np.exp(1j * phases)
    if encoding == "phase":
        return states / np.sqrt(size)
    for k in range(qubits):
        halves = states.reshape(len(x), -1, 2, 2**k)
        zero, one = halves[:, :, :1], halves[:, :, 1:]
        states = np.concatenate([zero + one, zero - one], axis=2) / 2
    return states.reshape(len(x), size)


def assert_close(states, expected, precision="float32"):
    states = np.asarray(states)
    assert states.dtype == (np.complex64 if precision == "float32" else np.complex128)
    assert states.shape == np.shape(expected)
    assert np.linalg.norm(states - expected, axis=1).max(initial=0) <= TOLERANCE[precision]


def assert_same_bits(states, expected):
    states, expected = np.asarray(states), np.asarray(expected)
    assert (states.shape, states.dtype) == (expected.shape, expected.dtype)
    assert np.array_equal(states.view(np.uint32), expected.view(np.uint32))
