"""What a form was sent with."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, unquote

from service.core.errors import Fault, invalid
from service.core.values import as_number

# The fields that belong to the session, and not to what was asked.
CSRF = "csrf"
SIGN_IN_KEY = "key"
VISIT = "visit"
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([, ]\d{3})+(\.\d+)?", re.ASCII)
HOW_TO_WRITE_A_NUMBER = "write it like 1234.5"


class Form:
    def __init__(self, sent: Iterable[tuple[str, Any]] = ()) -> None:
        self._sent: dict[str, list[Any]] = {}
        for name, value in sent:
            self._sent.setdefault(name, []).append(value)

    def __bool__(self) -> bool:
        return bool(self._sent)

    def all(self, name: str) -> list[str]:
        return [value for value in self._sent.get(name, []) if isinstance(value, str)]

    def text(self, name: str, default: str = "") -> str:
        return next(iter(self.all(name)), default).strip()

    def lines(self, name: str) -> list[str]:
        return [line.strip() for line in self.text(name).splitlines() if line.strip()]

    @staticmethod
    def key(prefix: str, name: str) -> str:
        """A field's name for `by_name`. It is quoted, since a browser would change a line break."""
        return prefix + quote(name)

    def by_name(self, prefix: str) -> dict[str, str]:
        """The filled fields whose names are this prefix and a quoted name."""
        fields = (name for name in self._sent if name.startswith(prefix) and self.text(name))
        return {unquote(name.removeprefix(prefix)): self.text(name) for name in fields}

    def typed(self) -> list[tuple[str, str]]:
        """All that must be kept in order to send the form again, apart from a file."""
        names = (name for name in self._sent if name not in (CSRF, SIGN_IN_KEY, VISIT))
        return [(name, value) for name in names for value in self.all(name)]

    def digest(self) -> str:
        """A hash of the fields and the files."""
        digest = hashlib.sha256(json.dumps(self.typed()).encode())
        for name in self._sent:
            for upload in self._uploads(name):
                upload.file.seek(0)
                digest.update(hashlib.file_digest(upload.file, "sha256").digest())
                upload.file.seek(0)
        return digest.hexdigest()

    def number(self, name: str, unit: str = "") -> float | None:
        try:
            return _number_or_none(self.text(name).removesuffix(unit).strip())
        except ValueError as error:
            raise invalid([Fault(None, name, str(error))]) from None

    def share(self, name: str, lowest: float, highest: float) -> float | None:
        """Read a percentage from `lowest` to `highest`, and give it as a share."""
        percent = self.number(name, "%")
        if percent is not None and not lowest <= percent <= highest:
            message = f"must be a percentage from {lowest:g} to {highest:g}, not {percent:g}"
            raise invalid([Fault(None, name, message)])
        return percent and round(percent / 100, 12)

    def file(self, name: str) -> bytes | None:
        chosen = [upload for upload in self._uploads(name) if upload.filename]
        return chosen[0].file.read() if chosen else None

    def required_file(self, name: str) -> bytes:
        data = self.file(name)
        if data is None:
            raise invalid([Fault(None, name, "is required; choose one")])
        return data

    def _uploads(self, name: str) -> list[Any]:
        return [value for value in self._sent.get(name, []) if not isinstance(value, str)]


def as_typed(number: float) -> str:
    """The number as a field's text, without the rounding error of a share times 100."""
    return f"{number:.15g}"


def typed_number(text: str) -> float:
    """Raises ValueError unless the text is a number."""
    number = _number_or_none(text)
    if number is None:
        raise ValueError(f"{text!r} is not a number; {HOW_TO_WRITE_A_NUMBER}")
    return float(number)


def _number_or_none(text: str) -> float | None:
    try:
        return as_number(ungrouped(text))
    except ValueError as error:
        raise ValueError(f"{error}; {HOW_TO_WRITE_A_NUMBER}") from None


def ungrouped(text: str) -> str:
    """48,000 becomes 48000. Any other text stays as it is."""
    return re.sub("[, ]", "", text) if GROUPED.fullmatch(text) else text


def given(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that were filled in."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}
