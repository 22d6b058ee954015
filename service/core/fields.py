"""Field types that requests share."""

import os
import re
import time
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

MAX_INTEGER = 2**31 - 1
# PostgreSQL cannot store a NUL, and UTF-8 cannot hold a lone surrogate.
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
# Sets the two variant bits of a UUID in a random hex digit.
UUID_VARIANTS = dict(zip("0123456789abcdef", "89ab" * 4, strict=True))
# Unicode's white space, which is trimmed from ids. Indexes depend on it, so it must never change.
PADDING = (
    "\t\n\v\f\r \x85\xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000"
)
NAME = re.compile(r"\w[\w.-]{0,99}")


def checked_text(text: str) -> str:
    if UNSTORABLE.search(text):
        raise ValueError("holds a NUL or a lone surrogate character; remove it")
    return text


def checked_name(name: str) -> str:
    if not NAME.fullmatch(name):
        raise ValueError(
            "must be 1 to 100 letters, digits, '_', '.' or '-', starting with no '.' or '-'"
        )
    return name


def trimmed(application_id: str) -> str:
    return application_id.strip(PADDING)


def at_most(limit: int, field: str) -> Any:
    """A validator that refuses a long list before any of its entries is read."""

    def check(entries: object) -> object:
        if isinstance(entries, list) and len(entries) > limit:
            raise ValueError(f"has {len(entries):,} entries, but may have at most {limit:,}")
        return entries

    return field_validator(field, mode="before")(check)


def new_ids(count: int) -> list[str]:
    """Version 7 UUIDs. Starting with the time keeps inserts at one end of an index."""
    milliseconds = f"{time.time_ns() // 1_000_000:012x}"
    prefix = f"{milliseconds[:8]}-{milliseconds[8:]}-7"
    # One system call draws the 20 random hex digits of every id.
    random_parts = os.urandom(10 * count).hex(" ", 10).split()
    return [
        f"{prefix}{digits[:3]}-{UUID_VARIANTS[digits[3]]}{digits[4:7]}-{digits[8:]}"
        for digits in random_parts
    ]


def new_id() -> str:
    return new_ids(1)[0]


Text = Annotated[str, Field(max_length=2000), AfterValidator(checked_text)]
Name = Annotated[str, AfterValidator(checked_name)]
VersionNumber = Annotated[int, Field(ge=1, le=MAX_INTEGER, strict=True)]


class Strict(BaseModel):
    """A request in which a misspelt field is an error, not a silent default."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def left_out_if_none(description: str) -> Any:
    """An optional field that a reply omits."""
    return Field(None, description=description, exclude_if=lambda value: value is None)


# Far enough inside the calendar to be converted to UTC.
Time = Annotated[datetime, Field(gt=datetime(2, 1, 1), lt=datetime(9999, 12, 30))]
