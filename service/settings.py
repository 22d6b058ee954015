"""Settings, read from CSSVM_* environment variables."""

from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CSSVM_")

    database_url: str = "sqlite:///cssvm.db"
    bootstrap_key: SecretStr | None = None
    # Who is using the command line.
    key: SecretStr | None = None
    governed: bool = False
    # Younger records are erased only on purpose.
    retain_months: int = Field(0, ge=0, le=1200)
    dask_scheduler: str | None = None
    seal_seconds: float = Field(10, gt=0, le=86_400)
    # For a request that is read in a child process.
    request_megabytes: int = Field(3000, ge=100, le=10**7)
    request_seconds: float = Field(1800, gt=0, le=86_400)
