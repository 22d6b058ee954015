"""A long list that takes little memory."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, TypeVar

CHUNK = 1000

Item = TypeVar("Item")


def chunks(items: Iterable[Item]) -> Iterator[list[Item]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, CHUNK)):
        yield chunk


class Packed(Sequence[Item]):
    """Held as pickled chunks, at about a sixth of the size of the objects.

    The pickles never leave memory. Reading gives copies, and is quick only in runs.
    """

    def __init__(self, items: Iterable[Item] = ()) -> None:
        self._full: list[bytes] = []
        self._rest: list[Item] = []
        self.extend(items)

    def extend(self, items: Iterable[Item]) -> None:
        items, self._rest = chain(self._rest, items), []
        for chunk in chunks(items):
            if len(chunk) == CHUNK:
                self._full.append(pickle.dumps(chunk))
            else:
                self._rest = chunk

    def __len__(self) -> int:
        return CHUNK * len(self._full) + len(self._rest)

    def __iter__(self) -> Iterator[Item]:
        return self._from_chunk(0)

    def __getitem__(self, index: Any) -> Any:
        wanted = range(len(self))[index]
        if isinstance(wanted, int):
            return self[wanted : wanted + 1][0]
        first, skipped = divmod(wanted.start, CHUNK)
        stepped = islice(self._from_chunk(first), skipped, None, wanted.step)
        return list(islice(stepped, len(wanted)))

    def _from_chunk(self, first: int) -> Iterator[Item]:
        return chain(chain.from_iterable(map(pickle.loads, self._full[first:])), self._rest)
