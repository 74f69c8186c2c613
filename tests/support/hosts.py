"""Machines made of namespaces, each with its own processes, network, users and system folders.

A host sees this machine's system through overlays, and its changes go to a *card*: a file system in a file.
Nothing is changed outside the host's folder, and every host ends with the process that made it.
"""

import ctypes
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psutil

PYTHON = "/usr/bin/python3"
"""The system's own, since the services' users may have no way into that of the tests."""
PROGRAMS = ("curl", "git", "ip", "mkfs.ext4", "nsenter", "unshare", "useradd", PYTHON)
HUB_NAME, HUB_ADDRESS, HUB_MAC = "hub.test", "192.0.2.1", "02:00:00:00:00:01"

_PATH = "/usr/local/bin:/usr/sbin:/usr/bin"
_CLONE_NEWNET = 0x40000000
# With a long `commit`, the card changes only when something on it is synced.
_BOOT = """
mount -o loop,commit=600 card.img card
for folder in etc var usr/local; do
  mkdir -p card/upper/$folder card/work/$folder
  mount -t overlay -o lowerdir=/$folder,upperdir=card/upper/$folder,workdir=card/work/$folder card /$folder
done
install "$3" /usr/local/bin/systemctl
mount --bind "$2" /opt
mount -t tmpfs run /run
mkdir /run/log
mount --bind log /run/log
mount --bind sys /sys
echo "$1" > /proc/sys/kernel/hostname
ip link set lo up
echo booted
read -r until_the_power_goes
"""


def lacking():
    """What this machine would need to make hosts."""
    trials = {
        "python3-venv": [PYTHON, "-c", "import ensurepip"],
        "root, with the right to make namespaces": ["unshare", "--mount", "--net", "true"],
        "loop devices": ["test", "-w", "/dev/loop-control"],
    }
    return [program for program in PROGRAMS if not shutil.which(program)] or [
        need for need, trial in trials.items() if subprocess.run(trial, capture_output=True).returncode
    ]


def start_install(software, requirement):
    """Into /opt/hushwire, where /opt is the folder `software`. It uses this machine's package index."""
    software.mkdir(0o755)
    script = f'mount --bind "$0" /opt; {PYTHON} -m venv /opt/hushwire; /opt/hushwire/bin/pip install -q "$1"'
    return subprocess.Popen(
        ["unshare", "--mount", "sh", "-ec", script, software, requirement],
        env={name: value for name, value in os.environ.items() if name != "PYTHONPATH"},
        umask=0o022,
    )


class Host:
    """`software` is its /opt, `sysfs` its /sys, and `logs` has each unit's output."""

    def __init__(self, folder, software):
        self.name, self._folder, self._software = folder.name, folder, software
        self.sysfs, self.logs, self._card = folder / "sys", folder / "log", folder / "card.img"
        for each in self.sysfs, self.logs, folder / "card":
            each.mkdir(0o755, parents=True)
        subprocess.run(["mkfs.ext4", "-q", self._card, "64M"], check=True, capture_output=True)
        self._power_on()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._unshare.communicate()

    def run(self, line, stdin="", status=0):
        """What a line of shell prints, as root."""
        enter = [
            "nsenter",
            "--target",
            str(self.pid),
            "--mount",
            "--uts",
            "--net",
            "--pid",
            "sh",
            "-ec",
            line,
        ]
        done = subprocess.run(
            enter, input=stdin, capture_output=True, text=True, env={"PATH": _PATH}, umask=0o022
        )
        assert done.returncode == status, f"{self.name}: {line}\n{done.stdout}{done.stderr}"
        return done.stdout

    def _power_on(self):
        namespaces = ["--mount", "--uts", "--net", "--pid", "--fork", "--mount-proc"]
        script = [
            "bash",
            "-ec",
            _BOOT,
            "boot",
            self.name,
            self._software,
            Path(__file__).with_name("systemctl.py"),
        ]
        self._unshare = unshare = subprocess.Popen(
            ["unshare", *namespaces, *script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=self._folder,
            env={"PATH": _PATH},
            umask=0o022,
        )
        assert unshare.stdout.readline() == b"booted\n"
        self.pid = psutil.Process(unshare.pid).children()[0].pid


class Hub(Host):
    def __init__(self, folder, software):
        super().__init__(folder, software)
        self.run(f"ip link add lan address {HUB_MAC} up type bridge; ip address add {HUB_ADDRESS}/24 dev lan")

    @contextmanager
    def network(self):
        """Meanwhile this thread, and whatever it starts, has the hub's network and so its loopback."""
        with Path("/proc/thread-self/ns/net").open() as own, Path(f"/proc/{self.pid}/ns/net").open() as hubs:
            _enter(hubs)
            try:
                yield
            finally:
                _enter(own)


class Pi(Host):
    """A host with a link to the hub. `number` is the last of its address."""

    def __init__(self, folder, software, hub, number):
        super().__init__(folder, software)
        self._hub, self._number, self._earlier_bytes = hub, number, 0
        self._connect()
        self.run(f"echo {HUB_ADDRESS} {HUB_NAME} >> /etc/hosts")

    @property
    def ip_bytes(self):
        """The kernel's count of all IP packets that the host has sent and received, over all its boots."""
        if self._unshare.returncode is not None:
            return self._earlier_bytes
        lines = Path(f"/proc/{self.pid}/net/netstat").read_text().splitlines()
        counts = dict(zip(*(line.split() for line in lines if line.startswith("IpExt:")), strict=True))
        return self._earlier_bytes + int(counts["InOctets"]) + int(counts["OutOctets"])

    def cut_link(self):
        """Without a sound, as a mobile link fails."""
        self._hub.run(f"ip link set {self.name} nomaster")

    def mend_link(self):
        self._hub.run(f"ip link set {self.name} master lan")

    def cut_power(self):
        """The card keeps only what had reached it, and none of what the kernel was holding in memory."""
        self._hub.run(f"ip link delete {self.name}")
        for process in psutil.Process(self.pid).children(recursive=True):
            process.suspend()
        self._earlier_bytes = self.ip_bytes
        remains = self._card.with_suffix(".cut")
        subprocess.run(["cp", "--sparse=always", self._card, remains], check=True)
        self._unshare.communicate()
        remains.replace(self._card)

    def boot(self):
        self._power_on()
        self._connect()
        self.run("systemctl boot")

    def _connect(self):
        """Packets are as small as on a real link. Neither end asks for the other, as on a modem's."""
        mac, address = f"02:00:00:00:00:{self._number:02x}", f"192.0.2.{self._number}"
        veth = f"ip link add {self.name} netns {self._hub.pid} gso_max_segs 1 type veth"
        peer = f"peer eth0 netns {self.pid} gso_max_segs 1 address {mac}"
        subprocess.run(f"{veth} {peer}".split(), check=True)
        self._hub.run(
            f"ip link set {self.name} master lan up; ip neighbour replace {address} lladdr {mac} dev lan"
        )
        self.run(
            f"ip address add {address}/24 dev eth0; ip link set eth0 up;"
            f"ip neighbour replace {HUB_ADDRESS} lladdr {HUB_MAC} dev eth0"
        )


def _enter(network):
    if ctypes.CDLL(None, use_errno=True).setns(network.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")
