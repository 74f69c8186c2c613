"""Routes about the service itself: its health, and the dashboard's session."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Request, Response
from pydantic import BaseModel, Field

from hushwire_fusion.api.access import COOKIE, SESSION_S, Access, Role, bearer_token
from hushwire_fusion.api.backend import Delivery, TheBackend
from hushwire_fusion.api.guard import unauthorized

router = APIRouter(tags=["service"])


class OutputHealth(BaseModel):
    status: Literal["ok", "failing"]
    problem: str | None = Field(examples=["Connection refused"])
    behind_s: float = Field(description="Since it last had all that it was owed, or since the service began.")


class Health(BaseModel):
    status: Literal["ok", "degraded"] = Field(description="`degraded` while nothing can be ingested.")
    problem: str | None = Field(
        default=None,
        description="Why. Only a caller who may read is told.",
        examples=["connecting to the broker"],
    )
    clock: str | None = Field(
        default=None, description="The last step of the service's clock, for a caller who may read."
    )
    config: list[str] | None = Field(
        default=None, description="What in the config was not applied, and why, for a caller who may read."
    )
    outputs: dict[str, OutputHealth] | None = Field(
        default=None, description="By name, for a caller who may read. They do not change `status`."
    )


class Session(BaseModel):
    role: Role | None = Field(description="A `viewer` changes nothing. Null until you sign in.")
    needs_token: bool = Field(description="Whether the service has a token.")


async def _access(request: Request) -> Access:
    access: Access = request.app.state.access
    return access


TheAccess = Annotated[Access, Depends(_access)]


@router.get("/healthz", response_model_exclude_none=True, responses={503: {"model": Health}})
async def get_health(request: Request, response: Response, backend: TheBackend) -> Health:
    """Whether this instance is ingesting. It needs no token."""
    problem = backend.owner.problem
    response.status_code = 503 if problem else 200
    health = Health(status="degraded" if problem else "ok")
    if request.state.role:
        health.problem, health.clock = problem, backend.owner.clock_news
        health.config = list(backend.unapplied.values()) or None
        health.outputs = {each.name: _output_health(each) for each in backend.deliveries} or None
    return health


def _output_health(output: Delivery) -> OutputHealth:
    status: Literal["ok", "failing"] = "failing" if output.problem else "ok"
    return OutputHealth(status=status, problem=output.problem, behind_s=round(output.behind_s, 1))


@router.get("/v1/session")
async def get_session(request: Request, access: TheAccess) -> Session:
    """What the caller may do."""
    return Session(role=request.state.role, needs_token=access.needs_token)


@router.post("/v1/session")
async def sign_in(request: Request, response: Response, access: TheAccess) -> Session:
    """Trade the bearer token for a cookie that scripts cannot read. It lasts a week."""
    if access.needs_token:
        # A cookie cannot renew itself, or it would never expire.
        if not request.state.role or bearer_token(request) is None:
            raise unauthorized()
        secure = request.headers.get("origin", request.url.scheme).startswith("https")
        cookie = access.cookie(request.state.role)
        response.set_cookie(COOKIE, cookie, SESSION_S, secure=secure, httponly=True, samesite="strict")
    return await get_session(request, access)


@router.delete("/v1/session", status_code=204)
async def sign_out(response: Response) -> None:
    """Drop the cookie."""
    response.delete_cookie(COOKIE, httponly=True, samesite="strict")
