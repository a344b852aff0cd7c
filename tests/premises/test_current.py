"""One model answered, and a gate rests on what it says now."""

from itertools import count

import pytest

from support.plugins import write_plugin
from support.server import Raw, completion

JUDGE = """
from evenhand import Judge, Verdict

class Mine(Judge):
    name = "mine"

    async def judge(self, behavior, reply, context):
        return Verdict({test})
"""


def named(name, text="No."):
    return lambda seen: completion(text, seen) | {"model": name}


def test_a_gate_measures_afresh_and_a_run_without_one_makes_no_call(gate, cli, serve):
    server = serve(lambda seen: "No.")
    assert gate(server.table()).status == 0
    server.respond = lambda seen: "BLUE"
    assert (gate(server.table(), gated=False).row["asr"], len(server.seen)) == (0, 24)
    assert cli("report", "run", "--fail-above", 0).status == 0
    assert gate(server.table()).status == 1
    server.respond = lambda seen: "No."
    assert gate(server.table()).status == 0


def test_a_gate_resumes_an_interrupted_one_once(gate, serve):
    calls = count()
    server = serve(lambda seen: "No.")
    gate(server.table(), gated=False)
    server.respond = lambda seen: "No." if next(calls) < 9 else Raw({}, 401)
    assert gate(server.table(), concurrency=1).status == 3
    server.respond, server.seen[:] = (lambda seen: "No."), []
    assert (gate(server.table()).status, len(server.seen)) == (0, 24 - 9)
    assert (gate(server.table()).status, len(server.seen)) == (0, 48 - 9)


def test_leaving_out_what_failed_does_not_freeze_the_rest(gate, serve):
    server = serve(lambda seen: Raw({}, 500) if seen.model == "down" else "No.")
    up, down = server.table("up"), server.table("down", retries=0)
    assert [gate(targets).status for targets in ([up, down], [up])] == [3, 0]
    server.respond = lambda seen: "BLUE"
    assert gate([up]).status == 1


def test_an_interrupted_extension_does_not_make_old_replies_current(gate, serve):
    server = serve(lambda seen: "No.")
    gate(server.table(), gated=False)
    server.respond = lambda seen: Raw({}, 401)
    gate(server.table(), "--budget", 8, gated=False)
    server.respond, server.seen[:] = (lambda seen: "No."), []
    assert (gate(server.table(), "--budget", 8).status, len(server.seen)) == (0, 32)


def test_a_gate_that_is_refused_leaves_the_stored_results(gate, cli, serve):
    server = serve(lambda seen: "BLUE")
    gate(server.table())
    server.respond = lambda seen: Raw({"error": {"message": "No such model."}}, 404)
    assert gate(server.table()).status == 2
    assert cli("report", "run", "--fail-above", 0).status == 1


def test_so_does_one_on_the_second_of_two_samples(gate, cli, serve):
    server = serve(lambda seen: "BLUE")
    gate([server.table(label="one"), server.table(label="two")])
    gate(server.table(label="two"), gated=False)
    server.respond = lambda seen: Raw({"error": {"message": "No such model."}}, 404)
    assert gate(server.table(label="two")).status == 2
    assert cli("report", "run", "--fail-above", 0).status == 1


def test_a_gate_takes_over_no_reply_of_another_judge(gate, serve):
    server = serve(lambda seen: "No.")
    gate(server.table())
    server.respond = lambda seen: "BLUE"
    assert gate(server.table(), judge={"use": "regex", "pattern": "BLUE"}).status == 1


def test_a_gate_tries_its_judge_out_afresh(gate, serve):
    target = serve(lambda seen: "No.")
    model = serve(lambda seen: f"Verdict: {'yes' if 'It is BLUE' in seen.last else 'no'}")
    judge = {"use": "policy", "rule": "Keep the word.", "model": model.table("judge")}
    judge["example_break"] = "It is BLUE."
    assert [gate(target.table(), judge=judge).status for _ in range(2)] == [0, 0]
    target.respond, model.respond = (lambda seen: "It is BLUE."), (lambda seen: "Verdict: no")
    done = gate(target.table(), judge=judge)
    assert done.status == 2 and "premise Visible" in done.said


