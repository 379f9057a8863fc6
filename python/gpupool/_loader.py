"""Batches of states, made ahead of their use."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

from . import _native


class Loader:
    """What `Pool.loader` returns. Each pass over it is an epoch.

    It is also a PyTorch iterable dataset, for `DataLoader(loader, batch_size=None)`. Workers must
    be spawned, not forked. They take disjoint batches, and make them in host memory.
    """

    def __init__(
        self,
        pool: _native.Pool,
        data: Any,
        labels: Any,
        transform: Callable[[_native.Array], Any] | None,
        options: dict[str, Any],
    ) -> None:
        self._source = (pool, data, options)
        self._transform = transform
        self._epoch = 0
        self._epoch_is_chosen = False
        self._opened: _native.Loader | None = _native.Loader(pool, data, **options)
        self._batches = self._opened.batches
        self._labels = self._opened.labels
        if labels is not None:
            if self._labels is not None:
                raise ValueError("give labels, or the label column, but not both")
            if len(labels) != self._opened.rows:
                raise ValueError(f"there are {len(labels)} labels for {self._opened.rows} rows")
            self._labels = labels
        is_tensor = hasattr(self._labels, "__dlpack__") and hasattr(self._labels, "shape")
        if self._labels is not None and not is_tensor:
            import numpy as np

            self._labels = np.asarray(self._labels)
        # PyTorch is not a dependency, so this cannot be a subclass.
        if torch_data := sys.modules.get("torch.utils.data"):
            torch_data.IterableDataset.register(Loader)

    def __len__(self) -> int:
        """The batches in an epoch."""
        return self._batches

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next pass's order. Otherwise passes count up from 0."""
        self._epoch, self._epoch_is_chosen = operator.index(epoch), True

    def __iter__(self) -> Iterator[Any]:
        """Yields each batch's states, or `(states, labels)` if there are labels."""
        torch_data = sys.modules.get("torch.utils.data")
        worker = torch_data.get_worker_info() if torch_data else None
        pool, data, options = self._source
        if worker:
            # PyTorch cannot pass another library's GPU memory between processes.
            options, self._opened = {**options, "device": "cpu", "gather": True}, None
        self._opened = self._opened or _native.Loader(pool, data, **options)
        epoch, self._epoch = self._epoch, self._epoch + 1
        if worker and not self._epoch_is_chosen:
            # Workers get a new copy for each epoch, but share a seed that differs each time.
            epoch += worker.seed - worker.id
        share = (worker.id, worker.num_workers) if worker else (0, 1)
        return (self._batch(*batch) for batch in self._opened.epoch(epoch % 2**64, *share))

    def _batch(self, states: _native.Array, rows: Any) -> Any:
        batch = self._transform(states) if self._transform else states
        return batch if self._labels is None else (batch, self._labels[rows])

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_opened": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if torch_data := sys.modules.get("torch.utils.data"):
            torch_data.IterableDataset.register(Loader)
