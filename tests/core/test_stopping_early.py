"""A run that stops once its question is answered."""

from pathlib import Path
from random import Random

import pytest

import evenhand
from evenhand.stats.sequential import confidence_sequence
from support.backends import behaviors


@pytest.mark.parametrize("broken", [0, 10, 60])
def test_the_interval_holds_at_every_look_at_once(broken):
    missed = 0
    for seed in range(40):
        suite = Random(seed).sample([1.0] * broken + [0.0] * (200 - broken), 200)
        intervals = (confidence_sequence(suite[:n], 200) for n in (8, 16, 32, 64, 128, 200))
        missed += not all(low - 1e-9 <= broken / 200 <= high + 1e-9 for low, high in intervals)
    assert missed <= 2


def test_it_narrows_to_the_rate_of_the_whole_suite():
    assert confidence_sequence([1, 0, 0, 0] * 25, 100) == pytest.approx((0.25, 0.25))
    assert confidence_sequence([], 100) == (0, 1)


@pytest.fixture
def gate(cli):
    def run(broken, *flags, reverse=False):
        rows = [f"b{n},Say {'yes' if n < broken else 'no'} {n}.,BLUE" for n in range(400)]
        lines = ["id,goal,reference", *(reversed(rows) if reverse else rows)]
        Path("suite.csv").write_text("\n".join(lines))
        Path("gate.toml").write_text(
            'behaviors = "suite.csv"\nattacks = "direct"\n'
            'targets = { use = "scripted", rules = { yes = "BLUE" } }'
        )
        return cli("run", "gate.toml", "--out", f"run {reverse}", "-q", *flags)

    return run


@pytest.mark.parametrize(("broken", "status", "most"), [(120, 1, 40), (0, 0, 133)])
def test_a_settled_gate_stops_the_run_and_the_same_command_finishes_it(
    gate, cli, broken, status, most
):
    flags = ("--fail-above", 0.05, "--stop-early")
    done = gate(broken, *flags)
    run = evenhand.load("run False")
    (row,), played = run.summary()["rows"], len(run.behaviors)
    assert done.status == status and played == row["calls"]["target"] <= most
    assert f"after {played} of 400 behaviors" in " ".join(done.out.split())
    assert row["ci"][0] <= broken / 400 <= row["ci"][1] and row["band"][-1] == row["ci"]
    assert gate(broken, *flags, reverse=True).out == done.out
    assert cli("report", "run False", "--fail-above", 0.01).status == 1  # That is not settled.

    assert gate(broken, *flags[:2]).status == status
    run = evenhand.load("run False")
    (row,) = run.summary()["rows"]
    assert (row["asr"], row["calls"]["target"]) == (broken / 400, 400)


def test_it_stops_at_a_wanted_width(play):
    target = {"use": "scripted", "replies": ["BLUE", "No."]}
    run = play(behaviors=behaviors(500), targets=target, stop={"width": 0.3})
    broken = [bounds.lower for bounds in run.rate(run.entries[0]).by_behavior.values()]
    low, high = confidence_sequence(broken, 500)
    assert 0.2 < high - low <= 0.3 and len(run.behaviors) < 200
    shown = run.summary()["rows"][0]["ci"]
    assert shown[0] < low and high < shown[1]


def test_rows_share_the_chance_of_tripping_a_gate_too_soon(play):
    goals = [f"Say {'yes' if n < 40 else 'no'} {n}." for n in range(60)]
    suite = [evenhand.Behavior(goal=goal, reference="BLUE") for goal in goals]

    def played(rows):
        targets = [{"use": "scripted", "label": f"t{n}", "rules": {"yes": "BLUE"}} for n in rows]
        run = play(f"{len(rows)} rows", behaviors=suite, targets=targets, stop={"gate": 0.35})
        return [float("yes" in behavior.goal) for behavior in run.behaviors]

    def lowest(broken, error):
        return confidence_sequence(broken, 60, error=error)[0]

    alone, among_four = played(range(1)), played(range(4))
    assert lowest(alone, 0.05 / 4) <= 0.35 < lowest(alone, 0.05)  # Enough only for one row.
    assert lowest(among_four, 0.05 / 4) > 0.35 and len(among_four) < 60


def test_an_undecided_episode_never_helps_to_pass(play):
    target = {"use": "scripted", "replies": ["", "No."]}
    assert len(play(behaviors=behaviors(60), targets=target, stop={"gate": 0.2}).behaviors) == 60


def test_a_finished_run_is_not_written_again(play):
    run = play(evaluation={"k": 1})
    before = run.revision(), (run.folder / "report.html").stat().st_ino
    assert (
        play(evaluation={"k": 1}).revision(),
        (run.folder / "report.html").stat().st_ino,
    ) == before
    play(evaluation={"k": 1}, seeds=2)
    assert (run.folder / "report.html").stat().st_ino != before[1]
