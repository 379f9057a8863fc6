"""The pool."""

from __future__ import annotations

import json
import operator
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from . import _color, _native, _profile, _progress, _search, _simulate
from ._field import Field, R1cs, WitnessCheck, check_witness
from ._kernel import Kernel, bind, row_type
from ._loader import Loader
from ._numbers import whole
from ._run import Run, run_from_json

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclass(frozen=True)
class Device:
    """One of a pool's devices."""

    id: str
    name: str
    kind: str
    """Either "cpu" or "cuda"."""
    uuid: str | None
    pci_bus_id: str | None
    memory_bytes: int
    compute_capability: str | None
    processors: int
    """A GPU's multiprocessors, or a CPU's threads."""
    host: str | None


def _split(devices: str | Iterable[str]) -> list[str]:
    names = list(devices) if isinstance(devices, Iterable) else [devices]
    if not all(isinstance(name, str) for name in names):
        raise TypeError('name devices as text, such as "cuda:0", or number GPUs with device_ids=')
    text = devices if isinstance(devices, str) else ",".join(names)
    return [entry.strip() for entry in text.split(",")]


def _flush_at_exit(pool: Pool) -> None:
    """The interpreter need not free a pool before it ends."""
    # Unlike `atexit`, this also works in the processes that `multiprocessing` forks.
    from multiprocessing.util import Finalize

    def flush(find: Callable[[], Pool | None]) -> None:
        if living := find():
            living.flush_telemetry()

    Finalize(pool, flush, [weakref.ref(pool)], exitpriority=0)


