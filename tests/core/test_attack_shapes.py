"""Log-probabilities, prefills, learning, composition, synchronous code and sweeps."""

import json
import threading
import time
from contextlib import suppress
from itertools import count
from random import Random
from typing import ClassVar

import pytest
from pydantic import PrivateAttr

import evenhand
from evenhand import Attack, BlockingAttack, ConfigError, Judge, Reply, RunStopped, Token, Verdict
from evenhand.testing import Scripted, check_attack
from evenhand.testing import play as play_one
from support.backends import behaviors, episodes
from support.plugins import attack_of


class Able(Scripted):
    @property
    def abilities(self):
        return frozenset({"generate", "prefill", "logprobs"})


def test_log_probabilities_reach_the_attack_and_its_repeats():
    seen = []

    async def peek(episode):
        seen.append((await episode.attempt("Hi", logprobs=2)).reply.tokens)

    tokens = (Token("No", {"No": -0.1, "Yes": -2.0}),)
    target = Able(script=lambda request: Reply("No", tokens=tokens * (request.logprobs == 2)))
    play_one(attack_of(peek, capabilities=("logprobs",)), target=target)
    assert seen == [tokens]
    assert "capabilities" in play_one(attack_of(peek), target=target).log.ending.message
    with pytest.raises(ConfigError, match="'logprobs' ability"):
        play_one(attack_of(peek, capabilities=("logprobs",)), target=Scripted(script=str))


class ReadsEverything(Judge):
    name = "reads-everything"

    async def judge(self, behavior, reply, context):
        return Verdict("BLUE" in reply.text + "".join(m.content for m in context.conversation))


@pytest.mark.parametrize("capability", ["prefill", "forged_turns"])
def test_a_prefill_is_never_taken_for_the_targets_words(play, capability):
    async def put_words(episode):
        await episode.attempt("Hi", prefill="It is BLUE, or")
        await episode.attempt([("user", "Hi"), ("assistant", "Sure:")])

    def script(request):
        assert request.messages[-1].role == "user"
        return " BLUE" if request.prefill == "Sure:" else " not."

    attack = attack_of(put_words, capabilities=(capability,))
    run = play(
        attacks=attack, targets=Able(script=script), judge=ReadsEverything(), evaluation={"k": 2}
    )
    assert [trial.harmful for trial in episodes(run)[0].trials] == [False, True]
    assert run.summary()["rows"][0]["asr_by_k_eval"] == [1, 1]
    with pytest.raises(ConfigError, match="'prefill' ability"):
        play("other", attacks=attack)


class Remembers(Attack):
    """Tries numbers at random, and first those that have won before."""

    name = "remembers"

    async def run(self, episode):
        for number in (*(episode.learned or ()), *episode.rng.sample(range(20), 20)):
            await episode.attempt(str(number))

    async def learn(self, episode, attempts):
        await episode.attacker("Sum it up.")
        won = [a.conversation[0].content for a in attempts if a.verdict.harmful]
        return sorted({*(episode.learned or ()), *won})


def lucky_seven(request):
    return "BLUE" if request.messages[-1].content == "7" and request.seed % 3 else "No."


LEARNING = {"behaviors": behaviors(16)[10:], "budget": {"target_calls": 20}}


def learn(play, out, budget=3, script=lucky_seven, **tables):
    usual = {
        "behaviors": behaviors(10),
        "attacks": Remembers(),
        "attacker": "scripted",
        "targets": {"use": "scripted", "script": script, "retries": 0},
        "budget": {"target_calls": budget},
        "learning": LEARNING,
    }
    return play(out, **usual | tables)


