"""Finding application ids in free text, such as a reason or a note.

An id may be spelt like a word or a number. The less a text has to do with the person, the more
clearly the id must be one: see `is_clear_id` and `is_unmistakable_id`.
"""

import re
from bisect import bisect_right
from collections.abc import Container, Iterator

# What stands in place of an id.
ERASED_MARK = "(erased)"
HELD_MARK = "(an application)"
# A mention starts and ends outside words and numbers: A-1 is not in A-10, nor 125 in 125.50.
STARTS = re.compile(r"(?<![^\W_])(?!(?<=\d[.,])\d)\S")
ENDS = re.compile(r"\S(?![^\W_])(?!(?<=\d)[.,]\d)")
# The most words and signs in one id. A UUID has five.
MAX_PARTS = 12
# Far more likely a year, a count or a word than an id.
TOO_SHORT = re.compile(r"\d{1,4}|[^\W\d]{1,4}")
AMOUNT_OR_DATE = re.compile(r"\d+00|\d{4}-\d\d(-\d\d)?")
MIN_UNMISTAKABLE = 5


def is_clear_id(key: str) -> bool:
    """False for one that a text about something else may well hold: casino, 25000, 2026-03."""
    is_word = key.isalpha() and not key.isupper()
    return not is_word and not AMOUNT_OR_DATE.fullmatch(key)


def is_unmistakable_id(key: str) -> bool:
    """Clear enough to refuse a text for."""
    has_both = any(map(str.isdigit, key)) and any(map(str.isalpha, key))
    return has_both and len(key) >= MIN_UNMISTAKABLE


def phrases(text: str) -> set[str]:
    """Every part of the text that could be an id."""
    return {text[start:end] for start, end in _spans(text)}


def blanked(
    text: str, lower_ids: Container[str], mark: str = ERASED_MARK, kept: Container[str] = ()
) -> str:
    """The text with the mark in place of each of these ids, in whatever case it was typed.

    Other people's ids that are `kept` stay whole, as A-1-B does when A-1 goes.
    """
    # Of the mentions that share a start, the longest comes last, and so stays.
    longest_ends = {
        start: end
        for start, end in _spans(text)
        if text[start:end] in kept or text[start:end].lower() in lower_ids
    }
    parts = []
    done = 0
    for start, end in longest_ends.items():
        if start < done:
            continue
        mention = text[start:end]
        parts.append(text[done:start])
        parts.append(mention if mention in kept else mark)
        done = end
    return "".join(parts) + text[done:]


def _spans(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each part that could be an id, in order of start and then of end."""
    ends = [match.end() for match in ENDS.finditer(text)]
    for match in STARTS.finditer(text):
        start = match.start()
        first = bisect_right(ends, start)
        for end in ends[first : first + MAX_PARTS]:
            if not TOO_SHORT.fullmatch(text, start, end):
                yield start, end
