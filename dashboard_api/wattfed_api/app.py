"""The application: routes, errors and limits."""

from importlib.metadata import version

from fastapi import FastAPI

from wattfed.store.database import Database
from wattfed.store.signals import Signals
from wattfed_api import problems
from wattfed_api.monitoring import RequestTimer, create_registry
from wattfed_api.routes import agents, breakdowns, forecasts, health, households, publishing, runs, tokens
from wattfed_api.settings import ApiSettings

MAX_REQUEST_BYTES = 16 << 20


def create_app(settings: ApiSettings, database: Database) -> FastAPI:
    app = FastAPI(
        title="wattfed",
        version=version("wattfed"),
        summary="Federated training runs, and where each household's electricity went.",
        responses=problems.RESPONSES,
        max_body_size=MAX_REQUEST_BYTES,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.settings, app.state.database, app.state.signals = settings, database, Signals(settings)
    app.state.registry = create_registry(database, app.state.signals)
    app.add_middleware(RequestTimer, registry=app.state.registry)
    problems.install(app)
    for routes in (runs, agents, households, breakdowns, forecasts, tokens, publishing, health):
        app.include_router(routes.router)
    return app
