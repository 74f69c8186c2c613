"""The thread that republishes. It has its own connection and reads the store, so the owner does no work."""

import hashlib
import logging
import socket
import time

from sqlalchemy.exc import SQLAlchemyError

from hushwire.mqtt.connect import BrokerConfig, Dialler
from hushwire.mqtt.link import Link
from hushwire.protocol import topics
from hushwire.protocol.frames import Message
from hushwire_fusion.api.backend import Backend
from hushwire_fusion.config import RepublishConfig
from hushwire_fusion.outputs.home_assistant import Mirror, presence
from hushwire_fusion.store.database import cause

log = logging.getLogger(__name__)

_KEEPALIVE_S = 30


class Publisher:
    """Speaks for the fleets that this instance owns. The HTTP `port` tells instances on one machine apart."""

    def __init__(self, config: RepublishConfig, broker: BrokerConfig, backend: Backend, port: int) -> None:
        self._config, self._backend = config, backend
        # The same after a restart, so the broker sends the old connection's will before the new one speaks.
        instance = hashlib.sha256(f"{socket.gethostname()}:{port}".encode()).hexdigest()[:8]
        self._status_topic = topics.status(config.prefix, instance)
        self._will = presence(self._status_topic, online=False)
        dialler = Dialler(broker, f"hushwire-out-{instance}", self._will)
        self._link = Link(dialler, keepalive_s=_KEEPALIVE_S, longest_retry_s=5)
        self._link.subscribe([topics.estimate(config.prefix, "+", "+")])
        self._stopping = False

    def stop(self) -> None:
        self._stopping = True
        self._link.wake()

    def run(self) -> None:
        try:
            while not self._stopping:
                self._link.poll(1)
                self._serve_connection()
        finally:
            self._link.publish([self._will])  # a clean disconnection sends no will
            self._link.close()

    def _serve_connection(self) -> None:
        session, mirror = self._link.session, Mirror(self._config, self._status_topic)
        due, was_online = 0.0, None
        while self._link.connected and self._link.session == session and not self._stopping:
            if time.monotonic() >= due:
                messages = self._update(mirror)
                online = messages is not None and not self._backend.owner.problem
                self._link.publish(messages or [])
                # Last, so that no value from before an outage is shown as live.
                if online != was_online:
                    self._link.publish([presence(self._status_topic, online=online)])
                due, was_online = time.monotonic() + self._config.interval_s, online
            mirror.overhear(self._link.poll(min(due - time.monotonic(), _KEEPALIVE_S / 4)))

    def _update(self, mirror: Mirror) -> list[Message] | None:
        """None if the store cannot be read."""
        catalogue, snapshots, owned = (
            self._backend.catalogue,
            self._backend.snapshots,
            self._backend.owner.owned,
        )
        wanted = self._config.fleets
        try:
            found = {
                (fleet.name, fleet.schedule.settings.unit): (
                    snapshots.take(fleet) if wanted is None or fleet.name in wanted else []
                )
                for fleet in catalogue.fleets()
                if fleet.name in owned
            }
            return mirror.update(found, [fleet.name for fleet in catalogue.fleets(retired=True)])
        except SQLAlchemyError as error:
            log.warning("cannot republish, as the database failed: %s", cause(error))
            return None
