import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar, final

import numpy as np
import numpy.typing as npt

_Pool = TypeVar("_Pool", bound=Pool)

__version__: str

class DeviceError(RuntimeError): ...

@final
class Array:
    @property
    def shape(self) -> tuple[int, int]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def device(self) -> str | None: ...
    @property
    def shards(self) -> list[tuple[range, Array]]: ...
    def to(self, device: object) -> Array: ...
    def __len__(self) -> int: ...
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> npt.NDArray[Any]: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __dlpack__(
        self,
        stream: Any = None,
        *,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...

class Pool:
    def __new__(
        cls: type[_Pool], devices: str, quiet: bool, key: str | os.PathLike[str] | bytes | None
    ) -> _Pool: ...
    def encode(
        self,
        data: Any,
        qubits: int,
        encoding: str = "amplitude",
        *,
        precision: str | None = None,
        reps: int | None = None,
        entanglement: str | Iterable[Sequence[int]] | None = None,
        rotation: str | None = None,
        device: object = None,
        gather: bool = True,
        out: Any = None,
        columns: Sequence[str | int] | None = None,
        label: str | int | None = None,
        header: bool | None = None,
    ) -> Array: ...
    def _add_workers(self, workers: str) -> None: ...
    def _remove_worker(self, address: str) -> bool: ...
    def _map(self, kernel: Kernel, data: Any, output: tuple[str, int], **options: Any) -> Array: ...
    def _devices(self) -> str: ...
    def _search(
        self,
        problem: Problem,
        keys: tuple[int, int] | None,
        top: int,
        stop_at: str | None,
        *,
        time_limit: float | None,
        checkpoint: str | os.PathLike[str] | bool,
        fresh: bool,
    ) -> str: ...

@final
class Kernel:
    def __new__(
        cls,
        code: bytes | str | os.PathLike[str],
        defines: list[str],
        include_dirs: list[str | os.PathLike[str]],
    ) -> Kernel: ...
    def with_data(self, data: bytes) -> Kernel: ...
    def problem(self, maximize: bool) -> Problem: ...
    def compile(self, search: bool, architecture: int) -> bytes: ...

@final
class Problem:
    @staticmethod
    def labs(length: int) -> Problem: ...
    @staticmethod
    def qubo(terms: list[tuple[int, int, Any]], vartype: str) -> Problem: ...
    @staticmethod
    def read_qubo(
        path: str | os.PathLike[str], format: str | None, vartype: str | None
    ) -> Problem: ...
    @staticmethod
    def maxcut(vertices: int, edges: list[tuple[int, int, Any]]) -> Problem: ...
    @staticmethod
    def read_maxcut(path: str | os.PathLike[str]) -> Problem: ...

@final
class Loader:
    def __new__(cls, pool: Pool, data: Any, **options: Any) -> Loader: ...
    @property
    def labels(self) -> Any: ...
    @property
    def rows(self) -> int: ...
    @property
    def batches(self) -> int: ...
    def epoch(
        self, epoch: int, worker: int, workers: int
    ) -> Iterator[tuple[Array, npt.NDArray[np.int64]]]: ...

@final
class Circuit:
    def __new__(
        cls,
        source: str | os.PathLike[str] | bytes,
        *,
        name: str = "<bytes>",
        official: bool = False,
    ) -> Circuit: ...
    @property
    def name(self) -> str: ...
    @property
    def ops(self) -> int: ...
    @property
    def qubits(self) -> int: ...
    @property
    def widths(self) -> list[int]: ...

@final
class Generated:
    @staticmethod
    def adder(width: int, uncompute: str, pad: int | None) -> Generated: ...
    @staticmethod
    def multiplier(modulus: str, uncompute: str, pad: int | None) -> Generated: ...
    @staticmethod
    def point_adder(curve: str, inversion: str, uncompute: str, pad: int | None) -> Generated: ...
    @staticmethod
    def mix(rounds: int | None) -> Generated: ...
    def file(self, format: str) -> bytes: ...

@final
class Simulation:
    def __new__(
        cls,
        shots: int | None,
        seed: int,
        check: tuple[str, str] | None,
        shake: bytes | None,
        save_shots: str | os.PathLike[str] | None,
    ) -> Simulation: ...
    def run(
        self,
        pool: Pool,
        sources: Sequence[tuple[object, str]],
        time_limit: float | None,
        checkpoint: str | os.PathLike[str] | bool,
        fresh: bool,
    ) -> str: ...
    def stream(self, pool: Pool) -> tuple[Inbox, Verdicts]: ...

@final
class Inbox:
    def push(self, source: object, name: str) -> bool: ...
    def close(self) -> None: ...

@final
class Verdicts:
    def next(self) -> str | None: ...
    def close(self) -> None: ...

@final
class Worker:
    def __new__(
        cls, devices: str, key: bytes, host: str, port: int, memory_bytes: int | None, kernels: bool
    ) -> Worker: ...
    @property
    def address(self) -> str: ...
    def wait(self) -> None: ...

def new_key() -> bytes: ...
def main(arguments: Sequence[str]) -> NoReturn: ...
