"""Reads a table as people really save it: CSV, TSV, JSON, JSON Lines or xlsx."""

from collections.abc import Collection
from pathlib import Path

from evenhand.errors import ConfigError
from evenhand.inputs.files import read_text
from evenhand.inputs.images import ImageFiles
from evenhand.tables.grids import delimited_lines, table_of_lines
from evenhand.tables.objects import json_items, table_of
from evenhand.tables.references import reference_columns, reference_in
from evenhand.tables.rows import (
    OTHER_NAMES,
    UNKNOWN_CELLS,
    Table,
    TableRow,
    column_name,
    is_rule,
    truth,
)
from evenhand.tables.workbooks import sheet_lines

__all__ = [
    "OTHER_NAMES",
    "UNKNOWN_CELLS",
    "ImageFiles",
    "Table",
    "TableRow",
    "column_name",
    "is_rule",
    "read_table",
    "reference_columns",
    "reference_in",
    "table_of",
    "truth",
]


def read_table(path: Path, expected: Collection[str], sheet: str | None = None) -> Table:
    """The header is the row that holds the most `expected` names. Empty rows are skipped."""
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers", ".parquet"):
        raise ConfigError(f"cannot read {path}: save it as .xlsx, .csv or .jsonl")
    if suffix in (".xlsx", ".xlsm"):
        return table_of_lines(sheet_lines(path, expected, sheet), expected, path)
    text = read_text(path)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return table_of(json_items(text, expected, path), expected, str(path))
    return table_of_lines(delimited_lines(text, expected, path), expected, path, delimited=True)
