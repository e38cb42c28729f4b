"""The client of lutd, which serves lookups from tables in a GPU's on-chip memory.

with lutd.Client("127.0.0.1:7470") as client:
    generation = client.put("palette", array)
    rows = client.gather("palette", indices)
"""

import pkgutil as _pkgutil

from ._async_client import AsyncClient
from ._changes import Delete, Put
from ._client import Client
from ._errors import (
    AbortedError,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
    OutOfRangeError,
    ResourceExhaustedError,
    UnavailableError,
)
from ._grid import Grid, Range, Shaper
from ._lookups import Gather, Interp, Pool, Results
from ._reports import Counters, Listing, Status, Table, TableInfo
from ._streams import AsyncStream, Stream

# Stubs that people generate from the protos are called lutd.v1, and this package would hide them.
__path__ = _pkgutil.extend_path(__path__, __name__)

__all__ = [
    "AbortedError",
    "AsyncClient",
    "AsyncStream",
    "Client",
    "Counters",
    "DeadlineExceededError",
    "Delete",
    "Error",
    "FailedPreconditionError",
    "Gather",
    "Grid",
    "Interp",
    "InvalidArgumentError",
    "Listing",
    "NotFoundError",
    "OutOfRangeError",
    "Pool",
    "Put",
    "Range",
    "ResourceExhaustedError",
    "Results",
    "Shaper",
    "Status",
    "Stream",
    "Table",
    "TableInfo",
    "UnavailableError",
]
