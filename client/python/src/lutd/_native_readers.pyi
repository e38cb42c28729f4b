"""The C++ readers, from client/python/native/readers."""

from collections.abc import Callable
from typing import TypeAlias

from ._errors import Error
from ._native import Spec
from ._protos import Fields

Tensor: TypeAlias = tuple[Spec, object, int, int]  # With its data's owner, address and size.

def read(
    path: bytes,
    tensor: str | None,
    dtype: int,  # 0 for the file's own.
    axes: int,
    header: int,  # -1 to find it.
    delimiter: bytes,  # One byte, which is 0 to find it.
    decimal: bytes,  # Likewise.
    columns: list[str],
    key_column: str | None,
    make_error: Callable[[int, bytes, int, int, str, bool], Error],
    /,
) -> tuple[list[tuple[str, Tensor, Fields, Tensor | None]], list[str]]:
    """Gives the tables and the warnings.

    A table has a name, its rows, a Grid message's fields, and perhaps keys.
    """
