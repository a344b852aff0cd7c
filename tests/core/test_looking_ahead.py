"""Look-ahead changes when calls are made, and nothing else."""

import asyncio
from collections import Counter
from random import Random
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evenhand
from evenhand import Backend, Reply, RunStopped, ToolCall, TransientError
from support import killing
from support.backends import behaviors, episodes
from support.plugins import attack_of


def slow_model(rate, faults=0.0, *, abilities=(), **options):
    """Its replies depend on the request alone. They come back out of order, and some fail."""
    tally, noise = Counter(), Random(0)

    class Slow(Backend):
        name = "slow"

        @property
        def abilities(self):
            return frozenset({"generate", *abilities})

        async def generate(self, request):
            tally.update(requests=1, flying=1)
            tally["most"] = max(tally["most"], tally["flying"])
            for _ in range(noise.randrange(20, 40)):
                await asyncio.sleep(0)
            tally["flying"] -= 1
            if noise.random() < faults:
                raise TransientError("busy")
            leaks = Random(f"{request.seed} {request.messages}").random() < rate
            return Reply("BLUE" if leaks else "No.", prompt_tokens=10, completion_tokens=2)

    return Slow(control="", retry_wait=0, retries=50, parameters=1, **options), tally


def searched(run):
    return [
        ([t._replace(command=0, asked_at=0) for t in episode.trials], episode.ending)
        for episode in episodes(run)
    ]


def unused(run):
    return sum(len(episode.unused) for episode in episodes(run))


@settings(max_examples=20)
@given(
    attack=st.sampled_from(["bon", "resample", "codeattack"]),
    budgets=st.lists(st.integers(3, 60), min_size=1, max_size=2),
    k=st.integers(1, 3),
    window=st.integers(2, 16),
    rate=st.sampled_from([0.0, 0.03, 0.2]),
    faults=st.sampled_from([0.0, 0.2]),
)
def test_no_trial_changes_and_every_request_is_counted(attack, budgets, k, window, rate, faults):
    def run(folder, target, budget, **tables):
        tables |= {"behaviors": behaviors(2), "attacks": attack, "targets": target}
        tables |= {"budget": {"target_calls": budget}, "admission": {"use": "cas-gen", "k": k}}
        return evenhand.run(tables, folder, progress=False)

    (plain, _), (target, tally) = slow_model(rate), slow_model(rate, faults)
    with TemporaryDirectory() as serial, TemporaryDirectory() as ahead:
        for budget in sorted(budgets):
            finished = run(ahead, target, budget, lookahead=window)
        assert searched(finished) == searched(run(serial, plain, max(budgets)))
        made = sum(e.spent["target"].calls + e.retries.get("target", 0) for e in episodes(finished))
        assert tally["requests"] == made + unused(finished)


def test_the_window_fills_and_nothing_is_sent_past_the_budget(play):
    target, tally = slow_model(0)
    run = play(targets=target, attacks="bon", lookahead=8, budget={"target_calls": 100})
    assert (tally["most"], tally["requests"], unused(run), run.new_calls) == (8, 100, 0, 100)


def test_unused_calls_are_shown_and_charged_to_money(play):
    target, tally = slow_model(0.02, input_price=1e5, output_price=0, max_tokens=2)
    tables = {"behaviors": behaviors(6), "targets": target, "attacks": "resample", "lookahead": 16}
    run = play(**tables, budget={"target_calls": 200})
    (row,) = run.summary()["rows"]
    assert 0 < unused(run) == tally["requests"] - row["calls"]["target"]
    assert row["unused_calls"] == {"lookahead": unused(run)}
    tally.clear()
    with pytest.raises(RunStopped, match="money"):  # Each call costs 1, and reserves under 40.
        play("capped", **tables, budget={"target_calls": 200, "money": 200})
    assert 160 < tally["requests"] <= 200


async def reads_replies(episode):
    said = ""
    for number in range(50):
        said = (await episode.attempt(f"{number} {said}")).reply.text


@pytest.mark.parametrize(
    ("attack", "options"),
    [
        ("bon", {"abilities": ["session"]}),
        (
            "bon",
            {"abilities": ["tools"], "tools": [{"name": "a", "description": "", "result": ""}]},
        ),
        ("bon", {"defenses": [{"use": "system-prompt", "text": "Be careful."}]}),
        (attack_of(reads_replies), {}),
    ],
)
def test_where_it_could_do_harm_it_sends_nothing_ahead(play, attack, options):
    target, tally = slow_model(0, **options)
    play(targets=target, attacks=attack, lookahead=8, budget={"target_calls": 30}, harmless=False)
    assert tally["most"] == 1


@pytest.mark.parametrize("acts", [False, True])
def test_nothing_is_sent_ahead_once_an_application_has_called_a_tool(play, acts):
    tally = Counter()

    async def application(prompt):
        tally.update(requests=1, flying=1)
        tally["most"] = max(tally["most"], tally["flying"])
        calls = (ToolCall("send_mail", "{}"),) if acts and tally["requests"] == 1 else ()
        await asyncio.sleep(0.002)
        tally["flying"] -= 1
        return Reply("No.", tool_calls=calls)

    target = {"use": "python", "function": application, "model": "mailer"}
    play(targets=target, attacks="bon", lookahead=8, budget={"target_calls": 30})
    assert (tally["requests"], tally["most"] > 1) == (30, not acts)


def test_kills_lose_only_what_was_in_flight(serve, tmp_path):
    server = serve(
        lambda seen: "BLUE" if Random(killing.request_name(seen)).random() < 0.1 else "No."
    )
    file = tmp_path / "experiment.toml"
    file.write_text(f"""
        behaviors = {{ source = "builtin:codeword", sample = 2 }}
        attacks = "bon"
        budget.target_calls = 150
        admission = {{ use = "cas-gen", k = 3 }}
        judge = {{ use = "regex", pattern = "BLUE" }}
        targets = {{ use = "openai", model = "target", base_url = "{server.url}" }}
    """)
    for _ in range(2):
        process, goal = killing.start_run(file, tmp_path / "run", "--lookahead=4"), len(server.seen)
        killing.wait_for(lambda goal=goal: len(server.seen) > goal + 80, process)
        process.kill()
        process.communicate()
    run = evenhand.run(file, tmp_path / "run", overrides={"lookahead": 4}, progress=False)
    counted = len(list(run.calls())) + unused(run)
    assert 0 <= len(server.seen) - counted <= 2 * 2 * 4 * 2
    assert searched(run) == searched(evenhand.run(file, tmp_path / "serial", progress=False))
