"""The machine that runs the broker and the service, and gives devices their accounts."""

import secrets
from collections.abc import Mapping

from hushwire.config import secret
from hushwire.errors import InputError
from hushwire.machine import Credentials, File, Machine, refuse_to_replace
from hushwire.settings import FleetSettings
from hushwire_fusion.config import load_config
from hushwire_fusion.setup import fleets
from hushwire_fusion.setup.broker import SERVICE_ACCOUNT, Broker

SERVICE = "hushwire-fusion"
_CONFIG = "etc/hushwire/fusion.toml"


def init(machine: Machine, broker_port: int, http_port: int, *, with_broker: bool, force: bool) -> None:
    """A config or password that exists is kept, even with `force`."""
    config, password_file = machine.root / _CONFIG, machine.root / "etc/hushwire/fusion.password"
    files = [machine.unit(__package__, SERVICE)]
    if config.exists():
        machine.say(f"kept {config}")
        kept, _ = load_config(config)
        broker_port, http_port = kept.broker.port or broker_port, kept.http.port
    else:
        text = machine.shipped(__package__, "fusion.toml").replace("port = 1883", f"port = {broker_port}")
        files.append(File(config, text.replace("port = 8000", f"port = {http_port}")))
    is_new = not password_file.exists()
    password = (not is_new and secret(password_file, "")) or _new_password()
    if is_new:
        files.append(File(password_file, f"{password}\n", 0o640, group=SERVICE))
    broker = Broker(machine, broker_port) if with_broker else None
    files += broker.files() if broker else []
    if not force:
        if broker:
            broker.refuse_if_in_use()
        refuse_to_replace(files)
        if broker and is_new and broker.has_account(SERVICE_ACCOUNT):
            raise InputError(f"{password_file} is missing; add --force to give the service a new password")
    machine.add_user(SERVICE)
    machine.write(files, force=force)
    if not machine.is_real:  # otherwise systemd makes it
        (machine.root / "var/lib" / SERVICE).mkdir(0o700, parents=True, exist_ok=True)
    if broker:
        if is_new or not broker.has_account(SERVICE_ACCOUNT):
            broker.set_password(SERVICE_ACCOUNT, password)
        machine.start("mosquitto")
        machine.start(SERVICE)
        for name in broker.plain_accounts():
            grant = machine.command(SERVICE, "add-agent", name, "--keep-password")
            machine.say(f"{name} can send only plain numbers. If it is an agent, run: {grant}")
        machine.say(f"The dashboard is at http://localhost:{http_port}/.")
        machine.say("Next, run `hushwire-agent init` here, or elsewhere with --broker and this host's name.")
    else:
        machine.say(f"Name your broker in {config}, make {password_file} and its account there agree, and")
        machine.say(f"run: sudo systemctl enable --now {SERVICE}")


class Hub:
    """A machine on which `init` has run."""

    def __init__(self, machine: Machine) -> None:
        if not (machine.root / _CONFIG).exists():
            first = machine.command(SERVICE, "init")
            raise InputError(f"there is no {machine.root / _CONFIG}; first run: {first}")
        self._machine = machine
        self._config, _ = load_config(machine.root / _CONFIG)
        self.broker = Broker(machine, self._config.broker.port)

    def add(
        self,
        name: str,
        wanted: Mapping[str, FleetSettings],
        *,
        is_agent: bool,
        address: str | None,
        tls_port: int,
        keep_password: bool,
        force: bool,
    ) -> Credentials | None:
        """Give a device its fleets and an account. The password comes last, so a failure can be retried."""
        broker = self.broker
        if name in (SERVICE_ACCOUNT, self._config.broker.username):
            raise InputError(f"{name} is the service's own account; give the device another name")
        if keep_password and not broker.has_account(name):
            raise InputError(f"there is no account {name}, so leave out --keep-password")
        if broker.has_account(name) and not (keep_password or force):
            raise InputError(
                f"the account {name} exists. Another device needs another name (`hushwire-agent init "
                "--name`). For the same device, add --force for a new password, or --keep-password"
            )
        fleets.ensure(self._config.http, wanted, self._machine.say)
        authority = broker.authority_for(address, tls_port) if address else None
        if is_agent:
            broker.admit_agent(name)
        credentials = None
        if not keep_password:
            credentials = Credentials(name=name, password=_new_password(), authority=authority)
            broker.set_password(name, credentials.password)
        self._machine.tell("mosquitto", "reload")
        return credentials


def _new_password() -> str:
    return secrets.token_hex(16)
