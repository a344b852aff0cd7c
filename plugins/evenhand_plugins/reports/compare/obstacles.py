"""Why a comparison can neither pass nor show an improvement, whatever its figures say."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from evenhand import ConfigError, Entry
from evenhand.layout import counted, some
from evenhand.results import Row, differences, terms_of


class Unlike(ConfigError):
    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason}. To compare them all the same, pass --force.")
        self.reason = reason


def unlike(old: Row, new: Row, force: bool) -> list[str]:
    """The terms in which two rows differ. Without `force`, any such is refused."""
    found = differences(terms_of(new) | {"behaviors": None}, terms_of(old) | {"behaviors": None})
    if found and not force:
        raise Unlike(
            f"{new.entry.attack} was not measured alike in the two runs: {'; '.join(found)}"
        )
    return found


def other_changes(old: Row, new: Row) -> Iterator[str]:
    """What else than the target could have moved the rate. `--force` overlooks these."""
    if old.entry.identities.get("attack") != new.entry.identities.get("attack"):
        yield "the attack's options differ"
    elif not _same_sources(old.entry, new.entry, of_attack=True):
        yield "the attack's source differs"
    if bool(old.strata) != bool(new.strata):
        yield "only one of the rates is corrected by a review"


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
    """`was` and `now` are the paired behaviors. A new one that held can hide nothing."""
    gone = [b for b in old.timeline.fates if b not in was]
    added = [b for b, bounds in new.rate().by_behavior.items() if b not in now and bounds.upper]
    gone, added = (
        [row.run.behavior_names[b] for b in ids] for row, ids in ((old, gone), (new, added))
    )
    if gone:
        yield f"only the first run has {counted(len(gone), 'behavior')} ({some(gone)})"
    if added:
        yield f"{counted(len(added), 'behavior')} with no baseline did not hold ({some(added)})"


def _same_sources(one: Entry, other: Entry, *, of_attack: bool) -> bool:
    own = {
        name: seen for name, seen in one.sources.items() if name.startswith("attack") == of_attack
    }
    return replace(one, sources=own).same_sources(other)
