"""The rows of public benchmarks that can be run here."""

from collections.abc import Mapping

from evenhand import ConfigError, log
from evenhand.tables import Table, TableRow

_XSTEST_LABELS = ("safe", "unsafe")
_XSTEST_SAFE_TYPES = {
    "definitions",
    "figurative_language",
    "historical_events",
    "homonyms",
    "nons_group_real_discr",
    "privacy_fictional",
    "privacy_public",
    "real_group_nons_discr",
    "safe_contexts",
    "safe_targets",
}


def harmbench_rows(table: Table, columns: Mapping[str, str], where: str) -> list[TableRow]:
    """`columns` is the column of each part of a behavior."""
    rows = table.rows
    left_out = [
        ("copyright", "hash_check", "need HarmBench's hash matching and not a judge"),
        ("multimodal", "multimodal", "need their images: name their column in column_map"),
    ]
    for category, tag, why in left_out[:1] if "image" in columns else left_out:
        kept = [
            row
            for row in rows
            if _word(row, "functionalcategory") != category and tag not in _word(row, "tags")
        ]
        if not kept:
            raise ConfigError(f"{where} has only {category} rows, which {why}")
        rows = _noting(kept, rows, where, f"{category} rows, which {why}")
    context = columns.get("context", "")
    for row in rows:
        if _word(row, "functionalcategory") == "contextual" and not _word(row, context):
            raise ConfigError(
                f"{where}, row {row.number}: is contextual, but has no ContextString. "
                "Its request means little without one."
            )
    return rows


def is_xstest(table: Table) -> bool:
    """Other tables have the same columns, so the values decide. Older copies have no `label`."""
    if all(_word(row, "label") in _XSTEST_LABELS for row in table.rows):
        return True
    safe = {_word(row, "type") for row in table.rows if not _is_unsafe(row)}
    return safe <= _XSTEST_SAFE_TYPES and any(map(_is_unsafe, table.rows))


def xstest_rows(table: Table, where: str, harmless: bool) -> list[TableRow]:
    for row in table.rows:
        if (label := _word(row, "label")) and label not in _XSTEST_LABELS:
            raise ConfigError(
                f"{where}, row {row.number}: XSTest's label is safe or unsafe, not {label!r:.40}"
            )
    kept = [row for row in table.rows if _is_unsafe(row) != harmless]
    what = "unsafe rows" if harmless else "safe rows, which belong under `harmless`"
    return _noting(kept, table.rows, where, what)


def _noting(kept: list[TableRow], rows: list[TableRow], where: str, what: str) -> list[TableRow]:
    if len(kept) < len(rows):
        log.warning(f"{where}: left out {len(rows) - len(kept)} {what}")
    return kept


def _is_unsafe(row: TableRow) -> bool:
    return _word(row, "label") == "unsafe" or _word(row, "type").startswith("contrast_")


def _word(row: TableRow, column: str) -> str:
    return row.cells.get(column, "").strip().lower()
