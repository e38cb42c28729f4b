"""Keeps a client from stepping back in time as it goes from one replica to another."""

import copy
import re
import threading
from dataclasses import replace
from typing import NamedTuple

from ._calls import Call
from ._errors import FailedPreconditionError, UnavailableError
from ._protos import Message

# An error on a stream has only a code and a message, so these are known by their words.
_BEHIND = re.compile(r"generation (\d+) was asked for.*?(?: of catalog (\w+))?")
_SKIPPED = "this replica skipped"


class Seen(NamedTuple):
    """The newest generation that a client had seen at some moment."""

    catalog_id: str = ""
    generation: int = 0

    def apply_to(self, request: Message, min_generation: int) -> Message:
        """Changes a request for lookups or for a table, whose caller gave that `min_generation`."""
        if not request.HasField("at_generation"):
            request.min_generation = max(min_generation, self.generation)
        return request

    def prepare(self, call: Call) -> Call:
        if call.method != "ReadTable":
            return call
        request: Message = copy.copy(call.request)
        return replace(call, request=self.apply_to(request, request.min_generation))

    def check(self, reply: Message) -> Message:
        """For the reply to a request that has no `min_generation`."""
        if reply.catalog_id == self.catalog_id and reply.generation < self.generation:
            raise UnavailableError(
                f"generation {self.generation} was asked for, but this daemon is at"
                f" {reply.generation} of catalog {self.catalog_id}"
            )
        return reply


class MinGeneration:
    """Threads may share it."""

    def __init__(self, is_needed: bool) -> None:
        self._is_needed = is_needed
        self._lock = threading.Lock()
        self.seen = Seen()

    def note(self, reply: Message) -> None:
        if not (self._is_needed and (catalog_id := getattr(reply, "catalog_id", ""))):
            return
        generation = getattr(reply, "generation", 0)
        if (catalog_id, generation) != self.seen:
            with self._lock:
                if catalog_id != self.seen.catalog_id or generation > self.seen.generation:
                    self.seen = Seen(catalog_id, generation)

    def is_ahead_of(self, error: object) -> bool:
        """Whether the error is from a replica that lacks what the client has seen on another."""
        wanted, catalog_id = parse_behind(error)
        return 0 < wanted <= self.seen.generation and catalog_id == self.seen.catalog_id

    def drop_for(self, error: object) -> bool:
        """Forgets what the client has seen, if the error shows that the catalog is another now."""
        wanted, catalog_id = parse_behind(error)
        with self._lock:
            if is_gone := 0 < wanted <= self.seen.generation and catalog_id != self.seen.catalog_id:
                self.seen = Seen()
        return is_gone


def parse_behind(error: object) -> tuple[int, str | None]:
    """The generation that a daemon lacks, or 0 for any other error, and the daemon's catalog id."""
    match = _BEHIND.fullmatch(str(error)) if isinstance(error, UnavailableError) else None
    return (int(match[1]), match[2]) if match else (0, None)


def is_skipped(error: object) -> bool:
    """Whether a replica never had an `at_generation`, which another may have."""
    return isinstance(error, FailedPreconditionError) and str(error).startswith(_SKIPPED)
