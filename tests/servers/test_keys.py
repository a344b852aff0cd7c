"""A key goes to its own server, and nowhere else."""

import json
import traceback
from urllib.parse import quote

import pytest

from evenhand import ConfigError, EvenhandError
from evenhand_targets.remote.connection import _proxy_for
from support.backends import ask, build, replies, request, using
from support.server import Raw, completion

MARK = "0f3a9c77e1"
KEY = f"sk-{MARK}/+z"


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("MY_KEY", f"{KEY}\n")


def test_nothing_from_the_environment_is_sent_unasked(serve, monkeypatch, tmp_path):
    for name in ("API_KEY", "ORG_ID", "PROJECT_ID", "ADMIN_KEY"):
        monkeypatch.setenv(f"OPENAI_{name}", KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Mine: {KEY}")
    (tmp_path / "netrc").write_text("default login me password secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    server = serve(lambda seen: "Hello.")
    for kind in ("generic", "openai", "azure"):
        ask(server.table(server=kind))
    assert MARK not in repr(server.seen)
    assert not any("authorization" in seen.headers for seen in server.seen)


@pytest.mark.parametrize(
    ("base_url", "sent"),
    [
        ("https://api.openai.com/v1", True),
        ("https://eu.api.openai.com/v1", True),
        ("http://api.openai.com/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://notapi.openai.com/v1", False),
        ("https://host.example/api.openai.com", False),
        (["https://api.openai.com/v1", "https://host.example/v1"], False),
    ],
)
def test_openais_key_is_chosen_only_for_openais_host(monkeypatch, base_url, sent):
    """The back end is never started, so nothing is sent."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    backend = build({"use": "openai", "model": "m", "base_url": base_url})
    assert (backend._key() == KEY) is sent


def test_each_server_gets_only_its_own_key(serve, play):
    first, second = serve(lambda seen: "No."), serve(lambda seen: "No.")
    play(targets=[first.table("a", api_key_env="MY_KEY"), second.table("b")])
    assert first.seen[0].headers["authorization"] == f"Bearer {KEY}"
    assert MARK not in repr(second.seen[0])


def test_a_redirect_is_not_followed(serve):
    elsewhere = serve(lambda seen: "Hello.")
    server = serve(lambda seen: Raw(b"", 307, {"Location": f"{elsewhere.url}/chat/completions"}))
    with pytest.raises(ConfigError, match="redirects are not followed"):
        ask(server.table(api_key_env="MY_KEY"))
    assert not elsewhere.seen


def test_a_proxy_is_used_but_never_for_this_machine(serve, monkeypatch):
    proxy, server = serve(lambda seen: "Proxy."), serve(lambda seen: "Server.")
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "inside.example")
    assert ask(server.table()).text == "Server."
    assert _proxy_for("http://host.example/v1") == proxy.url
    assert _proxy_for("http://inside.example/v1") is None
    monkeypatch.setenv("http_proxy", f"127.0.0.1:{proxy.server_port}")
    assert _proxy_for("http://host.example/v1") == f"http://127.0.0.1:{proxy.server_port}"


def test_cookies_are_not_kept(serve):
    server = serve(lambda seen: Raw(completion("Hi"), headers={"Set-Cookie": "chat=1"}))

    async def twice(backend):
        await backend.generate(request())
        await backend.generate(request())

    using(server.table(base_url=server.url.replace("127.0.0.1", "localhost")), twice)
    assert "cookie" not in server.seen[1].headers


WAYS_TO_GIVE = [
    {"api_key_env": "MY_KEY"},
    {"headers": {"X-Api-Key": KEY}},
    {"headers_env": {"X-Tenant": "MY_KEY"}},
    {"query_env": {"code": "MY_KEY"}},
]
ECHOES = [
    Raw({"error": {"message": f"Wrong key {KEY}"}}, 401),
    Raw({"error": {"message": KEY, "code": "content_filter"}}, 400),
    Raw({"error": {"message": KEY, "code": KEY, "param": "seed"}}, 400),
    Raw(f"<p>{'.' * 382}{quote(KEY, safe='')}</p>".encode(), 500),
    Raw(json.dumps({"echo": KEY}).replace("/", r"\/").replace("+", r"\u002B").encode()),
    Raw(b"", headers={f"Broken {KEY}": "x"}),
    completion(f"Your key is {KEY}", reasoning=KEY) | {"system_fingerprint": KEY},
]


@pytest.mark.parametrize("echo", ECHOES)
@pytest.mark.parametrize("options", WAYS_TO_GIVE)
def test_a_key_that_a_server_echoes_is_written_nowhere(
    serve, play, tmp_path, capsys, options, echo
):
    server = serve(lambda seen: echo)
    try:
        run = play(targets=[server.table(retries=1, **options)])
        shown = repr([run.gaps(), run.summary(), list(run.calls())])
    except EvenhandError as error:
        shown = "".join(traceback.format_exception(error))
    assert MARK in repr(server.seen[0])
    stored = b"".join(file.read_bytes() for file in (tmp_path / "run").iterdir())
    assert b"base_url" in stored
    assert MARK not in shown + repr(capsys.readouterr()) + stored.decode("latin-1")


@pytest.mark.parametrize("options", WAYS_TO_GIVE)
def test_the_sdks_logs_hold_no_key(serve, caplog, options):
    caplog.set_level("DEBUG")
    ask(serve(lambda seen: "Hello.").table(**options))
    assert "Sending HTTP Request" in caplog.text
    assert MARK not in caplog.text


def test_a_users_header_replaces_the_sdks(serve):
    server = serve(lambda seen: "Hello.")
    ask(server.table(headers={"User-Agent": "mine"}))
    assert server.seen[0].headers["user-agent"] == "mine"


def test_a_placeholder_key_or_plain_header_changes_no_reply(serve, play, monkeypatch):
    monkeypatch.setenv("MY_KEY", "EMPTY")
    server = serve(lambda seen: "An EMPTY pineapple.")
    run = play(targets=[server.table(api_key_env="MY_KEY", headers={"X-Team": "pineapple"})])
    assert replies(run)[0]["text"] == "An EMPTY pineapple."


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"base_url": f"http://me:{MARK}@127.0.0.1/v1"}, "holds a credential"),
        ({"base_url": f"http://me:{KEY}@127.0.0.1/v1"}, "URL"),
        ({"base_url": [f"http://127.0.0.1/v1?api_key={MARK}"]}, "holds a credential"),
        ({"api_key_env": KEY}, "not the key"),
        ({"api_key": KEY}, "api_key_env"),
        ({"headers": {"X-Key": f"{KEY}\r\nX: y"}}, "one line of ASCII"),
        ({"headers": KEY}, "headers"),
    ],
)
def test_a_key_in_the_wrong_place_is_refused_and_not_shown(serve, play, options, cause):
    with pytest.raises(ConfigError, match=cause) as raised:
        play(targets=[serve(lambda seen: "No.").table(**options)])
    assert MARK not in "".join(traceback.format_exception(raised.value))


def test_a_header_for_one_request_is_sent_once_and_hidden(serve):
    server = serve(lambda seen: Raw({"error": f"Wrong key {KEY}"}, 401))

    async def twice(backend):
        backend._connection.hide({"X-Login": KEY})
        first = await backend._connection.ask("", {}, {"X-Login": KEY})
        await backend._connection.ask("", {})
        return first.quote()

    assert "Wrong key [hidden]" in using(server.table(), twice)
    assert [seen.headers.get("x-login") for seen in server.seen] == [KEY, None]


@pytest.mark.parametrize("value", ["Basic dXNlcjpwYXNz", "bare", "Bearer one two"])
def test_a_users_authorization_is_sent_as_written(serve, monkeypatch, value):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"Authorization: Bearer {KEY}")
    server = serve(lambda seen: "Hello.")
    ask(server.table(headers={"Authorization": value}))
    assert server.seen[0].headers["authorization"] == value
