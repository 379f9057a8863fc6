"""The problems and results of exhaustive search."""

from __future__ import annotations

import decimal
import json
import math
import os
from collections.abc import Hashable, Iterable, Mapping, Sized
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from . import _native
from ._kernel import Kernel, bind
from ._numbers import whole
from ._run import Run, run_from_json

MAX_VARIABLES = 64
Term = tuple[Hashable, Hashable, Any]


class Problem:
    """Something that `Pool.search` takes."""

    _native: _native.Problem
    _labels: list[Hashable] | None = None
    _maximize = False


class Labs(Problem):
    """The sequence of `length` spins, from 2 to 64, with the lowest autocorrelation energy."""

    def __init__(self, length: int) -> None:
        if not 0 <= length < 2**32:
            raise ValueError(f"the length must be from 2 to 64, not {length}")
        self._native = _native.Problem.labs(whole("length", length, 32))


class Qubo(Problem):
    """The least value of a sum of terms `w * x[i] * x[j]`, in up to 64 variables.

    `weights` is a square matrix Q, for `x @ Q @ x`; a dict `{(i, j): w}` with any labels; or the
    path of a file. A term with `i == j` is the linear term `w * x[i]`. `vartype` is "binary" or
    "spin". Weights are exact: a float has its binary value, and a `Decimal` its decimal one.
    """

    def __init__(
        self, weights: Any, vartype: str | None = None, *, format: str | None = None
    ) -> None:
        if isinstance(weights, str | os.PathLike):
            self._native = _native.Problem.read_qubo(weights, format, vartype)
            return
        if isinstance(weights, Mapping):
            terms = [(i, j, weight) for (i, j), weight in weights.items()]
        else:
            terms = _entries(weights)
        self._labels, numbered = _number(terms)
        self._native = _native.Problem.qubo(numbered, vartype or "binary")


class MaxCut(Problem):
    """The heaviest cut of a graph of up to 64 vertices.

    `graph` is a networkx graph, whose edges weigh their "weight" or 1; a list of `(u, v)` or
    `(u, v, weight)`; a symmetric NumPy or SciPy adjacency matrix; or the path of a Gset file.
    """

    _maximize = True

    def __init__(self, graph: Any) -> None:
        if isinstance(graph, str | os.PathLike):
            self._native = _native.Problem.read_maxcut(graph)
            return
        vertices: Iterable[Hashable] = ()
        if hasattr(graph, "edges"):
            vertices, edges = graph.nodes, list(graph.edges(data="weight", default=1))
        elif hasattr(graph, "shape"):
            edges = _upper_triangle(_entries(graph))
        else:
            edges = _listed_edges(graph)
        self._labels, numbered = _number(edges, vertices)
        self._native = _native.Problem.maxcut(len(self._labels), numbered)


class OwnScore(Problem):
    """A kernel, and which of its scores are the good ones."""

    def __init__(
        self, kernel: _native.Kernel, minimize: bool | None, maximize: bool | None
    ) -> None:
        if minimize == maximize:
            raise ValueError("say which scores win, with minimize=True or maximize=True")
        self._maximize = not minimize if maximize is None else maximize
        self._native = kernel.problem(self._maximize)


def _listed_edges(graph: Iterable[Any]) -> list[Any]:
    rows = list(graph)
    # `Qubo` takes nested lists as a matrix, and one of two or three rows would pass for edges.
    is_square = rows and all(isinstance(row, list) and len(row) == len(rows) for row in rows)
    if is_square and all(
        row[i] == 0 and row == [other[i] for other in rows] for i, row in enumerate(rows)
    ):
        raise ValueError("give an adjacency matrix as a NumPy array, or else the edges as tuples")
    for index, edge in enumerate(rows):
        if not isinstance(edge, Sized) or len(edge) not in (2, 3):
            raise ValueError(f"edge {index}: {edge!r} is not (u, v) or (u, v, weight)")
    return [(*edge, 1) if len(edge) == 2 else tuple(edge) for edge in rows]


def _entries(matrix: Any) -> list[Term]:
    import numpy as np

    shape = np.shape(matrix)
    if len(shape) != 2 or shape[0] != shape[1]:
        raise ValueError(f"the matrix must be square, and its shape is {shape}")
    if shape[0] > MAX_VARIABLES:
        raise ValueError(f"that makes {shape[0]} variables, and a search takes at most 64")
    dense = matrix.toarray() if hasattr(matrix, "toarray") else matrix
    rows = dense if isinstance(dense, list) else np.asarray(dense).tolist()
    return [(i, j, weight) for i, row in enumerate(rows) for j, weight in enumerate(row)]


