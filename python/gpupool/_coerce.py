"""Turns data that cannot be read in place into an array that can."""

from collections.abc import Iterable, Sized
from typing import Any

import numpy as np

Problem = tuple[int, str] | None


def to_array(data: Any) -> tuple[Any, Problem]:
    """Unreadable values become NaN, so that kernels find the first bad row of any kind.

    The first unreadable row is returned too, with its cause.
    """
    if hasattr(data, "resolve_neg"):
        return data.resolve_neg().resolve_conj(), None
    if isinstance(data, np.ma.MaskedArray):
        return np.ma.filled(data.astype(np.result_type(data.dtype, np.float64)), np.nan), None
    try:
        array = np.asarray(data)
    except ValueError:
        return _row_by_row(list(data))
    if array.dtype.char in "gG":
        return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64), None
    if array.dtype.kind in "biufc":
        return array.astype(array.dtype.newbyteorder("="), copy=False), None
    if array.ndim not in (1, 2) or array.dtype.kind not in "OUS" or not array.size:
        raise ValueError(f"the data is not rows of numbers, but a {type(data).__name__}")
    # One text among numbers has made them all texts, so look at what was given.
    return _row_by_row(list(data if isinstance(data, list | tuple) else array))


def _is_row(row: Any) -> bool:
    return isinstance(row, Sized) and not isinstance(row, str | bytes)


def _row_by_row(rows: list[Any]) -> tuple[Any, Problem]:
    width = next((len(row) for row in rows if _is_row(row)), None)
    if width is None:
        return _real_if_possible(np.array(_numbers(rows))), None
    array, problem = np.full((len(rows), width), np.nan, complex), None
    for index, row in enumerate(rows):
        if not _is_row(row):
            problem = problem or (index, f"it is {row!r:.40}, and not a list of values")
        elif len(row) != width:
            problem = problem or (index, f"it has {len(row)} values, and row 0 has {width}")
        else:
            numeric = isinstance(row, np.ndarray) and row.dtype.kind in "biufc" and row.ndim == 1
            array[index] = row if numeric else _numbers(row)
            if not numeric and any(isinstance(value, Sized) for value in row):
                problem = problem or (index, "it has a value that is not a number")
    return _real_if_possible(array), problem


def _numbers(values: Iterable[Any]) -> list[complex]:
    def number(value: Any) -> complex:
        try:
            return np.nan if isinstance(value, Sized) else complex(value)
        except OverflowError:
            return np.inf
        except TypeError:
            return np.nan

    return [number(value) for value in values]


def _real_if_possible(array: Any) -> Any:
    return array if array.imag.any() else array.real.copy()


def to_keys(data: Any) -> Any:
    """A contiguous copy of `data`, with its values and its type, on the same device."""
    if isinstance(data, np.ma.MaskedArray) or getattr(data, "null_count", False):
        raise ValueError("the keys may have missing values: fill or drop them")
    if hasattr(data, "resolve_neg"):
        return data.resolve_neg().resolve_conj().contiguous()
    if hasattr(data, "__cuda_array_interface__"):
        return data.copy()
    array = np.asarray(data)
    # NumPy makes floats of a list of integers that are on both sides of 2^63.
    is_rounded = isinstance(data, list | tuple) and array.size and array.dtype.kind in "fO"
    if is_rounded and all(isinstance(key, int | np.integer) for key in data):
        if min(data) < 0 or max(data) >= 2**64:
            raise ValueError("the keys fit neither int64 nor uint64")
        array = np.array([*map(int, data)], np.uint64)
    return np.array(array, array.dtype.newbyteorder("="), order="C")
