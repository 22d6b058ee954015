"""The HTTP application."""

import gc
import signal
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from functools import cached_property, partial
from typing import Any

from fastapi import Depends, FastAPI
from starlette.datastructures import State
from starlette.types import ASGIApp, Receive, Scope, Send
from threadpoolctl import threadpool_limits

from cssvm import __version__
from service.console import routes as console
from service.console.page_route import ErrorPagesMiddleware
from service.core.application import Applications
from service.core.callers import BACKGROUND
from service.data import routes as datasets
from service.data.reading.formats.detection import SLOW_TO_LOAD
from service.decisions import routes as decisions
from service.decisions.batching import BatchedDecisions
from service.decisions.inference import routes as inference
from service.decisions.inference.translation import InferenceRequest
from service.decisions.letters import load_letter_template
from service.decisions.schemas import PredictionRequest
from service.decisions.store import look_up
from service.identity.key_lookup import KeyLookup
from service.identity.keys import is_closed
from service.identity.local_only import LocalOnlyMiddleware
from service.models import routes as models
from service.models.exports import routes as scorecards
from service.models.registry import Registry
from service.platform import routes as operations
from service.platform.audit import routes as audit
from service.platform.batcher import Batcher
from service.platform.context import Context
from service.platform.http.bodies import BodyLimitMiddleware, check_declared_size
from service.platform.http.openapi import add_schemas
from service.platform.http.problems import ERROR_RESPONSES, handle_errors
from service.platform.http.request_log import RequestLogMiddleware
from service.platform.jobs import routes as jobs
from service.platform.maintenance import background_maintenance
from service.platform.migrate import open_database
from service.platform.processes.background import in_background
from service.platform.processes.children import preload
from service.platform.processes.logs import log_to_stderr
from service.platform.webhooks.sender import background_events
from service.portfolio import routes as outcomes
from service.portfolio.backtests import routes as backtests
from service.portfolio.backtests.schemas import BacktestRequest, BacktestResult
from service.portfolio.backtests.withholding import as_seen_by
from service.portfolio.monitoring import routes as monitoring
from service.portfolio.monitoring.figures import background_figures
from service.portfolio.schemas import OutcomesRequest
from service.privacy import routes as privacy
from service.settings import Settings
from service.training import routes as training
from service.training.revisions import routes as revisions
from service.training.revisions.schemas import RevisionRequest
from service.training.schemas import TrainingRequest

DESCRIPTION = """Credit decisions from support vector machines that weigh every applicant by money.

Store past applications, train a version, then ask for decisions. The examples work in that order,
with `demo` as the name of both the data set and the model."""

# FastAPI cannot see these, since their routes read or write them as raw JSON.
SCHEMAS_OF_RAW_BODIES = (
    Applications,
    TrainingRequest,
    PredictionRequest,
    OutcomesRequest,
    RevisionRequest,
    BacktestRequest,
    BacktestResult,
    InferenceRequest,
)
# In the order in which a request meets them.
MIDDLEWARE: tuple[Callable[[ASGIApp], ASGIApp], ...] = (
    ErrorPagesMiddleware,
    RequestLogMiddleware,
    LocalOnlyMiddleware,
    BodyLimitMiddleware,
    decisions.PredictFirstMiddleware,
)


class Service(FastAPI):
    """Puts our middleware in front of FastAPI's, because /predict skips FastAPI's."""

    @cached_property
    def _front(self) -> ASGIApp:
        app: ASGIApp = super().__call__
        for middleware in reversed(MIDDLEWARE):
            app = middleware(app)
        return app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["app"] = self
        await self._front(scope, receive, send)


def create_app(settings: Settings | None = None) -> FastAPI:
    log_to_stderr()
    app = Service(
        title="cssvm",
        version=__version__,
        description=DESCRIPTION,
        lifespan=partial(_lifespan, settings or Settings()),
        dependencies=[Depends(check_declared_size)],
        docs_url=None,  # the console has the page, with no file from another host
        redoc_url=None,
    )
    handle_errors(app)
    _add_routes(app)
    add_schemas(app, *SCHEMAS_OF_RAW_BODIES)
    return app


def _add_routes(app: FastAPI) -> None:
    routers = (
        decisions.router,  # first, since FastAPI tries the routes in turn
        datasets.router,
        training.router,
        jobs.create_router(as_seen_by),
        models.router,
        scorecards.router,
        revisions.router,
        backtests.router,
        outcomes.router,
        monitoring.router,
        privacy.router,
        audit.router,
        console.router,
    )
    for router in routers:
        app.include_router(router, responses=ERROR_RESPONSES)
    app.include_router(inference.router)
    app.include_router(operations.router)
    console.add_to(app)


@asynccontextmanager
async def _lifespan(settings: Settings, app: FastAPI) -> AsyncIterator[None]:
    threadpool_limits(1)  # requests already run side by side
    gc.set_threshold(10_000)  # collecting more often would slow every batch of decisions
    preload(__name__, *SLOW_TO_LOAD)
    state = app.state
    state.settings = settings
    state.letter_template = load_letter_template(settings)
    with ExitStack() as stack:
        database = open_database(settings.database_url, settings.database_seconds)
        stack.callback(database.close)
        state.database = database
        state.registry = Registry(database)
        state.is_closed = is_closed(database, settings)
        state.stopping = _stopping()
        state.key_lookup = KeyLookup(database, settings)
        state.token_lookup = None
        if settings.oidc_issuer:
            _connect_provider(state, stack)
        state.predictions = BatchedDecisions(database, state.registry)
        state.lookups = Batcher(partial(look_up, database), database.wait_seconds)
        for batcher in (state.key_lookup, state.predictions, state.lookups):
            stack.callback(batcher.close)
        background = Context(database, BACKGROUND, settings)
        stack.enter_context(background_events(background))
        stack.enter_context(background_maintenance(background))
        stack.enter_context(state.registry.evicting_retired())
        stack.enter_context(background_figures(background))
        yield


def _connect_provider(state: State, stack: ExitStack) -> None:
    """Its keys are fetched in the background, so the service starts while the provider is down."""
    from service.identity.provider import Provider  # only here, since it loads Authlib
    from service.identity.token_lookup import TokenLookup

    state.provider = Provider(state.settings, state.database)
    state.token_lookup = TokenLookup(state.provider)
    stack.callback(state.token_lookup.close)
    stack.enter_context(in_background("signing keys", state.provider.keep_fresh))


def _stopping() -> threading.Event:
    """An event that is set on a stop signal. ASGI reports one only after the last request."""
    event = threading.Event()

    def pass_on(uvicorns_handler: Any, *arguments: Any) -> None:
        event.set()
        uvicorns_handler(*arguments)

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            handler = signal.getsignal(number)
            if callable(handler):
                signal.signal(number, partial(pass_on, handler))
    return event
