"""Prime fields, their arrays, and the check of circom witnesses."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, SupportsIndex

from . import _native

# NumPy is imported where it is used, so that the command starts without it.
if TYPE_CHECKING:
    import numpy.typing as npt

Path = str | os.PathLike[str]


def _values(data: Any, prime: int) -> Any:
    """`data` as a path, a list, or an array of limbs."""
    import numpy as np

    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    if isinstance(data, FieldArray):
        if data.field.prime != prime:
            raise ValueError(f"the array is in another field, {data.field.name}")
        return data.limbs()
    if isinstance(data, bytes | bytearray | memoryview | Mapping | Set):
        raise ValueError(f"give integers, [n, 4] limbs or a path, not {type(data).__name__}")
    # Iterating over a data frame would give its columns' labels.
    if len(getattr(data, "shape", ())) == 2 and not hasattr(data, "__dlpack__"):
        data = np.asarray(data)
    if isinstance(data, np.ndarray) and data.ndim == 2 and not np.ma.isMaskedArray(data):
        # Unlike PyTorch, NumPy has no need to keep unsigned limbs in a signed type.
        if data.dtype.kind == "i" and (data < 0).any():
            raise ValueError("limbs cannot be negative: take .view('uint64') if they are bits")
        return np.require(data, data.dtype.newbyteorder("="), ["C", "A"])
    if hasattr(data, "__dlpack__") and len(getattr(data, "shape", (0, 4))) > 1:
        return data
    return data.tolist() if hasattr(data, "tolist") else list(data)


class Field:
    """The integers modulo a prime, on a pool's devices. `Pool.field` makes one."""

    def __init__(self, pool: _native.Pool, prime: str | int, smallest_shard: int | None) -> None:
        name = prime if isinstance(prime, str) else hex(prime)
        self._native = _native.Field(pool, name, smallest_shard)
        self.name = self._native.name
        self.prime = self._native.prime

    def __repr__(self) -> str:
        return f"<gpupool.Field {self.name}>"

    def array(
        self, values: Any, *, reduce: bool = False, byte_order: str | None = None
    ) -> FieldArray:
        """Checks `values`, and copies them to the devices.

        They are integers or their text; an `[n, 4]` uint64 array or DLPack tensor of limbs, low
        first; or the path of a text, JSON, .wtns, .npy or raw file. Raw 32-byte records need a
        `byte_order`, "little" or "big".

        A value that is negative or not below the prime raises `ValueError`, which names its index.
        With `reduce` it stands for its residue.
        """
        return self.view(values, reduce=reduce, byte_order=byte_order).evaluate()

    def view(
        self, values: Any, *, reduce: bool = False, byte_order: str | None = None
    ) -> FieldArray:
        """As `array`, but limbs and binary files stay where they are, and must not change.

        Each use reads and checks them anew. That is quicker for values that are used once.
        """
        return FieldArray(self, self._native.view(_values(values, self.prime), reduce, byte_order))


