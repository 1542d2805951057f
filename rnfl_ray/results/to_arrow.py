"""Build Arrow tables from Python values.

`pyarrow.array` would do the same, but it imports pandas, which takes longer than scoring a scan.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa


def table_of(rows: Sequence[Mapping[str, Any]], schema: pa.Schema) -> pa.Table:
    """A key that a row lacks is null, and so is the value None."""
    columns = [array_of([row.get(name) for row in rows], kind) for name, kind in _fields(schema)]
    return pa.Table.from_arrays(columns, schema=schema)


def array_of(values: Sequence[Any], kind: pa.DataType) -> pa.Array:
    """`kind` is text, a 64-bit number, a boolean, or a list of float32."""
    valid = [value is not None for value in values]
    if not any(valid):
        return pa.nulls(len(values), kind)
    children = None
    if kind == pa.string():
        texts = [b"" if text is None else text.encode(errors="backslashreplace") for text in values]
        buffers: list[Any] = [_offsets(texts), b"".join(texts)]
    elif pa.types.is_list(kind):
        lines = [np.asarray(() if line is None else line, np.float32) for line in values]
        buffers, children = [_offsets(lines)], [from_numpy(np.concatenate(lines))]
    elif kind == pa.bool_():
        buffers = [_bits(list(map(bool, values)))]
    else:
        numbers = [0 if number is None else number for number in values]
        buffers = [np.array(numbers, np.int64 if kind == pa.int64() else np.float64)]
    buffers = [pa.py_buffer(buffer) for buffer in (_bits(valid), *buffers)]
    return pa.Array.from_buffers(kind, len(values), buffers, children=children)


def from_numpy(numbers: np.ndarray) -> pa.Array:
    kind = pa.from_numpy_dtype(numbers.dtype)
    return pa.Array.from_buffers(kind, len(numbers), [None, pa.py_buffer(numbers)])


def _fields(schema: pa.Schema) -> list[tuple[str, pa.DataType]]:
    return list(zip(schema.names, schema.types, strict=True))


def _offsets(pieces: Sequence[Any]) -> np.ndarray:
    return np.cumsum([0, *map(len, pieces)], dtype=np.int32)


def _bits(flags: list[bool]) -> np.ndarray:
    return np.packbits(flags, bitorder="little")
