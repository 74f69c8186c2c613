"""Who may read and who may change: tokens, the dashboard's cookie, and the origin of a request."""

import hmac
import ipaddress
from collections.abc import Callable
from typing import Literal

from fastapi import HTTPException, Request

from hushwire.config import secret
from hushwire.errors import InputError
from hushwire_fusion.api.guessing import Guesses, is_guessable
from hushwire_fusion.config import HttpConfig

Role = Literal["operator", "viewer"]

COOKIE = "hushwire_session"
SESSION_S = 7 * 86_400


class Access:
    """With no token configured, every program on this machine is an operator, and no web page is."""

    def __init__(self, http: HttpConfig, clock: Callable[[], float]) -> None:
        secrets: dict[Role, str | None] = {
            "operator": secret(http.token_file, "HUSHWIRE_API_TOKEN"),
            "viewer": secret(http.read_token_file, "HUSHWIRE_READ_TOKEN"),
        }
        self._tokens = {role: _checked(token, role) for role, token in secrets.items() if token}
        self._clock, self._guesses = clock, Guesses()
        if not self._tokens and not _is_loopback(http.host):
            raise InputError(
                f"http.host is {http.host!r}, which other machines can reach, so it needs an API token: "
                "set HUSHWIRE_API_TOKEN or http.token_file"
            )
        if len(set(self._tokens.values())) < len(self._tokens):
            raise InputError("the read-only token must differ from the API token")

    @property
    def needs_token(self) -> bool:
        return bool(self._tokens)

    def role(self, request: Request) -> Role | None:
        """None for a stranger. Refuses what a browser sends on behalf of another site's page."""
        if self._tokens and (token := bearer_token(request)) is not None:
            return self._holder(request, token, lambda known: known)
        if _is_from_another_origin(request):
            raise HTTPException(403, "a page on another origin may not use this service")
        if self._tokens:
            expiry, _, signature = request.cookies.get(COOKIE, "").partition(".")
            role = self._holder(request, signature, lambda known: _signature(known, expiry))
            return role if role and int(expiry) > self._clock() else None
        # A site that points its own name at 127.0.0.1 is its own origin. Only the name gives it away.
        if not _is_loopback(_host_name(request.headers.get("host", "localhost"))):
            raise HTTPException(403, "without an API token, the service answers only as localhost")
        return "operator"

    def cookie(self, role: Role) -> str:
        """Proof of the role that expires, hides the token, and holds on every instance that has the token."""
        expiry = str(int(self._clock()) + SESSION_S)
        return f"{expiry}.{_signature(self._tokens[role], expiry)}"

    def _holder(self, request: Request, proof: str, expected: Callable[[str], str]) -> Role | None:
        """A cookie is signed with the token, so a wrong one is a guess too."""
        if not proof:
            return None
        address = request.client.host if request.client else "an unknown address"
        self._guesses.admit(address)
        for role, token in self._tokens.items():
            if hmac.compare_digest(proof.encode(), expected(token).encode()):
                return role
        self._guesses.note_wrong(address, proof + expected(""))
        return None


def bearer_token(request: Request) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def _checked(token: str, role: Role) -> str:
    if not (token.isascii() and token.isprintable() and token == token.strip()):
        raise InputError("a token must be printable ASCII with no space at either end, to fit in a header")
    if is_guessable(token):
        raise InputError(
            f"the {'API' if role == 'operator' else 'read-only'} token is short or regular enough to guess. "
            "Make one with: python3 -c 'import secrets; print(secrets.token_urlsafe())'"
        )
    return token


def _signature(token: str, expiry: str) -> str:
    return hmac.digest(token.encode(), f"session until {expiry}".encode(), "sha256").hex()


def _is_from_another_origin(request: Request) -> bool:
    """Only browsers send these headers, and no page can forge them."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        follows_link = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
        return site not in ("same-origin", "none") and not follows_link
    if origin := headers.get("origin"):
        return origin.partition("://")[2] not in (headers.get("host"), headers.get("x-forwarded-host"))
    return False


def _host_name(authority: str) -> str:
    return authority[1:].partition("]")[0] if authority.startswith("[") else authority.partition(":")[0]


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
