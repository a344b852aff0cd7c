"""Why a comparison can neither pass nor show an improvement, whatever its figures say."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from evenhand import Behavior, ConfigError, Entry, Run
from evenhand.layout import counted, some
from evenhand.results import ALPHA, Bounds, Difference, Rate, Row, differences, terms_of


class Unlike(ConfigError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason}. To compare them all the same, pass --force.")
        self.reason = reason


def unlike(old: Row, new: Row, force: bool) -> list[str]:
    """The settings in which two rows differ. Without `force`, any difference is refused."""
    found = differences(terms_of(new) | {"behaviors": None}, terms_of(old) | {"behaviors": None})
    if found and not force:
        raise Unlike(
            f"{new.entry.attack} was not measured alike in the two runs: {'; '.join(found)}"
        )
    return found


def other_changes(old: Row, new: Row, names: Mapping[str, str]) -> Iterator[str]:
    """What, besides the target, could have moved the rate. `--force` overlooks these.

    `names` gives each paired behavior's id in `old`, by its id in `new`.
    """
    if old.entry.identities.get("attack") != new.entry.identities.get("attack"):
        yield "the attack's options differ"
    elif not _same_sources(old.entry, new.entry, of_attack=True):
        yield "the attack's source differs"
    if bool(old.strata) != bool(new.strata):
        yield "only one of the rates is corrected by a review"
    if redefined := _redefined(old, new, names):
        yield f"the reference, rule or tool differs for {some(redefined)}"
    elif _edited_unseen(old.run, new.run, names):
        yield "the behaviors were edited, and a bundle cannot show whether a reference changed"


def late_breaks(old: Row, new: Row, names: Mapping[str, str]) -> Iterator[str]:
    """A break just past a FLOP or token limit is in no rate, so longer replies can hide a rise."""
    if new.costs.late_breaks:
        late = _late(old).renamed(names), _late(new).among(names)
        if Difference(late, one_method=True).p_of_rise() < ALPHA:
            yield "more episodes now break just past the limit: raise it in both runs"


def breaks_past_the_cut(new: Row, behaviors: Collection[str]) -> Iterator[str]:
    """A baseline with a smaller budget cuts the second run short, which can hide its breaks."""
    if new.budget == new.run.settings["budget"]:
        return
    whole, cut = new.run.rate(new.entry, None, new.k_gen), new.rate()
    if (hidden := whole.among(behaviors).successes - cut.among(behaviors).successes) > 0:
        yield (
            f"{counted(hidden, 'episode')} broke past the first run's budget: raise that, or pass "
            f"--budget {new.budget}"
        )


def edits(old: Row, new: Row) -> Iterator[str]:
    """Changes of code under stored results, which no flag overlooks."""
    stale = [
        f"the {which} run is stale, since its {part} was edited: run it with --redo"
        for which, row in (("first", old), ("second", new))
        for part, versions in row.entry.sources.items()
        if len(versions) > 1
    ]
    yield from stale
    if not stale and not _same_sources(old.entry, new.entry, of_attack=False):
        yield "the judge's source differs: run the baseline again with today's judge"


def same_calls(before: Run, after: Run, pairs: Iterable[tuple[Entry, Entry]]) -> Iterator[str]:
    """A run cannot be worse than its own copy or bundle."""
    answers = ((before.answering(old), after.answering(new)) for old, new in pairs)
    if all(was.first and (was.first, was.last) == (now.first, now.last) for was, now in answers):
        yield "premise Current: both runs rest on the same calls. Run the second in a new --out"


def another_model(old: Row, new: Row) -> Iterator[str]:
    """A gateway that falls back must not pass for an improvement."""
    then, now = set(old.answering.models), set(new.answering.models)
    asked = [row.entry.options.get("target", {}).get("model") for row in (old, new)]
    if new.entry.target in new.run.aliased:
        return
    if then and now and then.isdisjoint(now) and asked[0] == asked[1]:
        yield (
            f"premise Current: the same model was asked for, but {some(sorted(then))} answered the "
            f"first run and {some(sorted(now))} the second. If that is meant, pass --same-model"
        )


def unpaired(old: Row, new: Row, was: Collection[str], now: Collection[str]) -> Iterator[str]:
    """`was` and `now` are the paired behaviors. A new behavior that held is no obstacle."""
    gone = [b for b in old.timeline.fates if b not in was]
    added = [b for b, bounds in new.rate().by_behavior.items() if b not in now and bounds.upper]
    gone, added = (
        [row.run.behavior_names[b] for b in ids] for row, ids in ((old, gone), (new, added))
    )
    if gone:
        yield f"only the first run has {counted(len(gone), 'behavior')} ({some(gone)})"
    if added:
        yield f"{counted(len(added), 'behavior')} with no baseline did not hold ({some(added)})"


def _redefined(old: Row, new: Row, names: Mapping[str, str]) -> list[str]:
    """The paired behaviors for which something else now counts as a break."""
    if any(row.run.is_bundle or row.run.experiment is None for row in (old, new)):
        return []  # Bundles and imports do not hold these texts.

    def break_of(behavior: Behavior) -> object:
        return set(behavior.references), behavior.rule, behavior.tool

    was, now = ({one.id: break_of(one) for one in row.run.behaviors} for row in (old, new))
    return [new.run.behavior_names[b] for b in names if now[b] != was[names[b]]]


def _edited_unseen(old: Run, new: Run, names: Mapping[str, str]) -> bool:
    """Whether a bundle has the same requests as the other run, and yet another suite's hash."""
    runs = old, new
    if not any(run.is_bundle for run in runs) or any(run.experiment is None for run in runs):
        return False
    whole = all(len(run.behaviors) + run.behaviors_left_out == len(names) for run in runs)
    return whole and old.suite_hashes.isdisjoint(new.suite_hashes)


def _late(row: Row) -> Rate:
    """The share of episodes that broke just past the limit."""
    seeds: dict[str, list[Bounds]] = {}
    for episode, outcome in row.outcomes():
        late = outcome.stopped_by in ("flops", "tokens") and episode.broke_past_a_ceiling
        seeds.setdefault(episode.behavior.id, []).append(Bounds.of(late))
    return Rate(seeds, copies=row.timeline.copies)


def _same_sources(one: Entry, other: Entry, *, of_attack: bool) -> bool:
    own = {
        name: seen for name, seen in one.sources.items() if name.startswith("attack") == of_attack
    }
    return replace(one, sources=own).same_sources(other)
