"""Plays behaviors in rounds, until those played have answered the question."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from math import ceil

from evenhand import keys, stats
from evenhand.config.experiment import Experiment
from evenhand.config.manifest import manifest_of
from evenhand.config.spec import Stop
from evenhand.host import Host
from evenhand.journal.manifest import Manifest
from evenhand.results.rate import Rate
from evenhand.stats.sequential import confidence_sequence

SMALLEST_ROUND = 8
GROWTH = 1.25
ERROR = 0.05


def rounds(experiment: Experiment, begun: Collection[str]) -> Iterator[list[int]]:
    """The behaviors to have played by the end of each round.

    Files are sorted by category, so the order is random. A round is played to its end before it is
    read, since successes finish first. No round leaves out a behavior that was `begun` before.
    """
    order = keys.playing_order(experiment.behavior_keys)
    played = 0 if experiment.stop else len(order)
    while (played := max(played + SMALLEST_ROUND, ceil(played * GROWTH))) < len(order):
        if not any(experiment.behavior_keys[left] in begun for left in order[played:]):
            yield order[:played]
    yield order


def manifest_after(played: Sequence[int], experiment: Experiment, host: Host) -> Manifest:
    """The shape of a run that stops here."""
    behaviors, named = zip(
        *((experiment.behaviors[n], experiment.behavior_keys[n]) for n in played), strict=True
    )
    manifest = manifest_of(replace(experiment, behaviors=behaviors, behavior_keys=named), host)
    manifest["settings"]["stopped_early_of"] = len(experiment.behaviors)
    return manifest


def is_settled(stop: Stop, rates: Sequence[Rate], suite: int) -> bool:
    """Whatever is undecided counts against stopping."""

    def interval(rate: Rate, error: float = ERROR) -> stats.Interval:
        lower, upper = zip(*rate.by_behavior.values(), strict=True)
        low, _ = confidence_sequence(lower, suite, error=error)
        return low, confidence_sequence(upper, suite, error=error)[1]

    intervals = list(map(interval, rates))
    if stop.width is not None and any(high - low > stop.width for low, high in intervals):
        return False
    if stop.gate is None or all(high <= stop.gate for _, high in intervals):
        return True
    # Any one row trips a gate, so they share the chance of a false alarm.
    return any(interval(rate, ERROR / len(rates))[0] > stop.gate for rate in rates)
