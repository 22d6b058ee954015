"""Finding application ids in free text, such as a reason or a note."""

import re
from bisect import bisect_right
from collections.abc import Container, Iterator

# What stands in place of an id.
ERASED_MARK = "(erased)"
HELD_MARK = "(an application)"
# An id is mentioned if it stands between two such places: A-1 is not in A-10.
STARTS = re.compile(r"(?<!\w)\S")
ENDS = re.compile(r"\S(?!\w)")
# The most words and signs in one id. A UUID has five.
MAX_PARTS = 12
# Far more likely a year, a count or a word than an id.
ORDINARY = re.compile(r"\d{1,4}|[^\W\d]{1,4}")


def phrases(text: str) -> set[str]:
    """Every part of the text that could be an id."""
    return {text[start:end] for start, end in _spans(text)}


def blanked(text: str, lower_ids: Container[str], mark: str = ERASED_MARK) -> str:
    """The text with the mark in place of each of these ids, in whatever case it was typed."""
    longest_ends = {
        start: end for start, end in _spans(text) if text[start:end].lower() in lower_ids
    }
    parts = []
    done = 0
    for start, end in longest_ends.items():
        if start >= done:
            parts += [text[done:start], mark]
        done = max(done, end)
    return "".join(parts) + text[done:]


def _spans(text: str) -> Iterator[tuple[int, int]]:
    ends = [match.end() for match in ENDS.finditer(text)]
    for match in STARTS.finditer(text):
        start = match.start()
        first = bisect_right(ends, start)
        for end in ends[first : first + MAX_PARTS]:
            if not ORDINARY.fullmatch(text, start, end):
                yield start, end
