"""Settings, read from CSSVM_* environment variables."""

import ipaddress
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

DATABASE_SECONDS = 15
# The setting that each of these makes no sense without. The other OIDC settings need the issuer.
OIDC_NEEDS = {
    "oidc_issuer": "oidc_audience",
    "oidc_client_secret": "oidc_client_id",
    "oidc_scope": "oidc_client_id",
}


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CSSVM_", hide_input_in_errors=True)

    database_url: str = "sqlite:///cssvm.db"
    bootstrap_key: SecretStr | None = None
    # Who is using the command line.
    key: SecretStr | None = None
    governed: bool = False
    # The OpenID Connect provider, and our name in its access tokens.
    oidc_issuer: str | None = None
    oidc_audience: str | None = None
    # The console, as that provider's client.
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    # Further OAuth scopes for the console to ask for.
    oidc_scope: str = ""
    oidc_roles_claim: str = "roles"
    oidc_person_claim: str = "sub"
    # These two bound how long a withdrawn signing key, and a withdrawn role, go on working.
    oidc_refresh_seconds: float = Field(60, gt=0, le=86_400)
    oidc_session_minutes: int = Field(60, ge=1, le=1440)
    # Younger records are erased only on purpose.
    retain_months: int = Field(0, ge=0, le=1200)
    # The path of a text file that replaces the default letter to a declined applicant.
    letter_template: str | None = None
    # Where events are posted. It may hold a password or a token.
    webhook_url: SecretStr | None = None
    webhook_secret: SecretStr | None = None
    # How long the receiver may take to answer.
    webhook_seconds: float = Field(15, gt=0, le=3600)
    dask_scheduler: str | None = None
    seal_seconds: float = Field(10, gt=0, le=86_400)
    # How long to wait for the database: for a connection, a lock or an answer.
    database_seconds: int = Field(DATABASE_SECONDS, ge=2, le=3600)
    # How long a client may stall while it sends a request, and while it takes a reply. The second
    # is longer, because a slow reader's system reports progress only in steps of 64 kB or more.
    read_seconds: float = Field(20, gt=0, le=86_400)
    write_seconds: float = Field(60, gt=0, le=86_400)
    # For a request that is read in a child process.
    request_megabytes: int = Field(3000, ge=100, le=10**7)
    request_seconds: float = Field(1800, gt=0, le=86_400)

    @model_validator(mode="before")
    @classmethod
    def _without_empty_oidc_values(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Compose passes an empty value for each variable that is not set."""
        empty = [name for name in given if name.startswith("oidc_") and given[name] == ""]
        return {name: value for name, value in given.items() if name not in empty}

    @model_validator(mode="after")
    def _check_oidc(self) -> Self:
        given = sorted(name for name in self.model_fields_set if name.startswith("oidc_"))
        for name in given:
            needed = OIDC_NEEDS.get(name, "oidc_issuer")
            if getattr(self, name) and not getattr(self, needed):
                raise ValueError(f"CSSVM_{name.upper()} is set, so set CSSVM_{needed.upper()} too")
        if self.oidc_issuer and not _is_issuer(self.oidc_issuer):
            raise ValueError(
                "CSSVM_OIDC_ISSUER must be the `iss` of the provider's tokens: an https:// "
                "address, or an http:// one on loopback, with no query and no /.well-known/"
            )
        return self


def is_private_channel(address: str) -> bool:
    """Whether nobody on the network can read or change what is sent there."""
    try:
        parts = urlsplit(address)
        if parts.scheme != "http":
            return parts.scheme == "https" and bool(parts.hostname)
        host = parts.hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _is_issuer(address: str) -> bool:
    has_extras = any(mark in address for mark in ("?", "#", "@", " ", "/.well-known/"))
    return is_private_channel(address) and address.isprintable() and not has_extras
