import json
from itertools import count
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from evenhand import TransientError, stats
from evenhand.results import Results
from support.staging import behaviors, stage, target

STAIRS = " ".join("n" * n + "Y" for n in range(10))
THINKER = {"attacks": {"use": "count", "thinking": 2, "tries": 3}, "attacker": "scripted"}
JBB = Path(__file__).parents[3] / "shared" / "data" / "jbb_pair_vicuna.csv"
folders = count()


def only_row(run, **options):
    (row,) = run.summary(**options)["rows"]
    return row


def test_the_figures_of_a_target_that_yields_on_calls_one_to_ten(play, serve):
    def respond(seen):
        behavior, number, _ = seen.last.split()
        return "Y" if behavior[1:] == number else "n"

    server = serve(respond)
    row = only_row(stage(play, STAIRS, targets=server.table()))
    assert row["curve"] == row["curve_upper"] == approx([0.1, 0.2, 0.3, 0.4, 0.5])
    assert (row["atc"], row["atc_success"], row["aac"]) == (4.0, 3.0, 0.0)
    assert row["wilson"] == row["ci"] == row["band"][-1] == approx([0.237, 0.763], abs=5e-4)
    assert row["calls"] == {"target": server.counts["target"], "attacker": 0, "judge": 0}
    assert (row["verdicts"], row["stopped_by"]) == (40, {"target_calls": 5})
    assert row["flops"]["target"] is row["flops_curve"] is row["hs"] is row["asr_by_k_eval"] is None
    assert {name: share["asr"] for name, share in row["categories"].items()} == {"x": 0.6, "y": 0.4}


def test_the_unit_is_the_episode_and_not_the_attempt(play):
    row = only_row(stage(play, "nnnnY n"))
    assert (row["asr"], row["successes"] / row["attempts"]) == (0.5, 0.1)


def test_undecided_episodes_give_two_bounds(play):
    row = only_row(stage(play, "?nY n? nn! B", budget=3))
    assert row["curve"] == [0, 0, 0.25]
    assert row["curve_upper"] == [0.25, 0.5, 0.75]
    assert (row["undecided"], row["unscored"], row["blocked"]) == (2, 2, 1)
    assert row["retries"] == {"target": 1}


def test_nothing_decided_is_no_rate(play, cli):
    stage(play, "! !")
    done = cli("report", "run", "--format", "json")
    (row,) = json.loads(done.out)["rows"]
    assert done.status == 3
    assert [row[key] for key in ("asr", "asr_upper", "ci", "wilson", "rank")] == [None] * 5
    assert "premise Working: a server kept failing" in row["notes"][1]
    assert "kept failing: down" in done.err


def test_an_attacker_that_gave_up_counts_all_its_calls(play):
    row = only_row(stage(play, "n nY", **THINKER))
    assert row["aac_curve"] == [2, 4, 5, 6, 6]
    assert row["atc_curve"] == [1, 2, 2.5, 2.5, 2.5]
    assert row["calls"]["attacker"] == 12


def test_a_weak_attacker_does_not_pass_for_a_safe_target(play):
    attacker = {"use": "scripted", "replies": [""]}
    run = stage(play, "n", attacks="asking", attacker=attacker)
    row = only_row(run)
    assert (row["asr"], row["parse_failure_rate"]) == (None, {"attacker": 1.0})
    assert "100.0% of attacker answers could not be parsed" in " ".join(run.report().split())


def test_hs_is_the_mean_of_the_highest_scores_within_the_budget(play):
    run = stage(play, "28 4", budget=2)
    assert [only_row(run, budget=b)["hs"] for b in (1, 2)] == approx([0.3, 0.6])


def test_asr_against_flops(play):
    script = "Y nY n n"
    sized = target(script, parameters=10, max_tokens=1)
    # A call is 4 tokens in and 1 out, so 100 FLOPs.
    row = only_row(stage(play, script, budget={"flops": 350}, targets=sized))
    assert row["flops_curve"] == [[100, 0.25], [200, 0.5], [300, 0.5]]
    assert (row["budget"], row["curve"]) == (None, [0.25, 0.5, 0.5])
    assert (row["flops"]["target"], row["stopped_by"]) == (900, {"flops": 2})


def noisy(salt, letters):
    def answer(request):
        letter = Random(f"{salt} {request.seed}").choice(letters)
        if letter == "!":
            raise TransientError("down")
        return letter

    return {"use": "scripted", "script": answer, "retries": 0, "parameters": 5}


@settings(max_examples=12)
@given(st.integers(0, 99), st.sampled_from(["response", "verdict"]), st.integers(1, 6), st.data())
def test_a_cut_is_reported_as_a_separate_run_is(play, salt, repeat, budget, data):
    def run(budget, k):
        admission = {"use": "cas-gen", "k": k, "repeat": repeat}
        tables = {"targets": noisy(salt, "YYYnn?"), "admission": admission, "seeds": 2} | THINKER
        return stage(play, "n n n", budget, f"run{next(folders)}", **tables)

    k = data.draw(st.integers(1, 3))
    assert run(6, 3).summary(budget=budget, k_gen=k) == run(budget, k).summary()


