"""Ties a generation to its catalog. After a restore, the same number may mean another change."""

import operator
from typing import Self

from . import _forks
from ._errors import AbortedError, FailedPreconditionError, InvalidArgumentError
from ._protos import Message


class Generation(int):
    """A generation's number, with the id of the catalog in which it was read.

    The client gives all generations as these. They keep the id when pickled or copied, but not
    through arithmetic, `int` or JSON.
    """

    catalog_id: str

    def __new__(cls, number: int, catalog_id: str) -> Self:
        self = super().__new__(cls, operator.index(number))
        self.catalog_id = catalog_id
        return self

    def __reduce__(self) -> tuple[type[Self], tuple[int, str]]:
        return type(self), (int(self), self.catalog_id)


def generation_of(reply: Message) -> Generation:
    return Generation(reply.generation, reply.catalog_id)


def to_generation(value: int | None) -> int | None:
    if value is None:
        return None
    if not 0 <= (number := operator.index(value)) < 2**64:
        raise InvalidArgumentError(f"{number} is not a generation")
    return number


def check_catalog(asked_for: int | None, catalog_id: str) -> None:
    """Raises if a generation was read in another catalog than the one that has answered."""
    if isinstance(asked_for, Generation) and asked_for.catalog_id != catalog_id:
        raise FailedPreconditionError(
            f"generation {asked_for} was read in catalog {asked_for.catalog_id}, but the daemon's "
            f"is {catalog_id}; pass int(generation) to mean that number in the daemon's"
        )


class Catalogs:
    """The catalogs that a client has met, for conditions that are plain numbers. Thread-safe."""

    def __init__(self) -> None:
        self._current = ""
        self._newest: dict[str, int] = {}  # The highest generation known of each catalog.

    def note(self, reply: Message) -> None:
        if not (catalog_id := getattr(reply, "catalog_id", "")):
            return
        generation = getattr(reply, "generation", 0) or max(
            (max(each.generation, each.end_generation) for each in getattr(reply, "versions", ())),
            default=0,
        )
        if catalog_id != self._current or generation > self._newest[catalog_id]:
            self._add(catalog_id, generation)

    def id_for(self, if_generation: int | None) -> str:
        """The `if_catalog_id` to send, which is empty if there is no telling."""
        if not (number := to_generation(if_generation)):
            return ""
        if isinstance(if_generation, Generation):
            return if_generation.catalog_id
        with _forks.LOCK:
            for catalog_id, newest in self._newest.items():
                if catalog_id != self._current and number <= newest:
                    raise AbortedError(
                        f"if_generation={number} may have been read in catalog {catalog_id}, which "
                        "has been replaced; read the table again and pass its generation as it "
                        "comes, or as lutd.Generation(number, catalog_id)"
                    )
            if self._current:
                self._add(self._current, number)  # A second try must not pass in a later catalog.
            return self._current

    def _add(self, catalog_id: str, generation: int) -> None:
        with _forks.LOCK:
            self._newest[catalog_id] = max(generation, self._newest.get(catalog_id, 0))
            self._current = catalog_id
