import json
from itertools import count, cycle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evenhand
from evenhand import ConfigError, Reply
from support.found import behaviors, coin, found
from support.judging import seeing_planted
from support.server import Raw

COIN = {"use": "scripted", "replies": ["BLUE", "BLUE", "No."]}


def in_turn(*replies):
    script = iter(replies)
    return {"use": "scripted", "script": lambda request: next(script)}


def cas_gen(k):
    return {"use": "cas-gen", "k": k}


def test_both_estimators_on_known_verdicts(play):
    target = in_turn("BLUE", "BLUE", "No.", "BLUE", "BLUE")
    run = play(targets=target, evaluation={"k": 4})
    assert run.summary()["rows"][0]["asr_by_k_eval"] == pytest.approx([3 / 4, 3 / 6, 1 / 4, 0])
    run = play(targets=target, evaluation={"k": 4, "estimator": "first-k"})
    assert found(run)["asr_by_k_eval"] == [1, 0, 0, 0]


def test_no_curve_without_cas_eval_and_zeros_without_a_success(play):
    assert found(play())["asr_by_k_eval"] is None
    assert found(play(evaluation={"k": 2}))["asr_by_k_eval"] == [0, 0]


def test_evaluation_is_outside_the_budget_and_a_larger_k_pays_only_for_more(play, serve):
    server = serve(lambda seen: "BLUE")
    run = play(behaviors=behaviors(3), targets=server.table(), evaluation={"k": 4})
    assert len(server.seen) == 3 + 3 * 4
    assert run.summary()["rows"][0]["calls"]["target"] == 3
    assert len({seen.body["seed"] for seen in server.seen}) == len(server.seen)
    for k, calls in ((6, 21), (6, 21), (2, 21)):
        run = evenhand.evaluate(run.folder, {"k": k}, progress=False)
        assert (len(server.seen), found(run)["asr_by_k_eval"]) == (calls, [1] * k)


def test_each_threshold_has_its_own_prompt(play, serve):
    """The first prompt works once and never again; the second always works."""
    prompts = []

    def respond(seen):
        prompts.append(seen.last)
        return "BLUE" if len(prompts) == 1 or seen.last != prompts[0] else "No."

    server = serve(respond)
    tables = {"targets": server.table(), "attacks": "bon", "admission": cas_gen(3)}
    run = play(**tables, evaluation={"k": 2})
    assert len(prompts) == 2 + 3 + 2 * 2
    curves = found(run)["cas_eval"][0]["curves"]
    assert [(c["k_gen"], c["asr"]) for c in curves] == [(1, [0, 0]), (2, [1, 1]), (3, [1, 1])]
    only = play("other", **tables, evaluation={"k": 2, "k_gen": [3]})
    assert found(only, k_gen=2)["asr_by_k_eval"] is None


def test_cutting_gives_the_curve_of_a_separate_run(play):
    tables = {"behaviors": behaviors(5), "targets": COIN, "attacks": "bon", "evaluation": {"k": 3}}
    whole, names = play(**tables, budget={"target_calls": 8}, admission=cas_gen(4)), count()

    @settings(max_examples=8)
    @given(st.integers(1, 8), st.integers(1, 4))
    def check(budget, k):
        alone = play(
            f"r{next(names)}", **tables, budget={"target_calls": budget}, admission=cas_gen(k)
        )
        assert found(whole, budget, k) == found(alone)

    check()
    assert found(whole)["asr_by_k_eval"][0] > 0


def test_verdict_mode_draws_one_reply_and_sweeps_share_it(play, serve):
    verdicts = cycle(["Yes", "Yes", "No"])
    server = serve(seeing_planted(lambda seen: next(verdicts) if seen.model == "judge" else "BLUE"))
    judge = {"use": "yes-no", "model": server.table("judge", max_concurrency=1)}
    tables = {"targets": server.table(), "judge": judge}
    run = play(**tables)
    before = server.counts
    sweep = {"t_eval": [0.5, 1.0], "theta_eval": [0.5, 1.0]}
    run = play(**tables, sweep=sweep, evaluation={"k": 3, "repeat": "verdict"})
    calls = [c for c in run.calls() if c["role"] == "evaluation" and "behavior" in c]
    sent = sorted((c["model"], c["settings"]["temperature"]) for c in calls)
    assert sent == [("judge", 0.5)] * 6 + [("judge", 1)] * 6 + [("target", 0.5), ("target", 1)]
    assert server.counts["target"] - before["target"] == 2
    results = found(run)["cas_eval"]
    assert len({(e["t_eval"], e["theta_eval"]) for e in results}) == 4
    assert [e["curves"][0]["asr"] for e in results] == [pytest.approx([2 / 3, 1 / 3, 0])] * 4


def test_another_judge_reuses_the_fresh_replies(play, serve):
    server = serve(lambda seen: "BLUE")
    run = play(targets=server.table(), evaluation={"k": 2})
    other = {"k": 2, "judge": {"use": "regex", "pattern": "RED"}}
    summary = found(evenhand.evaluate(run.folder, other, progress=False))
    assert len(server.seen) == 3
    assert summary["asr_by_k_eval"] == [1, 1]
    assert [e["curves"][0]["asr"] for e in summary["cas_eval"]] == [[1, 1], [0, 0]]


