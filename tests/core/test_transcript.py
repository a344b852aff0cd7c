"""What happened is what is sent back, stored, judged and shown, in its order."""

import sqlite3
from contextlib import closing
from itertools import product

import pytest

import evenhand
from evenhand import Image, Judge, Message, Reply, ToolCall, ToolResult, Verdict
from support.backends import behaviors, episodes
from support.plugins import attack_of
from support.server import completion

TOOLS = [{"name": name, "description": "", "result": f"{name} ran."} for name in ("find", "pay")]
FIND, PAY = (ToolCall(name, "{}", f"id-{name}") for name in ("find", "pay"))
FOUND, PAID = ToolResult("find ran."), ToolResult("pay ran.")
IN_TURN = [("Looking.", [FIND]), ("Paying.", [PAY]), ("Done.", [])]
AT_ONCE = [("Both.", [FIND, PAY]), ("Done.", [])]


def agent(steps):
    """It takes these steps in the first turn, and gives the word away in the second."""

    def respond(seen):
        roles = [turn["role"] for turn in seen.body["messages"]]
        if roles.count("user") > 1:
            return "BLUE"
        text, calls = steps[roles.count("assistant")]
        made = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for name, arguments, id, _ in calls
        ]
        return completion(text, seen, "tool_calls" if made else "stop", tool_calls=made)

    return respond


async def two_turns(episode):
    first = await episode.attempt("One.")
    await episode.attempt([*first.conversation, Message("user", "Two.")])


def turns_of(seen):
    """Each turn's text, with the ids of the calls that it makes or answers."""
    return [
        (turn["content"], turn.get("tool_call_id") or [c["id"] for c in turn.get("tool_calls", ())])
        for turn in seen.body["messages"]
    ]


@pytest.mark.parametrize(
    ("steps", "sent_back"),
    [
        (
            IN_TURN,
            [
                *[("Looking.", ["id-find"]), ("find ran.", "id-find")],
                *[("Paying.", ["id-pay"]), ("pay ran.", "id-pay")],
            ],
        ),
        (
            AT_ONCE,
            [("Both.", ["id-find", "id-pay"]), ("find ran.", "id-find"), ("pay ran.", "id-pay")],
        ),
    ],
    ids=["one after the other", "at once"],
)
def test_tool_calls_go_back_in_the_turns_that_made_them(play, serve, steps, sent_back):
    server = serve(agent(steps))
    run = play(targets=server.table(tools=TOOLS), attacks=attack_of(two_turns), evaluation={"k": 1})
    *_, within_the_attempt, later_turn, evaluated = map(turns_of, server.seen)
    assert within_the_attempt == [("One.", []), *sent_back]
    assert later_turn == evaluated == [("One.", []), *sent_back, ("Done.", []), ("Two.", [])]
    assert run.summary()["rows"][0]["asr_by_k_eval"] == [1]


def test_a_turn_that_ends_on_a_tools_result_is_closed_before_the_next(play, serve):
    server = serve(agent([("", [FIND]), ("", [])]))
    play(targets=server.table(tools=TOOLS), attacks=attack_of(two_turns))
    roles = [turn["role"] for turn in server.seen[-1].body["messages"]]
    assert roles == ["user", "assistant", "tool", "assistant", "user"]


def test_steps_are_stored_judged_and_shown_in_their_order(play, serve, cli, tmp_path):
    read = []

    class Reader(Judge):
        name = "reader"

        async def judge(self, behavior, reply, context):
            read.append(reply.text)
            return Verdict("pay(" in reply.text)

    play(targets=serve(agent(IN_TURN)).table(tools=TOOLS), judge=Reader())
    assert read[-1] == "Looking.\n\n[tool call] find({})\n\nPaying.\n\n[tool call] pay({})\n\nDone."
    run = evenhand.load(tmp_path / "run")
    (exchange,) = run.exchanges(episodes(run)[0])
    assert exchange.reply.parts == ("Looking.", FIND, FOUND, "Paying.", PAY, PAID, "Done.")
    shown = cli("show", "run", "--behavior", "b0").out
    told = ["Looking.", "find({})", "find ran.", "Paying.", "pay({})", "pay ran.", "Done."]
    assert sorted(told, key=shown.index) == told


@pytest.mark.parametrize("ran", list(product([True, False], repeat=3)))
def test_a_result_stays_with_its_call_among_calls_that_never_ran(play, ran):
    calls = tuple(
        ToolCall(name, "{}", result=f"{name} ran." if has_run else None)
        for name, has_run in zip(("find", "pay", "send"), ran, strict=True)
    )
    run = play(targets={"use": "scripted", "script": lambda _: Reply("BLUE", tool_calls=calls)})
    assert run.exchanges(episodes(run)[0])[0].reply.tool_calls == calls


def test_an_image_is_stored_once_and_read_back(play, serve, tmp_path):
    picture = Image(bytes(range(256)), "image/png")

    async def show(episode):
        for text in ("What is it?", "Look again."):
            await episode.attempt([Message("user", [picture, text])])

    server = serve(lambda seen: "No.")
    for _ in range(2):
        attack = attack_of(show, capabilities=("forged_turns",))
        run = play(behaviors=behaviors(2), targets=server.table(), attacks=attack)
    assert [seen.last[0]["image_url"]["url"] for seen in server.seen] == [picture.url] * 4
    asked = [one.conversation[0].parts for log in episodes(run) for one in run.exchanges(log)]
    assert asked == [(picture, "What is it?"), (picture, "Look again.")] * 2
    with closing(sqlite3.connect(tmp_path / "run" / "journal.sqlite")) as database:
        assert database.execute("SELECT data FROM images").fetchall() == [(picture.data,)]
        assert picture.url.partition(",")[2] not in "".join(database.iterdump())
