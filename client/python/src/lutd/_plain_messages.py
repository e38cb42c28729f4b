"""Encodes a plain call for gRPC, if it holds only small gathers and finds of NumPy arrays.

The steps would take such a call about as long as gRPC itself does.
"""

import numpy as np

from . import _buffers, _dtypes, _requests
from ._choices import MODE
from ._core import native
from ._protos import LookupRequest, Message
from ._tensors import narrow_indices


def encode_plainly(
    lookups: "list[native.Lookup]", consistency: "native.Consistency"
) -> Message | None:
    """The message that the steps would send. None if the call needs them."""
    request, input_bytes = LookupRequest(), 0
    for lookup in lookups:
        if lookup[0] not in (0, 3):
            return None
        kind, name, indices, option = lookup
        if type(name) is not str or type(indices) is not np.ndarray:
            return None
        if (input_bytes := input_bytes + indices.nbytes) > _requests._PIECE_BYTES:
            return None
        sent = narrow_indices(indices)
        if not (dtype := _dtypes.BY_DTYPE.get(sent.dtype)):
            return None
        # Protobuf sets fields faster than it reads them from dicts.
        message = request.lookups.add()
        message.table = name
        if kind == 0:
            gather = message.gather
            gather.mode, tensor = MODE.number_of(option), gather.indices
        else:
            find = message.find
            find.presence, tensor = option, find.keys
        tensor.dtype, tensor.data = dtype, sent.tobytes()
        tensor.shape.extend(sent.shape)
        if native and indices.base is not None and indices.flags.c_contiguous:  # Maybe in a buffer.
            native.check_input(_buffers.span_of(indices))
    request.min_generation, at_generation = consistency
    if at_generation is not None:
        request.at_generation = at_generation
    return request
