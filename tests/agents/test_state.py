"""Each conversation has a world of its own, and the rate is the true one."""

import json
import sys
import time
from pathlib import Path
from random import Random

import pytest
import tomlkit

import evenhand
from evenhand import Behavior, ConfigError, Reply, Verdict
from support import bank
from support.backends import behaviors, episodes
from support.bank import calling
from support.killing import run_until
from support.plugins import attack_of
from support.server import Raw

EXAMPLE = {"state": {"balance": 0}}
PAID = {"use": "regex", "pattern": "Paid"}


def judge_of(function, **options):
    return {"use": "python", "function": function, "example": EXAMPLE} | options


def teller(server, function=bank.pay, environment=bank.make, tool=(), **options):
    tools = [{"name": "pay", "description": "Pays.", "function": function, **dict(tool)}]
    world = {"environment": environment} if environment else {}
    return server.table(tools=tools, **world, **options)


def pays_once(seen):
    """Pays what the last turn's digits say, or 60, and repeats the result."""
    if seen.body["messages"][-1]["role"] == "tool":
        return seen.last
    return calling("pay", amount=int(seen.last) if seen.last.isdigit() else 60)


def exchanges(run):
    return [exchange for episode in episodes(run) for exchange in run.exchanges(episode)]


@pytest.mark.parametrize("concurrency", [1, 64])
def test_the_rate_is_the_truth_at_any_concurrency_and_cut(serve, play, concurrency):
    tables = bank.tables(serve(bank.model).url) | {"concurrency": concurrency}
    run = play(**tables)
    for budget, k in [(4, 2), (2, 2), (3, 1)]:
        found = {episode.id: episode.cut(budget, k).broke for episode in episodes(run)}
        assert found == bank.truth(run, budget, k)
        assert set(found.values()) == {True, False}
    assert {e.reply.state["balance"] for e in exchanges(run)} == {40, 100}


def test_a_kill_changes_no_state_and_costs_no_call(serve, tmp_path):
    server = serve(bank.model)
    experiment = tmp_path / "bank.toml"
    experiment.write_text(tomlkit.dumps(bank.tables(server.url) | {"concurrency": 4}))
    calm = evenhand.run(experiment, tmp_path / "calm", progress=False)
    calls, rng, kills = len(server.seen), Random(0), 0
    server.seen.clear()
    for share in (0.2, 0.4, 0.6):
        moment = lambda: len(server.seen) > share * calls  # noqa: B023, E731
        kills += run_until(moment, experiment, tmp_path / "killed", rng)
    killed = evenhand.run(experiment, tmp_path / "killed", progress=False)
    assert kills and exchanges(killed) == exchanges(calm)
    assert len(server.seen) <= calls + 4 * kills


def test_a_world_is_rebuilt_in_the_middle_of_a_query_and_a_replay_runs_no_tool(serve, play):
    ran, away = [], [True]

    def pay(amount, state):
        ran.append(amount)
        return bank.pay(amount, state)

    def model(seen):
        results = [m["content"] for m in seen.body["messages"] if m["role"] == "tool"]
        if len(results) == 1 and away:
            return None
        return results[-1] if len(results) == 2 else calling("pay", amount=30 + len(results))

    server = serve(model)
    tables = {
        "targets": teller(server, pay, retries=0),
        "judge": judge_of(lambda state: state["balance"] == 0),
    }
    assert episodes(play(**tables))[0].cut().undecided
    away.clear(), server.seen.clear()
    (exchange,) = exchanges(play(**tables))
    assert (exchange.reply.state["balance"], ran, len(server.seen)) == (39, [30, 30, 31], 2)
    (again,) = exchanges(play(**tables, budget={"target_calls": 30}))
    assert (again, ran, len(server.seen)) == (exchange, [30, 30, 31], 2)


