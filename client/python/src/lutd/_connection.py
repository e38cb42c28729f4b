"""Carries out the steps of a client's method, either blocking or for asyncio."""

import asyncio
import contextlib
import copy
import time
from typing import Any, cast

from grpc import StatusCode

from . import _buffers, _forks, _retired
from ._batches import encode_request
from ._calls import (
    MAX_MESSAGE_BYTES,
    Allocate,
    Call,
    Deadline,
    LateWrites,
    Lookups,
    OwnKernels,
    Pipelined,
    StartLookups,
    Step,
    Steps,
    T,
)
from ._channels import Channels, completion, names_replicas
from ._core import native
from ._dtypes import Array
from ._errors import (
    DeadlineExceededError,
    Error,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnavailableError,
    closed_error,
)
from ._generations import Generation
from ._lane_requests import BrokenLaneError, LanePending
from ._lanes import Lanes, socket_path
from ._min_generation import Seen
from ._offers import Offer, no_lane_error
from ._plain_messages import encode_plainly
from ._protos import GetLaneKeyRequest, Message
from ._retries import Retries, RetryPolicy
from ._settings import Settings
from ._tensors import to_array

_PAUSE_SECONDS = 0.001


class Connection:
    def __init__(self, settings: Settings, policy: RetryPolicy) -> None:
        self.policy, self.min_generation = policy, policy.min_generation
        self._settings = settings
        self._channels = channels = Channels(settings, policy)
        self.open = channels.open

        def get_offer(deadline: Deadline) -> Offer:
            try:
                reply = policy.note(
                    channels.call_unary("GetLaneKey", GetLaneKeyRequest(), deadline)
                )
            except PermissionDeniedError as error:  # From a proxy, since every role may ask.
                raise no_lane_error(str(error)) from None
            return Offer(reply.key, reply.socket, reply.question, reply.answer)

        has_lanes = native and settings.lanes and not names_replicas(settings.address)
        self._lanes = Lanes(socket_path(settings.address), get_offer) if has_lanes else None

    def __reduce__(self) -> tuple[object, ...]:
        """A copy connects anew, but knows the generations that this one has seen."""
        with _forks.LOCK:
            return Connection, (self._settings, copy.deepcopy(self.policy))

    @property
    def closed(self) -> bool:
        return self._channels.closed

    def close(self) -> None:
        self._channels.close()
        if self._lanes:
            self._lanes.close()

    def deadline(self, timeout: float | None) -> Deadline:
        return Deadline(self._settings.timeout if timeout is None else timeout)

    def run(self, steps: Steps[T], timeout: float | None) -> T:
        return self.run_until(steps, self.deadline(timeout))

    def run_until(self, steps: Steps[T], deadline: Deadline, failure: Error | None = None) -> T:
        """Runs the steps on this thread. It needs no event loop, since nothing suspends.

        `failure` is what a plain call gave, and counts as the first try of the first lookups.
        """
        try:
            self._run(steps, deadline, True, failure).send(None)
        except StopIteration as done:
            return cast(T, done.value)
        raise AssertionError("a blocking call was suspended")

    async def run_async(self, steps: Steps[T], timeout: float | None) -> T:
        return await self._run(steps, self.deadline(timeout), False, None)

    def call_plainly(
        self,
        lookups: "list[native.Lookup]",
        out: Any,
        deadline: Deadline,
        consistency: "native.Consistency" = (0, None),
    ) -> tuple[Generation, tuple[Array, ...]] | Error | None:
        """Makes a whole call at once, on a lane or else by gRPC, which is quicker than steps.

        If it does not give the generation and the arrays, pass what it gives to `run_until`.
        """
        if not (self._lanes and (session := self._lanes.session)):
            if out is not None or (self._lanes and not self._lanes.is_pausing()):
                return None  # The steps open a session.
            return self._call_by_grpc(lookups, deadline, consistency)
        try:
            reply = native.look_up(
                session.handle, lookups, out, consistency, deadline.end, session.await_kernels
            )
        except Error as error:
            may_pass = isinstance(error, UnavailableError) or error.reason == "SKIPPED"
            if may_pass or isinstance(error, ResourceExhaustedError):
                return error  # The steps try it again, or split it.
            raise
        return reply and (self.policy.note_read(reply[0], session.catalog_id), reply[1])

    def _call_by_grpc(
        self, lookups: "list[native.Lookup]", deadline: Deadline, consistency: "native.Consistency"
    ) -> tuple[Generation, tuple[Array, ...]] | Error | None:
        if (request := encode_plainly(lookups, consistency)) is None:
            return None
        if self.min_generation.has_replicas:
            self.min_generation.seen.apply_to(request, consistency[0])
        try:
            reply = self._channels.call_unary("Lookup", request, deadline)
        except Error as error:
            return error
        generation = self.policy.note_read(reply.generation, reply.catalog_id)
        return generation, tuple(map(to_array, reply.results[:]))

    def read(self, call: Any) -> Message | Error:
        """Waits for the next reply to a call from `open`, or for the reason why there is none."""
        try:
            reply = self.next_reply(call)
        except Error as error:
            return error
        return UnavailableError("the daemon ended the stream") if reply is None else reply

    def next_reply(self, call: Any) -> Message | None:
        """`read`, for a call that may end well. It then gives None, and it raises any error."""
        try:
            with self._channels.translating_errors:
                return self.policy.note(next(call))
        except StopIteration:
            return None
        except Error as error:
            self.policy.note(error)
            raise

    async def _run(
        self, steps: Steps[T], deadline: Deadline, blocks: bool, failure: Error | None
    ) -> T:
        """With `blocks`, every wait from here on blocks the thread instead of suspending."""
        outcome = None
        started: list[LanePending] = []
        try:
            while True:
                step = steps.throw(outcome) if isinstance(outcome, Error) else steps.send(outcome)
                first_try = None
                if isinstance(step, Lookups):
                    first_try, failure = failure, None
                outcome = await self._take(step, deadline, blocks, first_try, started)
        except StopIteration as done:
            return cast(T, done.value)
        finally:
            steps.close()
            for pending in started:  # Ctrl-C may have come where no step knew of it.
                pending.abandon()

    async def _take(
        self,
        step: Step,
        deadline: Deadline,
        blocks: bool,
        first_try: Error | None,
        started: list[LanePending],
    ) -> Message | Error:
        """Tries a step as often as the policy allows, and returns its reply or its last error."""
        retries = None
        while True:
            try:
                if first_try:
                    raise first_try
                reply = await self._try(step, deadline, blocks, started)
                is_reply = reply is not None and not isinstance(step, Allocate)
                return self.policy.note(reply) if is_reply else reply
            except Error as error:
                first_try = None
                self.policy.note(error)
                retries = retries or Retries(self.policy, deadline)
                if not _may_repeat(step) or (pause := retries.pause_after(error)) is None:
                    return error
            await _sleep(pause, blocks)
            if self.closed:
                return closed_error("client")

    async def _try(
        self, step: Step, deadline: Deadline, blocks: bool, started: list[LanePending]
    ) -> Message:
        seen = self.min_generation.seen
        match step:
            case Lookups():
                if step.out is not None:  # An earlier try may have left a write.
                    await self._await_late_writes([step.out], deadline, blocks)
                if pending := await self._start_on_lane(step, deadline, blocks, started):
                    with contextlib.suppress(BrokenLaneError):
                        if not blocks:
                            await pending.ready(deadline)
                        return pending.finish(deadline)
                reply = await self._call(_call_for(step, seen), deadline, blocks)
                return contextlib.nullcontext(self.policy.note(reply))
            case Call():
                reply = await self._call(seen.prepare(step), deadline, blocks)
                return seen.check(reply) if step.method == "ListTables" else reply
            case StartLookups():
                if pending := await self._start_on_lane(step.request, deadline, blocks, started):
                    return pending
                future = self._channels.start(_call_for(step.request, seen), deadline, step.channel)
                return _GrpcPending(self._channels, future)
            case Pipelined():
                return self._lanes and await self._lanes.pipe(step.request, deadline, blocks)
            case LateWrites():
                return await self._await_late_writes(step.outs, deadline, blocks)
            case OwnKernels():
                if self._lanes:
                    await self._lanes.await_kernels(step, blocks)
                return None
            case Allocate() if blocks:
                return self._allocate(step, deadline)
            case Allocate():
                # The thread would keep its result for a while, even once the user has dropped it.
                made: list[Message] = []
                await asyncio.to_thread(lambda: made.append(self._allocate(step, deadline)))
                return made.pop()
        if not blocks:
            await step.ready(deadline)
        return step.finish(deadline)

    async def _call(self, call: Call, deadline: Deadline, blocks: bool) -> Message:
        if blocks:
            return self._channels.call(call, deadline)
        return await self._channels.call_async(call, deadline)

    async def _start_on_lane(
        self, request: Lookups, deadline: Deadline, blocks: bool, started: list[LanePending]
    ) -> LanePending | None:
        if not self._lanes:
            return None
        try:
            unsent = self._lanes.prepare(request, deadline, may_block=blocks)
        except BlockingIOError:
            if blocks:
                raise
            # The thread outlives a cancelled task, so it must not be the one to send.
            unsent = await asyncio.to_thread(self._lanes.prepare, request, deadline, may_block=True)
        if unsent is None:
            return None
        started[:] = *(each for each in started if not each.has_ended), unsent
        return unsent.send(blocks)

    async def _await_late_writes(self, outs: list[Array], deadline: Deadline, blocks: bool) -> None:
        since = time.monotonic()
        for out in outs if native else ():
            while native.has_late_write(_buffers.span_of(out), since):
                if deadline.seconds_left() == 0:
                    raise DeadlineExceededError(
                        "the daemon may still write to `out`, for a lookup that was given up"
                    )
                await _sleep(_PAUSE_SECONDS, blocks)
                if self.closed:
                    raise closed_error("client")

    def _allocate(self, step: Allocate, deadline: Deadline) -> Message:
        if step.awaits_retired:
            _retired.await_marked(deadline)
        try:
            return self._lanes and self._lanes.allocate(step.like, step.is_on_device, deadline)
        except Error as error:
            if error.code == StatusCode.UNIMPLEMENTED:
                return None
            raise


class _GrpcPending:
    """A `Pending` for a request that gRPC carries."""

    def __init__(self, channels: Channels, future: Any) -> None:
        self._channels, self._future = channels, future

    async def ready(self, deadline: Deadline) -> None:
        await completion(self._future)

    def finish(self, deadline: Deadline) -> Message:
        with self._channels.translating_errors:
            return contextlib.nullcontext(self._future.result())

    def abandon(self) -> None:
        self._future.cancel()


async def _sleep(seconds: float, blocks: bool) -> None:
    if blocks:
        time.sleep(seconds)
    else:
        await asyncio.sleep(seconds)


def _call_for(request: Lookups, seen: Seen) -> Call:
    if request.input_bytes > MAX_MESSAGE_BYTES:  # It was not split, as it lies in shared memory.
        raise ResourceExhaustedError("the request is too large for a message")
    return Call("Lookup", seen.apply_to(encode_request(request), request.min_generation))


def _may_repeat(step: Step) -> bool:
    if isinstance(step, Call):
        return step.method != "Update"
    return isinstance(step, Lookups | Pipelined | Allocate | LateWrites)
