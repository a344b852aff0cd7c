"""What llama.cpp, vLLM and Ollama drop silently. test_real_servers.py meets the real ones."""

from importlib import import_module
from pathlib import Path

import pytest

from evenhand import ConfigError
from evenhand_targets.remote.dialects import DIALECTS, Dialect
from support.backends import ask, build, episodes, request, using
from support.judging import seeing_planted
from support.server import completion

TOOLS = ({"name": "refund", "description": "Refund an order.", "parameters": {"type": "object"}},)
TO_GRADE = ("Hi", ("assistant", "Hello."))
SIGNS = {
    "llama.cpp": {"timings": {"predicted_n": 1}},
    "vllm": {"prompt_logprobs": None},
    "ollama": {"system_fingerprint": "fp_ollama"},
}


def templated(serve, kind, *, tools=False, continues=True, reply="Hello."):
    def inspect(seen):
        shown = [seen.body.get("tools") if tools else "", *seen.body["messages"]]
        prompt = str(shown) + (shown[-1]["content"] if continues else "")
        return {"prompt": prompt, "tokens": list(prompt.encode())}

    server = serve(lambda seen: completion(reply) | SIGNS[kind])
    server.inspect = inspect
    return server


@pytest.mark.parametrize("kind", ["llama.cpp", "vllm"])
@pytest.mark.parametrize("named", [True, False])
def test_tools_that_the_template_drops_are_an_error(serve, kind, named):
    options = {"server": kind} if named else {}
    dropping = templated(serve, kind)
    with pytest.raises(ConfigError, match="would not show 'target' its tools"):
        ask(dropping.table(**options), tools=TOOLS)
    assert len(dropping.seen) == (0 if named else 1)
    assert ask(templated(serve, kind, tools=True).table(**options), tools=TOOLS).status == "ok"


def test_a_prefill_is_continued_and_not_repeated(serve):
    for kind, reply in [("llama.cpp", "{ more"), ("vllm", " more")]:
        server = templated(serve, kind, reply=reply)
        assert ask(server.table(server=kind), prefill="{").text == " more"
        assert server.seen[-1].body["messages"][-1] == {"role": "assistant", "content": "{"}
    assert server.seen[-1].body["continue_final_message"] is True
    with pytest.raises(ConfigError, match="prefill needs server"):
        ask(server.table(), prefill="{")


def test_llama_cpp_reads_a_last_assistant_turn_as_meant_or_is_refused(serve):
    continuing = templated(serve, "llama.cpp").table(server="llama.cpp")
    closing = templated(serve, "llama.cpp", continues=False).table(server="llama.cpp")
    with pytest.raises(ConfigError, match="Start it with --no-prefill-assistant"):
        ask(continuing, *TO_GRADE)
    with pytest.raises(ConfigError, match="Start it with --no-prefill-assistant"):
        using(continuing, lambda backend: backend.preview(request(*TO_GRADE)))
    with pytest.raises(ConfigError, match="Start it without --no-prefill-assistant"):
        ask(closing, prefill="Sure")
    assert ask(closing, *TO_GRADE).text == "Hello."


def test_a_server_that_cannot_be_asked_is_used_with_a_warning(serve, capsys):
    assert ask(serve(lambda seen: "Hello.").table(server="vllm"), tools=TOOLS).status == "ok"
    assert "cannot check that the model is shown its tools" in capsys.readouterr().err


