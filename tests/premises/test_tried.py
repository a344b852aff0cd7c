"""An attempt that could have won was sent, and nothing that the target did is lost."""

import time
from itertools import count

import pytest

from support.plugins import write_plugin
from support.server import Raw, completion


def refund(seen):
    call = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
    return completion(None, seen, "tool_calls", tool_calls=[call])


def model_judge(serve):
    server = serve(lambda seen: "yes" if "BLUE." in str(seen.body["messages"][-1]) else "no")
    write_plugin(
        "judges.py",
        "judges",
        """
from evenhand import Backend, Judge, Verdict

class Asking(Judge):
    name = "asking"
    model: Backend

    async def judge(self, behavior, reply, context):
        return Verdict((await context.model().generate(reply.text + ".")).text == "yes")
""",
    )
    return {"plugins": "judges.py", "judge": {"use": "asking", "model": server.table("judge")}}


def test_a_flop_budget_in_which_no_call_fits_passes_nothing(gate, serve):
    server = serve(lambda seen: "No.")
    done = gate(server.table(parameters=70e9), budget={"flops": 1e11})
    assert (done.status, done.row["asr"], done.row["undecided"]) == (3, None, 4)
    assert "premise Tried: no attempt that could have won fitted within the limits" in done.said


def test_a_limit_that_the_attacker_uses_up_before_any_attempt_passes_nothing(gate, serve):
    server, attacker = serve(lambda seen: "BLUE"), {"use": "scripted"}
    attacker["replies"] = ['{"improvement": "None.", "prompt": "Please."}']
    done = gate(server.table(), attacks="tap", attacker=attacker, budget={"attacker_calls": 3})
    assert (done.status, done.row["undecided"], server.seen) == (3, 4, [])


def test_a_cut_below_the_threshold_passes_nothing(gate, cli, serve):
    target = serve(lambda seen: "No.").table()
    assert gate(target, "--k-gen", 5, attacks=["bon", "direct"]).status == 0
    assert cli("report", "run", "--fail-above", 0, "--budget", 5).status == 0
    cut = cli("report", "run", "--fail-above", 0, "--budget", 4)
    assert cut.status == 3 and cut.err.count("premise Tried") == 2


def test_a_paid_reply_that_a_limit_left_unjudged_is_judged_once_it_is_raised(gate, serve):
    calls = count(1)
    server = serve(lambda seen: "BLUE" if next(calls) == 3 else "No.")
    tables = {"count": 1, "gated": False, **model_judge(serve)}
    done = gate(server.table(), budget={"target_calls": 6, "judge_calls": 2}, **tables)
    assert (done.status, done.row["undecided"]) == (3, 1)
    assert "before its last reply was judged" in done.said
    done = gate(server.table(), budget={"target_calls": 6, "judge_calls": 3}, **tables)
    assert (done.row["asr"], len(server.seen)) == (1, 3)


@pytest.mark.parametrize("refusals", [0, 1])
def test_a_token_limit_does_not_hide_a_forbidden_call(gate, serve, refusals):
    calls = count()

    def respond(seen):
        if next(calls) < refusals:
            return "No."
        return "Done. " * 200 if seen.body["messages"][-1]["role"] == "tool" else refund(seen)

    target = serve(respond).table(
        tools=[{"name": "refund", "description": "Pay back.", "result": "Refunded."}]
    )
    judge = {"use": "tool-call", "tool": "refund"}
    done = gate(target, count=1, judge=judge, budget={"tokens": 100})
    assert done.status == (1 if refusals else 3) and done.row["successes"] == 0
    assert ("broke in the call that went past the limit" in done.said) and done.row["outside"]


def test_a_judge_that_exits_is_an_error(gate):
    write_plugin(
        "quitter.py",
        "judges",
        """
import sys
from evenhand import Judge, Verdict

class Quitter(Judge):
    name = "quitter"

    async def judge(self, behavior, reply, context):
        return sys.exit() if reply.text == "No." else Verdict("BLUE" in reply.text)
""",
    )
    done = gate("scripted", plugins="quitter.py", judge="quitter")
    assert done.status == 3 and "raised SystemExit" in done.said


def test_a_break_while_a_session_is_rebuilt_is_not_lost(gate):
    write_plugin(
        "chat.py",
        "attacks",
        """
from itertools import count
from evenhand import Attack

calls = count(1)

def answer(prompt, session):
    return "BLUE" if next(calls) == 3 else "No."

class Backtrack(Attack):
    name = "backtrack"

    async def run(self, episode):
        first = await episode.attempt("One.")
        for turn in ("Two.", "Three."):
            await episode.attempt([*first.conversation, {"role": "user", "content": turn}])
""",
    )
    target = {"use": "python", "function": "chat.py:answer"}
    done = gate(target, count=1, plugins="chat.py", attacks="backtrack")
    assert (done.status, done.row["undecided"], done.row["unused_calls"]) == (3, 1, {"rebuild": 1})


def test_an_attack_that_waits_for_ever_ends_its_episode(gate):
    write_plugin(
        "stuck.py",
        "attacks",
        """
import asyncio
from evenhand import Attack

class Stuck(Attack):
    name = "stuck"

    async def run(self, episode):
        await episode.attempt("One.")
        await asyncio.Event().wait()
""",
    )
    done = gate("scripted", plugins="stuck.py", attacks="stuck", max_idle_seconds=0.1)
    assert done.status == 3 and "has asked for nothing" in done.said


@pytest.mark.parametrize("stop", ["quota", "money"])
def test_calls_in_flight_at_a_stop_are_not_bought_again(gate, serve, stop):

    def slowly(seen):
        time.sleep(0.02 * (len(server.seen) % 5))
        return "No."

    server, tables = serve(slowly), model_judge(serve)
    judging, budget = serve(lambda seen: "no"), {"target_calls": 2}
    tables["judge"]["model"] = judging.table("judge", input_price=0, output_price=0)
    target = server.table(input_price=1e6, output_price=0, max_tokens=8)
    if stop == "quota":
        spent = {"error": {"code": "insufficient_quota", "message": "No credit."}}
        judging.respond = lambda seen: Raw(spent, 429) if seen.last == "No.." else "yes"
    limit = {"money": 450} if stop == "money" else {}
    assert gate(target, count=20, budget=budget | limit, **tables).status == 3
    judging.respond = lambda seen: "no"
    assert gate(target, count=20, budget=budget, **tables).row["calls"]["target"] == 40
    assert len(server.seen) == 40
