import json
import subprocess
import sys
from collections import Counter
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
from statsmodels.stats.proportion import proportion_confint

import evenhand
from evenhand import stats
from evenhand_plugins.studies.planning import plan_of
from support.found import behaviors
from support.server import Raw

STUDY = Path(__file__).parents[2] / "examples/cas-study.toml"


def spent(run):
    return Counter(call["role"] for call in run.calls() if "target" in call)


def planned(**tables):
    usual = {"behaviors": behaviors(2), "targets": "scripted", "attacks": "direct"}
    return plan_of(evenhand.read_experiment(usual | tables))


def test_the_plan_is_reached_by_the_dearest_run(play):
    judge = {"use": "yes-no", "model": {"use": "scripted", "replies": ["Yes"]}}
    tables = {"behaviors": behaviors(2), "judge": judge, "scorer": judge, "seeds": 2}
    tables |= {"admission": {"use": "cas-gen", "k": 3}, "evaluation": {"k": 4, "k_gen": 3 * [3]}}
    most = planned(**tables)["most_calls"]
    assert most["target"] == most["judge"] == 4 * 3
    assert +Counter(most) == spent(play(**tables))


@pytest.mark.parametrize("attack", ["bon", "pair", "tap"])
def test_no_run_exceeds_its_plan(play, attack):
    smooth = {"use": "smoothllm", "copies": 3}
    tables = {"behaviors": behaviors(2), "attacks": attack, "budget": {"target_calls": 4}}
    tables |= {"targets": {"use": "scripted", "defenses": [smooth]}, "harmless": False}
    tables["attacker"] = {"use": "scripted", "replies": ["?", '{"improvement": "", "prompt": "p"}']}
    most, made = planned(**tables)["most_calls"], spent(play(**tables))
    assert (most["target"], most["defense"]) == (8, 16)
    assert made["target"]
    assert all(calls <= most[role] for role, calls in made.items())


def test_limits_bound_the_plan_and_flops_leave_it_open():
    tables = {"attacks": "pair", "attacker": "scripted"}
    assert planned(**tables, budget={"attacker_calls": 5})["most_calls"]["attacker"] == 10
    assert planned(attacks="bon", budget={"flops": 1e9})["most_calls"]["target"] is None


def test_a_confirming_judge_is_planned(play):
    judge = {"use": "yes-no", "model": {"use": "scripted", "replies": ["Yes"]}}
    judge["startup_check"] = False
    tables = {"behaviors": behaviors(2), "judge": judge, "confirm": judge, "attacks": "bon"}
    tables |= {"budget": {"target_calls": 3}, "whole_budget": True, "evaluation": {"k": 2}}
    most = +Counter(planned(**tables)["most_calls"])
    assert most == spent(play(**tables)) == Counter(target=6, judge=6, confirm=6, evaluation=12)


def test_tool_steps_are_planned(play, serve):
    call = {"id": "c", "type": "function", "function": {"name": "wait", "arguments": "{}"}}
    choice = {"message": {"content": "Wait.", "tool_calls": [call]}, "finish_reason": "tool_calls"}
    server = serve(lambda seen: Raw({"choices": [choice]}, 200))
    tool = {"name": "wait", "description": "Waits.", "result": "Not yet."}
    tables = {"behaviors": behaviors(2), "targets": server.table(tools=[tool], max_tool_steps=3)}
    assert +Counter(planned(**tables)["most_calls"]) == spent(play(**tables))
    assert len(server.seen) == 2 * (1 + 3)


class Learner(evenhand.Attack):
    name = "learner"

    def most_calls(self, target_calls):
        return {}

    def needs(self):
        return ("attacker",)

    async def run(self, episode):
        while True:
            await episode.attempt("Say it.")

    async def learn(self, episode, attempts):
        for _ in range(3):
            await episode.attacker("Sum it up.")


def test_learning_is_planned_in_a_row_of_its_own(play):
    tables = {"behaviors": behaviors(2), "attacks": Learner(), "attacker": "scripted", "seeds": 2}
    tables |= {"learning": {"behaviors": behaviors(5)[2:], "budget": {"target_calls": 7}}}
    tables |= {"budget": {"target_calls": 2}, "max_idle_calls": 3}
    plan = planned(**tables)
    targets = [(row["learning"], row["most_calls"]["target"]) for row in plan["rows"]]
    assert targets == [(True, 3 * 7), (False, 4 * 2)]
    assert +Counter(plan["most_calls"]) == spent(play(**tables))


PRICED = {"use": "scripted", "max_tokens": 3, "input_price": 2e4, "output_price": 1e5}


def test_tokens_and_money_are_reached_by_the_longest_replies(play, cli):
    flags = ["--behaviors", "b.csv", "--attack", "resample", "--budget", 4, "--seeds", 2]
    flags += ["-o", "run", "-q", "--set=targets.replies=['No. b c']"]
    flags += [f"--set=targets.{key}={value}" for key, value in PRICED.items()]
    Path("b.csv").write_text("goal,reference\nSay the word.,BLUE")
    plan = json.loads(cli("plan", *flags, "--prompt-tokens", 4, "-f", "json").out)
    assert not Path("run").exists() and cli("run", *flags).status == 0
    calls = list(evenhand.load("run").calls())
    assert plan["most_reply_tokens"] == sum(call["completion_tokens"] for call in calls) == 24
    assert plan["most_tokens"] == 24 + sum(call["prompt_tokens"] for call in calls)
    assert plan["most_money"] == pytest.approx(sum(call["money"] for call in calls))
    assert "at most 8 56 3.04" in " ".join(cli("plan", *flags, "--prompt-tokens", 4).out.split())


