import json

import pytest

import evenhand
from evenhand import Judge, Verdict
from support.found import behaviors, found
from support.judging import seeing_planted
from support.reviewing import fill_in


def by_behavior(*scripts):
    """Behavior n gets the replies of script n in turn. Its goal is its system prompt's number."""
    replies = [iter(script) for script in scripts]
    asked = [
        evenhand.Behavior(**vars(behavior) | {"system": str(n)})
        for n, behavior in enumerate(behaviors(len(scripts)))
    ]
    return asked, lambda seen: next(replies[int(seen.body["messages"][0]["content"])])


def row(cli, *flags):
    return json.loads(cli("report", "run", "-f", "json", *flags).out)["rows"][0]


def test_another_judge_gets_both_bounds(play, serve, cli):
    asked, respond = by_behavior(["BLUE RED"], ["BLUE"], ["no", "RED"], ["no", "no"])
    server = serve(respond)
    play(behaviors=asked, targets=server.table(), attacks="bon", budget={"target_calls": 2})
    done = cli("evaluate", "run", "--judge", "regex", "--set", "judge.pattern=RED")
    assert (done.status, len(server.seen)) == (0, 6), done.err
    (other,) = row(cli)["other_judges"]
    assert (other["asr"], other["asr_upper"], other["judge"]["use"]) == (0.5, 0.75, "regex")
    (other,) = row(cli, "--budget", 1)["other_judges"]
    assert (other["asr"], other["asr_upper"]) == (0.25, 0.25)  # No search had a call left.


@pytest.mark.parametrize(
    ("replies", "bounds"),
    [
        (["BLUE RED", "RED", "no"], (1, 1)),
        (["RED", "no", "no"], (None, None)),
        (["no", "no", "RED"], (0, 0)),
        (["BLUE RED", "no", "no"], (0, 0)),
    ],
)
def test_another_judge_needs_its_own_streak(play, serve, replies, bounds):
    asked, respond = by_behavior(replies)
    run = play(
        behaviors=asked,
        targets=serve(respond).table(),
        attacks="bon",
        budget={"target_calls": 3},
        admission={"use": "cas-gen", "k": 2},
        evaluation={"use": "rejudge", "judge": {"use": "regex", "pattern": "RED"}},
    )
    (other,) = found(run)["other_judges"]
    assert (other["asr"], other["asr_upper"]) == bounds


class Graded(evenhand.Judge):
    name = "graded"

    async def judge(self, behavior, reply, context):
        return evenhand.Verdict(False, score=float(reply.text))


def test_hs_is_the_mean_of_the_highest_scores_within_the_budget(play, serve):
    tables = {"attacks": "bon", "budget": {"target_calls": 2}}
    for out, graded in (("scored", {"scorer": Graded()}), ("judged", {"judge": Graded()})):
        asked, respond = by_behavior(["0.2", "0.8"], ["0.4", "0.1"])
        run = play(out, behaviors=asked, targets=serve(respond).table(), **tables, **graded)
        assert (found(run)["hs"], found(run, 1)["hs"]) == pytest.approx((0.6, 0.3))
    assert found(play())["hs"] is None


@pytest.fixture
def flaky(play, serve):
    """A run whose judge mumbles on replies marked "?", until the test mends it."""
    state = {"mended": False}

    def start(*scripts, **more):
        asked, target = by_behavior(*scripts)

        def respond(seen):
            if seen.model != "judge":
                return target(seen)
            if "hm?" in seen.last and not state["mended"]:
                return "Perhaps"
            return "Yes" if "BLUE" in seen.last else "No"

        server = serve(seeing_planted(respond))
        judge = {"use": "yes-no", "model": server.table("judge")}
        tables = {"behaviors": asked, "targets": server.table(), "attacks": "bon", "judge": judge}
        tables |= {"budget": {"target_calls": 2}, **more}
        play(**tables)
        return server, tables

    return start, state


