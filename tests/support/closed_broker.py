"""Mosquitto with the files that `hushwire-fusion init` installs, and only their paths and ports changed."""

import re
import shutil
import subprocess
from pathlib import Path

from hushwire.machine import Machine
from hushwire_fusion.setup import certificates
from hushwire_testbed.processes import Child, free_port

SHIPPED = Path(certificates.__file__).parent
PROGRAMS = ("mosquitto", "mosquitto_passwd", "openssl")


def missing_programs():
    return [program for program in PROGRAMS if not shutil.which(program)]


def certify(folder, name, *addresses):
    Machine(folder, lambda _: None).write(certificates.certify(folder, name, addresses), force=True)


class ClosedBroker(Child):
    """Passwords on `port`, and over TLS on `tls_port`; client certificates on `certificate_port`.

    The ACL's commented example is switched on, and the user "spy" may do anything. Every user is an
    agent, except those that the example gives other work.
    """

    def __init__(self, folder, users):
        self.folder = folder
        port, self.tls_port, self.certificate_port = free_port(), free_port(), free_port()
        certify(folder, "broker", "127.0.0.1")
        agents = [user for user in users if user not in ("plug", "homeassistant")]
        users = ("hushwire", "spy", *users)
        for user in users:
            (folder / f"{user}.password").write_text(f"secret-of-{user}\n")
        (folder / "passwords").write_text("".join(f"{user}:secret-of-{user}\n" for user in users))
        subprocess.run(["mosquitto_passwd", "-U", folder / "passwords"], check=True, capture_output=True)
        grants = "".join(_shipped("agent.acl").replace("AGENT", agent) for agent in agents)
        (folder / "acl").write_text(_uncommented(_shipped("acl")) + grants + "user spy\ntopic readwrite #\n")

        local, _, tls = _shipped("tls.conf").partition("listener 8883")
        parts = [
            "user root",
            _shipped("mosquitto.conf"),
            local.replace("listener 1883", f"listener {port}"),
            f"listener {self.tls_port} 127.0.0.1{tls}",
            f"listener {self.certificate_port} 127.0.0.1{_uncommented(tls)}",
        ]
        config = folder / "mosquitto.conf"
        config.write_text("\n".join(parts).replace("/etc/mosquitto/hushwire", str(folder)))
        super().__init__(["mosquitto", "-c", str(config)], folder / "broker.log", port)

    def by_password(self, user):
        """A `[broker]` table."""
        return {"port": self.port, "username": user, "password_file": self.folder / f"{user}.password"}

    def by_tls(self, user):
        return self.by_password(user) | {"port": self.tls_port, "ca_file": self.folder / "ca.crt"}

    def by_certificate(self, name):
        certify(self.folder, name)
        return {
            "port": self.certificate_port,
            "ca_file": self.folder / "ca.crt",
            "cert_file": self.folder / f"{name}.crt",
            "key_file": self.folder / f"{name}.key",
        }


def _shipped(name):
    return (SHIPPED / name).read_text()


def _uncommented(text):
    return re.sub(r"^#(?=\w)", "", text, flags=re.MULTILINE)
