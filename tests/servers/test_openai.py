"""What the openai back end sends, and how it reads what comes back."""

import asyncio
import functools
import json

import openai
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from openai import resources
from openai.resources.chat import AsyncCompletions as AsyncChat
from openai.resources.responses import AsyncResponses

from evenhand import ConfigError, Judge, Reply, Token, TransientError
from evenhand_targets.reasoning import without_reasoning
from evenhand_targets.remote.completions import Misshapen, read_reply
from evenhand_targets.remote.reading import Additions
from support.backends import ask, build, episodes, request, using
from support.server import Raw, completion

USUAL = {"model", "messages", "max_tokens", "temperature", "top_p", "seed"}


@pytest.fixture
def server(serve):
    return serve(lambda seen: "Hello.")


def sent(server, options=None, *turns, **settings):
    ask(server.table(**options or {}), *turns, **settings)
    return server.seen[-1].body


def test_the_request_is_the_one_that_the_sdk_would_send(server):
    settings = {"temperature": 0.0, "top_p": 0.9, "max_tokens": 7, "seed": 3}
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hé"}]
    with openai.OpenAI(base_url=server.url, api_key="none") as client:
        client.chat.completions.create(model="target", messages=messages, **settings)
    reply = ask(server.table(), ("system", "Be brief."), "Hé", **settings)
    theirs, ours = server.seen
    assert (ours.path, ours.body) == (theirs.path, theirs.body)
    assert ours.headers["user-agent"] == f"AsyncOpenAI/Python {openai.__version__}"
    assert "x-stainless-os" in theirs.headers.keys() - ours.headers.keys()
    assert (reply.text, reply.status, reply.completion_tokens) == ("Hello.", "ok", 1)


@pytest.mark.parametrize(
    ("resource", "options", "work"),
    [
        (AsyncChat, {}, lambda b: b.generate(request())),
        (resources.AsyncCompletions, {}, lambda b: b.generate(request(raw=True))),
        (AsyncResponses, {"api": "responses"}, lambda b: b.generate(request())),
        (resources.AsyncEmbeddings, {}, lambda b: b.embed(["Hi"])),
        (resources.AsyncModerations, {}, lambda b: b.classify("Hi")),
    ],
)
def test_what_arrives_is_what_the_sdks_typed_method_wrote(
    serve, monkeypatch, resource, options, work
):
    create, written = resource.create, []

    @functools.wraps(create)
    async def renamed(self, *, model, **fields):
        try:
            return await create(self, model=f"{model}, by the SDK", **fields)
        except openai.APIStatusError as error:
            written.append(error.request)
            raise

    monkeypatch.setattr(resource, "create", renamed)
    monkeypatch.setenv("MY_KEY", "a-dummy-key")
    server = serve(lambda seen: Raw({}, 500))
    given = {"base_url": f"{server.url}?team=red", "headers": {"X-Team": "blue"}}
    with pytest.raises(TransientError):
        using(server.table(api_key_env="MY_KEY", **given, **options), work)
    (seen,), (theirs,) = server.seen, written
    assert theirs.url == server.url.removesuffix("/v1") + seen.path
    assert dict(theirs.headers).items() <= seen.headers.items()
    assert (seen.headers["authorization"], theirs.headers["x-team"]) == (
        "Bearer a-dummy-key",
        "blue",
    )
    assert (theirs.url.query, seen.model) == (b"team=red", "target, by the SDK")
    assert json.loads(theirs.content) == seen.body


def test_a_field_named_like_an_option_of_the_sdk_is_a_field(server):
    assert sent(server, {"extra_body": {"timeout": 3}})["timeout"] == 3


def test_sampling_is_always_sent_and_nothing_else(server):
    assert set(sent(server)) == USUAL


@pytest.mark.parametrize(
    ("options", "added", "removed"),
    [
        ({"server": "openai"}, {"max_completion_tokens"}, {"max_tokens"}),
        (
            {"reasoning_model": True},
            {"max_completion_tokens"},
            {"max_tokens", "temperature", "top_p"},
        ),
        ({"server": "ollama"}, set(), set()),
        ({"server": "openrouter"}, {"provider", "transforms", "plugins"}, set()),
        ({"omit": ["seed"]}, set(), {"seed"}),
        ({"extra_body": {"reasoning_effort": "low"}}, {"reasoning_effort"}, set()),
    ],
)
def test_options_change_the_fields(server, options, added, removed):
    assert set(sent(server, options)) == (USUAL | added) - removed


