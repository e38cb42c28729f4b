"""When a call that only reads is tried again. The C++ client has the same policy."""

import random
import time
from collections.abc import Iterator

from grpc import StatusCode

from ._calls import Deadline, T
from ._errors import Error, InterruptedByForkError, InvalidArgumentError, UnavailableError
from ._generations import Catalogs, Generation
from ._lookups import Results
from ._min_generation import MinGeneration

_FIRST_PAUSE_SECONDS = 0.025
_LONGEST_PAUSE_SECONDS = 0.5

# A daemon that is up but refuses is overloaded, and many retries would make that worse.
_RETRIES_WHILE_SERVING = 3

# Only one replica may have a generation that the others skipped, and gRPC does not say how many
# there are. Each try goes to the next, so this many tries, with no pause, count as one.
_TRIES_IN_ROUND_OF_REPLICAS = 32

# gRPC can give these codes without any reply from a daemon.
_LOCAL_CODES = (StatusCode.UNAVAILABLE, StatusCode.DEADLINE_EXCEEDED, StatusCode.CANCELLED)


def pauses() -> Iterator[float]:
    """Seconds to wait between tries, with jitter so that clients do not all return at once."""
    longest = _FIRST_PAUSE_SECONDS
    while True:
        yield random.uniform(longest / 2, longest)
        longest = min(2 * longest, _LONGEST_PAUSE_SECONDS)


class RetryPolicy:
    """What all of a client's calls have in common."""

    def __init__(self, retry_for: float, min_generation: MinGeneration) -> None:
        if not retry_for >= 0:
            raise InvalidArgumentError(f"retry_for must be 0 or more seconds, not {retry_for}")
        self.retry_for = retry_for
        self.min_generation = min_generation
        self.catalogs = Catalogs()
        # Until the daemon has answered, a failure most likely means a wrong address.
        self.answered = False
        self._last_read: Generation | None = None  # None if anything else has been noted since.

    def note(self, outcome: T) -> T:
        """Records a reply or a failure, and returns it. Every one must pass through here."""
        self._last_read = None
        if not isinstance(outcome, Error) or outcome.code not in _LOCAL_CODES or outcome._serving:
            self.answered = True
        self.min_generation.note(outcome)
        self.catalogs.note(outcome)
        return outcome

    def note_read(self, number: int, catalog_id: str) -> Generation:
        """`note`, for a lookup's reply. Most read what the last one did, and so tell nothing."""
        read = self._last_read
        if read is None or read != number or read.catalog_id != catalog_id:
            read = Generation(number, catalog_id)
            self.note(Results(arrays=(), generation=read, catalog_id=catalog_id))
            if not self.min_generation.has_replicas:  # With them, `drop_for` may forget it.
                self._last_read = read
        return read


class Retries:
    """The tries of one call."""

    def __init__(self, policy: RetryPolicy, deadline: Deadline | None = None) -> None:
        self._policy = policy
        self._deadline = deadline
        self._pauses = pauses()
        self._first_failure: float | None = None
        self._refusals = 0
        self._skips = 0

    def pause_after(self, error: Error) -> float | None:
        """The seconds to wait before the next try, or None if the error is final."""
        min_generation = self._policy.min_generation
        if isinstance(error, InterruptedByForkError) or min_generation.drop_for(error):
            return 0
        is_within_round = False
        if isinstance(error, UnavailableError) and self._policy.answered:
            self._refusals += error._serving and not min_generation.is_ahead_of(error)
        elif error.reason == "SKIPPED":  # Another replica may have the generation.
            self._skips += 1
            is_within_round = (
                min_generation.has_replicas and self._skips % _TRIES_IN_ROUND_OF_REPLICAS != 0
            )
            self._refusals += not is_within_round
        else:
            return None
        now = time.monotonic()
        if self._first_failure is None:
            self._first_failure = now
        pause = 0 if is_within_round else next(self._pauses)
        seconds_left = self._deadline.seconds_left() if self._deadline else None
        if (
            now - self._first_failure >= self._policy.retry_for
            or self._refusals > _RETRIES_WHILE_SERVING
            or (seconds_left is not None and pause >= seconds_left)
        ):
            return None
        return pause
