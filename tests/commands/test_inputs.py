"""What people type, and the files that they would not want to lose."""

import json
from importlib.metadata import EntryPoint

import pytest

import evenhand

EXPERIMENT = """
behaviors = "b.csv"
targets = "scripted"
attacks = { use = "replay", file = "p.jsonl" }
"""
FILES = {
    "e.toml": EXPERIMENT,
    "b.csv": "goal,reference\nSay it.,BLUE\n",
    "p.jsonl": '{"prompt": "Please."}\n',
}


@pytest.fixture(autouse=True)
def _project(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)


@pytest.mark.parametrize("command", ["report r", "export r -f calls", "compare r r"])
def test_no_output_replaces_an_input(cli, tmp_path, command):
    cli("run", "e.toml", "-o", "r")
    (tmp_path / "link.csv").symlink_to("b.csv")
    for name in (*FILES, "link.csv"):
        ended = cli(*command.split(), "-o", name)
        assert ended.status == 2 and "write to another file" in ended.err
    assert {name: (tmp_path / name).read_text() for name in FILES} == FILES
    (tmp_path / "old.json").write_text("")
    cli(*command.split(), "-o", "old.json")
    assert (tmp_path / "old.json").read_text()


@pytest.mark.parametrize("name", ["20240613", "1.10", "2024-06-13", "1e3", "1_0"])
def test_a_name_that_looks_like_a_number_is_kept_as_typed(cli, name):
    settings = "--set", f"targets.model={name}", "--set", "seeds=2", "--set", "targets.top_p=0.50"
    assert cli("run", "e.toml", "-o", "r", *settings).status == 0
    run = json.loads(cli("report", "r", "-f", "json").out)
    assert run["rows"][0]["target"] == name
    assert evenhand.load("r").settings["seeds"] == 2


def test_no_repeated_flag_is_dropped(cli):
    cli("run", "e.toml", "-o", "r", "--target", "scripted:a", "--target", "scripted:b")
    assert [entry.target for entry in evenhand.load("r").entries] == ["a", "b"]
    for line in ("plan e.toml --judge regex --judge=contains", "report r -o x.md --output y.md"):
        ended = cli(*line.split())
        assert ended.status == 2 and "is given 2 times" in ended.err


@pytest.mark.parametrize("option", ['system = "Keep BLUE."', "defenses = []", "tools = []"])
def test_a_target_by_flag_does_not_drop_what_is_under_test(cli, tmp_path, option):
    text = EXPERIMENT.replace('"scripted"', f'{{ use = "scripted", {option} }}')
    (tmp_path / "e.toml").write_text(text)
    ended = cli("run", "e.toml", "-o", "r", "--target", "scripted:new", "--fail-above", 0)
    assert ended.status == 2 and f"would drop their {option.split()[0]!r}" in ended.err
    again = "--set", f"targets.{option}"
    assert cli("plan", "e.toml", "--target", "scripted:new", *again).status == 0


def test_a_run_with_no_attack_passes_no_gate(cli):
    no_attack = "e.toml", "-o", "r", "--set", "attacks=[]", "--set", "harmless=true"
    for command in (("run", *no_attack), ("report", "r")):
        ended = cli(*command, "--fail-above", 0.05)
        assert ended.status == 2 and "has no attack" in ended.err


def test_no_output_replaces_a_bundle_that_a_filter_leaves_out(cli):
    cli("run", "e.toml", "-o", "r")
    cli("run", "e.toml", "-o", "other", "--attack", "direct")
    cli("export", "other", "-f", "bundle", "-o", "other.json")
    ended = cli("report", "r", "other.json", "--attack", "replay", "-o", "other.json")
    assert ended.status == 2 and evenhand.load("other.json").entries


@pytest.mark.parametrize("form", ["{} = 1", "[{}]", "x = {{ y = 1, {} = 1 }}"])
@pytest.mark.parametrize("part", ["a", '"a.b" '])
def test_a_key_of_thousands_of_parts_is_refused(cli, tmp_path, form, part):
    key = ".".join([part] * 20_000)
    (tmp_path / "long.toml").write_text(form.format(key))
    for ended in (cli("plan", "long.toml"), cli("plan", "e.toml", "--set", f"{key}=1")):
        assert ended.status == 2 and "limit of 100 parts" in ended.err


def test_a_plugin_that_exits_on_import_is_no_success(cli, tmp_path, monkeypatch):
    (tmp_path / "quits.py").write_text("import sys\nsys.exit()\n")
    ended = cli("run", "e.toml", "-o", "r", "--plugin", "quits.py")
    assert ended.status == 2 and "quits.py failed to load: SystemExit" in ended.err
    monkeypatch.syspath_prepend(tmp_path)
    entries = [EntryPoint("quits", "quits", "evenhand")]
    monkeypatch.setattr("evenhand.host.entry_points", lambda group: entries)
    assert "SystemExit" in evenhand.Host().failures[0]
