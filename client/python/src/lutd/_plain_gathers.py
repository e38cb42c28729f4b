"""Encodes a plain call for gRPC, if it holds only small gathers of NumPy arrays.

The steps would take such a call about as long as gRPC itself does.
"""

import numpy as np

from . import _buffers, _requests
from ._choices import MODE
from ._core import native
from ._protos import LookupRequest, Message
from ._tensors import to_tensor


def encode_gathers(
    lookups: "list[native.Lookup]", consistency: "native.Consistency"
) -> Message | None:
    """The message that the steps would send. None if the call needs them."""
    gathers, input_bytes = [], 0
    for lookup in lookups:
        if lookup[0] != 0:
            return None
        _, name, indices, mode = lookup
        if type(name) is not str or type(indices) is not np.ndarray:
            return None
        if (input_bytes := input_bytes + indices.nbytes) > _requests._PIECE_BYTES:
            return None
        number, tensor = MODE.number_of(mode), to_tensor(indices)
        if native and indices.base is not None:  # Otherwise it lies in no buffer.
            native.check_input(_buffers.span_of(tensor.array))
        gather = {"indices": tensor.encode_indices(), "mode": number}
        gathers.append({"table": name, "gather": gather})
    min_generation, at_generation = consistency
    return LookupRequest(
        lookups=gathers, min_generation=min_generation, at_generation=at_generation
    )
