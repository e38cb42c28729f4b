"""Carries out the steps of a client's method, either blocking or for asyncio."""

import asyncio
import contextlib
import os
import time
from collections.abc import Iterator
from typing import Any, cast

from grpc import StatusCode

from ._access import Tls
from ._batches import encode_request
from ._calls import (
    MAX_MESSAGE_BYTES,
    Allocate,
    Call,
    Deadline,
    Lookups,
    Pending,
    StartLookups,
    Step,
    Steps,
    T,
)
from ._channels import Channels, completion, names_replicas
from ._errors import Error, ResourceExhaustedError, UnavailableError, closed_error
from ._lanes import Lanes, socket_path
from ._min_generation import MinGeneration, Seen
from ._protos import GetLaneKeyRequest, Message
from ._retries import Retries, RetryPolicy


class Connection:
    def __init__(
        self,
        address: str | None,
        timeout: float | None,
        retry_for: float,
        tls: Tls | bool | None,
        token: str | None,
    ) -> None:
        address = address or os.environ.get("LUTD_SERVER") or "127.0.0.1:7470"
        path = socket_path(address)
        self.min_generation = MinGeneration(is_needed=names_replicas(address))
        self.policy = policy = RetryPolicy(retry_for, self.min_generation)
        self._timeout = timeout
        self._channels = channels = Channels(address, tls, token, policy)
        self.open = channels.open

        def get_key(deadline: Deadline) -> bytes:
            reply = channels.call(Call("GetLaneKey", GetLaneKeyRequest()), deadline)
            return bytes(policy.note(reply).key)

        self._lanes = Lanes(path, get_key) if path else None

    @property
    def closed(self) -> bool:
        return self._channels.closed

    def close(self) -> None:
        self._channels.close()
        if self._lanes:
            self._lanes.close()

    def deadline(self, timeout: float | None) -> Deadline:
        return Deadline(self._timeout if timeout is None else timeout)

    def run(self, steps: Steps[T], timeout: float | None) -> T:
        deadline, outcome = self.deadline(timeout), None
        try:
            while True:
                outcome = self._take(_resume(steps, outcome), deadline)
        except StopIteration as done:
            return cast(T, done.value)
        finally:
            steps.close()

    async def run_async(self, steps: Steps[T], timeout: float | None) -> T:
        deadline, outcome = self.deadline(timeout), None
        try:
            while True:
                outcome = await self._take_async(_resume(steps, outcome), deadline)
        except StopIteration as done:
            return cast(T, done.value)
        finally:
            steps.close()

    def read(self, call: Any) -> Message | Error:
        """Waits for the next reply to a call from `open`, or for the reason why there is none."""
        try:
            with self._channels.translating_errors():
                return self.policy.note(next(call))
        except StopIteration:
            return UnavailableError("the daemon ended the stream")
        except Error as error:
            return self.policy.note(error)

    def _take(self, step: Step, deadline: Deadline) -> Message | Error:
        retries = Retries(self.policy, deadline)
        while True:
            try:
                return self._note(step, self._try(step, deadline))
            except Error as error:
                if (pause := self._pause_after(step, error, retries)) is None:
                    return error
            time.sleep(pause)
            if self.closed:
                return closed_error("client")

    async def _take_async(self, step: Step, deadline: Deadline) -> Message | Error:
        retries = Retries(self.policy, deadline)
        while True:
            try:
                return self._note(step, await self._try_async(step, deadline))
            except Error as error:
                if (pause := self._pause_after(step, error, retries)) is None:
                    return error
            await asyncio.sleep(pause)
            if self.closed:
                return closed_error("client")

    def _note(self, step: Step, reply: Message) -> Message:
        return reply if isinstance(step, Allocate) else self.policy.note(reply)

    def _pause_after(self, step: Step, error: Error, retries: Retries) -> float | None:
        self.policy.note(error)
        may_repeat = (
            step.only_reads if isinstance(step, Call) else type(step) in (Lookups, Allocate)
        )
        return retries.pause_after(error) if may_repeat else None

    def _try(self, step: Step, deadline: Deadline) -> Message:
        seen = self.min_generation.seen
        match step:
            case Lookups():
                if pending := self._start_on_lane(step, deadline):
                    with self._ignoring_broken_lane():
                        return pending.finish(deadline)
                reply = self._channels.call(_call_for(step, seen), deadline)
                return contextlib.nullcontext(self.policy.note(reply))
            case Call():
                reply = self._channels.call(seen.prepare(step), deadline)
                return seen.check(reply) if step.method == "ListTables" else reply
            case StartLookups():
                return self._start_on_lane(step.request, deadline) or self._start(step, deadline)
            case Allocate():
                return self._allocate(step, deadline)
        return step.finish(deadline)

    async def _try_async(self, step: Step, deadline: Deadline) -> Message:
        seen = self.min_generation.seen
        match step:
            case Lookups():
                if pending := await self._start_on_lane_async(step, deadline):
                    with self._ignoring_broken_lane():
                        return await self._try_async(pending, deadline)
                reply = await self._channels.call_async(_call_for(step, seen), deadline)
                return contextlib.nullcontext(self.policy.note(reply))
            case Call():
                reply = await self._channels.call_async(seen.prepare(step), deadline)
                return seen.check(reply) if step.method == "ListTables" else reply
            case StartLookups():
                pending = await self._start_on_lane_async(step.request, deadline)
                return pending or self._start(step, deadline)
            case Allocate():
                return await asyncio.to_thread(self._allocate, step, deadline)
        await step.ready(deadline)
        return step.finish(deadline)

    def _start(self, step: StartLookups, deadline: Deadline) -> Pending:
        future = self._channels.start(
            _call_for(step.request, self.min_generation.seen), deadline, step.channel
        )
        return _GrpcPending(self._channels, future)

    def _start_on_lane(
        self, request: Lookups, deadline: Deadline, may_block: bool = True
    ) -> Pending | None:
        return self._lanes.start(request, deadline, may_block) if self._lanes else None

    async def _start_on_lane_async(self, request: Lookups, deadline: Deadline) -> Pending | None:
        with contextlib.suppress(BlockingIOError):
            return self._start_on_lane(request, deadline, may_block=False)
        return await asyncio.to_thread(self._start_on_lane, request, deadline)

    @contextlib.contextmanager
    def _ignoring_broken_lane(self) -> Iterator[None]:
        """Lets the caller go on to gRPC, which reports the cause or reaches a new daemon."""
        try:
            yield
        except UnavailableError as error:
            if error._serving:
                raise
            if self.closed:
                raise closed_error("client") from None

    def _allocate(self, step: Allocate, deadline: Deadline) -> Message:
        try:
            return self._lanes and self._lanes.allocate(step.like, step.is_on_device, deadline)
        except Error as error:
            if error.code == StatusCode.UNIMPLEMENTED:
                return None
            raise


class _GrpcPending:
    def __init__(self, channels: Channels, future: Any) -> None:
        self._channels, self._future = channels, future

    async def ready(self, deadline: Deadline) -> None:
        await completion(self._future)

    def finish(self, deadline: Deadline) -> Message:
        with self._channels.translating_errors():
            return contextlib.nullcontext(self._future.result())

    def abandon(self) -> None:
        self._future.cancel()


def _call_for(request: Lookups, seen: Seen) -> Call:
    if request.input_bytes > MAX_MESSAGE_BYTES:  # Shared memory exempted it from splitting.
        raise ResourceExhaustedError("the request is too large for a message")
    return Call("Lookup", seen.apply_to(encode_request(request), request.min_generation))


def _resume(steps: Steps[T], outcome: Message | Error) -> Step:
    return steps.throw(outcome) if isinstance(outcome, Error) else steps.send(outcome)
