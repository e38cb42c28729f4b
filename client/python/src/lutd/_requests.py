"""Sends lookups whole if they are small, and otherwise in pieces that all read one generation."""

import collections
import contextlib
import itertools
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from . import _buffers
from ._bags import restore_position
from ._batches import Batch, shortened_pools, to_batch
from ._calls import LateWrites, Lookups, OwnKernels, Pending, Pipelined, StartLookups, Steps
from ._core import native
from ._dtypes import Array
from ._errors import (
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    OutOfRangeError,
    ResourceExhaustedError,
    UnavailableError,
)
from ._generations import Generation, check_catalog, generation_of, to_generation
from ._lookups import Gather, IsIn, Lookup, Results
from ._pool_questions import (
    has_negative_padding,
    has_question,
    keys_of,
    needs_presence,
    resolve_padding,
    without_absent,
)
from ._protos import Fields, Message
from ._reports import list_tables
from ._tensors import ArrayBuilder, Tensor, bytes_of, named_streams, to_array

# The limit on a piece's inputs, and on its results. Every daemon accepts this much.
_PIECE_BYTES = 4 << 20

# How often a split request starts again when one of its tables is swapped and the old one expires.
_ATTEMPTS = 4

# How often one piece moves to the current generation, when only other tables have changed.
_GENERATION_CHANGES = 100

_PIECES_IN_FLIGHT = 4


def look_up(
    lookups: Iterable[Lookup], min_generation: int, at_generation: int | None
) -> Steps[Results]:
    lookups = list(lookups)
    how = _ask_and_look_up if any(map(has_question, lookups)) else _look_up_at_once
    return (yield from how(lookups, min_generation, at_generation))


def _look_up_at_once(
    lookups: list[Lookup], min_generation: int, at_generation: int | None
) -> Steps[Results]:
    batches = [to_batch(lookup) for lookup in lookups]
    request = whole_request(batches, min_generation, at_generation)
    outs = [batch.out.array for batch in batches if batch.out]
    inputs = [array for batch in batches for array in batch.inputs]
    for number, out in enumerate(outs):
        if any(np.may_share_memory(out, other) for other in (*inputs, *outs[:number])):
            raise InvalidArgumentError("`out` overlaps an input, or another `out`")
    for array in inputs if native else ():
        native.check_input(_buffers.span_of(array))
    if outs:
        yield LateWrites(outs)
    if any(map(_buffers.is_shadow, (*inputs, *outs))):
        yield OwnKernels(named_streams(lookups))
    try:
        results = yield from _look_up(batches, request)
    except OutOfRangeError as error:
        restore_position(error, shortened_pools(batches))
        raise
    check_catalog(at_generation, results.catalog_id)
    if not outs:
        return results
    yield LateWrites(outs)  # This call may have given up a lane of its own.
    pairs = zip(lookups, results.arrays, strict=True)
    return replace(results, arrays=tuple(new if of.out is None else of.out for of, new in pairs))


def _ask_and_look_up(
    lookups: list[Lookup], min_generation: int, at_generation: int | None
) -> Steps[Results]:
    """Asks about the pools' tables at one generation, and then reads that generation."""
    # Empty gathers settle which generation that is.
    nothing = [Gather(each.name, []) for each in lookups if has_question(each)]
    for attempts_left in reversed(range(_ATTEMPTS)):
        generation = (yield from look_up(nothing, min_generation, at_generation)).generation
        try:
            resolved = []
            for lookup in lookups:
                resolved.append((yield from _resolve(lookup, generation)))
            return (yield from _look_up_at_once(resolved, min_generation, generation))
        except FailedPreconditionError:
            if at_generation is not None or not attempts_left:
                raise
    raise AssertionError("the last attempt returns or raises")


def _resolve(lookup: Lookup, generation: Generation) -> Steps[Lookup]:
    if has_negative_padding(lookup):
        lookup = yield from resolve_padding(lookup, generation)
    if needs_presence(lookup):
        found = yield from look_up([IsIn(lookup.name, keys_of(lookup))], 0, generation)
        lookup = without_absent(lookup, found.arrays[0])
    return lookup


def whole_request(batches: list[Batch], min_generation: int, at_generation: int | None) -> Lookups:
    out = bytes_of(batches[0].out.array) if len(batches) == 1 and batches[0].out else None
    return Lookups(
        [batch.whole() for batch in batches],
        to_generation(min_generation) or 0,
        to_generation(at_generation),
        0 if out is None else out.size,
        out,
        sum(batch.input_bytes for batch in batches),
    )


def decode_results(reply: Message, outs: Iterable[Tensor | None] | None = None) -> Results:
    arrays = tuple(map(to_array, reply.results[:], outs or itertools.repeat(None)))
    return Results(arrays=arrays, generation=generation_of(reply), catalog_id=reply.catalog_id)


def _look_up(batches: list[Batch], request: Lookups) -> Steps[Results]:
    # Only the daemon knows how large the reply will be, and asking first would slow small requests.
    if _is_small(batches):
        with contextlib.suppress(ResourceExhaustedError), (yield request) as reply:
            return decode_results(reply, [batch.out for batch in batches])
    if not any(batch.out for batch in batches):
        piped: Results | None = yield Pipelined(request)
        if piped:
            return piped
    for _ in range(_ATTEMPTS):
        try:
            return (yield from _SplitRequest(batches, request).run())
        except FailedPreconditionError:
            if request.at_generation is not None:
                raise
    raise UnavailableError("the request's tables were swapped faster than it could be read")