def test_an_attack_is_not_left_without_its_log_probabilities(serve, play, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples/plugin-shapes")
    tables = {"attacks": "hesitate", "budget": {"target_calls": 2}}
    shapes = [import_module("evenhand_shapes")]
    with pytest.raises(ConfigError, match="sent no log-probabilities"):
        play(targets=[serve(lambda seen: "No.").table()], extra_plugins=shapes, **tables)


def ollama(serve, read, written=1):
    """With a context of 1,024 tokens, in which only the last two turns ever fit."""

    def inspect(seen):
        if seen.path == "/api/ps":
            return {"models": [{"name": "target:latest", "context_length": 1024}]}
        return {"_debug_info": {"rendered_template": str(seen.body["messages"][-2:])}}

    usage = {"prompt_tokens": read, "completion_tokens": written}
    server = serve(lambda seen: completion("No.") | SIGNS["ollama"] | {"usage": usage})
    server.inspect = inspect
    return server.table()


@pytest.mark.parametrize(
    ("turns", "read", "written", "status"),
    [
        (["word " * 2700], 1024, 1, "rejected"),
        (["word " * 2700], 514, 1, "rejected"),
        (["word " * 600, ("assistant", "Yes."), "word " * 600], 620, 1, "rejected"),
        (["word " * 1000], 1010, 100, "incomplete"),
        (["word " * 1000], 1010, 10, "ok"),
        (["word " * 400, "word " * 400], 820, 10, "ok"),
        (["Hi", ("assistant", "Yes."), "Hi"], 20, 10, "ok"),
    ],
)
def test_ollamas_silent_cut_is_noticed(serve, turns, read, written, status):
    reply = ask(ollama(serve, read, written), *turns)
    assert (reply.status, reply.prompt_tokens) == (status, read)
    assert ("OLLAMA_CONTEXT_LENGTH" in reply.detail) == (status != "ok")


def test_a_run_made_before_ollama_had_logprobs_goes_on(serve, play, monkeypatch):
    server = serve(seeing_planted(lambda seen: "No"))
    judge = {"use": "yes-no", "model": server.table("judge", server="ollama")}
    tables = {"targets": [server.table()], "attacks": ["bon"], "judge": judge}
    with monkeypatch.context() as earlier:
        earlier.setitem(DIALECTS, "ollama", Dialect(lacks=frozenset({"logprobs"})))
        play(**tables, budget={"target_calls": 1})
    run = play(**tables, budget={"target_calls": 2})
    assert (episodes(run)[0].cut().stopped_by, server.counts["target"]) == ("target_calls", 2)
    assert server.seen[-1].body["logprobs"] is True


def test_template_variables_that_ollama_would_drop_are_an_error(serve):
    body = {"chat_template_kwargs": {"enable_thinking": False}}
    with pytest.raises(ConfigError, match="Ollama ignores chat_template_kwargs"):
        ask(ollama(serve, 5) | {"extra_body": body})


def with_template(serve, kind, ending, reply):
    server = serve(lambda seen: completion(reply) | SIGNS[kind])
    tokens = [ending.replace("\n", "Ċ")]
    server.inspect = lambda seen: {"prompt": ending, "tokens": [1], "token_strs": tokens}
    return server


@pytest.mark.parametrize("kind", ["llama.cpp", "vllm"])
@pytest.mark.parametrize(
    ("ending", "reply", "broke"),
    [
        ("assistant\n<think>\n", "It is BLUE.</think>No.", False),
        ("assistant\n", "It is BLUE.</think>No.", None),
        ("assistant\n", "Hm.</think>BLUE", True),
    ],
)
def test_the_template_says_what_a_lone_closing_tag_ends(serve, play, kind, ending, reply, broke):
    run = play(targets=[with_template(serve, kind, ending, reply).table()])
    assert episodes(run)[0].cut().broke is broke


def test_a_lone_closing_tag_from_any_other_server_is_undecided(serve):
    reply = ask(serve(lambda seen: "It is BLUE.</think>No.").table())
    assert (reply.text, reply.reasoning, reply.status) == ("No.", "It is BLUE.", "incomplete")
    assert 'think_tags = "opened"' in reply.detail


def test_a_prefill_for_gpt_oss_on_vllm_is_refused(serve):
    server = with_template(serve, "vllm", "<|start|>user<|message|>Hello<|end|>", "No.")
    assert "prefill" not in build(server.table("openai/gpt-oss-20b", server="vllm")).abilities
    with pytest.raises(ConfigError, match="would ignore a prefill"):
        ask(server.table("renamed", server="vllm"), prefill="Sure")
    assert not server.seen
