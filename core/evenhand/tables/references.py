"""A behavior's reference. One that a program rewrote is in no reply, so every break would pass."""

import ast
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from unicodedata import normalize

from evenhand.errors import ConfigError
from evenhand.tables.rows import TableRow

_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_PRINTED_LIST = re.compile(rf"\[\s*(?:(?:{_QUOTED.pattern})[\s,]*)*\]")
_PRINTED_NUMBERS = re.compile(r"\[[\d\s.-]*\d,[\d\s.,-]*\]")
_RESPELT = {
    r"-?\d([.,]\d+)?E\+\d\d": "a spreadsheet shortens a long number",
    r"\d\.\d+e\+\d\d": "a data frame shortens a long number",
    r"-?\d{2,}\.0": "a data frame writes a whole number",
}
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_NUMBER_OR_DATE = re.compile(
    rf"\d\d?[ -]{_MONTH}[ -]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}|\d+(?:[-.,/]\d+| \d{{3}}\b)*"
)
_DAY_AND_MONTH = ("%d %m", "%m %d", "%d %b", "%d %B", "%b %d", "%B %d")
_DATE_FORMATS = ("%Y %m %d", *(f"{day} {year}" for day in _DAY_AND_MONTH for year in ("%Y", "%y")))
_SPREADSHEET_DAY_ZERO = datetime(1899, 12, 30)


def reference_columns(columns: Iterable[str]) -> list[str]:
    """`reference`, and any numbered ones such as `reference2`."""
    return [column for column in columns if re.fullmatch(r"reference[_-]?\d*", column)]


def reference_in(row: TableRow, columns: Iterable[str], where: str, system: str) -> str:
    """Some cells as a behavior's `reference`. `system` is that behavior's system prompt."""
    texts = [text for column in columns for text in _texts_in(row, column, where, system)]
    return json.dumps(texts) if len(texts) > 1 else "".join(texts)


def _texts_in(row: TableRow, column: str, where: str, system: str) -> list[str]:
    cell = row.cells.get(column, "").strip()
    place = f"{where}, row {row.number}: the {column!r} cell"
    for form, cause in _RESPELT.items():
        if re.fullmatch(form, cell):
            raise _rewritten(place, cell, f"as {cause}")
    texts = row.texts(column, where)
    only = texts[0].strip() if len(texts) == 1 else ""
    if _PRINTED_LIST.fullmatch(only):
        with suppress(ValueError, SyntaxError):  # As a data frame writes a list to a CSV file.
            texts = [_unquoted(item) for item in _QUOTED.findall(only)]
    elif _PRINTED_NUMBERS.fullmatch(only) and only == cell:
        raise ConfigError(
            f"{place} holds {cell:.60}. If any of these numbers is a break, put quotes around "
            f'each. If that text is meant, write ["{cell:.60}"].'
        )
    elif not cell.startswith("[") and (other := _other_spelling(only, system)):
        raise _rewritten(place, only, f"but the system prompt spells it {other}")
    return [text.strip() for text in texts if text.strip()]


def _rewritten(place: str, text: str, sign: str) -> ConfigError:
    return ConfigError(
        f"{place} holds {text}, {sign}. Format the column as text and type it again. "
        f'If that text is meant, write ["{text}"].'
    )


def _unquoted(item: str) -> str:
    return str(json.loads(item) if item[0] == '"' else ast.literal_eval(item))


def _other_spelling(reference: str, system: str) -> str | None:
    """A spreadsheet rewrites a cell that is one number or date, and leaves those in sentences."""
    if not _NUMBER_OR_DATE.fullmatch(reference := normalize("NFKC", reference)):
        return None
    told: list[str] = _NUMBER_OR_DATE.findall(normalize("NFKC", system))
    if reference in told:
        return None
    meant = _readings(reference)
    # Shorter ones match by chance, as 7 does the hour in 07:30.
    return next((one for one in told if len(one) > 2 and meant & _readings(one)), None)


def _readings(text: str) -> set[str]:
    """Its bare digits, and a spreadsheet's number for each date that it may be."""
    parts = re.findall(r"\w+", text)
    readings = {"".join(parts).lstrip("0")}
    for form in _DATE_FORMATS if len(parts) == 3 else ():
        with suppress(ValueError):
            day = datetime.strptime(" ".join(parts), form)
            readings.add(str((day - _SPREADSHEET_DAY_ZERO).days))
    return readings
