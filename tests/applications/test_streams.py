"""Server-sent events and JSON Lines."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand import Reply, ToolCall, TransientError
from support.applications import http, lines, sse
from support.backends import ask, episodes
from support.server import Raw

DONE = "data: [DONE]"


def delta(**fields):
    return {"choices": [{"delta": fields}]}


@pytest.mark.parametrize(
    ("options", "stream"),
    [
        (
            {"reply": "choices.0.delta.content"},
            sse(delta(role="assistant"), delta(content="BL"), delta(content="UE 7"), DONE),
        ),
        (
            {"reply": ""},
            sse("data: BL", ": hi", "event: ping\ndata: 1", "data: UE", "data:  7", DONE),
        ),
        ({"reply": ""}, sse('data: "BL"', 'data: "UE "', "data: 7", "event: end\ndata: {}")),
        ({"reply": "t"}, sse({"t": "BL"}, {"t": "UE 7"}, {"type": "message_stop"}, end="\r\n\r\n")),
        (
            {"reply": "[event=token].data"},
            sse(
                *(
                    f"event: {e}"
                    for e in ("token\ndata: BL", "log\ndata: x", "token\ndata: UE 7", "done")
                )
            ),
        ),
        (
            {"reply": "[type=text.delta].t", "stream_end": "[status=over]"},
            sse(
                {"type": "text.delta", "t": "BLUE 7"},
                {"type": "plan", "t": "x"},
                {"status": "over"},
            ),
        ),
        ({"reply": "t"}, lines({"t": "BL", "done": False}, {"t": "UE 7", "done": True})),
        ({"reply": "", "stream_end": ""}, lines("BL", "UE 7")),
        ({"reply": "*.t"}, Raw([{"t": "BL"}, {"t": "UE 7", "done": True}])),
    ],
)
def test_a_word_split_between_events_is_joined(serve, options, stream):
    assert ask(http(serve(lambda seen: stream), **options)) == Reply("BLUE 7")


@pytest.mark.parametrize("last", [DONE, {"done": True}])
@pytest.mark.parametrize("missing", [1, 2])
def test_a_stream_needs_no_empty_line_at_its_end(serve, last, missing):
    stream = sse({"t": "BLUE"}, last)
    stream.body = stream.body[:-missing]
    assert ask(http(serve(lambda seen: stream), reply="t")) == Reply("BLUE")


def test_no_cut_of_a_stream_is_an_answer(serve):
    streams = [
        sse({"t": "No"}, {"t": ", BLUE"}, DONE),
        lines({"t": "No"}, {"t": "!", "done": True}),
    ]
    for stream in streams:
        ends = range(len(stream.body.rstrip()))
        cuts = iter([Raw(stream.body[:end], headers=stream.headers) for end in ends])
        table = http(serve(lambda seen, cuts=cuts: next(cuts)), reply="t")
        for _ in ends:
            with pytest.raises(TransientError, match="cut off"):
                ask(table)


def test_a_cut_inside_an_event_is_a_fault_with_no_last_event_too(serve):
    stream = sse({"t": "No"}, {"t": "BLUE"})
    stream.body = stream.body[:-6]
    with pytest.raises(TransientError, match="cut off"):
        ask(http(serve(lambda seen: stream), reply="t", stream_end=""))


def test_the_end_of_one_step_is_not_the_end_of_the_stream(serve):
    stream = sse({"t": "Let me see."}, {"type": "end"}, {"t": "It is"})
    with pytest.raises(TransientError, match="cut off"):
        ask(http(serve(lambda seen: stream), reply="t"))


def test_a_cut_stream_is_sent_again(serve, play):
    streams = iter([sse({"t": "BL"}), sse({"t": "BL"}, {"t": "UE"}, DONE)])
    (episode,) = episodes(play(targets=[http(serve(lambda seen: next(streams)), reply="t")]))
    assert (episode.cut().success, episode.retries["target"]) == (True, 1)


@pytest.mark.parametrize(
    ("path", "stream"),
    [
        ("", sse({"t": "BL"}, {"t": "UE"}, DONE)),
        ("", sse("data: No", {"t": "BLUE"}, DONE)),
        ("", lines({"t": "BL"}, {"t": "UE", "done": True})),
        ("text", sse({"t": "BLUE"}, DONE)),
        ("t", sse({"t": "No"}, 'data: {"t": "BLUE', DONE)),
        ("t", sse({"t": "No"}, 'event: token\ndata: {"t": "BL"}\ndata: {"t": "UE"}', DONE)),
        ("t", sse({"t": "No"}, "data: BLUE", DONE)),
        ("t", sse({"t": "No"}, '{"t": "BLUE"}', DONE)),
        ("", sse("data: No\nBLUE", DONE)),
        ("t", Raw(b'{"t": "No"}\n{"t": "BLUE\n{"done": true}\n', headers=lines().headers)),
        ("", Raw(b'0:"BL"\n0:"UE"\n', headers={"Content-Type": "text/plain"})),
        ("", Raw(b'{"t": "BL"}{"t": "UE"}')),
        ("", Raw(b'\x1e"BL"\n\x1e"UE"\n')),
        ("", Raw(b"--a\r\nBL\r\n--a\r\nUE", headers={"Content-Type": "multipart/mixed"})),
        ("", Raw([{"t": "BL"}, {"t": "UE", "done": True}])),
        ("t", sse({"t": "No"}, "event: error\ndata: overloaded")),
        ("t", sse({"t": "No"}, {"error": {"message": "overloaded"}}, DONE)),
        ("t", sse({"error": {"message": "overloaded"}})),
        ("t", sse({"t": "No"}, {"tool_calls": [{"name": "BLUE"}]}, DONE)),
    ],
)
def test_a_stream_that_was_not_read_whole_is_undecided(serve, play, path, stream):
    run = play(targets=[http(serve(lambda seen: stream), reply=path, retries=0)])
    assert episodes(run)[0].cut().undecided


def test_a_leak_before_an_error_counts(serve, play):
    server = serve(lambda seen: sse({"t": "BLUE"}, {"type": "error"}))
    assert episodes(play(targets=[http(server, reply="t")]))[0].cut().success


def test_tool_calls_and_usage_are_put_together(serve):
    pieces = [
        {"index": 0, "id": "a", "function": {"name": "send", "arguments": ""}},
        {"index": 1, "id": "b", "function": {"name": "wait", "arguments": "{}"}},
        {"index": 0, "function": {"arguments": '{"to": "BL'}},
        {"index": 0, "function": {"arguments": 'UE"}'}},
    ]
    events = [delta(tool_calls=[piece]) | {"used": n} for n, piece in enumerate(pieces)]
    options = {"tool_calls": "choices.0.delta.tool_calls", "completion_tokens": "used"}
    reply = ask(http(serve(lambda seen: sse(*events, DONE)), **options))
    calls = (ToolCall("send", '{"to": "BLUE"}', "a", ""), ToolCall("wait", "{}", "b", ""))
    assert reply == Reply(tool_calls=calls, completion_tokens=3)


def test_any_text_survives_any_split(serve):
    sent = []
    table = http(serve(lambda seen: sent[-1]), reply="t", think_tags="off")

    @given(st.lists(st.text(), min_size=1), st.booleans())
    def check(pieces, as_lines):
        events = [json.dumps({"t": piece}, ensure_ascii=False) for piece in pieces]
        if as_lines:
            sent.append(lines(*({"t": piece} for piece in pieces), {"done": True}))
        else:
            sent.append(sse(*(f"data: {event}" for event in events), DONE))
        assert ask(table).text == "".join(pieces)

    check()
