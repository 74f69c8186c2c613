from types import SimpleNamespace

from sqlalchemy.exc import SQLAlchemyError

from hushwire.settings import FleetSettings
from hushwire_fusion.outputs.base import Output, Runner, Source

FLEET = SimpleNamespace(name="f", schedule=SimpleNamespace(settings=FleetSettings()))


class Script(Output):
    """Each step is the connection's number, and the one sensor's value or the store's error."""

    def __init__(self, *steps):
        self.written, self.closed, self._steps = [], False, list(steps)
        catalogue = SimpleNamespace(fleets=lambda retired=False: [] if retired else [FLEET])
        self.runner = Runner(self, Source(catalogue, self, SimpleNamespace(owned={"f"}, problem=None)), 0)

    def take(self, _fleet):
        if isinstance(self._value, Exception):
            raise self._value
        return [{"sensor": "a", "value": self._value, "bound": 0.5, "state": "inferred"}]

    def wait(self, timeout_s):
        connection, self._value = self._steps.pop(0)
        if not self._steps:
            self.runner.stop()
        return connection

    def write(self, update):
        values = [change.new["value"] for fleet in update.fleets for change in fleet.difference.changed]
        self.written.append((values, update.healthy))

    def close(self):
        self.closed = True


def test_an_output_gets_changes_while_connected_and_everything_on_a_new_connection():
    output = Script((1, 5.0), (1, 5.0), (1, 6.0), (None, 7.0), (2, 6.0))
    output.runner.run()
    assert output.written == [([5.0], True), ([], True), ([6.0], True), ([6.0], True)]
    assert output.closed


def test_a_failed_store_withdraws_the_values_until_it_is_back():
    output = Script((1, 5.0), (1, SQLAlchemyError("gone")), (1, 5.0))
    output.runner.run()
    assert output.written == [([5.0], True), ([None], False), ([5.0], True)]
