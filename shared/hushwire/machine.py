"""Putting files, users and services on a machine, for the commands that set one up."""

import base64
import os
import pwd
import shlex
import shutil
import subprocess
import sysconfig
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import NamedTuple, Self

from hushwire.config import Name, Strict
from hushwire.errors import InputError

SCRIPTS = Path(sysconfig.get_path("scripts"))
_HIDDEN_FROM_UNITS = ("/home", "/root", "/tmp", "/var/tmp")


class File(NamedTuple):
    """`owner` and `group` are users of the machine; by default the file is the caller's."""

    path: Path
    text: str
    mode: int = 0o644
    owner: str | None = None
    group: str | None = None


class Credentials(Strict):
    """What the broker's machine gives a new agent. `authority` is the certificate to trust, for TLS."""

    name: Name
    password: str
    authority: str | None = None

    def encode(self) -> str:
        """One line, which survives being pasted."""
        return base64.b64encode(self.model_dump_json().encode()).decode()

    @classmethod
    def decode(cls, line: str) -> Self:
        try:
            return cls.model_validate_json(base64.b64decode(line))
        except ValueError:
            raise InputError("that is not the whole line that `hushwire-fusion add-agent` printed") from None


@dataclass(frozen=True)
class Machine:
    """Under any `root` but /, files name each other there and are the caller's, and nothing is started."""

    root: Path
    say: Callable[[str], None]

    def __post_init__(self) -> None:
        if self.is_real and os.geteuid():
            raise InputError("this sets up /etc and systemd: run it with sudo, or try it with --root FOLDER")

    @property
    def is_real(self) -> bool:
        return self.root == Path("/")

    def command(self, program: str, *arguments: str) -> str:
        """A line for the user to type on this machine."""
        words = [str(SCRIPTS / program), *arguments]
        return shlex.join(["sudo", *words] if self.is_real else [*words, "--root", str(self.root)])

    def shipped(self, package: str, name: str) -> str:
        """A file of this package, with its paths moved to this machine's."""
        text = resources.files(package).joinpath(name).read_text(encoding="utf-8")
        for folder in ("etc/hushwire", "etc/mosquitto", "var/lib/hushwire"):
            text = text.replace(f"/{folder}", str(self.root / folder))
        return text.replace("/opt/hushwire/bin", str(SCRIPTS))

    def unit(self, package: str, service: str) -> File:
        if self.is_real and any(map(SCRIPTS.is_relative_to, _HIDDEN_FROM_UNITS)):
            raise InputError(f"the unit's sandbox hides {SCRIPTS}; install hushwire in /opt/hushwire")
        name = f"{service}.service"
        return File(self.root / "etc/systemd/system" / name, self.shipped(package, name))

    def add_user(self, name: str) -> None:
        if self.is_real and name not in {user.pw_name for user in pwd.getpwall()}:
            run("useradd", "--system", "--user-group", "--shell", "/usr/sbin/nologin", name)

    def write(self, files: Sequence[File], *, force: bool) -> None:
        """Nothing is written if any file differs, unless `force`. Then it stays, as NAME.old."""
        if not force:
            refuse_to_replace(files)
        for file in files:
            if _differs(file):
                self.put(File(Path(f"{file.path}.old"), file.path.read_text(encoding="utf-8"), 0o600))
            if not file.path.exists() or _differs(file):
                self.put(file)

    def put(self, file: File) -> None:
        """Replace a file in one step. Its text is never open to more users than its mode allows."""
        for folder in reversed(file.path.parents):
            if not folder.exists():
                folder.mkdir()
                folder.chmod(0o755)  # whatever the umask, the services must get through
        with tempfile.TemporaryDirectory(dir=file.path.parent) as private:
            draft = Path(private, "draft")
            with draft.open("w", encoding="utf-8") as stream:
                stream.write(file.text)
                stream.flush()
                os.fsync(stream.fileno())
            if self.is_real and (file.owner or file.group):
                try:
                    shutil.chown(draft, file.owner or "root", file.group or "root")
                except LookupError as error:
                    raise InputError(f"cannot hand over {file.path}: {error}") from None
            draft.chmod(file.mode)
            draft.replace(file.path)
        self.say(f"wrote {file.path}")

    def start(self, service: str) -> None:
        """Now and at every boot, with the files as they now stand."""
        if self.is_real:
            run("systemctl", "daemon-reload")
            run("systemctl", "enable", service)
        self.tell(service, "restart")

    def tell(self, service: str, verb: str) -> None:
        if self.is_real:
            run("systemctl", verb, service)
            self.say(f"ran systemctl {verb} {service}")
        else:
            self.say(f"under --root, it is left to you to {verb} {service}")


def refuse_to_replace(files: Sequence[File]) -> None:
    if differing := [str(file.path) for file in files if _differs(file)]:
        raise InputError(
            f"this would replace {', '.join(differing)}. "
            "Add --force to do so, and the present text is kept as NAME.old"
        )


def _differs(file: File) -> bool:
    return file.path.exists() and file.path.read_bytes() != file.text.encode()


def run(*command: str | Path) -> str:
    """A program's output. Raises InputError with its complaint."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        raise InputError(f"this needs the program {command[0]}, which is not installed") from None
    if done.returncode:
        raise InputError(f"{command[0]} {command[1]} failed: {(done.stderr or done.stdout).strip()}")
    return done.stdout
