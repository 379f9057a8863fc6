import json
import os
import pickle
import signal
import threading
from pathlib import Path

import numpy as np
import pytest

import gpupool

nx = pytest.importorskip("networkx")
CORPUS = Path(os.environ.get("GPUPOOL_CORPUS", ""), "graphs").absolute()
corpus = pytest.mark.skipif(not os.environ.get("GPUPOOL_CORPUS"), reason="needs GPUPOOL_CORPUS")


def is_legal(graph, coloring):
    return set(coloring) == set(graph) and all(coloring[u] != coloring[v] for u, v in graph.edges())


def test_beats_networkx_and_keeps_its_labels(pool):
    graph = nx.relabel_nodes(nx.gnp_random_graph(120, 0.5, seed=1), lambda n: (n, "x"))
    graph.add_node("alone")
    found = pool.color(graph, steps=50_000)
    assert is_legal(graph, found.coloring) and found.run.complete
    assert set(found.coloring.values()) == set(range(found.colors))
    assert found.colors < max(nx.greedy_color(graph, "DSATUR").values()) + 1
    assert found.lower_bound == max(map(len, nx.find_cliques(graph)))
    assert pickle.loads(pickle.dumps(found)).coloring == found.coloring


def test_every_form_of_a_graph_gives_one_coloring(cpu):
    graph = nx.gnp_random_graph(80, 0.3, seed=2)
    edges = np.array(graph.edges())
    nx.write_edgelist(graph, "edges.txt.gz")
    matrix = nx.to_scipy_sparse_array(graph)
    arcs = nx.MultiDiGraph()
    arcs.add_nodes_from(graph)
    arcs.add_edges_from([*graph.edges(), *graph.edges()])
    forms = [
        edges,
        edges.astype(">i2")[::-1],
        matrix,
        matrix.tobsr((2, 2)),
        arcs,
        Path("edges.txt.gz"),
    ]
    expected = cpu.color(graph, steps=5000).coloring
    for found in cpu.color_all([*forms, nx.to_dict_of_lists(graph)], steps=5000):
        assert (found.coloring, found.edges) == (expected, len(edges))


def test_a_view_of_edges_is_its_graph(cpu):
    assert is_legal(nx.petersen_graph(), cpu.color(nx.petersen_graph().edges).coloring)


@pytest.mark.parametrize("scale", [3, 10**6, 10**12, -1, 0.5])
def test_an_array_keeps_its_numbers(cpu, scale):
    edges = np.array([[1, 2], [2, 5], [5, 1], [5, 9]]) * scale
    assert is_legal(nx.Graph(edges.tolist()), cpu.color(edges).coloring)


def test_fixed_colors_are_kept(cpu):
    found = cpu.color([("a", "b"), ("b", "c"), ("c", "d")], fixed={"a": 7, "d": 7})
    assert (found.coloring, found.optimal) == ({"a": 7, "b": 0, "c": 1, "d": 7}, True)
    assert cpu.color([]).coloring == {}
    assert cpu.color(np.array([[0, 1], [1, 2]]), fixed={0: 1}).coloring == {0: 1, 1: 0, 2: 1}


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (np.zeros((2, 5), int), {}, "transpose it"),
        ({"al": "bo"}, {}, "not a list of neighbors"),
        ([(1, 2), (3,)], {}, "edge 1: .* is not a pair"),
        (np.array([[1, np.nan]]), {}, "edge 0: .* is missing"),
        ([("a", "b")], {"fixed": {"a": 0, "b": 0}}, '"a" and "b" are neighbors'),
        ([("a", "b")], {"fixed": {"c": 0}}, "no node 'c'"),
        ([(1, 2)], {"colors": -1}, "colors cannot be -1"),
        ([(1, 2)], {"replicas": 0}, "1 to 65536 replicas"),
        ("missing.col", {}, "missing.col"),
    ],
)
def test_bad_input_says_why(cpu, graph, options, message):
    with pytest.raises(ValueError, match=message):
        cpu.color(graph, **options)


def test_ctrl_c_keeps_the_progress(cpu):
    graph, saved, over = nx.gnp_random_graph(150, 0.5, seed=3), Path("job"), threading.Event()

    def interrupt():
        while not over.wait(0.01):
            if saved.exists():
                return signal.raise_signal(signal.SIGINT)

    threading.Thread(target=interrupt).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            cpu.color(graph, checkpoint=saved)
    finally:
        over.set()
    run = cpu.color(graph, checkpoint=saved, time_limit=1).run
    assert 0 < run.resumed_units < run.units


def test_a_profile_gives_defaults(monkeypatch):
    Path("gpupool.toml").write_text("[profile.lab]\ndevices='cpu@3'\nseed=4\nreplicas=2\n")
    pool, graph = gpupool.Pool(profile="lab"), nx.gnp_random_graph(90, 0.5, seed=4)
    expected = gpupool.Pool("cpu").color(graph, steps=9000, seed=4, replicas=2).coloring
    assert pickle.loads(pickle.dumps(pool)).color(graph, steps=9000).coloring == expected
    assert pool.devices[0].id == "cpu@3"
    monkeypatch.setenv("GPUPOOL_DEVICES", "cpu@5")
    assert gpupool.Pool(profile="lab").devices[0].id == "cpu@5"
    with pytest.raises(ValueError, match="there are lab"):
        gpupool.Pool(profile="other")


def known():
    rows = [line.split("\t") for line in (CORPUS / "best-known.tsv").read_text().splitlines()[1:]]
    return {name: (int(vertices), int(edges), best) for name, vertices, edges, best in rows}


@corpus
def test_public_graphs_load_with_their_counts(command):
    files = sorted(path.name for path in CORPUS.iterdir() if path.suffix != ".tsv")
    out, _ = command(f"color --steps 0 --json {' '.join(files)}", cwd=CORPUS).communicate()
    entries = json.loads(out)["result"]
    assert len(entries) == len(files) > 20
    for entry in entries:
        vertices, edges, best = known()[entry["file"].split(".col")[0].split(".clq")[0]]
        assert (entry["vertices"], entry["edges"]) == (vertices, edges)
        assert best == "-" or entry["lower_bound"] <= int(best) <= entry["colors"]


@corpus
@pytest.mark.parametrize("name", ["DSJC250.5", "le450_15c", "r250.5", "DSJR500.5"])
def test_reaches_the_best_known(cpu, name):
    best = int(known()[name][2])
    assert cpu.color(CORPUS / f"{name}.col.gz", best, steps=10**8, replicas=3).colors == best
