"""Rows, scalars and points as callers have them."""

from __future__ import annotations

import operator
import re
from typing import Any

import numpy as np

ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141


def to_bytes(index: int, row: Any) -> bytes:
    """A text is hashed as UTF-8."""
    try:
        return row.encode() if isinstance(row, str) else memoryview(row).tobytes()
    except (TypeError, UnicodeError):
        raise ValueError(f"row {index}: {row!r:.40} is neither bytes nor text") from None


def _is_tensor(data: Any) -> bool:
    return hasattr(data, "__dlpack__") and not isinstance(data, np.ndarray)


def _matrix(name: str, array: Any) -> Any:
    if len(array.shape) != 2:
        raise ValueError(f"the {name} have shape {tuple(array.shape)}, and need a row for each")
    return np.ascontiguousarray(array) if isinstance(array, np.ndarray) else array


def _from_arrow(column: Any) -> tuple[Any, Any]:
    import pyarrow as pa

    if column.null_count:
        raise ValueError(f"row {column.is_null().to_pylist().index(True)}: it is null")
    if not re.fullmatch(r"(large_|fixed_size_)?(binary|string)(_view|\[\d+\])?", str(column.type)):
        raise ValueError(f"the column holds {column.type}, and not bytes or text")
    column = column.cast(pa.large_binary())
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if not len(column):
        return [], None
    _, offsets, data = column.buffers()
    offsets = np.frombuffer(offsets, np.uint64, len(column) + 1, 8 * column.offset)
    return np.frombuffer(data or b"", np.uint8), offsets


def messages(rows: Any) -> tuple[Any, Any]:
    """A list, a matrix, or some bytes and the offsets that cut them."""
    if isinstance(rows, list):
        return rows, None
    if hasattr(rows, "null_count") and hasattr(rows, "cast") and hasattr(rows, "type"):
        return _from_arrow(rows)
    if isinstance(rows, str | bytes | bytearray | memoryview):
        raise ValueError("the rows are one value: put it in a list")
    if isinstance(rows, np.ndarray) and rows.dtype.kind == "S":
        raise ValueError("NumPy pads and trims strings of bytes: view them as uint8, or use a list")
    if _is_tensor(rows) or (isinstance(rows, np.ndarray) and rows.dtype.kind not in "OUT"):
        return _matrix("rows", rows), None
    if hasattr(rows, "columns"):
        raise ValueError("the rows are a table: give one of its columns")
    return list(rows), None


def scalars(values: Any) -> Any:
    """Rows of 32 bytes."""
    if hasattr(values, "__dlpack__") and len(getattr(values, "shape", ())) == 2:
        return _matrix("scalars", values)

    def spell(index: int, value: Any) -> bytes:
        if isinstance(value, bytes) and len(value) == 32:
            return value
        try:
            return (operator.index(value) % ORDER).to_bytes(32, "big")
        except TypeError:
            why = f"scalar {index}: {value!r:.40} is neither an integer nor 32 bytes"
            raise ValueError(why) from None

    if isinstance(values, int | str | bytes):
        raise ValueError("the scalars are one value: put it in a list")
    data = b"".join([spell(index, value) for index, value in enumerate(values)])
    return np.frombuffer(data, np.uint8).reshape(-1, 32)


def points(values: Any) -> Any:
    """A list of SEC1 forms, or a matrix."""
    if values is None or hasattr(values, "__dlpack__"):
        return values if values is None else _matrix("points", values)
    forms = list(values)
    for index, form in enumerate(forms):
        if not isinstance(form, bytes | bytearray):
            raise ValueError(f"point {index}: {form!r:.40} is not bytes")
    return forms
