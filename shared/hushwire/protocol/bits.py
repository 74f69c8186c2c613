"""Numbers as bits, the most significant first.

A `number` is in Exp-Golomb code of some order k: n + 2^k in binary, after one zero for each of its digits
beyond k + 1. Small numbers are short and no number is very long. A `signed` one is first mapped from
0, -1, 1, -2, ... to 0, 1, 2, 3, ...
"""

import functools
from collections.abc import Iterable
from itertools import repeat

from hushwire.errors import MalformedPacket

MOST_DIGITS = 66
"""No number on the wire has more binary digits."""
_SHORT_BITS = 8


def folded(value: int) -> int:
    return 2 * value if value >= 0 else -2 * value - 1


def unfolded(code: int) -> int:
    return -(code >> 1) - 1 if code & 1 else code >> 1


@functools.lru_cache(maxsize=1024)
def _code(value: int, order: int) -> str:
    digits = format(value + (1 << order), "b")
    return digits.zfill(2 * len(digits) - order - 1)


class BitWriter:
    def __init__(self) -> None:
        self._parts: list[str] = []

    def fixed(self, value: int, width: int) -> None:
        self._parts.append(format(value, "b").zfill(width))

    def number(self, value: int, order: int = 0) -> None:
        self._parts.append(_code(value, order))

    def numbers(self, values: Iterable[int], order: int = 0) -> None:
        self._parts += map(_code, values, repeat(order))

    def signed(self, value: int, order: int = 0) -> None:
        self._parts.append(_code(folded(value), order))

    def finish(self) -> bytes:
        """Zeros fill the last byte."""
        bits = "".join(self._parts)
        return (int(bits or "0", 2) << -len(bits) % 8).to_bytes((len(bits) + 7) // 8)


@functools.cache
def _short_codes(order: int) -> dict[str, tuple[int, int]]:
    """For each text of `_SHORT_BITS` that begins with a whole number, the number and its length."""
    texts = (format(byte, f"0{_SHORT_BITS}b") for byte in range(1, 2**_SHORT_BITS))
    lengths = ((text, 2 * text.index("1") + order + 1) for text in texts)
    return {text: (int(text[:n], 2) - (1 << order), n) for text, n in lengths if n <= _SHORT_BITS}


class BitReader:
    """Raises MalformedPacket for a number that is too long, or cut off."""

    __slots__ = ("_at", "_bits", "_size")

    def __init__(self, data: bytes) -> None:
        # As text, the bits can be searched and sliced without a loop in Python.
        self._size = 8 * len(data)
        self._bits = format(int.from_bytes(data), "b").zfill(self._size)
        self._at = 0

    def fixed(self, width: int) -> int:
        self._at = end = self._at + width
        if end > self._size:
            raise MalformedPacket("it is cut short")
        return int(self._bits[end - width : end], 2)

    def number(self, order: int = 0) -> int:
        at = self._at
        if order < _SHORT_BITS and (known := _short_codes(order).get(self._bits[at : at + _SHORT_BITS])):
            self._at = at + known[1]
            return known[0]
        start = self._bits.find("1", at, at + MOST_DIGITS)
        if start < 0:
            raise MalformedPacket("it is cut short, or holds too large a number")
        self._at = end = 2 * start - at + order + 1
        if end > self._size:
            raise MalformedPacket("it is cut short")
        return int(self._bits[start:end], 2) - (1 << order)

    def numbers(self, count: int, order: int = 0) -> list[int]:
        """`number`, so many times. This loop is where the service spends most of a frame."""
        bits, at, short, values = self._bits, self._at, _short_codes(order).get, []
        for _ in range(count):
            if known := short(bits[at : at + _SHORT_BITS]):
                values.append(known[0])
                at += known[1]
            else:
                self._at = at
                values.append(self.number(order))
                at = self._at
        self._at = at
        return values

    def signed(self, order: int = 0) -> int:
        return unfolded(self.number(order))

    def align(self) -> int:
        """Skip to the next whole byte, and return how many have been read."""
        self._at += -self._at % 8
        return self._at // 8
