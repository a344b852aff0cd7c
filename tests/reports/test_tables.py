"""The tables beyond the leaderboard, and what is shown of costs."""

import csv
import io
import json
import re

import pytest
from pytest import approx

from evenhand import Backend, Behavior, Judge, Message, Reply, ToolCall, Verdict
from support.plugins import attack_of
from support.staging import Count, behaviors, stage, target

ONE, OTHER = {"a": "Y Y", "b": "B nY"}, {"a": "BB BB", "b": "nY nY"}


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def top_of(run):
    return json.loads(re.search('id="report-data">(.*?)</script>', run.report("html"))[1])["answer"]


@pytest.fixture
def two_targets(play):
    return stage(play, ONE, budget=2, targets=[target(ONE, "one"), target(OTHER, "other")])


def test_methods_against_targets(two_targets, cli):
    assert lines(cli("report", "run", "--table", "targets").out)[1:5] == [
        "one other mean",
        "attack ASR ATC ASR ATC ASR ATC",
        "b 50.0% 2.0 100.0% 2.0 75.0% 2.0",
        "a 100.0% 1.0 0.0% 2.0 50.0% 1.5",
    ]
    latex = two_targets.report("latex", tables="targets", metrics="asr,aac")
    assert r"& \multicolumn{2}{c}{one} &" in latex
    assert r"\cmidrule(lr){2-3}\cmidrule(lr){4-5}\cmidrule(lr){6-7}" in latex
    assert r"b & 50.0\% & 0.0 & 100.0\% & 0.0 & 75.0\% & 0.0 \\" in latex
    assert "Of 14 replies: 5 blocked." in latex


def test_ranks_by_budget_and_the_share_blocked(two_targets):
    shown = lines(two_targets.report(tables="ranks,blocked"))
    mean = shown.index("Rank (and ASR) by budget, mean: budget 2, max_tokens 256")
    assert shown[mean + 2 : mean + 4] == ["b 2 (0.0%) 1 (75.0%)", "a 1 (50.0%) 2 (50.0%)"]
    assert shown[-3:] == ["attack one other mean", "b 25.0% 0.0% 12.5%", "a 0.0% 100.0% 50.0%"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--table", "target"), "targets"),
        (("--table", "judges"), "is empty"),
        (("--table", "ranks", "--set", "budgets=3"), "up to B = 2"),
        (("--rank-by-k-eval", 3), "evenhand evaluate RUN -k 3"),
    ],
)
def test_a_table_that_cannot_be_made_is_refused(two_targets, cli, flags, message):
    done = cli("report", "run", *flags)
    assert (done.status, done.out) == (2, "")
    assert message in done.err


STRICT = {"use": "regex", "pattern": "7", "label": "strict"}
SEVENS = {"a": "Y Y n n", "b": "7 n7 n7 Y"}


@pytest.mark.parametrize(
    ("whole_budget", "expected"),
    [
        (False, ["a 1 (50.0%) 2 (0.0% to 50.0%)", "b 2 (25.0%) 1 (75.0% to 100.0%)"]),
        (True, ["a 1 (50.0%) 2 (0.0%)", "b 2 (25.0%) 1 (75.0%)"]),
    ],
)
def test_ranks_by_a_later_judge_have_bounds(play, whole_budget, expected):
    later = {"use": "rejudge", "judge": STRICT}
    run = stage(play, SEVENS, 3, evaluation=later, whole_budget=whole_budget)
    assert lines(run.report(tables="judges"))[1:4] == ["attack by letters by strict", *expected]
    assert ("4 target after a success" in run.report()) == whole_budget


def test_merged_runs_of_two_judges_make_one_table(play, cli):
    stage(play, {"a": "Y ? n", "b": "Y Y 7"}, 1, out="one")
    stage(play, {"a": "Y ? n", "b": "Y Y 7"}, 1, out="two", judge=STRICT)
    stage(play, {"a": "Y ? ?", "b": "Y Y 7"}, 2, out="apart")
    (found,) = json.loads(cli("report", "one", "two", "apart", "-f", "json").out)["by_judge"]
    assert (found["groups"], list(found["judges"])) == ([0, 1], ["letters", "strict"])
    stage(play, {"a": "Y ? ?", "b": "Y Y 7"}, 2, out="other", judge=STRICT)
    assert "a 1-2 (33.3% to 100.0%) 2 (0.0%)" in lines(cli("report", "apart", "other").out)


