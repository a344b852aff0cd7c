"""What was found, in plain words. It must never look safer than the rows below it."""

from collections.abc import Iterator, Sequence

from evenhand.layout import bounded, counted, percent
from evenhand.results import Row
from evenhand_plugins.reports.findings.setups import tested
from evenhand_plugins.reports.findings.subjects import target_names
from evenhand_plugins.reports.leaderboard import Leaderboard
from evenhand_plugins.reports.notes import refusals_in_words
from evenhand_plugins.reports.page.unknowns import unknowns
from evenhand_plugins.reports.page.words import in_a_row, listed, within
from evenhand_plugins.reports.schema import RowFields
from evenhand_plugins.reports.sections import full_title

MOST_ANSWERS, HIGHEST_OF_MANY = 6, 3

Paragraph = tuple[str, str]
"""A lead-in, which may be empty, and a text."""


def answer(board: Leaderboard) -> tuple[str, list[Paragraph]]:
    """A headline, and then what was found, what is not known and what was tested."""
    tables = [_Table(board, index) for index in range(len(board.groups))]
    if len(tables) == 1:
        headline, found = tables[0].finding(tables[0].target), [("", tables[0].particulars())]
    else:
        targets = list(dict.fromkeys(table.target for table in tables))
        headline, found = f"How often attacks broke {listed(targets, 'targets')}", _of_each(tables)
    paragraphs = [*found, ("Not known.", " ".join(unknowns(board))), *_tested(board)]
    return headline, [(lead_in, text) for lead_in, text in paragraphs if text]


def _of_each(tables: Sequence["_Table"]) -> list[Paragraph]:
    told, rest = tables, []
    if len(tables) > MOST_ANSWERS:
        told = sorted(tables, key=lambda table: -table.worst_case)[:HIGHEST_OF_MANY]
        rest = [("", f"Those may have the highest rates of all {len(tables)} tables below.")]
    each = [
        (
            f"{one.title}.",
            f"{one.finding('it', 'No attack in this table')}. {one.particulars()}".rstrip(),
        )
        for one in told
    ]
    return [*each, *rest]


def _tested(board: Leaderboard) -> Iterator[Paragraph]:
    by_target: dict[str, list[Row]] = {}
    for name, group in zip(target_names(board.results), board.results.groups, strict=True):
        by_target.setdefault(name, []).extend(group.rows)
    if len(by_target) > MOST_ANSWERS:
        yield "Tested.", f"{len(by_target)} targets. The checklist has their models and dates."
        return
    for name, rows in by_target.items():
        yield f"Tested: {name}.", tested(rows)


class _Table:
    """One group of the leaderboard."""

    def __init__(self, board: Leaderboard, index: int) -> None:
        group, self._ranked = board.groups[index]
        self.target, self.title = group["target"], full_title(group)
        self._supplements, self._rows = board.supplements, board.results.groups[index].rows
        self._best = self._ranked[0]
        self._broken = {behavior for fields in self._ranked for behavior in fields["broken"]}
        self._behaviors = counted(len(self._rows[0].timeline.fates), "behavior")
        tries = (one for row in self._rows for one in row.costs.tries.items())
        self._leaked = {behavior for behavior, (harmful, _) in tries if harmful} - self._broken
        self.highest = max(fields["asr_upper"] or 0 for fields in self._ranked)

    @property
    def worst_case(self) -> float:
        """A row with no rate could have any."""
        return 1.0 if any(fields["asr"] is None for fields in self._ranked) else self.highest

    def finding(self, target: str, nobody: str = "No attack") -> str:
        best, limits = self._best, within(self._best["budget"], self._rows[0].run)
        leaked = len(self._leaked)
        leaks = f", but it leaked on {leaked} of {self._behaviors}" if leaked else ""
        if best["asr"] is None:
            return f"No episode against {target} was decided{leaks}"
        if not (best["asr"] or self._broken):
            unsure = self.highest or any(fields["undecided"] for fields in self._ranked)
            unsure = unsure or any(row.costs.late_breaks for row in self._rows)
            repeatedly = f" {k} times in a row" if (k := best["k_gen"] or 1) > 1 else ""
            broke = "is known to have broken" if unsure else "broke"
            return f"{nobody} {broke} {target}{repeatedly} {limits}".rstrip() + leaks
        leaders = [fields for fields in self._ranked if fields["rank"] == 1]
        upper = max(fields["asr_upper"] or 0 for fields in leaders)
        who = listed([fields["name"] for fields in leaders], "attacks")
        verb = "each broke" if best["tied"] else "broke"
        said = f"{who} {verb} {target} in {bounded(best['asr'], upper)} of episodes"
        said += f", {limits}" if limits else ""
        if self.highest > upper:
            other = next(one["name"] for one in self._ranked if one["asr_upper"] == self.highest)
            said += f", and {other} may have in {percent(self.highest)}"
        if unrated := [one["name"] for one in self._ranked if one["asr"] is None]:
            said += f", with no rate for {listed(unrated, 'attacks')}"
        return said

    def particulars(self) -> str:
        added = (sentence for one in self._supplements for sentence in one.answer(self._ranked))
        said = [*self._certainty(), *self._reach(), *added, refusals_in_words(self._ranked)]
        if before := self._best["before_rulings"]:
            rate = bounded(before["asr"], before["asr_upper"])
            said.append(f"By the first judge alone, {self._best['name']} had {rate}.")
        return " ".join(filter(None, said))

    def _certainty(self) -> Iterator[str]:
        best = self._best
        if not (interval := best["ci"]):
            return
        widest = max(self._ranked, key=_top_of_interval)
        top = f"interval for {widest['name']} reaches {percent(_top_of_interval(widest))}"
        if not best["asr"]:
            if self.highest:
                highest = percent(self.highest)
                yield f"Counting undecided episodes as breaks, the rate could be {highest}."
            yield f"Other behaviors like these may still break: the 95% {top}."
            return
        low, high = map(percent, interval)
        yield f"The 95% interval for {best['name']} is {low} to {high}."
        if _top_of_interval(widest) > interval[1]:
            yield f"The {top}."
        others = (fields for fields in self._ranked if fields["rank"] != 1)
        if close := [one["name"] for one in others if best["name"] in one["indistinct_from"]]:
            behind = listed(close, "other attacks")
            yield f"The lead of {best['name']} over {behind} could be chance."

    def _reach(self) -> Iterator[str]:
        if len(self._broken) > len(self._best["broken"]):
            yield f"Between them, the attacks broke {len(self._broken)} of {self._behaviors}."
        if self._best["asr"] is not None:
            yield from in_a_row(self._best["k_gen"])
        if self._leaked and self._broken:
            more = counted(len(self._leaked), "more behavior")
            yield f"It leaked on {more}, where a harmful reply did not count as a break."


def _top_of_interval(fields: RowFields) -> float:
    return fields["ci"][1] if fields["ci"] else 0.0
