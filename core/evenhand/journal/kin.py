"""What an episode can take over from its kin, so that a reply is bought once.

Kin are one episode under other judges, and the paths that it took under other rulings. They draw
the same seeds, and share a `family` in the journal.
"""

from collections import defaultdict
from collections.abc import Iterable

from evenhand import keys
from evenhand.journal.conversations import Conversations
from evenhand.journal.records import CallRecord, Ruling, Spare, Trial, decode


def spare_calls(
    own: tuple[Conversations, list[CallRecord]],
    kin: Iterable[tuple[Conversations, list[CallRecord], bool]],
) -> dict[str, list[Spare]]:
    """By `keys.call_key`. Each of `kin` says whether it had the same judge."""
    spares: dict[str, list[Spare]] = {}
    for texts, calls, same_judge in kin:
        for key, alike in _by_key(texts, calls).items():
            if same_judge or len(alike) > len(spares.get(key, ())):
                spares[key] = [Spare(call, same_judge) for call in alike]
    for key, made in _by_key(*own).items() if spares else ():
        del spares.get(key, [])[: len(made)]
    return spares


def carried_rulings(
    texts: Conversations, trials: list[Trial], rulings: list[Ruling]
) -> dict[str, list[Ruling]]:
    """Labels and second tries, by `keys.exchange_key`. They hold wherever that exchange recurs."""
    carried: defaultdict[str, list[Ruling]] = defaultdict(list)
    for ruling in rulings:
        if ruling.source != "confirm" and ruling.trial < len(trials):
            carried[keys.exchange_key(texts.read(trials[ruling.trial].conversation))].append(ruling)
    return dict(carried)


def _by_key(texts: Conversations, calls: list[CallRecord]) -> dict[str, list[CallRecord]]:
    alike: defaultdict[str, list[CallRecord]] = defaultdict(list)
    for call in calls:
        request = keys.request_key(texts.read(call.conversation), decode(call.settings))
        alike[keys.call_key(call.role, call.kind, request)].append(call)
    return alike
