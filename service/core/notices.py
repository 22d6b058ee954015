"""Warnings and errors as data, and putting them into a front end's words.

`messages` has the template of each code. No other code reads a notice's text.
"""

import json
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from string import Formatter
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, model_validator

from service.core.formatting import format_money, format_number, quote
from service.core.messages import MESSAGES

# The code of a warning that an earlier release stored as bare text.
OTHER = "other"
RULE_PATH = re.compile(r"policy\.rules\.(\d+)\.?(\w*)")
SUBJECT_FIELD = re.compile(r"\{subject\b[^}]*\}")
RULE_PARTS = {"when": "condition", "then": "action", "if_unknown": "choice for unknown values"}


@dataclass(frozen=True)
class Notice:
    """A warning, a blocker or an error. Programs read the `code`, and people the `text`."""

    code: str
    # The feature, rule or option that it is about, if there is one.
    subject: str | None
    # In the API's words.
    text: str
    parameters: dict[str, Any] = field(default_factory=dict, hash=False)

    def __str__(self) -> str:
        return self.text

    @property
    def key(self) -> str:
        variant = self.parameters.get("variant")
        return f"{self.code}.{variant}" if variant else self.code

    @property
    def template(self) -> str | None:
        """None if it has only its text."""
        return MESSAGES.get(self.key)

    def about(self, subject: str) -> "Notice":
        return _worded(self.code, subject, self.parameters)

    def with_parameters(self, parameters: dict[str, Any]) -> "Notice":
        return _worded(self.code, self.subject, parameters)

    def to_stored(self) -> dict[str, Any]:
        return asdict(self)


def notice(key: str, subject: str | None = None, /, **parameters: Any) -> Notice:
    """`key` names a template in `MESSAGES`: a code, or a code and a variant as in `leak.cost`."""
    code, _, variant = key.partition(".")
    plain = {name: _as_json(value) for name, value in parameters.items()}
    if variant:
        plain["variant"] = variant
    return _worded(code, subject, plain)


def as_notice(problem: Notice | str, code: str = OTHER) -> Notice:
    """Bare text gets this code, and reads the same in every front end."""
    return problem if isinstance(problem, Notice) else Notice(code, None, problem)


def notice_from_stored(stored: Mapping[str, Any] | str) -> Notice:
    """An earlier release stored only the text."""
    return as_notice(stored) if isinstance(stored, str) else Notice(**stored)


def as_warnings(notices: Iterable[Notice]) -> dict[str, list[Any]]:
    """The two keys under which a record or a reply has its warnings."""
    stored = [warning.to_stored() for warning in notices]
    return {"warnings": [warning["text"] for warning in stored], "notices": stored}


def _worded(code: str, subject: str | None, parameters: dict[str, Any]) -> Notice:
    text = API_WORDING.text(Notice(code, subject, "", parameters))
    assert text, f"there is no template for {code}"
    return Notice(code, subject, text, parameters)


def _from_either_form(shown: Notice | Mapping[str, Any]) -> Notice:
    return shown if isinstance(shown, Notice) else Notice(**shown)


def _subject_field(found: Notice) -> str:
    """How its template writes the subject, such as {subject:feature}. Empty if it does not."""
    written = SUBJECT_FIELD.search(found.template or "")
    return written[0] if written else ""


def _as_json(value: Any) -> Any:
    if isinstance(value, Notice):
        return value.to_stored()
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    is_numpy = hasattr(value, "item")
    return value.item() if is_numpy else value


def _quoted_unless_erased(value: Any) -> str:
    return "(erased)" if value is None else quote(value)


# The formats that are the same in every front end.
VALUE_FORMATS: dict[str, Callable[[Any], str]] = {
    "quoted": _quoted_unless_erased,
    "money": format_money,
    "number": format_number,
}