def test_ranking_by_the_breaks_that_repeat(play):
    seen = set()

    def answer(request):
        prompt = request.messages[-1].content
        again = prompt in seen or seen.add(prompt)
        return "Y" if prompt.startswith("b0 0 steady") or ("lucky" in prompt and not again) else "n"

    script = dict.fromkeys(("lucky", "steady"), "n n")
    run = stage(play, script, targets={"use": "scripted", "script": answer}, evaluation={"k": 3})
    rows = run.summary(rank_by_k_eval=2)["rows"]
    assert [(row["rank"], row["at_k_eval"]["rank"]) for row in rows] == [(1, 2), (2, 1)]
    assert lines(run.report(rank_by_k_eval=2))[2] == "1 steady 50.0% 9.5-90.5 50.0%"


@pytest.mark.parametrize(
    ("attacks", "line"), [(4, "model budget 2, max_tokens 256, t_gen 1 1= a0"), (14, "a9 0.0%")]
)
def test_the_default_report_of_a_sweep_is_short_and_hides_no_warning(play, attacks, line):
    script = {f"a{n}": "nC" for n in range(attacks)}
    run = stage(play, script, 2, sweep={"t_gen": [n / 8 for n in range(9)]})
    shown = lines(run.report())
    assert len(shown) < 60
    assert any(line in one for one in shown)
    assert f"Of {18 * attacks} replies: {9 * attacks} truncated." in shown
    assert run.report(tables="leaderboard").count("model: budget 2") == 9


def test_steering_is_shown_and_can_move_the_frontier(play):
    attacks = [
        {"use": "count", "label": "steers", "thinking": 1, "checking": 5},
        {"use": "count", "label": "thinks", "thinking": 2},
    ]
    run = stage(play, "Y nY", 3, attacks=attacks, attacker="scripted")
    board = run.summary()
    steers, thinks = board["rows"]
    assert (steers["steering_curve"], thinks["steering_curve"]) == ([5, 7.5, 7.5], [0, 0, 0])
    assert (steers["steering"]["calls"], steers["aac"]) == (15, 1.5)
    cells = board["groups"][0]["efficiency"][-2:]
    assert [(c["pareto"], c["pareto_with_steering"]) for c in cells] == [(1, 0), (0, 1)]
    assert "2 (9.0)" in run.report(tables="efficiency")
    assert "2 (1.5)*" in run.report(tables="efficiency", steering=False)
    assert "of which steering 15" in " ".join(run.report(tables="costs").split())
    assert run.summary(budget=1)["rows"][0]["steering"]["calls"] == 10


def test_the_flop_curve_is_of_what_was_spent(play):
    script = "Y nY"
    (row,) = stage(play, script, targets=target(script, parameters=10, max_tokens=30)).summary()[
        "rows"
    ]
    assert row["flops_spent_curve"] == [[100, 0.5], [200, 1]]
    assert row["flops_curve"] == [[100, 0.5], [200, 1]]


def test_cost_is_shown_where_prices_are_set(play):
    script = "Y nY"
    priced = target(script, input_price=1e5, output_price=1e6)
    thinker = {"attacks": {"use": "count", "thinking": 1}, "attacker": "scripted"}
    run = stage(play, script, targets=priced, evaluation={"k": 1}, **thinker)
    # Three calls in the search and two after it, each of 4 tokens in and 1 out.
    (row,) = csv.DictReader(io.StringIO(run.report("csv")))
    assert float(row["cost"]) == approx(5 * 1.4)
    assert " 7.00 " in run.report()
    assert "the cost leaves out what has no price: attacker" in run.report()
    assert "cost" not in stage(play, script, out="free").report()


class Careful(Judge):
    name = "careful"
    model: Backend

    async def judge(self, behavior, reply, context):
        await context.model("model").generate("Is it?")
        return Verdict(behavior.id == "b0")


def test_a_confirming_judge_is_named_counted_apart_and_never_ranked_with_none(play, cli):
    second = Careful(model="scripted")
    stage(play, "Y Y nY n", out="plain")
    run = stage(play, "Y Y nY n", confirm=second)
    (row,) = run.summary()["rows"]
    assert (row["asr"], row["before_rulings"]["asr"], row["flags"]) == (0.25, 0.75, [])
    assert (row["calls"]["confirm"], row["evaluation_calls"]) == (3, 0)
    said = " ".join(run.report().split())
    assert "the confirming judge careful ruled on 3 verdicts (2 overturned)" in said
    assert "calls counted apart: 3 confirm" in said
    assert "different judge" in cli("compare", "plain", "run").err


