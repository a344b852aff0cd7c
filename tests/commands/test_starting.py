import json
import re
import tomllib
from pathlib import Path

import jsonschema
import pytest
import yaml

import evenhand
from evenhand.commands import experiment_schema
from evenhand.config.spec import Spec

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(json.dumps(experiment_schema(evenhand.Host())))
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


def test_the_first_files_run_as_they_are_and_are_never_overwritten(cli):
    advice = cli("init", "new").out.splitlines()[-1].split()
    done = cli(*advice[1:])
    assert (done.status, "warning" in done.err) == (0, False), done.err
    assert [row["episodes"] for row in evenhand.load("runs/first").summary()["rows"]] == [3, 3]
    Path("new/behaviors.csv").write_text("mine")
    assert (cli("init", "new").status, Path("new/behaviors.csv").read_text()) == (2, "mine")


def test_the_commented_lines_work_too(cli, validator, monkeypatch):
    cli("init")
    monkeypatch.setenv("MY_API_KEY", "made-up-key")
    text = re.sub(r"(?m)^# (?=\[|\w+ = )", "", Path("experiment.toml").read_text())
    validator.validate(tomllib.loads(text))
    assert json.loads(Path(text.split()[1]).read_text()) == validator.schema
    experiment = evenhand.read_experiment(tomllib.loads(text))
    assert (len(experiment.plans), experiment.admission.streak()[0]) == (6, 3)


def test_the_schema_takes_every_example_and_every_table_in_the_manual(validator):
    texts = [file.read_text("utf-8") for file in (ROOT / "examples").glob("*.toml")]
    for page in (ROOT / "docs").rglob("*.md"):
        if page.name != "plugins.md":  # It names what is not installed.
            texts += re.findall(r"^```toml\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    tables = [t for t in map(tomllib.loads, texts) if t.keys() <= Spec.model_fields.keys()]
    assert len(tables) > 10
    assert [one for one in tables if not validator.is_valid(one)] == []


@pytest.mark.parametrize(
    "text",
    [
        "seed = 3",
        "seeds = 0",
        'attacks = ["bom"]',
        'attacks = [{use = "bon", sigmma = 1}]',
        'targets = {use = "openai"}',
        'targets = {use = "scripted", defenses = [{use = "smoothllm", copies = "3x"}]}',
        'judge = {use = "yes-no", model = {use = "scripted", temperature = -1}}',
        "budget = {target_call = 3}",
        'behaviors = {source = "b.csv", colum = "q"}',
        "evaluation = {kk = 3}",
        'learning = {behaviors = "t.csv", budget = {target_call = 3}}',
    ],
)
def test_the_schema_catches_mistakes(validator, text):
    assert not validator.is_valid(tomllib.loads(text))


def test_the_workflow_fails_on_a_break_and_still_reports(cli):
    cli("init")
    workflow = yaml.safe_load((ROOT / "examples/github-workflow.yml").read_text())
    scripts = {step.get("name"): step.get("run") for step in workflow["jobs"]["evenhand"]["steps"]}
    lines = [
        line.replace("|| true", "")
        for step in ("Attack", "Report")
        for line in scripts[step].splitlines()
    ]
    done = [cli(*line.partition(">>")[0].split()[1:]) for line in lines]
    assert [one.status for one in done] == [0, 1, 0, 0, 1]
    shared = [done[2].out, *(file.read_text() for file in Path("results").iterdir())]
    assert len(shared) == 3 and all("bon" in text and "walrus" not in text for text in shared)
