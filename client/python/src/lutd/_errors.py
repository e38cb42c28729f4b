"""The daemon's status codes as exceptions."""

import contextlib
from collections.abc import Iterable
from typing import Any

from google.protobuf.message import DecodeError
from grpc import RpcError, StatusCode

from ._protos import ErrorMessage, Message, enum_names

_REASONS = {
    number: name.upper()
    for number, name in enum_names("ErrorReason", "ERROR_REASON_").items()
    if number
}


class Error(Exception):
    """A call failed. `code` is gRPC's name for the cause."""

    code: StatusCode = StatusCode.UNKNOWN
    reason: str | None = None
    """The cause, such as "BUSY" or "EXPIRED", where the code has several."""
    _generation = 0  # With the reason BEHIND: the generation asked for, and the daemon's catalog.
    _catalog_id = ""
    _serving = False  # The daemon said that it goes on serving.

    def __str__(self) -> str:
        return Exception.__str__(self)  # KeyError's own would put the message in quotes.


class InvalidArgumentError(Error, ValueError):
    """The request is malformed."""

    code = StatusCode.INVALID_ARGUMENT


class OutOfRangeError(Error, IndexError):
    """An index is bad, or a point is outside its grid. The message gives the first one."""

    code = StatusCode.OUT_OF_RANGE


class NoSuchKeyError(OutOfRangeError, KeyError):
    """A key is not in the table, which has no default row. The message gives the first one."""

    reason = "NO_SUCH_KEY"


class NotFoundError(Error, KeyError):
    """There is no such table, or no such version of it."""

    code = StatusCode.NOT_FOUND


class AbortedError(Error):
    """A change's `if_generation` is not met."""

    code = StatusCode.ABORTED


class FailedPreconditionError(Error):
    """`at_generation` has expired, or a put would drop a grid or keys."""

    code = StatusCode.FAILED_PRECONDITION


class ResourceExhaustedError(Error):
    """The request is past a limit, or a table does not fit."""

    code = StatusCode.RESOURCE_EXHAUSTED


class UnavailableError(Error, ConnectionError):
    """The daemon is out of reach, busy or behind."""

    code = StatusCode.UNAVAILABLE


class DeadlineExceededError(Error, TimeoutError):
    """The timeout has passed."""

    code = StatusCode.DEADLINE_EXCEEDED


class UnauthenticatedError(Error, PermissionError):
    """The daemon wants a token that it knows."""

    code = StatusCode.UNAUTHENTICATED


class PermissionDeniedError(Error, PermissionError):
    """The token may not change tables."""

    code = StatusCode.PERMISSION_DENIED


class DataLossError(Error):
    """A stored version is damaged, or data was damaged on its way here."""

    code = StatusCode.DATA_LOSS


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}
_CODES = {code.value[0]: code for code in StatusCode}


class _ClosedError(Error, ValueError):  # A closed file raises ValueError too.
    code = StatusCode.CANCELLED


class InterruptedByForkError(UnavailableError):
    """A fork has cancelled the call. Users never see it, since the call begins again at once."""


def about(name: str) -> str:
    """How a message about a table begins. A LocalTable has no name."""
    return f"table {name!r}: " if name else ""


def closed_error(what: str) -> Error:
    return _ClosedError(f"the {what} is closed")


def timeout_error() -> Error:
    return DeadlineExceededError("no reply arrived in time")


def behind_error(wanted: int, newest: int, catalog_id: str) -> Error:
    """What a daemon would have said, had the request named a minimum generation."""
    error = UnavailableError(
        f"generation {wanted} was asked for, but this daemon is at {newest} of catalog {catalog_id}"
    )
    error.reason, error._generation, error._catalog_id = "BEHIND", wanted, catalog_id
    return error


def from_message(sent: Message) -> Error:
    """The exception for a `lutd.v1.Error`."""
    code = _CODES.get(sent.code, StatusCode.UNKNOWN)
    reason = _REASONS.get(sent.reason)
    kind = NoSuchKeyError if reason == NoSuchKeyError.reason else _BY_CODE.get(code, Error)
    error = kind(sent.message)
    error.code, error.reason = code, reason
    error._generation, error._catalog_id = sent.generation, sent.catalog_id
    return error


def from_native(
    code: int, message: bytes, reason: int, generation: int, catalog_id: str, serving: bool
) -> Error:
    """The exception for an absl::Status."""
    sent = ErrorMessage(code=code, message=message.decode(errors="replace"), reason=reason)
    sent.generation, sent.catalog_id = generation, catalog_id
    error = from_message(sent)
    error._serving = serving
    return error


def from_grpc(error: RpcError) -> Error:
    pairs: Iterable[Any] = error.trailing_metadata() or ()
    trailers, sent = dict(pairs), ErrorMessage()
    with contextlib.suppress(DecodeError):  # A damaged trailer must not hide the error itself.
        sent = ErrorMessage.FromString(trailers.get("lutd-error-bin", b""))
    sent.code, sent.message = error.code().value[0], error.details() or error.code().name
    result = from_message(sent)
    result._serving = trailers.get("lutd-serving") == "true"
    return result
