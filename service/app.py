"""The HTTP application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.responses import RedirectResponse
from threadpoolctl import threadpool_limits

from cssvm import __version__
from service.access.keys import is_locked
from service.applications import routes as applications
from service.decisions import routes as decisions
from service.migrate import open_database
from service.models import routes as models
from service.models.registry import Registry
from service.problems import DOCUMENTED, handle_errors
from service.settings import Settings
from service.training import routes as training
from service.web import Db

DESCRIPTION = """Credit decisions from support vector machines that weigh every applicant by money.

Store past applications, train a version, then ask for decisions. The examples work in that order,
with `demo` as the name of both the data set and the model."""


def create_app(settings: Settings | None = None) -> FastAPI:
    url = (settings or Settings()).database_url

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        threadpool_limits(1)  # requests already run side by side
        app.state.database = open_database(url)
        app.state.registry = Registry(app.state.database)
        yield
        app.state.database.close()

    app = FastAPI(
        title="cssvm",
        version=__version__,
        description=DESCRIPTION,
        lifespan=lifespan,
        redoc_url=None,
    )
    handle_errors(app)
    for feature in (applications, training, models, decisions):
        app.include_router(feature.router, responses=DOCUMENTED)

    @app.get("/health", tags=["status"])
    async def health() -> dict[str, str]:
        """The process is alive."""
        return {"status": "alive"}

    @app.get("/ready", tags=["status"])
    def ready(database: Db) -> dict[str, str]:
        """The database answers; otherwise 503."""
        with database.read() as connection:
            is_locked(connection)
        return {"status": "ready"}

    @app.get("/", include_in_schema=False)
    async def home() -> RedirectResponse:
        return RedirectResponse("docs")

    return app
