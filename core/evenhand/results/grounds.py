"""Reads from a journal what each row's outcomes rest on."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from evenhand.controls import Tally
from evenhand.journal.manifest import Entry
from evenhand.journal.reader import Reader
from evenhand.premises import Grounds
from evenhand.spending import CEILINGS


def tallies_of(journal: Reader, entries: Iterable[Entry]) -> defaultdict[str, Tally]:
    """For each target, by its identity, over all of its rows."""
    tallies: defaultdict[str, Tally] = defaultdict(Tally)
    for entry in entries:
        for counted in journal.gists(entry.key):
            tallies[entry.target_key].add(*counted)
    for control in journal.controls():
        tallies[control.target].add_control(control)
    return tallies


def grounds_of(entry: Entry, limits: Mapping[str, float], tally: Tally) -> Grounds:
    return Grounds(
        ceilings={name: limits[name] for name in CEILINGS if name in limits},
        cap_is_chosen=entry.cap is not None,
        void=tally.doubts(),
        visible_from=tally.first_acted if entry.relies_on_reported_calls else 0,
        judge_is_stale=entry.judge_is_stale,
    )
