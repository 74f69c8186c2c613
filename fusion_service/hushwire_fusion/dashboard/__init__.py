"""The dashboard and the API's own documentation: fixed files, which ask the REST interface for the rest."""

import os
from importlib.metadata import distribution
from pathlib import Path

from fastapi import FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

_HERE = Path(__file__).parent
_LIBRARIES = {
    "plotly": ["plotly/package_data/plotly.min.js"],
    "fastapi-offline": [
        "fastapi_offline/static/swagger-ui-bundle.js",
        "fastapi_offline/static/swagger-ui.css",
    ],
}


class _Assets(StaticFiles):
    """Serves a fixed list of files: our own, and the libraries' from where pip put them."""

    def __init__(self) -> None:
        super().__init__()
        paths = list((_HERE / "static").iterdir())
        for package, files in _LIBRARIES.items():
            paths += [Path(str(distribution(package).locate_file(file))) for file in files]
        self._paths = {path.name: path for path in paths}

    def lookup_path(self, path: str) -> tuple[str, os.stat_result | None]:
        file = self._paths.get(path)
        return (str(file), file.stat()) if file else ("", None)

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"  # keep it, but ask whether it changed
        return response


def add_pages(app: FastAPI) -> None:
    app.mount("/static", GZipMiddleware(_Assets(), compresslevel=3), "static")

    @app.get("/", include_in_schema=False)
    async def dashboard() -> FileResponse:
        return FileResponse(_HERE / "index.html")

    @app.get("/docs", include_in_schema=False)
    async def docs() -> FileResponse:
        return FileResponse(_HERE / "docs.html")
