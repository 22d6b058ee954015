"""The options of a request, read from its schema, for the command line and the console.

An option is declared once, as a field of the schema:

    patience: int = option(5, "How many rounds may pass without progress.", ge=1, le=100)

That gives it the flag `--patience`, a field "Patience" in the form, and those names in notices.
This works for a bool, an int, a float, a text, a `Literal`, and a list of texts.
Any other type needs a syntax in `service/cli/training_flags.py`, and a widget in
`service/console/training_form.py`.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, Field
from pydantic.fields import FieldInfo

PLAIN_TYPES = (bool, int, float, str)
# A bound as large as this only guards against overflow, and is not worth showing.
LARGEST_SHOWN_BOUND = 10**6


def option(default: Any, description: str, **rules: Any) -> Any:
    """A field of a request that is left out of dumps while it has its default.

    So adding one does not change the idempotency hash of the requests that do not use it.
    `rules` are arguments of pydantic's `Field`.
    """
    rules.setdefault("exclude_if", lambda value: value == default)
    return Field(default, description=description, **rules)


@dataclass(frozen=True)
class Shown:
    """How a field appears in the front ends, where its name, type and description do not say.

    Attach it to the field's whole type: `Annotated[str | None, Shown(label="Sampling weight")]`.
    """

    # The flag, if it is not the field's name with dashes.
    flag: str = ""
    # The label in forms, if it is not the field's name with spaces.
    label: str = ""
    # The text under the form's field, if the description does not suit.
    hint: str = ""
    # The name of the HTML input, if the field's own name is taken.
    input_name: str = ""
    # The part of the form, as in a template's `controls.options("limits")`. The fields of a nested
    # schema inherit it. Without one, an option is shown under "Other options".
    section: str = ""
    # If the value, its items or its keys name features: which they may be. A training checks that,
    # and the form offers only those.
    features: Literal["all", "numbers"] | None = None
    # For a share that the form takes as a percentage: the lowest and the highest.
    percent: tuple[float, float] | None = None
    # The form's words for each choice, if they are not the values. "" stands for the default.
    choices: Mapping[str, str] | None = None
    # Without a field, "Train again" and "Revise" keep the option's earlier value.
    in_form: bool = True


NOT_IN_FORM = Shown(in_form=False)


@dataclass(frozen=True)
class Option:
    """One field of a schema, or of a schema nested in it."""

    # As the API's errors give it, such as "policy.limits.confidence".
    path: str
    # One of PLAIN_TYPES, or None for any other. For a list, it is the type of the items.
    type: type | None
    is_list: bool
    choices: tuple[Any, ...]
    # None in an optional part, such as policy.referral, which is off by default.
    default: Any
    # The field's own default, which holds once that part is given.
    field_default: Any
    description: str
    # The lowest and the highest value, if there are two that are worth showing.
    bounds: tuple[float, float] | None
    shown: Shown

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    @property
    def flag(self) -> str:
        return self.shown.flag or "--" + self.name.replace("_", "-")

    @property
    def label(self) -> str:
        return self.shown.label or self.name.replace("_", " ").capitalize()

    @property
    def input_name(self) -> str:
        return self.shown.input_name or self.name

    @property
    def help(self) -> str:
        """The description, followed by the bounds."""
        if not self.bounds:
            return self.description
        low, high = self.bounds
        return f"{self.description} From {low:,.10g} to {high:,.10g}.".lstrip()

    def value_in(self, request: BaseModel) -> Any:
        """None if the request lacks the option, or the nested schema that holds it."""
        value: Any = request
        for name in self.path.split("."):
            value = getattr(value, name, None)
        return value

    def stored_value(self, stored: Mapping[str, Any]) -> Any:
        """Its value in a request that any release stored. It is None in a part that is off."""
        holder: Any = stored
        for name in self.path.split(".")[:-1]:
            holder = holder.get(name)
            if holder is None:
                return self.default
        return holder.get(self.name, self.field_default)


def options_of(schema: type[BaseModel]) -> list[Option]:
    """The schema's fields in their order, with each nested schema replaced by its own fields."""
    return list(_options(schema, prefix="", section=""))


def nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """Turn values by path into a request's fields: {"svm.C": 1} becomes {"svm": {"C": 1}}.

    Empty values are left out, so that a default or an earlier version can fill them in.
    """
    fields: dict[str, Any] = {}
    for path, value in values.items():
        if value in (None, [], {}):
            continue
        *parents, name = path.split(".")
        holder = fields
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder[name] = value
    return fields


def _options(schema: type[BaseModel], prefix: str, section: str) -> Iterator[Option]:
    for name, field in schema.model_fields.items():
        shown = next((item for item in field.metadata if isinstance(item, Shown)), Shown())
        shown = replace(shown, section=shown.section or section)
        annotation = _unwrapped(field.annotation)
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            # An optional part, such as policy.referral, is off until one of its fields is given.
            is_optional_part = bool(prefix) and field.default is None
            for inner in _options(annotation, f"{prefix}{name}.", shown.section):
                yield replace(inner, default=None) if is_optional_part else inner
        else:
            yield _option(prefix + name, field, shown)


def _option(path: str, field: FieldInfo, shown: Shown) -> Option:
    annotation = _unwrapped(field.annotation)
    is_list = get_origin(annotation) is list
    if is_list:
        annotation = _unwrapped(get_args(annotation)[0])
    choices = get_args(annotation) if get_origin(annotation) is Literal else ()
    if choices:
        annotation = type(choices[0])
    default = None if field.is_required() else field.default
    return Option(
        path=path,
        type=annotation if annotation in PLAIN_TYPES else None,
        is_list=is_list,
        choices=choices,
        default=default,
        field_default=default,
        description=field.description or "",
        bounds=_bounds(field),
        shown=shown,
    )


def _unwrapped(annotation: Any) -> Any:
    """The type without `Annotated` and `| None`."""
    if get_origin(annotation) is Annotated:
        return _unwrapped(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        members = [member for member in get_args(annotation) if member is not NoneType]
        if len(members) == 1:
            return _unwrapped(members[0])
    return annotation


def _bounds(field: FieldInfo) -> tuple[float, float] | None:
    lows = [rule.ge for rule in field.metadata if hasattr(rule, "ge")]
    highs = [rule.le for rule in field.metadata if hasattr(rule, "le")]
    if lows and highs and highs[0] < LARGEST_SHOWN_BOUND:
        return lows[0], highs[0]
    return None
