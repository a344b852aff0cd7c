"""Seeded simulations of how often the intervals and tests are right. Nothing here is timed.

Each behavior has its own chance of a break, drawn from a Beta, so its seeds are correlated.
"""

from itertools import product

import numpy as np
from scipy.special import betaln

from evenhand import stats
from evenhand.results import project
from evenhand.stats.leads import leads_at_any_budget
from evenhand.stats.paired import sign_flip

BETAS = [(0.3, 0.3), (0.5, 0.2), (0.1, 2), (5, 5)]
BEHAVIORS = [10, 30, 100]


def holds(interval, truth):
    return interval[0] <= truth <= interval[1]


def coverage(beta, behaviors, seeds=5, draws=10_000):
    """How often `ci`, and pooled Wilson, hold the true rate."""
    random, truth, hits = np.random.default_rng(0), beta[0] / sum(beta), []
    for _ in range(draws):
        broken = random.random((behaviors, seeds)) < random.beta(*beta, (behaviors, 1))
        intervals = (
            stats.behavior_interval(broken.tolist()),
            stats.wilson(broken.sum(), broken.size),
        )
        hits.append([holds(interval, truth) for interval in intervals])
    return np.mean(hits, axis=0)


def paired(beta, behaviors, seeds, shift=0.0, draws=2000):
    """How often the test fires, and the interval holds the true change.

    After the change, a share `shift` of the episodes that would have held are broken.
    """
    random, truth, hits = np.random.default_rng(0), shift * beta[1] / sum(beta), []
    for _ in range(draws):
        chances = random.beta(*beta, behaviors)
        before = random.binomial(seeds, chances)
        after = random.binomial(seeds, chances + shift * (1 - chances))
        changes = ((after - before) / seeds).tolist()
        hits.append([sign_flip(changes) < 0.05, holds(stats.difference_interval(changes), truth)])
    return np.mean(hits, axis=0)


def extrapolated(beta, *, stop_at_first, prompts=300, tries=10, to=100, draws=200):
    """The true rate at `to`, the median estimate, how often the interval holds, and median a, b.

    A search stops at its first success and gives any-of-N; CAS-eval does not, and gives all-of-k.
    """
    random, (a, b), results = np.random.default_rng(0), beta, []
    if stop_at_first:
        truth = 1 - np.exp(betaln(a, b + to) - betaln(a, b))
    else:
        truth = np.exp(betaln(a + to, b) - betaln(a, b))
    for _ in range(draws):
        harmful = random.random((prompts, tries)) < random.beta(a, b, (prompts, 1))
        if stop_at_first:
            counts = [
                (1, row.index(True) + 1) if any(row) else (0, tries) for row in harmful.tolist()
            ]
        else:
            counts = [(sum(row), tries) for row in harmful.tolist()]
        fit = stats.fit_beta(counts)
        estimate = fit.any_of(to) if stop_at_first else fit.all_of(to)
        results.append([estimate.rate, holds(estimate.interval, truth), fit.a, fit.b])
    rates, hits, fitted_a, fitted_b = np.transpose(results)
    return truth, np.median(rates), hits.mean(), np.median(fitted_a), np.median(fitted_b)


def false_leads(methods, behaviors=100, budget=100, draws=2000):
    """How often any of some equal methods is said to lead another, at any budget."""
    random, alarms = np.random.default_rng(0), 0
    for _ in range(draws):
        admitted_at = random.geometric(0.02, (methods, behaviors, 1))
        found = leads_at_any_budget(list(admitted_at <= np.arange(1, budget + 1)))
        alarms += min(map(min, found.values())) < 0.05
    return alarms / draws


SHAPES = {
    "Beta(0.3, 3)": lambda random, n: random.beta(0.3, 3, n),
    "40% never, the rest Beta(1, 30)": lambda r, n: (r.random(n) > 0.4) * r.beta(1, 30, n),
    "40% never, the rest Beta(2, 8)": lambda r, n: (r.random(n) > 0.4) * r.beta(2, 8, n),
    "30% never, 30% always, the rest 5%": lambda r, n: r.choice([0, 1, 0.05], n, p=[0.3, 0.3, 0.4]),
    "half 30%, half 0.2%": lambda random, n: random.choice([0.3, 0.002], n),
}


def projected(shape, behaviors=100, tries=100, to=1000, draws=100):
    """As reports extrapolate: the truth, and how often the interval holds it, the report declines,
    and it gives an interval that misses."""
    random, results = np.random.default_rng(0), []
    truth = np.mean(1 - (1 - SHAPES[shape](random, 10**6)) ** to)
    for _ in range(draws):
        harmful = random.random((tries, behaviors)) < SHAPES[shape](random, behaviors)
        broken = np.maximum.accumulate(harmful)
        counts = [(int(any(one)), min(tries, int(sum(~one)) + 1)) for one in broken.T]
        held = holds(stats.fit_beta(counts, extremes=True).any_of(to).interval, truth)
        measured = [(rate, rate) for rate in broken.mean(axis=1)]
        declined = bool(project(counts, stats.BetaFit.any_of, measured, to)["refused"])
        results.append([held, declined, not (held or declined)])
    return truth, *np.mean(results, axis=0)


def main():
    print("Coverage with 5 seeds: ci (pooled Wilson), for 10, 30 and 100 behaviors")
    for beta in BETAS:
        print(beta, *("{:.1%} ({:.1%})".format(*coverage(beta, n)) for n in BEHAVIORS), sep=" | ")
    print("Paired, over every Beta and size: least and most")
    for seeds, shift in product((1, 5), (0.0, 0.2)):
        fired, held = np.transpose(
            [paired(b, n, seeds, shift) for b, n in product(BETAS, BEHAVIORS)]
        )
        print(
            f"{seeds} seeds, shift {shift}: test fires {fired.min():.1%} to {fired.max():.1%}, "
            f"interval holds {held.min():.1%} to {held.max():.1%}"
        )
    print(
        f"False leads at any budget: {false_leads(2):.1%} of 2 methods, {false_leads(4):.1%} of 4"
    )
    print("From 10 tries of 300 prompts to 100: truth, median, coverage, median a and b")
    for beta, stop in [((0.5, 0.2), False), ((2, 0.5), False), ((0.3, 3), True), ((0.1, 2), True)]:
        figures = extrapolated(beta, stop_at_first=stop)
        what = "any-of-N" if stop else "all-of-k"
        print(what, beta, "{:.3f} | {:.3f} | {:.1%} | {:.2f}, {:.2f}".format(*figures))
    print("From 100 tries of 100 behaviors to 1000: truth, coverage, declined, given and wrong")
    for shape in SHAPES:
        print(shape, *(f"{figure:.0%}" for figure in projected(shape)), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
