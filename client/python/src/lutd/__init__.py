"""The client of lutd, which serves lookups from tables in a GPU's on-chip memory.

with lutd.Client("127.0.0.1:7470") as client:
    generation = client.put("palette", array)
    rows = client.gather("palette", indices)
"""

import importlib as _importlib
import pkgutil as _pkgutil
import typing as _typing

from ._access import Tls
from ._async_client import AsyncClient
from ._buffers import DeviceArray
from ._changes import Delete, Patch, Rollback
from ._client import Client
from ._contents import Put
from ._core import why_no_lanes
from ._errors import (
    AbortedError,
    DataLossError,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    NoSuchKeyError,
    NotFoundError,
    OutOfRangeError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
)
from ._files import FileTable, load, load_all
from ._followers import FollowedTable, Follower, Snapshot
from ._generations import Generation
from ._grid import Grid, Log, Range, Shaper
from ._local_tables import LocalTable
from ._lookups import Find, Gather, Interp, IsIn, Pool, Results
from ._reports import Counters, Listing, Status, Table, TableInfo, Version
from ._streams import AsyncStream, Stream
from ._watches import AsyncWatch, Watch, WatchEvent

# Lets Python find lutd.v1, the stubs that users generate, which this package would otherwise hide.
__path__ = _pkgutil.extend_path(__path__, __name__)

__all__ = [
    "AbortedError",
    "AsyncClient",
    "AsyncStream",
    "AsyncWatch",
    "Client",
    "Counters",
    "DataLossError",
    "DeadlineExceededError",
    "Delete",
    "DeviceArray",
    "Error",
    "FailedPreconditionError",
    "FileTable",
    "Find",
    "FollowedTable",
    "Follower",
    "Gather",
    "Generation",
    "Grid",
    "Interp",
    "InvalidArgumentError",
    "IsIn",
    "Listing",
    "LocalTable",
    "Log",
    "NoSuchKeyError",
    "NotFoundError",
    "OutOfRangeError",
    "Patch",
    "PermissionDeniedError",
    "Pool",
    "Put",
    "Range",
    "ResourceExhaustedError",
    "Results",
    "Rollback",
    "Shaper",
    "Snapshot",
    "Status",
    "Stream",
    "Table",
    "TableInfo",
    "Tls",
    "UnauthenticatedError",
    "UnavailableError",
    "Version",
    "Watch",
    "WatchEvent",
    "load",
    "load_all",
    "why_no_lanes",
]

if _typing.TYPE_CHECKING:
    from . import torch as torch
else:

    def __getattr__(name: str) -> object:
        """`lutd.torch` imports PyTorch, so it waits for its first use."""
        if name == "torch":
            return _importlib.import_module("lutd.torch")
        raise AttributeError(f"module 'lutd' has no attribute {name!r}")
