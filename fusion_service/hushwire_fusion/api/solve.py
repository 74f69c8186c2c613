"""Shuffled regression on request. Even the parsing is a worker's, so the service only passes bytes on."""

import asyncio
import contextlib
import os
import signal
import time
from collections.abc import AsyncIterator
from concurrent.futures import BrokenExecutor

from fastapi import APIRouter, HTTPException, Request

from hushwire_fusion.api import problem
from hushwire_fusion.api.errors import RETRY_SOON
from hushwire_fusion.workers import Workers

router = APIRouter(tags=["solver"])

_QUEUE_S = 1.0
_UPLOAD_S = 60.0
_OVERRUN_S = 30.0
_LOOK_S = 0.2


class Lanes:
    """One process for each solve that may run at once, so that one can be ended without harm to the rest."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._free: asyncio.LifoQueue[Workers] = asyncio.LifoQueue()  # the last one used has started already
        for _ in range(count):
            self._free.put_nowait(Workers(1))

    @contextlib.asynccontextmanager
    async def take(self) -> AsyncIterator[Workers]:
        try:
            async with asyncio.timeout(_QUEUE_S):
                lane = await self._free.get()
        except TimeoutError:
            detail = f"the service is busy: it has reached its limit of {self._count} solves at once"
            raise HTTPException(429, detail, RETRY_SOON) from None
        try:
            yield lane
        finally:
            self._free.put_nowait(lane)

    def close(self) -> None:
        while not self._free.empty():
            self._free.get_nowait().close()


_BODY = {"required": True, "content": {"application/json": {"schema": problem.Problem.model_json_schema()}}}


@router.post("/v1/solve", openapi_extra={"requestBody": _BODY})
async def solve(request: Request) -> problem.Solution:
    """Recover x from the shuffled values of A x + noise. Hanging up ends the work."""
    async with request.app.state.lanes.take() as lane:
        try:
            async with asyncio.timeout(_UPLOAD_S):
                body = await request.body()
            return await _solve(request, lane, body)
        except TimeoutError:
            raise HTTPException(408, f"the body did not arrive within {_UPLOAD_S:.0f} s") from None
        except BrokenExecutor:
            raise HTTPException(503, "the solving process died, perhaps for lack of memory") from None


async def _solve(request: Request, lane: Workers, body: bytes) -> problem.Solution:
    process = await asyncio.wrap_future(lane.submit(os.getpid))
    result = asyncio.wrap_future(lane.submit(problem.solve, body))
    deadline = time.monotonic() + problem.MOST_TIME_S + _OVERRUN_S
    while not (await asyncio.wait([result], timeout=_LOOK_S))[0]:
        if time.monotonic() > deadline or request.app.state.is_stopping() or await request.is_disconnected():
            with contextlib.suppress(ProcessLookupError, BrokenExecutor):
                os.kill(process, signal.SIGKILL)
                await result
            raise HTTPException(503, "the solve was ended: it overran its time, or the service is stopping")
    return result.result()
