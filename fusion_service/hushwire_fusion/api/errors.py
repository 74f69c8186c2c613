"""One format for every refusal: `{"detail": "the cause, in words"}`."""

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field
from sqlalchemy.exc import SQLAlchemyError
from starlette.requests import ClientDisconnect

from hushwire.config import describe
from hushwire.errors import InputError
from hushwire_fusion.store.catalogue import Conflict
from hushwire_fusion.store.database import cause

RETRY_SOON = {"Retry-After": "1"}
_MOST_CAUSES = 5
_MOST_CHARACTERS = 1000


class Error(BaseModel):
    """Every refusal has this shape."""

    detail: str = Field(description="The cause, in words.", examples=["there is no fleet named 'cellar'"])


RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Error, "description": "The request cannot be used, or is not allowed."},
    503: {"model": Error, "description": "The service cannot answer just now. Try again."},
}


def refusal(status: int, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"detail": detail[:_MOST_CHARACTERS]}, status, headers)


def database_failure(error: SQLAlchemyError) -> str:
    return f"the database failed: {cause(error)}"


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(InputError)
    async def bad_input(_request: Request, error: InputError) -> JSONResponse:
        return refusal(409 if isinstance(error, Conflict) else 422, str(error))

    @app.exception_handler(RequestValidationError)
    async def bad_request(_request: Request, error: RequestValidationError) -> JSONResponse:
        return refusal(422, "; ".join(_described(item) for item in error.errors()[:_MOST_CAUSES]))

    @app.exception_handler(SQLAlchemyError)
    async def database_trouble(_request: Request, error: SQLAlchemyError) -> JSONResponse:
        return refusal(503, database_failure(error), RETRY_SOON)

    @app.exception_handler(ClientDisconnect)
    async def hung_up(_request: Request, _error: ClientDisconnect) -> JSONResponse:
        return refusal(400, "the body ended early")

    @app.exception_handler(Exception)
    async def our_fault(_request: Request, _error: Exception) -> JSONResponse:
        return refusal(500, "the service failed; its log has the cause")


def _described(item: Mapping[str, Any]) -> str:
    if item["type"] == "json_invalid":
        return f"the body is not valid JSON: {item['ctx']['error']}"
    return describe({**item, "loc": item["loc"][1:] or item["loc"]})
