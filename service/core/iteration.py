"""Going through a long sequence: in chunks, one step ahead, and with reports of progress."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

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


def map_ahead(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """Like `map`, but a thread works out the next result while the caller uses this one."""
    if not items:
        return
    result = function(items[0])
    with ThreadPoolExecutor(1) as thread:
        for item in items[1:]:
            following = thread.submit(function, item)
            yield result
            result = following.result()
    yield result
