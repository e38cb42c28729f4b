"""What `client[name]` gives."""

from collections.abc import Callable
from typing import Generic

from ._calls import T
from ._readers import AnyArray


class Rows(Generic[T]):
    """Gathers by subscript, from whatever table has the name at that moment."""

    # Without this, a loop would make a call for each row, and could mix versions of the table.
    __iter__ = None

    def __init__(self, gather: Callable[[str, AnyArray], T], name: str) -> None:
        self._gather = gather
        self._name = name

    def __getitem__(self, indices: AnyArray) -> T:
        check_subscript(indices)
        return self._gather(self._name, indices)


def check_subscript(indices: object) -> None:
    # To NumPy, [1, 2] in a subscript is one element. It must not quietly give two rows here.
    if isinstance(indices, tuple | slice):
        raise TypeError("a table takes an index, or a list or an array of them, on one axis")
