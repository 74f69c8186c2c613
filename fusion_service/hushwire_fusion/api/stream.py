"""A fleet's estimates as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.sse import EventSourceResponse, ServerSentEvent
from sqlalchemy.exc import SQLAlchemyError

from hushwire.config import Name
from hushwire_fusion.api.backend import Backend, TheBackend, TheFleet
from hushwire_fusion.api.errors import RETRY_SOON, database_failure
from hushwire_fusion.query.encoding import as_json
from hushwire_fusion.query.feed import Difference, Feed

router = APIRouter(tags=["values"])

MOST_STREAMS = 64
_LONGEST_SLEEP_S = 0.25  # so that a stream soon notices that the service is stopping
_LONGEST_INTERVAL_S = 15.0


async def _limit_streams(request: Request) -> AsyncIterator[None]:
    streams: asyncio.Semaphore = request.app.state.streams
    if streams.locked():
        raise HTTPException(429, f"the service has reached its limit of {MOST_STREAMS} streams", RETRY_SOON)
    async with streams:
        yield


@router.get(
    "/v1/fleets/{fleet}/stream",
    status_code=200,
    response_class=EventSourceResponse,
    dependencies=[Depends(_limit_streams)],
)
async def stream_estimates(
    request: Request,
    record: TheFleet,
    backend: TheBackend,
    prefix: Annotated[Name | None, Query(description="Only names that begin so.")] = None,
    interval_s: Annotated[float, Query(ge=0.1, le=_LONGEST_INTERVAL_S, description="Between looks.")] = 1.0,
) -> AsyncIterator[ServerSentEvent]:
    """Each event's data is `{"estimates": [...], "retired": [...]}`.

    The first has every estimate. Later ones have those whose value, bound, state or alarm changed, and the
    names of sensors that were retired. An `error` event, in the usual format, ends the stream.
    """
    feed, is_first, due = Feed(), True, time.monotonic()
    while not request.app.state.is_stopping():
        if (left_s := due - time.monotonic()) > 0:
            await asyncio.sleep(min(left_s, _LONGEST_SLEEP_S))
            continue
        try:
            changed, removed, _ = await run_in_threadpool(_advance, feed, backend, record.name, prefix or "")
        except SQLAlchemyError as error:
            yield ServerSentEvent(event="error", data={"detail": database_failure(error)})
            return
        if changed or removed or is_first:
            data = {"estimates": [change.new for change in changed], "retired": removed}
            # FastAPI's own encoder would hold up the event loop for a large fleet.
            yield ServerSentEvent(raw_data=(await run_in_threadpool(as_json, data)).decode())
        is_first, due = False, time.monotonic() + interval_s


def _advance(feed: Feed, backend: Backend, name: str, prefix: str) -> Difference:
    fleet = backend.catalogue.fleet(name)
    found = backend.snapshots.take(fleet) if fleet and not fleet.retired else []
    return feed.advance(estimate for estimate in found if estimate["sensor"].startswith(prefix))
