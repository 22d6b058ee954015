"""Reporting how far a long fit has come."""

from collections.abc import Callable

# Receives the share of some work that is done.
Report = Callable[[float], object]


def part_of(report: Report, start: float, end: float) -> Report:
    return lambda share: report(start + share * (end - start))


def ignore_progress(share: float) -> None:
    pass
