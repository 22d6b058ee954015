"""What a form was sent with."""

from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import quote, unquote

from service.domain.errors import Fault, invalid
from service.domain.values import as_number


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

    def number(self, name: str) -> float | None:
        try:
            return as_number(self.text(name))
        except ValueError as error:
            raise invalid([Fault(None, name, f"{error}; write it like 1234.5")]) from None

    def share(self, name: str, least: float, most: float) -> float | None:
        """Read a percentage from `least` to `most`, and give it as a share."""
        percent = self.number(name)
        if percent is not None and not least <= percent <= most:
            message = f"must be a percentage from {least:g} to {most:g}, not {percent:g}"
            raise invalid([Fault(None, name, message)])
        return percent and round(percent / 100, 12)

    def file(self, name: str) -> bytes | None:
        files = (each for each in self._sent.get(name, []) if not isinstance(each, str))
        return next((each.file.read() for each in files if each.filename), None)


def given(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Those that were filled in."""
    return {name: value for name, value in fields.items() if value not in (None, "", [], {})}
