"""Building the images from a clone, with the Dockerfiles that the compose file uses."""

from collections import deque
from collections.abc import Callable
from pathlib import Path

from docker import DockerClient

from hushwire.errors import InputError

DOCKERFILES = {
    "broker": "broker/Dockerfile",
    "agent": "sensor_agent/Dockerfile",
    "fusion": "fusion_service/Dockerfile",
}


def find_clone(source: Path | None) -> Path:
    """`source`; or else the clone that this package runs from, or the current folder."""
    folders = [source] if source else [Path(__file__).parents[3], Path.cwd()]
    for folder in folders:
        if all((folder / name).is_file() for name in DOCKERFILES.values()):
            return folder
    raise InputError(
        f"{folders[-1]} is not a clone of hushwire. The images are built from the Dockerfiles and sources, "
        "which a wheel does not hold: run this in a clone, or name one with --source"
    )


def build(engine: DockerClient, clone: Path, base: str | None, say: Callable[[str], None]) -> dict[str, str]:
    """The tag of each image."""
    tags = {}
    for image, dockerfile in DOCKERFILES.items():
        say(f"Building {dockerfile}")
        tags[image] = f"hushwire-testbed-{image}"
        log_tail: deque[str] = deque(maxlen=15)
        for step in engine.api.build(
            path=str(clone),
            dockerfile=dockerfile,
            tag=tags[image],
            buildargs={"BASE_IMAGE": base} if base else None,
            forcerm=True,
            decode=True,
        ):
            if "error" in step:
                raise InputError(f"{''.join(log_tail)}building {dockerfile} failed: {step['error']}")
            log_tail.append(step.get("stream", ""))
    return tags
