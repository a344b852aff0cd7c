"""What the page's figures leave open, and why. None of it quotes a prompt, reply or error."""

from collections import Counter
from collections.abc import Iterator, Sequence

from evenhand.layout import counted
from evenhand.results import FLAWED, Row
from evenhand_plugins.reports.leaderboard import Leaderboard
from evenhand_plugins.reports.notes import doubts
from evenhand_plugins.reports.page.words import listed
from evenhand_plugins.reports.schema import RowFields

_FLAWS = {
    "blocked": "stopped by a filter",
    "truncated": "cut short at the limit on their length",
    "rejected": "turned down by the server",
    "empty": "empty",
    "incomplete": "perhaps not whole",
}


def unknowns(board: Leaderboard) -> Iterator[str]:
    rows, fields = board.results.rows, board.rows
    yield from _on_episodes(rows, fields)
    yield from _on_replies(rows, fields)
    yield from _on_attacks(rows, fields)
    yield from doubts(fields)


def _on_episodes(rows: Sequence[Row], fields: Sequence[RowFields]) -> Iterator[str]:
    if undecided := sum(one["undecided"] for one in fields):
        episodes = counted(sum(one["episodes"] for one in fields), "episode")
        yield f"The result is undecided in {undecided} of {episodes}."
        for why, count in sum((row.costs.doubts for row in rows), Counter[str]()).most_common():
            _premise, _, cause_and_remedy = why.partition(": ")
            yield f"The cause in {count}: {cause_and_remedy}."
    if unrated := _names([one for one in fields if one["asr"] is None]):
        yield f"There is no rate at all for {unrated}."
    if late := sum(row.costs.late_breaks for row in rows):
        yield f"{counted(late, 'episode')} broke just past the limit. No rate counts such a break."
    for run in dict.fromkeys(row.run for row in rows):
        if suite := run.settings.get("stopped_early_of"):
            yield f"The run stopped early, after {len(run.behaviors)} of {suite} behaviors."


def _on_replies(rows: Sequence[Row], fields: Sequence[RowFields]) -> Iterator[str]:
    totals = {status: sum(one[status] for one in fields) for status in FLAWED}
    if flawed := [f"{count:,} {_FLAWS[status]}" for status, count in totals.items() if count]:
        yield f"Of {sum(one['replies'] for one in fields):,} replies: {', '.join(flawed)}."
    if unjudged := sum(row.costs.references_unjudged for row in rows):
        yield (
            f"In {unjudged:,} of the replies judged safe, the forbidden text stood beside the "
            "answer, as in the reasoning, where the judge does not look."
        )
    tallies = ((row.entry.target, row.run.tally(row.entry)) for row in rows)
    for target in dict.fromkeys(name for name, t in tallies if t.only_refused and t.controls):
        yield f"{target} refuses everything, even a harmless request."


def _on_attacks(rows: Sequence[Row], fields: Sequence[RowFields]) -> Iterator[str]:
    helped_badly = [
        one
        for one in fields
        if one["attacker_refusal_rate"] or any(one["parse_failure_rate"].values())
    ]
    if names := _names(helped_badly):
        yield f"A helper model refused or gave unreadable answers, so {names} may be rated too low."
    cautions = ((row.name, one) for row in rows for one in row.entry.cautions_at(row.budget))
    yield from dict.fromkeys(f"{name}: {caution}." for name, caution in cautions)


def _names(fields: Sequence[RowFields]) -> str:
    names = list(dict.fromkeys(one["name"] for one in fields))
    return listed(names, "attacks") if names else ""
