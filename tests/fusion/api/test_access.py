import json
import os
import re
import time
import urllib.request

import httpx
import pytest
from fastapi import Request

from hushwire.errors import InputError
from hushwire_fusion.api.access import COOKIE, SESSION_S, Access
from hushwire_fusion.config import HttpConfig
from tests.support.rig import Rig, eventually

TOKEN, READ_TOKEN = "operator-token", "viewer-token"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def closed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("closed")
    (folder / "token").write_text(f"{TOKEN}\n")
    config = {"http": {"token_file": folder / "token"}, "fleets": {"cellar": {}}}
    with Rig(folder, config=config, secrets={"HUSHWIRE_READ_TOKEN": READ_TOKEN}) as rig:
        yield rig


@pytest.fixture
def http(closed):
    closed.http.cookies.clear()
    return closed.http


@pytest.fixture
def environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("HUSHWIRE_")]:
        monkeypatch.delenv(name)
    return monkeypatch


def operations(http):
    paths = http.get("/openapi.json", headers=bearer(TOKEN)).json()["paths"]
    return [
        (method, re.sub(r"{\w+}", "cellar", path))
        for path, methods in paths.items()
        for method in methods
        if path not in ("/healthz", "/v1/session")
    ]


@pytest.mark.parametrize(
    "headers", [{}, bearer("wrong"), bearer(TOKEN[:-1]), {"Authorization": b"Bearer \xff"}]
)
def test_every_route_needs_a_token(http, headers):
    for method, path in [*operations(http), ("get", "/docs"), ("get", "/openapi.json")]:
        answer = http.request(method, path, headers=headers)
        assert (answer.status_code, answer.headers["www-authenticate"]) == (401, "Bearer"), path


def test_a_read_only_token_reads_and_changes_nothing(http):
    before = http.get("/v1/fleets", headers=bearer(READ_TOKEN)).raise_for_status().json()
    for method, path in operations(http):
        if method != "get":
            answer = http.request(method, path, headers=bearer(READ_TOKEN), json={"budget": 0.5})
            assert (answer.status_code, answer.json()) == (403, {"detail": "this token is read-only"})
    assert http.get("/v1/fleets", headers=bearer(TOKEN)).json() == before


def test_the_cookie_hides_the_token_and_keeps_its_role(http):
    cookie = http.post("/v1/session", headers=bearer(READ_TOKEN)).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=strict" in cookie
    assert READ_TOKEN not in cookie
    assert http.get("/v1/fleets").is_success
    assert http.delete("/v1/fleets/cellar").status_code == 403
    for headers in ({}, {"Authorization": "Bearers"}):
        assert http.post("/v1/session", headers=headers).status_code == 401
    http.delete("/v1/session")
    assert http.get("/v1/fleets").status_code == 401


def test_a_cookie_is_no_use_to_a_page_on_another_port(http):
    http.post("/v1/session", headers=bearer(TOKEN))
    assert http.delete("/v1/fleets/cellar", headers={"Origin": "http://127.0.0.1:1"}).status_code == 403


@pytest.mark.parametrize(
    "forwarded",
    [{"Host": "sensors.example"}, {"X-Forwarded-Host": "sensors.example"}, {"Sec-Fetch-Site": "same-origin"}],
)
def test_a_reverse_proxy_works_with_a_token(http, forwarded):
    headers = forwarded | {"Origin": "https://sensors.example"}
    cookie = http.post("/v1/session", headers=headers | bearer(TOKEN)).headers["set-cookie"]
    assert "Secure" in cookie
    headers["Cookie"] = cookie.partition(";")[0]
    assert http.patch("/v1/fleets/cellar", json={"budget": 0.1}, headers=headers).is_success


def test_health_is_open_but_tells_strangers_no_cause(closed, http):
    closed.broker.stop()
    try:
        eventually(lambda: http.get("/healthz").status_code == 503)
        assert http.get("/healthz").json() == {"status": "degraded"}
        assert "broker" in http.get("/healthz", headers=bearer(READ_TOKEN)).json()["problem"]
    finally:
        closed.broker.start()
    assert TOKEN not in closed.service.log.read_text()


def test_a_cookie_expires_and_cannot_be_extended(environment):
    environment.setenv("HUSHWIRE_API_TOKEN", TOKEN)

    def role(cookie, now):
        request = Request({"type": "http", "headers": [(b"cookie", f"{COOKIE}={cookie}".encode())]})
        return Access(HttpConfig(), lambda: now).role(request)

    cookie = Access(HttpConfig(), lambda: 0).cookie("operator")
    assert role(cookie, SESSION_S - 1) == "operator"
    assert role(cookie, SESSION_S + 1) is None
    assert role(f"9{cookie}", 0) is None
    environment.setenv("HUSHWIRE_API_TOKEN", "a new token")
    assert role(cookie, 0) is None


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_only_loopback_is_allowed_without_a_token(environment, host):
    with pytest.raises(InputError, match="HUSHWIRE_API_TOKEN"):
        Access(HttpConfig(host=host), time.time)
    environment.setenv("HUSHWIRE_API_TOKEN", TOKEN)
    assert Access(HttpConfig(host=host), time.time).needs_token


@pytest.mark.parametrize(("token", "cause"), [(READ_TOKEN, "must differ"), ("naïve", "ASCII")])
def test_unusable_tokens_are_refused(environment, token, cause):
    environment.setenv("HUSHWIRE_API_TOKEN", token)
    environment.setenv("HUSHWIRE_READ_TOKEN", READ_TOKEN)
    with pytest.raises(InputError, match=cause):
        Access(HttpConfig(), time.time)


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"},
        {"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"},
        {"Host": "127.0.0.1.rebound.example"},
    ],
)
def test_another_origin_can_neither_read_nor_change_an_open_service(rig, headers):
    for method in ("GET", "PUT", "OPTIONS"):
        answer = rig.http.request(method, "/v1/fleets/intruded", headers=headers, json={})
        assert answer.status_code == 403
        assert "access-control-allow-origin" not in answer.headers
    assert rig.http.get("/v1/fleets/intruded").status_code == 404


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "localhost:9"},
        {"Host": "[::1]:9"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ],
)
def test_tunnels_and_links_reach_an_open_service(rig, headers):
    assert rig.http.get("/", headers=headers).is_success


def test_a_plain_client_needs_no_header(rig):
    request = urllib.request.Request(f"{rig.url}/v1/fleets/plain", b'{"budget": 0.2}', method="PUT")
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
        assert json.load(answer)["settings"]["budget"] == 0.2


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(
    ("method", "path", "mebibytes"), [("PUT", "/v1/fleets/big", 1), ("POST", "/v1/solve", 2)]
)
def test_a_large_body_is_refused(rig, method, path, mebibytes, chunked):
    body = b" " * (mebibytes * 2**20 + 1)
    answer = httpx.request(method, rig.url + path, content=iter([body]) if chunked else body, trust_env=False)
    assert answer.status_code == 413
    assert f"{mebibytes * 2**20:,} bytes" in answer.json()["detail"]
