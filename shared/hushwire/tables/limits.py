"""How large a table may be."""

from hushwire.errors import InputError

MAX_BYTES = 500_000_000
MAX_LINE = 2_000_000
MAX_CELLS = 30_000_000
MAX_COLUMNS = 20_000


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"the file holds more than the limit of {limit:,} {what}; use a part of it")
