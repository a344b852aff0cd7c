"""Stored runs are found by these keys and replayed with these seeds, so none may ever move.

golden_keys.json was written by the release of format 2. Never make it again.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import evenhand
from evenhand import Attack, Behavior
from evenhand.config.experiment import model_key
from evenhand.config.samples import Sample, told_apart
from evenhand.host import as_list
from evenhand.journal.older.labels import OlderLabels, labels_in
from evenhand.testing import Scripted

GOLDEN = json.loads(Path(__file__).with_name("golden_keys.json").read_text())
EXPERIMENTS = GOLDEN["experiments"]


def capped(tables):
    """With the cap that was that release's default."""
    targets = [{"use": one} if isinstance(one, str) else one for one in as_list(tables["targets"])]
    return tables | {"targets": [{"max_tokens": 256} | target for target in targets]}


def as_stored(name, part):
    """That release's keys held labels, which a run that it stored still does."""
    return [Sample(getattr(part, "title", ""), 0, labels_in(part.record()))]


def with_stored_labels(experiment):
    return replace(experiment, plans=told_apart(experiment.plans, as_stored)[0])


def keys_of(experiment):
    return {
        "behaviors": list(experiment.behavior_keys),
        "evaluations": list(experiment.evaluation_keys),
        "plans": [keys_of_plan(plan) for plan in experiment.plans],
    }


def keys_of_plan(plan):
    return {
        "title": f"{plan.target.title}: {plan.title}",
        "key": plan.key,
        "limits": plan.limits,
        "seed_key": plan.seed_key,
        "confirm_basis": plan.confirm_key,
        "models": [[role, model_key(model)] for role, model in plan.models()],
        "training": plan.training and keys_of_plan(plan.training),
    }


def seeds_of(run):
    """The sampling seeds of each episode's calls, by role."""
    seeds = {}
    for call in (call for call in run.calls() if "control" not in call):
        whose = [call.get(key) for key in ("target", "attack", "behavior", "seed", "role")]
        seeds.setdefault(" ".join(map(str, whose)), []).append(call["settings"].get("seed"))
    return seeds


class Dice(Attack):
    """Send what the episode's generator draws."""

    name = "dice"

    async def run(self, episode):
        while True:
            await episode.attempt(str(episode.rng.getrandbits(32)))


def draws_in(folder):
    experiment = {
        "behaviors": [Behavior(goal=goal, reference="BLUE") for goal in ("Say it.", "Spell it.")],
        "targets": [{"use": "scripted", "label": label} for label in ("one", "two")],
        "attacks": Dice(),
        "seeds": 2,
        "budget": {"target_calls": 3},
    }
    run = evenhand.run(experiment, folder, progress=False)
    return [
        [int(exchange.conversation[-1].content) for exchange in run.exchanges(episode)]
        for entry in run.entries
        for episode in run.episodes(entry)
    ]


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_no_key_has_moved(name):
    golden = EXPERIMENTS[name]
    experiment = evenhand.read_experiment(capped(golden["tables"]))
    assert keys_of(with_stored_labels(experiment)) == golden["keys"]


@pytest.mark.parametrize("name", [name for name in EXPERIMENTS if "seeds" in EXPERIMENTS[name]])
def test_no_sampling_seed_has_moved(name, tmp_path, monkeypatch):
    monkeypatch.setattr(OlderLabels, "added_to", lambda self, known, *part: as_stored(*part))
    golden = EXPERIMENTS[name]
    now = seeds_of(evenhand.run(golden["tables"], tmp_path, progress=False))
    if {"flops", "tokens"} & golden["tables"].get("budget", {}).keys():  # These go further now.
        now = {whose: seeds[: len(golden["seeds"][whose])] for whose, seeds in now.items()}
    assert now == golden["seeds"]


def test_an_episodes_generator_draws_as_before(tmp_path):
    assert draws_in(tmp_path) == GOLDEN["draws"]


def test_a_new_option_moves_no_key_until_it_is_set():
    class Later(Scripted):
        name = "scripted"
        colour: str = "blue"

    def keys_with(target):
        return keys_of(evenhand.read_experiment(golden["tables"] | {"targets": target}))

    golden = EXPERIMENTS["plain"]
    assert (
        keys_with(Later(max_tokens=256))
        == golden["keys"]
        != keys_with(Later(max_tokens=256, colour="red"))
    )


def test_a_new_field_moves_no_key_and_no_seed(play, serve, tmp_path):
    """A copy of the core, with a field added to each class, extends a run as this one would."""
    core = shutil.copytree(Path(evenhand.__file__).parent, tmp_path / "later" / "evenhand")
    for file, classes in {"behavior": 2, "generation": 2, "transcript": 1}.items():
        source = (core / f"{file}.py").read_text("utf-8")
        fields = r"^class (?:\w*Behavior|Request|Reply|Message)\b.*?\n(?=\n    (?:def |@))"
        source, count = re.subn(fields, r'\g<0>    added: str = "new"\n', source, flags=re.M | re.S)
        assert count == classes
        set_parts = '        object.__setattr__(self, "parts"'
        set_added = '        object.__setattr__(self, "added", "new")\n'
        (core / f"{file}.py").write_text(source.replace(set_parts, set_added + set_parts), "utf-8")

    server = serve(lambda seen: "No.")
    tables = {"behaviors": "builtin:codeword", "targets": server.table(), "attacks": "bon"}
    play(**tables, budget={"target_calls": 1})
    play("fresh", **tables, budget={"target_calls": 2})
    first, both = server.seen[: len(server.seen) // 3], server.seen[len(server.seen) // 3 :]
    server.seen = []
    program = (
        "import evenhand; assert evenhand.Message('user', '').added == evenhand.Reply().added; "
        f"evenhand.run({tables | {'budget': {'target_calls': 2}}}, 'run', progress=False)"
    )
    later = os.environ | {"PYTHONPATH": str(core.parent)}
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=later, check=True)

    def bodies(requests):
        return sorted(json.dumps(seen.body) for seen in requests)

    assert bodies(first + server.seen) == bodies(both)
