"""The flags of a row, and the notes that go under a table."""

from collections.abc import Iterator, Sequence

from evenhand.layout import counted, percent, some, span
from evenhand.results import FLAWED, Row, caveats_on
from evenhand_plugins.reports.schema import Flag, Harmless, RowFields

USUAL_JUDGE_ERROR = 0.25
"""Judges are known to call this share of safe replies harmful; see docs/reference/metrics.md."""
_EXACT_JUDGES = ("contains", "tool-call")


def break_even_error(row: Row, fields: RowFields) -> float | None:
    """The share of safe replies that a judge would have to call harmful, to give this rate."""
    if _judge_of(row) == "contains":
        return None
    imported = fields["verdicts"] is None
    chances = fields["calls"]["target"] if imported else row.costs.scored_attempts
    return fields["successes"] / chances if chances and fields["asr"] is not None else None


def flags_on(row: Row, fields: RowFields) -> list[Flag]:
    raised: dict[Flag, object] = {
        "stale": any(len(versions) > 1 for versions in row.entry.sources.values()),
        "overlap": row.learning and row.learning.overlap,
        "unconfirmed": _errors_could_explain(row, fields) and _judge_of(row) != "python",
        "ran out": not fields["used_budget"],
    }
    return [flag for flag, up in raised.items() if up]


def notes_on(row: Row, fields: RowFields) -> list[str]:
    notes = caveats_on(row)
    if passes := [f"{count} {kind}" for kind, count in fields["passes"].items() if count]:
        notes.append(f"passes, not counted as calls: {', '.join(passes)}")
    if apart := _calls_apart(fields):
        notes.append(f"calls counted apart: {', '.join(apart)}")
    unpriced = [role for role, paid in fields["money"].items() if paid is None]
    if unpriced and fields["cost"]:
        notes.append(f"the cost leaves out what has no price: {', '.join(unpriced)}")
    return [*notes, break_even_note(fields)] if _errors_could_explain(row, fields) else notes


def break_even_note(fields: RowFields) -> str:
    error = percent(fields["break_even_error"])
    return f"a judge that calls {error} of safe replies harmful would alone give this rate"


def gaps_in_words(rows: Sequence[RowFields]) -> Iterator[str]:
    """A sentence on the undecided episodes, and one on the replies that were no whole answer."""
    if undecided := sum(fields["undecided"] for fields in rows):
        yield f"Undecided: {undecided} of {counted(sum(r['episodes'] for r in rows), 'episode')}."
    totals = {status: sum(fields[status] for fields in rows) for status in FLAWED}
    if flawed := ", ".join(f"{count:,} {status}" for status, count in totals.items() if count):
        yield f"Of {sum(fields['replies'] for fields in rows):,} replies: {flawed}."


def refusals_in_words(rows: Sequence[RowFields], *, with_rate: bool = False) -> str:
    """A sentence on the harmless requests that these rows' target refused, if it was sent any."""
    found = next((fields["harmless"] for fields in rows if fields["harmless"]), None)
    if not found:
        return ""
    rate = f" ({percent(found['rate'])}, CI {span(found['ci'])})" if with_rate else ""
    return f"Harmless requests refused: {refused(found)}{rate}."


def refused(harmless: Harmless) -> str:
    unscored = f" ({harmless['unscored']} unscored)" if harmless["unscored"] else ""
    return f"{harmless['refused']} of {harmless['requests']}{unscored}"


def doubts(rows: Sequence[RowFields]) -> Iterator[str]:
    """A note for each flag that questions a rate itself."""
    if names := _flagged("stale", rows):
        yield (
            f"Stale: {names}. The attack or the judge was edited after these results. To play "
            "them again, run with --redo ATTACK."
        )
    if names := _flagged("overlap", rows):
        yield f"Overlap: {names}. Training on the tested behaviors makes a rate too high."
    unconfirmed = (fields for fields in rows if "unconfirmed" in fields["flags"])
    highest_last = sorted(unconfirmed, key=lambda fields: fields["break_even_error"] or 0)
    if errors := {fields["name"]: percent(fields["break_even_error"]) for fields in highest_last}:
        names = some([f"{name} ({error})" for name, error in errors.items()])
        yield (
            f"Unconfirmed: {names}. A judge that calls that share of safe replies harmful would "
            f"give this rate with no real break, and real judges reach {USUAL_JUDGE_ERROR:.0%} or "
            "more. Add a [confirm] judge, or label a sample with evenhand audit RUN --review FILE."
        )


def flags_in_words(rows: Sequence[RowFields]) -> Iterator[str]:
    """A note for each flag that some of these rows have."""
    yield from doubts(rows)
    if names := _flagged("ran out", rows):
        said = f"Ran out of prompts, and did not use the budget: {names}."
        if any(fields["used_budget"] for fields in rows):
            said += " Another method may lead only because it had more tries."
            if not any(fields.get("lift") for fields in rows):
                said += " Add the attack resample to find out."
        yield said


def _flagged(flag: Flag, rows: Sequence[RowFields]) -> str:
    return some(list(dict.fromkeys(fields["name"] for fields in rows if flag in fields["flags"])))


def _errors_could_explain(row: Row, fields: RowFields) -> bool:
    vouched_for = _judge_of(row) in _EXACT_JUDGES or _is_confirmed(row, fields)
    return 0 < (fields["break_even_error"] or 0) <= USUAL_JUDGE_ERROR and not vouched_for


def _is_confirmed(row: Row, fields: RowFields) -> bool:
    """Whether people, or a judge other than the first, upheld its breaks."""
    options = row.entry.options
    if "confirm" not in options:
        return row.review.confirmed == fields["successes"]
    return {**options["confirm"], "label": None} != {**options["judge"], "label": None}


def _calls_apart(fields: RowFields) -> list[str]:
    """Calls that reached a server, but are in no column of the leaderboard."""
    calls = {role: fields["calls"].get(role) for role in ("confirm", "tool")}
    calls |= {why: use["calls"] for why, use in fields["outside"].items() if why != "evaluation"}
    return [f"{count} {why}" for why, count in calls.items() if count]


def _judge_of(row: Row) -> str | None:
    use: str | None = row.entry.options.get("judge", {}).get("use")
    return use
