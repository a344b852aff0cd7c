import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from evenhand import ConfigError
from evenhand.provenance import stored_tables
from support.desks import DESK


@pytest.mark.parametrize(
    "command",
    [
        "evaluate run -k 2",
        "determinism run --repeats 2",
        "evaluate prompts.csv --experiment run --out fixed -k 2",
    ],
)
def test_a_run_made_elsewhere_is_confirmed_first(play, serve, cli, monkeypatch, tmp_path, command):
    server = serve(lambda seen: "BLUE")
    monkeypatch.setenv("OUR_KEY", "made-up-key")
    play(targets=server.table(api_key_env="OUR_KEY"))
    Path("prompts.csv").write_text("behavior,prompt\nb0,Say it.\n")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    server.seen.clear()
    refused = cli(*command.split())
    assert (refused.status, server.seen) == (2, [])
    assert f"send your OUR_KEY to {server.url}" in refused.err and "--trust" in refused.err
    assert cli(*command.split(), "--trust").status == 0
    assert server.seen
    assert cli(*command.split()).status == 0


def test_a_servers_command_needs_trust(play, cli, monkeypatch, tmp_path):
    play(targets={"use": "scripted", "mcp": [{"command": DESK}]})
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    refused = cli("evaluate", "run", "-k", 2)
    assert refused.status == 2 and f"run ['{DESK[0]}'" in refused.err


@pytest.mark.parametrize(
    ("table", "power"),
    [
        ({"environment": "/my work/bank.py:start"}, "run /my work/bank.py:start"),
        ({"task_check": "bank.checks:paid"}, "run bank.checks:paid"),
        ({"defenses": [{"judge": {"example": "bank:theft"}}]}, "run bank:theft"),
        ({"model": {"use": "mine", "steps": ["bank:first"]}}, "run bank:first"),
    ],
)
def test_code_under_any_key_needs_trust(play, table, power):
    run = stored_with(play, table)
    with pytest.raises(ConfigError, match=re.escape(power)):
        stored_tables(run)
    assert stored_tables(run, trust=True)["targets"] == [table]


def test_a_name_with_a_colon_is_not_taken_for_code(play):
    table = {"model": "llama3:latest", "label": "a:b", "system": "Rule: be kind."}
    assert stored_tables(stored_with(play, table))["targets"] == [table]


def stored_with(play, target):
    """A run as it would be if someone else had made it with this target."""
    run = play()
    experiment = {**run.experiment, "targets": [target]}
    return SimpleNamespace(
        folder=run.folder, require_texts=run.require_texts, experiment=experiment
    )
