"""Carries a stream's messages, over as many calls as it takes."""

import queue
import threading
import time
from collections.abc import Callable
from typing import Any

from . import _forks
from ._connection import Connection
from ._errors import Error, closed_error, from_message
from ._protos import Message
from ._retries import Retries


class StreamCalls:
    """Delivers each reply once, and at last the reason why there are no more.

    A read can neither time out nor be cancelled without ending the call, so a thread does them all.
    """

    def __init__(self, connection: Connection, deliver: Callable[[Message | Error], None]) -> None:
        self._connection = connection
        self._deliver = deliver
        self._lock = threading.Lock()  # Guards all of the fields below.
        self._unanswered: dict[int, tuple[Message, int]] = {}  # With the caller's `min_generation`.
        self._outbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._call: Any = None
        self._closed = False
        self._start_thread()

    def send(self, request: Message) -> None:
        with self._lock:
            self._unanswered[request.id] = request, request.request.min_generation
            self._post(request.id)
            if self._is_idle:
                self._start_thread()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._call is not None:
                self._call.cancel()

    def leave_to_parent(self) -> None:
        _forks.never_free(self._call)
        self._lock, self._call = threading.Lock(), None

    def _post(self, number: int) -> None:
        request, min_generation = self._unanswered[number]
        self._connection.min_generation.seen.apply_to(request.request, min_generation)
        self._outbox.put(request)

    def _start_thread(self) -> None:
        self._is_idle = False
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        retries = Retries(self._connection.policy)
        while True:
            progressed, error = self._make_call()
            if progressed:
                retries = Retries(self._connection.policy)
            if (pause := retries.pause_after(error)) is None:
                return self._deliver(error)
            with self._lock:
                # The daemon ends idle calls to free their places, so reopen only for a request.
                if not self._unanswered:
                    self._is_idle = True
                    return
            time.sleep(pause)

    def _make_call(self) -> tuple[bool, Error]:
        """Returns whether there was a reply, and why the call ended."""
        with self._lock:
            if self._closed:
                return False, closed_error("stream")
            self._outbox = queue.SimpleQueue()
            for number in self._unanswered:
                self._post(number)
            try:
                self._call = self._connection.open("StreamLookups", iter(self._outbox.get, None))
            except Error as error:
                return False, error
        progressed = False
        while not isinstance(outcome := self._connection.read(self._call), Error):
            if behind := self._lag_error(outcome):
                self._call.cancel()  # The next call may find another replica.
                outcome = behind
                break
            progressed = True
            self._connection.policy.note(outcome.response)
            with self._lock:
                self._unanswered.pop(outcome.id, None)
            self._deliver(outcome)
        self._outbox.put(None)  # Frees the thread with which gRPC waits for requests.
        return progressed, outcome

    def _lag_error(self, reply: Message) -> Error | None:
        """The reply's error, if the daemon lacks a generation that only the client asked for."""
        if not reply.HasField("error") or (error := from_message(reply.error)).reason != "BEHIND":
            return None
        with self._lock:
            request, min_generation = self._unanswered[reply.id]
        is_ours = min_generation < error._generation == request.request.min_generation
        return error if is_ours else None
