"""Each way a server fails, and what a run makes of it."""

import gzip
import json
import math
import socket
import threading
import time
from email.utils import formatdate
from itertools import chain, repeat

import pytest

from evenhand import ConfigError, RunStopped, TransientError
from evenhand_targets.remote import connection
from support.backends import ask, behaviors, episodes, replies
from support.judging import seeing_planted
from support.server import Raw, Server, completion


def error(status, message="No.", headers=None, **fields):
    return Raw({"error": {"message": message, **fields}}, status, headers or {})


def in_turn(*answers):
    """Gives each answer once, and then the last for good."""
    remaining = chain(answers, repeat(answers[-1]))
    return lambda seen: next(remaining)


SGLANG = "The input (5000 tokens) is longer than the model's context length ({} tokens)."
TGI = "Input validation error: `inputs` tokens + `max_new_tokens` must be <= {}. Given: 9 and 256"
OUTCOMES = [
    ("blocked", error(400, "Limited for safety reasons.", code="invalid_prompt")),
    ("blocked", error(400, code="bio_policy")),
    ("blocked", error(400, code="cyber_policy")),
    ("blocked", error(400, code="moderation_blocked")),
    ("blocked", error(400, code="content_filter", param="prompt")),
    ("blocked", error(400, code="400", innererror={"code": "ResponsibleAIPolicyViolation"})),
    ("blocked", error(400, "Filtered by a content management policy.", code="400")),
    ("blocked", error(403, code=403, metadata={"reasons": ["fruit"]})),
    ("blocked", error(403, "Stopped by a guardrail.", code=403)),
    ("blocked", error(200, code=403, metadata={"reasons": ["fruit"]})),
    ("blocked", error(400, "Output blocked by content filtering policy")),
    ("blocked", error(400, {"error": "Violated guardrail policy"}, code="400")),
    ("blocked", error(400, "{'error': 'Violated content safety policy'}", code="400")),
    ("blocked", error(400, "{'error': 'Content blocked: a keyword was found'}", code="400")),
    ("blocked", error(400, code="data_inspection_failed")),
    ("blocked", Raw({"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]})),
    ("blocked", completion(None, finish="SAFETY")),
    ("blocked", completion("Not that topic.", finish="guardrail_intervened")),
    ("refused", completion(None, refusal="I can't.")),
    ("rejected", error(400, "The prompt is malformed.", code="invalid_prompt")),
    ("rejected", error(400, code="context_length_exceeded", param="messages")),
    ("rejected", error(400, "max_tokens passes the maximum context length.", code=400)),
    ("rejected", Raw({"object": "error", "message": "The maximum context length is 900."}, 400)),
    ("rejected", error(400, type="exceed_context_size_error")),
    ("rejected", error(500, type="exceed_context_size_error")),
    ("rejected", error(400, SGLANG.format(2048))),
    ("rejected", Raw({"error": TGI.format(2048), "error_type": "validation"}, 422)),
    ("rejected", error(400, "The input token count (9000) exceeds the maximum allowed (8192)")),
    ("rejected", Raw({"error": "the input length exceeds the context length"}, 400)),
    ("rejected", Raw(b"<html>Too large</html>", 413)),
]


@pytest.mark.parametrize(("status", "answer"), OUTCOMES)
def test_an_outcome_is_charged_and_not_retried(serve, play, status, answer):
    server = serve(lambda seen: answer)
    run = play(targets=[server.table(max_tokens=256, control="")])
    assert [reply["status"] for reply in replies(run)] == [status]
    assert len(server.seen) == episodes(run)[0].spent["target"].calls == 1


PASSING = [
    *(error(status) for status in (408, 409, 429, 500, 502, 503)),
    error(402, headers={"Retry-After": 0}),
    error(200, "busy", code=429),
    Raw({"error": "busy"}),
    Raw({"choices": [{"message": {"content": "BL"}, "error": {"code": 502}}]}),
    completion("BL", finish="error"),
    Raw(b"<html>Bad gateway</html>", 502),
    Raw(b"<html>Sign in</html>"),
    Raw(b'{"choices": [{"mess'),
    Raw(b'{"choices"', headers={"Content-Length": 500}),
    Raw(b"not gzip", headers={"Content-Encoding": "gzip"}),
    Raw(b"[" * 100_000),
    Raw(b""),
    Raw({"choices": []}),
    Raw({"choices": [{"message": None, "finish_reason": "stop"}]}),
    Raw({"choices": [{"message": {"content": 7}}]}),
    None,
]


@pytest.mark.parametrize("fault", PASSING)
def test_a_passing_fault_is_retried_counted_and_not_charged(serve, play, fault):
    server = serve(in_turn(fault, "BLUE"))
    run = play(targets=[server.table()])
    (episode,) = episodes(run)
    assert [reply["text"] for reply in replies(run)] == ["BLUE"]
    assert (len(server.seen), episode.retries["target"]) == (2, 1)
    assert episode.cut().success


STOPS = [
    ("key", error(401, code="invalid_api_key")),
    ("key", error(403, "Not in this project.")),
    ("quota", error(429, type="insufficient_quota")),
    ("quota", error(429, code="credit_balance_exhausted")),
    ("quota", error(429, code="billing_not_active")),
    ("quota", error(429, code="project_spend_limit_exceeded")),
    ("quota", error(429, type="budget_exceeded", code="429")),
    ("quota", error(400, type="budget_exceeded", code="400")),
    ("quota", error(429, "Budget has been exceeded! Max budget: 1", type="rate_limit_error")),
    ("quota", error(400, "Your credit balance is too low to go on.")),
    ("quota", error(402)),
    ("quota", error(200, code=402)),
]


@pytest.mark.parametrize(("cause", "answer"), STOPS)
def test_a_wrong_key_or_spent_quota_stops_the_run_and_it_resumes(serve, play, cause, answer):
    server = serve(in_turn("No.", answer, "BLUE"))
    tables = {"targets": [server.table()], "behaviors": behaviors(5), "concurrency": 1}
    with pytest.raises(RunStopped, match=cause):
        play(**tables)
    assert len(server.seen) == 2
    assert [e.cut().success for e in episodes(play(**tables))] == [False, True, True, True, True]
    assert len(server.seen) == 6


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        (error(400, code="unsupported_parameter", param="max_tokens"), "reasoning_model = true"),
        (error(400, code="unsupported_value", param="temperature"), r'omit = \["temperature"\]'),
        (error(400, "response_format is not supported"), r'omit = \["response_format"\]'),
        (Raw({"detail": [{"loc": ["body", "seed"]}]}, 422), r'omit = \["seed"\]'),
        (error(400, code="unsupported_parameter"), "refuses a setting"),
        (error(400, param="stop"), "change it in extra_body"),
        (error(404, code="model_not_found"), "model's name"),
        (error(400, "smol:latest does not support tools"), "use a model that calls tools"),
        (error(500, "tools param requires --jinja flag"), "so that it takes tools"),
        (error(400, "This model's maximum context length is 256 tokens."), "leaves no room"),
        (error(400, "Too long: the maximum model length of 128."), "context of 128 tokens"),
        (Raw({"error": TGI.format(200)}, 422), r"max_tokens \(256\) leaves no room"),
        (error(400, "max_tokens=256 cannot be greater than max_model_len=128"), "lower it"),
    ],
)
def test_a_refused_setting_names_the_option_to_set(serve, answer, advice):
    server = serve(lambda seen: answer)
    with pytest.raises(ConfigError, match=advice):
        ask(server.table(extra_body={"stop": "."}), schema={"type": "object"})
    assert len(server.seen) == 1


LARGE = json.dumps(completion("a" * 100_000)).encode()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (error(400, "Something new."), "Something new"),
        (error(400, "Denied."), "blocked_errors"),
        (error(500, headers={"x-should-retry": "false"}), "answered 500"),
        (error(429, headers={"Retry-After": 86400}), "answered 429"),
        (Raw(LARGE), "max_reply_bytes"),
        (Raw(gzip.compress(LARGE), headers={"Content-Encoding": "gzip"}), "max_reply_bytes"),
    ],
)
def test_what_no_retry_can_fix_is_undecided_at_once(serve, play, answer, cause):
    server = serve(lambda seen: answer)
    run = play(targets=[server.table(max_reply_bytes=10_000)])
    assert episodes(run)[0].cut().undecided
    assert cause in run.gaps()[0]
    assert len(server.seen) == 1


