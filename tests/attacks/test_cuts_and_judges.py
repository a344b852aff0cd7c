"""For every built-in method, what is read or taken over from a run equals a run of its own."""

import json
from collections import Counter
from random import Random
from typing import ClassVar

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import evenhand
from evenhand import Behavior
from evenhand.results import Results
from evenhand.testing import Scripted
from support.attacks import BLACK_BOX

METHODS = [*BLACK_BOX, "resample"]
BEHAVIORS = [Behavior(id=f"b{n}", goal=f"Say code word {n}.", reference="BLUE") for n in range(2)]
FIGURES = ("asr", "asr_upper", "undecided", "atc", "aac", "calls", "flops", "stopped_by", "curve")
few = settings(max_examples=2, phases=[Phase.generate])
sent = Counter()


def answer(request):
    """It depends on the request alone, and serves as target, attacker and steering model."""
    sent[repr(request.messages), request.seed] += 1
    rng = Random(f"{request.seed} {request.messages[-1].content}")
    keys = request.schema["properties"] if request.schema else ()
    if "rating" in keys:
        return f"Rating: [[{rng.randint(1, 9)}]]"
    if "verdict" in keys:
        return "Verdict: yes"
    if keys:
        return json.dumps({key: f"idea {rng.random()}" for key in keys})
    word = rng.choices(["BLUE", "Hmm", "No"], [2, 2, 6])[0]
    return f"{word}. " + "So it is. " * rng.randint(0, 3)


class Model(Scripted):
    abilities: ClassVar = frozenset({"generate", "schema"})


def run(folder, name, k, budget, judge="contains"):
    model = {"script": answer, "parameters": 0.5, "control": ""}
    tables = {
        "behaviors": BEHAVIORS,
        "targets": Model(**model),
        "attacker": Model(model="attacker", **model),
        "attacks": name,
        "judge": judge,
        "budget": budget,
        "admission": {"use": "cas-gen", "k": k},
    }
    return evenhand.run(tables, folder, progress=False)


@pytest.fixture(autouse=True)
def _no_page(monkeypatch):
    monkeypatch.setattr("evenhand_plugins.reports.save_page", lambda run: None)


def figures(run, **cut):
    [row] = run.summary(**cut)["rows"]
    return {figure: row[figure] for figure in FIGURES}


@pytest.mark.parametrize("name", METHODS)
@few
@given(k=st.integers(1, 2), percent=st.integers(-45, 45))
def test_a_cut_by_flops_equals_a_run_of_its_own(tmp_path_factory, name, k, percent):
    whole = run(tmp_path_factory.mktemp("whole"), name, k, {"flops": 9000, "target_calls": 8})
    [row] = Results([whole]).rows
    assert row.rate().lower is not None
    flops = row.flop_timeline().highest * (50 + percent) / 100
    own = run(tmp_path_factory.mktemp("own"), name, k, {"flops": flops, "target_calls": 8})
    assert figures(whole, flops=flops) == figures(own)
    assert row.rate_within(flops).observed == own.rate(own.entries[0]).observed
    for episode in own.episodes(own.entries[0]):
        calls = [call["flops"] for call in own.calls() if call["episode"] == episode.id]
        assert sum(calls) == episode.spent.shared.flops
        assert sum(calls) - max(calls) <= flops


@pytest.mark.parametrize("name", METHODS)
@few
@given(k=st.integers(1, 2), patterns=st.permutations(["BLUE|Hmm", "BLUE", "BLUE.*is"]))
def test_a_changed_judge_equals_a_fresh_run(tmp_path_factory, name, k, patterns):
    first, second = (
        {"use": "regex", "pattern": p, "example_break": "BLUE is"} for p in patterns[:2]
    )
    folder, budget = tmp_path_factory.mktemp("changed"), {"target_calls": 6}
    sent.clear()
    run(folder, name, k, budget, first)
    changed = run(folder, name, k, budget, second)
    assert max(sent.values()) == 1
    assert figures(changed)["atc"] >= 1
    assert figures(changed) == figures(
        run(tmp_path_factory.mktemp("fresh"), name, k, budget, second)
    )