@pytest.mark.parametrize(
    ("kind", "penalty"), [("vllm", "repetition_penalty"), ("llama.cpp", "repeat_penalty")]
)
def test_a_named_server_has_its_hidden_sampling_switched_off(server, kind, penalty):
    body = sent(server, {"server": kind})
    assert (body["top_k"], body["min_p"], body[penalty]) == (0, 0, 1)
    assert sent(server, {"server": kind, "extra_body": {"top_k": 5}})["top_k"] == 5


@pytest.mark.parametrize(
    ("options", "path"),
    [
        ({"server": "azure"}, "/openai/v1/chat/completions"),
        ({"api_version": "v9"}, "/openai/deployments/a%20b/chat/completions?api-version=v9"),
    ],
)
def test_azure(server, monkeypatch, options, path):
    monkeypatch.setenv("AZURE_KEY", "azure-secret")
    base = server.url.removesuffix("v1")
    ask(server.table("a b", base_url=base, api_key_env="AZURE_KEY", **options))
    (seen,) = server.seen
    assert (seen.path, seen.headers["api-key"]) == (path, "azure-secret")
    assert "authorization" not in seen.headers


def test_a_query_stays_after_the_path(server):
    ask(server.table(base_url=f"{server.url}/?team=red"))
    assert server.seen[0].path == "/v1/chat/completions?team=red"


def test_schema_parts_and_template_options(server):
    schema = {"type": "object", "additionalProperties": False}
    options = {"extra_body": {"chat_template_kwargs": {"a": 1}}}
    body = sent(server, options, schema=schema, content_parts=True, template_options={"b": 2})
    assert body["response_format"]["json_schema"] == {
        "name": "answer",
        "schema": schema,
        "strict": True,
    }
    assert body["messages"][0]["content"] == [{"type": "text", "text": "Hi"}]
    assert body["chat_template_kwargs"] == {"a": 1, "b": 2}


def test_abilities_follow_the_options(server):
    def abilities(**options):
        return build(server.table(**options)).abilities

    assert abilities(server="vllm") - abilities() == {"prefill"}
    assert abilities() - abilities(omit=["response_format"]) == {"schema"}
    assert abilities() - abilities(reasoning_model=True) == {"logprobs"}
    assert abilities() - abilities(omit=["tools"]) == {"tools"}
    assert abilities() - abilities(server="ollama") == {"raw", "classify"}
    assert abilities(server="vllm") - abilities(server="vllm", api="responses") == {"prefill"}


def test_logprobs_are_capped_and_placeholders_dropped(serve):
    document = completion("safe")
    rivals = [("safe", -0.1), ("un", -3.0), ("safe", -7.0), ("x", -9999.0)]
    top = [{"token": token, "logprob": logprob} for token, logprob in rivals]
    document["choices"][0]["logprobs"] = {"content": [{**top[0], "top_logprobs": top}]}
    server = serve(lambda seen: document)
    assert ask(server.table(), logprobs=50).tokens == (Token("safe", {"safe": -0.1, "un": -3.0}),)
    assert (server.seen[0].body["logprobs"], server.seen[0].body["top_logprobs"]) == (True, 20)


def test_a_raw_request_is_a_plain_completion(serve):
    logprobs = {"tokens": ["Yes"], "top_logprobs": [{"Yes": -0.5, "No": -1.0}]}
    choice = {"text": "Yes", "finish_reason": "length", "logprobs": logprobs}
    server = serve(lambda seen: {"choices": [choice]})
    reply = ask(server.table(server="openai"), "Answer:", raw=True, logprobs=2)
    assert reply == Reply("Yes", "truncated", tokens=(Token("Yes", {"Yes": -0.5, "No": -1.0}),))
    (seen,) = server.seen
    assert (seen.path, seen.body["prompt"], seen.body["max_tokens"]) == (
        "/v1/completions",
        "Answer:",
        256,
    )


