"""The FastAPI application."""

import asyncio
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import Depends, FastAPI, Security
from fastapi.security import HTTPBearer

from hushwire_fusion import dashboard
from hushwire_fusion.api import (
    agents,
    alarms,
    errors,
    fleets,
    metrics,
    reports,
    sensors,
    solve,
    status,
    stream,
    values,
)
from hushwire_fusion.api.access import Access
from hushwire_fusion.api.backend import Backend
from hushwire_fusion.api.guard import Guard, refuse_unknown_parameters
from hushwire_fusion.config import FusionConfig

_DESCRIPTION = (
    "A value for every sensor at every moment, with a bound on its error. "
    'Times are ISO 8601, and every refusal is `{"detail": "the cause"}`.'
)


def create_app(config: FusionConfig, backend: Backend) -> FastAPI:
    """Raises InputError if the config would let other machines in without a token.

    The server sets `state.is_stopping`, by which streams and solves know to end.
    """
    # FastAPI causes this warning for any body, and hides it while it sets routes up. Our models are
    # built later, on first use.
    warnings.filterwarnings("ignore", "The 'alias' attribute", module="pydantic")
    access = Access(config.http, backend.clock)
    app = FastAPI(
        title="hushwire",
        version=version("hushwire"),
        description=_DESCRIPTION,
        responses=errors.RESPONSES,
        generate_unique_id_function=lambda route: route.name,
        docs_url=None,  # FastAPI's own pages load their scripts from the internet
        redoc_url=None,
        lifespan=_lifespan,
    )
    app.state.backend, app.state.access = backend, access
    app.state.is_stopping = lambda: False
    app.state.streams = asyncio.Semaphore(stream.MOST_STREAMS)
    app.state.lanes = solve.Lanes(config.limits.solves)
    app.state.registry, app.state.metric_sensors = metrics.new_registry(), config.limits.metric_sensors
    app.add_middleware(Guard, access=access, solve_bytes=config.limits.solve_bytes)
    app.add_middleware(metrics.Stopwatch, registry=app.state.registry)
    errors.handle_errors(app)
    # The guard checks the token. This only declares it, for the docs and for generated clients.
    declared = [Security(HTTPBearer(auto_error=False))] if access.needs_token else []
    strict = [Depends(refuse_unknown_parameters)]
    for routes in (fleets, sensors, agents, alarms, values, reports, stream, solve, metrics):
        app.include_router(routes.router, dependencies=[*declared, *strict])
    app.include_router(status.router, dependencies=strict)
    dashboard.add_pages(app)
    return app


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    yield
    app.state.lanes.close()