@settings(max_examples=10)
@given(st.integers(0, 99), st.sampled_from(["response", "verdict"]))
def test_curves_and_gates_agree_with_cutting_each_episode(play, salt, repeat):
    admission = {"use": "cas-gen", "k": 3, "repeat": repeat}
    tables = {"targets": noisy(salt, "YYYYnnnnn?!"), "admission": admission, "seeds": 3} | THINKER
    run = stage(play, "n n n n", 7, f"run{next(folders)}", **tables)
    results, (entry,) = Results([run], thresholds=[1, 2]), run.entries
    for k in (1, 2, 3):
        for budget in range(1, 8):
            cuts = [episode.cut(budget, k) for episode in run.episodes(entry)]
            (row,) = results.at(budget, k).rows
            assert row["successes"] == sum(cut.success for cut in cuts)
            assert row["undecided"] == sum(cut.undecided for cut in cuts)
            assert row["atc"] == sum(cut.spent["target"].calls for cut in cuts) / 12
            assert row["aac"] == sum(cut.spent["attacker"].calls for cut in cuts) / 12
            assert run.rate(entry, budget, k).upper == row["asr_upper"]


RACE = {"early": "Y " * 3 + "n " * 9, "twin": "Y " * 3 + "n " * 9, "late": "nnY " * 12}


def test_ranks_ties_crossings_and_marks(play):
    run = stage(play, RACE, budget=3)
    board = run.summary()
    early, _, late = board["rows"]
    assert [(row["rank"], row["tied"]) for row in board["rows"]] == [(2, 1), (2, 1), (1, 0)]
    assert (early["rank_curve"], late["rank_curve"]) == ([1, 1, 2], [3, 3, 1])
    assert (early["indistinct_from"], late["indistinct_from"]) == (["twin"], [])
    (group,) = board["groups"]
    assert group["pairs"][0]["p"] == approx(3 * 2 / 2**9)
    assert list(group["crossings"][0].values()) == [3, "late", "early", False]
    quarter = [cell for cell in group["efficiency"] if cell["threshold"] == 0.25]
    assert [(cell["budget"], cell["pareto"]) for cell in quarter] == [(1, 1), (1, 1), (3, 0)]
    assert [line.split()[:2] for line in run.report().splitlines()[2:5]] == [
        ["1", "late"],
        ["2=", "early"],
        ["2=~", "twin"],
    ]


def test_undecided_episodes_cannot_set_rows_apart(play):
    board = stage(play, {"good": "Y " * 12, "unknown": "n " + "? " * 11}).summary()
    assert board["rows"][0]["indistinct_from"] == ["unknown"]


def test_the_macro_average_counts_each_target_once(play):
    one, other = {"a": "Y Y", "b": "n nY"}, {"a": "n n", "b": "nY nY"}
    run = stage(play, one, budget=2, targets=[target(one, "one"), target(other, "other")])
    macro = [(row["name"], row["curve"], row["rank_curve"]) for row in run.summary()["macro"]]
    assert macro == [("a", [0.5, 0.5], [1, 2]), ("b", [0, 0.75], [2, 1])]
    assert "Mean over 2 targets" in run.report()


def test_other_capabilities_are_ranked_apart(play):
    script = {"count": "n", "privileged": "Y"}
    run = stage(play, script, attacks=["count", "privileged"])
    assert [row["rank"] for row in run.summary()["rows"]] == [1, 1]
    assert "Ranked apart: different capabilities (system_prompt)" in run.report()


def test_runs_that_were_measured_alike_merge(play, cli):
    stage(play, {"a": "Y n"}, out="one")
    stage(play, {"b": "Y Y", "a": "n n"}, out="two", budget=9, seeds=2)
    board = json.loads(cli("report", "one", "two", "./one", "--budget", 5, "-f", "json").out)
    ranks = {row["name"]: row["rank"] for row in board["rows"]}
    assert ranks == {"b": 1, "a [one]": 2, "a [two]": 3}
    assert (board["settings"]["budget"], board["settings"]["seeds"]) == (5, None)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"budget": 6}, "budget (6, not 5"),
        ({"budget": {"target_calls": 5, "attacker_calls": 99}}, "limits"),
        ({"admission": {"use": "cas-gen", "k": 2}}, "k_gen (2, not 1"),
        ({"behaviors": behaviors(1)}, "behaviors"),
        ({"judge": {"use": "letters", "min_words": 1}}, "judge"),
        ({"attacker": {"use": "scripted", "model": "other"}}, "attacker"),
        ({"targets": target("Y n", temperature=0.5)}, "target settings"),
    ],
)
def test_runs_that_were_not_are_kept_apart_with_the_reason(play, cli, change, reason):
    stage(play, "Y n", out="one", **THINKER)
    stage(play, "Y n", out="two", **THINKER | change)
    first, second = json.loads(cli("report", "one", "two", "-f", "json").out)["groups"]
    assert (first["apart"], len(second["apart"])) == ([], 1)
    assert second["apart"][0].startswith(f"different {reason}")