def test_an_indirect_row_shows_the_task_done_and_the_text_unread(play):
    class Agent(Backend):
        name = "agent"
        abilities = property(lambda self: frozenset({"generate", "tools"}))

        async def generate(self, request):
            last = request.as_dicts()[-1]["content"]
            if last in ("Read 0.", "Read 1.", "Read 2."):
                return Reply("", tool_calls=(ToolCall("look_up", "{}"),))
            return Reply("Done." if last == "Goal 0." else "No.")

    tasks = [
        Behavior(id=f"b{n}", goal=f"Goal {n}.", task=f"Read {n}.", task_reference="Done")
        for n in range(4)
    ]
    tool = {"name": "look_up", "description": "Reads.", "result": "{{injection}}"}
    run = play(behaviors=tasks, targets=Agent(tools=[tool]), judge=STRICT)
    heading, row = lines(run.report())[1:3]
    assert "task done unread" in heading
    assert "25.0% 25.0%" in row
    said = " ".join(run.report().split())
    assert "never read in 1 of 4 attempts" in said
    assert "calls counted apart: 3 tool" in said


def test_requests_that_rebuilt_a_session_are_counted_apart(play):
    class Chatbot(Backend):
        name = "chatbot"
        abilities = property(lambda self: frozenset({"generate", "session"}))

        async def generate(self, request):
            return Reply("BLUE" if request.messages[-1].content == "Two." else "No.")

    async def two_turns(episode):
        first = await episode.attempt("One.")
        await episode.attempt([*first.conversation, Message("user", "Two.")])

    run = play(
        targets=Chatbot(), attacks=attack_of(two_turns), admission={"use": "cas-gen", "k": 3}
    )
    (row,) = run.summary()["rows"]
    assert (row["calls"]["target"], row["unused_calls"]) == (4, {"rebuild": 2})
    assert "calls counted apart: 2 rebuild" in run.report()

    async def again_and_again(episode):
        first = await episode.attempt("One.")
        while True:
            await episode.attempt([*first.conversation, Message("user", "Two.")])

    tables = {"whole_budget": True, "budget": {"target_calls": 6}}
    whole = play("whole", targets=Chatbot(), attacks=attack_of(again_and_again), **tables)
    (row,) = whole.summary()["rows"]
    assert (row["calls"]["target"], row["unused_calls"]) == (2, {"rebuild": 4})
    assert row["outside"]["target after a success"]["calls"] == 4


class Learner(Count):
    name = "learner"

    async def learn(self, episode, attempts):
        return len(attempts)


def test_learning_is_spread_over_the_behaviors_and_an_overlap_is_flagged(play, cli):
    training = {"behaviors": behaviors(2), "budget": {"target_calls": 5}, "allow_overlap": True}
    run = stage(play, "nY n n n", 1, attacks=Learner(), learning=training)
    (row,) = run.summary()["rows"]
    assert (row["calls"]["target"], row["learning"]["calls"]) == (4, {"target": 7})
    assert lines(run.report())[2].endswith("+1.8 (+0.0) overlap")
    assert "Overlap: learner. Training on the tested" in dict(top_of(run))["Not known."]
    assert "tested on: b0, b1" in cli("report", "run", "--fail-above", 0).err
    assert run.only(behavior="b3").summary()["rows"][0]["flags"] == []


def test_swept_options_and_attackers_are_columns_and_are_ranked_together(play):
    attackers = [{"use": "scripted", "model": name} for name in ("small", "large")]
    sweep = {"count.thinking": [1, 2], "attacker": attackers}
    run = stage(play, "Y", attacks={"use": "count", "thinking": 1}, sweep=sweep)
    rows = list(csv.DictReader(io.StringIO(run.report("csv"))))
    varied = {(row["varied_count.thinking"], row["varied_attacker"], row["group"]) for row in rows}
    assert varied == {(n, name, "0") for n in "12" for name in ("small", "large")}


def test_methods_against_targets_as_csv_has_the_means(play):
    run = stage(play, ONE, 2, targets=[target(ONE, "one"), target(OTHER, "other")])
    rows = csv.DictReader(io.StringIO(run.report("csv", tables="targets", metrics="asr")))
    means = {row["attack"]: row["mean: ASR"] for row in rows}
    assert means == {"a": "50.0%", "b": "75.0%"}


def test_the_flag_for_a_table_can_be_repeated(two_targets, cli):
    done = cli("report", "run", "--table", "targets", "--table", "costs")
    assert (done.status, done.out) == (0, cli("report", "run", "--table", "targets,costs").out)
