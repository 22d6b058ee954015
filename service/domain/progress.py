"""Telling whoever waits how far long work has come."""

from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

Item = TypeVar("Item")

# Called with the stage's name, the amount done, and the total if it is known.
Progress = Callable[[str, int, int | None], None]


def no_progress(stage: str, done: int, total: int | None) -> None:
    """For work that nobody watches."""


def with_progress(
    progress: Progress, stage: str, items: Collection[Item], every: int = 1000
) -> Iterator[Item]:
    for done, item in enumerate(items):
        if done % every == 0:
            progress(stage, done, len(items))
        yield item
    progress(stage, len(items), len(items))
