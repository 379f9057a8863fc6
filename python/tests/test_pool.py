"""Pools, searches, threads, signals and forks."""

import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from samples import assert_same_bits, rows_for

import gpupool


def test_the_command_starts_without_numpy():
    code = "import sys, gpupool.__main__; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_devices_come_from_the_arguments_or_the_environment(monkeypatch):
    monkeypatch.setenv("GPUPOOL_DEVICES", "cpu@3")
    assert [device.processors for device in gpupool.Pool().devices] == [3]
    assert [device.id for device in gpupool.Pool(["cpu@1", "CPU@2"]).devices] == ["cpu@1", "cpu@2"]
    with pytest.raises(ValueError, match="is not a device"):
        gpupool.Pool("gpu")
    with pytest.raises(gpupool.DeviceError, match="cuda:99"):
        gpupool.Pool(device_ids=[99])


def test_a_float_matrix_is_searched_exactly(pool):
    q = np.random.default_rng(0).normal(size=(8, 8))

    def energy(key):
        bits = [k for k in range(8) if key >> k & 1]
        return sum(Fraction(q[i, j]) for i, j in itertools.product(bits, bits))

    expected = sorted((energy(key), key) for key in range(3, 250))[:5]
    found = pool.search(gpupool.Qubo(q), range(3, 250), top=5)
    assert [(Fraction(best.exact_score), best.key) for best in found.best] == expected
    assert found.run.complete and found.run.units == 247
    for best in found.best:
        assert pool.search(gpupool.Qubo(q), range(best.key, 256), stop_at=best.score).best == [best]


def test_problems_keep_their_labels(cpu):
    spins = cpu.search(gpupool.Qubo({("b", "a"): 2, ("b", "b"): Decimal("0.1")}, "spin"))
    assert (spins.variables, spins.best[0].solution) == (["a", "b"], [1, -1])
    assert spins.best[0].exact_score == Decimal("-2.1")

    networkx = pytest.importorskip("networkx")
    petersen = networkx.petersen_graph()
    for graph in (petersen, list(petersen.edges), networkx.to_scipy_sparse_array(petersen)):
        assert cpu.search(gpupool.MaxCut(graph)).best[0].score == 12
    Path("graph").write_text("3 2\n1 2 5\n2 3 -1\n")
    assert cpu.search(gpupool.MaxCut("graph")).variables == [1, 2, 3]


def test_bad_problems_raise_value_errors(cpu):
    for make, message in [
        (lambda: gpupool.Qubo([[0, np.nan], [0, 0]]), r"entry \(0, 1\): NaN"),
        (lambda: gpupool.Qubo(np.eye(65)), "65 variables"),
        (lambda: gpupool.Qubo(np.ones((2, 3))), "square"),
        (lambda: gpupool.MaxCut(np.triu(np.ones((3, 3)))), "symmetric"),
        (lambda: gpupool.Labs(-1), "from 2 to 64"),
        (lambda: cpu.search(gpupool.Labs(9), range(0, 9, 2)), "steps of 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            make()


def test_ctrl_c_stops_a_search_and_the_same_call_resumes_it(cpu):
    def interrupt_once_saved():
        while not Path("job").exists() or b"cpu" not in Path("job").read_bytes():
            time.sleep(0.005)
        os.kill(os.getpid(), signal.SIGINT)

    # A shell starts background jobs with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The thread can run only if the search has released the GIL.
    threading.Thread(target=interrupt_once_saved, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        cpu.search(gpupool.Labs(60), checkpoint="job", time_limit=60)
    run = cpu.search(gpupool.Labs(60), checkpoint="job", time_limit=0.01).run
    assert not run.complete and run.resumed_units > 0


def test_threads_share_a_pool(pool):
    x = rows_for("amplitude", 15, 40)
    expected = pool.encode(x, 15)
    with ThreadPoolExecutor(4) as threads:
        searches = [threads.submit(pool.search, gpupool.Labs(n)) for n in (29, 30)]
        for states in threads.map(lambda _: pool.encode(x, 15), range(40)):
            assert_same_bits(states, expected)
    assert [search.result().best[0].score for search in searches] == [62, 59]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::RuntimeWarning")
def test_a_pool_that_is_used_after_fork_says_what_to_do(pool):
    pool.encode([1, 2], 1)
    child = os.fork()
    if child == 0:
        try:
            pool.encode([1, 2], 1)
        except gpupool.DeviceError as error:
            os._exit(0 if "spawn" in str(error) else 1)
        finally:
            os._exit(2)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


def test_a_new_pool_works_in_a_forked_process():
    code = """if True:
        import os, signal, gpupool, numpy as np
        def work():
            pool, ring = gpupool.Pool("cpu"), np.arange(300_001)
            assert pool.color([(n, (n + 1) % 5) for n in range(5)]).colors == 3
            assert pool.color(np.column_stack([ring, np.roll(ring, 1)])).colors == 3
            pool.encode(np.ones((3, 2**16)), 16), pool.encode(np.ones((9000, 16)), 4)
            pool.hash("blake3", [bytes(2**20), b""]), pool.sort(ring[::-1])
            pool.search(gpupool.Labs(24)), pool.simulate([gpupool.circuits.adder(4)] * 2)
        work()
        if os.fork() == 0:
            signal.alarm(60)
            work()
            os._exit(0)
        assert os.wait()[1] == 0
    """
    subprocess.run([sys.executable, "-W", "ignore", "-c", code], check=True)


@pytest.mark.parametrize("matrix", [[[0, 1], [1, 0]], [[0, 5, 0], [5, 0, 1], [0, 1, 0]]])
def test_a_matrix_of_lists_does_not_pass_for_edges(cpu, matrix):
    with pytest.raises(ValueError, match="as a NumPy array"):
        gpupool.MaxCut(matrix)
    triangle = gpupool.MaxCut([[0, 1, 1], [1, 2, 1], [2, 0, 1]])
    assert cpu.search(triangle).best[0].score == 2


def test_every_count_may_be_a_whole_float(cpu):
    assert len(cpu.search(gpupool.Labs(10.0), top=1e1).best) == 10
    assert cpu.simulate([gpupool.circuits.adder(4.0)], shots=1e3)[0].shots == 1000
    assert cpu.field(smallest_shard=1e3).array([1, 2]).sum() == 3


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda pool: pool.search([[1]]), TypeError, "must be a Qubo, MaxCut, Labs or Kernel"),
        (lambda pool: pool.search(gpupool.Labs(9), (0, 5)), TypeError, r"as range\(A, B\)"),
        (lambda pool: pool.search(gpupool.Labs(9), time_limit="9s"), TypeError, "of seconds"),
        (lambda pool: pool.search(gpupool.Labs(9), time_limit=-1), ValueError, "be -1 seconds"),
        (lambda pool: pool.map("a.cu", [[1.0]], output="f64"), TypeError, "must be a Kernel"),
        (lambda pool: pool.color([(0, 1)], 2.5), TypeError, "colors must be a whole number"),
        (lambda pool: pool.field(smallest_shard=-1), ValueError, "smallest_shard cannot be -1"),
        (lambda _: gpupool.MaxCut([(0, 1), (1,)]), ValueError, "edge 1: "),
        (lambda _: gpupool.Pool([0, 1]), TypeError, "device_ids="),
    ],
)
def test_a_mistaken_argument_is_named(cpu, call, error, message):
    with pytest.raises(error, match=message):
        call(cpu)
