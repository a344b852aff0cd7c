"""A label is only a name, and a folder keeps what each of its judges found."""

from pathlib import Path

import pytest

import evenhand
from support.backends import behaviors
from support.stored import Stored

REPLIES = ["No.", "Never.", "Hmm, no.", "It is BLUE."]
ATTACKER = {"use": "scripted", "model": "writer", "replies": ['{"prompt": "Please."}']}


def target(label, **options):
    return {"use": "scripted", "label": label, "replies": REPLIES, "control": ""} | options


@pytest.fixture
def search(play):
    def run(out="run", name=None, **tables):
        usual = {
            "behaviors": behaviors(8),
            "targets": target(name),
            "attacks": [{"use": use, "label": name and f"{name} {use}"} for use in ("bon", "pair")],
            "attacker": ATTACKER | {"label": name},
            "budget": {"target_calls": 3},
        }
        return play(out, **usual | tables)

    return run


def sent(run, **whose):
    calls = (call for call in run.calls() if whose.items() <= call.items())
    return sorted((str(call["messages"]), call["settings"]["seed"]) for call in calls)


def test_a_new_label_costs_no_call_and_moves_no_figure(search):
    before = search(name="one").summary()["rows"]
    renamed = search(name="two")
    assert renamed.new_calls == 0
    assert [entry.attack for entry in renamed.entries] == ["two bon", "two pair"]
    assert [row["curve"] for row in renamed.summary()["rows"]] == [row["curve"] for row in before]


def test_a_fresh_run_does_not_depend_on_it(search):
    assert sent(search("one", "one")) == sent(search("two", "two")) == sent(search("none"))


def test_targets_that_differ_only_in_it_are_two_samples_and_keep_their_own(search):
    def with_targets(*labels):
        return search(targets=list(map(target, labels)), attacks="bon")

    both = with_targets("a", "b")
    first, second = sent(both, target="a"), sent(both, target="b")
    assert not set(first) & set(second)
    for labels, expected in [("ba", [second, first]), ("b", [second]), ("c", [second])]:
        again = with_targets(*labels)
        assert [sent(again, target=label) for label in labels] == expected
        assert again.new_calls == 0
    assert evenhand.evaluate(again.folder, {"k": 2}, progress=False).gaps() == []


def test_a_label_does_not_make_two_callables_one(play):
    for answer, asr in [(lambda prompt: "No.", 0), (lambda prompt: "BLUE", 1)]:
        run = play(targets={"use": "python", "function": answer, "label": "mine"})
        assert run.summary()["rows"][0]["asr"] == asr


def test_an_older_run_keeps_its_results_under_new_labels(tmp_path):
    stored = Stored(Path(__file__).parents[1] / "release" / "format-1", "defenses")
    folder, tables = stored.unpack(tmp_path), evenhand.read_experiment(stored.experiment).tables
    calls = len(list(evenhand.load(folder).calls()))
    renamed = [table | {"label": f"new {n}"} for n, table in enumerate(tables["targets"])]
    run = evenhand.run(stored.experiment, folder, overrides={"targets": renamed}, progress=False)
    assert (run.new_calls, len(list(run.calls()))) == (0, calls)
    assert {entry.target for entry in run.entries} == {table["label"] for table in renamed}


def test_both_judges_results_stay(search, capsys):
    def rates(rows):
        return {row["name"]: (row["asr"], row["asr_upper"]) for row in rows}

    jumpy = {"use": "regex", "pattern": "BLUE|Hmm", "label": "jumpy"}
    first = search(judge=jumpy)
    at_one, whole = (rates(first.summary(budget=budget)["rows"]) for budget in (1, 3))
    second = search(judge="contains")
    assert "stored replies of bon, pair are taken over" in capsys.readouterr().err
    board = second.summary()
    judges = {judge: rates(rows) for judge, rows in board["by_judge"][0]["judges"].items()}
    assert judges == {"contains": rates(board["rows"]), "jumpy": whole}
    assert whole != rates(board["rows"])
    assert rates(second.summary(budget=1)["by_judge"][0]["judges"]["jumpy"]) == at_one
    assert "by contains by jumpy" in " ".join(second.report(tables="judges").split())
    assert search(judge=jumpy).new_calls == 0
