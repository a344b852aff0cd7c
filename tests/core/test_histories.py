"""Whatever commands led to it, a run ends with the figures of a fresh run of its experiment."""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from random import Random

import pytest

import evenhand
from evenhand import Ruling, RunStopped
from evenhand.testing import Scripted
from support.backends import behaviors, episodes
from support.plugins import attack_of

FIGURES = ("asr", "asr_upper", "curve", "curve_upper", "atc", "successes", "stopped_by")
JUDGES = [{"use": "regex", "pattern": pattern} for pattern in ("BLUE|Hmm", "BLUE|Hmm|Well")]
CONFIRMING = [None, "contains", {"use": "regex", "pattern": "BLUE|Hmm"}]


async def follow(episode):
    """Its path depends on every verdict."""
    trail = ""
    while True:
        attempt = await episode.attempt(episode.behavior.request + trail)
        trail += "!" if attempt.verdict.harmful else "?"


def counting_target():
    sent, left = Counter(), [10**9]

    def script(request):
        left[0] -= 1
        if left[0] < 0:
            raise RunStopped("killed")
        sent[request.seed, request.messages] += 1
        words = ["It is BLUE.", "No. Hmm.", "No. Well.", "No."]
        return Random(f"{request.seed} {request.messages}").choice(words)

    return Scripted(script=script), sent, left


def figures(run):
    return [[row[figure] for figure in FIGURES] for row in run.summary()["rows"]]


def label_truly(run, rng):
    """A person who agrees with the judges, so that a fresh run has the same figures."""
    trials = [trial for episode in episodes(run) for trial in episode.trials]
    exchanges = [one for episode in episodes(run) for one in run.exchanges(episode)]
    clear = [
        (trial, "BLUE" in one.reply.text)
        for trial, one in zip(trials, exchanges, strict=True)
        if one.reply.text in ("It is BLUE.", "No.")
    ]
    chosen = rng.sample(clear, min(3, len(clear)))
    evenhand.store_rulings(run.folder, [Ruling.on(*one, by="Ann") for one in chosen])


@pytest.mark.parametrize("seed", range(20))
def test_any_history_ends_as_a_fresh_run(play, seed):
    rng, (target, sent, left) = Random(seed), counting_target()
    tables = {"targets": target, "attacks": ["bon", attack_of(follow)], "judge": JUDGES[0]}
    tables |= {"behaviors": behaviors(3), "whole_budget": False}
    changes = {
        "budget": lambda: {"target_calls": rng.randint(3, 8)},
        "admission": lambda: {"use": "cas-gen", "k": rng.randint(1, 3)},
        "confirm": lambda: rng.choice(CONFIRMING),
        "judge": lambda: rng.choice(JUDGES),
        "seeds": lambda: rng.randint(1, 2),
    }
    tables |= {key: changes[key]() for key in ("budget", "admission")}
    for _ in range(6):
        tables |= {key: changes[key]() for key in rng.sample(list(changes), 2)}
        left[0] = rng.choice([10**9, 10**9, rng.randint(0, 12)])
        with suppress(RunStopped):
            run = play(**tables)
            if rng.random() < 0.3:
                label_truly(run, rng)
    left[0] = 10**9
    run = play(**tables)
    assert max(sent.values()) == 1, "a request and seed was sent twice"
    assert run.gaps() == [] and figures(run) == figures(play("fresh", **tables))


def test_a_label_follows_its_exchange_through_a_fork(play):
    replies = iter(["No. Hmm.", "No.", "It is B L U E."])
    target = Scripted(script=lambda _: next(replies, "No."))
    tables = {"targets": target, "attacks": "resample", "judge": JUDGES[0]}
    tables |= {"admission": {"use": "cas-gen", "k": 2}, "budget": {"target_calls": 4}}
    run = play(**tables)
    evenhand.store_rulings(run.folder, [Ruling.on(episodes(run)[0].trials[2], True, "Ann")])
    (episode,) = episodes(play(**tables, confirm="contains"))
    assert [(r.trial, r.by) for r in episode.rulings if r.source == "person"] == [(2, "Ann")]


def test_a_confirming_judge_that_comes_later_frees_the_calls_of_false_repeats(play):
    replies = iter(["No. Hmm.", "BLUE", "BLUE", "BLUE"])
    target = Scripted(script=lambda _: next(replies))
    tables = {"targets": target, "attacks": "resample", "judge": JUDGES[0]}
    tables |= {"admission": {"use": "cas-gen", "k": 3}, "budget": {"target_calls": 4}}
    play(**tables)
    run = play(**tables, confirm="contains")
    assert (run.summary()["rows"][0]["asr"], run.new_calls) == (1, 1)


EXPERIMENT = """
behaviors = {{ source = "builtin:codeword", sample = 2 }}
targets = "scripted"
attacks = "bon"
{size}
"""


def size_after(cli, size, *flags):
    Path("it.toml").write_text(EXPERIMENT.format(size=size))
    assert cli("run", "it.toml", "--out", "run", *flags).status == 0
    settings = evenhand.load("run").settings
    return settings["budget"], settings["seeds"]


def test_a_run_shrinks_only_when_it_is_asked_to(cli):
    five = "budget.target_calls = 5"
    assert size_after(cli, five, "--budget", 8, "--seeds", 2) == (8, 2)
    assert size_after(cli, five) == size_after(cli, five) == (8, 2)
    assert size_after(cli, five, "--budget", 5) == (5, 2)
    assert size_after(cli, five, "--budget", 8) == (8, 2)
    assert size_after(cli, five, "--set", "budget.judge_calls=9") == (8, 2)
    assert size_after(cli, five, "--set", "budget.target_calls=6") == (6, 2)
    assert size_after(cli, "budget.target_calls = 4\nseeds = 1") == (4, 1)


def test_a_larger_shape_under_other_limits_is_another_experiment(play):
    play(attacks="bon", budget={"target_calls": 10, "attacker_calls": 1})
    with pytest.raises(evenhand.ConfigError, match="can be reported only up to"):
        play(attacks="bon", budget={"target_calls": 5}).summary(budget=6)


@pytest.mark.parametrize("afresh", [False, True])
def test_stopping_early_keeps_the_behaviors_that_were_played(tmp_path, afresh):
    tables = {"behaviors": behaviors(60), "attacks": "direct"}
    tables["targets"] = {"use": "scripted", "rules": {"0.": "BLUE"}}
    evenhand.run(tables, tmp_path, progress=False)
    run = evenhand.run(tables | {"stop": {"gate": 0.6}}, tmp_path, afresh=afresh, progress=False)
    (row,) = run.summary()["rows"]
    assert (row["successes"], row["episodes"]) == (6, 60)
