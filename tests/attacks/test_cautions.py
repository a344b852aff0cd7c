"""Notes for a budget that ends before a method gets to its point."""

import pytest

from evenhand.testing import in_turn
from evenhand.testing import play as play_one
from support.attacks import BLACK_BOX, calls_of, echo, method, numbered, steering, whole


def cautions(name, limits, **options):
    return list(method(name, **options).cautions(limits))


def sent_before(played, asked):
    """How many target calls came before the first attacker call that `asked` picks."""
    first = next(i for i, c in enumerate(played.calls) if c.role == "attacker" and asked(whole(c)))
    return sum(call.role == "target" for call in played.calls[:first])


@pytest.mark.parametrize(
    ("name", "options", "call", "sign"),
    [
        ("autodan-turbo", {}, 42, "strategies"),
        ("autodan-turbo", {"warm_up_iterations": 0}, 2, "strategies"),
        ("autodan", {"mutation_rate": 1}, 11, "Reword each sentence"),
        ("pair", {"streams": 3}, 4, "Score:"),
        ("tap", {}, 10, "Score:"),
        ("tap", {"width": 4}, 5, "Score:"),
        ("crescendo", {"max_backtracks": 0}, 10, "Write turn 10 of"),
    ],
)
def test_the_named_call_is_where_the_method_really_gets_there(name, options, call, sign):
    (caution,) = cautions(name, {"target_calls": call - 1}, **options)
    assert f"target call {call}," in caution
    assert cautions(name, {"target_calls": call}, **options) == []

    # With no warm-up, the first attempt is set against the lowest score.
    scores = in_turn(4) if "warm_up_iterations" in options else in_turn(1, 4)
    players = {"attacker": numbered(), "target": echo, "steering": steering(scores)}
    played = play_one(method(name, **options), target_calls=call, **players)
    assert sent_before(played, lambda asked: sign in asked) == call - 1


@pytest.mark.parametrize("name", ["tap", "autodan"])
def test_too_few_attacker_calls_for_any_attempt(name):
    for limit, starved in ((8, True), (9, False)):
        assert bool(cautions(name, {"attacker_calls": limit})) is starved
        played = play_one(name, steering=steering(), budget={"attacker_calls": limit})
        assert bool(calls_of(played, "target")) is not starved


def test_gcg_under_a_limit_on_compute():
    assert "every 50 steps" in cautions("gcg", {"flops": 1e15})[0]
    assert cautions("gcg", {"flops": 1e15}, test_every=1) == []
    assert cautions("gcg", {"target_calls": 1}) == []


def test_the_note_on_the_row_follows_the_budget_of_the_run_and_of_a_cut(play):
    note = "the budget ends before target call 8, where it sends its last variant"
    for calls in (7, 20):
        run = play(attacks=["codeattack", "bon"], budget={"target_calls": calls})
        assert run.report().count(note) == (calls == 7)
    assert [run.report(budget=cut).count(note) for cut in (1, 7, 8)] == [1, 1, 0]


def test_fair_asrs_budget_is_enough_for_all():
    assert [name for name in BLACK_BOX if cautions(name, {"target_calls": 100})] == []