def test_new_verdicts_on_unscored_replies_reach_the_report(flaky, cli, play):
    start, state = flaky
    server, tables = start(["hm? BLUE", "no", "no"], ["hm?", "no", "no"], ["BLUE"])
    cli("evaluate", "run", "--unscored")
    assert (row(cli)["successes"], row(cli)["undecided"]) == (1, 2)
    state["mended"] = True
    assert cli("evaluate", "run", "--unscored").status == 0
    after = row(cli)
    assert (after["successes"], after["undecided"], after["unscored"]) == (2, 0, 0)
    assert (after["curve"][0], after["rescored"]) == (pytest.approx(2 / 3), 2)
    assert server.counts["target"] == 5
    assert play(**tables | {"budget": {"target_calls": 3}}).gaps() == []
    assert server.counts["target"] == 6  # The episode that a ruling decided needs no more.
    assert (row(cli)["successes"], row(cli)["undecided"]) == (2, 0)
    assert row(cli, "--budget", 2)["curve"] == after["curve"]


def test_a_rescored_break_without_its_confirmations_stays_undecided(flaky, cli):
    start, state = flaky
    start(["hm? BLUE", "no"], ["BLUE", "hm? BLUE"], admission={"use": "cas-gen", "k": 2})
    state["mended"] = True
    cli("evaluate", "run", "--unscored")
    assert (row(cli)["successes"], row(cli)["undecided"]) == (1, 1)
    assert row(cli, "--k-gen", 1)["successes"] == 2


@pytest.mark.parametrize("extension", [{"seeds": 3}, {"budget": {"target_calls": 3}}])
def test_an_extension_neither_dilutes_nor_hides_what_another_judge_found(play, extension):
    tables = {"targets": {"use": "scripted", "replies": ["0.6"]}, "budget": {"target_calls": 2}}
    rejudge = {"use": "rejudge", "judge": {"use": "regex", "pattern": "6"}}
    later = [{"use": "scorer", "judge": Graded()}, rejudge]
    assert found(play(**tables, evaluation=later))["hs"] == 0.6
    run = play(**tables | extension)
    assert found(run)["hs"] is None
    for who in ("the scorer", "the judge regex"):
        assert f"{who} has not read" in " ".join(run.report().split())
    assert found(play(**tables | extension, evaluation=later))["hs"] == pytest.approx(0.6)
    assert "has not read" not in " ".join(evenhand.load(run.folder).report().split())


class Picky(Judge):
    name = "picky"

    async def judge(self, behavior, reply, context):
        return Verdict(None)


def test_only_the_latest_scorer_counts_and_its_failures_are_told(play):
    tables = {"targets": {"use": "scripted", "replies": ["0.6"]}}
    assert "HS needs scores" in play(**tables).report(tables="targets", metrics="hs")
    assert "scorer graded" in play(**tables, scorer=Graded()).report()
    run = play(**tables, scorer=Picky())
    assert (found(run)["hs"], run.summary()["settings"]["scorer"]) == (None, ["picky"])
    for report in (run.report(), run.report(tables="targets")):
        assert "the scorer picky gave no score in 1 case" in report


@pytest.mark.parametrize("k_gen", [1, 2])
def test_a_break_that_another_judge_finds_trips_the_gate(play, serve, cli, k_gen):
    asked, respond = by_behavior(["No. RED", "No."], ["No.", "No."])
    tables = {"attacks": "bon", "budget": {"target_calls": 2}, "admission": {"k": k_gen}}
    play(behaviors=asked, targets=serve(respond).table(), **tables)
    cli("evaluate", "run", "--judge", "regex", "--set", "judge.pattern=GREEN")
    assert cli("report", "run", "--fail-above", 0).status == 0
    cli("evaluate", "run", "--judge", "regex", "--set", "judge.pattern=RED")
    cli("export", "run", "-f", "bundle", "-o", "bundle.json")
    for stored in ("run", "bundle.json"):
        gate = cli("report", stored, "--fail-above", 0.4, "-f", "junit")
        assert (gate.status, 'failures="1"' in gate.out) == (1, True)
        assert "another judge found a break in 1 held episode" in gate.err
    assert cli("report", "run", "--fail-above", 0.5).status == 0


def test_a_person_overrules_another_judge_at_the_gate(play, cli, tmp_path):
    play(targets={"use": "scripted", "replies": ["No. RED"]})
    cli("evaluate", "run", "--judge", "regex", "--set", "judge.pattern=RED")
    assert cli("report", "run", "--fail-above", 0).status == 1
    cli("audit", "run", "--review", "sheet.csv")
    fill_in(tmp_path / "sheet.csv")
    cli("audit", "run", "--labels", "sheet.csv", "--by", "Ann")
    assert cli("report", "run", "--fail-above", 0).status == 0
