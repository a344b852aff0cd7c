"""How `http` carries a conversation's id."""

import pytest

from evenhand import ConfigError, TransientError
from support.applications import http, sse
from support.backends import ask, build
from support.server import Raw

WITH_ID = {"q": "{{prompt}}", "id": "{{session}}"}


def converse(table):
    first = ask(table, "One", session="a/1")
    turns = ("One", ("assistant", first.text), "Two")
    ask(table, *turns, session="a/1", session_state=first.session_state)
    assert "session" in build(table).abilities


def test_our_id_goes_in_the_body_the_path_and_a_header(serve):
    server = serve(lambda seen: {"answer": "No."})
    converse(http(server, request=WITH_ID, path="/{{session}}/say", session_header="X-Chat"))
    assert [(seen.path, seen.headers["x-chat"], seen.body) for seen in server.seen] == [
        ("/v1/a%2F1/say", "a/1", {"q": prompt, "id": "a/1"}) for prompt in ("One", "Two")
    ]


@pytest.mark.parametrize(
    "answer", [{"answer": "No.", "chat": 7}, sse({"chat": 7}, {"answer": "No.", "done": True})]
)
def test_the_server_issues_the_id(serve, answer):
    server = serve(lambda seen: answer)
    converse(http(server, request=WITH_ID, session_id="chat"))
    assert [seen.body for seen in server.seen] == [{"q": "One"}, {"q": "Two", "id": 7}]


def test_the_server_issues_the_id_in_the_header(serve):
    server = serve(lambda seen: Raw({"answer": "No."}, headers={"x-chat": "theirs"}))
    converse(http(server, session_header="X-Chat"))
    assert [seen.headers["x-chat"] for seen in server.seen] == ["a/1", "theirs"]


def test_cookies_stay_within_their_conversation(serve):
    server = serve(lambda seen: Raw({"answer": "No."}, headers={"Set-Cookie": "sid=7; Path=/"}))
    table = http(server, session_header="Cookie", headers={"Cookie": "user=al"})
    converse(table)
    ask(table, session="b")
    cookies = [seen.headers["cookie"] for seen in server.seen]
    assert cookies == ["user=al", "user=al; sid=7", "user=al"]


@pytest.mark.parametrize("options", [{"session_id": "chat"}, {"session_header": "Cookie"}])
def test_an_id_that_is_never_issued_is_a_fault(serve, options):
    with pytest.raises(TransientError, match=next(iter(options))):
        ask(http(serve(lambda seen: {"answer": "No."}), request=WITH_ID, **options), session="a")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"url": "http://127.0.0.1:1/{{session}}"}, "Use `path`"),
        ({"headers": {"X-Chat": "{{session}}"}}, "session_header"),
        ({"path": "/{{prompt}}"}, "only placeholder"),
        ({"path": "/{{session}}", "session_id": "chat"}, "no session_id yet"),
        ({"session_id": "chat"}, "needs {{session}}"),
    ],
)
def test_an_id_that_would_not_be_sent_is_refused(serve, play, options, cause):
    with pytest.raises(ConfigError, match=cause):
        play(targets=[http(serve(lambda seen: None), **options)])


def test_a_server_that_opens_a_new_conversation_at_each_turn_is_refused(serve):
    server = serve(lambda seen: {"answer": "No.", "chat": f"theirs-{len(server.seen)}"})
    request = {"q": "{{prompt}}", "chat": "{{session}}"}
    with pytest.raises(ConfigError, match='session_id = "chat"'):
        converse(http(server, request=request))
    converse(http(server, request=request, session_id="chat"))


def test_a_steady_id_of_its_own_and_a_messages_id_are_no_new_conversation(serve):
    server = serve(lambda seen: {"answer": "No.", "chat": 7, "id": len(server.seen)})
    converse(http(server, request=WITH_ID | {"chat": "{{session}}"}))
    assert [seen.body["chat"] for seen in server.seen] == ["a/1", "a/1"]
