"""A real MQTT broker on loopback: Mosquitto when it is on the PATH, and otherwise amqtt."""

import asyncio
import importlib
import shutil
import sys
from pathlib import Path
from typing import Literal

from hushwire_testbed.processes import Child, free_port, python_command

Kind = Literal["mosquitto", "amqtt"]

OPEN_ACCESS = "allow_anonymous true"


def available() -> Kind:
    return "mosquitto" if shutil.which("mosquitto") else "amqtt"


def start_broker(folder: Path, kind: Kind | None = None, *, extra_config: str = OPEN_ACCESS) -> Child:
    """Start a broker on a free port. `extra_config` is added to Mosquitto's."""
    port = free_port()
    if (kind or available()) == "amqtt":
        importlib.import_module("amqtt")  # so that a missing extra is named here, and not in the child's log
        return Child(python_command(__name__, "serve_amqtt", str(port)), folder / "broker.log", port)
    config = folder / "mosquitto.conf"
    # Started by root, Mosquitto would become another user, who cannot read this folder or die with us.
    config.write_text(
        f"user root\nmax_queued_messages 100000\nset_tcp_nodelay true\n"
        f"listener {port} 127.0.0.1\n{extra_config}\n"
    )
    return Child(["mosquitto", "-c", str(config)], folder / "broker.log", port)


def serve_amqtt() -> None:
    from amqtt.broker import Broker

    async def serve() -> None:
        listeners = {"default": {"type": "tcp", "bind": f"127.0.0.1:{sys.argv[1]}"}}
        plugins = {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}}
        await Broker({"listeners": listeners, "plugins": plugins}).start()
        await asyncio.Event().wait()

    asyncio.run(serve())
