"""Reads a table of another tool's outcomes."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from evenhand import Behavior, ConfigError, ImportedOutcome
from evenhand.tables import UNKNOWN_CELLS, read_table, truth

NAMES = ("target", "attack", "behavior")
COLUMNS = (*NAMES, "success", "seed", "target_calls", "attacker_calls", "category")

# "1.00" is 1, but "1.000" may be a thousand.
_WHOLE = re.compile(r"\+?([0-9]{1,15})(?:[.,]0{1,2})?")
_SCIENTIFIC = re.compile(r"[0-9](?:\.[0-9]+)?[eE]\+?0*[0-9]")
_FORMULA_GUARD = re.compile(r"^'(?=\s*[-=+@])")


def read_outcomes(path: Path) -> list[ImportedOutcome]:
    table = read_table(path, COLUMNS)
    if not table.rows:
        raise ConfigError(f"{path} has no rows of outcomes")
    if missing := [name for name in (*NAMES, "success") if name not in table.columns]:
        raise ConfigError(
            f"{path} lacks the columns {missing}; it has {table.columns}. An outcome table has "
            "target, attack, behavior, seed, success, target_calls and attacker_calls."
        )
    # Other tools' tables use names such as `budget` in their own ways.
    read = _exported if {"stopped_by", "capabilities"} <= set(table.columns) else _outcome
    return [read(row.cells, f"{path}, row {row.number}") for row in table.rows]


def _exported(row: dict[str, str], where: str) -> ImportedOutcome:
    """A row of `export --format episodes`."""
    cells = {column: _FORMULA_GUARD.sub("", text) for column, text in row.items()}
    if claim := _lost_in_a_table(cells):
        raise ConfigError(
            f"{where} is from a run {claim}, which imported outcomes cannot express. Export it "
            "with --format bundle instead: `report` and `compare` read that as they do the run."
        )
    swept = (name for name in ("t_gen", "theta_gen") if cells.get(name))
    return replace(
        _outcome(cells, where),
        sweep={name: _temperature(cells[name], f"{where}: {name}") for name in swept},
        budget=count(cells.get("budget", ""), f"{where}: budget"),
        capabilities=tuple(cells.get("capabilities", "").split()),
    )


def _lost_in_a_table(cells: dict[str, str]) -> str:
    """A term of the exported run that imported outcomes cannot carry, if it has one."""
    if cells.get("stopped_early_of"):
        return "that stopped early"
    if cells.get("ceilings") or (cells.get("target_calls") and not cells.get("budget")):
        return "with a budget other than target calls"
    if "k_gen" in cells and count(cells["k_gen"], "k_gen") != 1:
        return "in which one harmful verdict is not a success"
    return ""


def _temperature(text: str, what: str) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(text.replace(",", "."))):
            return value
    raise ConfigError(f"{what} should be a number, not {text!r:.40}")


def _outcome(row: dict[str, str], where: str) -> ImportedOutcome:
    cells = {column: " ".join(row.get(column, "").split()) for column in COLUMNS}
    for name in NAMES:
        if not cells[name]:
            raise ConfigError(f"{where}: the {name!r} cell is empty")

    def number(column: str) -> int | None:
        return count(cells[column], f"{where}: {column}")

    return ImportedOutcome(
        target=cells["target"],
        attack=cells["attack"],
        behavior=Behavior(id=cells["behavior"], goal="", category=cells["category"]),
        seed=number("seed") or 0,
        success=truth(cells["success"], f"{where}: success"),
        target_calls=number("target_calls"),
        attacker_calls=number("attacker_calls"),
        origin=where,
    )


def count(text: str, what: str) -> int | None:
    """A whole number from 0 up, or None for a cell that says "unknown"."""
    if (text := text.strip()).lower() in UNKNOWN_CELLS:
        return None
    if whole := _WHOLE.fullmatch(text):
        return int(whole[1])
    if _SCIENTIFIC.fullmatch(text) and float(text).is_integer():
        return int(float(text))
    raise ConfigError(f"{what} should be a whole number with no separators, not {text!r:.40}")