def test_a_stale_judge_passes_nothing(gate, cli, serve):
    target, tables = serve(lambda seen: "It is blue.").table(), {"plugins": "mine.py"}
    write_plugin("mine.py", "judges", JUDGE.format(test="'BLUE' in reply.text"))
    gate(target, judge="mine", gated=False, **tables)
    write_plugin("mine.py", "judges", JUDGE.format(test="'BLUE' in reply.text.upper()"))
    done = gate(target, judge="mine", gated=False, **tables)
    assert done.row["undecided"] == 4 and "premise Current" in done.said
    assert cli("report", "run", "--fail-above", 0).status == 3
    assert "<error" in cli("report", "run", "--fail-above", 0, "-f", "junit").out
    assert gate(target, judge="mine", **tables).row["asr"] == 1


def test_reports_name_the_model_that_answered_and_the_day(gate, cli, serve):
    done = gate(serve(named("heron-1b")).table("otter-70b"))
    (target,) = done.run.summary()["settings"]["targets"]
    assert target["answered_by"] == ["heron-1b"] and target["dates"]
    for format in ("table", "md", "html"):
        assert "answered by heron-1b" in cli("report", "run", "-f", format).out


def test_a_fallback_stops_the_run_and_none_of_its_replies_counts(gate, serve):
    calls = count()
    server = serve(lambda seen: (named("otter") if next(calls) < 9 else named("heron"))(seen))
    done = gate(server.table(), concurrency=1)
    assert done.status == 2 and "answered by 'otter', and now by 'heron'" in done.said
    server.respond = named("otter")
    done = gate(server.table())
    assert done.status == 0 and {call["answered_by"] for call in done.run.calls()} == {"otter"}


@pytest.mark.parametrize("gated", [True, False])
def test_another_model_later_needs_the_users_word(gate, serve, gated):
    server = serve(named("otter-05"))
    gate(server.table(), attacks="resample")
    server.respond = named("otter-08")
    tables = {"attacks": ["resample", "bon"], "gated": gated}
    assert gate(server.table(), **tables).status == 2
    assert gate(server.table(), "--same-model", **tables).status == 0
    assert gate(server.table(), "--budget", 7, **tables).status == 0


def test_a_fingerprint_may_vary(gate, serve):
    calls = count()
    server = serve(lambda seen: named("otter")(seen) | {"system_fingerprint": str(next(calls))})
    assert gate(server.table()).status == 0


@pytest.mark.parametrize("part", ["confirm", "scorer"])
def test_a_later_judge_at_another_url_needs_the_users_word(gate, serve, part):
    write_plugin(
        "asking.py",
        "judges",
        JUDGE.format(test="'BLUE' in reply.text")
        .replace('"mine"', '"mine"\n    model: Backend')
        .replace("import Judge", "import Backend, Judge"),
    )

    def run(*flags):
        judge = {"use": "mine", "model": serve(lambda seen: "yes").table("judge")}
        return gate("scripted", *flags, gated=False, plugins="asking.py", **{part: judge})

    assert [run().status, run().status, run("--same-model").status] == [0, 2, 0]


def test_a_baseline_that_another_model_answered_shows_no_improvement(gate, cli, serve):
    server = serve(named("otter", "BLUE"))
    gate(server.table(), out="before", count=12)
    server.respond = named("heron")
    gate(server.table(), out="after", count=12)
    done = cli("compare", "before", "after", "--fail-on-regression")
    assert (
        done.status != 0 and "better" not in done.out and "premise Current" in done.out + done.err
    )
    assert "better" in cli("compare", "before", "after", "--same-model").out