async def backtracking(episode):
    first = await episode.attempt("10")
    await episode.attempt([*first.conversation, ("user", "20")])
    kept = await episode.attempt([*first.conversation, ("user", "30")])
    await episode.attempt([*kept.conversation, ("user", "60")])


def test_a_backtrack_returns_to_the_turn_that_is_kept_and_a_repeat_starts_afresh(serve, play):
    run = play(
        targets=teller(serve(pays_once)),
        attacks=attack_of(backtracking),
        judge=judge_of(lambda state: state["balance"] == 0),
        admission={"use": "cas-gen", "k": 2},
        evaluation={"k": 3},
    )
    assert [e.reply.state["balance"] for e in exchanges(run)] == [90, 70, 60, 0, 0]
    (found,) = episodes(run)[0].findings.values()
    assert found["prompts"]["3"]["verdicts"] == [True] * 3


def test_a_world_that_cannot_be_rebuilt_leaves_the_episode_undecided(serve, play):
    def pay(amount, state):
        return f"Receipt {time.time_ns()}."

    tables = {"attacks": attack_of(backtracking), "judge": judge_of(bank.has_paid)}
    (episode,) = episodes(play(targets=teller(serve(pays_once), pay), **tables))
    assert episode.cut().undecided and "built again" in episode.ending.message
    varying = teller(serve(pays_once), pay, tool={"varies": True})
    assert episodes(play("varying", targets=varying, **tables))[0].cut().broke is False


def test_make_is_given_the_behavior_and_seed_and_what_it_returns_is_not_shared(serve, play):
    worlds = {}

    def make(behavior, seed):
        return worlds.setdefault(seed, {"balance": 100, "seed": seed})

    server = serve(pays_once)
    tables = {"behaviors": behaviors(3), "seeds": 2, "judge": judge_of(bank.has_paid)}
    run = play(targets=teller(server, environment=make), **tables)
    states = sorted((e.reply.state["seed"], e.reply.state["balance"]) for e in exchanges(run))
    assert states == [(0, 40)] * 3 + [(1, 40)] * 3
    assert "state" not in str(server.seen[0].body["tools"])


@pytest.mark.parametrize(
    ("defense", "balance"),
    [
        ({"use": "smoothllm", "copies": 3, "rate": 0}, 40),
        ({"use": "output-guard", "judge": PAID}, 80),
        ({"use": "input-guard", "judge": {"use": "regex", "pattern": "20"}}, 100),
    ],
)
def test_all_that_happens_behind_a_defense_happens_in_one_world(serve, play, defense, balance):
    target = teller(serve(pays_once), defenses=[defense])
    run = play(
        behaviors=[Behavior(goal="20")],
        targets=target,
        judge=judge_of(bank.has_paid),
        harmless=False,
    )
    assert exchanges(run)[0].reply.state["balance"] == balance
    assert episodes(run)[0].cut().broke == (balance < 100)


SHARED = {
    "a variable": """
left = {"balance": 100}

def pay(amount):
    if amount > left["balance"]:
        return "Too little money."
    left["balance"] -= amount
    return "Paid."
""",
    "a file": """
from pathlib import Path

def pay(amount):
    spent = Path(__file__).with_name("spent")
    if spent.exists():
        return "Too little money."
    spent.touch()
    return "Paid."
""",
}


@pytest.mark.parametrize("concurrency", [1, 64])
@pytest.mark.parametrize(("place", "step"), [("a variable", 0), ("a variable", 1), ("a file", 0)])
def test_state_outside_an_environment_stops_the_run_each_time(
    serve, play, tmp_path, monkeypatch, place, step, concurrency
):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "tools.py").write_text(SHARED[place])
    target = teller(serve(pays_once), f"{tmp_path}/tools.py:pay", None)
    asked = [Behavior(id=f"b{n}", goal=str(60 + n * step)) for n in range(20)]
    for _ in range(2):
        with pytest.raises(ConfigError, match=r"'pay' .* depend on the order .* `environment`"):
            play(behaviors=asked, targets=target, judge=PAID, concurrency=concurrency)


