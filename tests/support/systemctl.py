#!/usr/bin/python3
"""Stands in for systemctl on a test's host: it runs a unit's commands as its user, but has no sandbox.

`boot` starts the enabled units. Nothing is restarted unasked. Output goes to /run/log/UNIT.log.
"""

import os
import pwd
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

ENABLED = Path("/var/lib/enabled-units")
PATIENCE_S = 90


def start(name):
    unit, folders = defaultdict(list), ("/etc/systemd/system", "/lib/systemd/system")
    path = next(path for folder in folders if (path := Path(folder, f"{name}.service")).exists())
    for line in path.read_text().splitlines():
        key, _, value = line.partition("=")
        unit[key].append(value)
    user = pwd.getpwnam([*unit["User"], "root"][0])
    for command in unit["ExecStartPre"]:
        subprocess.run(shlex.split(command), check=True)
    for folder in unit["StateDirectory"]:
        Path("/var/lib", folder).mkdir(0o700, exist_ok=True)
        shutil.chown(Path("/var/lib", folder), user.pw_uid, user.pw_gid)
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as ready,
        Path(f"/run/log/{name}.log").open("a") as log,
    ):
        ready.bind(f"\0{name}")
        process = subprocess.Popen(
            shlex.split(unit["ExecStart"][0]),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=[*unit["WorkingDirectory"], "/"][0],
            env={"PATH": os.environ["PATH"], "NOTIFY_SOCKET": f"@{name}"},
            user=user.pw_uid,
            group=user.pw_gid,
            extra_groups=os.getgrouplist(user.pw_name, user.pw_gid),
        )
        Path(f"/run/{name}.pid").write_text(str(process.pid))
        awaited = [ready, os.pidfd_open(process.pid)]
        if unit["Type"] == ["notify"] and ready not in select.select(awaited, [], [], PATIENCE_S)[0]:
            sys.exit(f"{name} did not start: {Path(log.name).read_text()[-1000:]}")


def send(name, number):
    signal.pidfd_send_signal(process := os.pidfd_open(int(Path(f"/run/{name}.pid").read_text())), number)
    return process


def stop(name, number=signal.SIGTERM):
    with suppress(FileNotFoundError, ProcessLookupError):
        if not select.select([send(name, number)], [], [], PATIENCE_S)[0]:
            sys.exit(f"{name} did not stop")
    Path(f"/run/{name}.pid").unlink(missing_ok=True)


match sys.argv[1:]:
    case ["daemon-reload"]:
        pass
    case ["enable", name]:
        ENABLED.mkdir(exist_ok=True)
        (ENABLED / name).touch()
    case ["boot"]:
        for path in ENABLED.glob("*"):
            start(path.name)
    case ["start" | "restart", name]:
        stop(name)
        start(name)
    case ["stop", name]:
        stop(name)
    case ["kill", "--signal=KILL", name]:
        stop(name, signal.SIGKILL)
    case ["reload", name]:
        send(name, signal.SIGHUP)
    case unknown:
        sys.exit(f"this stand-in cannot {unknown}")
