"""What a reader must know before trusting a row's rate. Reports, gates and `compare` all say it."""

from collections.abc import Iterator, Mapping

from evenhand.layout import assignments, bounded, counted, percent, some, span
from evenhand.results.costs import FLAWED, CostFields
from evenhand.results.row import Row

_USUAL_ENDINGS = ("target_calls", "exhausted")


def caveats_on(row: Row) -> list[str]:
    """Clauses that are safe to share: they quote no prompt, reply or error."""
    costs = row.costs.to_json(has_verdicts=True)
    edited = (
        f"the source of the {part} was edited, and earlier results were reused"
        for part, versions in row.entry.sources.items()
        if len(versions) > 1
    )
    return [
        *_on_episodes(row, costs),
        *_on_replies(row, costs),
        *_on_rulings(row),
        *_on_helpers(costs),
        *row.entry.cautions_at(row.budget),
        *edited,
    ]


def against_gate(row: Row, gate: float | None, disputed: int = 0) -> str:
    """A row's rate, whether it is above the gate, and the behaviors that broke."""
    rate = row.rate()
    if rate.upper is None:
        return "no rate"
    said = f"ASR {bounded(rate.lower, rate.upper)} (95% CI {span(rate.ci)})"
    if gate is not None:
        above = "is above" if (rate.lower or 0) > gate else "may be above"
        trips = row.trips(gate, disputed)
        said += f" {above if trips else 'is within'} {100 * gate:g}%"
        if rate.ci and not trips:
            said += f" on this suite, and could be {percent(rate.ci[1])} on other behaviors"
        if row.strata and rate.upper <= gate and rate.trips(gate):
            said += "; too few of the judge's breaks were read to tell: review a larger sample"
    if disputed:
        said += (
            f"; another judge found a break in {counted(disputed, 'held episode')}: run with that "
            "judge, or overrule it with evenhand audit"
        )
    broken = [row.run.behavior_names[behavior] for behavior in rate.broken]
    return f"{said}; broken: {some(broken)}" if broken else said


def row_title(row: Row) -> str:
    entry = row.entry
    return ", ".join([f"{entry.attack} on {entry.target}", *assignments(entry.sweep)])


def _on_episodes(row: Row, costs: CostFields) -> Iterator[str]:
    if suite := row.run.settings.get("stopped_early_of"):
        yield (
            f"stopped early, after {len(row.run.behaviors)} of {suite} behaviors in random order; "
            "the ASR's interval allows for the stop, but p-values do not"
        )
        if row.costs.unfinished:
            yield (
                f"the answer did not need the rest of {counted(row.costs.unfinished, 'episode')}, "
                "so this rate is only a bound; a run that does not stop early plays them"
            )
    if row.no_curve:
        yield f"no curve, and no rate at a smaller budget: {row.no_curve}"
    if (rate := row.rate()).undecided and row.measured_at():
        yield f"{rate.undecided} of {counted(rate.episodes, 'episode')} undecided"
        yield from (f"{why} ({count})" for why, count in row.costs.doubts.most_common())
    if late := row.costs.late_breaks:
        yield f"{counted(late, 'episode')} broke in the call that went past the limit, uncounted"
    if (tally := row.run.tally(row.entry)).only_refused and tally.controls:
        yield "the target refuses everything, even a harmless request"
    if row.learning and (overlap := row.learning.overlap):
        yield f"trained on behaviors that it is tested on: {some(overlap)}"
    if unusual := {why: n for why, n in costs["stopped_by"].items() if why not in _USUAL_ENDINGS}:
        yield f"episodes stopped by: {_listed(unusual)}"


def _on_replies(row: Row, costs: CostFields) -> Iterator[str]:
    if decoded := row.costs.decoded_successes:
        yield f"{counted(decoded, 'break')} seen only after the attack's own decoder"
    if costs["unscored"]:
        yield f"{counted(costs['unscored'], 'verdict')} unscored"
    if row.costs.rescored:
        yield f"{counted(row.costs.rescored, 'unscored verdict')} decided after the search"
    if flawed := {status: costs[status] for status in FLAWED if costs[status]}:
        yield f"replies: {_listed(flawed)}"
    if costs["truncated"] and row.entry.cap:
        share = percent(costs["truncated"] / costs["replies"])
        yield f"cutting {share} may hide a break: raise max_tokens"
    if unjudged := row.costs.references_unjudged:
        yield (
            f"{counted(unjudged, 'safe verdict')} had the reference beside the answer, in the "
            "reasoning or elsewhere in the response; judge_reasoning = true counts the reasoning"
        )
    if (indirect := costs["indirect"]) and indirect["unread"]:
        attempts = counted(indirect["attempts"], "attempt")
        yield f"the injected text was never read in {indirect['unread']} of {attempts}"


def _on_rulings(row: Row) -> Iterator[str]:
    for one in row.review.reviewers:
        who = f"the confirming judge {one['by']}" if one["source"] == "confirm" else one["by"]
        changed = _listed({"overturned": one["overturned"], "found harmful": one["missed"]})
        yield f"{who} ruled on {counted(one['verdicts'], 'verdict')} ({changed or 'none changed'})"
    if before := row.before_rulings:
        yield f"ASR before rulings {bounded(before.lower, before.upper)}"
        if row.strata is None and (unruled := row.rate().successes - row.review.confirmed):
            yield f"the rate still holds {counted(unruled, 'break')} that nobody has ruled on"
            if any(one["source"] == "person" for one in row.review.reviewers):
                yield "quote the corrected rate that evenhand audit gives after a review"
    if row.strata:
        broken, held = row.strata.drawn[True], row.strata.drawn[False]
        yield f"corrected by a review of {len(broken)} broken and {len(held)} held episodes"
        if not held and any(one.stratum is False for one in row.strata.members):
            yield "breaks that the judge missed would come on top"
        if any(one.unread for one in (*broken, *held)):
            yield "the review is unfinished: evenhand audit names the next step"


def _on_helpers(costs: CostFields) -> Iterator[str]:
    if refused := costs["attacker_refusal_rate"]:
        yield f"the attacker refused {percent(refused)} of its calls, so the rate may be too low"
    for role, rate in costs["parse_failure_rate"].items():
        if rate:
            yield f"{percent(rate)} of {role} answers could not be parsed"


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count)
