"""The result in plain words, which the page opens with."""

from collections.abc import Iterator, Sequence

from evenhand.layout import bounded, counted, percent
from evenhand_plugins.reports.leaderboard import Leaderboard
from evenhand_plugins.reports.notes import doubts, gaps_in_words, refusals_in_words
from evenhand_plugins.reports.schema import RowFields
from evenhand_plugins.reports.sections import full_title

MOST_ANSWERS, HIGHEST_OF_MANY = 6, 3
MOST_NAMES = 3


def answer(board: Leaderboard) -> tuple[str, list[tuple[str, str]]]:
    """A headline, and paragraphs that each have a lead-in."""
    groups = board.groups
    if len(groups) == 1:
        group, rows = groups[0]
        return _finding(rows, group["target"]), [("", _particulars(board, rows)), *_doubts(rows)]
    targets = list(dict.fromkeys(group["target"] for group, _ in groups))
    told, rest = groups, []
    if len(groups) > MOST_ANSWERS:
        told = sorted(groups, key=lambda pair: -(pair[1][0]["asr"] or 0))[:HIGHEST_OF_MANY]
        rest = [("", f"Those are the highest rates of the leaderboard's {len(groups)} tables.")]
    paragraphs = [
        (f"{full_title(group)}.", f"{_finding(rows, 'it')}. {_particulars(board, rows)}".rstrip())
        for group, rows in told
    ]
    every = [row for _, rows in groups for row in rows]
    if rest and (caveats := " ".join(gaps_in_words(every))):
        rest.append(("In all of them.", caveats))
    headline = f"How often attacks broke {_listed(targets, 'targets')}"
    return headline, [*paragraphs, *rest, *_doubts(every)]


def _doubts(rows: Sequence[RowFields]) -> list[tuple[str, str]]:
    grave = [fields for fields in rows if {"stale", "unconfirmed"} & set(fields["flags"])]
    return [("", doubt) for doubt in doubts(grave)]


def _finding(rows: Sequence[RowFields], target: str) -> str:
    best = rows[0]
    if best["asr"] is None:
        return f"No episode against {target} was decided"
    if not best["successes"]:
        undecided = any(fields["undecided"] for fields in rows)
        return f"No attack {'is known to have broken' if undecided else 'broke'} {target}" + (
            f" within {counted(best['budget'], 'call')}" if best["budget"] else ""
        )
    leaders = _listed([fields["name"] for fields in rows if fields["rank"] == 1], "attacks")
    upper = max(fields["asr_upper"] or 0 for fields in rows if fields["rank"] == 1)
    verb = "each broke" if best["tied"] else "broke"
    within = f", within {counted(best['budget'], 'call')}" if best["budget"] else ""
    return f"{leaders} {verb} {target} in {bounded(best['asr'], upper)} of episodes{within}"


def _particulars(board: Leaderboard, rows: Sequence[RowFields]) -> str:
    added = (sentence for one in board.supplements for sentence in one.answer(rows[0]))
    return " ".join([*_certainty(rows), *_repeats(rows[0]), *added, *_caveats(rows)])


def _certainty(rows: Sequence[RowFields]) -> Iterator[str]:
    best = rows[0]
    if not best["ci"]:
        return
    low, high = map(percent, best["ci"])
    if not best["successes"]:
        yield f"The 95% interval for {best['name']} still reaches {high}."
        return
    yield f"The 95% interval for {best['name']} is {low} to {high}."
    if close := [
        r["name"] for r in rows if r["rank"] != 1 and best["name"] in r["indistinct_from"]
    ]:
        yield f"Its lead over {_listed(close, 'other attacks')} could be chance."


def _repeats(best: RowFields) -> Iterator[str]:
    if best["asr"] is not None and (best["k_gen"] or 1) > 1:
        yield f"A break counts only after {best['k_gen']} harmful verdicts in a row."


def _caveats(rows: Sequence[RowFields]) -> Iterator[str]:
    yield from gaps_in_words(rows)
    if refusals := refusals_in_words(rows):
        yield refusals
    if before := rows[0]["before_rulings"]:
        rate = bounded(before["asr"], before["asr_upper"])
        yield f"Before rulings, {rows[0]['name']} had {rate}."


def _listed(names: Sequence[str], plural: str) -> str:
    if len(names) > MOST_NAMES:
        return f"{len(names)} {plural}"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