def _upper_triangle(entries: list[Any]) -> list[Term]:
    weights = {(i, j): weight for i, j, weight in entries}
    for i, j, weight in entries:
        if i < j and weight != weights[j, i] and not math.isnan(weight):
            raise ValueError(f"entry ({i}, {j}): an adjacency matrix must be symmetric")
    return [(i, j, weight) for i, j, weight in entries if i <= j]


def _number(
    terms: list[Any], known: Iterable[Hashable] = ()
) -> tuple[list[Hashable], list[tuple[int, int, Any]]]:
    """The labels in ascending order if they have one, and the terms with their places in it."""
    labels: list[Any] = list(
        dict.fromkeys([*known, *(label for i, j, _ in terms for label in (i, j))])
    )
    try:
        labels = sorted(labels)
    except TypeError:
        labels = sorted(labels, key=repr)
    place = {label: index for index, label in enumerate(labels)}
    return labels, [(place[i], place[j], _plain(weight)) for i, j, weight in terms]


def _plain(number: Any) -> Any:
    number = number.item() if hasattr(number, "item") else number
    return int(number) if isinstance(number, bool) else number


def target(problem: Problem, score: Any) -> str:
    """A float stands for every score that rounds to it, so a result's own score reaches it."""
    score = _plain(score)
    if isinstance(problem, OwnScore) or not isinstance(score, float) or not math.isfinite(score):
        return str(score)
    worse = math.nextafter(score, -math.inf if problem._maximize else math.inf)
    with decimal.localcontext(decimal.Context(prec=1000)):
        return str((Decimal(score) + Decimal(worse)) / 2)


@dataclass(frozen=True)
class Best:
    """One of the best keys."""

    key: int
    """Bit k is the k-th variable."""
    score: int | float
    """An int if it is whole, and otherwise the nearest float."""
    exact_score: Decimal
    solution: list[int]
    """The variables' values: 0 and 1, or -1 and 1 for spins."""


@dataclass(frozen=True)
class SearchResult:
    """What `Pool.search` returns."""

    best: list[Best]
    """Best first, ties by lowest key. If `stop_at` was reached, only the lowest key that did."""
    variables: list[Hashable] | None
    """The label of each place in a solution."""
    reached: bool | None
    """Whether a key reached `stop_at`, if that was given."""
    run: Run


def result_from_json(problem: Problem, outcome: dict[str, Any]) -> SearchResult:
    result = outcome["result"]
    best = [
        Best(
            int(entry["key"], 16),
            float(entry["score"]) if "." in entry["score"] else int(entry["score"]),
            Decimal(entry["score"]),
            entry["solution"],
        )
        for entry in result["best"]
    ]
    variables = problem._labels or result.get("variables")
    return SearchResult(best, variables, result.get("reached"), run_from_json(outcome["run"]))


def choose(
    problem: Problem | Kernel, data: Any, minimize: bool | None, maximize: bool | None
) -> Problem:
    if isinstance(problem, Kernel):
        return OwnScore(bind(problem, data), minimize, maximize)
    if not isinstance(problem, Problem):
        kind = type(problem).__name__
        raise TypeError(f"the problem must be a Qubo, MaxCut, Labs or Kernel, not {kind}")
    if data is not None or (minimize, maximize) != (None, None):
        raise ValueError("data, minimize and maximize are for a Kernel")
    return problem


def run(
    pool: _native.Pool,
    problem: Problem,
    keys: range | None,
    top: int,
    stop_at: float | Decimal | None,
    time_limit: float | None,
    checkpoint: str | os.PathLike[str] | bool,
    fresh: bool,
) -> SearchResult:
    if not isinstance(keys, range | None):
        raise TypeError(f"give the keys as range(A, B), not {keys!r}")
    if keys is not None and (keys.step != 1 or not 0 <= keys.start <= keys.stop <= 2**64):
        raise ValueError(f"{keys} is not a range of keys from 0 to 2**64, in steps of 1")
    if not 0 <= top < 2**32:
        raise ValueError(f"top must be from 1 to 10000, not {top}")
    outcome = pool._search(
        problem._native,
        None if keys is None else (keys.start, keys.stop),
        whole("top", top, 32),
        None if stop_at is None else target(problem, stop_at),
        time_limit=time_limit,
        checkpoint=checkpoint,
        fresh=fresh,
    )
    return result_from_json(problem, json.loads(outcome))