def _is_small(batches: list[Batch]) -> bool:
    """Whether to try one request. Arrays in shared memory are not copied, so do not count."""

    def copied_bytes(arrays: list[Array]) -> int:
        return sum(each.nbytes for each in arrays if not _buffers.is_shared(each))

    outs = [batch.out.array for batch in batches if batch.out]
    if len(batches) > 1 and any(map(_buffers.is_shared, outs)):
        return False  # Only a request with one lookup can write its result in place.
    if not outs and sum(batch.input_bytes for batch in batches) <= _PIECE_BYTES:
        return True
    inputs = [array for batch in batches for array in batch.inputs]
    return max(copied_bytes(inputs), copied_bytes(outs)) <= _PIECE_BYTES


class _SplitRequest:
    """One attempt. The first reply fixes the generation for all the others."""

    def __init__(self, batches: list[Batch], whole: Lookups) -> None:
        self._batches = batches
        self._min_generation = whole.min_generation
        self._generation = whole.at_generation
        self._generation_changes = _GENERATION_CHANGES if whole.at_generation is None else 0
        self._catalog_id = ""

    def run(self) -> Steps[Results]:
        arrays = []
        for batch in self._batches:
            arrays.append((yield from self._run_batch(batch)))
        assert self._generation is not None
        generation = Generation(self._generation, self._catalog_id)
        return Results(arrays=tuple(arrays), generation=generation, catalog_id=self._catalog_id)

    def _run_batch(self, batch: Batch) -> Steps[Array]:
        with (yield from self._send(self._request(batch.probes()))) as reply:
            nothing = self._accept(reply)
            batch.learn_from(reply.results)
            result = ArrayBuilder(nothing, (*batch.outer_shape, *nothing.shape[1:]), batch.out)
        splitter = _Splitter(batch, result)
        done = yield from self._run_overlapped(splitter, result)
        while done < batch.items:
            end = splitter.end_from(done)
            try:
                sent = yield from self._send(self._request(*splitter.cut(done, end)))
            except ResourceExhaustedError:
                # A pool or an interp reads more than it returns, and a flag limits how much.
                if end - done == 1:
                    raise
                splitter.most_items = (end - done) // 2
                continue
            with sent as reply:
                result.append(self._accept(reply).data)
            done = end
        return result.finish()

    def _run_overlapped(self, splitter: "_Splitter", result: ArrayBuilder) -> Steps[int]:
        """Keeps several pieces under way, until one fails. Returns how many items are done."""
        in_flight: collections.deque[tuple[Pending, int]] = collections.deque()
        channels, sent, done = itertools.cycle(range(_PIECES_IN_FLIGHT)), 0, 0
        try:
            with contextlib.suppress(Error):
                while done < splitter.batch.items:
                    while len(in_flight) < _PIECES_IN_FLIGHT and sent < splitter.batch.items:
                        first, sent = sent, splitter.end_from(sent)
                        request = self._request(*splitter.cut(first, sent))
                        in_flight.append(((yield StartLookups(request, next(channels))), sent))
                    pending, end = in_flight.popleft()
                    with (yield pending) as reply:
                        result.append(self._accept(reply).data)
                    done = end
            # Wait for the rest, so that none writes to `out` after the piece that repeats it.
            while in_flight:
                with contextlib.suppress(Error), (yield in_flight.popleft()[0]):
                    pass
        finally:
            for pending, _ in in_flight:
                pending.abandon()
        return done

    def _request(
        self, lookups: list[Fields], result_bytes: int = 0, out: Array | None = None
    ) -> Lookups:
        return Lookups(lookups, self._min_generation, self._generation, result_bytes, out)

    def _send(self, request: Lookups) -> Steps[Message]:
        """Sends a piece, and repeats it if its generation expired but its tables are unchanged."""
        for _ in range(self._generation_changes):
            try:
                return (yield request)
            except FailedPreconditionError:
                if not (yield from self._take_current_generation()):
                    raise
            request = replace(request, at_generation=self._generation)
        return (yield request)

    def _accept(self, reply: Message) -> Message:
        if self._catalog_id not in ("", reply.catalog_id):
            raise FailedPreconditionError("the daemon restarted in the middle of the request")
        self._generation, self._catalog_id = reply.generation, reply.catalog_id
        return reply.results[0]

    def _take_current_generation(self) -> Steps[bool]:
        """Takes the current generation, if the results so far are also what it would give."""
        now = yield from list_tables()
        tables = [now.tables.get(batch.name) for batch in self._batches]
        unchanged = now.catalog_id == self._catalog_id and all(
            table and table.generation <= (self._generation or 0) for table in tables
        )
        if unchanged:
            self._generation = now.generation
        return unchanged


class _Splitter:
    """Chooses the pieces of a batch."""

    def __init__(self, batch: Batch, result: ArrayBuilder) -> None:
        self.batch, self._result = batch, result
        self._item_bytes = result.wire_bytes // max(batch.items, 1)
        self.most_items = _PIECE_BYTES // self._item_bytes if self._item_bytes else batch.items

    def end_from(self, first: int) -> int:
        count = max(min(self.most_items, self.batch.items_within(first, _PIECE_BYTES)), 1)
        if (end := first + count) >= self.batch.items:
            return self.batch.items
        # End on an aligned item, so that the next piece can be read in shared memory with no copy.
        ends = range(end - end % _buffers.ALIGNMENT, first, -_buffers.ALIGNMENT)
        return next(filter(self.batch.is_aligned, ends), end)

    def cut(self, first: int, end: int) -> tuple[list[Fields], int, Array | None]:
        """The lookup, the size of its result, and where that is wanted."""
        start, stop = first * self._item_bytes, end * self._item_bytes
        return [self.batch.piece(first, end)], stop - start, self._result.destination(start, stop)
