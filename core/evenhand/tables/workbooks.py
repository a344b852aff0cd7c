"""Tables in xlsx files, with their cells as the spreadsheet shows them."""

import io
import re
import zipfile
from collections.abc import Collection
from contextlib import closing
from datetime import datetime, time
from decimal import ROUND_HALF_UP, Context, Decimal
from pathlib import Path
from typing import IO, Any, cast
from xml.etree.ElementTree import Element, iterparse

from evenhand.errors import ConfigError, suggest
from evenhand.inputs.files import read_bytes
from evenhand.tables.grids import HEADER_WITHIN, Line, matches
from evenhand.tables.rows import Formatted, plain

MAX_UNPACKED_BYTES = 512 * 2**20
_LAST_ROW = 2**20
_SHEET = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_NUMBER_FORMAT = re.compile(r"(0+)(?:\.(0{1,15}))?(%?)")


def sheet_lines(path: Path, expected: Collection[str], sheet: str | None) -> list[Line]:
    import openpyxl

    data = io.BytesIO(read_bytes(path))
    try:
        if sum(part.file_size for part in zipfile.ZipFile(data).infolist()) > MAX_UNPACKED_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MiB")
        with closing(openpyxl.load_workbook(data, read_only=True, data_only=True)) as book:
            sheets = {page.title: _lines_of(page, expected) for page in book.worksheets}
    except Exception as error:  # openpyxl has no error class of its own for a broken file.
        raise ConfigError(f"cannot read {path} as a workbook: {error}") from error
    if sheet is not None:
        if sheet not in sheets:
            raise ConfigError(f"{path} has no sheet {sheet!r}. {suggest(sheet, sheets)}")
        return sheets[sheet]
    fitting = [
        title
        for title, lines in sheets.items()
        if any(matches(cells.values(), expected) for _, cells in lines[:HEADER_WITHIN])
    ]
    if len(fitting) > 1:
        raise ConfigError(f"{path} has tables on the sheets {fitting}. Choose one with `sheet`.")
    return sheets[fitting[0]] if fitting else next(iter(sheets.values()), [])


def _lines_of(sheet: Any, expected: Collection[str]) -> list[Line]:
    from openpyxl.cell.read_only import EMPTY_CELL

    sheet.reset_dimensions()  # Some programs state a wrong size, which would hide rows.
    lines: dict[int, dict[int, Any]] = {}
    for number, row in enumerate(sheet.iter_rows(), 1):
        if number > _LAST_ROW:
            raise ValueError("it has more rows than a sheet can")
        # Formatting alone can stretch a row to 16,384 cells, so each gets the cheapest test first.
        cells = [cell for cell in row if cell is not EMPTY_CELL and cell.value is not None]
        if cells:
            lines[number] = {cell.column: _value(cell) for cell in cells}
    with sheet._get_source() as source:
        _fill_in(lines, source, expected)
    return sorted(lines.items())


def _fill_in(lines: dict[int, dict[int, Any]], xml: IO[bytes], expected: Collection[str]) -> None:
    """Add the merged cells and unsaved formulas, which openpyxl reads as empty."""
    from openpyxl.utils import coordinate_to_tuple, range_boundaries

    for _, element in iterparse(xml):
        if element.tag == f"{_SHEET}c" and _is_unsaved_formula(element):
            number, column = coordinate_to_tuple(element.attrib["r"])
            lines.setdefault(number, {})[column] = Formatted("a formula with no saved value", None)
        elif element.tag == f"{_SHEET}mergeCell":
            column, top, _, bottom = cast(Any, range_boundaries(element.attrib["ref"]))
            value = lines.get(top, {}).get(column)
            if value is not None and not matches([value], expected):
                for number in filter(lines.__contains__, range(top, min(bottom, _LAST_ROW) + 1)):
                    lines[number].setdefault(column, value)
        elif element.tag == f"{_SHEET}row":
            element.clear()


def _is_unsaved_formula(cell: Element) -> bool:
    """A saved formula whose result is an empty text has no value either, but it has a type."""
    has_value = cell.findtext(f"{_SHEET}v") or cell.get("t", "n") != "n"
    return not has_value and cell.find(f"{_SHEET}f") is not None


def _value(cell: Any) -> object:
    from openpyxl.utils.escape import unescape

    value, form = cell.value, cell.number_format.replace("\\", "").removesuffix(";@")
    if cell.data_type == "e":
        return Formatted(value, None)
    if isinstance(value, str):
        return unescape(value).replace("\r\n", "\n")
    return Formatted(value, _shown(value, form))


def _shown(value: object, form: str) -> str | None:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime):
        if form.lower() == "yyyy-mm-dd" or (form[:10] == "yyyy-mm-dd" and value.time() == time()):
            return value.date().isoformat()
    elif form.lower() in ("general", "@"):
        return plain(float(f"{value:.15g}") if isinstance(value, float) else value)
    elif isinstance(value, int | float) and (parts := _NUMBER_FORMAT.fullmatch(form)):
        digits, decimals, percent = parts.groups("")
        number = Decimal(str(abs(value))).scaleb(2 if percent else 0)
        rounded = number.quantize(Decimal(f"0.{decimals}"), ROUND_HALF_UP, Context(prec=400))
        whole, point, rest = f"{rounded:f}".partition(".")
        return "-" * (value < 0) + whole.zfill(len(digits)) + point + rest + percent
    return None
