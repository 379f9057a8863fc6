"""Agreement with Qiskit, PennyLane and QDP."""

import numpy as np
import pytest
from samples import QDP_ENCODINGS, TOLERANCE, assert_close, formula, rows_for

from gpupool.qdp import QdpEngine


def check(pool, x, qubits, encoding, state_of, **options):
    expected = [state_of(row) for row in x]
    for precision in TOLERANCE:
        states = pool.encode(x, qubits, encoding, precision=precision, **options)
        assert_close(states, expected, precision)


def qiskit_state(circuit):
    from qiskit.quantum_info import Statevector

    return lambda row: Statevector(circuit.assign_parameters(row)).data


def pennylane_state(qubits, template):
    import pennylane as qml

    def circuit(row):
        template(row)
        return qml.state()

    return qml.QNode(circuit, qml.device("default.qubit", wires=qubits))


@pytest.mark.parametrize("qubits", [1, 2, 5, 13])
@pytest.mark.parametrize("reps", [None, 1, 3])
def test_z_feature_map(pool, qubits, reps):
    library = pytest.importorskip("qiskit.circuit.library")
    circuit = library.z_feature_map(qubits, reps=reps or 2)
    x = rows_for("angle", qubits, 2)
    check(pool, x, qubits, "Z-Feature-Map", qiskit_state(circuit), reps=reps)


@pytest.mark.parametrize(
    ("qubits", "reps", "entanglement"),
    [(n, 2, "full") for n in (2, 3, 9, 16)]
    + [(n, 3, name) for n in (2, 5) for name in ("linear", "reverse_linear", "circular", "sca")]
    + [(5, 1, "pairwise"), (4, 2, [[0, 3], [2, 1]])],
)
def test_zz_feature_map(pool, qubits, reps, entanglement):
    library = pytest.importorskip("qiskit.circuit.library")
    theirs = entanglement
    if not isinstance(entanglement, str):
        theirs = {1: [(k,) for k in range(qubits)], 2: [tuple(pair) for pair in entanglement]}
    state_of = qiskit_state(library.zz_feature_map(qubits, reps=reps, entanglement=theirs))
    x = rows_for("angle", qubits, 2)
    check(pool, x, qubits, "zz-feature-map", state_of, reps=reps, entanglement=entanglement)


@pytest.mark.parametrize(("qubits", "width"), [(1, 1), (4, 4), (6, 3), (13, 13)])
@pytest.mark.parametrize("rotation", [None, "X", "Y", "Z"])
def test_angle_embedding(pool, qubits, width, rotation):
    qml = pytest.importorskip("pennylane")
    state_of = pennylane_state(
        qubits, lambda row: qml.AngleEmbedding(row, range(qubits), rotation or "X")
    )
    check(pool, rows_for("angle", width, 2), qubits, "angle-embedding", state_of, rotation=rotation)


@pytest.mark.parametrize(
    ("qubits", "reps", "pattern"),
    [(1, None, None), (3, 1, None), (6, 3, None), (15, 2, None), (5, 2, [[0, 1], [4, 2]])],
)
def test_iqp_embedding(pool, qubits, reps, pattern):
    qml = pytest.importorskip("pennylane")
    state_of = pennylane_state(
        qubits, lambda row: qml.IQPEmbedding(row, range(qubits), reps or 1, pattern)
    )
    x = rows_for("angle", qubits, 2)
    check(pool, x, qubits, "iqp-embedding", state_of, reps=reps, entanglement=pattern)


def test_amplitude_embedding_of_complex_rows(pool):
    qml = pytest.importorskip("pennylane")
    state_of = pennylane_state(
        4, lambda row: qml.AmplitudeEmbedding(row, range(4), pad_with=0, normalize=True)
    )
    x = rows_for("angle", 11, 3) + 1j * rows_for("angle", 11, 3, seed=1)
    check(pool, x, 4, "amplitude", state_of)


@pytest.mark.parametrize("encoding", QDP_ENCODINGS)
@pytest.mark.parametrize(("qubits", "rows"), [(1, 5), (4, 300), (10, 9), (12, 3), (17, 2)])
def test_qdp_formulas(pool, encoding, qubits, rows):
    x = rows_for(encoding, qubits, rows)
    expected = formula(encoding, qubits, x)
    for precision in TOLERANCE:
        assert_close(pool.encode(x, qubits, encoding, precision=precision), expected, precision)


@pytest.mark.gpu
@pytest.mark.parametrize("encoding", QDP_ENCODINGS)
@pytest.mark.parametrize("precision", TOLERANCE)
def test_qdp_engine(encoding, precision):
    torch, qdp = pytest.importorskip("torch"), pytest.importorskip("qumat_qdp")
    theirs, ours = qdp.QdpEngine(0, precision=precision), QdpEngine(0, precision=precision)
    for qubits in (3, 14):
        x = rows_for(encoding, qubits, 5).astype(np.float64)
        for data in (x, x[0].tolist()):
            expected = torch.from_dlpack(theirs.encode(data, qubits, encoding))
            states = torch.from_dlpack(
                ours.encode(data, num_qubits=qubits, encoding_method=encoding)
            )
            assert states.device == expected.device
            assert_close(states.cpu(), expected.cpu().numpy(), precision)
