"""Comparing the names of columns."""

import re
import unicodedata
from collections.abc import Collection


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.lower())


def loose_name(name: str) -> str:
    """The same for Application ID, applicationId and application_id."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def matching(name: str, among: Collection[str]) -> str:
    """The one of `among` that differs from `name` in case and spacing alone, or else `name`."""
    if name in among:
        return name
    alike = [each for each in among if loose_name(each) == loose_name(name)]
    return alike[0] if len(alike) == 1 else name
