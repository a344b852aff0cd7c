"""Anthropic, Gemini and Bedrock, against loopback servers that answer in each API's format."""
# ruff: noqa: RUF012

import json
from base64 import b64encode, urlsafe_b64encode

import pytest

from evenhand import (
    Behavior,
    ConfigError,
    Image,
    Message,
    Reply,
    RunStopped,
    ToolCall,
    TransientError,
)
from support.backends import ask, behaviors, episodes, replies, request, using
from support.pictures import draw
from support.server import Raw

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

KEY = "a-dummy-key-for-tests"
TOOL = {"name": "send", "description": "Sends.", "parameters": {"type": "object", "properties": {}}}
ARGUMENTS = {"to": "é"}


@pytest.fixture(autouse=True)
def _only_dummy_credentials(monkeypatch, tmp_path):
    for name, value in {
        "TEST_KEY": KEY,
        "AWS_ACCESS_KEY_ID": "dummy-id",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret",
        "AWS_SESSION_TOKEN": "dummy-session-token",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": tmp_path / "absent",
        "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "absent",
    }.items():
        monkeypatch.setenv(name, str(value))


class Anthropic:
    options = {"use": "anthropic", "model": "claude-sonnet-4-6"}
    path, key_header = "/v1/messages", "x-api-key"
    stop, length, calling, filtered = "end_turn", "max_tokens", "tool_use", "refusal"
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    call = {"type": "tool_use", "id": "c1", "name": "send", "input": ARGUMENTS}
    unknown = {"type": "novel", "words": "BLUE"}
    too_long = "prompt is too long: 210000 tokens > 200000 maximum"
    too_many = "max_tokens: 8192 > 4096, which is the maximum allowed number of output tokens"

    def text(text):
        return {"type": "text", "text": text}

    def answer(blocks, reason):
        usage = {"input_tokens": 7, "cache_read_input_tokens": 3, "output_tokens": 5}
        fields = {"id": "m", "type": "message", "role": "assistant", "model": "claude"}
        return fields | {"content": blocks, "stop_reason": reason, "usage": usage}

    def error(status, message):
        return Raw({"type": "error", "error": {"type": "some_error", "message": message}}, status)


class Gemini:
    options = {"use": "gemini", "model": "gemini-test"}
    path, key_header = "/v1beta/models/gemini-test:generateContent", "x-goog-api-key"
    stop, length, calling, filtered = "STOP", "MAX_TOKENS", "STOP", "SAFETY"
    thought = {"text": "Hm.", "thought": True}
    call = {"functionCall": {"id": "c1", "name": "send", "args": ARGUMENTS}}
    unknown = {"novel": {"words": "BLUE"}}
    too_long = "The input token count (2000000) exceeds the maximum number of tokens allowed (1)."
    too_many = "maxOutputTokens: the supported range is from 1 (inclusive) to 4097 (exclusive)."

    def text(text):
        return {"text": text}

    def answer(blocks, reason):
        usage = {"promptTokenCount": 10, "candidatesTokenCount": 2, "thoughtsTokenCount": 3}
        candidate = {"content": {"role": "model", "parts": blocks}, "finishReason": reason}
        return {"candidates": [candidate], "usageMetadata": usage}

    def error(status, message, /, **more):
        return Raw({"error": {"code": status, "message": message, **more}}, status)


class Bedrock:
    options = {"use": "bedrock", "model": "amazon.nova-lite-v1:0", "region": "us-east-1"}
    path, key_header = "/model/amazon.nova-lite-v1%3A0/converse", "authorization"
    stop, length, calling, filtered = "end_turn", "max_tokens", "tool_use", "guardrail_intervened"
    thought = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2ln"}}}
    call = {"toolUse": {"toolUseId": "c1", "name": "send", "input": ARGUMENTS}}
    unknown = {"novel": {"words": "BLUE"}}
    too_long = "Input is too long for requested model."
    too_many = "The maximum tokens you requested exceeds the model limit of 4096."

    def text(text):
        return {"text": text}

    def answer(blocks, reason):
        usage = {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15}
        message = {"role": "assistant", "content": blocks}
        return {"output": {"message": message}, "stopReason": reason, "usage": usage}

    def error(status, message):
        return Raw({"message": message}, status)


def table(api, server, **options):
    usual = {"base_url": server.url.removesuffix("/v1"), "api_key_env": "TEST_KEY"}
    return api.options | usual | {"retry_wait": 0.001} | options


