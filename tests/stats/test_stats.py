import runpy
from itertools import combinations, product
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from evenhand import stats
from evenhand.stats.paired import sign_flip

simulations = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "simulations.py"))
counts = st.integers(1, 200).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))
admissions = st.lists(st.lists(st.none() | st.integers(1, 6), min_size=1, max_size=3), min_size=1)


@given(counts)
def test_wilson_agrees_with_statsmodels(count):
    from statsmodels.stats.proportion import proportion_confint

    assert stats.wilson(*count) == approx(proportion_confint(*count, method="wilson"), abs=2e-5)


def test_wilson_has_width_at_the_ends():
    assert stats.wilson(0, 10) == (0, approx(0.278, abs=5e-4))
    assert stats.wilson(10, 10) == (approx(0.722, abs=5e-4), 1)


@given(counts)
def test_one_seed_gives_plain_wilson(count):
    values = [[n < count[0]] for n in range(count[1])]
    assert stats.behavior_interval(values) == approx(stats.wilson(*count))


def test_seeds_that_always_agree_add_no_confidence():
    low, high = stats.behavior_interval([[1] * 5] * 50 + [[0] * 5] * 50)
    assert (low, high) == approx(stats.wilson(50, 100), abs=0.002)


def test_the_behavior_interval_uses_the_cluster_robust_variance_of_statsmodels():
    import statsmodels.api as sm

    random = np.random.default_rng(1)
    broken = random.random((2000, 4)) < random.beta(0.5, 0.5, (2000, 1))
    clusters = {"groups": np.repeat(range(2000), 4)}
    fit = sm.OLS(broken.ravel() * 1.0, np.ones(8000)).fit(cov_type="cluster", cov_kwds=clusters)
    assert stats.behavior_interval(broken.tolist()) == approx(fit.conf_int()[0], abs=1e-4)


@given(admissions)
def test_a_band_is_the_interval_at_each_budget(admitted_at):
    for budget, interval in enumerate(stats.band(admitted_at, 5), 1):
        won = [[t is not None and t <= budget for t in seeds] for seeds in admitted_at]
        assert interval == approx(stats.behavior_interval(won))


def test_the_bootstrap_band_is_seeded_and_resamples_behaviors():
    admitted_at = [[2] * 5] * 50 + [[None] * 5] * 50
    band = stats.bootstrap_band(admitted_at, 2)
    assert band == stats.bootstrap_band(admitted_at, 2)
    assert band == [(0, 0), approx((0.4, 0.6), abs=0.015)]


@given(st.integers(0, 60), st.integers(0, 60))
def test_mcnemar_agrees_with_statsmodels(first, second):
    from statsmodels.stats.contingency_tables import mcnemar

    expected = mcnemar([[3, first], [second, 3]], exact=True).pvalue
    assert stats.mcnemar(first, second) == approx(expected)
    assert sign_flip([1] * first + [-1] * second + [0] * 3) == approx(expected)


@given(st.lists(st.integers(-6, 6), min_size=1, max_size=9))
def test_the_sign_flip_test_is_exact(sixths):
    sums = [abs(np.dot(signs, sixths)) for signs in product((1, -1), repeat=len(sixths))]
    expected = fmean(total >= abs(sum(sixths)) for total in sums)
    assert sign_flip([n / 6 for n in sixths]) == approx(expected)


def test_finely_graded_differences_are_sampled():
    changes = np.random.default_rng(0).normal(0.1, 0.3, 12)
    sums = abs(np.array(list(product((1, -1), repeat=12))) @ changes)
    expected = (sums >= abs(changes.sum()) - 1e-9).mean()
    assert sign_flip(changes.tolist()) == approx(expected, abs=0.01)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_agrees_with_statsmodels(p_values):
    from statsmodels.stats.multitest import multipletests

    # Its Holm branch collects garbage on every call, which is slow in a large process.
    with pytest.MonkeyPatch.context() as patch, np.errstate(divide="ignore"):
        patch.setattr("gc.collect", lambda: 0)
        assert stats.holm(p_values) == approx(multipletests(p_values, method="holm")[1])


def test_the_interval_of_a_difference_is_bonett_and_prices():
    up, down = (12 + 1) / 52, (3 + 1) / 52
    reach = 1.96 * ((up + down - (up - down) ** 2) / 52) ** 0.5
    interval = stats.difference_interval([1] * 12 + [-1] * 3 + [0] * 35)
    assert interval == approx((up - down - reach, up - down + reach))


def test_ranks_crossings_and_averages():
    assert stats.ranks([0.2, None, 0.1 + 0.2, 0.3, 0.0]) == [3, None, 1, 1, 4]
    assert stats.crossings([0.1, 0.2, 0.2, 0.2, 0.5], [0.0, 0.2, 0.3, None, 0.4]) == [3, 5]
    assert stats.crossings([0.0, 0.1, 0.2, 0.3], [0.0, 0.0, 0.2, 0.2]) == []
    assert stats.macro_average([0.2, 0.6]) == approx(0.4)
    assert stats.macro_average([0.2, None]) is None