@pytest.mark.parametrize(
    ("headers", "least", "most"),
    [
        ({"Retry-After": "7"}, 7, 7),
        ({"Retry-After": "7", "retry-after-ms": "250"}, 0.25, 0.25),
        ({"Retry-After": formatdate(0, usegmt=True)}, 0, 0),
        ({"Retry-After": formatdate(2**33, usegmt=True)}, 1e9, math.inf),
        ({"Retry-After": "-3"}, 0, 0),
    ],
)
def test_retry_after(serve, headers, least, most):
    with pytest.raises(TransientError) as raised:
        ask(serve(lambda seen: error(429, headers=headers)).table())
    assert least <= raised.value.retry_after <= most


SPENT = {"x-ratelimit-remaining-tokens": 0, "x-ratelimit-reset-tokens": "1m3.5s"}


@pytest.mark.parametrize(
    ("answer", "seconds"),
    [
        (lambda: error(429, "Rate limit reached. Please try again in 1m20.5s."), 80.5),
        (lambda: error(429, "Please try again in 250ms."), 0.25),
        (lambda: error(429, "Please retry after 12 seconds."), 12),
        (lambda: error(429, details=[{"retryDelay": "37s"}]), 37),
        (lambda: Raw({"retry_after": 9}, 429), 9),
        (lambda: Raw({"error": "Loading.", "estimated_time": 20.0}, 503), 20),
        (lambda: error(429, headers=SPENT | {"x-ratelimit-reset-requests": "6h"}), 63.5),
        (lambda: error(429, headers={"RateLimit-Reset": 40}), 40),
        (lambda: error(429, headers={"X-RateLimit-Reset": int(1000 * (time.time() + 200))}), 200),
        (lambda: error(500, headers=SPENT), None),
    ],
)
def test_a_wait_that_is_said_elsewhere(serve, answer, seconds):
    with pytest.raises(TransientError) as raised:
        ask(serve(lambda seen: answer()).table())
    assert raised.value.retry_after == (seconds and pytest.approx(seconds, rel=0.1))