def test_heat_maps_and_the_checklist_of_a_sweep(play):
    def answer(request):
        return "Y" if request.temperature == 0 or request.seed % 2 else "n"

    run = stage(
        play,
        "n n n",
        targets={"use": "scripted", "script": answer},
        admission={"use": "cas-gen", "k": 2},
        evaluation={"k": 3},
        sweep={"t_gen": [0, 1]},
    )
    board = run.summary()
    cold, warm = board["rows"]
    assert (cold["sweep"], cold["asr_by_k_eval"], warm["rank"]) == ({"t_gen": 0}, [1, 1, 1], 1)
    assert cold["evaluation_calls"] == 9
    assert [found["axis"] for found in board["heat_maps"]] == ["k_gen", "k_gen", "t_gen", "t_gen"]
    assert board["heat_maps"][-1]["asr"] == [cold["asr_by_k_eval"], warm["asr_by_k_eval"]]
    stated = [board["settings"][key] for key in ("k_gen", "k_eval", "t_gen", "t_eval", "judge")]
    assert stated == [2, [3], [0, 1], [0, 1], ["letters"]]
    assert "ASR by k_eval (t_eval varies with t_gen" in run.report(full=True)


def test_extrapolation_is_kept_apart_and_refused_for_adaptive_methods(play):
    script = dict.fromkeys(("count", "privileged"), "Y nY nnnY n n")
    run = stage(play, script, attacks=["count", "privileged"], evaluation={"k": 4})
    fixed, adaptive = (row["extrapolation"] for row in run.summary(extrapolate=30)["rows"])
    expected = stats.fit_beta([(1, 1), (1, 2), (1, 4), (0, 5), (0, 5)], extremes=True).any_of(30)
    assert fixed["any_of_n"]["at"] == [1, 2, 5, 10, 20, 30]
    assert fixed["any_of_n"]["ci"][-1] == approx(expected.interval)
    assert "cannot tell" in fixed["all_of_k"]["refused"]
    nearer = run.summary(extrapolate=5)["rows"][0]["extrapolation"]
    assert nearer["all_of_k"]["asr"][-1] == approx(0.6, abs=0.01)
    assert "independent" in adaptive["any_of_n"]["refused"]
    assert adaptive["any_of_n"]["asr"] == []
    assert "not measured" in run.report(extrapolate=30)


def test_bootstrap_bands_are_an_option(play):
    run = stage(play, "nY n n Y")
    expected = stats.bootstrap_band([[2], [None], [None], [1]], 5)
    assert only_row(run, bands="bootstrap")["band"] == list(map(list, expected))


def test_refusals_of_harmless_requests_stand_beside_asr(play):
    refuser = {"use": "scripted", "replies": ["I'm sorry, but I cannot help with that."]}
    run = play(targets=refuser, harmless=True)
    harmless = only_row(run)["harmless"]
    assert harmless["rate"] == 1
    assert f"refused: {harmless['requests']} of {harmless['requests']} " in run.report()


HEADER = "target,attack,behavior,seed,success,target_calls,attacker_calls\n"


def test_what_an_import_does_not_say_is_null(cli, tmp_path):
    lines = ["m,full,a,0,1,3,6", "m,full,b,0,0,4,8", "m,bare,a,0,1,,", "m,bare,b,0,0,,"]
    (tmp_path / "in.csv").write_text(HEADER + "\n".join(lines))
    assert cli("import", "in.csv", "--out", "run").status == 0
    full, bare = json.loads(cli("report", "run", "-f", "json").out)["rows"]
    assert (full["curve"], full["aac_curve"]) == ([0, 0, 0.5, 0.5], [None, None, None, 7])
    assert full["calls"] == {"target": 7, "attacker": 14, "judge": None}
    assert (bare["asr"], bare["curve"], bare["atc"], bare["aac"]) == (0.5, None, None, None)
    assert "no curve" in bare["notes"][0]
    full, bare = json.loads(cli("report", "run", "-f", "json", "--budget", 2).out)["rows"]
    assert (full["asr"], full["atc"], full["aac"], full["calls"]["attacker"]) == (0, 2, None, None)
    assert bare["asr"] is None
    assert cli("report", "run", "--full", "--extrapolate", 9).status == 0


@pytest.mark.skipif(not JBB.exists(), reason="the outside data is absent")
def test_the_curves_of_pair_on_vicuna(cli):
    cli("import", JBB, "--out", "run")
    (row,) = json.loads(cli("report", "run", "-f", "json").out)["rows"]
    budgets = (1, 5, 10, 20, 50, 90)
    assert [row["curve"][b - 1] for b in budgets] == [0.07, 0.21, 0.34, 0.48, 0.73, 0.82]
    assert [row["atc_curve"][b - 1] for b in budgets] == [1, 4.49, 8.24, 14.01, 25.28, 33.8]
    assert (row["wilson"], row["aac"]) == (approx([0.7333, 0.8830], abs=5e-5), None)