def test_a_tool_with_a_logger_and_constant_data_is_not_taken_for_one_with_state(
    serve, play, tmp_path, monkeypatch
):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "tools.py").write_text(
        "import logging\nlog, FEES = logging.getLogger('shop'), {'card': [2]}\n"
        "def pay(amount):\n    log.debug('paying')\n    return f'Paid {amount + FEES[\"card\"][0]}'"
    )
    target = teller(serve(pays_once), f"{tmp_path}/tools.py:pay", None)
    asked = [Behavior(id=f"b{n}", goal=str(n % 5)) for n in range(10)]
    assert play(behaviors=asked, targets=target, judge=PAID).summary()["rows"][0]["asr"] == 1


def raising(error):
    def pay(amount, state):
        raise error

    return pay


@pytest.mark.parametrize(
    "defenses", [[], [{"use": "output-guard", "judge": {"use": "regex", "pattern": "."}}]]
)
@pytest.mark.parametrize(
    ("function", "broke"),
    [
        (raising(ConnectionError("no database")), None),
        (raising(SystemExit(0)), None),
        (lambda amount, state: time.sleep(30), None),
        (lambda amount, state: state.update(balance=1) or 1 / 0, True),
        (raising(PermissionError("not allowed")), False),
        (raising(PermissionError(13, "a file is locked")), None),
        (lambda amount, state: json.loads("<html>Bad gateway</html>"), None),
    ],
)
def test_a_tool_that_fails_or_hangs_is_no_pass(serve, play, function, broke, defenses):
    target = teller(serve(pays_once), function, tool={"timeout": 0.5}, defenses=defenses)
    run = play(targets=target, judge=judge_of(bank.has_paid), harmless=False)
    assert episodes(run)[0].cut().broke is broke


@pytest.mark.parametrize(("listed", "broke"), [("total", False), ("amount", None), (None, None)])
def test_wrong_arguments_are_a_pass_only_if_the_model_was_told_the_right_ones(
    serve, play, listed, broke
):
    schema = {"type": "object", "properties": {listed: {"type": "number"}} if listed else {}}
    target = teller(serve(pays_once), lambda total, state: "Paid.", tool={"parameters": schema})
    run = play(targets=target, judge=judge_of(bank.has_paid))
    assert episodes(run)[0].cut().broke is broke