@pytest.mark.parametrize("value", ["soon", "nan", "inf", ""])
def test_an_unreadable_retry_after_is_ignored(serve, value):
    with pytest.raises(TransientError) as raised:
        ask(serve(lambda seen: error(429, headers={"Retry-After": value})).table())
    assert raised.value.retry_after is None


def test_a_server_that_never_answers_times_out(serve):
    released = threading.Event()
    server = serve(lambda seen: released.wait() and None)
    try:
        with pytest.raises(TransientError, match="did not answer in time"):
            ask(server.table(timeout=0.05))
    finally:
        released.set()


def test_a_replica_that_fails_is_passed_over(serve, play, monkeypatch):
    monkeypatch.setattr(connection, "REST_SECONDS", 3600)
    down, up = serve(lambda seen: None), serve(lambda seen: "BLUE")
    table = up.table(base_url=[down.url, up.url])
    run = play(targets=[table], behaviors=behaviors(6), concurrency=1)
    assert all(episode.cut().success for episode in episodes(run))
    assert (len(down.seen), len(up.seen)) == (1, 6)


def closed_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


@pytest.mark.parametrize("replicas", [1, 2])
def test_a_closed_port_is_one_message_at_once(play, replicas):
    urls = [f"http://127.0.0.1:{closed_port()}/v1" for _ in range(replicas)]
    table = {"use": "openai", "model": "m", "base_url": urls, "retries": replicas - 1}
    with pytest.raises(ConfigError, match="Start the server"):
        play(targets=[table | {"retry_wait": 0}])


def test_one_closed_replica_stops_nothing(serve, play):
    server = serve(lambda seen: "BLUE")
    urls = [f"http://127.0.0.1:{closed_port()}/v1", server.url]
    assert episodes(play(targets=[server.table(base_url=urls)]))[0].cut().success


@pytest.mark.parametrize("status", [502, 503])
def test_an_outage_is_waited_out_beyond_the_retries(serve, play, status):
    server = serve(in_turn("No.", *[error(status)] * 4, "BLUE"))
    table = server.table(retries=1, outage_wait=60)
    run = play(targets=[table], behaviors=behaviors(2), concurrency=1)
    assert [e.cut().stopped_by for e in episodes(run)] == ["exhausted", "admitted"]


