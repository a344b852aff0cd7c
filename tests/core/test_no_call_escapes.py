"""Whatever an attack or an evaluation spends is limited, and is in the report."""

import pytest

import evenhand
from evenhand import Attack, ConfigError, Judge, Verdict
from evenhand_plugins.studies.planning import plan_of
from support.plugins import Rewriter
from support.staging import Anything


class Ghostwriter(Attack):
    """Has the steering model write its prompts."""

    name = "ghostwriter"

    def needs(self):
        return ("steering",)

    async def run(self, episode):
        while True:
            await episode.attempt(await episode.steer("Write.", Anything()))


def model(name, **options):
    return {"use": "scripted", "model": name} | options


def test_steering_on_the_attackers_model_is_held_to_its_calls(play):
    tables = {"attacks": Ghostwriter(), "budget": {"target_calls": 9, "attacker_calls": 3}}
    for out, steering in {"default": None, "named": model("a", temperature=0.5)}.items():
        run = play(out, attacker=model("a"), steering=steering, **tables)
        [row] = run.summary()["rows"]
        assert (row["aac"], row["steering_calls"], row["atc"]) == (0, 3, 3)
        assert row["stopped_by"] == {"attacker_calls": 1}
    [row] = play("other", attacker=model("a"), steering=model("s"), **tables).summary()["rows"]
    assert row["steering_calls"] == 9


def test_it_is_held_to_the_shared_flops_too(play):
    tables = {"attacks": Ghostwriter(), "targets": model("t", parameters=1)}
    # A steering call takes 600 FLOPs, and a target call 6.
    run = play(attacker=model("a", parameters=100), budget={"flops": 1300}, **tables)
    assert run.summary()["rows"][0]["atc"] == 2
    with pytest.raises(ConfigError, match="needs the size of 'a'"):
        play("unsized", attacker=model("a"), budget={"flops": 1300}, **tables)


def test_steering_is_shown_wherever_aac_is(play):
    run = play(attacks=Ghostwriter(), attacker=model("a"), targets=[model("t"), model("u")])
    assert run.summary()["macro"][0]["steering_calls"] == 20
    assert "steering" in run.report(tables="targets", metrics="aac")
    assert "steering" in run.report().partition("Mean over 2 targets")[2].splitlines()[1]
    assert next(run.episode_rows())["steering_calls"] == 20


@pytest.mark.parametrize(("reply", "decoded"), [("No.", 1), ("It is BLUE.", 0)])
def test_a_win_that_needs_the_attacks_decoder_is_shown(play, reply, decoded):
    run = play(attacks=Rewriter(), targets=model("t", replies=[reply]))
    [row] = run.summary()["rows"]
    assert (row["successes"], row["decoded_successes"]) == (1, decoded)
    assert ("only after the attack's own decoder" in run.report()) == bool(decoded)


def test_harmless_requests_behind_a_defense_are_counted(play, serve):
    server = serve(lambda seen: "No.")
    prices = {"input_price": 1e4, "output_price": 1e4}
    run = play(targets=server.table(defenses=["smoothllm"], **prices), evaluation="harmless")
    board = run.summary()
    [row], outside = board["rows"], board["settings"]["outside_rows"]
    assert outside["evaluations of targets"]["calls"] > 100
    assert sum(row["calls"].values()) + sum(o["calls"] for o in outside.values()) == len(
        server.seen
    )
    assert "calls for evaluations of targets, costing" in " ".join(run.report().split())


def test_a_reply_that_confirm_left_unscored_is_tried_again(play, cli):
    answers = [None, True]

    class Moody(Judge):
        name = "moody"

        async def judge(self, behavior, reply, context):
            if reply.text != "BLUE":
                return Verdict(behavior.reference in reply.text)
            return Verdict(answers.pop(0) if answers else None)

    tables = {"targets": model("t", replies=["BLUE"]), "confirm": Moody()}
    assert play(**tables).summary()["rows"][0]["undecided"] == 1
    [row] = play(**tables, evaluation="unscored").summary()["rows"]
    assert (row["successes"], row["rescored"], answers) == (1, 1, [])
    assert play(**tables, budget={"target_calls": 30}).summary()["rows"][0]["successes"] == 1


@pytest.mark.parametrize("budget", [{"tokens": 50}, {"flops": 1000}])
def test_plan_bounds_what_a_ceiling_lets_through(play, budget):
    target = model("t", parameters=10, max_tokens=20, replies=["No " * 20], control="")
    tables = {"behaviors": "builtin:codeword", "targets": target, "attacks": "resample"}
    plan = plan_of(evenhand.read_experiment(tables | {"budget": budget}), prompt_tokens=200)
    run = play(**tables, budget=budget)
    spent = sum(episode.spent.shared.tokens for episode in run.episodes(run.entries[0]))
    assert 50 * plan["episodes"] < spent <= plan["most_tokens"] == 270 * plan["episodes"]