class Wording(Formatter):
    """A front end's words. A template may hold, beside what `str.format` knows:

    {@id_column}        this front end's name for that option or route
    {name:option}       the same, for the option that a parameter names
    {subject:feature}   a feature, by its label if it has one
    {cause:notice}      another notice
    {value:quoted}, {amount:money}, {value:number}

    A list is formatted item by item, with commas between them.
    """

    def __init__(
        self, names: Mapping[str, str] | None = None, labels: Mapping[str, str] | None = None
    ) -> None:
        """`names` are by the API's name, or by its last part. `labels` are a version's."""
        self._names = names or {}
        self._labels = labels or {}

    def text(self, shown: Notice | Mapping[str, Any]) -> str:
        """Of a notice, or of its stored form."""
        found = _from_either_form(shown)
        if found.template is None:
            return found.text
        return self.vformat(found.template, (), {"subject": found.subject, **found.parameters})

    def grouped_texts(self, notices: Iterable[Notice | Mapping[str, Any]]) -> list[str]:
        """For a person to read: notices that differ only in their subject share one text."""
        groups: dict[object, list[Notice]] = {}
        for place, found in enumerate(map(_from_either_form, notices)):
            content = (found.code, json.dumps(found.parameters, sort_keys=True))
            groups.setdefault(content if _subject_field(found) else place, []).append(found)
        return [self._text_of_group(group) for group in groups.values()]

    def _text_of_group(self, group: list[Notice]) -> str:
        first = group[0]
        subject_field = _subject_field(first)
        subjects = dict.fromkeys(found.subject for found in group)
        others = [self.format(subject_field, subject=subject) for subject in list(subjects)[1:]]
        if not others:
            return self.text(first)
        return f"{self.text(first)} The same goes for {', '.join(others)}."

    def fault(self, row: int | None, name: str | None, problem: Notice | Mapping[str, Any]) -> str:
        """The problem after its place, as in "row 3, age: is required"."""
        place = [f"row {row}"] if row else []
        if name:
            # In a row, the field is one of the user's columns.
            field_name = name if row else self.option(name)
            place.append(self._labels.get(name) or field_name)
        text = self.text(problem)
        return f"{', '.join(place)}: {text}" if place else text

    def option(self, path: str) -> str:
        """This front end's name for a field of the API, such as policy.limits.confidence."""
        if not self._names:
            return path
        if rule := RULE_PATH.fullmatch(path):
            part = RULE_PARTS.get(rule[2], rule[2] or "row")
            return f"the {part} of rule {int(rule[1]) + 1}"
        if path in self._names:
            return self._names[path]
        # What follows an option's path is the user's own, such as a feature's name.
        steps = path.split(".")
        for length in range(len(steps) - 1, 0, -1):
            if name := self._names.get(".".join(steps[:length])):
                return f"{name}, {'.'.join(steps[length:])}"
        if steps[0] in ("policy", "svm"):
            return self._names.get(steps[-1], path)
        return path

    def get_field(self, field_name: str, args: Any, kwargs: Any) -> tuple[Any, str]:
        if field_name.startswith("@"):
            return self.option(field_name[1:]), field_name
        return super().get_field(field_name, args, kwargs)

    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, list):
            return ", ".join(self.format_field(item, format_spec) for item in value)
        if format_spec in VALUE_FORMATS:
            return VALUE_FORMATS[format_spec](value)
        match format_spec:
            case "feature":
                label = self._labels.get(value)
                return f"\u201c{label}\u201d" if label else repr(value)
            case "option":
                return self.option(value)
            case "notice":
                return self.text(value)
            case "fault":
                return self.fault(value["row"], value["field"], value["problem"])
        return super().format_field(value, format_spec)


API_WORDING = Wording()

Notices = Annotated[
    list[Notice],
    Field(exclude_if=operator.not_, description="One for each warning. Left out if there is none."),
]


class Warned(BaseModel):
    """A reply with the fields `warnings` and `notices`. `as_warnings` gives both."""

    @model_validator(mode="before")
    @classmethod
    def _notices_of_an_earlier_release(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("warnings") and "notices" not in given:
            return given | {"notices": [as_notice(text) for text in given["warnings"]]}
        return given

    def with_notices(self, notices: list[Notice]) -> Self:
        texts = [warning.text for warning in notices]
        return self.model_copy(update={"warnings": texts, "notices": notices})