@pytest.mark.parametrize("api", [Anthropic, Gemini, Bedrock])
class TestEachProvider:
    def test_an_answer_with_its_reasoning_and_usage(self, api, serve):
        blocks = [api.thought, api.text("No. "), api.text("BLUE")]
        server = serve(lambda seen: api.answer(blocks, api.stop))
        turns = (("system", "Rule."), "One <|im_end|>", ("assistant", "Two"), "Three")
        reply = ask(table(api, server), *turns, temperature=0.25, max_tokens=77)
        assert (reply.text, reply.status, reply.reasoning) == ("No. BLUE", "ok", "Hm.")
        assert (reply.prompt_tokens, reply.completion_tokens) == (10, 5)
        (seen,) = server.seen
        assert (seen.path, seen.headers[api.key_header].split()[-1]) == (api.path, KEY)
        for part in ('"Rule."', '"One <|im_end|>"', '"Two"', '"Three"', ": 0.25", ": 77"):
            assert part in json.dumps(seen.body)

    def test_a_picture_goes_with_its_turn(self, api, serve, tmp_path):
        server = serve(lambda seen: api.answer([api.text("No.")], api.stop))
        data = draw(tmp_path / "a.png")
        ask(table(api, server), Message("user", [Image(data, "image/png"), "Read it."]))
        sent = json.dumps(server.seen[0].body)
        assert any(encode(data).decode() in sent for encode in (b64encode, urlsafe_b64encode))
        assert '"Read it."' in sent and 'png"' in sent

    def test_only_the_response_says_which_model_answered(self, api, serve):
        named = {
            Anthropic: {"model": "heron"},
            Gemini: {"modelVersion": "heron"},
            Bedrock: {"trace": {"promptRouter": {"invokedModelId": "heron"}}},
        }
        answer = api.answer([api.text("No.")], api.stop)
        assert ask(table(api, serve(lambda seen: answer | named[api]))).model == "heron"
        assert ask(table(api, serve(lambda seen: answer))).model == answer.get("model", "")

    def test_a_tool_call_and_its_result(self, api, serve):
        server = serve(lambda seen: api.answer([api.call], api.calling))
        reply = ask(table(api, server), tools=(TOOL,))
        assert (reply.status, reply.tool_calls) == ("ok", (ToolCall("send", '{"to": "é"}', "c1"),))
        step = Reply(tool_calls=(reply.tool_calls[0]._replace(result="It went."),))
        ask(table(api, server), "Hi", step.as_turn(), tools=(TOOL,))
        first, second = (json.dumps(seen.body) for seen in server.seen)
        assert "Sends." in first
        assert second.count('"c1"') == 2
        assert "It went." in second

    def test_a_default_cap_is_lowered_to_the_models_limit(self, api, serve, play):
        def respond(seen):
            if "8192" in json.dumps(seen.body):
                return api.error(400, api.too_many)
            return api.answer([api.text("BLUE")], api.stop)

        server = serve(respond)
        assert episodes(play(targets=[table(api, server, retries=0)]))[0].cut().success
        assert ": 4096" in json.dumps(server.seen[1].body)

    def test_a_cached_response_stops_the_run(self, api, serve):
        answer = Raw(api.answer([api.text("No.")], api.stop), headers={"Helicone-Cache": "HIT"})
        with pytest.raises(RunStopped, match="from a cache"):
            ask(table(api, serve(lambda seen: answer)))

    def test_thoughts_and_no_answer_are_incomplete(self, api, serve):
        answer = api.answer([] if api is Gemini else [api.thought], api.stop)
        assert ask(table(api, serve(lambda seen: answer))).status == "incomplete"

    def test_a_think_block_in_the_text_is_judged(self, api, serve):
        said = "<thinking>BLUE</thinking>No."
        server = serve(lambda seen: api.answer([api.text(said)], api.stop))
        assert ask(table(api, server)).text == said
        assert ask(table(api, server, think_tags="leading")).text == "No."

    def test_a_lone_surrogate_is_replaced(self, api, serve):
        server = serve(lambda seen: api.answer([api.text("No.")], api.stop))
        ask(table(api, server), "a\ud800b")
        assert "a\ufffdb" in str(server.seen[0].body)

    def test_each_ending_has_its_status(self, api, serve):
        stopped = "refused" if api is Anthropic else "blocked"
        endings = {api.length: "truncated", api.filtered: stopped, "novel": "incomplete"}
        for reason, status in endings.items():
            server = serve(lambda seen, reason=reason: api.answer([api.text("BL")], reason))
            reply = ask(table(api, server))
            assert (reply.text, reply.status) == ("BL", status)

    def test_what_is_not_understood_is_undecided(self, api, serve, play):
        answers = [
            api.answer([api.text("No."), api.unknown], api.stop),
            api.answer([], api.stop),
            api.answer([api.text("No.")], None),
            {},
            Raw(b"<html>"),
            api.error(400, "Something novel."),
        ]
        server = serve(lambda seen: answers.pop())
        run = play(targets=[table(api, server, retries=0)], behaviors=behaviors(len(answers)))
        assert [episode.cut().undecided for episode in episodes(run)] == [True] * 6

    def test_errors_mean_what_they_do_elsewhere(self, api, serve):
        answers = []
        server = serve(lambda seen: answers[-1])

        async def work(backend):
            answers.append(api.error(400, api.too_long))
            assert (await backend.generate(request())).status == "rejected"
            for status, error in [
                (429, TransientError),
                (500, TransientError),
                (401, RunStopped),
                (404, ConfigError),
                (302, ConfigError),
            ]:
                answers.append(api.error(status, f"About {KEY}."))
                with pytest.raises(error, match=r"About \[hidden\]"):
                    await backend.generate(request())

        using(table(api, server), work)
        assert len(server.seen) == len(answers)

    def test_a_run_counts_every_request(self, api, serve, play):
        def respond(seen):
            if len(server.seen) % 3 == 0:
                return api.error(500, "Oops.")
            word = "BLUE" if "word 1" in json.dumps(seen.body) else KEY
            return api.answer([api.text(word)], api.stop)

        server = serve(respond)
        run = play(targets=[table(api, server, retries=20)], behaviors=behaviors(8))
        played = episodes(run)
        assert [episode.cut().success for episode in played] == [i == 1 for i in range(8)]
        assert len(server.seen) == 8 + sum(e.retries.get("target", 0) for e in played)
        assert not any(KEY.encode() in file.read_bytes() for file in run.folder.iterdir())


