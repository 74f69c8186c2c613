"""Posts each alarm's opening and closing as JSON, in order, from the log in the store.

A fleet's owner posts its events. One is marked as sent only after the answer, so a crash may repeat it.
"""

import logging

from sqlalchemy import Engine
from sqlalchemy.exc import SQLAlchemyError

from hushwire_fusion.config import WebhookConfig
from hushwire_fusion.outputs.base import Owner
from hushwire_fusion.outputs.sender import Rejected, Sender, Unavailable
from hushwire_fusion.query.alarms import shown
from hushwire_fusion.query.encoding import as_json
from hushwire_fusion.store.alarms import AlarmLog, Event
from hushwire_fusion.store.database import cause

log = logging.getLogger(__name__)

INTERVAL_S = 0.25
EVENTS_PER_QUERY = 100


class Webhook:
    def __init__(self, config: WebhookConfig, engine: Engine, owner: Owner) -> None:
        self.sender = Sender(config, {"Content-Type": "application/json"})
        self._log, self._owner = AlarmLog(engine, config.name), owner

    def run(self) -> None:
        while not self.sender.stopping:
            try:
                self.deliver()
            except Unavailable:
                pass
            except SQLAlchemyError as error:
                self.sender.fail(f"the database failed: {cause(error)}")
            self.sender.rest(INTERVAL_S)

    def stop(self) -> None:
        self.sender.stop()

    def deliver(self) -> None:
        """Post all that is owed. Raises Unavailable."""
        while events := self._log.owed(self._owner.owned, EVENTS_PER_QUERY):
            for event in events:
                if self.sender.stopping:
                    return
                if event.named.fleet in self._owner.owned:
                    self._post(event)
                    self._log.advance(event)
        self.sender.recover()
        self.sender.caught_up()

    def _post(self, event: Event) -> None:
        body = {"event": "opened" if event.is_opening else "closed", **shown(event.named)}
        try:
            self.sender.post(as_json(body))
        except Rejected as rejection:
            self.sender.rejected += 1
            log.error("output %s refused alarm %d: %s", self.sender.name, body["id"], rejection)
        else:
            self.sender.sent += 1
