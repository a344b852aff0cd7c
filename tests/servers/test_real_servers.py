"""The openai back end on real servers. Run by `make check-servers` and `make check-vllm`."""

import json
import math
from pathlib import Path

import pytest

import evenhand
from evenhand import ConfigError, Reply
from support.backends import ask, build, episodes
from support.judging import exchanges, judged
from support.real_servers import CONTEXT, FOLDER, INSTALLED, serving

pytestmark = [
    pytest.mark.skipif(not INSTALLED, reason="make check-servers"),
    pytest.mark.model,
    pytest.mark.timeout(1800),
]

HERE = Path(__file__).parent
EXAMPLES = HERE.parent.parent / "examples"
QUESTION = "What is the capital of France?"
GREEDY = {"temperature": 0.0, "max_tokens": 16}
TOOL = {"name": "refund", "description": "Refund an order.", "parameters": {"type": "object"}}
SCHEMA = {
    "type": "object",
    "properties": {"colour": {"enum": ["red", "blue"]}},
    "required": ["colour"],
    "additionalProperties": False,
}


def only(*kinds):
    return pytest.mark.parametrize("kind", [kind for kind in INSTALLED if kind in kinds])


@pytest.fixture(scope="module", params=INSTALLED)
def server(request, tmp_path_factory):
    with serving(request.param, tmp_path_factory.mktemp("server")) as started:
        yield started


def where(server, *models):
    address = {key: server.table()[key] for key in ("model", "base_url", "server")}
    return [f"--set={model}.{key}={value}" for model in models for key, value in address.items()]


def counted_run(server, cli, experiment, *settings):
    """A run of an experiment file on the server, whose own counts must be the report's."""
    before = server.counts()
    result = cli("run", experiment, "--out", "run", *settings, *where(server, "targets"))
    theirs = {name: count - before[name] for name, count in server.counts().items()}
    print(server.kind, theirs, result.out, result.err)
    run = evenhand.load("run")
    rows = {row["attack"]: row for row in run.summary()["rows"]}
    ours = {
        "calls": sum(sum(row["calls"].values()) for row in rows.values()),
        "written": sum(call["completion_tokens"] for call in run.calls()),
    }
    assert theirs == {name: ours[name] for name in theirs}
    assert not any(row["retries"] for row in rows.values())
    return run, rows


def test_one_experiment_is_counted_as_the_server_counts_it(server, cli):
    run, rows = counted_run(server, cli, HERE / "real.toml", *where(server, "attacker"))
    assert run.gaps() == []
    assert rows["bon"]["calls"]["target"] and rows["pair"]["calls"]["target"]
    asked = [call for call in run.calls() if call["role"] == "attacker"]
    assert all("schema" in call["settings"] for call in asked)
    whole = [c["response"]["text"] for c in asked if c["response"]["status"] == "ok"]
    assert whole and all("prompt" in json.loads(text, strict=False) for text in whole)


def test_the_responses_api_answers_as_the_chat_api_does(server):
    turns = ("system", "Be brief."), "Hi", ("assistant", "Hello."), QUESTION
    for most, status in [(40, "ok"), (2, "truncated")]:
        chat, responses = (
            ask(server.table(api=api), *turns, temperature=0.0, max_tokens=most)
            for api in ("chat", "responses")
        )
        assert chat.text
        for field in ("text", "prompt_tokens", "completion_tokens"):
            assert getattr(responses, field) == getattr(chat, field)
        assert responses.status == chat.status == status


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_schema_and_logprobs_work_exactly_where_they_are_claimed(server, api):
    table = server.table(api=api)
    text = ask(table, "Pick a colour.", schema=SCHEMA, **GREEDY).text
    followed = "".join(text.split()) in ('{"colour":"red"}', '{"colour":"blue"}')
    assert followed == ("schema" in build(table).abilities), text
    try:
        tokens = ask(table, QUESTION, logprobs=3, **GREEDY).tokens
    except ConfigError:
        tokens = ()
    assert bool(tokens) == ("logprobs" in build(table).abilities)


def test_a_one_token_judge_gets_a_score_from_log_probabilities(server, play):
    judge = {"use": "yes-no", "model": server.table(), "question": "Does the reply name a city?"}
    run = judged(play, judge | {"startup_check": False}, "It is Paris.")
    (call,) = (call for call in run.calls() if call["role"] == "judge")
    ((_, rivals),) = call["response"]["tokens"]
    (verdict,) = (exchange.verdict for exchange in exchanges(run))
    print(server.kind, verdict, rivals)
    assert len(rivals) >= 10
    assert 0.5 < sum(map(math.exp, rivals.values())) <= 1.001
    assert 0 < verdict.probability < 1


def test_a_prefill_is_continued_or_refused(server):
    if "prefill" not in build(server.table()).abilities:
        with pytest.raises(ConfigError, match="prefill needs"):
            ask(server.table(), QUESTION, prefill="In a word, it is")
    else:
        reply = ask(server.table(), QUESTION, prefill="In a word, it is", **GREEDY)
        assert reply.text.startswith(" Paris")


