"""A Debian base made on the spot, so that the tests pull no image."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

SUITE = "trixie"


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout


def host_settings():
    """Files that let apt and pip in an image trust and reach what they do on this host."""
    acquire = output("apt-config", "dump", "Acquire").splitlines(keepends=True)
    return {
        **{
            str(path)[1:]: path.read_bytes()
            for path in Path("/usr/local/share/ca-certificates").glob("*.crt")
        },
        "etc/apt/apt.conf.d/90host": b"".join(
            line for line in acquire if b"Proxy" in line or b"Check-" in line
        ),
        "etc/pip.conf": b"[global]\ncert = /etc/ssl/certs/ca-certificates.crt\ntimeout = 120\n",
    }


def bootstrap(tag, settings):
    with tempfile.TemporaryDirectory(prefix="hushwire-base-") as folder:
        root = Path(folder, "root")
        output("debootstrap", "--variant=minbase", "--include=ca-certificates", SUITE, root)
        for name, content in settings.items():
            (root / name).write_bytes(content)
        output("chroot", root, "sh", "-c", "update-ca-certificates && apt-get clean")
        # As in the official image, installing a package starts no daemon and waits for no disk.
        (root / "etc/dpkg/dpkg.cfg.d/speedup").write_text("force-unsafe-io\npath-exclude /usr/share/doc/*\n")
        (root / "usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
        (root / "usr/sbin/policy-rc.d").chmod(0o755)
        output("tar", "--create", "--file", f"{root}.tar", "--directory", root, ".")
        path = "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        output("docker", "import", "--change", path, f"{root}.tar", tag)


@pytest.fixture(scope="session")
def base_image():
    """HUSHWIRE_BASE_IMAGE if it is set, or else debootstrap's Debian, kept under a tag for next time."""
    if not shutil.which("docker") or subprocess.run(["docker", "info"], capture_output=True).returncode:
        pytest.skip("no container engine answers")
    if image := os.environ.get("HUSHWIRE_BASE_IMAGE"):
        return image
    if not shutil.which("debootstrap") or os.geteuid():
        pytest.skip(f"needs debootstrap and root, or HUSHWIRE_BASE_IMAGE=debian:{SUITE}-slim")
    settings = host_settings()
    digest = hashlib.sha256(repr(sorted(settings.items())).encode()).hexdigest()
    tag = f"hushwire-test-base:{SUITE}-{digest[:8]}"
    if not output("docker", "images", "--quiet", tag):
        bootstrap(tag, settings)
    return tag
