"""What the blocking client and the asyncio one have in common.

Each operation is written once, as an `Exchange`: a generator that yields the calls that it needs
and does no I/O. A connection makes each, and sends the reply back in or throws the error in.
"""

import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from ._protos import Message

MAX_MESSAGE_BYTES = 64 << 20

# Much more overflows the clocks of gRPC and of locks, which then give up at once.
_FOREVER_SECONDS = 1e9


@dataclass(frozen=True)
class Call:
    method: str
    request: Message | Iterator[Message]
    # For a method that streams its replies. What it returns takes the place of the reply.
    read_replies: Callable[[Iterator[Message]], object] | None = None

    @property
    def only_reads(self) -> bool:
        return self.method != "Update"


T = TypeVar("T")
Exchange: TypeAlias = Generator[Call, Message, T]


class Deadline:
    def __init__(self, seconds: float | None) -> None:
        self._end = None
        if seconds is not None and seconds < _FOREVER_SECONDS:
            self._end = time.monotonic() + seconds

    def seconds_left(self) -> float | None:
        return None if self._end is None else max(self._end - time.monotonic(), 0)
