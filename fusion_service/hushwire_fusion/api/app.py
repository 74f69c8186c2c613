"""The FastAPI application."""

from importlib.metadata import version

from fastapi import FastAPI

from hushwire_fusion.api import errors, fleets, status, values
from hushwire_fusion.api.access import Access
from hushwire_fusion.api.backend import Backend
from hushwire_fusion.api.guard import Guard
from hushwire_fusion.config import FusionConfig


def create_app(config: FusionConfig, backend: Backend) -> FastAPI:
    """Raises InputError if the config would let other machines in without a token."""
    app = FastAPI(title="hushwire", version=version("hushwire"), responses=errors.RESPONSES)
    app.state.backend = backend
    app.state.access = Access(config.http, backend.clock)
    app.add_middleware(Guard, access=app.state.access, solve_bytes=config.limits.solve_bytes)
    errors.handle_errors(app)
    for routes in (fleets, values, status):
        app.include_router(routes.router)
    return app
