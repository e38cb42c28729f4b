"""The commonest lookups on a GPU, in as few steps as PyTorch's own: those by one plain tensor.

Through `look_up`, the host would take longer than the GPU does for a million indices. These give
None, and have done nothing, if it takes `look_up` or anything may be tracing them.
"""

import sys
from typing import Any

from ._choices import MODE
from ._core import native
from ._dtypes import DTYPES, number_of
from ._frameworks import number_of_dtype, torch_dtype
from ._local_versions import LocalVersion

# For each mode, the gather's own, and whether it asserts.
_MODES = {name: (name, False) for name in MODE.numbers} | {"assert": ("raise", True)}
_BOOL, _INT32 = number_of("bool"), number_of("int32")


def plain_gather(version: LocalVersion, indices: Any, mode: str, refuse_negative: bool) -> Any:
    if type(mode) is not str or mode not in _MODES or version.dtype_number not in DTYPES:
        return None
    (own_mode, asserts), row = _MODES[mode], (version.dtype_number, version.shape[1:])
    return _look_up(version, 0, indices, own_mode, asserts, refuse_negative, *row)


def plain_find(version: LocalVersion, keys: Any, presence: bool) -> Any:
    return _look_up(version, 3, keys, presence, True, False, _BOOL if presence else _INT32, ())


def _look_up(
    version: LocalVersion,
    kind: int,
    given: Any,
    option: object,
    asserts: bool,
    refuse_negative: bool,
    dtype: int,
    row_shape: tuple[int, ...],
) -> Any:
    torch, device = sys.modules.get("torch"), version.device
    if device.gpu is None or torch is None or type(given) is not torch.Tensor:
        return None
    if _is_traced(torch._C):
        return None
    try:
        shape, address = given.shape, given.data_ptr()
        is_here = given.is_cuda and given.get_device() == device.ordinal
        if not (is_here and address and given.is_contiguous()) or given.is_neg():
            return None
        result = given.new_empty((*shape, *row_shape), dtype=torch_dtype(dtype))
    except RuntimeError:  # It is sparse or nested, or this is a forked child.
        return None
    described = number_of_dtype(given.dtype) or 0, tuple(shape), 0, (address, given.nbytes)
    is_queued = native.look_up_plainly(
        version.handle,
        [(kind, version.name, described, option)],
        result.data_ptr(),
        torch._C._cuda_getCurrentRawStream(device.ordinal),
        asserts,
        refuse_negative,
    )
    return result if is_queued else None


def _is_traced(torch: Any) -> bool:
    return bool(
        torch._len_torch_dispatch_stack()
        or torch._is_torch_function_mode_enabled()
        or torch._are_functorch_transforms_active()
        or torch._get_tracing_state()
    )
