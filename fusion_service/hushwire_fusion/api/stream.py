"""A fleet's estimates as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from sqlalchemy.exc import SQLAlchemyError

from hushwire.config import Name
from hushwire_fusion.api.backend import Backend, TheBackend, TheFleet
from hushwire_fusion.api.errors import RETRY_SOON, database_failure
from hushwire_fusion.api.listing import as_json
from hushwire_fusion.query.latest import news

router = APIRouter(tags=["values"])

MOST_STREAMS = 64
_NAP_S = 0.25
_KEEPALIVE_S = 15.0


class EventStream(StreamingResponse):
    media_type = "text/event-stream"


async def _seat(request: Request) -> AsyncIterator[None]:
    seats: asyncio.Semaphore = request.app.state.streams
    if seats.locked():
        raise HTTPException(429, f"the service has reached its limit of {MOST_STREAMS} streams", RETRY_SOON)
    async with seats:
        yield


@router.get(
    "/v1/fleets/{fleet}/stream", status_code=200, response_class=EventStream, dependencies=[Depends(_seat)]
)
async def stream_estimates(
    request: Request,
    record: TheFleet,
    backend: TheBackend,
    prefix: Annotated[Name | None, Query(description="Only names that begin so.")] = None,
    interval_s: Annotated[float, Query(ge=0.1, le=_KEEPALIVE_S, description="Between looks.")] = 1.0,
) -> EventStream:
    """Each event's data is `{"estimates": [...], "retired": [...]}`.

    The first has every estimate. Later ones have those whose value, bound or state changed, and the names of
    sensors that were retired. An `error` event, in the usual format, ends the stream.
    """
    events = _events(_Watch(backend, record.name, prefix or ""), interval_s, request.app.state.is_stopping)
    return EventStream(events, headers={"X-Accel-Buffering": "no"})


class _Watch:
    """What one listener has been told."""

    def __init__(self, backend: Backend, fleet: str, prefix: str) -> None:
        self._backend, self._fleet, self._prefix = backend, fleet, prefix
        self._told: dict[str, object] | None = None

    def look(self) -> bytes | None:
        """The next event's data, if there is anything to tell."""
        fleet = self._backend.catalogue.fleet(self._fleet)
        found = self._backend.snapshots.take(fleet) if fleet and not fleet.retired else []
        present = {item["sensor"]: item for item in found if item["sensor"].startswith(self._prefix)}
        is_first, told = self._told is None, self._told or {}
        self._told = {sensor: news(item) for sensor, item in present.items()}
        changed = [item for sensor, item in present.items() if told.get(sensor) != self._told[sensor]]
        retired = [sensor for sensor in told if sensor not in present]
        return as_json({"estimates": changed, "retired": retired}) if changed or retired or is_first else None


async def _events(watch: _Watch, interval_s: float, is_stopping: Callable[[], bool]) -> AsyncIterator[bytes]:
    look_at = spoke_at = time.monotonic()
    while not is_stopping():
        if (now := time.monotonic()) < look_at:
            await asyncio.sleep(min(look_at - now, _NAP_S))
            continue
        try:
            data = await run_in_threadpool(watch.look)
        except SQLAlchemyError as error:
            yield b"event: error\ndata: %b\n\n" % as_json({"detail": database_failure(error)})
            return
        if data or now - spoke_at >= _KEEPALIVE_S:
            spoke_at = now
            yield b"data: %b\n\n" % data if data else b": proxies close a silent stream\n\n"
        look_at = time.monotonic() + interval_s
