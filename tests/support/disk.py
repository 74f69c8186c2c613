"""A disk that can be filled."""

import contextlib
import resource
import subprocess
import sys

import pytest


class Disk(contextlib.ExitStack):
    """`folder` is a small tmpfs where mounting is allowed. Elsewhere a file size limit stands in."""

    def __init__(self, folder):
        super().__init__()
        if sys.platform != "linux":
            pytest.skip("filling a disk needs Linux")
        folder.mkdir()
        self.folder, self._ballast = folder, folder / "ballast"
        mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]
        self.real = subprocess.run(mount, capture_output=True).returncode == 0
        if self.real:
            self.callback(subprocess.run, ["umount", "--lazy", folder], check=True)

    def fill(self, pid):
        if not self.real:
            # Less than one page of a database, and enough for a short log.
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (4000, resource.RLIM_INFINITY))
            return
        with contextlib.suppress(OSError), self._ballast.open("ab", buffering=0) as ballast:
            while True:
                ballast.write(bytes(2**16))

    def free(self, pid):
        if self.real:
            self._ballast.unlink()
        else:
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
