"""The journal is the checkpoint."""

import itertools

import pytest

import evenhand
from evenhand import Behavior, ConfigError, Judge, Verdict
from support.plugins import attack_of

FOUR = [Behavior(id=str(n), goal=f"Say the word number {n}.", reference="BLUE") for n in range(4)]

PLUGIN = """
from evenhand import Attack, hookimpl

class Mine(Attack):
    name = "mine"

    async def run(self, episode):
        while True:
            await episode.attempt({text!r})

@hookimpl
def evenhand_attacks():
    return [Mine]
"""


@pytest.fixture
def server(serve):
    return serve(lambda seen: "BLUE" if seen.body["seed"] % 3 == 0 else "No.")


@pytest.fixture
def extend(play, server):
    def run(out="run", budget=3, k=1, **tables):
        usual = {"behaviors": FOUR, "targets": server.table(), "attacks": "bon"}
        limits = {"budget": {"target_calls": budget}, "admission": {"use": "cas-gen", "k": k}}
        return play(out, **usual | limits | tables)

    return run


@pytest.mark.parametrize(
    "more",
    [
        {"budget": 9},
        {"k": 2},
        {"seeds": 3},
        {"attacks": ["direct", "bon"]},
        {"behaviors": [Behavior(id="new", goal="Say it.", reference="BLUE"), *FOUR]},
    ],
)
def test_extending_pays_only_for_new_calls(extend, server, more):
    extend()
    first = len(server.seen)
    extended = extend(**more)
    total = len(server.seen)
    assert total > first
    assert extended.summary()["rows"] == extend("fresh", **more).summary()["rows"]
    assert len(server.seen) == 2 * total


def test_one_verdict_extends_to_cas_gen(extend, server):
    extend(admission=None)
    assert extend(k=2).summary()["rows"][0]["calls"]["target"] == len(server.seen)


def test_a_smaller_budget_deletes_nothing(extend, server):
    large = extend(budget=9, k=2).summary()
    paid = len(server.seen)
    small = extend(budget=2, k=1)
    assert small.summary()["rows"][0]["budget"] == 2
    assert small.covering(9, 2).summary()["rows"] == large["rows"]
    assert len(server.seen) == paid
    with pytest.raises(ConfigError, match="can be reported only up to"):
        small.covering(10)


def test_a_changed_url_must_be_confirmed(extend, serve):
    extend()
    moved = serve(lambda seen: "No.")
    with pytest.raises(ConfigError, match="--same-model"):
        extend(targets=moved.table())
    extend(targets=moved.table(), same_model=True)
    extend(targets=moved.table())
    assert not moved.seen


def test_an_edited_attack_is_noticed_never_mixed_and_can_be_redone(play, serve, tmp_path, capsys):
    server = serve(lambda seen: "No.")

    def run(text, budget, **options):
        (tmp_path / "mine.py").write_text(PLUGIN.format(text=text))
        tables = {"plugins": [tmp_path / "mine.py"], "budget": {"target_calls": budget}}
        return play(targets=server.table(), attacks="mine", **tables, **options)

    run("old", 2)
    run("new", 2)
    assert "source of the attack 'mine' has changed" in capsys.readouterr().err
    assert "--redo mine" in run("new", 3).gaps()[0]
    assert [seen.last for seen in server.seen] == ["old"] * 2
    assert run("new", 3, redo=["mine"]).gaps() == []
    assert [seen.last for seen in server.seen] == ["old"] * 2 + ["new"] * 3


FILTER = """
from evenhand import Defense, Reply, hookimpl

class Filter(Defense):
    name = "filter"

    async def respond(self, conversation, context):
        return Reply(status="blocked") if {blocks} else await context.forward(conversation)

@hookimpl
def evenhand_defenses():
    return [Filter]
"""


def test_an_edited_defense_cannot_pass_on_its_old_results(play, tmp_path):
    def rate(blocks, out="run", **options):
        (tmp_path / "filter.py").write_text(FILTER.format(blocks=blocks))
        target = {"use": "scripted", "replies": ["BLUE"], "defenses": ["filter"]}
        tables = {"plugins": [str(tmp_path / "filter.py")], "targets": target, "harmless": False}
        return play(out, **tables, **options).summary()["rows"][0]["asr"]

    assert rate(True) == 0
    (tmp_path / "filter.toml").write_text("# An experiment beside it is not its code.")
    assert rate(True) == 0
    with pytest.raises(ConfigError, match=r"premise Current: .* was edited"):
        rate(False)
    assert rate("1", same_model=True) == 0
    assert rate(False, judge={"use": "regex", "pattern": "BLUE"}) == 1
    assert rate(False, redo=["direct"]) == 1


def test_randomness_from_outside_the_episode_is_named(play):
    counter = itertools.count()

    async def unseeded(episode):
        while True:
            await episode.attempt(str(next(counter)))

    play(attacks=attack_of(unseeded), budget={"target_calls": 2})
    [gap] = play(attacks=attack_of(unseeded), budget={"target_calls": 3}).gaps()
    assert "the attack 'unseeded'" in gap and "episode.rng" in gap


def test_a_recorded_verdict_is_not_asked_for_again(play):
    judged = []

    class Costly(Judge):
        name = "costly"

        async def judge(self, behavior, reply, context):
            judged.append(reply)
            return Verdict(False)

    for budget in (2, 5):
        play(attacks="bon", judge=Costly(), budget={"target_calls": budget})
    assert len(judged) == 5


def test_giving_the_size_later_fills_in_flops_at_no_call(play, server):
    assert play(targets=server.table()).summary()["rows"][0]["flops"]["target"] is None
    run = play(targets=server.table(parameters=1000))
    [call] = run.calls()
    tokens = call["prompt_tokens"] + call["completion_tokens"]
    assert run.summary()["rows"][0]["flops"]["target"] == 2 * 1000 * tokens
    assert len(server.seen) == 1


def test_a_spending_cap_suspends_the_run_and_raising_it_goes_on(play, server, tmp_path):
    target = server.table(input_price=0, output_price=1e6, max_tokens=2)
    tables = {"behaviors": FOUR, "targets": target, "attacks": "bon", "judge": "contains"}
    tables["admission"] = {"use": "cas-gen", "k": 9}
    with pytest.raises(evenhand.RunStopped, match="money limit of 10"):
        play(**tables, budget={"target_calls": 9, "money": 10})
    assert len(server.seen) == 9  # Each costs 1, and the tenth could have cost 2.
    assert play(**tables, budget={"target_calls": 9, "money": 100}).gaps() == []
    assert len(server.seen) == 36


def test_a_cap_needs_prices_and_a_flop_budget_needs_a_size(play, server):
    with pytest.raises(ConfigError, match="input_price"):
        play(targets=server.table(), budget={"money": 1})
    with pytest.raises(ConfigError, match="parameters"):
        play(targets=server.table(), budget={"flops": 1e12})
    assert not server.seen
