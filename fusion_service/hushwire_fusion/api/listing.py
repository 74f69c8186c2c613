"""Answering with rows: a page of JSON, or CSV that is streamed a page at a time."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, Literal, TypeVar

from fastapi import Depends, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic_core import to_json

from hushwire_fusion.query.encoding import as_json

PAGE_ROWS = 1000
MOST_PAGE_ROWS = 10_000
_STREAMED_ROWS = 5000
_FORMULA = re.compile(r"\n[-=+@\t\r]")
_QUOTED = ',"\r\n'

ALSO_CSV: dict[int | str, dict[str, Any]] = {200: {"content": {"text/csv": {"schema": {"type": "string"}}}}}

Cursor = TypeVar("Cursor")
Rows = Sequence[Mapping[str, object]]
Pager = Callable[[Cursor, int], tuple[Rows, Cursor | None]]
"""At most so many rows from a cursor on, and the cursor of the rest, if there is more."""


@dataclass(frozen=True)
class Listing:
    """The form in which the caller wants rows."""

    as_csv: bool
    limit: int | None

    @property
    def page_rows(self) -> int:
        return self.limit or PAGE_ROWS

    @property
    def most_rows(self) -> int | None:
        return None if self.is_export else self.page_rows

    @property
    def is_export(self) -> bool:
        """CSV has no place for a cursor, so unless it is limited it holds everything."""
        return self.as_csv and self.limit is None

    def answer(
        self,
        pager: Pager[Cursor],
        cursor: Cursor,
        *,
        key: str,
        row: type,
        name: str,
        spell: Callable[[Cursor], str],
    ) -> Response:
        """JSON has the rows under `key`, and `spell` gives its `next`. CSV is the file `name`."""
        # The first page is read before the answer begins, while a failure can still have its status.
        rows, rest = pager(cursor, _STREAMED_ROWS if self.is_export else self.page_rows)
        if not self.as_csv:
            page = {key: rows, "next": None if rest is None else spell(rest)}
            return Response(as_json(page), media_type="application/json")
        pages = chain([rows], _remaining(pager, rest) if self.is_export else ())
        headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
        return StreamingResponse(csv_text(list(row.__annotations__), pages), 200, headers, "text/csv")


def csv_text(columns: list[str], pages: Iterable[Rows]) -> Iterator[str]:
    yield ",".join(columns) + "\r\n"
    for rows in filter(None, pages):
        cells = (_cells([row.get(column) for row in rows]) for column in columns)
        yield "\r\n".join(map(",".join, zip(*cells, strict=True))) + "\r\n"


def _cells(column: list[Any]) -> list[str]:
    """A whole column at once, since a call for each cell would take most of an export's time."""
    kinds = set(map(type, column))
    if all(issubclass(kind, float | int | None) for kind in kinds):
        return to_json(column)[1:-1].decode().replace("null", "").split(",")
    if kinds == {str} and not (
        any(map("".join(column).__contains__, _QUOTED)) or _FORMULA.search("\n" + "\n".join(column))
    ):
        return column
    return [_text_cell(value) for value in column]


def _text_cell(value: object) -> str:
    """A spreadsheet runs text that looks like a formula, unless an apostrophe comes first."""
    text = "" if value is None else str(value)
    if _FORMULA.match(f"\n{text}"):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in _QUOTED) else text


def _remaining(pager: Pager[Cursor], cursor: Cursor | None) -> Iterator[Rows]:
    while cursor is not None:
        rows, cursor = pager(cursor, _STREAMED_ROWS)
        yield rows


async def _listing(
    request: Request,
    limit: Annotated[
        int | None,
        Query(ge=1, le=MOST_PAGE_ROWS, description=f"Rows in the page: {PAGE_ROWS}, or all of them in CSV."),
    ] = None,
    format: Annotated[
        Literal["json", "csv"] | None, Query(description="JSON, unless `Accept` begins with `text/csv`.")
    ] = None,
) -> Listing:
    accepts_csv = request.headers.get("accept", "").lower().startswith("text/csv")
    return Listing(format == "csv" if format else accepts_csv, limit)


TheListing = Annotated[Listing, Depends(_listing)]
