"""An operator cannot take a table, so it takes a number that stands for one, and its layout.

`torch.compile` reads both from `table._torch_handle`, and checks them before each compiled call.
The number is an input of the graph. So one graph serves all tables of one layout, and no pass can
take a lookup for a constant. The layout is a constant, and another one causes a new compilation.

The handle is a cached property, so that those checks also find one on a table that is new to them.
"""

import secrets
import weakref
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.sym_node import DynamicInt

from .. import _dtypes
from .._errors import InvalidArgumentError, NotFoundError, about
from .._followers import _Tables
from .._local_tables import BaseTable
from .._local_versions import LocalVersion

DTYPES = {number: getattr(torch, dtype.name) for number, dtype in _dtypes.DTYPES.items()}

_tables: weakref.WeakValueDictionary[int, BaseTable] = weakref.WeakValueDictionary()


class Layout(NamedTuple):
    """All of a table that the dtypes and the shapes of its results depend on."""

    dtype: Any
    row_shape: tuple[int, ...]
    pool_dtype: Any
    interp_dtype: Any  # Unless the lookup names another.
    interp_shape: tuple[int, ...]  # What one point gives.
    has_coordinates: bool  # Whether the last axis of the points holds those.


class Handle:
    def __init__(self, table: BaseTable) -> None:
        self._header: object = None
        try:
            self.refresh(table._version())
        except AttributeError as error:
            if vars(table):
                raise
            # For an object that traced code makes, the compiler has only an empty stand-in.
            raise InvalidArgumentError("a table cannot be made inside compiled code") from error
        # Random, so that a graph that was saved with a number finds no table in another process.
        self.number = secrets.randbits(62)
        self.number_as_input = DynamicInt(self.number)
        _tables[self.number] = table

    def refresh(self, version: LocalVersion) -> None:
        # Each version has a header of its own, which unlike the version keeps no rows alive.
        if version.table is not self._header:
            self.layout, self._header = _layout_of(version), version.table


def _layout_of(version: LocalVersion) -> Layout:
    if (dtype := DTYPES.get(version.dtype_number)) is None:
        raise InvalidArgumentError(f"{about(version.name)}PyTorch has no dtype for records")
    pool_dtype = torch.float32 if dtype.itemsize == 1 else dtype  # As for float8.
    interp_dtype = dtype
    if not dtype.is_floating_point:
        interp_dtype = torch.float32 if dtype.itemsize <= 2 else torch.float64
    shape, axes = version.shape, max(len(version.grid.axes), 1)
    interp_shape = shape[axes:]
    if version.grid.per_channel:
        interp_shape = (axes,) if axes > 1 else ()
    return Layout(dtype, shape[1:], pool_dtype, interp_dtype, interp_shape, axes > 1)


# So the compiler calls it while it traces, and never looks into how a table finds its version.
# As a method, unlike a function of the table, it does not tie the graph to that one table.
torch.compiler.assume_constant_result(BaseTable._refresh_torch_handle)
torch.compiler.assume_constant_result(_Tables._keep_for_compiler)


def describe(table: BaseTable) -> tuple[int, Layout]:
    """Its number, and its layout as it is now."""
    if not isinstance(table, BaseTable):
        raise TypeError(f"a table is a LocalTable or a follower's, not {type(table).__name__}")
    table._refresh_torch_handle()
    handle = table._torch_handle
    # An exported graph can have no input but those of its module's `forward`.
    return handle.number if _is_exporting() else handle.number_as_input, handle.layout


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _is_exporting() -> bool:
    """Traced, PyTorch 2.11's function would give True under `torch.compile` too."""
    return bool(torch.compiler.is_exporting())


def table_of(number: int) -> BaseTable:
    if (table := _tables.get(number)) is None:
        raise NotFoundError(f"no table has the handle {number}; it was freed, or another process's")
    return table