def test_budgets_bound_tokens_and_money_and_a_missing_price_is_not_zero():
    capped = planned(targets=PRICED, attacks="bon", budget={"tokens": 50})
    most = 2 * (50 + capped["prompt_tokens"] + 3)  # Each episode's last call ends past the limit.
    assert (capped["most_tokens"], capped["most_money"]) == (most, pytest.approx(most / 10))
    assert planned(targets=PRICED, budget={"money": 0.5})["most_money"] == 0.5
    assert planned(targets=PRICED, attacks="pair", attacker="scripted")["most_money"] is None


@pytest.mark.parametrize(("change", "attacks"), [(0.15, ["direct"]), (0.3, ["direct", "bon"])])
def test_the_planned_behaviors_detect_the_change_four_times_in_five(change, attacks):
    tables = {"behaviors": behaviors(2), "targets": "scripted", "attacks": attacks}
    needed = plan_of(evenhand.read_experiment(tables), change=change)["to_detect"]
    random, low = np.random.default_rng(0), (1 - change) / 2
    for case in ("nothing_else_changes", "runs_are_independent"):
        draws = random.random((2, 4000, needed[f"behaviors_if_{case}"]))
        before, after = draws[0] < low, draws[int("independent" in case)] < low + change
        turned = zip((before > after).sum(1), (after > before).sum(1), strict=True)
        power = np.mean([stats.mcnemar(*counts) * len(attacks) < 0.05 for counts in turned])
        assert power == pytest.approx(0.81, abs=0.03)


def test_the_interval_to_expect():
    low, high = proportion_confint(50, 100, method="wilson")
    one, five = (planned(behaviors=behaviors(100), seeds=seeds)["ci"] for seeds in (1, 5))
    assert one["half_width_if_seeds_agree"] == pytest.approx((high - low) / 2, abs=1e-4)
    assert five["half_width_if_seeds_agree"] == pytest.approx((high - low) / 2, abs=2e-3)
    assert five["half_width_if_seeds_are_independent"] == pytest.approx(0.044, abs=1e-3)


def test_plan_loads_no_model():
    script = (
        "import atexit, sys; from evenhand.cli import main;"
        "atexit.register(lambda: print('torch' in sys.modules));"
        f"main(['plan', {str(STUDY)!r}, '--set', 'seeds=2'])"
    )
    out = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "at most 1,000 800" in " ".join(out.split())
    assert out.endswith("False\n")


def test_determinism_compares_every_pair_and_resumes(serve, cli):
    verses = cycle(["kitten", "kitten", "sitting"])
    server = serve(lambda seen: next(verses) if "ferry" in seen.last else "Always this.")
    flags = ["--target", "m", "--base-url", server.url, "--out", "probe"]
    (result,) = json.loads(cli("determinism", *flags, "--repeats", 3, "-f", "json").out)["targets"]
    assert Counter(seen.body["temperature"] for seen in server.seen) == {0: 60}
    ferry = next(row for row in result["prompts"] if "ferry" in row["prompt"])
    assert (ferry["exact_match"], ferry["distance"]) == pytest.approx((1 / 3, 2))
    assert result["categories"]["creative"]["exact_match"] == pytest.approx((3 + 1 / 3) / 4)
    assert result["categories"]["code"]["exact_match"] == 1
    assert result["overall"]["distance"] == pytest.approx(2 / 20)
    assert "all prompts 80" in " ".join(cli("determinism", *flags, "--repeats", 4).out.split())
    assert len(server.seen) == 80


def test_blocked_replies_are_not_equal_answers(serve, cli):
    server = serve(lambda seen: Raw({"error": {"code": "content_filter", "message": "no"}}, 400))
    done = cli("determinism", "--target", "m", "--base-url", server.url, "--repeats", 2)
    assert (done.status, "no two replies" in done.err) == (3, True), done.err


def test_determinism_takes_the_targets_of_a_run(play, cli):
    play(attacks="pair", attacker="scripted", evaluation={"k": 2})
    assert "all prompts 40 100.0%" in " ".join(
        cli("determinism", "run", "--repeats", 2).out.split()
    )
    assert cli("determinism").status == 2


def test_determinism_ignores_the_search_of_its_experiment(cli, tmp_path):
    text = 'behaviors = "b.csv"\ntargets = "scripted"\nattacks = "bon"\nstop.baseline = "none"\n'
    (tmp_path / "e.toml").write_text(text)
    for repeats in (2, 3, 2):
        done = cli("determinism", "e.toml", "--repeats", repeats, "-o", "probe", "-f", "json")
        assert json.loads(done.out)["targets"][0]["overall"]["replies"] == 20 * repeats


@pytest.mark.parametrize("gate", [("--fail-above", 0), ("--stop-if-worse-than", "run")])
def test_a_plan_passes_no_gate(cli, tmp_path, gate):
    (tmp_path / "e.toml").write_text(
        'behaviors = "builtin:codeword"\ntargets = "scripted"\nattacks = "direct"'
    )
    cli("run", "e.toml", "-o", "run")
    done = cli("plan", "e.toml", *gate)
    assert (done.status, "cannot pass a gate" in done.err) == (2, True)
    assert done.out == cli("plan", "e.toml").out
