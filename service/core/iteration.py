"""Going through a long sequence: in chunks, and with reports of progress."""

from collections.abc import Callable, Iterable, Iterator, Sized
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")

# Called with the stage's name, the amount done, and the total if it is known.
Progress = Callable[[str, int, int | None], None]


def no_progress(stage: str, done: int, total: int | None) -> None:
    """For work that nobody watches."""


def with_progress(
    progress: Progress, stage: str, items: Iterable[Item], every: int = 10_000
) -> Iterator[Item]:
    total = len(items) if isinstance(items, Sized) else None
    for done, item in enumerate(items):
        if done % every == 0:
            progress(stage, done, total)
        yield item


def chunks(items: Iterable[Item], size: int = 1000) -> Iterator[list[Item]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk
