"""Mosquitto's files on the service's machine: its config, accounts, ACL and certificate."""

import getpass
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from hushwire.errors import InputError
from hushwire.machine import File, Machine, run
from hushwire_fusion.setup import certificates

PORT, TLS_PORT = 1883, 8883
SERVICE_ACCOUNT = "hushwire"
_AGENT_IN_ACL = re.compile(r"^user (\S+)\ntopic write hw/\+/u/\1$", re.MULTILINE)
_ACCESS_SETTING = re.compile(r"^\s*(listener|allow_anonymous|password_file|acl_file|plugin)\s", re.MULTILINE)


class Broker:
    """`port` is the one without TLS, which serves this machine alone."""

    def __init__(self, machine: Machine, port: int | None) -> None:
        if not shutil.which("mosquitto_passwd"):
            raise InputError("Mosquitto is not installed; on Debian, run: sudo apt-get install mosquitto")
        self._machine, self._port = machine, port or PORT
        self._etc = machine.root / "etc/mosquitto"
        self._own = self._etc / "hushwire"

    def files(self) -> list[File]:
        """The config, and the ACL with the agents that it already has."""
        config = self._shipped("mosquitto.conf")
        if self._port != PORT:
            config += f"\nlistener {self._port} 127.0.0.1\n"
        acl = self._shipped("acl") + "".join(map(self._grants, _AGENT_IN_ACL.findall(self._read("acl"))))
        files = [File(self._etc / "conf.d/hushwire.conf", config), self._private("acl", acl)]
        if not self._machine.is_real:  # otherwise the system's package has this one
            main = f"user {getpass.getuser()}\ninclude_dir {self._etc / 'conf.d'}\n"
            files.append(File(self._etc / "mosquitto.conf", main))
        return files

    def refuse_if_in_use(self) -> None:
        """A broker that someone has set up has clients, which our config would shut out."""
        if (self._etc / "conf.d/hushwire.conf").exists():
            return
        for path in (*self._etc.glob("*.conf"), *self._etc.glob("conf.d/*.conf")):
            if setting := _ACCESS_SETTING.search(path.read_text(errors="replace")):
                raise InputError(
                    f"{path} sets {setting[1]}, so this broker has other uses. Add --no-broker to leave it "
                    "alone, or --force to shut out every client that has no hushwire account"
                )

    def plain_accounts(self) -> list[str]:
        """Those that are neither the service's nor an agent's."""
        return sorted(self._accounts().keys() - {SERVICE_ACCOUNT, *_AGENT_IN_ACL.findall(self._read("acl"))})

    def has_account(self, name: str) -> bool:
        return name in self._accounts()

    def set_password(self, name: str, password: str) -> None:
        # By way of a file, which keeps the password out of the list of processes.
        with tempfile.TemporaryDirectory() as private:
            draft = Path(private, "passwords")
            draft.touch(0o600)
            draft.write_text(f"{name}:{password}\n")
            run("mosquitto_passwd", "-U", draft)
            accounts = self._accounts() | {name: draft.read_text().strip()}
        self._machine.put(self._private("passwords", "".join(f"{line}\n" for line in accounts.values())))

    def admit_agent(self, name: str) -> None:
        if name not in _AGENT_IN_ACL.findall(acl := self._read("acl")):
            self._machine.put(self._private("acl", acl + self._grants(name)))

    def open_to(self, addresses: Sequence[str], tls_port: int, *, force: bool) -> None:
        """Serve the network over TLS. The authority's key stays where Mosquitto cannot read it."""
        folder = self._machine.root / "etc/hushwire/authority"
        if (self._own / "ca.crt").exists() and not (folder / "ca.key").exists():
            raise InputError(
                f"agents trust {self._own / 'ca.crt'}, but its key is not in {folder}. Copy its ca.key and "
                "ca.crt there. To start a new authority, which no agent trusts yet, delete the first file"
            )
        *authority, key, certificate = certificates.certify(folder, "broker", addresses)
        trusted = authority[-1].text if authority else (folder / "ca.crt").read_text()
        config = self._shipped("tls.conf").replace(f"listener {TLS_PORT}", f"listener {tls_port}")
        if self._port != PORT:
            config = config.replace(f"listener {PORT} 127.0.0.1\n\n", "")
        files = [
            *authority,
            self._private("broker.key", key.text),
            self._private("broker.crt", certificate.text),
            self._private("ca.crt", trusted),
            File(self._etc / "conf.d/hushwire-tls.conf", config),
        ]
        self._machine.write(files, force=force)
        self._machine.tell("mosquitto", "restart")

    def authority_for(self, address: str, tls_port: int) -> str:
        """What an agent that dials this address must trust. The first such agent opens the broker."""
        certificate = self._own / "broker.crt"
        if not certificate.exists():
            self.open_to([address], tls_port, force=False)
        elif not certificates.is_for(certificate, address):
            renewal = self._machine.command("hushwire-fusion", "tls", "--force", address)
            raise InputError(
                f"{certificate} is not for {address}. To renew it, add every address that other agents "
                f"use to this, and run it: {renewal}"
            )
        return (self._own / "ca.crt").read_text()

    def _accounts(self) -> dict[str, str]:
        return {line.partition(":")[0]: line for line in self._read("passwords").splitlines()}

    def _grants(self, agent: str) -> str:
        return self._shipped("agent.acl").replace("AGENT", agent)

    def _shipped(self, name: str) -> str:
        return self._machine.shipped(__package__, name)

    def _read(self, name: str) -> str:
        return path.read_text(encoding="utf-8") if (path := self._own / name).exists() else ""

    def _private(self, name: str, text: str) -> File:
        return File(self._own / name, text, 0o600, "mosquitto", "mosquitto")
