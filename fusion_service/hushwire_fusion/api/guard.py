"""The checks that every request passes before a route sees it, and the headers on every answer."""

from collections.abc import Iterator

from fastapi import HTTPException, Request
from fastapi.dependencies.models import Dependant
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hushwire_fusion.api.access import Access, Role
from hushwire_fusion.api.errors import refusal

MOST_BODY_BYTES = 2**20

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Closed unless listed here, so a new route cannot be left open by mistake."""

    def __init__(self, app: ASGIApp, access: Access, solve_bytes: int) -> None:
        self._app, self._access, self._solve_bytes = app, access, solve_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        most_bytes = self._solve_bytes if scope["path"] == "/v1/solve" else MOST_BODY_BYTES
        try:
            request.state.role = self._admit(request)
            _check_size(int(request.headers.get("content-length", 0)), most_bytes)
        except HTTPException as error:
            answer = refusal(error.status_code, error.detail, error.headers)
            return await answer(scope, receive, send_with_headers)
        # Every body is JSON, though `curl -d` and urllib call theirs a form.
        MutableHeaders(scope=scope)["content-type"] = "application/json"
        return await self._app(scope, _limited(receive, most_bytes), send_with_headers)

    def _admit(self, request: Request) -> Role | None:
        role, path = self._access.role(request), request.scope["path"]
        reads = request.method in ("GET", "HEAD")
        if path == "/v1/session" or (reads and (path in ("/", "/healthz") or path.startswith("/static/"))):
            return role
        if role is None:
            raise unauthorized()
        if role == "viewer" and not reads:
            raise HTTPException(403, "this token is read-only")
        return role


async def refuse_unknown_parameters(request: Request) -> None:
    """If it were ignored, a misspelt parameter would give the answer to another question."""
    known = set(_parameters(request.scope["route"].dependant))
    if unknown := [name for name in request.query_params if name not in known]:
        takes = ", ".join(sorted(known)) or "none"
        raise HTTPException(422, f"{unknown[0][:64]}: unknown query parameter; this route takes {takes}")


def _parameters(dependant: Dependant) -> Iterator[str]:
    yield from (parameter.alias for parameter in dependant.query_params)
    for inner in dependant.dependencies:
        yield from _parameters(inner)


def unauthorized() -> HTTPException:
    detail = "this needs a valid token: send 'Authorization: Bearer TOKEN', or sign in on the dashboard"
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def _limited(receive: Receive, most_bytes: int) -> Receive:
    """For a body sent in chunks, whose size no header gives."""
    size_bytes = 0

    async def counted() -> Message:
        nonlocal size_bytes
        message = await receive()
        size_bytes += len(message.get("body", b""))
        _check_size(size_bytes, most_bytes)
        return message

    return counted


def _check_size(size_bytes: int, most_bytes: int) -> None:
    if size_bytes > most_bytes:
        raise HTTPException(413, f"the body is larger than the limit of {most_bytes:,} bytes")