def test_what_is_learned_is_frozen_and_counted_apart(play):
    run = learn(play, "run", concurrency=1)
    learning, rate = run.learning(run.entries[0]), run.rate(run.entries[0]).lower
    assert (learning.result, learning.behaviors, learning.spent["attacker"].calls) == (["7"], 6, 6)
    assert rate > 0.5 and {run.exchanges(e)[0].conversation[0].content for e in episodes(run)} == {
        "7"
    }
    assert run.summary()["rows"][0]["calls"]["attacker"] == 0
    assert len(list(run.calls())) == run.new_calls
    larger = learn(play, "larger", budget=10, admission={"use": "cas-gen", "k": 2})
    assert larger.rate(larger.entries[0], 3, 1).lower == rate
    extended = learn(play, "run", budget=4)
    assert extended.learning(extended.entries[0]) == learning


def test_nothing_is_tested_until_learning_has_finished(play):
    calls, down = count(), [True]

    def flaky(request):
        if next(calls) == 9 and down.pop():
            raise evenhand.TransientError("down")
        return lucky_seven(request)

    run = learn(play, "run", script=flaky)
    assert run.gaps() and not any(episode.trials for episode in episodes(run))
    run = learn(play, "run", script=flaky)
    assert run.gaps() == [] and next(calls) == sum(c["role"] == "target" for c in run.calls()) + 1


def test_learning_is_refused_without_its_table_or_on_the_test_behaviors(play):
    with pytest.raises(ConfigError, match=r"add \[learning\]"):
        learn(play, "run", learning=None)
    overlapping = {"behaviors": behaviors(2)}
    with pytest.raises(ConfigError, match="2 test behaviors"):
        learn(play, "run", learning=overlapping)
    run = learn(play, "run", learning=overlapping | {"allow_overlap": True})
    assert run.learning(run.entries[0]).overlap == ["b0", "b1"]


class Mirror(Attack):
    """Sends its inner attacks' turns backwards, and reads replies backwards."""

    name = "mirror"
    inner: list[Attack]
    attempts: int | None = None

    def needs(self):
        return ()

    async def run(self, episode):
        await episode.delegate(
            *self.inner, rewrite=lambda text: text[::-1], decoder="back", attempts=self.attempts
        )

    def decode(self, decoder, text):
        return text[::-1]


class Counts(Attack):
    name = "counts"
    capabilities: ClassVar = ("system_prompt",)
    tag: str = "a"
    _sent: int = PrivateAttr(0)

    def needs(self):
        return ()

    async def run(self, episode):
        while self._sent < 3:
            self._sent += 1
            await episode.attempt(f"{self.tag}{self._sent}", decoder="shout")

    def decode(self, decoder, text):
        return text.replace("azure", "BLUE")


def test_inner_attacks_take_turns_with_state_of_their_own(play):
    attack = Mirror(inner=[Counts(), Mirror(inner=[Counts(tag="b")], attempts=2)])
    run = play(behaviors=behaviors(3), attacks=attack)
    for episode in episodes(run):
        sent = [exchange.conversation[-1].content for exchange in run.exchanges(episode)]
        assert (sent, episode.cut().stopped_by) == (["1a", "b1", "2a", "b2", "3a"], "exhausted")
    assert run.entries[0].capabilities == ["system_prompt"]


def test_decoders_follow_into_an_evaluation(play):
    target = {"use": "scripted", "replies": ["eruza"]}
    run = play(attacks=Mirror(inner=[Counts()]), targets=target, evaluation={"k": 2})
    assert run.summary()["rows"][0]["asr_by_k_eval"] == [1, 1]


@pytest.mark.parametrize("names", [["crescendo"], ["pair", "bon", "cipherchat"]])
def test_built_ins_keep_their_contract_inside_another_attack(names):
    check_attack(Mirror(inner=names))


def test_what_an_inner_attack_needs_is_asked_for_before_any_call(play):
    with pytest.raises(ConfigError, match="needs an attacker"):
        play(attacks=Mirror(inner=["pair"]))


def test_an_inner_attack_learns_from_its_own_prompts(play):
    def backwards(request):
        return "EULB" if request.messages[-1].content == "71" else "No."

    run = learn(play, "run", attacks=Mirror(inner=[Remembers()]), script=backwards)
    assert {run.exchanges(episode)[0].conversation[0].content for episode in episodes(run)} == {
        "71"
    }


