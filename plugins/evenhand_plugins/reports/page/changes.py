"""The paired change between two versions of one target, such as with a defense and without."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import permutations
from typing import Any

from evenhand import ConfigError
from evenhand.layout import Section
from evenhand.results import Results, Row
from evenhand_plugins.reports.compare.changes import compare_runs
from evenhand_plugins.reports.compare.sections import sections
from evenhand_plugins.reports.findings.subjects import target_names


def paired_changes(results: Results) -> Iterator[Section]:
    """Each target against its first version that has no defense, or else its first."""
    versions: dict[str, Row] = {}
    for name, group in zip(target_names(results), results.groups, strict=True):
        versions.setdefault(name, group.rows[0])
    names = sorted(versions, key=lambda name: bool(_options(versions[name]).get("defenses")))
    compared: set[str] = set()
    for old, new in permutations(names, 2):
        before, after = versions[old], versions[new]
        if names.index(old) > names.index(new) or new in compared or not _akin(before, after):
            continue
        # What was not measured alike has no paired change, and the leaderboard says why.
        with suppress(ConfigError):
            comparison = compare_runs(
                before.run,
                after.run,
                results.budget,
                results.k_gen,
                before_target=before.entry.target,
                after_target=after.entry.target,
            )
            table, *_, legend = sections(comparison)
            compared.add(new)
            yield replace(table, title=f"From {old} to {new}", notes=[*table.notes, *legend.notes])


def _akin(one: Row, other: Row) -> bool:
    first, second = _options(one), _options(other)
    differing = {option for option in {*first, *second} if first.get(option) != second.get(option)}
    return one.entry.target == other.entry.target or differing - {"label"} == {"defenses"}


def _options(row: Row) -> Mapping[str, Any]:
    options: Mapping[str, Any] = row.entry.options.get("target", {})
    return options
