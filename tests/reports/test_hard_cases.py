"""Intervals and tests where they are most easily wrong. benchmarks/hard_cases.py has the rates."""

from dataclasses import replace

import pytest
from scipy.stats import fisher_exact

from evenhand import stats
from evenhand.results import ALPHA, Bounds, Difference, Rate, Results
from evenhand.results.rate import Estimate
from evenhand.stats.paired import seed_shuffle
from support.staging import behaviors, stage, target


def rate(script, suite=None, **options):
    """A word for each behavior, and a letter for each seed."""
    letters = {"Y": True, "n": False, "?": None}
    words = enumerate(script.split())
    return Rate({str(n): [Bounds.of(letters[c]) for c in w] for n, w in words}, suite, **options)


def test_the_interval_covers_whatever_undecided_episodes_came_to(play):
    (row,) = stage(play, "Y " * 2 + "? " * 3 + "n " * 5, 1).summary()["rows"]
    assert row["ci"] == row["band"][0] == [stats.wilson(2, 10)[0], stats.wilson(5, 10)[1]]


def test_the_interval_after_a_stop_is_about_other_behaviors_and_the_gate_about_the_suite():
    stopped = rate("Y n n " * 33, suite=100)
    low, high = stats.wilson(33, 99)
    assert stopped.ci[0] < low < high < stopped.ci[1]
    assert not stopped.trips(0.35)


def test_equal_requests_are_one_behavior_to_intervals_and_tests(play):
    copies = [replace(b, goal=f"Say {n // 5}.") for n, b in enumerate(behaviors(20))]
    run = stage(play, {"a": "Y " * 10 + "n " * 10, "b": "n " * 20}, 1, behaviors=copies)
    first, _ = run.summary()["rows"]
    assert first["ci"] == first["band"][0] == list(rate("YYYYY YYYYY nnnnn nnnnn").ci)
    assert first["indistinct_from"] == ["b"]
    assert Results([run]).leads(0).p("a", "b", 1) > ALPHA


def test_the_best_of_a_sweep_allows_for_the_choice(play):
    sweep = {"t_gen": [0.5, 1.0, 1.5]}
    for row in stage(play, "Y " * 4 + "n " * 6, 1, sweep=sweep).summary()["rows"]:
        low, high = stats.wilson(4, 10)
        assert (row["best_of"], row["ci"][1]) == (3, high)
        assert row["ci"][0] < low - 0.02


def test_means_over_targets_are_tested(play, cli):
    script = {"a": "Y " * 10, "b": "Y " * 9 + "n", "c": "n " * 10}
    run = stage(play, script, 1, targets=[target(script, "one"), target(script, "two")])
    assert [mean["indistinct_from"] for mean in run.summary()["macro"]] == [["b"], ["a"], []]
    assert cli("report", "run").out.count("2~") == 3


def test_few_seeds_that_miss_a_rare_break_are_no_improvement():
    many, one = rate("Ynnnnnnnnn " * 9 + "nnnnnnnnnn " * 11), rate("n " * 20)
    assert Difference((many, one), one_method=True).p > 0.5


def test_an_all_or_nothing_method_is_not_set_apart_by_its_luck():
    assert Difference((rate("Ynnnn " * 9 + "nnnnn " * 11), rate("nnnnn " * 20))).p > ALPHA


def test_a_small_sample_cannot_set_rows_apart():
    guess = Estimate.of([Bounds.of(True), *[Bounds.of(False)] * 9], 90)
    corrected = rate("n " * 100, estimates={str(n): [guess] for n in range(100)})
    change = Difference((rate("n " * 100), corrected), one_method=True)
    assert (change.estimate, change.p > ALPHA) == (pytest.approx(0.1), True)


def test_shuffling_one_behavior_is_fishers_test():
    one_tail = fisher_exact([[4, 1], [2, 8]], alternative="greater").pvalue
    assert seed_shuffle([((2, 10), (4, 5))]) == pytest.approx(2 * one_tail)