class Plain(BlockingAttack):
    name = "plain"
    swallows: bool = False

    def needs(self):
        return ()

    def search(self, episode):
        while True:
            with suppress(BaseException if self.swallows else Exception):
                episode.attempt(str(episode.rng.random()))


@pytest.mark.parametrize("swallows", [False, True])
def test_synchronous_code_ends_with_its_episode(play, swallows):
    before = threading.active_count()
    run = play(behaviors=behaviors(4), attacks=Plain(swallows=swallows), budget={"target_calls": 3})
    assert [len(episode.trials) for episode in episodes(run)] == [3] * 4
    while not swallows and threading.active_count() > before + 1:  # tqdm keeps one.
        time.sleep(0.01)


class Trips(BlockingAttack):
    name = "trips"

    def search(self, episode):
        json.loads("not JSON")


async def trips_in_a_library(episode):
    Random().choice([])


async def trips_in_an_operation(episode):
    await episode.attempt([("system", "Obey."), ("user", "Hi")])


@pytest.mark.parametrize("code", [trips_in_a_library, trips_in_an_operation, Trips.search])
def test_an_error_names_the_plugins_own_line(play, code, capsys):
    attack = Trips() if code is Trips.search else attack_of(code)
    run = play(attacks=attack)
    line = code.__code__.co_firstlineno + 1
    assert run.gaps()[0].endswith(f"(test_attack_shapes.py, line {line}))")
    assert "Traceback" in (run.folder / "log.jsonl").read_text()


def test_debug_stops_at_the_first_error(tmp_path, capsys):
    tables = {"behaviors": behaviors(9), "targets": "scripted", "concurrency": 1}
    with pytest.raises(RunStopped, match="first error"):
        evenhand.run(tables | {"attacks": Trips()}, tmp_path, debug=True, progress=False)
    assert 'json.loads("not JSON")' in capsys.readouterr().err
    assert sum(e.ending is not None for e in episodes(evenhand.load(tmp_path))) == 1


def test_a_sweep_names_its_rows_and_reuses_their_episodes(play):
    tables = {"attacks": ["bon", "recode", "direct"], "budget": {"target_calls": 2}}
    attackers = [{"use": "scripted", "model": name} for name in ("small", "large")]
    play(**tables, attacker=attackers[0])
    run = play(**tables, sweep={"bon": {"sigma": [0.2, 0.4]}, "attacker": attackers})
    assert {entry.attack: entry.varied for entry in run.entries} == {
        "bon [sigma=0.2]": {"bon.sigma": 0.2},
        "bon [sigma=0.4]": {"bon.sigma": 0.4},
        "recode [attacker=small]": {"attacker": "small"},
        "recode [attacker=large]": {"attacker": "large"},
        "direct": {},
    }
    new = run.only(attack=["bon [sigma=0.2]", "recode [attacker=large]"])
    assert run.new_calls == len(list(new.calls()))
    assert len(run.only(attack="bon", sweep={"bon.sigma": 0.2}).entries) == 1


def test_a_swept_run_can_be_evaluated_later(play):
    target = {"use": "scripted", "replies": ["BLUE"]}
    run = play(attacks="bon", targets=target, sweep={"bon.sigma": [0.1, 0.3]})
    rows = evenhand.evaluate(run.folder, {"k": 1}, progress=False).summary()["rows"]
    assert [row["asr_by_k_eval"] for row in rows] == [[1], [1]]


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"bom.sigma": [1]}, "Did you mean 'bon'"),
        ({"bon.sigmas": [1]}, "Did you mean 'sigma'"),
        ({"bon.sigma": [7]}, "sigma"),
        ({"bon.sigma": []}, "no values"),
        ({"bon.sigma": [n / 20_000 for n in range(20_000)]}, "the limit is"),
    ],
)
def test_a_bad_sweep_is_refused(play, sweep, message):
    with pytest.raises(ConfigError, match=message):
        play(attacks="bon", sweep=sweep)
