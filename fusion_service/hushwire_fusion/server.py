"""Starts and stops the whole service: the store, the owner's loop, retention and the HTTP server."""

import gc
import logging
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Protocol

import uvicorn
from sqlalchemy import Engine

from hushwire.errors import InputError
from hushwire_fusion.api.app import create_app
from hushwire_fusion.api.backend import Backend
from hushwire_fusion.config import FusionConfig, HttpConfig
from hushwire_fusion.ingest.loop import IngestLoop
from hushwire_fusion.outputs.base import Runner, Source
from hushwire_fusion.outputs.influxdb import InfluxOutput
from hushwire_fusion.outputs.mqtt import MqttOutput
from hushwire_fusion.outputs.mqtt_status import Status, Watchdog
from hushwire_fusion.outputs.webhook import Webhook
from hushwire_fusion.store.catalogue import Catalogue
from hushwire_fusion.store.database import open_database, sole_service
from hushwire_fusion.store.reader import Reader
from hushwire_fusion.store.retention import Retention

log = logging.getLogger(__name__)

LAST_COMMIT_S = 8.0
"""The longest wait for a group of threads when stopping. What is left uncommitted was never acknowledged."""


class Task(Protocol):
    def run(self) -> None: ...

    def stop(self) -> None: ...


def serve(config: FusionConfig, unusable_fleets: Mapping[str, InputError]) -> None:
    """Run until SIGINT or SIGTERM."""
    location = config.database_location()
    with sole_service(location):
        engine = open_database(location)
        try:
            _serve(config, unusable_fleets, engine)
        finally:
            engine.dispose()


def _serve(config: FusionConfig, unusable_fleets: Mapping[str, InputError], engine: Engine) -> None:
    catalogue, service = Catalogue(engine, config.limits.fleets), IngestLoop(config, engine)
    deliverers = [
        InfluxOutput(output, engine, service)
        if output.kind == "influxdb"
        else Webhook(output, engine, service)
        for output in config.outputs
    ]
    reader = Reader(engine, service.attendance)
    backend = Backend(catalogue, reader, service, time.time, [each.sender for each in deliverers])
    app = create_app(config, backend)
    listener = _listen(config.http)
    port = listener.getsockname()[1]
    outputs = list(_outputs(config, Source(catalogue, backend.snapshots, service), reader, port))
    for name, error in (*unusable_fleets.items(), *_apply_fleets(config, catalogue)):
        backend.unapplied[name] = f"[fleets.{name}] in the config was not applied: {error}"
        log.error("%s", backend.unapplied[name])
    server = uvicorn.Server(
        uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=2)
    )
    app.state.is_stopping = lambda: server.should_exit
    # uvicorn raises the signal again once it has stopped, and there is still a last commit to make.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)
    _tune_interpreter()
    retention = [Retention(engine, config.retention_days)] if config.retention_days else []
    # The outputs say `offline` before the loop stops, and the deliverers get its last commit.
    with _beside(server, [*deliverers, *retention]), _beside(server, [service]), _beside(server, outputs):
        log.info("listening on http://%s:%d", config.http.host, port)
        server.run([listener])


def _apply_fleets(config: FusionConfig, catalogue: Catalogue) -> Iterator[tuple[str, InputError]]:
    """Yields each fleet whose table the store refuses, and why. That must not keep the others down."""
    for name, settings in config.fleets.items():
        try:
            fleet = catalogue.configure(name, settings, time.time())
            catalogue.sensors.configure(fleet, settings.sensors)
        except InputError as error:
            yield name, error


def _outputs(config: FusionConfig, source: Source, reader: Reader, port: int) -> Iterator[Task]:
    if republish := config.republish:
        status = Status(republish.prefix, port)
        output = MqttOutput(republish, config.broker, status, reader)
        yield Runner(output, source, republish.interval_s, republish.fleets)
        yield Watchdog(config.broker, status, source.owner)


@contextmanager
def _beside(server: uvicorn.Server, tasks: Sequence[Task]) -> Iterator[None]:
    """Run each task in a thread. One that crashes stops the server, and the process exits with status 1."""
    crashed = threading.Event()

    def run(task: Task) -> None:
        try:
            task.run()
        except Exception:
            log.exception("stopping after an internal error")
            crashed.set()
            server.should_exit = True

    threads = [threading.Thread(target=run, args=[task], daemon=True) for task in tasks]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        for task in tasks:
            task.stop()
        deadline = time.monotonic() + LAST_COMMIT_S
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
    if crashed.is_set():
        raise SystemExit(1)


def _tune_interpreter() -> None:
    gc.freeze()
    # A batch of events is freed without help, and frequent collections would walk the rosters.
    gc.set_threshold(100_000)
    sys.setswitchinterval(0.001)  # a request passes between threads dozens of times, and waits at each


def _listen(http: HttpConfig) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in http.host else socket.AF_INET
        listener = socket.create_server((http.host, http.port), family=family, backlog=1024)
    except OSError as error:
        raise InputError(f"cannot listen on {http.host}:{http.port}: {error.strerror}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # accepted connections inherit it
    return listener
