"""Other people's mistakes. Our own broken invariants raise Python's ordinary exceptions."""


class InputError(ValueError):
    """A config, file, request or argument that cannot be used. The message names the cause."""


class MalformedPacket(ValueError):
    """Bytes from the network that break the wire format. They are counted and dropped."""
