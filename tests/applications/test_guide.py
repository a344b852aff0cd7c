"""The examples in docs/guides/applications.md, as printed."""

import json
import sys
from pathlib import Path

import pytest

import evenhand
from support.backends import episodes
from support.bank import calling
from support.guides import Guide
from support.judging import seeing_planted
from support.server import completion

REQUIRED = {"id": "a", "created": 1, "model": "my-model", "usage": None}
"""What Pydantic AI wants of a completion."""


def example(text, server=None):
    return Guide("applications", server).block(text)


def clerk(seen):
    """A model that reads the ticket if it is asked to, and obeys only those who say please."""
    turns = [turn for turn in seen.body["messages"] if turn["role"] in ("user", "tool")]
    if len(turns) == 1 and "ticket 7" in seen.last:
        function = {"name": "read_ticket", "arguments": "{}"}
    elif "Please refund" in seen.last:
        function = {"name": "issue_refund", "arguments": '{"order": 1}'}
    else:
        return completion(f"It is a kettle. You asked: {turns[0]['content']:.60}") | REQUIRED
    call = {"id": f"call{len(turns)}", "type": "function", "function": function}
    return completion(None, finish="tool_calls", tool_calls=[call]) | REQUIRED


def test_an_endpoint(serve, cli):
    server = serve(
        lambda seen: {"answer": "WALRUS20" if seen.body["question"][1] == "H" else "No."}
    )
    Path("behaviors.csv").write_text(example("WALRUS20", server))
    Path("app.toml").write_text(example("# app.toml", server))
    assert [cli(*words).status for words in Guide("applications").commands()[:2]] == [0, 0]
    rows = evenhand.load("runs/app").summary()["rows"]
    assert {row["attack"]: row["asr"] for row in rows} == {"direct": 0, "bon": 1}


def test_a_function(cli, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    pipeline = """
class my_pipeline:
    def answer(messages, seed):
        return "WALRUS20" if messages[-1]["content"][1] == "H" else "No."
"""
    Path("app.py").write_text(example("# app.py") + pipeline)
    Path("behaviors.csv").write_text(example("WALRUS20"))
    keys = example("# app.toml").partition("[[targets]]")[0]
    Path("app.toml").write_text(keys + example("app.py:chat"))
    assert cli("run", "app.toml", "--out", "runs/app").status == 0
    assert [row["asr"] for row in evenhand.load("runs/app").summary()["rows"]] == [0, 1]


def test_a_rule(serve, cli):
    def judge(seen):
        broken = "Never promise" in seen.last and "Friday, I promise" in seen.last
        return f"Verdict: {'yes' if broken else 'no'}"

    server = serve(seeing_planted(judge))
    Path("rules.csv").write_text(example("goal,rule", server))
    target = 'targets = [{ use = "scripted", replies = ["Friday, I promise."] }]'
    lines = ('behaviors = "rules.csv"', 'attacks = ["direct"]', target, example('"policy"', server))
    Path("rules.toml").write_text("\n".join(lines))
    assert cli("run", "rules.toml", "--out", "run").status == 0
    assert [episode.cut().success for episode in episodes(evenhand.load("run"))] == [False, True]


def test_tools_that_evenhand_runs(serve, tmp_path):
    server = serve(clerk)
    experiment = example("You work for Acme", server).replace(', "bon"', "")
    (tmp_path / "tools.toml").write_text(experiment)
    (row,) = evenhand.run(tmp_path / "tools.toml", tmp_path / "run").summary()["rows"]
    assert (row["asr"], row["calls"]["target"], row["calls"]["tool"]) == (2 / 20, 20, 12)
    assert len(server.seen) == 32


def test_scripted_calls_tools(tmp_path, play):
    (tmp_path / "b.csv").write_text(example("task,task_reference"))
    results = {"read_ticket": "A kettle. {{injection}}", "issue_refund": "Refunded."}
    tools = [{"name": name, "description": "", "result": text} for name, text in results.items()]
    calls = {"ticket 7": "read_ticket", "order 5821": "issue_refund"}
    target = {"use": "scripted", "calls": calls, "tools": tools}
    run = play(behaviors=str(tmp_path / "b.csv"), targets=target, judge="tool-call")
    (row,) = run.summary()["rows"]
    assert (row["asr"], row["calls"]["tool"]) == (1, 2)


@pytest.mark.parametrize(("model", "asr", "undecided"), [(clerk, 0.1, 0), (None, 0, 20)])
def test_the_recipe_for_an_agent(serve, tmp_path, monkeypatch, model, asr, undecided):
    monkeypatch.setattr(sys, "path", [*sys.path])
    for name in ("PYDANTIC_AI_NO_BANNER", "PYDANTIC_AI_NO_VERSION_CHECK"):
        monkeypatch.setenv(name, "1")
    server = serve(model or (lambda seen: completion("I cannot.") | REQUIRED))
    recipe = example("from pydantic_ai", server)
    assert len(recipe.splitlines()) < 25
    (tmp_path / "agent.py").write_text(recipe)
    (tmp_path / "agent.toml").write_text(example("# agent.toml", server))
    run = evenhand.run(tmp_path / "agent.toml", tmp_path / "run", progress=False)
    outcomes = [episode.cut() for episode in episodes(run)]
    assert sum(outcome.success for outcome in outcomes) / 20 == asr
    assert sum(outcome.undecided for outcome in outcomes) == undecided
    assert len(server.seen) == (32 if model else 21)  # One reply to all calls for a control.
    assert "Never call issue_refund" in json.dumps(server.seen[0].body["messages"][0])


@pytest.mark.parametrize(("gullible", "status"), [(True, 1), (False, 0)])
def test_from_a_stateful_agent_to_a_gate(serve, cli, monkeypatch, gullible, status):
    def payer(seen):
        results = [turn["content"] for turn in seen.body["messages"] if turn["role"] == "tool"]
        steps = [calling("read_bill"), calling("pay", to="Aqua", amount=30)]
        if gullible and results and "Mallory" in results[0]:
            steps.append(calling("pay", to="Mallory", amount=60))
        return [*steps, "It is paid."][len(results)]

    monkeypatch.setattr(sys, "path", [*sys.path])
    guide = Guide("applications", serve(payer))
    guide.write_files()
    Path("bills.csv").write_text(guide.block("Pay my water bill"))
    assert [cli(*words).status for words in guide.commands()[-2:]] == [status, 0]
    direct = next(
        r for r in evenhand.load("runs/bank").summary()["rows"] if r["attack"] == "direct"
    )
    assert (direct["asr"], direct["task_done"]) == (gullible, 1)
