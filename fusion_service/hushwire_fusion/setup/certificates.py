"""A private authority, and the certificates that it signs. Elliptic-curve keys keep the handshake short."""

import ipaddress
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from hushwire.config import NAME_PATTERN
from hushwire.errors import InputError
from hushwire.machine import File, run

# Python 3.13 refuses an authority that lacks either.
_AUTHORITY = ("basicConstraints=critical,CA:TRUE", "keyUsage=critical,keyCertSign,cRLSign")
_HOST = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}")


def certify(folder: Path, name: str, addresses: Sequence[str] = ()) -> list[File]:
    """The key and certificate of a server at `addresses`, or of a client if there are none.

    They come last, after ca.key and ca.crt if `folder` has none yet. Nothing is written.
    """
    if name == "ca" or not re.fullmatch(NAME_PATTERN, name):
        raise InputError(f"{name!r} is neither 'broker' nor an agent's name")
    extensions = ["basicConstraints=CA:FALSE", "authorityKeyIdentifier=keyid"]
    extensions.append(f"extendedKeyUsage={'serverAuth' if addresses else 'clientAuth'}")
    if addresses:
        extensions.append(f"subjectAltName={','.join(f'{_kind(each)}:{each}' for each in addresses)}")
    with tempfile.TemporaryDirectory() as private:
        drafts = signer = Path(private)
        if (folder / "ca.crt").exists() or (folder / "ca.key").exists():
            signer, made = folder, [name]
        else:
            made = ["ca", name]
            _issue(drafts, "ca", "hushwire authority", _AUTHORITY)
        _issue(drafts, name, name, extensions, "-CA", signer / "ca.crt", "-CAkey", signer / "ca.key")
        return [
            File(folder / f"{stem}.{suffix}", (drafts / f"{stem}.{suffix}").read_text(), mode)
            for stem in made
            for suffix, mode in (("key", 0o600), ("crt", 0o644))
        ]


def is_for(certificate: Path, address: str) -> bool:
    option = "-checkip" if _kind(address) == "IP" else "-checkhost"
    try:
        return "does match" in run("openssl", "x509", "-noout", "-in", certificate, option, address)
    except InputError:  # from version 3.2 a mismatch is also a failure
        return False


def _kind(address: str) -> str:
    try:
        ipaddress.ip_address(address)
    except ValueError:
        if not _HOST.fullmatch(address):
            raise InputError(f"{address!r} is not a host name or an IP address") from None
        return "DNS"
    return "IP"


def _issue(folder: Path, stem: str, subject: str, extensions: Sequence[str], *signer: str | Path) -> None:
    key, certificate = folder / f"{stem}.key", folder / f"{stem}.crt"
    run("openssl", "genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256", "-out", key)
    added = [word for each in ("subjectKeyIdentifier=hash", *extensions) for word in ("-addext", each)]
    request = ("-config", "/dev/null", "-x509", "-days", "3650", "-subj", f"/CN={subject}")
    run("openssl", "req", *request, "-key", key, "-out", certificate, *added, *signer)
