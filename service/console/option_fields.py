"""Form fields made from a request's schema. `controls.options` in the templates draws them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

from pydantic import BaseModel

from service.console.forms import Form, as_typed
from service.core.options import Option, options_of

YES_OR_NO = {"true": "Yes", "false": "No"}


@dataclass(frozen=True)
class OptionField:
    """The field of an option that has a plain type."""

    option: Option
    # The type of each feature that the field may offer.
    feature_types: Mapping[str, str | None]

    @property
    def name(self) -> str:
        return self.option.input_name

    @property
    def label(self) -> str:
        return f"{self.option.label}, %" if self.option.shown.percent else self.option.label

    @property
    def hint(self) -> str:
        hint = self.option.shown.hint or self.option.help
        if self.option.is_list:
            hint += " One a line"
        return hint.removesuffix(".")

    @property
    def is_ticked(self) -> bool:
        """Whether it is a column of checkboxes in the table of features."""
        shown = self.option.shown
        return bool(self.option.is_list and shown.features and shown.section == "features")

    @property
    def choices(self) -> dict[str, str] | None:
        """For a drop-down list, the words for each value. None for any other field."""
        option = self.option
        if option.is_list:
            return None
        if option.shown.features:
            return {quote(name): name for name in self._offered_features()}
        if option.shown.choices:
            return {value: words for value, words in option.shown.choices.items() if value}
        if option.type is bool:
            return YES_OR_NO
        return {str(value): str(value) for value in option.choices} or None

    @property
    def blank(self) -> str | None:
        """The words for choosing nothing in a drop-down list, if it has its own."""
        if self.option.shown.features:
            return "None"
        return (self.option.shown.choices or {}).get("")

    def read(self, form: Form) -> Any:
        """The option's value, or None if the field is empty. The schema validates it."""
        option = self.option
        # Features are sent quoted, since a browser would change a line break in a name.
        if self.is_ticked:
            return [unquote(name) for name in form.all(self.name)]
        if option.is_list:
            return form.lines(self.name)
        text = form.text(self.name)
        if not text:
            return None
        if option.shown.features:
            return unquote(text)
        if option.type is bool:
            return {"true": True, "false": False}.get(text, text)
        return text if option.type is str else self._read_number(form)

    def texts(self, value: Any) -> list[str]:
        """What a browser sends for this value. It is the reverse of `read`."""
        option = self.option
        if value is None:
            return []
        if self.is_ticked:
            return [quote(name) for name in value]
        if option.is_list:
            return ["\n".join(map(str, value))]
        if option.shown.features:
            return [quote(value)]
        if option.type is bool:
            return ["true" if value else "false"]
        if option.type is float:
            return [as_typed(100 * value if option.shown.percent else value)]
        return [str(value)]

    def _read_number(self, form: Form) -> float | None:
        if self.option.shown.percent:
            return form.share(self.name, *self.option.shown.percent)
        return form.number(self.name)

    def _offered_features(self) -> list[str]:
        if self.option.shown.features == "numbers":
            return [name for name, kind in self.feature_types.items() if kind == "number"]
        return list(self.feature_types)


class OptionFields:
    """A schema's fields in a form. Options of other than a plain type are left to the caller."""

    def __init__(
        self, schema: type[BaseModel], feature_types: Mapping[str, str | None] | None = None
    ) -> None:
        self._options = options_of(schema)
        self._fields = [
            OptionField(option, feature_types or {})
            for option in self._options
            if option.type and option.shown.in_form
        ]

    @property
    def ticks(self) -> list[OptionField]:
        """The columns of checkboxes in the table of features."""
        return [field for field in self._fields if field.is_ticked]

    def section(self, name: str) -> list[OptionField]:
        return [
            field
            for field in self._fields
            if field.option.shown.section == name and not field.is_ticked
        ]

    def is_changed(self, section: str, form: Form) -> bool:
        """Whether a field of the section holds anything but its default."""
        return any(
            form.text(field.name) not in ("", *field.texts(field.option.default))
            for field in self.section(section)
        )

    def read(self, form: Form) -> dict[str, Any]:
        """The values in the form, by path."""
        return {field.option.path: field.read(form) for field in self._fields}

    def filled(self, request: BaseModel) -> list[tuple[str, str]]:
        """The names and texts of the inputs that would give this request."""
        return [
            (field.name, text)
            for field in self._fields
            for text in field.texts(field.option.value_in(request))
        ]

    def kept_from(self, earlier: BaseModel) -> dict[str, Any]:
        """The earlier values of the options that have no field, by path."""
        return {
            option.path: option.value_in(earlier)
            for option in self._options
            if not option.shown.in_form
        }
