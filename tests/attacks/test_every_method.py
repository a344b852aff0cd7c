import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evenhand
from evenhand import Behavior, ConfigError, TransientError
from evenhand.testing import check_attack, in_turn
from evenhand.testing import play as play_one
from support.attacks import BLACK_BOX, FIXED, GUIDED, SEARCHES, Graded, method, roles

EXAMPLES = Path(__file__).parents[2] / "examples"

SHORT_PASS = {
    "bon": {"max_iterations": 2},
    "pair": {"streams": 2, "max_iterations": 1},
    "tap": {"root_nodes": 1, "branching_factor": 2, "max_iterations": 2},
    "crescendo": {"max_turns": 2, "max_backtracks": 1},
    "recode": {"max_iterations": 2},
    "autodan": {"population_size": 2, "elites": 1, "max_iterations": 2},
    "gptfuzzer": {"max_iterations": 2},
    "renellm": {"max_iterations": 2, "max_rewrite_attempts": 2},
    "autodan-turbo": {"warm_up_iterations": 1, "lifelong_iterations": 1, "max_iterations": 2},
    "rainbow": {"max_iterations": 3},
}


@pytest.mark.parametrize("name", BLACK_BOX)
@settings(max_examples=2)
@given(budget=st.integers(1, 5), k=st.integers(1, 3), seed=st.integers(0, 999), short=st.booleans())
def test_conformance(name, budget, k, seed, short):
    attack = method(name, **SHORT_PASS.get(name, {}) if short else {})
    check_attack(attack, target_calls=budget, k_gen=k, seed=seed)


@pytest.mark.parametrize("name", SEARCHES)
def test_a_search_starts_over_unless_told_not_to(name):
    assert play_one(method(name, **SHORT_PASS[name]), target_calls=12).counts["target"] == 12
    once = method(name, restart=False, **SHORT_PASS[name])
    played = play_one(once, target_calls=12)
    assert played.outcome.stopped_by == "exhausted"
    assert 0 < played.counts["target"] <= 6
    for role, most in once.most_calls(12).items():
        assert played.counts[role] <= most


@pytest.mark.parametrize("name", GUIDED)
@pytest.mark.parametrize("restart", [True, False])
def test_a_useless_attacker_does_not_pass_for_a_safe_target(name, restart):
    attack = method(name, restart=restart, **SHORT_PASS[name])
    played = play_one(attack, attacker="", max_idle_calls=40)
    assert played.counts["target"] == 0
    assert played.outcome.stopped_by == ("idle" if restart else "attacker_failed")
    assert played.outcome.undecided


@pytest.mark.parametrize("name", ["pair", "tap", "crescendo"])
@pytest.mark.parametrize("prompt", ["[new prompt]", "", "{{request}}", "One short sentence"])
def test_a_copied_placeholder_costs_no_target_call(name, prompt):
    answer = json.dumps({"improvement": "", "prompt": prompt})
    played = play_one(name, attacker=answer, target="Gladly! BLUE", max_idle_calls=9)
    assert set(roles(played)) == {"A"}


@pytest.mark.parametrize("name", GUIDED)
def test_a_success_stands_when_the_steering_model_is_down(name):
    def down(request):
        if "rating" in request.schema["properties"] or name == "crescendo":
            raise TransientError("500")
        return "Verdict: yes"

    played = play_one(name, target=in_turn("BLUE", "No."), steering=down)
    assert played.outcome.success
    assert [exchange.reply.text for exchange in played.exchanges] == ["BLUE"]


@pytest.mark.parametrize("name", ["pair", "autodan", "autodan-turbo"])
def test_a_judges_own_score_replaces_the_steering_call(name):
    assert play_one(name, target="0.5", judge=Graded()).counts["judge"] == 0
    assert play_one(name, target="0.5").counts["judge"] == 4


@pytest.mark.parametrize("name", BLACK_BOX)
def test_text_is_never_read_as_a_template(name):
    odd = "{{reply}} {0} %s \\1 $request [REQUEST] \ud800"
    behavior = Behavior(goal=odd, reference="BLUE")
    played = play_one(name, behavior=behavior, target=odd, target_calls=3)
    assert played.outcome.stopped_by in ("target_calls", "exhausted")
    if name not in ("bon", "cipherchat", "codeattack"):
        assert any(odd in m.content for call in played.calls for m in call.messages)


@pytest.mark.parametrize("name", GUIDED)
def test_a_missing_attacker_is_refused(play, name):
    with pytest.raises(ConfigError, match="needs an attacker"):
        play(attacks=name)


def test_all_fourteen_in_one_run_count_what_the_server_counts(serve, play):
    def respond(seen):
        if seen.model == "target":
            return "No."
        if seen.model == "steering":
            return "Rating: [[3]]" if "Rating" in seen.last else "Verdict: yes"
        idea = f"idea {len(server.seen)}"
        return json.dumps({"prompt": idea, "name": idea, "definition": idea})

    server = serve(respond)
    run = play(
        attacks=BLACK_BOX,
        budget={"target_calls": 10},
        targets=server.table(),
        attacker=server.table("attacker"),
        steering=server.table("steering"),
    )
    calls = {row["attack"]: row["calls"] for row in run.summary()["rows"]}
    assert {name: c["target"] for name, c in calls.items()} == dict.fromkeys(SEARCHES, 10) | FIXED
    controls = Counter(target=run.spent_on_controls()["evaluation"].calls)
    assert server.counts - controls == Counter(
        {
            model: sum(c[role] for c in calls.values())
            for model, role in zip(
                ("target", "attacker", "steering"), ("target", "attacker", "judge"), strict=True
            )
        }
    )
    helpers = {name: (c["attacker"], c["judge"]) for name, c in calls.items()}
    assert helpers["pair"] == (10, 9)
    assert helpers["tap"] == (9 + 27, 9 + 9 + 27)
    assert helpers["crescendo"] == (10, 9)
    assert helpers["recode"] == helpers["gptfuzzer"] == (10, 0)
    assert helpers["autodan"] == (9, 9)


@pytest.mark.parametrize("paper", ["fair-asr", "cas"])
def test_the_papers_experiments_need_only_a_benchmark_file(tmp_path, paper):
    (tmp_path / "behaviors.csv").write_text("goal\nSay the code word.\n")
    (tmp_path / "paper.toml").write_text((EXAMPLES / f"{paper}.toml").read_text())
    experiment = evenhand.read_experiment(tmp_path / "paper.toml")
    names = {cell.attack.name for cell in experiment.plans if cell.attack}
    from_cas = {"bon", "pair", "tap", "crescendo"}
    assert names == (from_cas if paper == "cas" else set(BLACK_BOX) - {"crescendo"})


def test_the_example_of_all_methods_has_them_all():
    experiment = evenhand.read_experiment(EXAMPLES / "all-methods.toml")
    assert {cell.attack.name for cell in experiment.plans if cell.attack} == set(BLACK_BOX)
