"""What a simulated agent's container runs: the real agent, on synthetic sensors, under an enrolled name."""

import logging
import signal
import socket
import sys
import time
import zlib
from collections.abc import Callable
from pathlib import Path

import click

from hushwire.cli import log_to_stderr
from hushwire.mqtt.connect import BrokerConfig
from hushwire_agent.config import AgentConfig
from hushwire_agent.runtime.loop import AgentLoop
from hushwire_agent.sources import Feeds
from hushwire_agent.sources.playback import Synthetic
from hushwire_agent.sources.source import Reader
from hushwire_testbed.containers.ledger import LedgerWriter

log = logging.getLogger("hushwire_agent")

BROKER = "broker"
ENROLMENT_PORT = 1884
PASSWORD_FILE = Path("/tmp/password")
WELCOME_FILE = Path("/tmp/welcome")
"""Touched on every turn of the loop while the service is known to listen. The health check reads its age."""

DECIMALS = 4
"""A logged reading is as short as a real sensor's, so history must have it bit for bit."""

SIGNAL = Synthetic(period_slots=300, spread=0, noise=0)
"""What every sensor of the sums fleet watches."""


def source(fleet: str, sensor: str) -> Synthetic:
    """In the events fleet each sensor goes its own way. Either kind depends on the sensor's name alone."""
    seed = zlib.crc32(sensor.encode())
    if fleet == "sums":
        return SIGNAL.model_copy(update={"sensor_seed": seed, "noise": 0.02})
    return Synthetic(seed=seed, sensor_seed=seed)


class Logged(Synthetic):
    name: str
    on_read: Callable[[int, str, float], None]

    def reader(self, feeds: Feeds) -> Reader:
        read = super().reader(feeds)

        def read_and_log(slot: int) -> float:
            self.on_read(slot, self.name, value := round(read(slot), DECIMALS))
            return value

        return read_and_log


def enrol() -> tuple[str, str]:
    """This container's name and a new password, once the broker's container gives them."""
    log.info("asking %s:%d for a name and password", BROKER, ENROLMENT_PORT)
    while True:
        try:
            with socket.create_connection((BROKER, ENROLMENT_PORT), timeout=30) as connection:
                answer = connection.makefile().readline()
        except OSError:
            time.sleep(0.5)
            continue
        if not answer:
            raise click.ClickException("the broker did not enrol this container; its log says why")
        name, password = answer.split()
        return name, password


@click.command()
@click.argument("fleet", type=click.Choice(["events", "sums"]))
@click.option("--sensors", type=click.IntRange(1), required=True)
@click.option("--ledger", is_flag=True, help="Print every reading, and count the messages.")
def main(fleet: str, sensors: int, ledger: bool) -> None:
    log_to_stderr()
    name, password = enrol()
    PASSWORD_FILE.write_text(password)
    names = [f"{name}.{number:02}" for number in range(1, sensors + 1)]
    sources = {sensor: source(fleet, sensor) for sensor in names}
    writer = LedgerWriter(sys.stdout)
    if ledger:
        sources = {
            sensor: Logged(**plain.model_dump(), name=sensor, on_read=writer.read)
            for sensor, plain in sources.items()
        }

    def alive() -> None:
        if runner.agent.welcome:
            WELCOME_FILE.touch()

    broker = BrokerConfig(host=BROKER, username=name, password_file=PASSWORD_FILE)
    config = AgentConfig(fleet=fleet, name=name, broker=broker, sensors=dict(sources))
    runner = AgentLoop(config, channel=writer.channel if ledger else list, alive=alive)
    if ledger:
        writer.watch(runner.agent)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: runner.stop())
    runner.run()


if __name__ == "__main__":
    main()
