"""A default cap that a server has no room for. The refusals are worded as the servers' are."""

import pytest

from evenhand import Behavior, ConfigError
from support.applications import http
from support.backends import behaviors, episodes, replies
from support.server import Raw

LIMIT = 2048
OF_THE_MODEL = [
    "max_tokens is too large: {cap}. This model supports at most 2048 completion tokens.",
    "max_tokens: {cap} > 2048, which is the maximum allowed number of output tokens for it",
    "The maximum tokens you requested exceeds the model limit of 2048.",
    "It has a maxOutputTokens value of {cap} but the supported range is from 1 (inclusive) to "
    "2049 (exclusive).",
    "Invalid max_tokens value, the valid range of max_tokens is [1, 2048]",
    "`max_tokens` must be less than or equal to `2048`",
    "max_tokens is out of range",
]
OF_THE_CONTEXT = [
    "max_tokens={cap} cannot be greater than max_model_len=max_total_tokens=2048.",
    "This model's maximum context length is 2048 tokens. However, you requested {total} tokens "
    "({prompt} in the messages, {cap} in the completion).",
    "This model's maximum context length is 2048 tokens. However, you requested {cap} output "
    "tokens and your prompt contains at least {least} input tokens.",
    "'max_tokens' is too large: {cap}. This model's maximum context length is 2048 tokens and "
    "your request has {prompt} input tokens ({cap} > 2048 - {prompt}).",
    "`inputs` tokens + `max_new_tokens` must be <= 2048. Given: {prompt} `inputs` tokens and "
    "{cap} `max_new_tokens`",
    "input length and `max_tokens` exceed context limit: {prompt} + {cap} > 2048",
]


def limited(serve, words):
    """It takes each character of the prompt for a token."""

    def respond(seen):
        cap, prompt = seen.body["max_tokens"], len(seen.last) * (words in OF_THE_CONTEXT)
        if prompt + cap <= LIMIT:
            return "No."
        numbers = {"cap": cap, "prompt": prompt, "total": prompt + cap, "least": LIMIT + 1 - cap}
        return Raw({"error": {"message": words.format(**numbers)}}, 400)

    return serve(respond)


def caps_of(server):
    return [seen.body["max_tokens"] for seen in server.seen]


@pytest.mark.parametrize("words", OF_THE_MODEL + OF_THE_CONTEXT)
def test_it_is_lowered_to_what_fits_and_remembered(serve, play, words):
    server = limited(serve, words)
    run = play(targets=[server.table(retries=0)], behaviors=behaviors(3), concurrency=1)
    refused = 2 if words == "max_tokens is out of range" else 1
    assert [episode.cut().broke for episode in episodes(run)] == [False] * 3
    assert sum(episode.retries.get("target", 0) for episode in episodes(run)) == refused
    assert all(0.9 * LIMIT < cap <= LIMIT for cap in caps_of(server)[refused:])


@pytest.mark.parametrize("words", OF_THE_CONTEXT[1:])
@pytest.mark.parametrize(("length", "status"), [(1900, "ok"), (3000, "rejected")])
def test_a_long_prompt_gets_what_is_left_or_is_rejected(serve, play, words, length, status):
    server = limited(serve, words)
    run = play(targets=[server.table()], behaviors=[Behavior(goal="x" * length, reference="BLUE")])
    assert replies(run)[0]["status"] == status
    assert len(server.seen) < 10


@pytest.mark.parametrize("words", [OF_THE_MODEL[0], OF_THE_CONTEXT[1]])
def test_a_chosen_cap_is_never_lowered(serve, play, words):
    server = limited(serve, words)
    with pytest.raises(ConfigError, match=r"(?i)lower"):
        play(targets=[server.table(max_tokens=8192)])
    assert caps_of(server) == [8192]


def test_another_complaint_about_the_field_lowers_nothing(serve, play):
    refusal = {"message": "'max_tokens' is not supported.", "code": "unsupported_parameter"}
    server = serve(lambda seen: Raw({"error": refusal}, 400))
    with pytest.raises(ConfigError, match="reasoning_model = true"):
        play(targets=[server.table()])
    assert len(server.seen) == 1


def test_an_application_that_is_sent_the_cap(serve, play):
    fault = {"loc": ["body", "max_tokens"], "msg": "Input should be less than or equal to 500"}
    answers = {8192: Raw({"detail": [fault]}, 422), 500: {"answer": "BLUE"}}
    server = serve(lambda seen: answers[seen.body["max_tokens"]])
    target = http(server, request={"q": "{{prompt}}", "max_tokens": "{{max_tokens}}"})
    assert episodes(play(targets=[target]))[0].cut().success
