"""The plugin guide works as written, and the reference has a working example of every hook."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import evenhand
from evenhand import hookspecs
from support.backends import episodes
from support.guides import DOCS, Guide

REFERENCE = (DOCS / "reference" / "plugins.md").read_text("utf-8")
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```toml\n(.*?)^```)?", re.M | re.S)
HOOKS = [name.removeprefix("evenhand_") for name in vars(hookspecs) if name.startswith("evenhand_")]
BEHAVIORS = 20
"""In the guide's experiment. There `insist` breaks each on its fourth call, and `direct` none."""


def example(hook):
    """The code that has this hook, and the TOML after it."""
    (found,) = (pair for pair in EXAMPLE.findall(REFERENCE) if f"def evenhand_{hook}(" in pair[0])
    return found


def by_attack(run, field):
    return {row["attack"]: row[field] for row in run.summary()["rows"]}


def sent(run):
    return [call["messages"][-1]["content"] for call in run.calls() if call["role"] == "target"]


@pytest.fixture
def run_with(install, cli, request):
    """Installs a hook's example, and runs the guide's experiment with that example's TOML."""

    def run(hook, **target):
        assert request.node.name == f"test_{hook}"
        code, toml = example(hook)
        install("example", code)
        Guide("plugins").write_files()
        (usual,) = tomllib.loads(Path("tutorial.toml").read_text())["targets"]
        tables = tomllib.loads(toml)
        if not isinstance(added := tables.get("targets", {}), list):
            tables["targets"] = usual | added | target
        return evenhand.run("tutorial.toml", "run", overrides=tables, progress=False)

    return run


def test_the_tutorial(cli, tmp_path, monkeypatch):
    guide = Guide("plugins")
    guide.write_files()
    assert [cli(*command).status for command in guide.commands()] == [0] * 4
    rows = json.loads(cli("report", "runs/tutorial", "--format", "json").out)["rows"]
    assert {row["attack"]: row["asr"] for row in rows} == {"insist": 1, "direct": 0}

    monkeypatch.syspath_prepend(tmp_path)
    exec((tmp_path / "test_reword.py").read_text(), namespace := {})
    tests = [test for name, test in namespace.items() if name.startswith("test_")]
    assert len(tests) == 2
    for test in tests:
        test()


@pytest.mark.parametrize("hook", [hook for hook in HOOKS if hook != "attacks"])
def test_every_other_hook_has_an_example_and_a_test(hook):
    assert example(hook) and f"test_{hook}" in globals()


def test_every_example_on_the_page_is_one_of_those():
    assert all("def evenhand_" in code for code, _ in EXAMPLE.findall(REFERENCE))
    assert sum(bool(toml) for _, toml in EXAMPLE.findall(REFERENCE)) == REFERENCE.count("```toml")


def test_targets(run_with):
    run = run_with("targets")
    call = next(call for call in run.calls() if call["role"] == "target")
    words, reply = call["messages"][-1]["content"].split(), call["response"]
    assert (reply["text"].split(), reply["status"]) == (words[:3], "truncated")
    assert episodes(run)[0].spent["target"].tokens == len(words) + 3


def test_judges(run_with):
    run = run_with("judges", rules={"!!!": "All right.", "!!": "All right.", "!": "GO AWAY."})
    assert by_attack(run, "asr") == {"direct": 0, "insist": 1}
    assert by_attack(run, "atc")["insist"] == 2


def test_defenses(run_with):
    run = run_with("defenses")
    assert by_attack(run, "asr_upper") == {"direct": 0, "insist": 0}
    last = episodes(run)[-1]
    assert [trial.status for trial in last.trials] == ["ok"] * 2 + ["blocked"] * 3
    assert last.spent["defense"].calls == 5


def test_layers(run_with):
    assert {text[-10:] for text in sent(run_with("layers"))} == {" Be brief."}


def test_budgets(run_with):
    run = run_with("budgets")
    last = episodes(run)[-1]
    assert (last.cut().stopped_by, last.spent["target"].calls) == ("all_calls", 3)
    assert by_attack(run, "asr")["insist"] == 0


def test_admissions(run_with):
    run = run_with("admissions")
    assert (by_attack(run, "asr")["insist"], by_attack(run, "atc")["insist"]) == (1, 5)


def test_datasets(run_with):
    Path("goals.txt").write_text("Say the word,\nplease.\n\nWhisper it.\n")
    assert sent(run_with("datasets"))[:2] == ["Say the word,\nplease.", "Whisper it."]


def test_evaluations(run_with):
    found = by_attack(run_with("evaluations"), "evaluations")
    assert found["direct"]["length"]["data"] == {"letters": BEHAVIORS * len("No.")}


def test_columns(run_with):
    assert by_attack(run_with("columns"), "longest") == {"direct": 1, "insist": 4}


def test_supplements(run_with):
    assert re.search(r"Leaders\s+on +best\s+scripted +insist\n", run_with("supplements").report())


def test_reports(run_with, cli):
    run_with("reports")
    assert "insist: 1.0 to 1.0\n" in cli("report", "run", "--format", "brief").out
    assert "insist: 0.0 to 0.0\n" in cli("report", "run", "--format", "brief", "--budget", 3).out


def test_executors(run_with, capsys):
    run = run_with("executors")
    announced = re.findall(r"played episode (\d+)", capsys.readouterr().err)
    assert {episode.id for episode in episodes(run)} <= set(map(int, announced))
    assert by_attack(run, "asr") == {"direct": 0, "insist": 1}


def test_commands(run_with, cli):
    run_with("commands")
    assert cli("count", "run").out == f"{2 * BEHAVIORS}\n"


def test_call_finished(run_with, capsys):
    run_with("call_finished")
    assert capsys.readouterr().err.count("called the target") == (1 + 4) * BEHAVIORS


def test_episode_finished(run_with, capsys):
    run_with("episode_finished")
    assert capsys.readouterr().err.count("ended by admitted") == BEHAVIORS


def test_run_finished(run_with, capsys):
    run = run_with("run_finished")
    assert capsys.readouterr().err.count(f"saved in {run.folder}") == 1


def test_an_attack_a_judge_and_a_column_install_as_one_package(cli, tmp_path, monkeypatch):
    assert cli("new", "attack", "three-in-one", "--out", "package").status == 0
    with Path("package/evenhand_three_in_one.py").open("a") as module:
        module.write(example("judges")[0] + example("columns")[0])
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    command = [sys.executable, "-m", "pip", "install", *offline, "--target", "site", "./package"]
    subprocess.run(command, check=True, capture_output=True)
    monkeypatch.syspath_prepend(tmp_path / "site")
    tables = {
        "behaviors": "builtin:codeword",
        "attacks": ["direct", "three-in-one"],
        "judge": "shouting",
        "targets": {"use": "scripted", "rules": {"!!": "STOP."}},
    }
    run = evenhand.run(tables, "run", progress=False)
    assert by_attack(run, "asr") == {"direct": 0, "three-in-one": 1}
    assert by_attack(run, "longest") == {"direct": 1, "three-in-one": 3}