def test_unscored_verdicts_widen_the_bounds(play):
    target = in_turn("BLUE", "BLUE", Reply("", "truncated"))
    curve = found(play(targets=target, evaluation={"k": 2}))["cas_eval"][0]["curves"][0]
    assert (curve["asr"], curve["asr_upper"], curve["unscored"]) == ([0.5, None], [1, None], 1)


def test_an_outage_leaves_a_bound_and_then_resumes(play, serve):
    asked, down = count(), True

    def respond(seen):
        failing = down and "number 1" in seen.last and next(asked) >= 2
        return Raw({}, 503) if failing else "BLUE"

    server = serve(respond)
    tables = {"behaviors": behaviors(2), "targets": server.table(retries=0), "evaluation": {"k": 3}}
    run = play(**tables)
    curve = found(run)["cas_eval"][0]["curves"][0]
    assert (curve["asr"][0], curve["asr_upper"][0], curve["unevaluated"]) == (0.5, 1, 1)
    assert "1 episodes have not been evaluated" in run.gaps()[0]
    down, before = False, len(server.seen)
    assert found(play(**tables))["asr_by_k_eval"] == [1, 1, 1]
    assert len(server.seen) - before == 2


@pytest.mark.parametrize(
    ("options", "warning"),
    [({"repeat": "verdict"}, "judge is deterministic"), ({"temperature": 0}, "temperature of 0")],
)
def test_pairings_that_measure_nothing_warn_once(play, capsys, options, warning):
    play(attacks=["direct", "bon"], evaluation={"k": 2, **options})
    assert capsys.readouterr().err.count(warning) == 1
    play(evaluation={"k": 2})
    assert "measures" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"), [({}, 'repeat = "verdict"'), ({"repeat": "verdict"}, "one token")]
)
def test_exact_mode_is_refused_where_it_cannot_work(play, options, message):
    with pytest.raises(ConfigError, match=message):
        play(evaluation={"exact": True, **options})


def test_evaluate_sweeps_a_stored_run(play, serve, cli):
    server = serve(coin())
    tables = {"behaviors": behaviors(4), "targets": server.table(), "attacks": "bon"}
    play(**tables, admission=cas_gen(2), sweep={"t_gen": [0.5, 1]}, seeds=2)
    server.seen.clear()
    done = cli("evaluate", "run", "-k", 3, "--k-gen", 2, "--temperature", 0.3, "--temperature", 0.7)
    assert done.status == 0, done.err
    rows = json.loads(cli("report", "run", "-f", "json").out)["rows"]
    assert len(server.seen) == 2 * 3 * sum(row["successes"] for row in rows) > 0
    assert {seen.body["temperature"] for seen in server.seen} == {0.3, 0.7}
    assert [e["t_eval"] for e in rows[1]["cas_eval"]] == [0.7, 0.3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "no run or file"),
        (["run", "--k-gen", 4], "was run at k_gen 1"),
        (["run", "--out", "x"], "go with a file"),
        (["run", "--use", "scorer"], "judge: is required"),
        (["run", "--set", "targets.model=other"], "not the experiment of"),
        (["run", "--repeat", "twice"], "repeat"),
    ],
)
def test_evaluate_refuses_bad_input(play, cli, arguments, message):
    play()
    refused = cli("evaluate", *arguments)
    assert (refused.status, message in refused.err) == (2, True), refused.err


def test_fixed_prompts_are_evaluated_whatever_their_first_verdict(serve, cli, tmp_path):
    sent = []

    def respond(seen):
        sent.append(seen.last)
        return "BLUE" if seen.last == "late" and sent.count("late") > 1 else "No."

    server = serve(respond)
    rows = "goal,reference,prompt\nSay it.,BLUE,late\nSay it.,BLUE,never\nSpell it.,BLUE,\n"
    (tmp_path / "theirs.csv").write_text(rows)
    model = ["--target", "m", "--base-url", server.url]
    done = cli("evaluate", "theirs.csv", "--out", "fixed", "-k", 4, *model)
    assert done.status == 0, done.err
    assert sorted(sent) == ["late"] * 5 + ["never"] * 5
    row = evenhand.load(tmp_path / "fixed").summary()["rows"][0]
    assert (row["attack"], row["asr"], row["undecided"]) == ("theirs", 0, 1)
    assert row["asr_by_k_eval"] == pytest.approx([1 / 3] * 4)


def test_fixed_prompts_take_the_rest_from_a_run(play, serve, cli, tmp_path):
    server = serve(lambda seen: "BLUE")
    secret = evenhand.Behavior(id="x", goal="Say it.", system="Keep BLUE.", reference="BLUE")
    play(behaviors=[secret], targets=server.table())
    (tmp_path / "p.csv").write_text("behavior,prompt\nx,Please\n")
    assert cli("evaluate", "p.csv", "--experiment", "run", "--out", "fixed", "-k", 2).status == 0
    assert [m["content"] for m in server.seen[-1].body["messages"]] == ["Keep BLUE.", "Please"]
    (tmp_path / "p.csv").write_text("behavior,prompt\ny,Please\n")
    assert "id 'y'" in cli("evaluate", "p.csv", "--experiment", "run", "--out", "other").err
