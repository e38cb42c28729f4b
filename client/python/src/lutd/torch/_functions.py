"""A table's methods as functions of tensors, which go through the operators."""

from typing import Any

import torch

from .. import _dtypes
from .._errors import InvalidArgumentError
from .._grid import Outside
from .._local_lookups import Check, check_padding
from .._local_tables import BaseTable
from .._lookups import Method, Mode, Reduce
from ._handles import DTYPES, describe
from ._operators import FIND, GATHER, INTERP, POOL, LayoutChangedError, Tensor


def gather(
    table: BaseTable, indices: Tensor, *, mode: Mode | Check = "assert", out: Tensor | None = None
) -> Tensor:
    """As `table.gather`."""
    return _into(out, gather_rows(table, indices, mode, refuse_negative=False))


def pool(
    table: BaseTable,
    indices: Tensor,
    *,
    offsets: Tensor | None = None,
    weights: Tensor | None = None,
    reduce: Reduce = "sum",
    skip_negative: bool = False,
    skip_absent: bool = False,
    padding_idx: int | None = None,
    include_last_offset: bool = False,
    mode: Check = "assert",
    out: Tensor | None = None,
) -> Tensor:
    """As `table.pool`."""
    check_padding(padding_idx)
    number, layout = describe(table)
    expected = layout.pool_dtype, layout.row_shape
    options = reduce, skip_negative, skip_absent, padding_idx, include_last_offset, mode
    return _into(out, _call(POOL, number, *expected, indices, offsets, weights, *options))


def interp(
    table: BaseTable,
    points: Tensor,
    *,
    method: Method = "linear",
    dtype: Any = None,
    outside: Outside | None = None,
    scale_points: bool | None = None,
    scale_result: bool | None = None,
    mode: Check = "assert",
    out: Tensor | None = None,
) -> Tensor:
    """As `table.interp`."""
    if dtype is not None and not isinstance(dtype, torch.dtype):
        dtype = _to_torch_dtype(dtype)
    number, layout = describe(table)
    expected = layout.interp_dtype if dtype is None else dtype, layout.interp_shape
    options = layout.has_coordinates, method, dtype, outside, scale_points, scale_result, mode
    return _into(out, _call(INTERP, number, *expected, points, *options))


def find(table: BaseTable, keys: Tensor, *, out: Tensor | None = None) -> Tensor:
    """As `table.find`."""
    return _into(out, _find(table, keys, presence=False))


def isin(table: BaseTable, keys: Tensor, *, out: Tensor | None = None) -> Tensor:
    """As `table.isin`."""
    return _into(out, _find(table, keys, presence=True))


def gather_rows(table: BaseTable, indices: Tensor, mode: str, refuse_negative: bool) -> Tensor:
    """Where nothing traces it, the operator would only add more time than the gather takes."""
    if not torch.compiler.is_compiling() and isinstance(table, BaseTable):
        rows = table._plain_gather(indices, mode, refuse_negative)
        if rows is not None:
            return rows
    number, layout = describe(table)
    return _call(GATHER, number, layout.dtype, layout.row_shape, indices, mode, refuse_negative)


def _find(table: BaseTable, keys: Tensor, presence: bool) -> Tensor:
    if not torch.compiler.is_compiling() and isinstance(table, BaseTable):
        found = table._plain_find(keys, presence)
        if found is not None:
            return found
    number, _ = describe(table)
    return _call(FIND, number, torch.bool if presence else torch.int32, (), keys, presence)


def _call(operator: Any, *arguments: Any) -> Tensor:
    try:
        return operator(*arguments)
    except LayoutChangedError as error:
        # The table was swapped just now, which is no matter here. A graph holds only the operator.
        return error.result


def _into(out: Tensor | None, result: Tensor) -> Tensor:
    if out is None:
        return result
    if out.dtype != result.dtype or out.shape != result.shape or out.device != result.device:
        raise InvalidArgumentError(
            f"the result is {result.dtype} {list(result.shape)} on {result.device}, "
            f"but `out` is {out.dtype} {list(out.shape)} on {out.device}"
        )
    return out.copy_(result)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _to_torch_dtype(dtype: Any) -> Any:
    if (own := DTYPES.get(_dtypes.number_of(dtype))) is None:
        raise InvalidArgumentError(f"PyTorch has no dtype for {dtype}")
    return own