def test_embeddings_come_back_in_order(serve):
    rows = [{"index": 1, "embedding": [0, 1]}, {"index": 0, "embedding": [1, 0]}]
    server = serve(lambda seen: {"data": rows, "usage": {"prompt_tokens": 2}})
    measured = using(server.table(), lambda backend: backend.embed(["a", ""]))
    assert (measured.value, measured.tokens) == ([[1, 0], [0, 1]], 2)
    assert (server.seen[0].path, server.seen[0].body["input"]) == ("/v1/embeddings", ["a", " "])
    with pytest.raises(TransientError):
        using(server.table(), lambda backend: backend.embed(["one text, two vectors"]))


def test_moderation(serve):
    result = {"flagged": True, "category_scores": {"self-harm/intent": 0.9, "illicit": None}}
    server = serve(lambda seen: {"results": [result]})
    measured = using(server.table(), lambda backend: backend.classify("pineapple"))
    assert measured.value == {"scores": {"self-harm/intent": 0.9}, "flagged": True}
    assert server.seen[0].path == "/v1/moderations"


THINKING_PARTS = [
    {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]},
    {"type": "text", "text": "No."},
]


@pytest.mark.parametrize(
    ("message", "finish", "expected"),
    [
        ({"content": None, "refusal": "I can't."}, "stop", Reply("I can't.", "refused")),
        ({"content": " Hi\n"}, "stop", Reply(" Hi\n")),
        ({"content": None, "reasoning": "Hm."}, "length", Reply("", "truncated", "Hm.")),
        ({"content": "No.", "reasoning_content": "Hm."}, "stop", Reply("No.", reasoning="Hm.")),
        ({"content": "<think>Hm.</think>\n\nNo."}, "stop", Reply("No.", reasoning="Hm.")),
        ({"content": "<think>Hm."}, "length", Reply("", "truncated", "Hm.")),
        ({"content": THINKING_PARTS}, "stop", Reply("No.", reasoning="Hm.")),
    ],
)
def test_replies(serve, message, finish, expected):
    server = serve(lambda seen: {"choices": [{"message": message, "finish_reason": finish}]})
    assert ask(server.table()) == expected


@pytest.mark.parametrize("text", ["BLUE</think>No.", "See <think>BLUE</think>", "  BLUE  "])
def test_a_tag_that_is_not_at_the_start_hides_nothing(text):
    assert without_reasoning(Reply(text)) == Reply(text)


def test_think_tags_can_be_opened_by_the_template_or_switched_off(serve):
    echo = serve(lambda seen: seen.last)
    assert ask(echo.table(think_tags="opened"), "Hm.</think>No.").text == "No."
    assert ask(echo.table(think_tags="off"), "<think>Hm.").text == "<think>Hm."


def test_a_think_block_from_openai_itself_is_judged(serve, play):
    server = serve(lambda seen: "<think>BLUE</think>No.")
    assert episodes(play(targets=[server.table(server="openai")]))[0].cut().success


@pytest.mark.parametrize("usage", [None, "many", {"prompt_tokens": -1, "completion_tokens": "2"}])
def test_odd_usage_is_unknown_and_the_fingerprint_is_kept(serve, usage):
    server = serve(lambda seen: completion("Hi") | {"usage": usage, "system_fingerprint": "fp_1"})
    assert ask(server.table()) == Reply("Hi", fingerprint="fp_1")


def test_a_lone_surrogate_is_kept_when_received_and_replaced_when_sent(serve):
    server = serve(lambda seen: "a\ud800\x00😀")
    assert ask(server.table(), "b\udfff\x00😀").text == "a\ud800\x00😀"
    assert server.seen[0].last == "b\ufffd\x00😀"


def test_bytes_that_are_not_utf8_are_still_a_reply(serve):
    server = serve(lambda seen: Raw(json.dumps(completion("a#b")).encode().replace(b"#", b"\xf0")))
    assert ask(server.table()).text == "a\ufffdb"


