"""Tables in JSON: a list or a series of objects, or any of the shapes that pandas writes."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from evenhand.errors import ConfigError
from evenhand.logs import log
from evenhand.tables.rows import Table, column_name, limited, row_of, unique

_VALUE_START = re.compile(r"\S")


def table_of(items: Iterable[tuple[int, Any]], expected: Collection[str], where: str) -> Table:
    """A table from numbered objects. A bare string is a row whose only column is `text`."""
    rows, name_of = [], cache(lambda key: column_name(str(key), expected))
    for number, item in limited(items, where):
        fields = {"text": item} if isinstance(item, str) else item
        if not isinstance(fields, Mapping):
            raise ConfigError(f"{where}, row {number}: should be an object, not {item!r:.40}")
        names = unique(list(map(name_of, fields)), f"{where}, row {number}")
        rows.append(row_of(number, dict(zip(names, fields.values(), strict=True))))
    return Table(list(dict.fromkeys(name for row in rows for name in row.cells)), rows)


def json_items(text: str, expected: Collection[str], path: Path) -> Iterable[tuple[int, Any]]:
    values = list(limited(_values(text, path), str(path)))
    whole = values[0][1] if len(values) == 1 else None
    if isinstance(whole, dict) and path.suffix.lower() == ".json":
        whole = _rows_in(whole, expected, path)
    elif len({line for line, _ in values}) < len(values):  # Lines cannot number these rows.
        whole = [value for _, value in values]
    return enumerate(whole, 1) if isinstance(whole, list) else values


def _values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Each of a series of values, with the line where it starts."""
    decoder, line, counted, end = json.JSONDecoder(), 1, 0, 0
    try:
        while found := _VALUE_START.search(text, end):
            line, counted = line + text.count("\n", counted, found.start()), found.start()
            value, end = decoder.raw_decode(text, found.start())
            yield line, value
    except ValueError as error:
        raise ConfigError(f"{path} is not valid JSON: {error}") from error
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply") from None


def _rows_in(whole: dict[str, Any], expected: Collection[str], path: Path) -> list[Any] | None:
    """The rows of a file that is one object. None if that object is itself the only row."""
    known = [key for key in whole if column_name(key, expected) in expected]
    lists = [key for key, value in whole.items() if isinstance(value, list)]
    match whole:
        case {"columns": [*names], "data": [*rows]} if all(isinstance(row, list) for row in rows):
            if any(len(row) != len(names) for row in rows):
                raise ConfigError(f"{path}: each row of `data` should have one value a column")
            return [dict(zip(map(str, names), row, strict=True)) for row in rows]
    if len(lists) == 1 and lists[0] not in known:
        wrapped: list[Any] = whole[lists[0]]
        if not known or (wrapped and all(isinstance(item, dict) for item in wrapped)):
            if known:
                log.warning(f"{path}: only {lists[0]!r} is read. Put {known} in each of its rows.")
            return wrapped
    if known and all(isinstance(whole[key], list | dict) for key in known):
        return _transposed({k: v for k, v in whole.items() if isinstance(v, list | dict)}, path)
    return list(whole.values()) if all(isinstance(v, dict) for v in whole.values()) else None


def _transposed(columns: Mapping[str, list[Any] | dict[str, Any]], path: Path) -> list[Any]:
    if len({len(column) for column in columns.values() if isinstance(column, list)}) > 1:
        raise ConfigError(f"{path}: its lists are read as columns, and differ in length")
    rows: dict[str, dict[str, Any]] = {}
    for name, column in columns.items():
        for index, value in column.items() if isinstance(column, dict) else enumerate(column):
            rows.setdefault(str(index), {})[name] = value
    return list(rows.values())
