"""Posting to a destination over HTTP, and pacing the retries while it is away.

The caller keeps what is owed in the store, and loops over `post` and `rest`. Neither redirects nor proxies
are followed, so a secret goes only to the host that the config names.
"""

import base64
import http.client
import logging
import ssl
import threading
import time
from collections.abc import Mapping
from contextlib import closing
from urllib.parse import parse_qsl, urlsplit

from hushwire.config import secret
from hushwire.errors import InputError
from hushwire_fusion.config import Destination, checked_url

log = logging.getLogger(__name__)

TIMEOUT_S = 30.0
RETRY_S = (0.5, 15.0)
"""The wait after a failure doubles, from the first to the second."""

_BAD_BODY = (400, 413, 422)
_ANSWER_BYTES = 65_536
_SHOWN_CHARACTERS = 200


class Unavailable(Exception):
    """The destination takes nothing just now, so the same body is to be sent again later."""


class Rejected(Exception):
    """The destination will never take this body. Its `answer` may repeat a secret, so show only the error."""

    def __init__(self, problem: str, answer: str) -> None:
        super().__init__(problem)
        self.answer = answer


class Sender:
    """One thread posts. Any may call `stop`, and read what health and metrics show.

    The caller counts `sent` and `rejected` in its own items, and calls `caught_up` when it owes nothing.
    """

    def __init__(self, config: Destination, headers: Mapping[str, str], scheme: str = "Bearer") -> None:
        self.name = config.name
        self.problem: str | None = None
        self.sent = self.rejected = 0
        self.url = urlsplit(_url(config))
        self._headers, self._secrets = dict(headers), list[str]()
        if config.url is None:
            values = (value for _, value in parse_qsl(self.url.query))
            self._secrets += (self.url.query, *values, *self.url.path.split("/"))
        if token := secret(config.token_file, config.variable("TOKEN")):
            self._authorize(config, token, scheme)
        elif config.username:
            raise InputError(f"output {self.name}: give token_file or {config.variable('TOKEN')}")
        try:
            self._tls = ssl.create_default_context(cafile=config.ca_file)
        except OSError as error:
            raise InputError(f"output {self.name}: cannot use {config.ca_file}: {error.strerror}") from None
        self._retry_s, self._caught_up_at = 0.0, time.monotonic()
        self._stopping = threading.Event()

    @property
    def behind_s(self) -> float:
        return time.monotonic() - self._caught_up_at

    @property
    def stopping(self) -> bool:
        return self._stopping.is_set()

    def stop(self) -> None:
        self._stopping.set()

    def caught_up(self) -> None:
        self._caught_up_at = time.monotonic()

    def post(self, body: bytes) -> None:
        """One attempt. Raises Rejected or Unavailable."""
        try:
            status, answer = self._exchange(body)
        except OSError as error:
            raise self.fail(error.strerror or str(error)) from None
        except http.client.HTTPException:
            raise self.fail("the answer is not HTTP") from None
        if status in _BAD_BODY:
            raise Rejected(self._shown(status, answer), answer)
        if not 200 <= status < 300:
            raise self.fail(self._shown(status, answer))
        self.recover()

    def fail(self, problem: str) -> Unavailable:
        """Show a problem in health, and lengthen the next `rest`."""
        if self.problem is None:
            log.warning("output %s: %s; what it is owed is kept", self.name, problem)
        self.problem, self._retry_s = problem, min(max(2 * self._retry_s, RETRY_S[0]), RETRY_S[1])
        return Unavailable(problem)

    def recover(self) -> None:
        if self.problem:
            log.info("output %s is back", self.name)
        self.problem, self._retry_s = None, 0.0

    def rest(self, length_s: float) -> None:
        """Wait so long, or after a failure until the next attempt is due. `stop` ends it."""
        self._stopping.wait(self._retry_s or length_s)

    def _authorize(self, config: Destination, token: str, scheme: str) -> None:
        self._secrets.append(token)
        if config.username:
            scheme, token = "Basic", base64.b64encode(f"{config.username}:{token}".encode()).decode()
            self._secrets.append(token)
        elif not (token.isascii() and token.isprintable()):
            raise InputError(f"output {self.name}: a token is one line of ASCII")
        self._headers["Authorization"] = f"{scheme} {token}"

    def _exchange(self, body: bytes) -> tuple[int, str]:
        url = self.url
        connection = (
            http.client.HTTPSConnection(url.netloc, timeout=TIMEOUT_S, context=self._tls)
            if url.scheme == "https"
            else http.client.HTTPConnection(url.netloc, timeout=TIMEOUT_S)
        )
        target = (url.path or "/") + (url.query and f"?{url.query}")
        with closing(connection):
            connection.request("POST", target, body, self._headers)
            response = connection.getresponse()
            return response.status, response.read(_ANSWER_BYTES).decode(errors="replace")

    def _shown(self, status: int, answer: str) -> str:
        """One short line, without the secrets that an answer may repeat."""
        for text in sorted(filter(None, self._secrets), key=len, reverse=True):
            answer = answer.replace(text, "…")
        return f"HTTP {status} {' '.join(answer.split())[:_SHOWN_CHARACTERS]}".strip()


def _url(config: Destination) -> str:
    variable = config.variable("URL")
    if not (url := config.url or secret(config.url_file, variable)):
        raise InputError(f"output {config.name}: give url, url_file or {variable}")
    try:
        return checked_url(url)
    except ValueError as error:
        raise InputError(f"output {config.name}: {error}") from None
