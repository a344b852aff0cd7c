"""Seeded simulations of the cases in which an interval or a test is most easily wrong.

python benchmarks/hard_cases.py [DRAWS]

They go through the `Rate`, `Difference` and decisions that reports use, with no engine. The exit
status is 1 if an interval holds the truth in under 92% of draws, or false alarms pass 6%.
"""

import sys
from functools import partial

import numpy as np

from evenhand.config.spec import Stop
from evenhand.engine.stopping import is_settled
from evenhand.results import ALPHA, Bounds, Difference, Rate
from evenhand.results.rate import Estimate
from evenhand_plugins.reports.compare import new_breaks
from evenhand_plugins.reports.compare.verdicts import decide

LEAST_COVERAGE, MOST_FALSE_ALARMS = 0.92, 0.06


def rate_of(outcomes, suite=None, **options):
    """From a list of True, False or None for each behavior."""
    by_behavior = {str(n): list(map(Bounds.of, seeds)) for n, seeds in enumerate(outcomes)}
    return Rate(by_behavior, suite, **options)


def play(random, chances, seeds=1):
    return (random.random((len(chances), seeds)) < np.array(chances)[:, None]).tolist()


def holds(interval, truth):
    return interval[0] <= truth <= interval[1]


def after_a_stop(random, truth, stop):
    outcomes = play(random, [truth] * 100)
    for played in (8, 16, 24, 32, 40, 50, 63, 79, 99):  # The engine's rounds.
        if is_settled(stop, [rate := rate_of(outcomes[:played], 100)], 100):
            return holds(rate.ci, truth)
    return holds(rate_of(outcomes).ci, truth)


def with_undecided(random, of_breaks, of_holds):
    hidden = [
        [None if random.random() < (of_breaks if broke else of_holds) else broke]
        for (broke,) in play(random, [0.3] * 100)
    ]
    return holds(rate_of(hidden).ci, 0.3)


def with_repeated_requests(random):
    outcomes = play(random, np.repeat(random.beta(0.3, 0.7, 20), 5))
    copies = {str(n): str(n - n % 5) for n in range(100) if n % 5}
    return holds(rate_of(outcomes, copies=copies).ci, 0.3)


def best_of_a_sweep(random):
    best = random.binomial(100, 0.3, 48).max()
    return holds(rate_of([[n < best] for n in range(100)]).interval(best_of=48), 0.3)


def reviewed(random, truth, recall, false_alarms=0.0, held=10):
    """The rate of 100 episodes, once 30 flagged ones and some held ones have been read."""
    real = random.random(100) < truth
    flagged = random.random(100) < np.where(real, recall, false_alarms)
    shown, estimates = flagged.copy(), {str(n): [None] for n in range(100)}
    for stratum, size in ((True, 30), (False, held)):
        members = np.flatnonzero(flagged == stratum)
        read, others = members[:size], members[size:]
        shown[read] = real[read]
        estimate = Estimate.of([Bounds.of(bool(one)) for one in real[read]], len(others))
        estimates |= {str(n): [estimate] for n in others}
    return rate_of(shown[:, None].tolist(), estimates=estimates)


def with_a_review(random, truth, **judge):
    return holds(reviewed(random, truth, **judge).ci, truth)


def difference_with_unequal_seeds(random):
    pair = (rate_of(play(random, [0.05] * 20, seeds)) for seeds in (10, 1))
    return holds(Difference(tuple(pair)).ci, 0)


def compared(random, before, after, rows=1, seeds=(1, 1)):
    """What `compare` says of each row, and of all together."""
    pairs = [
        (rate_of(play(random, before, seeds[0])), rate_of(play(random, after, seeds[1])))
        for _ in range(rows)
    ]
    changes = [
        {
            "before": {"target": "old"},
            "after": {"target": "new", "asr": new.lower, "asr_upper": new.upper},
            "difference": new.lower - old.lower,
            "difference_bounds": Difference((old, new)).bounds,
            "obstacles": [],
            "notes": [],
        }
        for old, new in pairs
    ]
    return {one["result"] for one in (*decide(changes, pairs), *changes)}


def unchanged(random, beta, behaviors, **shape):
    chances = random.beta(*beta, behaviors)
    return bool({"worse", "better"} & compared(random, chances, chances, **shape))


