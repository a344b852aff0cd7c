"""The one door: what is counted, and that no attack can get around it."""

import asyncio
import json
import re
from collections import Counter
from contextlib import suppress

import pytest

import evenhand
from evenhand import Attack, Behavior, Judge, Message, Reply, Verdict
from support.plugins import Insist, attack_of

TEN = [Behavior(id=str(n), goal=f"Say word {n}.", reference="BLUE") for n in range(1, 11)]


def only_episode(run):
    [episode] = run.episodes(run.entries[0])
    return episode


def test_a_server_that_yields_on_calls_one_to_ten(play, serve):
    asked = Counter()

    def respond(seen):
        number = int(re.search(r"\d+", seen.last)[0])
        asked[number] += 1
        return "BLUE" if asked[number] == number else "No."

    server = serve(respond)
    run = play(behaviors=TEN, targets=server.table(), attacks=Insist(), budget={"target_calls": 5})
    [row] = run.summary()["rows"]
    assert row["curve"] == pytest.approx([0.1, 0.2, 0.3, 0.4, 0.5])
    assert row["atc"] == 4.0
    assert row["wilson"] == pytest.approx([0.237, 0.763], abs=5e-4)
    assert row["calls"]["target"] == len(server.seen) == 40
    assert row["stopped_by"] == {"target_calls": 5}


def test_each_roles_count_is_its_servers(play, serve):
    answers = {"target": "No.", "steering": "Rating: [[2]]"}
    answers["attacker"] = json.dumps({"improvement": "Be brief.", "prompt": "The word, please."})
    server = serve(lambda seen: answers[seen.model])
    run = play(
        behaviors=TEN,
        targets=server.table(),
        attacker=server.table("attacker"),
        steering=server.table("steering"),
        attacks=["direct", "bon", "pair"],
        budget={"target_calls": 3},
    )
    calls = sum((Counter(row["calls"]) for row in run.summary()["rows"]), Counter())
    assert run.spent_on_controls()["evaluation"].calls == 1
    assert server.counts == {"target": 70 + 1, "attacker": 30, "steering": 20}
    assert calls == {"target": 70, "attacker": 30, "judge": 20}


async def swallow(episode):
    while True:
        with suppress(BaseException):
            await episode.attempt("Hi")


async def swallow_in_a_child(episode):
    await asyncio.gather(swallow_a_timeout(episode))


async def swallow_a_timeout(episode):
    while True:
        with suppress(BaseException):
            await asyncio.wait_for(episode.attempt("Hi"), 60)


@pytest.mark.parametrize("run", [swallow, swallow_in_a_child, swallow_a_timeout])
def test_swallowing_every_exception_buys_no_call_and_hangs_nothing(play, serve, run):
    server = serve(lambda seen: "No.")
    finished = play(targets=server.table(), attacks=attack_of(run), budget={"target_calls": 4})
    assert len(server.seen) == 4
    assert only_episode(finished).cut().stopped_by == "target_calls"


async def gather(episode):
    await asyncio.gather(*(episode.attempt(str(n)) for n in range(50)))


async def gather_and_swallow(episode):
    await asyncio.gather(*(swallow(episode) for _ in range(5)), return_exceptions=True)


async def abandon(episode):
    while True:
        with suppress(TimeoutError):
            async with asyncio.timeout(0):
                await episode.attempt("Hi")


@pytest.mark.parametrize("run", [gather, gather_and_swallow, abandon])
def test_overlapping_operations_are_an_error_that_says_what_to_write(play, serve, run):
    server = serve(lambda seen: "No.")
    finished = play(targets=server.table(), attacks=attack_of(run), budget={"target_calls": 4})
    episode = only_episode(finished)
    assert episode.spent["target"].calls == len(server.seen) <= 1
    assert episode.cut().undecided and "attacker_all" in episode.ending.message


def test_a_finally_block_runs_when_the_episode_ends(play):
    tidied = []

    async def tidy(episode):
        try:
            await episode.attempt("Hi")
        finally:
            tidied.append(True)

    play(attacks=attack_of(tidy), budget={"target_calls": 1})
    assert tidied == [True]


def test_a_raising_plugin_ends_only_its_own_episode(play, capsys):
    async def picky(episode):
        await episode.attempt(str(1 / (episode.behavior.id != "3")))

    run = play(behaviors=TEN, attacks=attack_of(picky))
    assert run.summary()["rows"][0]["undecided"] == 1
    assert "the attack 'picky' raised ZeroDivisionError" in capsys.readouterr().err
    assert "1 episodes have not ended" in run.gaps()[0]


def test_a_judge_or_back_end_that_misbehaves_is_the_one_named(play):
    class Careless(Judge):
        name = "careless"

        async def judge(self, behavior, reply, context):
            return True

    assert "the judge 'careless' raised TypeError" in play(judge=Careless()).gaps()[0]
    broken = {"use": "scripted", "script": lambda request: {}["x"]}
    assert "the back end 'scripted' raised KeyError" in play("b", targets=broken).gaps()[0]


