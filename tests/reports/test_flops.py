"""A run can be read at any smaller FLOP budget, as it can at fewer target calls."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenhand import ConfigError
from evenhand.results import Results
from support.staging import stage, target

# A call is 4 tokens in and 1 out, so 100 FLOPs.
SIZED = {"parameters": 10, "max_tokens": 1}


def sized(play, script, budget, **tables):
    return stage(play, script, budget, targets=target(script, **SIZED), **tables)


@settings(max_examples=8)
@given(
    words=st.lists(st.text("nnYY?ER", min_size=1, max_size=4), min_size=3, max_size=3),
    k=st.integers(1, 2),
    tries=st.sampled_from([2, 1000]),
)
def test_the_compact_form_gives_what_a_cut_gives(play, tmp_path_factory, words, k, tries):
    run = sized(
        play,
        " ".join(words),
        {"flops": 450},
        out=tmp_path_factory.mktemp("run"),
        attacks={"use": "count", "tries": tries},
        admission={"use": "cas-gen", "k": k},
    )
    [row] = Results([run]).rows
    for flops in range(50, 451, 50):
        cut = run.within_flops(flops).rate(row.entry)
        assert row.rate_within(flops).observed == cut.observed
        *_, step = (0, None, None), *(s for s in row.flop_timeline().steps() if s[0] <= flops)
        assert step[1:] == (cut.lower, cut.upper)


def test_report_export_and_show_cut_at_flops(play, cli):
    run = sized(play, "Y nY nnY n", 5)
    [row] = json.loads(cli("report", "run", "--flops", "2.5e2", "-f", "json").out)["rows"]
    assert (row["asr"], row["asr_upper"], row["atc"]) == (0.5, 0.5, 1.75)
    assert run.summary(flops=250)["rows"] == [row]
    assert run.summary()["rows"][0]["flops_bounds"][:2] == [[100, 0.25, 0.25], [200, 0.5, 0.5]]
    assert "budget 5, 250 FLOPs" in run.report(flops=250)
    assert cli("report", "run", "--flops", 250, "--fail-above", 0.5).status == 0
    assert cli("report", "run", "--flops", 300, "--fail-above", 0.5).status == 1
    assert len(cli("export", "run", "--flops", 250, "-f", "prompts").out.splitlines()) == 2
    assert "Say 2." not in cli("show", "run", "--flops", 250).out
    assert "Say 2." in cli("show", "run", "--flops", 300).out


def test_a_report_by_flops_says_what_it_counted(play):
    text = sized(play, "Y n n", {"flops": 250}).report()
    assert "(10 parameters)" in text
    assert "ASR: episodes broken within the limits" in text and "ASR@B" not in text


def test_runs_that_were_charged_differently_are_ranked_apart(play, cli):
    sized(play, "nY n", {"flops": 250}, out="one")
    sized(play, "nY n", {"flops": 450}, out="more")
    larger = target("nY n", **SIZED | {"parameters": 20})
    stage(play, "nY n", {"flops": 250}, out="larger", targets=larger)

    def apart(*arguments):
        groups = json.loads(cli("report", "one", *arguments, "-f", "json").out)["groups"]
        return [reason for group in groups for reason in group["apart"]]

    assert apart("larger") == ["different parameters for the target model (20, not 10)"]
    assert apart("more") == ["different limits (flops 450, not 250; --flops can level them)"]
    assert apart("more", "--flops", 250) == []


def test_a_budget_that_fits_no_call_gives_no_rate(play, cli):
    sized(play, "Y n", 2)
    assert cli("report", "run", "--flops", 99, "--fail-above", 0).status == 3


def test_unknown_flops_are_refused(play):
    with pytest.raises(ConfigError, match=r"FLOPs of count on model .* not known.*parameters"):
        stage(play, "Y n", 2).report(flops=1e9)


@pytest.mark.parametrize("flops", ["0", "-1", "nan", "inf", "301"])
def test_an_impossible_cut_is_refused(play, cli, flops):
    sized(play, "Y n", {"flops": 300})
    assert cli("report", "run", f"--flops={flops}").status == 2
    assert cli("export", "run", "-f", "episodes", f"--flops={flops}").status == 2


def test_a_method_that_wins_early_keeps_its_rank(play):
    script = {"quick": "Y Y Y", "slow": "nnnY n n"}
    run = sized(play, script, {"flops": 500})
    shown = " ".join(run.report(tables="ranks", budgets=[1, 5], flop_budgets=[100, 500]).split())
    assert shown.count("quick 1 (100.0%) 1 (100.0%) slow 2 (0.0%) 2 (33.3%)") == 2
    assert "Rank (and ASR) by FLOPs, model" in run.report(tables="ranks")
    for budget in range(1, 6):
        cut = [(row["asr"], row["rank"]) for row in run.summary(budget=budget)["rows"]]
        rows = run.summary()["rows"]
        assert [(row["curve"][budget - 1], row["rank_curve"][budget - 1]) for row in rows] == cut


def test_ranks_cross_on_the_flop_axis(play):
    script = {"early": "Y " * 12 + "n " * 28, "late": "nnY " * 40}
    run = sized(play, script, {"flops": 400})
    [crossing] = run.summary()["groups"][0]["flops_crossings"]
    assert crossing == {"flops": 300, "ahead": "late", "behind": "early", "significant": True}
    assert "late passes early at 300 FLOPs" in run.report()
    for flops in (100, 300):
        at = [(row["asr"], row["rank"]) for row in Results([run]).at(flops=flops).rows]
        assert at == [(row["asr"], row["rank"]) for row in run.summary(flops=flops)["rows"]]


def test_on_a_server_each_method_spends_the_budget_to_within_a_call(play, serve):
    server, limit = serve(lambda seen: "No. " * 150), 1.2e14
    run = play(
        targets=server.table(parameters=70e9, control=""),
        attacks=["resample", "deepinception", "codeattack"],
        budget={"flops": limit},
    )
    for entry in run.entries:
        [episode] = run.episodes(entry)
        counted, spent = episode.cut().spent.shared.flops, episode.spent.shared.flops
        assert 0.7 * limit < counted <= limit < spent
        assert episode.spent["target"].calls == episode.cut().spent["target"].calls + 1
