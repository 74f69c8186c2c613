"""A small client for the REST interface of a service on this machine."""

import json
import urllib.request
from typing import Any


class Client:
    """Raises OSError when the service cannot be reached or refuses."""

    def __init__(self, port: int, token: str | None = None) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(self, path: str) -> Any:
        request = urllib.request.Request(self.url + path, headers=self._headers)
        with self._opener.open(request, timeout=30) as answer:
            return json.loads(answer.read() or "null")
