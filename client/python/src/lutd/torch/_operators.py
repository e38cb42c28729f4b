"""Registers `torch.ops.lutd.gather`, `pool`, `interp` and `find`.

Each takes a table's number, and then the dtype and the shape that the caller expects of one row of
the result. Tracing needs only those, never the table, so a cached graph depends on its arguments
alone. The kernels hold each result to them, since compiled code would misread any other.

`torch.library.custom_op` would do, but takes several times as long for a call.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch

from .._errors import FailedPreconditionError, InvalidArgumentError
from .._frameworks import check_no_gradient
from .._local_tables import BaseTable
from ._handles import table_of

Tensor: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]

_library = torch.library.Library("lutd", "DEF")
_DEVICES = torch.DispatchKey.CPU, torch.DispatchKey.CUDA


class LayoutChangedError(FailedPreconditionError):
    """The table's results are not of the dtype or the shape that the caller expected."""

    result: Tensor  # It is right for the table as it is now.


def _gather(table: BaseTable, indices: Tensor, mode: Any, refuse_negative: bool) -> Tensor:
    return table._gather(indices, mode, None, refuse_negative)


def _pool(
    table: BaseTable,
    indices: Tensor,
    offsets: Tensor | None,
    weights: Tensor | None,
    reduce: Any,
    skip_negative: bool,
    skip_absent: bool,
    padding_idx: int | None,
    include_last_offset: bool,
    mode: Any,
) -> Tensor:
    return table.pool(
        indices,
        offsets=offsets,
        weights=weights,
        reduce=reduce,
        skip_negative=skip_negative,
        skip_absent=skip_absent,
        padding_idx=padding_idx,
        include_last_offset=include_last_offset,
        mode=mode,
    )


def _interp(
    table: BaseTable,
    points: Tensor,
    _has_coordinates: bool,
    method: Any,
    dtype: Any,
    outside: Any,
    scale_points: bool | None,
    scale_result: bool | None,
    mode: Any,
) -> Tensor:
    return table.interp(
        points,
        method=method,
        dtype=dtype,
        outside=outside,
        scale_points=scale_points,
        scale_result=scale_result,
        mode=mode,
    )


def _find(table: BaseTable, keys: Tensor, presence: bool) -> Tensor:
    return table._find(keys, presence)


# The axes of a result that come before those of a row.


def _gather_batch(indices: Tensor, *_: object) -> Shape:
    return tuple(indices.shape)


def _pool_batch(indices: Tensor, offsets: Tensor | None, *options: Any) -> Shape:
    *_, include_last_offset, _mode = options
    if offsets is None:
        return tuple(indices.shape[:1])
    return (offsets.numel() - int(include_last_offset),)


def _interp_batch(points: Tensor, has_coordinates: bool, *_: object) -> Shape:
    return tuple(points.shape[:-1] if has_coordinates else points.shape)


def _define(
    name: str,
    parameters: str,
    look_up: Callable[..., Tensor],
    batch_of: Callable[..., Shape],
    floats: str | None = None,
) -> Any:
    """`floats` names the parameter that may need a gradient, if there is one."""

    def kernel(number: int, dtype: Any, row_shape: Sequence[int], *arguments: Any) -> Tensor:
        result = look_up(table := table_of(number), *arguments)
        shape = (*batch_of(*arguments), *row_shape)
        if result.dtype == dtype and result.shape == shape:
            return result
        table._refresh_torch_handle()
        error = LayoutChangedError(
            f"the table now gives {result.dtype} {list(result.shape)}, and this call was traced "
            f"for {dtype} {list(shape)}; torch.compile will compile the next call anew"
        )
        error.result = result
        raise error

    def fake(_number: int, dtype: Any, row_shape: Sequence[int], *arguments: Any) -> Tensor:
        # It also serves if just one tensor is on the meta device, and must then give no real one.
        if len(devices := {str(it.device) for it in arguments if torch.is_tensor(it)}) > 1:
            raise InvalidArgumentError(f"the tensors are on several devices: {sorted(devices)}")
        return arguments[0].new_empty((*batch_of(*arguments), *row_shape), dtype=dtype)

    _library.define(
        f"{name}(SymInt table, ScalarType row_dtype, int[] row_shape, {parameters}) -> Tensor",
        # The same arguments may give other rows later. The first tag stops constant folding.
        # The second keeps the lookup out of the CUDA graphs that the compiler captures by itself.
        tags=(
            torch.Tag.nondeterministic_seeded,
            torch.Tag.cudagraph_unsafe,
            torch.Tag.pt2_compliant_tag,
        ),
    )
    _library.impl(name, kernel, "CompositeExplicitAutograd")  # For every device.
    torch.library.register_fake(f"lutd::{name}", fake, lib=_library)
    operator = getattr(torch.ops.lutd, name).default
    if floats:
        _refuse_gradients(operator, floats, kernel)
    return operator


def _refuse_gradients(operator: Any, what: str, on_device: Callable[..., Tensor]) -> None:
    """Of the argument of that name. By itself, PyTorch would at most warn, and only in backward."""
    position = [argument.name for argument in operator._schema.arguments].index(what)

    def kernel(keys: Any, *arguments: Any) -> Tensor:
        if (given := arguments[position]) is not None:
            check_no_gradient(what, given)
        keys = keys & torch._C._after_autograd_keyset
        if keys.highestPriorityTypeId() in _DEVICES:  # Nothing traces, so a dispatch is wasted.
            return on_device(*arguments)
        with torch._C._AutoDispatchBelowAutograd():
            return operator.redispatch(keys, *arguments)

    _library.impl(operator, kernel, "Autograd", with_keyset=True)


GATHER = _define("gather", "Tensor indices, str mode, bool refuse_negative", _gather, _gather_batch)
FIND = _define("find", "Tensor keys, bool presence", _find, _gather_batch)
POOL = _define(
    "pool",
    "Tensor indices, Tensor? offsets, Tensor? weights, str reduce, bool skip_negative, "
    "bool skip_absent, int? padding_idx, bool include_last_offset, str mode",
    _pool,
    _pool_batch,
    floats="weights",
)
INTERP = _define(
    "interp",
    "Tensor points, bool has_coordinates, str method, ScalarType? dtype, str? outside, "
    "bool? scale_points, bool? scale_result, str mode",
    _interp,
    _interp_batch,
    floats="points",
)
