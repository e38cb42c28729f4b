"""The copies of a snapshot's tables that CUDA graphs read.

A version never changes, and the next one lies elsewhere. A graph has its addresses built in, so it
gets a copy, which is overwritten. Lookups outside graphs read the versions themselves.
"""

import dataclasses
from typing import Any

from ._core import native
from ._cuda import current_streams
from ._errors import FailedPreconditionError, InvalidArgumentError
from ._local_versions import LocalVersion
from ._mirror import Shown


class GraphCopies:
    """For one thread at a time."""

    def __init__(self) -> None:
        self._by_name: dict[str, tuple[LocalVersion, LocalVersion]] = {}  # An original, its copy.

    def copy_of(self, version: LocalVersion) -> LocalVersion:
        if version.name not in self._by_name:
            copy = dataclasses.replace(version, handle=native.copy_table(version.handle))
            self._by_name[version.name] = version, copy
        return self._by_name[version.name][1]

    def stream_for(self, given: Any) -> int:
        """The stream on which to overwrite the copies: the given one, or the current one."""
        if not self._by_name:
            return 0
        device = next(iter(self._by_name.values()))[1].device
        if given is None:
            stream = next(filter(None, current_streams(device.ordinal)), 0)
        elif not isinstance(stream := _handle_of(given), int):
            raise InvalidArgumentError(f"a {type(given).__name__} is no CUDA stream")
        if native.is_capturing(device.gpu, stream):
            raise FailedPreconditionError(
                "a refresh cannot be captured; call it before each replay"
            )
        return stream

    def overwrite(self, shown: Shown, stream: int) -> None:
        """If one cannot be, leaves all of them to their graphs, which so never mix generations."""
        changed = []
        for name, (original, copy) in self._by_name.items():
            newest = shown.copies.get(name)
            if newest is None or not native.is_alike(newest.version.handle, copy.handle):
                self._by_name = {}
                raise FailedPreconditionError(
                    f"table {name!r} has gone, or has another shape, dtype, grid or schema, so the "
                    "snapshot's graphs keep their old rows; capture again"
                )
            if newest.version is not original:
                changed.append((newest.version, copy))
        for version, copy in changed:
            native.overwrite_table(copy.handle, version.handle, stream)
            self._by_name[version.name] = version, copy


def _handle_of(stream: Any) -> Any:
    """Of a stream of PyTorch's or of CuPy's."""
    return getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
