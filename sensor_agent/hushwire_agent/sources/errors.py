"""How a read fails."""


class ReadError(Exception):
    """This read gave no usable value. The message names the cause, and the next read tries again."""


class Unrelated(ReadError):
    """The text is about something else: another field, or another device."""
