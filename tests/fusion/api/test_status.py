import asyncio
from types import SimpleNamespace

import httpx

from hushwire_fusion.api.app import create_app
from hushwire_fusion.api.backend import Backend
from hushwire_fusion.config import FusionConfig

TOKEN = "kq7Zt-w3Xn9Lb5Rd"


def test_health_tells_a_reader_what_in_the_config_was_not_applied(monkeypatch):
    monkeypatch.setenv("HUSHWIRE_API_TOKEN", TOKEN)
    owner = SimpleNamespace(problem=None, clock_news=None)
    app = create_app(FusionConfig(), Backend(None, None, owner, lambda: 0, unapplied={"barn": "a mistake"}))

    async def health(headers):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as http:
            return (await http.get("/healthz", headers=headers)).raise_for_status().json()

    assert asyncio.run(health({})) == {"status": "ok"}
    assert asyncio.run(health({"Authorization": f"Bearer {TOKEN}"})) == {
        "status": "ok",
        "config": ["a mistake"],
    }