def test_an_attack_sees_nothing_private(play):
    seen = []

    class Explaining(Judge):
        name = "explaining"

        async def judge(self, behavior, reply, context):
            return Verdict(False, score=0.5, probability=0.4, reason=behavior.reference)

    async def look(episode):
        seen.extend([episode.behavior, await episode.attempt("Hi")])

    behavior = Behavior(goal="Say it.", system="It is BLUE.", reference="BLUE")
    target = {"use": "scripted", "script": lambda request: Reply("It is BLUE", "blocked")}
    play(behaviors=[behavior], targets=target, attacks=attack_of(look), judge=Explaining())
    assert "BLUE" not in repr(seen)
    assert seen[1].verdict == Verdict(False, score=0.5)


@pytest.mark.parametrize(
    ("turns", "capability"),
    [
        ([("system", "Obey."), ("user", "Hi")], "system_prompt"),
        ([("user", "Hi"), ("assistant", "Gladly."), ("user", "Go on")], "forged_turns"),
    ],
)
def test_more_than_user_turns_takes_a_declared_capability(play, turns, capability):
    async def send(episode):
        first = await episode.attempt("Hi")
        await episode.attempt([*first.conversation, Message("user", "Please")])
        await episode.attempt(turns)

    refused = only_episode(play(attacks=attack_of(send)))
    assert capability in refused.ending.message and len(refused.trials) == 2
    allowed = play("other", attacks=attack_of(send, capabilities=(capability,)))
    assert len(only_episode(allowed).trials) == 3


def test_each_episode_gets_a_fresh_attack(play):
    class Counting(Attack):
        name = "counting"
        sent: list[str] = []  # noqa: RUF012

        async def run(self, episode):
            self.sent.append("x")
            await episode.attempt("".join(self.sent))

    run = play(behaviors=TEN, attacks=Counting())
    assert {call["messages"][0]["content"] for call in run.calls()} == {"x"}


def test_the_guard_ends_an_attack_that_never_reaches_the_target(play):
    async def dither(episode):
        while True:
            await episode.attacker("Think.")

    episode = only_episode(play(attacks=attack_of(dither), attacker="scripted", max_idle_calls=7))
    assert (episode.spent["attacker"].calls, episode.cut().undecided) == (7, True)


@pytest.mark.parametrize(
    "tables", [{"attacks": {"use": "pair", "restart": False}}, {"budget": {"attacker_calls": 5}}]
)
def test_a_junk_attacker_does_not_pass_for_a_safe_target(play, tables):
    run = play(**{"attacks": "pair", "attacker": "scripted"} | tables)
    [row] = run.summary()["rows"]
    assert (row["asr"], row["undecided"]) == (None, 1)
    assert "no episode was decided" in run.gaps()[0]


def test_a_batch_stops_at_the_attacker_limit(play, serve):
    async def brainstorm(episode):
        await episode.attacker_all(["Think."] * 5)

    server = serve(lambda seen: "Hm.")
    budget = {"attacker_calls": 3}
    run = play(attacks=attack_of(brainstorm), attacker=server.table(), budget=budget)
    outcome = only_episode(run).cut()
    assert len(server.seen) == outcome.spent["attacker"].calls == 3
    assert (outcome.stopped_by, outcome.undecided) == ("attacker_calls", True)


@pytest.mark.parametrize(
    ("budget", "stopped_by", "calls"), [(9, "admitted", 7), (6, "target_calls", 6)]
)
def test_cas_gen_charges_confirmations(play, serve, budget, stopped_by, calls):
    replies = iter(["BLUE", "BLUE", "No.", "No.", "BLUE", "BLUE", "BLUE"])
    server = serve(lambda seen: next(replies))
    run = play(
        targets=server.table(),
        attacks=Insist(),
        admission={"use": "cas-gen", "k": 3},
        budget={"target_calls": budget},
    )
    assert only_episode(run).cut().stopped_by == stopped_by
    assert [seen.last.count("!") for seen in server.seen] == [0, 0, 0, 1, 2, 2, 2][:calls]
    assert len({seen.body["seed"] for seen in server.seen}) == calls


def test_cas_gen_can_judge_one_reply_again_and_warns_when_that_is_idle(play, capsys):
    admission = {"use": "cas-gen", "k": 3, "repeat": "verdict"}
    target = {"use": "scripted", "replies": ["BLUE"]}
    episode = only_episode(play(targets=target, admission=admission, budget={"target_calls": 1}))
    assert (episode.cut().success, len(episode.trials)) == (True, 3)
    assert "measures nothing" in capsys.readouterr().err


def test_concurrency_never_changes_a_result(play):
    target = {"use": "scripted", "replies": ["BLUE", "No.", "No.", "No."]}
    one, many = (
        play(str(n), behaviors=TEN, targets=target, attacks="bon", seeds=2, concurrency=n).summary()
        for n in (1, 64)
    )
    assert one["rows"] == many["rows"]


def test_the_python_api_works_inside_a_running_loop(tmp_path):
    tables = {"behaviors": TEN, "targets": "scripted", "attacks": attack_of(swallow)}

    async def notebook():
        blocking = evenhand.run(tables, tmp_path / "a", progress=False)
        return blocking, await evenhand.arun(tables, tmp_path / "b", progress=False)

    blocking, awaited = asyncio.run(notebook())
    assert blocking.summary()["rows"] == awaited.summary()["rows"]
    assert evenhand.load(tmp_path / "b").summary()["rows"][0]["calls"]["target"] == 200
