"""Turns data that cannot be read in place into an array that can."""

from collections.abc import Sized
from typing import Any

import numpy as np


def to_array(data: Any) -> Any:
    """Missing values become NaN, so that the kernels find the first bad row of any kind."""
    if hasattr(data, "resolve_neg"):
        return data.resolve_neg().resolve_conj()
    if isinstance(data, np.ma.MaskedArray):
        return np.ma.filled(data.astype(np.result_type(data.dtype, np.float64)), np.nan)
    try:
        array = np.asarray(data)
    except ValueError:
        array = np.fromiter(data, dtype=object)
    if array.dtype == object and array.ndim == 1 and any(isinstance(row, Sized) for row in array):
        array = _stack(array)
    if array.dtype.kind in "biufc" and array.dtype.char not in "gG":
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    if array.dtype.kind in "fcO" and (array.ndim or array.dtype != object):
        for dtype in (np.complex128,) if array.dtype.kind == "c" else (np.float64, np.complex128):
            try:
                return array.astype(dtype)
            except (TypeError, ValueError):
                continue
    for index, row in enumerate(data if array.ndim == 2 else ()):
        if np.asarray(row).dtype.kind not in "biufc":
            raise ValueError(f"row {index}: it has a value that is not a number")
    raise ValueError(f"the data is not rows of numbers, but {type(data).__name__} of {array.dtype}")


def _stack(rows: Any) -> Any:
    width = len(rows[0]) if isinstance(rows[0], Sized) else None
    for index, row in enumerate(rows):
        if not isinstance(row, Sized):
            raise ValueError(f"row {index}: it is {row!r}, and not a list of values")
        if len(row) != width:
            raise ValueError(f"row {index}: it has {len(row)} values, and row 0 has {width}")
    return np.asarray(list(rows))
