"""Arguments that native code takes as unsigned integers."""

import operator
from typing import Any


def counted(name: str, value: int, bits: int) -> int:
    if not 0 <= operator.index(value) < 2**bits:
        raise ValueError(f"{name} cannot be {value}")
    return value


def whole(name: str, value: Any, bits: int) -> int:
    """As `counted`, but a float such as 1e6 will do."""
    is_whole_float = isinstance(value, float) and value.is_integer()
    return counted(name, int(value) if is_whole_float else operator.index(value), bits)
