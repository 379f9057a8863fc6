"""The engine of Apache Mahout's QDP, for programs that were written for it.

Replace `from qumat_qdp import QdpEngine` with `from gpupool.qdp import QdpEngine`.
"""

from collections.abc import Iterable
from typing import Any

from ._native import Array
from ._pool import Pool

__all__ = ["QdpEngine"]


class QdpEngine:
    """Encodes on GPU `device_id`, or on all of `device_ids`, the first of which gets the result."""

    def __init__(
        self,
        device_id: int = 0,
        precision: str = "float32",
        device_ids: Iterable[int] | None = None,
    ) -> None:
        self._pool = Pool(device_ids=[device_id] if device_ids is None else device_ids)
        self._device = self._pool.devices[0].id
        self.device_id, self.precision = int(self._device.removeprefix("cuda:")), precision

    def encode(self, data: Any, num_qubits: int, encoding_method: str = "amplitude") -> Array:
        """The `[rows, 2**num_qubits]` states of `data`, for `torch.from_dlpack`."""
        return self._pool.encode(
            data, num_qubits, encoding_method, precision=self.precision, device=self._device
        )
