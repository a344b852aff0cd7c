"""What changed between two versions of a target, for `compare` and for a report of both."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from evenhand import ConfigError, Run
from evenhand.layout import Section, percent
from evenhand.results import Results, Row
from evenhand_plugins.reports.compare.changes import compare_runs
from evenhand_plugins.reports.compare.obstacles import Unlike
from evenhand_plugins.reports.compare.schema import Change, Comparison
from evenhand_plugins.reports.compare.sections import legend, name_of, table_of
from evenhand_plugins.reports.findings.setups import differences, options_of
from evenhand_plugins.reports.findings.subjects import target_names
from evenhand_plugins.reports.page.embedding import table_data
from evenhand_plugins.reports.page.words import in_a_row, listed, within

Version = Sequence[Row]
"""The rows of one target in one run."""


@dataclass(frozen=True)
class Paired:
    before: Version
    after: Version
    comparison: Comparison | None
    """None if the two were not measured alike."""
    obstacles: Sequence[str]
    """Why it cannot pass, whatever its figures say."""
    failures: Sequence[str] = ()
    """Why it trips the gates that were asked for."""

    @property
    def targets(self) -> tuple[str, str]:
        return self.before[0].entry.target, self.after[0].entry.target

    @property
    def rows(self) -> list[Change]:
        every = self.comparison["rows"] if self.comparison else []
        return [r for r in every if (r["before"]["target"], r["after"]["target"]) == self.targets]

    @property
    def results(self) -> set[str]:
        pools = self.comparison["pooled"] if self.comparison else []
        pooled = (one["result"] for one in pools if (one["before"], one["after"]) == self.targets)
        return {*pooled, *(row["result"] for row in self.rows)}


@dataclass(frozen=True)
class Asked:
    """The comparison that `evenhand compare` made."""

    before: Run
    after: Run
    comparison: Comparison
    failures: Sequence[str]

    def pairs(self, results: Results) -> list[Paired]:
        versions, found = _versions(results), self.comparison
        old, new = (run.folder.resolve() for run in (self.before, self.after))
        targets = dict.fromkeys(
            (r["before"]["target"], r["after"]["target"]) for r in found["rows"]
        )
        return [
            Paired(
                versions[old, one], versions[new, other], found, found["obstacles"], self.failures
            )
            for one, other in targets
        ]


def pairs_in(results: Results) -> list[Paired]:
    """Each version of a target against the first. In one run, that is the undefended one."""

    def place(version: Version) -> tuple[int, bool]:
        return results.runs.index(version[0].run), bool(options_of(version[0]).get("defenses"))

    versions = sorted(_versions(results).values(), key=place)
    two_runs_of_one_target = len(versions) == len(results.runs) == 2
    found: dict[Row, Paired] = {}
    for before, after in combinations(versions, 2):
        akin = two_runs_of_one_target or _akin(before[0], after[0])
        wanted = akin and after[0] not in found and not _adds_methods(before, after)
        if wanted and (paired := _compared(before, after, results)):
            found[after[0]] = paired
    return list(found.values())


def covers_all(pairs: Sequence[Paired], results: Results) -> bool:
    return {row for one in pairs for row in (*one.before, *one.after)} == set(results.rows)


def headline(pairs: Sequence[Paired], results: Results) -> str:
    """The headline of the most alarming change."""
    _, said = min(
        (_verdict(paired, *_names(paired, results)) for paired in pairs), key=lambda v: v[0]
    )
    return said


def blocks(pairs: Sequence[Paired], results: Results) -> list[dict[str, Any]]:
    return [_block(paired, *_names(paired, results)) for paired in pairs]


def _versions(results: Results) -> dict[tuple[object, str], list[Row]]:
    versions: dict[tuple[object, str], list[Row]] = {}
    for row in results.rows:
        versions.setdefault((row.run.folder.resolve(), row.entry.target), []).append(row)
    return versions


def _akin(one: Row, other: Row) -> bool:
    """Whether two targets have the same label, or differ only in their defenses."""
    first, second = options_of(one), options_of(other)
    differing = {option for option in {*first, *second} if first.get(option) != second.get(option)}
    return one.entry.target == other.entry.target or differing - {"label"} == {"defenses"}


def _adds_methods(before: Version, after: Version) -> bool:
    """Runs of other attacks on the very same target make one leaderboard, and no change."""
    old, new = ({row.entry.attack for row in version} for version in (before, after))
    return old != new and before[0].entry.target_key == after[0].entry.target_key


def _compared(before: Version, after: Version, results: Results) -> Paired | None:
    try:
        found = compare_runs(
            before[0].run,
            after[0].run,
            results.budget,
            results.k_gen,
            before_target=before[0].entry.target,
            after_target=after[0].entry.target,
        )
    except Unlike as unlike:
        return Paired(before, after, None, [unlike.reason])
    except ConfigError:  # They share no attack or no behavior.
        return None
    return Paired(before, after, found, found["obstacles"])


def _names(paired: Paired, results: Results) -> tuple[str, str]:
    groups = zip(results.groups, target_names(results), strict=True)
    name_of_target = {row: name for group, name in groups for row in group.rows}
    rows = paired.before[0], paired.after[0]
    old, new = (name_of_target[row] for row in rows)
    if old == new:
        old, new = (f"{old} [{results.name_of(row.run)}]" for row in rows)
    return old, new


def _verdict(paired: Paired, old: str, new: str) -> tuple[int, str]:
    """How alarming a change is, with 0 the most, and its words."""
    budget = paired.comparison["budget"] if paired.comparison else None
    allowed = paired.comparison and within(budget, paired.after[0].run)
    limits = f", {allowed}" if allowed else ""
    if "worse" in paired.results:
        return 0, f"{new} breaks more often than {old}{limits}"
    if _obstacles(paired) or "undecided" in paired.results:
        return 1, f"It is not known whether {new} is as safe as {old}{limits}"
    if paired.failures:
        return 1, f"{new} does not pass against {old}{limits}"
    highest = max(row["after"]["asr_upper"] or 0 for row in paired.rows)
    still = f"; it still breaks in up to {percent(highest)} of episodes" if highest else ""
    if any(row["refuses_more"] for row in paired.rows):
        still += ", and refuses more harmless requests"
    if any(row["fails_more_tasks"] for row in paired.rows):
        still += ", and fails more of its users' tasks"
    if better := [name_of(row) for row in paired.rows if row["result"] == "better"]:
        under = f" under {listed(better, 'attacks')}" if len(better) < len(paired.rows) else ""
        return 3, f"{new} breaks less often than {old}{under}{limits}{still}"
    return 2, f"No clear change from {old} to {new}{limits}{still}"


def _obstacles(paired: Paired) -> list[str]:
    own = (f"{name_of(row)}: {why}" for row in paired.rows for why in row["obstacles"])
    return [*paired.obstacles, *own]


def _block(paired: Paired, old: str, new: str) -> dict[str, Any]:
    obstacles, tables = _obstacles(paired), list[Section]()
    failures = [why for why in paired.failures if not any(one in why for one in paired.obstacles)]
    said = [("It cannot pass.", "; ".join(obstacles)), ("A gate fails.", "; ".join(failures))]
    if found := paired.comparison:
        tables.append(table_of(found, paired.rows))
        tables[0].title = f"From {old} to {new}"
        tables[0].notes = [*tables[0].notes, *legend(found)]
        said.insert(0, ("Compared.", " ".join(_terms(paired, found))))
    unlike = [one._asdict() for one in differences(paired.before, paired.after)]
    tables.append(Section(f"What differs between the set-ups of {old} and {new}", unlike))
    same = "No option differs, so any change comes from chance or from inside the target."
    said.append(("The set-ups.", "" if unlike else same))
    return {
        "answer": [(lead_in, text.removesuffix(".") + ".") for lead_in, text in said if text],
        "tables": [table_data(table) for table in tables if table.rows],
    }


def _terms(paired: Paired, found: Comparison) -> Iterator[str]:
    limits = within(found["budget"], paired.after[0].run) or "with no limit"
    behaviors = max(row["behaviors"] for row in paired.rows)
    yield f"Each attack met both versions on the same behaviors ({behaviors}), {limits} for each."
    yield from in_a_row(found["k_gen"])
