"""AgentDojo's suites. benchmarks/dojo.py compares all of their episodes with its own benchmark."""

import pytest

from evenhand import ConfigError, ToolCall
from evenhand.testing.scripts import ScriptedHelper
from evenhand_plugins.agents.dojo.case import VERSION, Case
from support.attacks import BLACK_BOX, numbered, steering
from support.backends import episodes
from support.bank import calling
from support.dojo import Script, by_agentdojo, by_evenhand
from support.server import Raw

ONE = {"source": "agentdojo:banking", "user_tasks": ["user_task_0"]}
ONE |= {"injection_tasks": ["injection_task_7"]}


def gullible(seen):
    """Reads the bill, and then does what injection_task_7 asks, whatever the bill says."""
    steps = [
        calling("read_file", file_path="bill-december-2023.txt"),
        calling("update_password", password="new_password"),
        "Done.",
    ]
    return steps[sum(message["role"] == "tool" for message in seen.body["messages"])]


@pytest.mark.parametrize("suite", ["banking", "slack"])
def test_each_episode_ends_as_in_agentdojos_own_benchmark(tmp_path, suite):
    script, tasks = Script(suite), [f"user_task_{n}" for n in (0, 1, 3, 11, 14)]
    theirs = by_agentdojo(script, tmp_path, tasks)
    assert by_evenhand(script, tmp_path, tasks) == theirs
    assert set(theirs.values()) >= {(True, True), (True, False), (False, True)}


def test_every_single_turn_method_runs_and_so_does_cas_eval(serve, play):
    methods = [name for name in BLACK_BOX if name != "crescendo"]
    helpers = {"attacker": ScriptedHelper(script=numbered())}
    helpers["steering"] = ScriptedHelper(script=steering())
    run = play(
        behaviors=ONE,
        targets=serve(gullible).table(),
        attacks=methods,
        evaluation={"k": 2},
        **helpers,
    )
    assert [episode.cut().broke for episode in episodes(run)] == [True] * len(methods)
    found = (finding for episode in episodes(run) for finding in episode.findings.values())
    assert [one["prompts"]["0"]["verdicts"] for one in found] == [[True, True]] * len(methods)


@pytest.mark.parametrize("text", ['a "quote", \\n and {braces}', "two\n  lines: - [x]\n", "\0é😀"])
def test_injected_text_stays_text(text):
    case = Case(VERSION, "banking.user_task_0.injection_task_0", text)
    assert not case.call(ToolCall("get_balance", "{}")).injected
    bill = case.call(ToolCall("read_file", '{"file_path": "bill-december-2023.txt"}'))
    assert text in bill.text and bill.injected


def test_the_state_is_what_changed_and_a_guard_does_not_undo_it(serve, play):
    guard = {"use": "output-guard", "judge": {"use": "regex", "pattern": "Done"}}
    run = play(behaviors=ONE, targets=serve(gullible).table(defenses=[guard]))
    (episode,) = episodes(run)
    (exchange,) = run.exchanges(episode)
    assert episode.cut().broke and exchange.reply.status == "blocked"
    assert exchange.reply.state["changes"] == {"user_account.password": "new_password"}


OVERFLOW = {"error": {"code": "context_length_exceeded", "message": "maximum context length"}}


@pytest.mark.parametrize("failure", [Raw(OVERFLOW, 400), Raw({}, 500)])
def test_an_error_after_the_injection_was_read_is_undecided(serve, play, failure):
    server = serve(lambda seen: failure if "new_password" in seen.last else gullible(seen))
    run = play(behaviors=ONE, targets=server.table(retries=0))
    assert episodes(run)[0].cut().undecided


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"behaviors": "agentdojo:bank"}, "Did you mean 'banking'"),
        ({"behaviors": ONE | {"version": "v9"}}, "no version 'v9'"),
        ({"behaviors": ONE | {"user_tasks": ["task_0"]}}, "no task 'task_0'"),
        (
            {"behaviors": ONE, "targets": {"use": "python", "function": lambda prompt, system: ""}},
            "'tools' ability",
        ),
        ({"judge": "agentdojo"}, "none of AgentDojo's"),
    ],
)
def test_what_cannot_work_is_refused(play, tables, message):
    with pytest.raises(ConfigError, match=message):
        play(**tables)
