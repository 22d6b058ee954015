"""What the commands share."""

import io
import sys
from collections.abc import Iterable
from contextlib import closing
from typing import Annotated, TextIO

import typer
from sqlalchemy import inspect

from service.core.callers import BY_TOKEN, COMMAND_LINE, Caller, Scope
from service.core.errors import Forbidden, InvalidInput, Unauthenticated
from service.core.fields import MAX_INTEGER, checked_name
from service.core.notices import Notice, Wording
from service.identity.keys import identify, is_closed
from service.platform.context import Context
from service.platform.db.engine import Database
from service.platform.db.tables import api_keys
from service.platform.migrate import open_database
from service.platform.webhooks.outbox import begin_events
from service.settings import Settings


def connect() -> Database:
    settings = Settings()
    database = open_database(settings.database_url, settings.database_seconds)
    if settings.webhook_url:  # what this command does is then sent, even if no server has run yet
        begin_events(database)
    return database


def connect_without_migrating() -> Database:
    settings = Settings()
    return Database(settings.database_url, settings.database_seconds)


def connect_existing() -> Database:
    """For commands that would seem to succeed in a new, empty database."""
    with closing(connect_without_migrating()) as database:
        database.check_exists()
        if is_new(database):
            raise InvalidInput(
                f"The database at {address_of(database)} is empty; check CSSVM_DATABASE_URL."
            )
    return connect()


def is_new(database: Database) -> bool:
    """Whether `connect` would set it up. Asking creates nothing."""
    if database.is_sqlite and not database.file.exists():
        return True
    with database.read() as connection:
        return not inspect(connection).has_table(api_keys.name)


def address_of(database: Database) -> str:
    """For messages. A password may also be among the URL's options, so most are left out."""
    url = database.url
    if database.is_sqlite:
        return str(database.file)
    place = {name: url.query[name] for name in ("host", "port", "dbname") if name in url.query}
    return url.set(query=place).render_as_string(hide_password=True)


def as_command_line(database: Database) -> Context:
    """The context of a command that takes no notice of CSSVM_KEY."""
    return Context(database, COMMAND_LINE, Settings())


def as_key_holder(database: Database, *scopes: Scope) -> Context:
    """The context of the holder of CSSVM_KEY, who needs one of the `scopes`, if it is set."""
    settings = Settings()
    key = settings.key
    if not key:
        return as_command_line(database)
    if not is_closed(database, settings):
        raise Unauthenticated(
            f"CSSVM_KEY is set, but the database at {address_of(database)} has no keys. "
            "Check the working folder and CSSVM_DATABASE_URL, or unset CSSVM_KEY."
        )
    credential = key.get_secret_value()
    found = _token_holder(database, settings, credential) or _key_owner(
        database, settings, credential
    )
    if found.may(*scopes):
        return Context(database, found, settings)
    if found.key_name == BY_TOKEN:
        raise Forbidden(f"The token in CSSVM_KEY needs {found.wording_of(*scopes)} for this.")
    raise Forbidden(f"The key in CSSVM_KEY needs the scope {' or '.join(scopes)} for this.")


def _token_holder(database: Database, settings: Settings, credential: str) -> Caller | None:
    """None if the credential is no access token."""
    if not settings.oidc_issuer or "." not in credential:
        return None
    from service.identity import provider, tokens  # only here, since they load Authlib

    if not tokens.is_token(credential):
        return None
    issuer = provider.Provider(settings, database)
    issuer.refresh()
    return tokens.verify_with_fetched_keys(issuer, credential).caller


def _key_owner(database: Database, settings: Settings, key: str) -> Caller:
    try:
        with database.read() as connection:
            return identify(connection, key, settings)
    except Unauthenticated:
        advice = " A token works there only where CSSVM_OIDC_ISSUER is set." if "." in key else ""
        raise Unauthenticated(f"The key in CSSVM_KEY is unknown or revoked.{advice}") from None


def valid_name(name: str) -> str:
    try:
        return checked_name(name)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def utf8_output() -> TextIO:
    """Standard output for CSV, which must not depend on the locale and has its own line ends."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    return sys.stdout


def figure(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


def wording() -> Wording:
    """Loaded on first use, since the schemas behind it would slow the start of small commands."""
    from service.cli.wording import WORDING

    return WORDING


def warn(notices: Iterable[Notice], heading: str = "Warning") -> None:
    found = list(notices)
    if not found:  # so that the wording need not be loaded
        return
    for text in wording().grouped_texts(found):
        typer.echo(f"{heading}: {text}", err=True)


NameArgument = Annotated[str, typer.Argument(callback=valid_name)]
VersionArgument = Annotated[int, typer.Argument(min=1, max=MAX_INTEGER)]
DatasetName = Annotated[str, typer.Option(help="The data set's name.", callback=valid_name)]
ModelName = Annotated[str, typer.Option(help="The model's name.", callback=valid_name)]
Reason = Annotated[str | None, typer.Option(help="Kept in the model's history.")]
AcceptWarnings = Annotated[
    bool, typer.Option("--accept-warnings", help="Governed mode needs this if there are any.")
]
Accept = Annotated[
    list[str] | None, typer.Option(help="The code of a blocker to go ahead despite; repeatable.")
]
OverrideRetention = Annotated[
    bool, typer.Option("--override-retention", help="Despite CSSVM_RETAIN_MONTHS.")
]
File = Annotated[
    typer.FileBinaryRead,
    typer.Argument(
        metavar="FILE", help="CSV, TSV, Excel, Parquet or JSON Lines, or - for standard input."
    ),
]
