"""Reporting how far a long fit has come."""

from collections.abc import Callable

# Receives the share of some work that is done.
Report = Callable[[float], object]


def part_of(report: Report, start: float, end: float) -> Report:
    return lambda share: report(start + share * (end - start))


def never_backwards(report: Report) -> Report:
    """For work of which a part may have to be done again."""
    furthest = 0.0

    def report_furthest(share: float) -> None:
        nonlocal furthest
        furthest = max(furthest, share)
        report(furthest)

    return report_furthest


def ignore_progress(share: float) -> None:
    pass
