"""Flags made from a request's schema, and the request's fields from those flags."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import typer
from pydantic import BaseModel

from service.core.options import Option, nested, options_of

Command = TypeVar("Command", bound=Callable[..., None])

POLICY_PANEL = "Policy (shares are from 0 to 1)"
# The headings in --help, by an option's section. Any other is under "Options".
PANELS = {
    "cost_formula": "Formulas, for applications without costs",
    "svm": "The SVM",
    "policy": POLICY_PANEL,
    "adjust": POLICY_PANEL,
    "recalibrate": "Recalibration (give one)",
    "columns": "Columns",
    "outcomes": "Columns",
    "types": "Columns",
    "format": "The file's format, where it cannot be detected",
}


class Syntax(NamedTuple):
    """How to type an option that has no plain type. Its flag takes a text, and may be repeated."""

    help: str
    parse: Callable[[list[str]], Any]


class Flags:
    """One flag for each option of a schema."""

    def __init__(
        self,
        schema: type[BaseModel],
        syntaxes: Mapping[str, Syntax] | None = None,
        leave_out: Collection[str] = (),
    ) -> None:
        """`syntaxes` and `leave_out` name options by their paths."""
        self._syntaxes = syntaxes or {}
        self._options = [option for option in options_of(schema) if option.path not in leave_out]
        for option in self._options:
            if not option.type and option.path not in self._syntaxes:
                raise TypeError(f"{option.path} has no plain type, so give it a Syntax.")

    def add_to(self, command: Command) -> Command:
        """Decorate a command that takes `**flags`, and gets its fields from `read`."""
        return add_parameters(command, map(self._parameter, self._options))

    def read(self, invocation: typer.Context) -> dict[str, Any]:
        """The request's fields. Only the flags that were typed count, and not their defaults."""
        values = {}
        for option in self._options:
            name = _parameter_name(option)
            source = invocation.get_parameter_source(name)
            if not source or source.name != "COMMANDLINE":
                continue
            value = invocation.params[name]
            if option.path in self._syntaxes:
                value = self._syntaxes[option.path].parse(value)
            elif option.is_list:
                value = list(value)
            values[option.path] = value
        return nested(values)

    def _parameter(self, option: Option) -> inspect.Parameter:
        syntax = self._syntaxes.get(option.path)
        text = syntax.help if syntax else option.help
        if syntax or option.is_list:
            text += " Repeatable."
        names = option.flag
        if option.type is bool:
            names += "/--no-" + option.flag.removeprefix("--")
        flag = typer.Option(names, help=text, rich_help_panel=PANELS.get(option.shown.section))
        value_type = list[str] if syntax else _value_type(option)
        return keyword(_parameter_name(option), value_type, flag, _shown_default(option))


def keyword(name: str, value_type: Any, flag: Any, default: Any = None) -> inspect.Parameter:
    """The parameter `name: Annotated[value_type | None, flag] = default`."""
    annotation = Annotated[value_type | None, flag]
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=default, annotation=annotation)


def add_parameters(command: Command, parameters: Iterable[inspect.Parameter]) -> Command:
    """Put these in the place of the command's `**flags`. Typer makes flags from a signature."""
    signature = inspect.signature(command)
    own = [
        parameter
        for parameter in signature.parameters.values()
        if parameter.kind is not parameter.VAR_KEYWORD
    ]
    command.__signature__ = signature.replace(parameters=[*own, *parameters])  # type: ignore[attr-defined]
    return command


def _parameter_name(option: Option) -> str:
    return option.path.replace(".", "_").lower()


def _value_type(option: Option) -> Any:
    """Typer converts the text to this. The schema does all other checks."""
    value_type: Any = option.type
    if option.is_list:
        return list[value_type]
    if option.choices and option.type is str:
        return Literal[option.choices]
    return value_type


def _shown_default(option: Option) -> Any:
    """The default for --help. `read` ignores it."""
    if option.is_list or option.default is False:
        return None
    return option.default