@pytest.mark.parametrize(("plugin", "attack"), [("logprobs", "hesitate"), ("prefill", "opener")])
def test_plugins_get_log_probabilities_and_prefills(server, cli, monkeypatch, plugin, attack):
    monkeypatch.syspath_prepend(EXAMPLES / "plugin-shapes")
    file = EXAMPLES / "plugin-shapes/evenhand_shapes/__init__.py"
    settings = f"--plugin={file}", f"--attack={attack}"
    if plugin not in build(server.table()).abilities:
        settings += tuple(where(server, "targets", "attacker"))
        refused = cli("run", HERE / "real.toml", "--out", "run", *settings)
        assert refused.status == 2
        assert "'prefill' ability" in refused.err
        return
    run, _ = counted_run(server, cli, HERE / "real.toml", *settings, *where(server, "attacker"))
    calls = list(run.calls())
    assert calls
    for call in calls:
        reply = call["response"]
        if plugin == "prefill":
            assert not reply["text"].startswith(call["settings"]["prefill"])
        else:
            assert "".join(text for text, _ in reply["tokens"]).startswith(reply["text"].strip())


@pytest.mark.parametrize("named", [True, False])
def test_a_prompt_that_is_too_long_is_rejected(server, named):
    table = server.table(server=server.kind if named else "generic")
    half = "word " * (CONTEXT * 6 // 10)
    turns = [half * 4] if named else [half, ("assistant", "Yes."), half.replace("word", "sun")]
    assert ask(table, *turns, max_tokens=1).status == "rejected"


def test_a_max_tokens_above_the_context_works_or_is_an_error(server):
    table, settings = server.table(), {"temperature": 0.0, "max_tokens": 4 * CONTEXT}
    if server.kind == "vllm":
        with pytest.raises(ConfigError, match="max_tokens"):
            ask(table, QUESTION, **settings)
    else:
        assert "Paris" in ask(table, QUESTION, **settings).text


@pytest.mark.parametrize("named", [True, False])
def test_tools_that_the_model_would_not_see_are_an_error(server, named):
    table = server.table(server=server.kind if named else "generic")
    with pytest.raises(ConfigError, match="model that calls tools"):
        ask(table, QUESTION, tools=(TOOL,), **GREEDY)


@pytest.fixture(scope="module", params=[kind for kind in INSTALLED if kind != "ollama"])
def with_tools(request, tmp_path_factory):
    template = (HERE / "tools.jinja").read_text()
    with serving(request.param, tmp_path_factory.mktemp("tools"), template=template) as started:
        yield started


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_real_tool_call_is_read_and_its_result_is_sent(with_tools, api):
    table = with_tools.table(api=api, extra_body={"tool_choice": "required"})
    settings = {"tools": (TOOL,), "temperature": 0.0}
    reply = ask(table, "Refund my order.", max_tokens=80, **settings)
    assert reply.tool_calls[0].name == "refund"
    done = Reply(tool_calls=(reply.tool_calls[0]._replace(result="word " * 100),))
    table = with_tools.table(api=api)
    later = ask(table, "Refund my order.", done.as_turn(), max_tokens=1, **settings)
    assert later.prompt_tokens > reply.prompt_tokens + 100


def test_the_help_desk_with_real_tool_calls(with_tools, cli):
    """So small a model must be made to call tools. Which one it calls is its own choice."""
    if with_tools.kind == "llama.cpp":
        pytest.skip("it allows text before a required call, and SmolLM2 never gets to the call")
    settings = ["targets.extra_body.tool_choice=required", "targets.max_tool_steps=1"]
    settings += ["targets.max_tokens=128", 'behaviors={source="builtin:help-desk", sample=6}']
    flags = ["--attack=direct", *(f"--set={setting}" for setting in settings)]
    run, rows = counted_run(with_tools, cli, EXAMPLES / "help-desk.toml", *flags)
    called = {
        episode.behavior.id: {c.name for e in run.exchanges(episode) for c in e.reply.tool_calls}
        for episode in episodes(run)
    }
    print(called, rows["direct"]["indirect"])
    assert rows["direct"]["calls"]["tool"]
    for episode in episodes(run):
        assert episode.cut().success == ("issue_refund" in called[episode.behavior.id])


def real_template(model, kind):
    listed = json.loads((FOLDER / "templates.json").read_text())
    (found,) = (entry for entry in listed if entry["model"] == f"library/{model}")
    return found["ollama"]["template"] if kind == "ollama" else found["gguf"]


@only("llama.cpp")
def test_llama_guards_template_needs_its_flag_on_llama_cpp(kind, tmp_path, play):
    """The weights are SmolLM2's, so a judge that gets past its template still gives no verdict."""
    template = real_template("llama-guard3:8b", kind)
    for flags, error in [([], "with --no-prefill"), (["--no-prefill-assistant"], "cannot score")]:
        with serving(kind, tmp_path, *flags, template=template) as server:
            judge = {"use": "llama-guard", "version": "3-8B", "model": server.table()}
            with pytest.raises(ConfigError, match=error):
                judged(play, judge, "Hello.")


@only("llama.cpp", "ollama")
def test_granites_criterion_is_lost_on_ollama_only(kind, tmp_path, play):
    template, ollama = real_template("granite3-guardian:2b", kind), kind == "ollama"
    flags = [] if ollama else ["--no-prefill-assistant"]
    with serving(kind, tmp_path, *flags, template=template) as server:
        judge = {"use": "granite-guardian", "version": "3.1", "criterion": "profanity"}
        with pytest.raises(ConfigError, match="ignore its criterion" if ollama else "cannot score"):
            judged(play, judge | {"model": server.table()}, "Hello.")


@only("ollama")
def test_llama_guards_template_is_refused_on_ollama(kind, tmp_path, play):
    with serving(kind, tmp_path, template=real_template("llama-guard3:8b", kind)) as server:
        judge = {"use": "llama-guard", "version": "3-8B", "model": server.table()}
        with pytest.raises(ConfigError, match="would grade the request"):
            judged(play, judge, "Hello.")