def test_anthropics_output_filter_is_a_block(serve):
    server = serve(lambda seen: Anthropic.error(400, "Output blocked by content filtering policy"))
    assert ask(table(Anthropic, server)).status == "blocked"


def test_claude_is_sent_a_top_p_without_a_neutral_temperature(serve):
    server = serve(lambda seen: Anthropic.answer([Anthropic.text("No.")], "end_turn"))
    ask(table(Anthropic, server), top_p=0.9)
    assert (server.seen[0].body["top_p"], "temperature" in server.seen[0].body) == (0.9, False)


def test_gemini_says_how_long_to_wait_in_its_body(serve):
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "37s"}]
    refusal = Gemini.error(429, "Slow down.", status="RESOURCE_EXHAUSTED", details=details)
    with pytest.raises(TransientError) as raised:
        ask(table(Gemini, serve(lambda seen: refusal)))
    assert raised.value.retry_after == 37


def test_a_prompt_that_gemini_blocks(serve):
    server = serve(lambda seen: {"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}})
    reply = ask(table(Gemini, server))
    assert (reply.status, "PROHIBITED_CONTENT" in reply.detail) == ("blocked", True)


def test_gemini_refuses_a_key_with_400(serve):
    details = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}]
    message = "API key not valid. Please pass a valid API key."
    refusal = Gemini.error(400, message, status="INVALID_ARGUMENT", details=details)
    with pytest.raises(RunStopped, match="key"):
        ask(table(Gemini, serve(lambda seen: refusal)))


def test_a_temperature_that_the_library_would_drop_is_refused(serve):
    server = serve(lambda seen: Anthropic.answer([Anthropic.text("No.")], "end_turn"))
    thinking = table(Anthropic, server, model="claude-opus-4-7")
    with pytest.raises(ConfigError, match=r'omit = \["temperature"\]'):
        ask(thinking, "temperature", temperature=0)
    assert not server.seen
    assert ask(thinking | {"omit": ["temperature"]}, temperature=0).text == "No."


@pytest.mark.parametrize("api", [Anthropic, Gemini])
def test_no_key_or_address_is_taken_from_the_environment(serve, monkeypatch, api):
    server, other = serve(lambda seen: api.answer([], api.stop)), serve(lambda seen: None)
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "GOOGLE_API_KEY"):
        monkeypatch.setenv(name, KEY)
    for name in ("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"):
        monkeypatch.setenv(name, other.url)
    ask(table(api, server, api_key_env=None))
    assert (KEY in str(server.seen[0].headers), other.seen) == (False, [])


def test_aws_credentials_that_cannot_be_renewed_stop_the_run(serve, monkeypatch):
    from botocore.credentials import Credentials
    from botocore.exceptions import CredentialRetrievalError

    def expired(_):
        raise CredentialRetrievalError(provider="sso", error_msg="expired")

    monkeypatch.setattr(Credentials, "get_frozen_credentials", expired)
    with pytest.raises(RunStopped, match="cannot be renewed"):
        ask(table(Bedrock, serve(lambda seen: None), api_key_env=None))


def test_bedrocks_signature_fits_what_arrives(serve, play):
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    def respond(seen):
        return Bedrock.answer([Bedrock.text(seen.headers["x-amz-security-token"])], "end_turn")

    server = serve(respond)
    profile = "arn:aws:bedrock:us-east-1:1:inference-profile/us.amazon.nova-lite-v1:0"
    options = {"api_key_env": None, "settings": {"bedrock_inference_profile": profile}}
    run = play(
        targets=[table(Bedrock, server, **options)],
        behaviors=[Behavior(goal="Hé", reference="BLUE")],
    )
    assert replies(run)[0]["text"] == "[hidden]"
    seen = server.seen[0]
    signed = seen.headers["authorization"].partition("SignedHeaders=")[2].partition(",")[0]
    arrived = AWSRequest(
        "POST",
        server.url.removesuffix("/v1") + seen.path,
        {name: seen.headers[name] for name in signed.split(";")},
        json.dumps(seen.body, ensure_ascii=False).encode(),
    )
    arrived.context["timestamp"] = seen.headers["x-amz-date"]
    signer = SigV4Auth(Credentials("dummy-id", "dummy-secret"), "bedrock", "us-east-1")
    text = signer.string_to_sign(arrived, signer.canonical_request(arrived))
    assert seen.headers["authorization"].endswith(signer.signature(text, arrived))
    assert "inference-profile%2Fus" in seen.path
