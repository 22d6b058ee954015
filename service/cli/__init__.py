"""The cssvm command line. It works on the database directly.

Imports take most of a small command's time, so only the module of the command that runs is loaded.
"""

import gc
import io
import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from cssvm import __version__
from service.cli.commands import COMMANDS, Command, Group


class SectionedCommand(TyperCommand):
    """Plain help, with the flags under their headings. Rich's tables would cut long flags off."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
            heading = getattr(parameter, "rich_help_panel", None) or usual
            if line := parameter.get_help_record(ctx):
                sections[heading].append(line)
        for heading, lines in sections.items():
            with formatter.section(heading):
                formatter.write_dl(lines)


def _lazy_group(entries: Mapping[str, Command | Group]) -> type[TyperGroup]:
    class LazyGroup(TyperGroup):
        """It lists placeholders, and makes the real command once that is called."""

        def __init__(self, **settings: Any) -> None:
            super().__init__(**settings)
            for name, entry in entries.items():
                self.add_command(TyperGroup(name=name, short_help=entry.help))

        def resolve_command(self, ctx: Any, args: list[str]) -> tuple[Any, Any, list[str]]:
            name, _, arguments = super().resolve_command(ctx, args)
            assert name
            return name, _real_command(name, entries[name]), arguments

    return LazyGroup


def _real_command(name: str, entry: Command | Group) -> Any:
    parent = typer.Typer(rich_markup_mode=None)
    if isinstance(entry, Group):
        group = typer.Typer(cls=_lazy_group(entry.commands), no_args_is_help=True)
        parent.add_typer(group, name=name, help=entry.help)
    else:
        parent.command(name, cls=SectionedCommand, help=entry.help)(_load(entry))
    return typer.main.get_group(parent).commands[name]


def _load(command: Command) -> Callable[..., None]:
    """Import a command, and tune the garbage collector for running it."""
    module_name, function_name = command.function.split(".")
    gc.disable()  # collecting during the imports finds nothing, and adds a fifth to their time
    module = import_module(f"service.cli.{module_name}")
    gc.freeze()
    gc.enable()
    gc.set_threshold(100_000)  # reading a file makes many lists, and no cycles
    return getattr(module, function_name)


app = typer.Typer(
    cls=_lazy_group(COMMANDS),
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"cssvm {__version__}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show it and exit.")
    ] = False,
) -> None:
    """Credit decisions from support vector machines that weigh every applicant by money."""


def run() -> None:
    """Run the command, turning the errors that users can mend into plain messages."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # As on standard error: a letter that the locale lacks is shown by its code.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="cssvm")
    except Exception as error:
        from service.cli.wording import error_message  # only here, since it is slow to load

        if message := error_message(error):
            sys.exit(f"Error: {message}")
        raise
