"""Graphs as callers have them, and colorings in their own labels."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import chain
from typing import Any

from . import _native
from ._numbers import whole
from ._run import Run, run_from_json

Labels = Callable[[], Sequence[Hashable]]


@dataclass(frozen=True)
class ColorResult:
    """The best coloring that was found, which has been checked against every edge."""

    vertices: int
    edges: int
    """Distinct edges, without loops."""
    colors: int
    lower_bound: int
    """No coloring has fewer colors."""
    optimal: bool
    run: Run = field(repr=False)
    _labels: Labels = field(repr=False, compare=False)
    _colors: Any = field(repr=False, compare=False)

    @cached_property
    def coloring(self) -> dict[Any, int]:
        """Each node's color, from 0."""
        return dict(zip(self._labels(), self._colors.tolist(), strict=True))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "coloring": self.coloring, "_labels": None}


def _pairs(ends: Any) -> Any:
    import numpy as np

    return np.ascontiguousarray(ends, np.uint32).reshape(-1, 2)


def _numbered(nodes: Iterable[Hashable], ends: Iterable[Hashable]) -> tuple[list[Any], Any]:
    import numpy as np

    numbers = {node: number for number, node in enumerate(dict.fromkeys(nodes))}
    labels = list(numbers)
    is_numbered = set(map(type, labels)) == {int} and labels == list(numbers.values())
    return labels, np.fromiter(ends if is_numbered else map(numbers.__getitem__, ends), np.uint32)


def _from_neighbors(neighbors: Mapping[Any, Any], nodes: Iterable[Any]) -> tuple[list[Any], Any]:
    import numpy as np

    labels, targets = _numbered(nodes, chain.from_iterable(neighbors.values()))
    sources = np.repeat(np.arange(len(neighbors), dtype=np.uint32), [*map(len, neighbors.values())])
    return labels, np.column_stack([sources, targets])


def _from_pairs(edges: Iterable[Any]) -> tuple[list[Any], Any]:
    ends = []
    for index, edge in enumerate(edges):
        if isinstance(edge, str | bytes) or not hasattr(edge, "__len__") or len(edge) != 2:
            raise ValueError(f"edge {index}: {edge!r:.60} is not a pair of nodes")
        if any(end is None or end != end for end in edge):
            raise ValueError(f"edge {index}: a node of {edge!r:.60} is missing")
        ends.extend(edge)
    return _numbered(ends, ends)


def convert(pool: _native.Pool, graph: Any, header: bool | None) -> tuple[_native.Graph, Labels]:
    """The native graph, and what lists its nodes in the order of its vertices."""
    import numpy as np

    labels: Sequence[Any]
    if isinstance(graph, str | os.PathLike):
        native = _native.Graph.read(pool, graph, header)
        return native, cache(native.labels)
    if header is not None:
        raise ValueError("header is for a file")
    if hasattr(graph, "adjacency"):
        neighbors = dict(graph.adjacency())
        labels, edges = _from_neighbors(neighbors, neighbors)
    elif hasattr(graph, "tocoo"):
        if graph.ndim != 2 or graph.shape[0] != graph.shape[1]:
            raise ValueError(f"the matrix has shape {graph.shape}, and a graph's is square")
        entries = graph.tocoo()
        labels, edges = range(graph.shape[0]), np.column_stack([entries.row, entries.col])
        if graph.format in ("bsr", "dia"):
            # These pad their blocks with zeros.
            edges = edges[entries.data != 0]
    elif isinstance(graph, Mapping) and not isinstance(graph, Set):
        for node, others in graph.items():
            if isinstance(others, str | bytes) or not hasattr(others, "__len__"):
                raise ValueError(f"node {node!r}: {others!r:.60} is not a list of neighbors")
        labels, edges = _from_neighbors(graph, chain(graph, *graph.values()))
    elif hasattr(graph, "__array__"):
        edges = np.asarray(graph)
        if edges.size and (edges.ndim != 2 or edges.shape[1] != 2):
            raise ValueError(
                f"an array of edges has shape (edges, 2), and not {edges.shape}: transpose it, "
                "or give an adjacency matrix as scipy.sparse"
            )
        if edges.dtype.kind in "iu" and edges.size and edges.min() >= 0 and edges.max() < 2**31:
            native = _native.Graph(pool, _pairs(edges), None)
            return native, cache(native.labels)
        labels, edges = _from_pairs(edges.tolist())
    else:
        labels, edges = _from_pairs(graph)
    return _native.Graph(pool, _pairs(edges), len(labels)), lambda: labels


def fix(graph: _native.Graph, labels: Labels, fixed: Mapping[Any, int]) -> None:
    vertices = {label: vertex for vertex, label in enumerate(labels())}
    graph.rename([*map(str, vertices)])
    for node, color in fixed.items():
        if node not in vertices:
            raise ValueError(f"fixed: the graph has no node {node!r}")
        graph.fix(vertices[node], whole(f"the color of node {node!r}", color, 32))


def convert_all(
    pool: _native.Pool, graphs: Iterable[Any], header: bool | None, fixed: Mapping[Any, int] | None
) -> list[tuple[_native.Graph, Labels]]:
    if isinstance(graphs, str | os.PathLike | Mapping) or hasattr(graphs, "adjacency"):
        raise ValueError("this is one graph: put it in a list, or call color")
    converted = [convert(pool, graph, header) for graph in graphs]
    if fixed:
        for graph, labels in converted:
            fix(graph, labels, fixed)
    return converted


def results(outcome: Any, labels: list[Labels], colorings: list[Any]) -> list[ColorResult]:
    run = run_from_json(outcome["run"])
    return [
        ColorResult(**result, run=run, _labels=names, _colors=coloring)
        for result, names, coloring in zip(outcome["result"], labels, colorings, strict=True)
    ]
