"""The daemon's status codes as exceptions."""

from collections.abc import Iterable

from grpc import RpcError, StatusCode


class Error(Exception):
    """A call failed. `code` is gRPC's name for the cause."""

    code: StatusCode = StatusCode.UNKNOWN
    _serving = False  # The daemon said that it goes on serving.

    def __str__(self) -> str:
        return Exception.__str__(self)  # KeyError's own would put the message in quotes.


class InvalidArgumentError(Error, ValueError):
    """The request is malformed."""

    code = StatusCode.INVALID_ARGUMENT


class OutOfRangeError(Error, IndexError):
    """An index is bad. The message gives the first one, and its position."""

    code = StatusCode.OUT_OF_RANGE


class NotFoundError(Error, KeyError):
    """There is no such table, or no such version of it."""

    code = StatusCode.NOT_FOUND


class AbortedError(Error):
    """A change's `if_generation` is not met."""

    code = StatusCode.ABORTED


class FailedPreconditionError(Error):
    """`at_generation` has expired."""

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


def make_error(code: StatusCode, message: str) -> Error:
    error = _BY_CODE.get(code, Error)(message)
    error.code = code
    return error


class _ClosedError(Error, ValueError):  # A closed file raises ValueError too.
    code = StatusCode.CANCELLED


def closed_error(what: str) -> Error:
    return _ClosedError(f"the {what} is closed")


def timeout_error() -> Error:
    return DeadlineExceededError("no reply arrived in time")


def from_number(code: int, message: str) -> Error:
    return make_error(_CODES.get(code, StatusCode.UNKNOWN), message)


def from_grpc(error: RpcError) -> Error:
    result = make_error(error.code(), error.details() or error.code().name)
    trailers: Iterable[object] = error.trailing_metadata() or ()
    result._serving = ("lutd-serving", "true") in trailers
    return result
