"""Sends lookups whole if they are small, and otherwise in pieces that all read one generation."""

import contextlib
from collections.abc import Iterable

from ._batches import Batch, to_batch
from ._calls import Call, Exchange
from ._dtypes import Array
from ._errors import FailedPreconditionError, ResourceExhaustedError, UnavailableError
from ._lookups import Lookup, Results
from ._protos import Fields, LookupRequest, Message
from ._reports import list_tables
from ._tensors import Assembly, to_array

# Of inputs, and of results. Every daemon has room for this much, whatever its flags.
_PIECE_BYTES = 4 << 20

# How often a split request starts again when one of its tables is swapped and the old one expires.
_ATTEMPTS = 4

# How often one piece follows the catalog, when the changes were all to other tables.
_MOVES = 100


def look_up(
    lookups: Iterable[Lookup], min_generation: int = 0, at_generation: int | None = None
) -> Exchange[Results]:
    batches = [to_batch(lookup) for lookup in lookups]
    # Only the daemon knows how large the reply will be, and asking first would slow small requests.
    if sum(batch.input_bytes for batch in batches) <= _PIECE_BYTES:
        request = encode_request(batches, min_generation, at_generation)
        with contextlib.suppress(ResourceExhaustedError):
            return decode_results((yield Call("Lookup", request)))
    for _ in range(_ATTEMPTS):
        try:
            return (yield from _SplitRequest(batches, min_generation, at_generation).run())
        except FailedPreconditionError:
            if at_generation is not None:
                raise
    raise UnavailableError("the request's tables were swapped faster than it could be read")


def encode_request(batches: list[Batch], min_generation: int, at_generation: int | None) -> Message:
    return LookupRequest(
        lookups=[batch.whole() for batch in batches],
        min_generation=min_generation,
        at_generation=at_generation,
    )


def decode_results(reply: Message) -> Results:
    arrays = tuple(map(to_array, reply.results))
    return Results(arrays=arrays, generation=reply.generation, catalog_id=reply.catalog_id)


class _SplitRequest:
    """One attempt. The first reply fixes the generation for all the others."""

    def __init__(
        self, batches: list[Batch], min_generation: int, at_generation: int | None
    ) -> None:
        self._batches = batches
        self._min_generation = min_generation
        self._generation = at_generation
        self._moves = _MOVES if at_generation is None else 0
        self._catalog_id = ""

    def run(self) -> Exchange[Results]:
        arrays = []
        for batch in self._batches:
            arrays.append((yield from self._run_batch(batch)))
        assert self._generation is not None
        return Results(
            arrays=tuple(arrays), generation=self._generation, catalog_id=self._catalog_id
        )

    def _run_batch(self, batch: Batch) -> Exchange[Array]:
        nothing = yield from self._send_following_catalog(batch.probe())
        result = Assembly(nothing, (*batch.outer_shape, *nothing.shape[1:]))
        most = _PIECE_BYTES * batch.items // max(result.wire_bytes, 1)
        first = 0
        while first < batch.items:
            count = max(min(most, batch.items_within(first, _PIECE_BYTES), batch.items - first), 1)
            try:
                piece = yield from self._send_following_catalog(batch.piece(first, first + count))
            except ResourceExhaustedError:
                # A pool or an interp reads more than it returns, and a flag limits how much.
                if count == 1:
                    raise
                most = count // 2
            else:
                result.append(piece.data)
                first += count
        return result.finish()

    def _send_following_catalog(self, lookup: Fields) -> Exchange[Message]:
        for _ in range(self._moves):
            try:
                return (yield from self._send(lookup))
            except FailedPreconditionError:
                if not (yield from self._move_on()):
                    raise
        return (yield from self._send(lookup))

    def _send(self, lookup: Fields) -> Exchange[Message]:
        request = LookupRequest(
            lookups=[lookup], min_generation=self._min_generation, at_generation=self._generation
        )
        reply = yield Call("Lookup", request)
        if self._catalog_id not in ("", reply.catalog_id):
            raise FailedPreconditionError("the daemon restarted in the middle of the request")
        self._generation, self._catalog_id = reply.generation, reply.catalog_id
        return reply.results[0]

    def _move_on(self) -> Exchange[bool]:
        """Takes the current generation, if the results so far are also what it would give."""
        now = yield from list_tables()
        tables = [now.tables.get(batch.name) for batch in self._batches]
        unchanged = now.catalog_id == self._catalog_id and all(
            table and table.generation <= (self._generation or 0) for table in tables
        )
        if unchanged:
            self._generation = now.generation
        return unchanged