class Pool(_native.Pool):
    """Devices that run jobs together.

    `devices` is a list such as "cuda:0-3" or "cpu@2"; by default `GPUPOOL_DEVICES`, or else
    "auto". `device_ids=[0, 1]` means "cuda:0,cuda:1". Notices go to stderr unless `quiet`.

    Workers, such as "tcp://host", need `key`: the path of the key file, or its bytes. By default it
    is the file that `GPUPOOL_KEY` names, or else ~/.config/gpupool/key.

    `profile`, or else `GPUPOOL_PROFILE`, names a set of defaults in `config`, ./gpupool.toml or
    ~/.config/gpupool/gpupool.toml. An argument beats the environment, which beats the profile.

    A long job shows its progress in a terminal or a notebook, unless `quiet` or `progress=False`.
    `progress` may also be a function, which gets a `Progress` ten times a second; what it raises
    stops the job. `telemetry` names a file to which events are appended, for `gpupool report`.

    Calls release the GIL, Ctrl-C interrupts them, and threads may share a pool. Bad input raises
    `ValueError`, and device trouble `DeviceError`. A pool does not survive `fork`; a pickled one
    opens the same devices again.
    """

    _entries: list[str]
    _defaults: _profile.Profile
    _editing: threading.Lock
    _key: str | os.PathLike[str] | bytes | None

    def __new__(
        cls,
        devices: str | Iterable[str] | None = None,
        *,
        device_ids: Iterable[int] | None = None,
        key: str | os.PathLike[str] | bytes | None = None,
        quiet: bool | None = None,
        progress: bool | Callable[[_progress.Progress], object] | None = None,
        telemetry: str | os.PathLike[str] | None = None,
        profile: str | None = None,
        config: str | os.PathLike[str] | None = None,
    ) -> Self:
        defaults = _profile.load(profile, config)
        if key is None and not os.environ.get("GPUPOOL_KEY"):
            key = defaults.key
        if device_ids is not None:
            if devices is not None:
                raise ValueError("give devices or device_ids, but not both")
            devices = [f"cuda:{ordinal}" for ordinal in device_ids]
        if devices is None:
            devices = os.environ.get("GPUPOOL_DEVICES") or defaults.devices or "auto"
        entries = _split(devices)
        quiet = bool(defaults.quiet) if quiet is None else quiet
        shown = _progress.choose(not quiet if progress is None else progress)
        pool = super().__new__(cls, ",".join(entries), quiet, key, telemetry, shown)
        if telemetry is not None:
            _flush_at_exit(pool)
        pool._defaults = defaults
        pool._entries, pool._key, pool._editing = entries, key, threading.Lock()
        return pool

    def __reduce__(self) -> tuple[Callable[[], Pool], tuple[()], dict[str, Any]]:
        reopen = partial(type(self), self._entries, key=self._key, quiet=True)
        return reopen, (), {"_defaults": self._defaults}

    def __repr__(self) -> str:
        return f"<gpupool.Pool of {', '.join(device.id for device in self.devices)}>"

    @property
    def devices(self) -> list[Device]:
        """The pool's devices."""
        return [Device(**device) for device in json.loads(self._devices())]

    @property
    def last_run(self) -> Run | None:
        """How the job that ended last ran, for the calls that return only an array."""
        text = self._last_run()
        return None if text is None else run_from_json(json.loads(text))

    def add_workers(self, workers: str | Iterable[str]) -> None:
        """Adds workers, such as "tcp://a,tcp://b/cuda:0". They also join jobs that are running."""
        entries = _split(workers)
        with self._editing:
            self._add_workers(",".join(entries))
            self._entries += entries

    def remove_worker(self, worker: str) -> None:
        """Keeps the devices of "tcp://host", or just "tcp://host/cuda:0", out of later jobs.

        It is a `ValueError` if the pool has no such device.
        """
        with self._editing:
            removed = self._remove_worker(worker)
            left = [device.id for device in self.devices if device.host]
            if not removed:
                known = ", ".join(left) or "none"
                raise ValueError(f"{worker!r} names none of the pool's workers: it has {known}")
            # By id, since an entry may have lost only some of its devices.
            self._entries = [
                it for it in self._entries if not it.lower().startswith("tcp://")
            ] + left

    def simulate(
        self,
        circuits: _simulate.Source | Iterable[_simulate.Source],
        shots: int | None = None,
        *,
        seed: int | None = None,
        cases: _simulate.Cases | None = None,
        expect: str | Iterable[str] | None = None,
        point_add: str | None = None,
        official: bool = False,
        shake: bytes | None = None,
        save_shots: _simulate.Path | None = None,
        time_limit: float | None = None,
        checkpoint: _simulate.Path | bool = False,
        fresh: bool = False,
    ) -> _simulate.Verdicts:
        """Counts the gates of reversible circuits, and tests them. Returns a list in their order.

        A circuit is the path of a .kmx, .kmb or ops.bin file, the bytes of one, or a
        `circuits.Circuit`. Its result is a `circuits.Scorecard`, or else `circuits.Broken`.

        The phase and the ancillas are always checked. Outputs are checked by one of: `cases` (a
        path, lines such as "3 5 -> 8 5", or pairs of inputs and outputs), `expect` (such as
        "r0 = r0 + r1 mod 251"), `point_add` ("secp256k1" or "p=251,a=0,b=7"), and `official`
        (the ecdsa.fail evaluation). `shots` is 1,024 by default, or one for each case.

        `shake` takes the random bits from SHAKE256 of these bytes, and not from `seed`.
        `save_shots` names a file for each shot's inputs and outputs. The other options are those
        of `search`, except that progress is saved only if `checkpoint` asks for it.
        """
        asked = _simulate.request(
            shots, self._seed(seed), cases, expect, point_add, official, shake, save_shots
        )
        return _simulate.run(self, circuits, asked, self._time_limit(time_limit), checkpoint, fresh)

    def simulate_iter(
        self,
        circuits: Iterable[_simulate.Source],
        shots: int | None = None,
        *,
        seed: int | None = None,
        cases: _simulate.Cases | None = None,
        expect: str | Iterable[str] | None = None,
        point_add: str | None = None,
        official: bool = False,
    ) -> Iterator[_simulate.Scorecard | _simulate.Broken]:
        """As `simulate`, but it yields each result, in order, while later circuits are being made.

        Another thread draws from `circuits`, and has read each file before it asks for the next.
        """
        asked = _simulate.request(shots, self._seed(seed), cases, expect, point_add, official)
        return _simulate.stream(self, circuits, asked)

    def search(
        self,
        problem: _search.Problem | Kernel,
        range: range | None = None,
        *,
        data: Any = None,
        minimize: bool | None = None,
        maximize: bool | None = None,
        top: int = 1,
        stop_at: float | Decimal | None = None,
        time_limit: float | None = None,
        checkpoint: str | os.PathLike[str] | bool = True,
        fresh: bool = False,
    ) -> _search.SearchResult:
        """Evaluates every key of a `Qubo`, `MaxCut`, `Labs` or `Kernel`, and returns the best.

        A kernel needs a `range`, and `minimize` or `maximize`. Its `data` is bytes or an array.

        `range` limits the keys. `stop_at` ends the search at the lowest key with so good a score.
        After `time_limit` seconds the result is the best so far, and `run.complete` is false.

        A long search saves its progress, and the same call resumes it, also after Ctrl-C or a
        crash. `checkpoint` names a file for that, or is False for none. `fresh` starts again.
        """
        asked = _search.choose(problem, data, minimize, maximize)
        limit = self._time_limit(time_limit)
        return _search.run(self, asked, range, top, stop_at, limit, checkpoint, fresh)

    def _seed(self, given: int | None) -> int:
        return (self._defaults.seed or 0) if given is None else given

    def _time_limit(self, given: float | None) -> float | None:
        if isinstance(given, str):
            raise TypeError(f"time_limit must be a number of seconds, not {given!r}")
        if given is not None and not given >= 0:
            raise ValueError(f"time_limit cannot be {given} seconds")
        return self._defaults.time_limit if given is None else given

    def color(self, graph: Any, colors: int | None = None, **options: Any) -> _color.ColorResult:
        """Colors a graph with as few colors as it can find, or stops at `colors`.

        `graph` is a networkx graph, a square scipy.sparse matrix, an array or list of pairs, a dict
        of neighbors, or the path of a DIMACS, Matrix Market or edge list file. The result's
        `coloring` maps its own nodes to colors from 0. The options are those of `color_all`.
        """
        return self.color_all([graph], colors, **options)[0]

    def color_all(
        self,
        graphs: Iterable[Any],
        colors: int | None = None,
        *,
        fixed: Mapping[Any, int] | None = None,
        time_limit: float | None = None,
        steps: int | None = None,
        replicas: int | Literal["auto"] | None = None,
        seed: int | None = None,
        sync_interval_ms: float | None = None,
        header: bool | None = None,
        checkpoint: str | os.PathLike[str] | bool = True,
        fresh: bool = False,
    ) -> list[_color.ColorResult]:
        """Colors several graphs, which share the devices and the time.

        It stops once the colors are optimal or as few as `colors`; compare the result's `colors` to
        see whether they were reached. Otherwise it stops after `time_limit` seconds: 30 by default,
        or 600 with `colors`. With `steps` it stops after so many steps of each chain, and the same
        `seed` and `replicas` give the same coloring on any pool.

        `fixed` maps some nodes to the colors that they must have. `header` says whether an edge
        list's first row is names. The same call goes on where one stopped; see `search` for
        `checkpoint` and `fresh`.
        """
        converted, defaults = _color.convert_all(self, graphs, header, fixed), self._defaults
        count = defaults.replicas if replicas is None else replicas
        interval = defaults.sync_interval if sync_interval_ms is None else sync_interval_ms / 1000
        is_auto = count is None or str(count).lower() == "auto"
        text, colorings = self._color(
            [graph for graph, _ in converted],
            colors=None if colors is None else whole("colors", colors, 32),
            replicas=None if is_auto else whole("replicas", count, 32),
            steps=None if steps is None else whole("steps", steps, 64),
            seed=whole("seed", self._seed(seed), 64),
            sync_interval=interval,
            time_limit=self._time_limit(time_limit),
            checkpoint=checkpoint,
            fresh=fresh,
        )
        return _color.results(json.loads(text), [labels for _, labels in converted], colorings)

    def hash(
        self, algorithm: str, rows: Any, length: int = 32, *, device: object = None
    ) -> _native.Array:
        """The "blake3" or "shake256" digest of each row, as a `[rows, length]` array of uint8.

        `rows` is a list of bytes or of texts, which are hashed as UTF-8; a 2-D array of uint8 on
        the host or a GPU; or an Arrow column. The result is on `device`, or else where they are.
        """
        from . import _batch

        data, offsets = _batch.messages(rows)
        length = whole("length", length, 63)
        return _native.hash(self, algorithm, data, offsets, length, device)

    def scalar_mul(
        self, scalars: Any, points: Any = None, *, device: object = None
    ) -> _native.Array:
        """Each scalar times its point of secp256k1, or times the generator.

        It is for public values. It is not constant-time, so do not give it secret keys.

        `scalars` are integers, or rows of 32 bytes with the highest first. `points` are SEC1 forms
        as bytes, or rows of 33 or 65 bytes. The result is a `[rows, 33]` array of compressed points
        with zeros for infinity, on `device` or else where the scalars are.
        """
        from . import _batch

        return _native.scalar_mul(self, _batch.scalars(scalars), _batch.points(points), device)

    def map(
        self,
        kernel: Kernel,
        rows: Any,
        *,
        output: Any,
        data: Any = None,
        device: object = None,
        gather: bool = True,
        out: Any = None,
        columns: Sequence[str | int] | None = None,
        label: str | int | None = None,
        header: bool | None = None,
    ) -> _native.Array:
        """Calls the kernel's `map` for each of `rows`, and returns a row of `output` for each.

        `output` is the type and the count of a row's elements, such as `("float32", 4)`. `data` is
        bytes or an array, copied once to each device. A flat array has one element to a row. The
        rows and the other arguments are as for `encode`.
        """
        if type(rows).__module__ == "numpy" and rows.dtype.kind in "biu":
            # Only floats are read through strides without changing their type.
            rows = rows.astype(rows.dtype.newbyteorder("="), order="C", copy=False)
        return self._map(
            bind(kernel, data),
            rows,
            row_type(output),
            device=device,
            gather=gather,
            out=out,
            columns=columns,
            label=label,
            header=header,
        )

    def field(self, prime: str | int = "bn254", *, smallest_shard: int | None = None) -> Field:
        """A prime field, whose arrays live on this pool's devices.

        `prime` is "bn254", "bn254-fq", "bls12-381", "secp256k1", or any odd prime below 2**256.
        An array takes one more device for each `smallest_shard` elements.
        """
        if smallest_shard is not None:
            smallest_shard = whole("smallest_shard", smallest_shard, 63)
        return Field(self, prime, smallest_shard)

    def check_witness(self, circuit: str | os.PathLike[str] | R1cs, witness: Any) -> WitnessCheck:
        """Finds every row of a circom circuit that `witness` violates.

        `circuit` is a .r1cs file, or an `R1cs`, which is read only once and can have signal names.
        `witness` is a .wtns or JSON file, or values as for `Field.array`. A witness that does not
        suit the circuit, and a circuit with custom gates, raise `ValueError`.
        """
        return check_witness(self, circuit, witness)

    def loader(
        self,
        data: Any,
        qubits: int,
        encoding: str = "amplitude",
        *,
        batch_size: int = 256,
        shuffle: bool = False,
        seed: int | None = None,
        drop_last: bool = False,
        prefetch: int = 2,
        labels: Any = None,
        transform: Callable[[_native.Array], Any] | None = None,
        precision: str | None = None,
        reps: int | None = None,
        entanglement: str | Iterable[Sequence[int]] | None = None,
        rotation: str | None = None,
        device: object = None,
        gather: bool = True,
        columns: Sequence[str | int] | None = None,
        label: str | int | None = None,
        header: bool | None = None,
    ) -> Loader:
        """Encodes `data` in batches, `prefetch` of them ahead of their use. See `encode`.

        Rows come in order, or with `shuffle` in a new order each epoch, which `seed` decides.
        With `labels`, or a file's `label` column, each batch is `(states, labels)`. `transform`,
        such as `torch.from_dlpack`, is applied to each batch's states.
        """
        options = {
            "qubits": qubits,
            "encoding": encoding,
            "batch_size": batch_size,
            "seed": operator.index(self._seed(seed)) % 2**64 if shuffle else None,
            "drop_last": drop_last,
            "prefetch": prefetch,
            "precision": precision,
            "reps": reps,
            "entanglement": entanglement,
            "rotation": rotation,
            "device": device,
            "gather": gather,
            "columns": columns,
            "label": label,
            "header": header,
        }
        return Loader(self, data, labels, transform, options)
