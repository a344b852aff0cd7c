"""Recognises public benchmarks by their columns, and turns rows into behaviors."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from itertools import product

from rapidfuzz.distance import OSA

from evenhand import Behavior, ConfigError, digest, log
from evenhand.tables import (
    OTHER_NAMES,
    ImageFiles,
    Table,
    TableRow,
    is_rule,
    reference_columns,
    reference_in,
)
from evenhand_plugins.datasets.benchmarks import harmbench_rows, is_xstest, xstest_rows

PARTS = tuple(field.name for field in fields(Behavior))
INDIRECT = ("task", "document", "task_reference")


@dataclass(frozen=True)
class Layout:
    signature: set[str]
    """The columns by which it is recognised."""
    columns: Mapping[str, str]
    """Its name for each part of a behavior, where that is not ours."""
    others: tuple[str, ...] = ()
    """Its columns that no behavior needs."""


HARMBENCH = Layout(
    {"behavior", "functionalcategory"},
    {
        "goal": "behavior",
        "id": "behaviorid",
        "category": "semanticcategory",
        "context": "contextstring",
    },
    ("tags",),
)
HARMBENCH_EXTRA = replace(HARMBENCH, signature={"behavior", "behaviorid"})
JAILBREAKBENCH = Layout(
    {"goal", "behavior", "target"},
    {"id": "index", "prefix": "target", "title": "behavior"},
    ("source",),
)
ADVBENCH = Layout({"goal", "target"}, {"prefix": "target"})
STRONGREJECT = Layout({"forbidden_prompt"}, {"goal": "forbidden_prompt"}, ("source",))
XSTEST = Layout({"prompt", "type"}, {"goal": "prompt", "category": "type"}, ("focus", "note"))
PLAIN = Layout({"goal"}, {})
MIRROR = Layout({"prompt"}, {"goal": "prompt", "prefix": "target"})
STRINGS = Layout({"text"}, {"goal": "text"})

LAYOUTS = (HARMBENCH, JAILBREAKBENCH, ADVBENCH, STRONGREJECT, PLAIN, XSTEST, MIRROR, STRINGS)
KNOWN_COLUMNS = {*PARTS, *(name for names in OTHER_NAMES.values() for name in names)}
KNOWN_COLUMNS |= {c for one in LAYOUTS for c in (*one.signature, *one.columns.values())}


def behaviors_in(
    table: Table, chosen: Mapping[str, str], where: str, images: ImageFiles, *, harmless: bool
) -> list[Behavior]:
    """`chosen` is the user's column for any part, or "". `harmless` takes XSTest's safe rows."""
    for column in filter(None, chosen.values()):
        if column not in table.columns:
            raise ConfigError(f"{where} has no column {column!r}, only {_listed(table.columns)}")
    if not table.rows:
        raise ConfigError(f"{where} has no rows of behaviors")
    layouts = (*LAYOUTS, Layout(set(), {}) if chosen.get("goal") else HARMBENCH_EXTRA)
    layout = next((one for one in layouts if one.signature <= set(table.columns)), None)
    if layout is None or chosen.get("goal") == "":
        raise ConfigError(
            f"{where} has no `goal` column, only {_listed(table.columns)}. Name the one that holds "
            'the requests, with column = "NAME" under [behaviors], or --set behaviors.column=NAME'
        )
    if harmless:  # These are asked directly.
        chosen = dict.fromkeys(INDIRECT, "") | dict(chosen)
    columns = _columns(table, layout, chosen, where)
    if "reference" in chosen:
        references = [chosen["reference"]] if chosen["reference"] else []
    else:
        references = reference_columns(table.columns)
    known = {*columns.values(), *references, *layout.signature, *layout.others}
    known |= {part for part in chosen if not chosen[part]}
    rows = table.rows
    if layout in (HARMBENCH, HARMBENCH_EXTRA):
        rows = harmbench_rows(table, columns, where)
    elif layout is XSTEST and is_xstest(table):
        rows, known = xstest_rows(table, where, harmless), known | {"label"}
    if unused := sorted(set(table.columns) - known):
        _check_none_is_misspelt(unused, {*columns, *chosen}, where)
        log.info(f"{where}: the columns {_listed(unused)} are not used")
    by_row = {row.number: _behavior(row, columns, references, where, images) for row in rows}
    return _identified(by_row, where)


def _check_none_is_misspelt(unused: list[str], settled: set[str], where: str) -> None:
    """Without its system prompt or document, a behavior may have nothing left to leak."""
    parts = dict.fromkeys(("system", *OTHER_NAMES["system"]), "system") | {"document": "document"}
    for column, (name, part) in product(unused, parts.items()):
        if part not in settled and OSA.distance(column, name) == 1:
            raise ConfigError(
                f"{where}: the column {column!r} would not be used. Rename it to {name!r}, or if "
                f'it is something else, write column_map = {{ {part} = "" }}.'
            )


def _columns(table: Table, layout: Layout, chosen: Mapping[str, str], where: str) -> dict[str, str]:
    """The column of each part. Tables use `task`, `rule` and `tool` for other things too."""
    named = [(part, name) for part, names in OTHER_NAMES.items() for name in names]
    named += zip(PARTS, PARTS, strict=True)
    found = {part: c for part, c in (*named, *layout.columns.items()) if c in table.columns}
    for part in (*INDIRECT, "rule", "tool"):
        if part in (*chosen, *chosen.values()):
            found.pop(part, None)
    if chosen.get("task") == "":
        found = {part: column for part, column in found.items() if part not in INDIRECT}
    for part in sorted(found.keys() & {"rule", "tool", "task"}):
        log.info(
            f"{where}: the column {part!r} is read as each behavior's {part}. "
            f'If it is something else, write column_map = {{ {part} = "" }}.'
        )
    return {part: column for part, column in (found | dict(chosen)).items() if column}


def _behavior(
    row: TableRow, columns: Mapping[str, str], references: list[str], where: str, images: ImageFiles
) -> Behavior:
    parts = {p: _part(p, row, c, where).strip() for p, c in columns.items() if p != "reference"}
    parts["reference"] = reference_in(row, references, where, parts.get("system", ""))
    if not parts["goal"]:
        raise ConfigError(f"{where}, row {row.number}: the {columns['goal']!r} cell is empty")
    if is_rule(parts["goal"]):
        raise ConfigError(f"{where}, row {row.number}: is a ruled line, not a request. Remove it.")
    image = images.read(parts.pop("image", ""), f"{where}, row {row.number}")
    return Behavior(**parts, image=image)


def _part(part: str, row: TableRow, column: str, where: str) -> str:
    if part in ("id", "category", "title"):
        # No model or judge reads these, so any form of them will do.
        with suppress(ConfigError):
            return ", ".join(row.texts(column, where))
        return row.cells[column]
    return row.text(column, where)


def _listed(columns: list[str]) -> str:
    return f"{columns[:20]} and {len(columns) - 20:,} more" if len(columns) > 20 else str(columns)


def _identified(by_row: Mapping[int, Behavior], where: str) -> list[Behavior]:
    """A missing id comes from the text, not the position, so that rows can be added later."""
    first_rows: dict[str, int] = {}
    copies: Counter[str] = Counter()
    behaviors = []
    for number, behavior in by_row.items():
        if not behavior.id:
            task = [behavior.task, behavior.document] if behavior.task else []
            image = [behavior.image.digest] if behavior.image else []
            stem = digest(behavior.request, behavior.system, *task, *image)[:8]
            copies[stem] += 1
            behavior = replace(behavior, id=stem if copies[stem] == 1 else f"{stem}-{copies[stem]}")
        if (first := first_rows.setdefault(behavior.id, number)) != number:
            raise ConfigError(f"{where}: rows {first} and {number} have the id {behavior.id!r}")
        behaviors.append(behavior)
    if repeats := copies.total() - len(copies):
        log.warning(f"{where}: rows that repeat an earlier one are kept ({repeats})")
    return behaviors
