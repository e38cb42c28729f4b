"""The C++ lane client and local tables, from client/python/native.

Waits release the GIL, and end at Ctrl-C.
Times are those of `time.monotonic`. Failures are raised as `lutd.Error`s.
"""

from collections.abc import Callable, Sequence
from typing import Any, NewType, TypeAlias

from ._dtypes import Array, DType
from ._errors import Error

Session = NewType("Session", object)
Request = NewType("Request", object)
Table = NewType("Table", object)
Gpu = NewType("Gpu", object)
Span: TypeAlias = tuple[int, int]  # An address, and a size in bytes.
Spec: TypeAlias = tuple[int, tuple[int, ...], int, bytes]  # dtype, shape, record size, description
Described: TypeAlias = tuple[int, tuple[int, ...], int, Span]  # dtype, shape, record size, data
Consistency: TypeAlias = tuple[int, int | None]  # min_generation, at_generation
# One of these, with options by name and a dtype by number:
#   (0, table, indices, mode)
#   (1, table, indices, offsets, weights, reduce, skip_negative, skip_absent)
#   (2, table, points, method, dtype, outside, scale_points, scale_result, *coordinates)
#   (3, table, keys, presence)
Lookup: TypeAlias = tuple[Any, ...]

def configure(
    ndarray: type,
    empty: Callable[..., Array],
    dtypes: tuple[DType | None, ...],  # By number. None for those that `make_array` converts.
    modes: dict[str, int],
    reduces: dict[str, int],
    methods: dict[str, int],
    outsides: dict[str, int],
    view: Callable[[Any], Array | Described | None],  # For other types. It must not copy.
    make_array: Callable[[Spec, bytearray, Any], Any],  # The last argument is `out`.
    make_error: Callable[[int, bytes, int, int, str, bool], Error],
    closed_error: Callable[[str], Error],
    /,
) -> None:
    """Call it once, before any other."""

def open_session(
    path: bytes, key: bytes, socket: bytes, question: bytes, answer: bytes, deadline: float, /
) -> tuple[Session, str, bytes]:
    """Also gives the catalog's id, and the GPU's UUID if the daemon has one."""

def close_session(session: Session, /) -> None:
    """Other threads' waits on it fail."""

def is_over(session: Session, /) -> bool: ...
def set_ping_times(session: Session, quiet_ms: int, answer_ms: int, /) -> None:
    """For tests."""

def set_tuning(*members: int) -> None:
    """For tests. Sets the first members of client/lane/tuning.h, and the rest to their defaults."""

def allocate(session: Session, size: int, on_device: bool, end: float, /) -> tuple[object, int]:
    """Gives an object that keeps the buffer, and its address."""

def is_in_buffer(span: Span, /) -> bool: ...
def check_input(span: Span, /) -> None:
    """Raises if a lookup that was given up may have overwritten it."""

def has_late_write(span: Span, waiting_since: float, /) -> bool:
    """Whether such a lookup may yet write there. Raises if its daemon is frozen."""

def look_up(
    session: Session,
    lookups: list[Lookup],  # With the user's own arrays.
    out: Any,  # Only for a single lookup.
    consistency: Consistency,
    deadline: float,
    await_kernels: Callable[[], None],  # Called before sending, if an array is on the GPU.
    /,
) -> tuple[int, tuple[Array, ...]] | None:
    """A whole call. Gives the generation and the arrays, or None if it needs the steps below."""

def look_up_in_pieces(
    session: Session,
    lookups: list[Lookup],  # As for `prepare`.
    consistency: Consistency,
    deadline: float,
    /,
) -> tuple[int, tuple[Array, ...]] | None:
    """The same for a large batch that Python has converted."""

# The steps of a request. The first three give None if gRPC should take it after all.

def prepare(
    session: Session,
    lookups: list[Lookup],  # With a `Described` for each tensor.
    consistency: Consistency,
    first_position: int,
    output: Span,  # At address 0, it only says how large the results will be.
    may_block: bool,
    deadline: float,  # For all of the steps.
    /,
) -> Request | None:
    """Copies the inputs to a lane. Raises BlockingIOError if it would have to open one."""

def send(request: Request, by_socket: bool, /) -> int | None:
    """Gives the lane's socket. With `by_socket`, that becomes readable when the reply is there."""

def finish(request: Request, /) -> tuple[int, list[tuple[Spec, Span]]] | None:
    """Waits for the generation and the results, which hold until `end`."""

def check_peer(request: Request, waiting_since: float, /) -> None:
    """To be called at intervals by whoever waits on the socket."""

def end(request: Request, /) -> None:
    """Frees the lane. If the reply is still to come, gives it up without waiting."""

# Local tables.

# name, is_log, is_range, its positions as doubles, and a shaper's domain and values
Axis: TypeAlias = tuple[str, bool, bool, bytes, tuple[float, float, bytes] | None]
Grid: TypeAlias = tuple[list[Axis], bool, int, bool]  # axes, per_channel, outside, color
Schema: TypeAlias = tuple[int, bool, int]  # key_dtype or 0, has_default, quantization

# For each lookup: its table, what to call with its result's dtype and shape for the memory,
# padding_idx, include_last_offset and refuse_negative.
Context: TypeAlias = tuple[Table, Callable[[int, tuple[int, ...]], Span], int | None, bool, bool]

def make_table(
    name: str,
    like: Described,
    grid: Grid,
    schema: Schema,
    gpu: Gpu | None,
    last: Table | None,
    keep_rows: bool,
    /,
) -> Table:
    """`last` is its previous version. The rows are zeros, or a copy of that one's."""

def write_table(table: Table, offset: int, data: bytes | Array, /) -> None: ...
def seal_table(name: str, table: Table, /) -> None: ...
def read_table(table: Table, data: Array, /) -> None: ...
def copy_table(table: Table, /) -> Table: ...
def is_alike(one: Table, other: Table, /) -> bool: ...
def overwrite_table(to: Table, source: Table, stream: int, /) -> None: ...
def look_up_locally(
    lookups: list[Lookup],  # With a `Described` for each tensor. Errors name their tables.
    contexts: Sequence[Context],
    stream: int,
    asserts: bool,
    /,
) -> None: ...
def look_up_plainly(
    table: Table,  # On a GPU.
    lookups: list[Lookup],  # Just one.
    out: int,  # An address.
    stream: int,
    asserts: bool,
    refuse_negative: bool,
    /,
) -> bool:
    """False, and nothing is done, if the stream is being captured or the request is refused."""

def open_gpu(library: bytes, ordinal: int, /) -> Gpu: ...
def is_capturing(gpu: Gpu | None, stream: int, /) -> bool: ...
def is_idle(gpu: Gpu | None, stream: int, /) -> bool: ...
def order_streams(gpu: Gpu | None, earlier: int, later: int, /) -> None: ...