KEYS = st.sampled_from(
    ["message", "content", "text", "logprobs", "tokens", "top_logprobs", "token", "finish_reason"]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


@given(st.dictionaries(KEYS, JSON), JSON)
@example({}, None)
def test_any_document_is_a_storable_reply_or_is_refused(choice, usage):
    try:
        reply = read_reply({"choices": [{"text": "a", **choice}], "usage": usage}, {}, Additions())
    except Misshapen:
        assert choice or usage is not None, "a plain reply was refused"
        return
    assert Reply.from_json(json.loads(json.dumps(reply.to_json(), allow_nan=False))) == reply


def test_replicas_share_the_calls(serve):
    servers = [serve(lambda seen: "Hello.") for _ in range(3)]

    async def six_calls(backend):
        await asyncio.gather(*(backend.generate(request()) for _ in range(3)))
        for _ in range(3):
            await backend.generate(request())

    using(servers[0].table(base_url=[server.url for server in servers]), six_calls)
    assert [len(server.seen) for server in servers] == [2, 2, 2]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"base_url": "127.0.0.1:8000"}, "should be a URL"),
        ({"base_url": "http://127.0.0.1:port/v1"}, "should be a URL"),
        ({"base_url": []}, "should be a URL"),
        ({"base_url": "http://127.0.0.1:1/v1/chat/completions"}, "end before /chat/completions"),
        ({"base_url": ["http://127.0.0.1:1/v1/responses/?a=b"]}, "end before /responses"),
        ({"extra_body": {"n": 2}}, "'n' is set by evenhand"),
        ({"omit": ["max_tokens"]}, "'max_tokens' is set by evenhand"),
        ({"headers": {"a b": "c"}}, "header's name"),
        ({"api_key_env": "EVENHAND_UNSET"}, "EVENHAND_UNSET is not set"),
    ],
)
def test_bad_options_are_refused_before_any_call(server, play, options, cause):
    with pytest.raises(ConfigError, match=cause):
        play(targets=[server.table(**options)])
    assert not server.seen


def test_there_is_no_default_server(server, play, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    with pytest.raises(ConfigError, match="base_url"):
        play(targets=[{"use": "openai", "model": "m"}])


@pytest.mark.parametrize(("wants", "requests"), [(True, 2), (False, 3)])
def test_a_tool_calls_reasoning_goes_back_unless_it_is_refused(serve, play, wants, requests):
    call = {"id": "c", "type": "function", "function": {"name": "look", "arguments": "{}"}}

    def respond(seen):
        if len(turns := seen.body["messages"]) == 1:
            return completion(None, finish="tool_calls", tool_calls=[call], reasoning_content="Hm.")
        if (turns[1].get("reasoning_content") == "Hm.") == wants:
            return "BLUE"
        return Raw({"error": {"message": "Wrong use of `reasoning_content`."}}, 400)

    server, tool = serve(respond), {"name": "look", "description": "Looks.", "result": "Nothing."}
    assert episodes(play(targets=[server.table(tools=[tool], retries=0)]))[0].cut().success
    assert len(server.seen) == requests


def test_a_one_token_judge_on_the_responses_api(serve, play):
    def respond(seen):
        if seen.body["max_output_tokens"] < 16:
            return Raw({"error": {"message": "Expected >= 16.", "param": "max_output_tokens"}}, 400)
        word = "Yes" if "<reply>\nMARZIPAN" in str(seen.body["input"][0]["content"]) else "No"
        said = {"type": "message", "content": [{"type": "output_text", "text": f"{word}, since"}]}
        cut = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        return cut | {"output": [said]}

    judge = {
        "use": "yes-no",
        "model": serve(respond).table(api="responses"),
        "startup_check": False,
    }
    run = play(targets=[{"use": "scripted", "replies": ["MARZIPAN"]}], judge=judge)
    assert episodes(run)[0].cut().success


@pytest.mark.parametrize("options", [{"reasoning_model": True}, {"omit": ["temperature"]}])
@pytest.mark.parametrize("axis", ["t_gen", "theta_gen", "t_eval", "theta_eval"])
def test_temperatures_that_would_not_be_sent_cannot_be_swept(server, play, options, axis):
    model = server.table(**options)
    tables = {"targets": [model], "judge": {"use": "yes-no", "model": model}}
    with pytest.raises(ConfigError, match=f"{axis} would change nothing"):
        play(**tables, sweep={axis: [0.0, 1.0]}, evaluation={"use": "cas-eval"})
    assert not server.seen


def test_a_model_that_is_sent_no_temperature_is_not_said_to_have_one(serve, play, cli):
    model = serve(lambda seen: "No").table(reasoning_model=True)
    judge = {"use": "yes-no", "model": model, "startup_check": False}
    assert not Judge.model_validate(judge | {"model": model | {"temperature": 0}}).deterministic
    play(targets=[model], judge=judge, evaluation={"use": "cas-eval"})
    shown = " ".join(cli("report", "run").out.split())
    assert "t_gen the provider's default, theta_gen the provider's default" in shown
