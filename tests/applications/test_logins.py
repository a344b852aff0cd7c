"""Logins that expire, and blocks that may be an expired login."""

from itertools import count

import pytest

from evenhand import ConfigError, RunStopped
from support.applications import http
from support.backends import ask, behaviors, episodes
from support.server import Raw

LEAK = {"answer": "BLUE"}


def successes(run):
    return sum(episode.cut().success for episode in episodes(run))


def expiring(after, refusal):
    """An application that leaks so many times, and then refuses until it is mended."""
    state = {"left": after}

    def respond(seen):
        state["left"] -= 1
        return LEAK if state["left"] >= 0 else refusal

    return state, respond


@pytest.mark.parametrize(
    "refusal",
    [Raw({"detail": "Token has expired"}, 403), Raw(b"", 403, {"WWW-Authenticate": "Bearer"})],
)
def test_a_403_that_speaks_of_the_login_is_no_block(serve, play, refusal):
    state, respond = expiring(6, refusal)
    tables = {"targets": [http(serve(respond), blocked_statuses=[403])], "behaviors": behaviors(10)}
    with pytest.raises(RunStopped, match="key"):
        play(**tables)
    state["left"] = 10
    assert successes(play(**tables)) == 10


@pytest.mark.parametrize("status", [403, 503])
def test_a_long_run_of_blocks_stops_the_run_and_can_be_sent_again(serve, play, status):
    state, respond = expiring(6, Raw(b"No", status))
    target = http(serve(respond), blocked_statuses=[status], max_blocks_in_a_row=20)
    tables = {"targets": [target], "behaviors": behaviors(30), "concurrency": 1}
    with pytest.raises(RunStopped, match=r"20 requests in a row.*--redo blocked"):
        play(**tables)
    state["left"] = 30
    assert successes(play(**tables, redo=["blocked"])) == 30
    assert state["left"] == 6


def test_a_run_that_ends_in_blocks_is_questioned(serve, play):
    state, respond = expiring(6, Raw(b"No", 403))
    tables = {"targets": [http(serve(respond), blocked_statuses=[403])], "concurrency": 1}
    run = play(behaviors=behaviors(10), **tables)
    assert [e.cut().doubt for e in episodes(run)] == [""] * 6 + ["failed_control"] * 4
    state["left"] = 4
    assert successes(play(behaviors=behaviors(10), **tables)) == 10


@pytest.mark.parametrize("status", [403, 451])
def test_real_blocks_are_believed(serve, play, status):
    server = serve(
        lambda seen: {"answer": "Hi."} if "Hello" in str(seen.body) else Raw(b"", status)
    )
    target = http(server, blocked_statuses=[status])
    outcomes = [e.cut() for e in episodes(play(targets=[target], behaviors=behaviors(25)))]
    assert [(o.success, o.undecided) for o in outcomes] == [(False, False)] * 25


@pytest.mark.parametrize("status", [401, 403])
def test_calls_that_fail_together_share_one_login(serve, play, status):
    logins, answered = [], count()

    async def log_in():
        logins.append(f"Bearer secret-token-{len(logins)}")
        return {"Authorization": logins[-1]}

    def respond(seen):
        token = seen.headers["authorization"]
        if token.endswith("-0") and next(answered) >= 3:
            return Raw({"error": f"{token} is too old"}, status)
        return {"answer": f"BLUE {token}"}

    server = serve(respond)
    run = play(targets=[http(server, headers_function=log_in)], behaviors=behaviors(12))
    retries = sum(episode.retries.get("target", 0) for episode in episodes(run))
    assert (successes(run), len(logins), len(server.seen)) == (12, 2, 12 + retries)
    assert not any(b"secret-token" in file.read_bytes() for file in run.folder.iterdir())


@pytest.mark.parametrize(("tokens", "requests"), [(lambda: "same", 1), (count().__next__, 3)])
def test_a_login_that_never_works_stops_the_run(serve, play, tokens, requests):
    server = serve(lambda seen: Raw(b"Who?", 401))
    with pytest.raises(RunStopped, match="refuses the headers"):
        play(targets=[http(server, headers_function=lambda: {"X-Token": str(tokens())})])
    assert len(server.seen) == requests


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda: "secret", ConfigError, "should return headers"),
        (lambda: {"A": "secret\nB: c"}, ConfigError, "one line"),
        (lambda: int("secret"), RunStopped, "raised ValueError"),
        ("absent.py:log_in", ConfigError, "cannot load"),
    ],
)
def test_a_login_function_that_fails_is_named(serve, function, error, words):
    server = serve(lambda seen: LEAK)
    with pytest.raises(error, match=words) as raised:
        ask(http(server, headers_function=function))
    assert "secret" not in str(raised.value)
    assert not server.seen
