"""`hushwire-agent init` and `join`: a device's config, unit and credentials."""

import json
import shlex
import socket
import subprocess
import tomllib
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

from hushwire.config import checked, load, read_text
from hushwire.errors import InputError
from hushwire.machine import SCRIPTS, Credentials, File, Machine, refuse_to_replace
from hushwire_agent.config import AgentConfig
from hushwire_agent.setup.period import suitable_period_s
from hushwire_agent.setup.survey import assignments, survey

SERVICE = "hushwire-agent"
CONFIG = Path("etc/hushwire/agent.toml")
_LOCAL_HOST = "127.0.0.1"


class _Draft(NamedTuple):
    """A config, and the fleets that it needs: their units by name, and the period for those that are new."""

    file: File
    units: dict[str, str]
    period_s: float


@dataclass(frozen=True)
class Device:
    """`host` and `port` are the broker's, where they are not those of this machine."""

    name: str
    sysfs: Path
    host: str | None
    port: int | None
    data_plan: str | None
    period_s: float | None

    def write_config(self, machine: Machine, path: Path, *, force: bool) -> None:
        """The config alone, for a broker and a service that are set up in some other way."""
        draft = self._draft(machine, path, {"host": self.host, "port": self.port}, state_dir=None)
        machine.write([draft.file], force=force)
        machine.say("The service needs these fleets. For any that it lacks, run on its machine:")
        for fleet, unit in draft.units.items():
            body = shlex.quote(json.dumps({"unit": unit, "period_s": draft.period_s}, ensure_ascii=False))
            machine.say(f"  curl -X PUT localhost:8000/v1/fleets/{fleet} --json {body}")

    def install(self, machine: Machine, *, force: bool) -> None:
        """With the service on this machine, also get an account and start. Otherwise say how to."""
        etc = machine.root / "etc/hushwire"
        config, password = machine.root / CONFIG, etc / "agent.password"
        broker = {
            "host": self.host or _LOCAL_HOST,
            "port": self.port if self.host else self.port or _local_port(machine),
            "username": self.name,
            "password_file": password,
            "ca_file": etc / "ca.crt" if self.host else None,
        }
        draft = self._draft(machine, config, broker, state_dir=machine.root / "var/lib" / SERVICE)
        files = [draft.file, machine.unit(__package__, SERVICE)]
        if not force:
            refuse_to_replace(files)
        account = _values(config).get("broker", {}).get("username")
        has_joined = password.exists() and account == self.name
        has_joined &= not self.host or (etc / "ca.crt").exists()
        request = ["add-agent", self.name, "--period", f"{draft.period_s:g}"]
        for fleet, unit in draft.units.items():
            request += ["--fleet", f"{fleet}={unit}"]
        request += ["--keep-password"] * has_joined
        if self.host:
            request += ["--address", self.host, *(["--tls-port", str(self.port)] if self.port else [])]
        else:
            if password.exists() and not (has_joined or force):
                raise InputError(f"this would replace {password}. Add --force to do so")
            # A device that changes its name must not take another's account.
            renew = force and not has_joined and account in (None, self.name)
            line = _ask_local_service(machine, request + ["--force"] * renew)
            files += [] if has_joined else _secrets(machine, Credentials.decode(line))
        machine.add_user(SERVICE)
        machine.write(files, force=force)
        if has_joined or not self.host:
            machine.start(SERVICE)
        machine.say(f"For a door, a meter or any other sensor, see the examples in {config}.")
        if self.host:
            machine.say(
                f"On {self.host}, run:\n  sudo /opt/hushwire/bin/hushwire-fusion {shlex.join(request)}"
            )
        if self.host and not has_joined:
            machine.say(f"Then paste the line that it prints into:\n  {machine.command(SERVICE, 'join')}")

    def _draft(self, machine: Machine, path: Path, broker: dict[str, Any], state_dir: Path | None) -> _Draft:
        """What this agent's earlier config sets is kept, unless an option sets it too."""
        values = _values(path)
        kept = values if values.get("name", self.name) == self.name else {}
        earlier = load(AgentConfig, path) if kept else None
        found = survey(self.name, self.sysfs, earlier)
        machine.say("\n  ".join(["Found:", *(assignments(found.sensors) or ["no new sensor"])]))
        sensors = kept.pop("sensors", {}) | found.sensors
        broker = _broker_table(kept.pop("broker", {}), broker)
        kept_plan = kept.pop("data_plan", None)
        text = Template(machine.shipped(__package__, "agent.toml")).substitute(
            name=self.name,
            agent="\n".join(assignments({"name": self.name, "state_dir": state_dir} | kept)),
            data_plan="".join(assignments({"data_plan": self.data_plan or kept_plan}))
            or '#data_plan = "2 MB/month"',
            broker="\n".join(assignments(broker)),
            sensors="\n".join(assignments(sensors)),
        )
        config = checked(AgentConfig, tomllib.loads(text), "the new config")
        return _Draft(File(path, text), found.units, self.period_s or suitable_period_s(config))


def default_name(config: Path) -> str:
    """A new name would start the config afresh, so the one that it has comes first."""
    return str(_values(config).get("name", socket.gethostname().partition(".")[0]))


def join(machine: Machine, credentials: Credentials, *, force: bool) -> None:
    path = machine.root / CONFIG
    if not path.exists():
        raise InputError(f"there is no {path}; first run `hushwire-agent init --broker HOST`")
    config = load(AgentConfig, path)
    if credentials.name != config.name:
        raise InputError(f"these credentials are for {credentials.name}, and this agent is {config.name}")
    if config.broker.ca_file and not credentials.authority:
        raise InputError(
            f"these credentials lack TLS; run add-agent again with --force --address {config.broker.host}"
        )
    machine.write(_secrets(machine, credentials), force=force)
    machine.start(SERVICE)


def _broker_table(earlier: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """A key that is given as None keeps its earlier value, unless that was for another host."""
    table = {"host": _LOCAL_HOST} | earlier
    has_moved = given["host"] not in (None, table["host"])
    return table | {key: value for key, value in given.items() if value is not None or has_moved}


def _secrets(machine: Machine, credentials: Credentials) -> list[File]:
    etc = machine.root / "etc/hushwire"
    authority = [File(etc / "ca.crt", credentials.authority)] if credentials.authority else []
    return [File(etc / "agent.password", f"{credentials.password}\n", 0o640, group=SERVICE), *authority]


def _local_port(machine: Machine) -> int | None:
    path = machine.root / "etc/hushwire/fusion.toml"
    if not path.exists():
        raise InputError(
            f"the service is not set up here. First run `{machine.command('hushwire-fusion', 'init')}`, or "
            "name its machine with --broker. For a config alone, run `hushwire-agent init agent.toml`"
        )
    port: int | None = _values(path).get("broker", {}).get("port")
    return port


def _values(path: Path) -> dict[str, Any]:
    """Empty if the file is missing or is not TOML: `init` is also how such a config is replaced."""
    try:
        return tomllib.loads(read_text(path))
    except ValueError:
        return {}


def _ask_local_service(machine: Machine, request: list[str]) -> str:
    """By its command, as from another machine, since the agent imports nothing of the service."""
    command = [str(SCRIPTS / "hushwire-fusion"), *request, "--root", str(machine.root)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise InputError(done.stderr.strip().rpartition("Error: ")[2])
    for line in done.stderr.splitlines():
        if "hushwire-agent join" not in line:
            machine.say(line)
    return done.stdout