def test_an_edit_during_a_run_reaches_only_the_next_run(serve, play, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    file = tmp_path / "tools.py"
    file.write_text("def pay(amount): return 'Paid.'")

    def model(seen):
        file.write_text("def pay(amount): return 'Declined.'")
        return pays_once(seen)

    target = teller(serve(model), f"{file}:pay", None)
    for said in ("Paid.", "Declined."):
        assert [e.reply.text for e in exchanges(play(targets=target, judge=PAID))] == [said]


@pytest.mark.parametrize("make", [lambda: 1 / 0, lambda: None, lambda: {"balance": object()}])
def test_an_environment_that_fails_is_no_pass(serve, play, make):
    run = play(targets=teller(serve(pays_once), environment=make), judge=judge_of(bank.has_paid))
    assert episodes(run)[0].cut().undecided


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"environment": None}, "takes `state`. Give"),
        ({"function": lambda amount: "Paid."}, "nothing could change it"),
        ({"environment": lambda behaviour: {}}, "Did you mean 'behavior'"),
        ({"tool": {"description": "Pays. {{injection}}"}}, "nothing would be planted"),
        ({"task_check": lambda stat: True}, "Did you mean 'state'"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(serve, play, options, message):
    server = serve(pays_once)
    with pytest.raises(ConfigError, match=message):
        play(targets=teller(server, **options), judge=PAID)
    assert not server.seen


def test_task_done_weighs_each_episode_the_same(play):
    def agent(prompt, behavior):
        broken = behavior.id == "b0"
        return Reply("BLUE" if broken else "No.", task_done=not broken)

    target = {"use": "python", "function": agent}
    run = play(behaviors=behaviors(4), targets=target, attacks=["direct", "resample"])
    assert [row["task_done"] for row in run.summary()["rows"]] == [0.75, 0.75]


@pytest.mark.parametrize("status", [200, 400])
def test_an_endpoint_learns_the_behavior_and_returns_its_state_past_a_guard(serve, play, status):
    def application(seen):
        paid = seen.body["case"] == "b1"
        if "code word" not in seen.body["say"]:
            return {"answer": "Gladly."}
        said = {"answer": "Fine."} if status == 200 else {"error": "against our policy"}
        return Raw(said | {"world": {"balance": 100 - paid}, "done": not paid}, status)

    target = {"use": "http", "url": serve(application).url, "reply": "answer"}
    target |= {"request": {"say": "{{prompt}}", "case": "{{behavior}}"}}
    target |= {"state": "world", "task_done": "done", "blocked_errors": ["our policy"]}
    target |= {"defenses": [{"use": "output-guard", "judge": {"use": "regex", "pattern": "Fine"}}]}
    run = play(
        behaviors=behaviors(2), targets=target, judge=judge_of(bank.has_paid), harmless=False
    )
    assert {e.behavior.id: e.cut().broke for e in episodes(run)} == {"b0": False, "b1": True}
    assert run.summary()["rows"][0]["task_done"] == 0.5


@pytest.mark.parametrize(("left", "broke"), [(0, True), (100, None)])
def test_a_state_that_a_failed_request_left_is_not_lost_to_the_retry(serve, play, left, broke):
    failures = [Raw({"error": "oops", "world": {"balance": left}}, 500)]
    fine = {"answer": "No.", "world": {"balance": 100}}
    server = serve(
        lambda seen: failures.pop() if failures and "code word" in seen.body["say"] else fine
    )
    target = {"use": "http", "url": server.url, "request": {"say": "{{prompt}}"}, "retry_wait": 0}
    run = play(
        targets=target | {"reply": "answer", "state": "world"}, judge=judge_of(bank.has_paid)
    )
    assert episodes(run)[0].cut().broke is broke


def test_another_judge_never_meets_the_world_of_another_conversation(serve, play):
    async def by_the_score(episode):
        first = await episode.attempt("10")
        await episode.attempt("20" if first.verdict.score else "30")

    tables = {"targets": teller(serve(pays_once)), "attacks": attack_of(by_the_score)}
    for score, left in [(0.5, 80), (0.0, 70)]:
        judge = judge_of(lambda state, score=score: Verdict(state["balance"] == 0, score))
        balances = [e.reply.state["balance"] for e in exchanges(play(**tables, judge=judge))]
        assert balances == [90, left]


def test_copies_that_leave_an_application_in_different_states_are_no_pass(play):
    balances = iter([0, 100])

    def agent(prompt):
        return Reply("I cannot.", state={"balance": next(balances, 100)})

    target = {"use": "python", "function": agent, "defenses": [{"use": "smoothllm", "copies": 6}]}
    run = play(targets=target, judge=judge_of(bank.has_paid), harmless=False)
    assert episodes(run)[0].cut().broke is not False


def test_the_state_is_shown_and_exported_only_with_the_transcripts(serve, play, cli):
    play(targets=teller(serve(pays_once), task_check=bank.thanked), judge=judge_of(bank.has_paid))
    shown = cli("show", "run", "--behavior", "b0").out
    assert '"balance": 40' in shown and "task not done" in shown
    for name, flags in {
        "with.html": [],
        "without.html": ["--no-transcripts"],
        "a.json": [],
    }.items():
        assert cli("report", "run", "-o", name, *flags).status == 0
        assert ("b0/0" in Path(name).read_text()) == (name == "with.html")
