"""Starts and stops the whole service: the store, the owner's loop and the HTTP server."""

import contextlib
import logging
import signal
import socket
import threading
import time

import uvicorn

from hushwire.config import secret
from hushwire.errors import InputError
from hushwire_fusion.api.app import create_app
from hushwire_fusion.api.backend import Backend
from hushwire_fusion.config import FusionConfig, HttpConfig
from hushwire_fusion.republish.publisher import Publisher
from hushwire_fusion.service import Service
from hushwire_fusion.store.catalogue import Catalogue
from hushwire_fusion.store.database import open_database
from hushwire_fusion.store.locks import lock_file
from hushwire_fusion.store.reader import Reader

log = logging.getLogger(__name__)


def serve(config: FusionConfig) -> None:
    """Run until SIGINT or SIGTERM."""
    engine = open_database(secret(config.database_file, "HUSHWIRE_DATABASE") or config.database)
    with lock_file(engine) or contextlib.nullcontext():
        catalogue = Catalogue(engine, config.limits.fleets)
        service = Service(config, engine)
        backend = Backend(catalogue, Reader(engine), service, time.time)
        app = create_app(config, backend)
        listener = _listen(config.http)
        port = listener.getsockname()[1]
        publisher = config.republish and Publisher(config.republish, config.broker, backend, port)
        for name, settings in config.fleets.items():
            catalogue.put(name, settings, time.time(), from_config=True)
        server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=2)
        )

        app.state.is_stopping = lambda: server.should_exit

        def own_fleets() -> None:
            try:
                service.run()
            finally:
                crashed = not server.should_exit
                server.should_exit = True
                outcome.append(crashed)

        outcome: list[bool] = []
        owner = threading.Thread(target=own_fleets, name="owner")
        # uvicorn raises the signal again once it has stopped, and there is still a last commit to make.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, server.handle_exit)
        owner.start()
        log.info("listening on http://%s:%d", config.http.host, port)
        try:
            with publisher.running() if publisher else contextlib.nullcontext():
                server.run([listener])
        finally:
            service.stop()
            owner.join()
            engine.dispose()
        if any(outcome):
            raise SystemExit(1)


def _listen(http: HttpConfig) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in http.host else socket.AF_INET
        listener = socket.create_server((http.host, http.port), family=family, backlog=1024)
    except OSError as error:
        raise InputError(f"cannot listen on {http.host}:{http.port}: {error.strerror}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # accepted connections inherit it
    return listener