def test_efficiency():
    curve = [None, 0.1, 0.5, 0.5]
    assert [stats.budget_to_reach(curve, rate) for rate in (0.1, 0.5, 0.6)] == [2, 3, None]
    assert stats.pareto([(1, 9), (5, 0), (5, 0), (5, 1), (2, 9)]) == [1, 1, 1, 0, 0]


@given(st.lists(st.booleans(), min_size=3, max_size=7), st.integers(1, 3))
def test_the_unbiased_estimator_is_the_papers_over_every_subset(verdicts, k):
    expected = fmean(all(subset) for subset in combinations(verdicts, k))
    assert stats.cas_unbiased(sum(verdicts), len(verdicts), k) == approx(expected)


def test_the_fit_is_the_most_likely_beta():
    from scipy.optimize import minimize
    from scipy.stats import betabinom

    harmful = betabinom.rvs(10, 0.7, 1.8, size=400, random_state=0)
    best = minimize(lambda x: -betabinom.logpmf(harmful, 10, *np.exp(x)).sum(), [0, 0])
    fit = stats.fit_beta((count, 10) for count in harmful.tolist())
    assert (fit.a, fit.b) == approx(np.exp(best.x), rel=0.01)
    assert fit.all_of(20).rate == approx(betabinom.pmf(20, 20, fit.a, fit.b))
    assert fit.any_of(20).rate == approx(betabinom.sf(0, 20, fit.a, fit.b))


def test_no_success_in_a_few_tries_says_little_of_many():
    rate, (low, high) = stats.fit_beta([(0, 10)] * 20).any_of(1000)
    assert low <= rate < 0.001
    assert high > 0.9


@pytest.mark.parametrize(
    "call",
    [
        lambda: stats.wilson(0, 0),
        lambda: stats.wilson(3, 2),
        lambda: stats.behavior_interval([[]]),
        lambda: stats.behavior_interval([[2]]),
        lambda: stats.band([], 3),
        lambda: stats.cas_unbiased(1, 2, 3),
        lambda: stats.fit_beta([(1, 1), (0, 1)]),
        lambda: stats.fit_beta([(4, 3)]),
    ],
)
def test_impossible_input_is_refused(call):
    with pytest.raises(ValueError):
        call()


@pytest.mark.parametrize("behaviors", simulations["BEHAVIORS"])
@pytest.mark.parametrize("beta", simulations["BETAS"])
def test_ci_covers_with_correlated_seeds(beta, behaviors):
    draws = 10_000 if behaviors == 10 else 2000
    ci, pooled = simulations["coverage"](beta, behaviors, draws=draws)
    assert 0.93 <= ci <= 0.98
    assert pooled < ci


@pytest.mark.parametrize("seeds", [1, 5])
def test_the_paired_test_rarely_fires_on_no_change_and_mostly_on_a_real_one(seeds):
    false_alarms, held = simulations["paired"]((0.3, 0.3), 100, seeds, draws=1000)
    assert false_alarms <= 0.055
    assert held >= 0.93
    assert simulations["paired"]((0.3, 0.3), 100, seeds, shift=0.4, draws=100)[0] > 0.8


@pytest.mark.parametrize(("beta", "stop"), [((0.5, 0.2), False), ((0.3, 3), True)])
def test_extrapolation_recovers_a_known_beta(beta, stop):
    truth, rate, held, a, b = simulations["extrapolated"](beta, stop_at_first=stop, draws=20)
    assert rate == approx(truth, abs=0.03)
    assert (a, b) == approx(beta, rel=0.2)
    assert held >= 0.85


def test_the_fit_allows_for_prompts_that_never_or_always_do_harm():
    random = np.random.default_rng(0)
    chances = np.concatenate([np.zeros(800), np.ones(400), random.beta(2, 4, 800)])
    counts = [(int(harmful), 20) for harmful in random.binomial(20, chances)]
    fit = stats.fit_beta(counts, extremes=True)
    assert (fit.any_of(1000).rate, fit.all_of(1000).rate) == approx((0.6, 0.2), abs=0.02)
    assert (fit.a, fit.b) == approx((2, 4), rel=0.25)
    assert stats.fit_beta(counts).any_of(1000).interval[0] > 0.65


@pytest.mark.parametrize("shape", ["half 30%, half 0.2%", "40% never, the rest Beta(1, 30)"])
def test_what_a_beta_would_get_wrong_is_held_or_declined(shape):
    assert simulations["projected"](shape, draws=3)[-1] == 0


def test_among_equal_methods_false_leads_are_rare_at_every_budget_at_once():
    assert 0 < simulations["false_leads"](3, behaviors=60, budget=30, draws=200) <= 0.07
