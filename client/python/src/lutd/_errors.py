"""The daemon's status codes as exceptions."""

from grpc import RpcError, StatusCode


class Error(Exception):
    """A call failed. `code` is gRPC's name for the cause."""

    code: StatusCode = StatusCode.UNKNOWN

    def __str__(self) -> str:
        return Exception.__str__(self)  # KeyError's own would put the message in quotes.


class InvalidArgumentError(Error, ValueError):
    """The request is malformed."""

    code = StatusCode.INVALID_ARGUMENT


class OutOfRangeError(Error, IndexError):
    """An index is bad. The message gives the first one, and its position."""

    code = StatusCode.OUT_OF_RANGE


class NotFoundError(Error, KeyError):
    """There is no such table."""

    code = StatusCode.NOT_FOUND


class AbortedError(Error):
    """A change's `if_generation` is not met."""

    code = StatusCode.ABORTED


class FailedPreconditionError(Error):
    """`at_generation` has expired."""

    code = StatusCode.FAILED_PRECONDITION


class ResourceExhaustedError(Error):
    """The request is past a limit, or there is no room for a table."""

    code = StatusCode.RESOURCE_EXHAUSTED


class UnavailableError(Error, ConnectionError):
    """The daemon is out of reach, busy or behind. A lookup is worth trying again."""

    code = StatusCode.UNAVAILABLE


class DeadlineExceededError(Error, TimeoutError):
    """The timeout has passed."""

    code = StatusCode.DEADLINE_EXCEEDED


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}
_CODES = {code.value[0]: code for code in StatusCode}


def make_error(code: StatusCode, message: str) -> Error:
    error = _BY_CODE.get(code, Error)(message)
    error.code = code
    return error


def from_number(code: int, message: str) -> Error:
    return make_error(_CODES.get(code, StatusCode.UNKNOWN), message)


def from_grpc(error: RpcError) -> Error:
    return make_error(error.code(), error.details() or error.code().name)
