"""The FastAPI application."""

from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from hushwire.errors import InputError
from hushwire_fusion.api import fleets, values
from hushwire_fusion.api.backend import Backend, TheBackend
from hushwire_fusion.config import FusionConfig
from hushwire_fusion.store.catalogue import Conflict


def create_app(config: FusionConfig, backend: Backend) -> FastAPI:
    app = FastAPI(title="hushwire", version=version("hushwire"))
    app.state.backend = backend
    app.include_router(fleets.router)
    app.include_router(values.router)

    @app.exception_handler(InputError)
    async def refuse(_request: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 409 if isinstance(error, Conflict) else 422)

    @app.get("/healthz")
    async def health(backend: TheBackend) -> JSONResponse:
        problem = backend.owner.problem
        return JSONResponse({"status": "degraded" if problem else "ok"}, 503 if problem else 200)

    return app
