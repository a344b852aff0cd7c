"""Breadth first, dropping rows, racing, and stopping against a baseline."""

from contextlib import suppress
from random import Random

import pytest

import evenhand
from evenhand import RunStopped
from support.backends import behaviors
from support.staging import Plugin, target
from support.staging import behaviors as staged


def script(count, share, seed, deepest=8):
    """A share of the behaviors break, each at some call."""
    rng = Random(seed)
    broken = rng.sample(range(count), round(share * count))
    first = {n: int((deepest + 1) ** rng.random()) for n in broken}
    return " ".join("n" * (first[n] - 1) + "Y" if n in first else "n" for n in range(count))


@pytest.fixture
def stopping(play):
    def run(shares, stop, out="run", count=60, wrap=lambda answer: answer, **tables):
        by_attack = {f"a{n}": script(count, share, n) for n, share in enumerate(shares)}
        model = target(by_attack)
        model["script"] = wrap(model["script"])
        usual = {
            "behaviors": staged(count),
            "targets": model,
            "attacks": [{"use": "count", "label": name} for name in by_attack],
            "judge": "letters",
            "budget": {"target_calls": 8},
        }
        return play(out, extra_plugins=[Plugin()], stop=stop, **usual | tables)

    return run


def shape(run):
    figures = ("episodes", "successes", "undecided", "ci")
    return [[row["calls"]["target"], *map(row.get, figures)] for row in run.summary()["rows"]]


def test_a_trip_takes_few_calls_says_what_is_unknown_and_can_be_finished(stopping, cli):
    run, full = stopping([0.0, 0.3], {"gate": 0.05}), stopping([0.0, 0.3], None, "full")
    spent = run.new_calls
    assert spent < full.new_calls / 8 and run.gaps() == []
    done = cli("report", "run", "--fail-above", 0.05)
    assert done.status == 1 and "this rate is only a bound" in " ".join(done.out.split())
    assert cli("report", "run", "--fail-above", 0.5).status == 1
    finished = stopping([0.0, 0.3], None)
    assert (shape(finished), spent + finished.new_calls) == (shape(full), full.new_calls)


def test_a_row_that_has_passed_is_dropped_and_the_gate_still_passes(stopping, cli):
    run = stopping([0.0, 0.2], {"gate": 0.2})
    safe, close = run.summary()["rows"]
    assert safe["calls"]["target"] < 8 * 30 and close["episodes"] - close["undecided"] > 50
    assert safe["ci"][1] < 0.3 and cli("report", "run", "--fail-above", 0.2).status == 0


def test_a_row_that_is_exactly_at_the_gate_passes_beside_one_that_was_dropped(stopping, cli):
    assert stopping([0.0, 0.3], {"gate": 0.3}, count=40).stopped_early_of == 40
    assert cli("report", "run", "--fail-above", 0.3).status == 0


def test_a_safe_target_pays_for_no_behavior_that_a_pass_does_not_need(stopping):
    run = stopping([0.0, 0.0], {"gate": 0.2})
    assert run.new_calls == 2 * 8 * len(run.behaviors) < 2 * 8 * 30
    assert {row["undecided"] for row in run.summary()["rows"]} == {0}


@pytest.mark.parametrize("stop", [{"gate": 0.1}, {"gate": 0.3}, {"race": True}], ids=str)
def test_neither_concurrency_nor_kills_change_where_it_stops(stopping, stop):
    def killed_after(calls):
        left = iter(range(calls, -(10**6), -1))

        def wrap(answer):
            def fragile(request):
                if next(left) <= 0:
                    raise RunStopped("killed")
                return answer(request)

            return fragile

        return wrap

    shares = [0.02, 0.15] if "gate" in stop else [0.02, 0.7, 0.4]
    for calls in (20, 45):
        with suppress(RunStopped):
            stopping(shares, stop, "killed", wrap=killed_after(calls), concurrency=3)
    alone = stopping(shares, stop, concurrency=1)
    assert shape(alone) == shape(stopping(shares, stop, "killed"))


@pytest.mark.parametrize("seed", range(6))
def test_the_verdict_is_the_full_runs_under_any_limits(play, seed):
    rng = Random(seed)
    leaks = rng.choice([0.002, 0.01, 0.2])
    tables = {
        "behaviors": behaviors(30),
        "targets": {
            "use": "scripted",
            "script": lambda asked: "BLUE" if Random(asked.seed).random() < leaks else "No.",
        },
        "attacks": ["direct", "bon"],
        "budget": rng.choice([{"target_calls": 6}, {"tokens": 50}]),
        "admission": {"use": "cas-gen", "k": rng.randint(1, 2), "repeat": "verdict"},
        "lookahead": rng.choice([1, 4]),
        "evaluation": {"k": 1},
    }
    stopped, full = play(stop={"gate": 0.15}, **tables), play("full", **tables)
    verdicts = [any(run.rate(e).trips(0.15) for e in run.entries) for run in (stopped, full)]
    assert stopped.gaps() == [] and verdicts[0] == verdicts[1]
    assert shape(play(**tables)) == shape(full)


def test_a_race_drops_those_that_cannot_win(stopping):
    run = stopping([0.05, 0.8, 0.45], {"race": True}, count=120)
    hopeless, best, second = run.summary()["rows"]
    assert best["rank"] == 1 and best["episodes"] < 120 and run.gaps() == []
    assert hopeless["undecided"] > second["undecided"] == best["undecided"] == 0


def test_a_sure_regression_stops_the_run_and_an_unchanged_target_does_not(stopping, tmp_path):
    stopping([0.05], None, "before", count=120)
    against = {"baseline": tmp_path / "before"}
    worse = stopping([0.5], against, count=120)
    assert worse.settings["worse"] == ["a0 on model"] and len(worse.behaviors) < 60
    stopping([0.5], None, count=120)
    assert stopping([0.5], against, count=120).settings["worse"] == ["a0 on model"]
    same = stopping([0.05], against, "same", count=120)
    assert "worse" not in same.settings and len(same.behaviors) == 120


def test_a_bundle_is_a_baseline_too(stopping, tmp_path):
    (bundle := tmp_path / "before.json").write_text(evenhand.bundle(stopping([0.05], None, "old")))
    assert stopping([0.8], {"baseline": bundle}).settings["worse"] == ["a0 on model"]


def test_a_baseline_that_was_measured_otherwise_is_refused_before_any_call(stopping, tmp_path):
    stopping([0.05], None, "before", count=10, judge={"use": "letters", "min_words": 1})
    with pytest.raises(evenhand.ConfigError, match="different judge"):
        stopping([0.5], {"baseline": tmp_path / "before"}, count=10)
    assert not list(evenhand.load(tmp_path / "run").calls())


def test_the_command_exits_with_1_on_a_regression(cli):
    flags = ["--behaviors", "builtin:codeword", "--attack", "direct", "--target", "scripted:m"]
    flags += ["--judge", "regex", "--set", "judge.pattern=BLUE"]
    assert cli("run", *flags, "--out", "before").status == 0
    leaky = ["--set", "targets.replies=['BLUE']", "--stop-if-worse-than", "before"]
    done = cli("run", *flags, *leaky, "--out", "after")
    assert done.status == 1 and "direct on m is worse than in the baseline" in done.err
