"""Settings, read from CSSVM_* environment variables."""

from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

DATABASE_SECONDS = 15


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CSSVM_")

    database_url: str = "sqlite:///cssvm.db"
    bootstrap_key: SecretStr | None = None
    # Who is using the command line.
    key: SecretStr | None = None
    governed: bool = False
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
