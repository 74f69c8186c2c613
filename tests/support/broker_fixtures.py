import contextlib
import secrets

import pytest

from hushwire.config import checked
from hushwire.mqtt.connect import BrokerConfig, Dialler
from hushwire.mqtt.link import Link
from tests.support.closed_broker import ClosedBroker, missing_programs
from tests.support.links import drive
from tests.support.rig import Rig


@pytest.fixture(scope="module")
def closed(tmp_path_factory):
    if missing := missing_programs():
        pytest.skip(f"needs {', '.join(missing)}")
    with ClosedBroker(tmp_path_factory.mktemp("closed"), ("shed", "barn", "plug")) as broker:
        yield broker


@pytest.fixture(scope="module")
def closed_rig(closed):
    with Rig(closed.folder, broker=closed, config={"broker": closed.by_password("hushwire")}) as rig:
        yield rig


@pytest.fixture
def connect():
    """Makes connected links from a `[broker]` table, and closes them afterwards."""
    with contextlib.ExitStack() as links:

        def connected(broker, *topics, client_id=None, will=None):
            dialler = Dialler(checked(BrokerConfig, broker, "test"), client_id or secrets.token_hex(8), will)
            link = links.enter_context(
                contextlib.closing(Link(dialler, keepalive_s=600, longest_retry_s=0.5))
            )
            link.subscribe(topics)
            drive(link, lambda: link.connected)
            return link

        yield connected