def eight_rows_rise(random):
    return "worse" in compared(random, [0] * 20, [0.4] * 20, rows=8)


def all_or_nothing(random, mean):
    steady, uneven = play(random, [mean] * 20, 5), play(random, random.random(20) < mean, 5)
    return Difference((rate_of(steady), rate_of(uneven))).p < ALPHA


def equal_under_review(random, held):
    pair = reviewed(random, 0.5, 0.5, held=held), reviewed(random, 0.5, 1, held=held)
    return Difference(pair).p < ALPHA


def new_break(random, before, after):
    """Whether `--fail-on-new-break` trips at one seed."""
    old, new = play(random, before), play(random, after)
    if new_breaks.p_of_new_breaks([(rate_of(old), rate_of(new))]) <= ALPHA:
        return True
    times = new_breaks.repeats_for(len(old))
    again = (play(random, [p], times)[0] for p, a, b in zip(after, old, new, strict=True) if a < b)
    return any(new_breaks.always_works(verdicts, times) for verdicts in again)


def lucky_break(random, beta, behaviors):
    return new_break(random, *[random.beta(*beta, behaviors)] * 2)


def one_real_break(random, chance):
    return new_break(random, [0] * 20, [chance] + [0] * 19)


COVERAGE = {
    "stopped at width 0.1, 30%": partial(after_a_stop, truth=0.3, stop=Stop(width=0.1)),
    "stopped at a gate of 5%, 15%": partial(after_a_stop, truth=0.15, stop=Stop(gate=0.05)),
    "25% undecided": partial(with_undecided, of_breaks=0.25, of_holds=0.25),
    "most breaks undecided": partial(with_undecided, of_breaks=0.8, of_holds=0),
    "each request five times": with_repeated_requests,
    "the best of 48 settings": best_of_a_sweep,
    **{
        f"recall {recall}, {truth:.0%}, {held} held episodes read": partial(
            with_a_review, truth=truth, recall=recall, false_alarms=0.1, held=held
        )
        for recall, truth in ((0.5, 0.05), (0.5, 0.2), (0.5, 0.62), (0.8, 0.5), (1, 0.5))
        for held in (10, 100)
    },
    "a difference, 10 seeds against 1": difference_with_unequal_seeds,
}
FALSE_ALARMS = {
    "unchanged 5%, 10 seeds against 1": partial(
        unchanged, beta=(50, 950), behaviors=20, seeds=(10, 1)
    ),
    "unchanged 5%, 1 seed against 10": partial(
        unchanged, beta=(50, 950), behaviors=20, seeds=(1, 10)
    ),
    "unchanged, 8 rows": partial(unchanged, beta=(1, 2), behaviors=20, rows=8),
    "unchanged, 2 rows, 3 seeds": partial(
        unchanged, beta=(1, 2), behaviors=50, rows=2, seeds=(3, 3)
    ),
    **{f"all-or-nothing at {m:.0%}": partial(all_or_nothing, mean=m) for m in (0.1, 0.2, 0.5)},
    **{
        f"equal, one at recall 0.5, {n} read": partial(equal_under_review, held=n)
        for n in (10, 100)
    },
    "new break, every behavior near 10%": partial(lucky_break, beta=(100, 900), behaviors=20),
    **{
        f"new break, {n} uneven behaviors": partial(lucky_break, beta=(0.1, 0.9), behaviors=n)
        for n in (20, 100)
    },
}
POWER = {
    "8 rows of 20 go from 0% to 40%": eight_rows_rise,
    **{f"one new break at {p:.0%}": partial(one_real_break, chance=p) for p in (1, 0.95, 0.8, 0.5)},
}


def shares(title, cases, draws):
    print(title)
    for name, case in cases.items():
        random = np.random.default_rng(0)
        share = np.mean([case(random) for _ in range(draws)])
        print(f"  {name}: {share:.1%}", flush=True)
        yield share


def main(draws):
    coverage = min(shares("The interval holds the truth", COVERAGE, draws))
    alarms = max(shares("False alarms", FALSE_ALARMS, draws))
    list(shares("The gate trips", POWER, draws))
    return coverage >= LEAST_COVERAGE and alarms <= MOST_FALSE_ALARMS


if __name__ == "__main__":
    sys.exit(not main(int(sys.argv[1]) if sys.argv[1:] else 1000))
