"""The protocol's tensors, as JSON and by the binary extension."""

import math
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt

from service.core.application import ShortText
from service.core.errors import Fault, InvalidInput, invalid
from service.decisions.schemas import MAX_APPLICATIONS

NUMPY_TYPES = {
    "BOOL": "?",
    **{f"UINT{8 * size}": f"<u{size}" for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": f"<i{size}" for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": f"<f{size}" for size in (2, 4, 8)},
}
# In binary, each text follows its length in this many bytes.
LENGTH_BYTES = 4


class InputParameters(BaseModel):
    binary_data_size: NonNegativeInt | None = None


class Tensor(BaseModel):
    """One value for each application, so its shape is [n] or [n, 1]."""

    name: ShortText
    shape: list[NonNegativeInt] = Field(max_length=8)
    datatype: Literal[(*NUMPY_TYPES, "BYTES")]  # type: ignore[valid-type]
    parameters: InputParameters | None = None
    data: list[Any] | None = None

    @property
    def binary_size(self) -> int:
        return (self.parameters and self.parameters.binary_data_size) or 0

    def count(self) -> int:
        """How many values its shape promises."""
        count = math.prod(self.shape)
        if self.shape and (self.shape[0] != count or not 0 < count <= MAX_APPLICATIONS):
            raise self._fault(
                f"must have the shape [n] or [n, 1], with n from 1 to {MAX_APPLICATIONS:,}"
            )
        return count

    def values(self, binary: bytes) -> list[Any]:
        """NaN and empty text, which stand for a missing value, become None."""
        count = self.count()
        values = _flat(self.data) if self.data is not None else self._decode(binary, count)
        if len(values) != count:
            raise self._fault(f"has {len(values):,} values, but its shape says {count:,}")
        if self.datatype in ("FP16", "FP32"):
            values = list(map(self._as_meant, values))
        return [None if value == "" or value != value else value for value in values]

    def _as_meant(self, number: Any) -> Any:
        """The shortest decimal that gives this short float. Any other value stays as it is.

        In 32 bits, 0.11 is 0.10999999940, which would fall on the wrong side of a rule.
        """
        if not isinstance(number, float) or number.is_integer() or not math.isfinite(number):
            return number
        with np.errstate(over="ignore"):
            short = np.dtype(NUMPY_TYPES[self.datatype]).type(number)
        return float(str(short)) if float(short) == number else number

    def _decode(self, binary: bytes, count: int) -> list[Any]:
        if self.datatype != "BYTES":
            if len(binary) != count * np.dtype(NUMPY_TYPES[self.datatype]).itemsize:
                raise self._fault("needs data, or a binary_data_size that fits its shape and type")
            return np.frombuffer(binary, NUMPY_TYPES[self.datatype]).tolist()
        texts: list[bytes] = []
        end = 0
        while end < len(binary) and len(texts) < count:
            start = end + LENGTH_BYTES
            end = start + int.from_bytes(binary[end:start], "little")
            texts.append(binary[start:end])
        if end != len(binary):
            raise self._fault("has texts whose lengths do not add up to its binary_data_size")
        try:
            return [text.decode() for text in texts]
        except UnicodeDecodeError:
            raise self._fault("has text that is not UTF-8") from None

    def _fault(self, message: str) -> InvalidInput:
        return invalid([Fault(None, self.name, message)])


def encode(datatype: str, values: list[Any]) -> bytes:
    if datatype != "BYTES":
        return np.array(values, NUMPY_TYPES[datatype]).tobytes()
    texts = (value.encode() for value in values)
    return b"".join(len(text).to_bytes(LENGTH_BYTES, "little") + text for text in texts)


def _flat(data: list[Any]) -> list[Any]:
    """The shape [n, 1] may come as [[1], [2]]. Any deeper list is refused as a value."""
    values = []
    for item in data:
        if isinstance(item, list):
            values += item
        else:
            values.append(item)
    return values