class FieldArray:
    """Elements of a field: on the devices, or an expression that is still to be computed.

    `+`, `-`, `*`, `/` and `**` take arrays and integers, and only extend the expression. It runs,
    fused, when a result is asked for, and that is when a zero divisor raises `ValueError`.
    """

    __slots__ = ("_native", "field")
    # Makes NumPy leave `numpy.int64(2) * array` to this class.
    __array_ufunc__ = None

    def __init__(self, field: Field, native: _native.FieldArray) -> None:
        self.field, self._native = field, native

    def _like(self, native: _native.FieldArray) -> FieldArray:
        return FieldArray(self.field, native)

    def _operand(self, other: Operand) -> _native.FieldArray:
        if isinstance(other, FieldArray):
            return other._native
        value, scalar = operator.index(other), self.field._native.scalar
        return scalar(value) if value >= 0 else scalar(0).subtract(scalar(-value))

    def __add__(self, other: Operand) -> FieldArray:
        return self._like(self._native.add(self._operand(other)))

    def __sub__(self, other: Operand) -> FieldArray:
        return self._like(self._native.subtract(self._operand(other)))

    def __rsub__(self, other: Operand) -> FieldArray:
        return self._like(self._operand(other).subtract(self._native))

    def __mul__(self, other: Operand) -> FieldArray:
        return self._like(self._native.multiply(self._operand(other)))

    __radd__ = __add__
    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> FieldArray:
        return self.divide(other)

    def __rtruediv__(self, other: Operand) -> FieldArray:
        return self.inverse() * other

    def __neg__(self) -> FieldArray:
        return 0 - self

    def __pow__(self, exponent: SupportsIndex) -> FieldArray:
        power = operator.index(exponent)
        base = self.inverse() if power < 0 else self
        # Fermat's theorem shortens it, but not to 0, which would turn a zero into 1.
        short = (abs(power) - 1) % (self.field.prime - 1) + 1 if power else 0
        return self._like(base._native.power(short))

    def __eq__(self, other: object) -> bool:
        """Whether two arrays have the same field, length and elements. It computes both."""
        if not isinstance(other, FieldArray):
            raise TypeError("compare it with another field array, or take .tolist()")
        alike = (self.field.prime, len(self)) == (other.field.prime, len(other))
        return alike and bool((self.__array__() == other.__array__()).all())

    def square(self) -> FieldArray:
        """Each element times itself."""
        return self * self

    def inverse(self, *, allow_zero: bool = False) -> FieldArray:
        """Each element's inverse. With `allow_zero`, that of 0 is 0."""
        return self._like(self._native.inverse(allow_zero))

    def divide(self, divisor: Operand, *, allow_zero: bool = False) -> FieldArray:
        """Each element over its `divisor`. With `allow_zero`, anything over 0 is 0."""
        return self._like(self._native.multiply(self._operand(divisor).inverse(allow_zero)))

    def sum(self) -> int:
        """The sum of the elements."""
        return self._native.total(False)

    def product(self) -> int:
        """The product of the elements."""
        return self._native.total(True)

    prod = product

    def dot(self, other: Operand) -> int:
        """The sum of each element times its partner in `other`."""
        return (self * other).sum()

    def evaluate(self) -> FieldArray:
        """Computes the elements now, and keeps them on the devices."""
        return self._like(self._native.evaluate())

    @property
    def shards(self) -> list[tuple[range, str]]:
        """The indices that each device holds, with its id. An expression has none."""
        return [(range(start, end), device) for start, end, device in self._native.shards()]

    def tolist(self) -> list[int]:
        """The values as integers."""
        return self._native.tolist()

    def limbs(self, device: object = "cpu") -> _native.Array:
        """The values as an `[n, 4]` uint64 `Array`, low limb first, on "cpu" or "cuda:N"."""
        return self._native.limbs(str(device))

    def save(self, path: Path, *, byte_order: str | None = None) -> None:
        """Writes a .txt, .json, .wtns or .npy file, or with a `byte_order` a .bin file."""
        self._native.save(path, byte_order)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> npt.NDArray[Any]:
        import numpy as np

        if copy is False:
            raise ValueError("a field array has no limbs until they are computed")
        return np.asarray(self.limbs(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0

    def __dlpack__(self, stream: Any = None, **options: Any) -> Any:
        return self.limbs().__dlpack__(stream, **options)

    def __len__(self) -> int:
        return len(self._native)

    def __iter__(self) -> Iterator[int]:
        return iter(self.tolist())

    def __repr__(self) -> str:
        devices = ", ".join(device for _, device in self.shards)
        where = f"on {devices}" if devices else "not yet computed"
        return f"<gpupool.FieldArray of {len(self)} in {self.field.name}, {where}>"


Operand = FieldArray | SupportsIndex


class R1cs:
    """A circom circuit, read once for many checks. `sym` is the file of its signals' names."""

    def __init__(self, path: Path, sym: Path | None = None) -> None:
        self._native = _native.R1cs(path, sym)
        self.constraints = self._native.constraints
        self.prime = self._native.prime

    def signals(self, row: int) -> list[str]:
        """The names of the signals in a row. One that has none is called "w[N]"."""
        return self._native.signals(row)


def check_witness(pool: _native.Pool, circuit: Path | R1cs, witness: Any) -> WitnessCheck:
    """See `Pool.check_witness`."""
    native = circuit._native if isinstance(circuit, R1cs) else _native.R1cs.view(circuit)
    rows = native.check(pool, _values(witness, native.prime))
    return WitnessCheck(native.constraints, len(rows), rows)


@dataclass(frozen=True)
class WitnessCheck:
    """What `Pool.check_witness` found. It is true if every constraint holds."""

    constraints: int
    violated: int
    """The number of rows that do not hold."""
    first_violated: list[int]
    """All of those rows, from 0, in order."""

    def __bool__(self) -> bool:
        return not self.violated