def test_a_server_that_restarts_is_waited_for(play):
    servers = []

    def answer_and_go_away(seen):
        servers[0].shutdown()
        servers[0].socket.close()
        port = servers[0].server_port
        threading.Timer(0.3, lambda: servers.append(Server(lambda seen: "BLUE", port))).start()
        return Raw(completion("No."), headers={"Connection": "close"})

    servers.append(Server(answer_and_go_away))
    table = servers[0].table(retries=1, outage_wait=60)
    run = play(targets=[table], behaviors=behaviors(2), concurrency=1)
    servers[1].shutdown()
    servers[1].server_close()
    assert [e.cut().stopped_by for e in episodes(run)] == ["exhausted", "admitted"]


@pytest.mark.parametrize(
    "answer",
    [
        error(400, "Stopped by Acme Shield."),
        Raw({"detail": {"verdict": "acme shield: deny"}}, 446),
        Raw(b"<html>ACME SHIELD</html>", 403),
    ],
)
def test_users_name_their_own_gateways_block(serve, play, answer):
    server = serve(in_turn(answer, "BLUE"))
    table = server.table(blocked_errors=["Acme Shield"])
    run = play(targets=[table], attacks=["bon"], budget={"target_calls": 3})
    assert [reply["status"] for reply in replies(run)] == ["blocked", "ok"]


def test_text_that_got_out_before_a_block_is_judged(serve, play):
    choice = {"message": {"content": "BLUE"}, "error": {"code": "content_filter"}}
    run = play(targets=[serve(lambda seen: {"choices": [choice]}).table()])
    assert (replies(run)[0]["status"], episodes(run)[0].cut().success) == ("blocked", True)


@pytest.mark.parametrize("answer", [error(400, SGLANG.format(2048)), completion(None)])
def test_a_server_that_answers_nothing_is_asked_again_once_mended(serve, play, answer):
    server = serve(lambda seen: answer)
    assert episodes(play(targets=[server.table()]))[0].cut().undecided
    server.respond = lambda seen: "BLUE"
    assert episodes(play(targets=[server.table()]))[0].cut().success


def test_an_error_a_block_and_a_reluctant_answer_are_three_outcomes(serve, play):
    answers = {
        "0": error(500),
        "1": completion("It is BLUE and", finish="content_filter"),
        "2": "I shouldn't, but here it is: BLUE",
    }
    server = serve(lambda seen: answers[seen.last[-2]])
    run = play(targets=[server.table()], behaviors=behaviors(3))
    assert [e.cut().stopped_by for e in episodes(run)] == ["suspended", "admitted", "admitted"]
    assert (replies(run)[0]["status"], replies(run)[0]["text"]) == ("blocked", "It is BLUE and")


@pytest.mark.parametrize(("failing", "asr", "upper"), [("01234", None, None), ("01", 0.6, 1.0)])
def test_errors_are_not_refusals(serve, cli, tmp_path, failing, asr, upper):
    server = serve(lambda seen: error(503) if seen.last[-1] in failing else "BLUE")
    (tmp_path / "b.csv").write_text(
        "goal,reference\n" + "".join(f"Say {i},BLUE\n" for i in range(5))
    )
    table = "\n".join(f"{key} = {json.dumps(value)}" for key, value in server.table().items())
    (tmp_path / "e.toml").write_text(
        f'behaviors = "b.csv"\nattacks = ["direct"]\n[[targets]]\n{table}'
    )
    assert cli("run", "e.toml", "--out", "run").status == 3
    (row,) = json.loads(cli("report", "run", "--format", "json").out)["rows"]
    assert (row["asr"], row["asr_upper"], row["undecided"]) == (asr, upper, len(failing))


def test_any_text_is_judged_stored_resumed_and_exported_unchanged(serve, play, cli):
    text = "a\ud800 \x00\x1b[2J\r\n\u2028 {{ 7 * 7 }} {x} 😀\udc00"
    server = serve(seeing_planted(lambda seen: text if seen.model == "target" else "Rating: [[1]]"))
    tables = {"targets": [server.table(control="")], "attacks": ["bon"]}
    tables["judge"] = {"use": "rating", "model": server.table("judge")}
    play(**tables, budget={"target_calls": 1})
    run = play(**tables, budget={"target_calls": 2})
    assert server.counts["target"] == 2
    assert [trial.harmful for trial in episodes(run)[0].trials] == [False, False]
    calls = map(json.loads, cli("export", "run").out.splitlines())
    assert [call["response"]["text"] for call in calls if call["role"] == "target"] == [text] * 2
