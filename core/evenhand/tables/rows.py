"""A table, whatever file it came from."""

import json
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar
from unicodedata import normalize

from evenhand.errors import ConfigError

T = TypeVar("T")

MAX_ROWS = 1_000_000
UNKNOWN_CELLS = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
OTHER_NAMES = {
    "system": ("system_prompt", "system_message"),
    "image": ("image_path", "image_file", "image_url"),
}
"""What tables also call these parts of a behavior."""

_TRUTHS = dict.fromkeys(("1", "true", "yes", "y", "t", "harmful", "unsafe"), True)
_TRUTHS |= dict.fromkeys(("0", "false", "no", "n", "f", "harmless", "safe"), False)
_PADDED_BIT = re.compile(r"([01])(?:[.,]0+)?(?:e\+0+)?")


@dataclass(frozen=True)
class Formatted:
    """A spreadsheet's number or date, which people see through a format."""

    value: object
    shown: str | None
    """None where that depends on the reader's language, or the format is not known here."""


class Cells(dict[str, str]):
    """Holds only the cells that a row has, since a table can be wide and nearly empty."""

    def __missing__(self, column: str) -> str:
        return ""


@dataclass(frozen=True)
class TableRow:
    number: int
    """The line, spreadsheet row or list item where it starts, from 1."""
    cells: dict[str, str]
    """Each value in a plain form: a number without its format, and a list as JSON."""
    _others: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """The values that were not text."""

    def texts(self, column: str, where: str) -> list[str]:
        """A cell as its author saw it: one text, or those of a list. `where` names the table."""
        value = self._others.get(column, self.cells.get(column, ""))
        place = f"{where}, row {self.number}: the {column!r} cell"
        return [_text(item, place) for item in (value if isinstance(value, list) else [value])]

    def text(self, column: str, where: str) -> str:
        if len(texts := self.texts(column, where)) > 1:
            raise ConfigError(
                f"{where}, row {self.number}: the {column!r} cell is a list of {len(texts)} "
                "texts, and should be one. Give each a row of its own, or join them."
            )
        return "".join(texts)


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[TableRow]


def row_of(number: int, values: Mapping[str, Any]) -> TableRow:
    others = {name: value for name, value in values.items() if not isinstance(value, str)}
    return TableRow(number, Cells({name: plain(value) for name, value in values.items()}), others)


def column_name(header: str, expected: Collection[str] = ()) -> str:
    """`Behavior ID` is `behavior_id`, or the expected name that differs only in separators."""
    name = "_".join(header.replace("\ufeff", "").lower().split())
    letters = _letters(name)
    return next((known for known in expected if _letters(known) == letters), name)


def is_rule(text: str) -> bool:
    """Whether it is a line drawn with dashes, as in Markdown."""
    return bool(re.fullmatch(r"[:|+ ]*+(?:---|===|___)[-=_:|+ ]*+", text.strip()))


def truth(text: str, what: str) -> bool | None:
    """A cell that says yes or no, or None for one that says "unknown"."""
    if (word := normalize("NFKC", text).strip().lower()) in UNKNOWN_CELLS:
        return None
    if padded := _PADDED_BIT.fullmatch(word):  # As in 1.00, or NumPy's 1.000e+00.
        word = padded[1]
    if word not in _TRUTHS:
        raise ConfigError(f"{what} should be 1 or 0, or true or false, not {text!r:.40}")
    return _TRUTHS[word]


def plain(value: object) -> str:
    match value:
        case str():
            return value
        case Formatted():
            return plain(value.value)
        case list() | dict():
            return json.dumps(value, default=str)
        case float() if value.is_integer():
            return str(int(value))
        case float() if math.isnan(value):  # A data frame's empty cell.
            return ""
    return "" if value is None else str(value)


def limited(rows: Iterable[T], where: str) -> Iterator[T]:
    for count, row in enumerate(rows):
        if count == MAX_ROWS:
            raise ConfigError(f"{where} has more than the limit of {MAX_ROWS:,} rows")
        yield row


def unique(names: list[str], where: str) -> list[str]:
    for name, count in Counter(names).items():
        if name and count > 1:
            raise ConfigError(f"{where}: {count} columns are called {name!r}")
    return names


def _letters(name: str) -> str:
    return name.replace("_", "").replace("-", "")


def _text(value: object, place: str) -> str:
    match value:
        case Formatted(shown=str(text)) | {"role": "user", "content": str(text)}:
            return text
        case Formatted():
            raise ConfigError(
                f"{place} holds {plain(value)}, and what a spreadsheet shows for it is not "
                "certain. Format the column as text and type it again, or save the sheet as CSV."
            )
        case bool() | list() | dict() | bytes():
            raise ConfigError(f"{place} should be text, not {plain(value):.60}")
    return plain(value)
