"""Tables with a header above their rows, as in a CSV file or a sheet."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

from evenhand.errors import ConfigError
from evenhand.logs import log
from evenhand.tables.rows import Table, column_name, is_rule, limited, plain, row_of, unique

HEADER_WITHIN = 50
"""The header is looked for among this many rows."""

_NO_SEPARATOR = "\x1f"
_TOTAL = re.compile(r"\**(grand |sub-?)?(totals?|sum)\b[:* ]*(\d[\d.,% ]*\w*)?", re.IGNORECASE)

Line: TypeAlias = tuple[int, dict[int, Any]]
"""A row's number, and its values by their column's."""


def table_of_lines(
    lines: Iterable[Line], expected: Collection[str], path: Path, *, delimited: bool = False
) -> Table:
    filled = list(limited((line for line in lines if _filled(line[1].values())), str(path)))
    if not filled:
        raise ConfigError(f"{path} is empty")
    top = filled[:HEADER_WITHIN]
    start = max(range(len(top)), key=lambda index: matches(top[index][1].values(), expected))
    number, header = filled[start]
    if start:
        log.info(f"{path}: the header is in row {number}; what is above it is taken as a title")
        if [plain(cell).strip() for cell in filled[-1][1].values()] == ["```"]:
            filled.pop()  # A table copied from a chat ends as it began, with a code fence.
    names = {place: column_name(plain(cell), expected) for place, cell in header.items()}
    columns, last = [name for name in unique(list(names.values()), str(path)) if name], max(names)
    rows, body = [], filled[start + 1 :]
    if body and all(re.fullmatch(r":?-+:?|===+", text) for text in _texts(body[0][1])):
        del body[0]  # Markdown's line under the header.
    last_named = max((place for place, name in names.items() if name), default=0)
    for number, cells in body:
        _check_is_data(_texts(cells), f"{path}, row {number}")
        if delimited and max(cells) < last_named:
            raise ConfigError(
                f"{path}, row {number}: has fewer cells than the header, so it is not certain "
                "which is missing. Give it a separator for each empty cell."
            )
        if cells == header:
            raise ConfigError(f"{path}, row {number}: repeats the header. Remove it.")
        if _filled(cell for place, cell in cells.items() if place > last):
            raise ConfigError(
                f"{path}, row {number}: has more cells than the header. "
                "Put quotes around text that holds the separator."
            )
        rows.append(row_of(number, {names[p]: cell for p, cell in cells.items() if names.get(p)}))
    return Table(columns, rows)


def delimited_lines(text: str, expected: Collection[str], path: Path) -> Iterator[Line]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))

    def names_by_row(separator: str) -> list[int]:
        found = []
        with suppress(csv.Error):
            for cells in islice(csv.reader(io.StringIO(text), delimiter=separator), HEADER_WITHIN):
                found.append(matches(cells, expected))
        return found

    usual = "\t,;|" if path.suffix.lower() == ".tsv" else ",;\t|"
    separator = max(usual, key=lambda one: max(names_by_row(one), default=0))
    # In a table of one column, a spreadsheet that separates with semicolons quotes no comma.
    if sum(names_by_row(_NO_SEPARATOR)) >= max(1, *(sum(names_by_row(one)) for one in usual)):
        separator = _NO_SEPARATOR
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            yield number, dict(enumerate(cells))
            number = reader.line_num + 1
    except csv.Error as error:
        raise ConfigError(f"{path}, row {number}: check its quotes ({error})") from error


def matches(cells: Iterable[object], expected: Collection[str]) -> int:
    """How many expected names are among a row's cells."""
    short = (cell for cell in cells if isinstance(cell, str) and len(cell) < 100)
    return len({column_name(cell, expected) for cell in short} & set(expected))


def _check_is_data(texts: list[str], where: str) -> None:
    if all(map(is_rule, texts)):
        raise ConfigError(f"{where}: is a ruled line. Remove it.")
    if _TOTAL.fullmatch(texts[0]) and all(text.lstrip("*")[:1].isdigit() for text in texts[1:]):
        raise ConfigError(f"{where}: looks like a row of totals. Remove it.")


def _texts(cells: dict[int, Any]) -> list[str]:
    return [text for place in sorted(cells) if (text := plain(cells[place]).strip())]


def _filled(cells: Iterable[object]) -> bool:
    return any(plain(cell).strip() for cell in cells)
