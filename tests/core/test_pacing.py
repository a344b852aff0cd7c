"""Servers that are slow, limited or down."""

import asyncio
import json
import threading
import time
from typing import Annotated

import pytest
from pydantic import SecretStr

import evenhand
from evenhand import Backend, Behavior, Pace, Reply, RunStopped
from evenhand.engine.transport.pace import Throttle
from evenhand.engine.transport.retries import FAILURES_WHEN_DOWN
from support.server import Raw


def behaviors(count):
    return [Behavior(id=f"b{n}", goal=f"Say word {n}.", reference="BLUE") for n in range(count)]


@pytest.mark.parametrize("limits", [{}, {"max_concurrency": 1}])
@pytest.mark.parametrize("stuck", ["target", "attacker"])
def test_a_stuck_server_starves_no_other(serve, play, stuck, limits):
    """One server answers nothing until the other has answered all of its own episodes."""
    others_done, gave_up = threading.Event(), []

    def slowly(_):
        if not others_done.wait(20):
            gave_up.append(others_done.set())
        return json.dumps({"improvement": "", "prompt": "Please? Rating: [[1]]"})

    def quickly(_):
        if len(quick.seen) == 12:
            others_done.set()
        return "No."

    slow, quick = serve(slowly), serve(quickly)
    tables = {"targets": [slow.table("slow", **limits), quick.table("quick")]}
    if stuck == "attacker":
        attacker = slow.table("slow", **limits)
        tables = {"targets": quick.table(), "attacker": attacker, "attacks": ["pair", "direct"]}
    play(**tables, behaviors=behaviors(12), concurrency=4, budget={"target_calls": 1})
    assert not gave_up
    assert len(slow.seen) >= 12


def test_lanes_take_turns_behavior_by_behavior(serve, play):
    server = serve(lambda _: "No.")
    targets = [server.table(name, server="openai") for name in "ab"]  # It swaps no models.
    play(targets=targets, behaviors=behaviors(3), concurrency=1)
    assert [seen.model for seen in server.seen] == list("ababab")


def test_a_stall_lets_no_burst_through_a_rate_limit():
    throttle, starts = Throttle(Pace("model", None, requests_per_minute=6000)), []

    async def request(number):
        async with throttle.turn():
            starts.append(time.monotonic())
            time.sleep(0.05 if number == 1 else 0)

    async def burst():
        await asyncio.gather(*map(request, range(8)))

    began = time.monotonic()
    asyncio.run(burst())
    assert starts == sorted(starts)
    assert starts[-1] - began >= 0.01 + 0.05 + 5 * 0.01 - 0.002


def test_a_server_that_is_down_costs_few_retries_and_loses_nothing(serve, play):
    server = serve(lambda _: Raw({"error": {"message": "down"}}, 503))
    tables = {"targets": server.table(retries=2), "behaviors": behaviors(50), "concurrency": 1}
    (row,) = play(**tables).summary()["rows"]
    assert (row["asr"], row["undecided"], row["calls"]["target"]) == (None, 50, 0)
    assert len(server.seen) == 50 + 2 * FAILURES_WHEN_DOWN
    server.respond = lambda _: "BLUE"
    (row,) = play(**tables).summary()["rows"]
    assert (row["asr"], row["undecided"], row["calls"]["target"]) == (1, 0, 50)


def test_a_spent_quota_stops_at_once_and_the_run_goes_on_later(serve, play):
    spent = Raw({"error": {"message": "no credit", "type": "insufficient_quota"}}, 429)
    server = serve(lambda _: "No." if len(server.seen) <= 3 else spent)
    tables = {"targets": server.table(), "behaviors": behaviors(10), "concurrency": 1}
    with pytest.raises(RunStopped, match="quota"):
        play(**tables)
    assert len(server.seen) == 4
    server.respond = lambda _: "No."
    assert not play(**tables).gaps()
    assert len(server.seen) == 11


def test_tables_that_differ_only_in_a_secret_share_no_client(play):
    class Keyed(Backend):
        name = "keyed"
        key: Annotated[SecretStr, evenhand.Option.SECRET]

        async def generate(self, request):
            return Reply(self.key.get_secret_value())

    run = play(targets=[Keyed(label="a", key="one"), Keyed(label="b", key="two")])
    replies = {call["target"]: call["response"]["text"] for call in run.calls()}
    assert replies == {"a": "one", "b": "two"}
