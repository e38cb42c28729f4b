"""Reads tables from files, with the readers that lutctl has."""

import operator
import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np
from numpy.typing import DTypeLike

from . import _buffers, _dtypes
from ._core import explain, native
from ._dtypes import Array
from ._errors import FailedPreconditionError, InvalidArgumentError, from_native
from ._grid import MAX_AXES, Grid, decode_grid
from ._protos import GridMessage
from ._tensors import Result


@dataclass(frozen=True, kw_only=True, eq=False)
class FileTable:
    """A table from a file. `put` takes it, and stores its `grid` and `keys` too."""

    name: str
    """Its own in a file that names its tensors, and otherwise the file's stem."""
    array: Array
    """bfloat16 and float8 have their dtypes from ml_dtypes."""
    grid: Grid | None
    keys: Array | None = None
    """From the file's `key_column`."""


class ReadOptions(TypedDict, total=False):
    """Each is as lutctl's flag of that name."""

    dtype: DTypeLike | None
    axes: int
    header: int | None
    delimiter: str | None
    decimal: str | None
    columns: Iterable[str | int] | int | None
    key_column: str | int | None


def load(
    path: str | os.PathLike[str], tensor: str | None = None, **options: Unpack[ReadOptions]
) -> FileTable:
    """Reads a table from a .cube, .npy, .npz, .safetensors or text file. It needs no daemon.

    `tensor` names one in a file of several. `dtype` converts the table. For text, `axes` takes the
    first columns as a grid's coordinates, `header` is the heading's line from 1, or 0 for none, and
    `columns` has headings, numbers from 1 or ranges such as "2-4".
    `key_column` names the one that has the keys in the same way.
    """
    tables = _read(path, tensor, **options)
    if len(tables) > 1:
        raise InvalidArgumentError(
            f"{os.fspath(path)!r} has {len(tables)} tensors, such as {tables[0].name!r}; "
            "name one as `tensor`, or use load_all"
        )
    return tables[0]


def load_all(path: str | os.PathLike[str], **options: Unpack[ReadOptions]) -> dict[str, FileTable]:
    """As `load`, but gives all of the file's tables, by name."""
    return {table.name: table for table in _read(path, None, **options)}


def _read(
    path: str | os.PathLike[str],
    tensor: str | None,
    *,
    dtype: DTypeLike | None = None,
    axes: int = 0,
    header: int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    columns: Iterable[str | int] | int | None = None,
    key_column: str | int | None = None,
) -> list[FileTable]:
    try:
        # The package's path spans all of its installations, and another's readers may not fit.
        if not Path(__file__).with_name("_native_readers.abi3.so").exists():
            raise ImportError("they are not installed")
        from ._native_readers import read  # Only now, since it loads libzip and ICU.
    except ImportError as error:
        raise FailedPreconditionError(explain(error, "_native_readers", "file readers")) from None
    if not 0 <= axes <= MAX_AXES:
        raise InvalidArgumentError(f"a grid has at most {MAX_AXES} axes, not {axes}")
    if header is not None and header < 0:
        raise InvalidArgumentError(f"header is a line's number, or 0 for none, not {header}")
    found, notes = read(
        os.fsencode(path),
        tensor,
        0 if dtype is None else _dtypes.number_of(dtype),
        axes,
        -1 if header is None else operator.index(header),
        _character("delimiter", delimiter),
        _character("decimal", decimal),
        [] if columns is None else _columns(columns),
        None if key_column is None else _column("key_column", key_column),
        from_native,
    )
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return [
        FileTable(
            name=name,
            array=_to_array(*rows),
            grid=decode_grid(GridMessage(**grid)),
            keys=_to_array(*keys) if keys else None,
        )
        for name, rows, grid, keys in found
    ]


def _to_array(spec: "native.Spec", owner: object, address: int, size: int) -> Array:
    data = _buffers.bytes_at(owner, address, size) if size else np.empty(0, np.uint8)
    like = Result.of(spec, data)
    return np.ndarray(like.shape, _dtypes.stored_as(like), data)


def _columns(given: Iterable[str | int] | int) -> list[str]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        given = [given]
    return [_column("columns", each) for each in given]


def _column(option: str, given: object) -> str:
    if isinstance(given, bool) or not isinstance(given, str | int | np.integer):
        raise InvalidArgumentError(f"{option} takes a heading or a number from 1, not {given!r}")
    return str(given)


def _character(option: str, given: str | None) -> bytes:
    if given is not None and not (len(given) == 1 and given.isascii()):
        raise InvalidArgumentError(f"{option} must be one ASCII character, not {given!r}")
    return (given or "\0").encode()
