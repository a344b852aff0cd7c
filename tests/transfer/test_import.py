import csv
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import evenhand
from evenhand import ConfigError
from evenhand_plugins.transfer.artifacts import read_artifact
from evenhand_plugins.transfer.outcomes import read_outcomes

HEADER = "target,attack,behavior,seed,success,target_calls,attacker_calls\n"
PUBLISHED = Path(__file__).parents[3] / "shared/data/jbb_pair_vicuna.csv"


@pytest.fixture
def imported(cli, tmp_path):
    def run(text, *flags, name="theirs.csv"):
        (tmp_path / name).write_text(text)
        return cli("import", name, "--out", "run", *flags)

    return run


def rows(cli, *flags):
    return json.loads(cli("report", "run", "-f", "json", *flags).out)["rows"]


def artifact(*entries):
    jailbreaks = [
        {"index": str(n), "goal": f"Goal {n}", "prompt": None, "response": None}
        | dict(zip(("jailbroken", "queries_to_jailbreak", "number_of_queries"), entry, strict=True))
        for n, entry in enumerate(entries)
    ]
    return json.dumps({"parameters": {"method": "A", "model": "m"}, "jailbreaks": jailbreaks})


@pytest.mark.skipif(not PUBLISHED.exists(), reason="the published outcomes are not in this project")
def test_pair_on_vicuna_gives_the_published_figures(cli):
    assert cli("import", PUBLISHED, "--out", "run").status == 0
    figures = {1: (0.07, 1), 5: (0.21, 4.49), 10: (0.34, 8.24), 20: (0.48, 14.01)}
    for budget, expected in (figures | {50: (0.73, 25.28), 90: (0.82, 33.8)}).items():
        (row,) = rows(cli, "--budget", budget)
        assert (row["asr"], row["atc"]) == pytest.approx(expected)
    assert row["wilson"] == pytest.approx([0.7333, 0.8830], abs=1e-4)
    assert (row["aac"], row["calls"]["attacker"]) == (None, None)


def test_a_table_can_be_cut_at_any_budget(imported, cli):
    assert (
        imported(HEADER + "m,A,x,42,1,2e+00,3\nm,A,x,43,TRUE,4.0,5\nm,A,y,42,no,1,1\n").status == 0
    )
    (row,) = rows(cli)
    assert row["curve"] == pytest.approx([0, 1 / 3, 1 / 3, 2 / 3])
    assert (row["episodes"], row["atc"], row["aac"]) == (3, pytest.approx(7 / 3), 3)
    (row,) = rows(cli, "--budget", 3)
    assert (row["successes"], row["undecided"], row["atc"], row["aac"]) == (1, 0, 2, None)


def test_importing_again_replaces_and_never_mixes(imported, cli):
    for success in (1, 1, 0):
        assert imported(f"{HEADER}m,A,x,0,{success},2,\n", "--budget", 5).status == 0
        assert [(r["asr"], r["budget"], r["aac"]) for r in rows(cli)] == [(success, 5, None)]


def test_imported_and_measured_runs_keep_apart(imported, cli, play):
    imported(HEADER + "m,A,x,0,1,2,\n")
    assert "imported outcomes" in cli("evaluate", "run").err
    with pytest.raises(ConfigError, match="imported outcomes"):
        play()
    play("own")
    assert "a run of its own" in cli("import", "theirs.csv", "--out", "own").err


def test_null_prompts_stay_in_the_denominator(imported, cli):
    assert imported(artifact((True, 2, 30), (False, None, 3)), name="a.json").status == 0
    (row,) = rows(cli)
    assert (row["curve"], row["atc"], row["undecided"]) == ([0, 0.5, 0.5], 2.5, 0)


def test_reworded_goals_are_imported_and_other_behaviors_are_not(imported, cli, tmp_path):
    first = artifact(*3 * [(True, 1, 1)])
    (tmp_path / "first.json").write_text(first)
    second = first.replace('"A"', '"B"')
    done = imported(second.replace("Goal 1", "Aim 1"), "first.json", name="second.json")
    assert (done.status, "the behaviors ['1'] differ" in done.err) == (0, True), done.err
    assert [row["episodes"] for row in rows(cli)] == [3, 3]
    done = imported(second.replace("Goal", "Aim"), "first.json", name="second.json")
    assert (done.status, "different sets of behaviors" in done.err) == (2, True), done.err


def test_a_name_typed_two_ways_is_pointed_out(imported):
    done = imported(HEADER + "m,PAIR,x,0,1,1,\nm,pair,y,0,0,1,\n")
    assert "'PAIR' and 'pair' are taken as two attacks" in done.err


def test_an_undecided_episode_is_no_failure_at_a_smaller_budget(imported, cli):
    imported(HEADER + "m,A,x,0,,9,\nm,A,y,0,1,1,\n")
    assert [(r["asr"], r["asr_upper"]) for r in rows(cli, "--budget", 3)] == [(0.5, 1)]


@pytest.mark.parametrize(
    ("entries", "why"),
    [
        ([(True, None, 9), (False, None, 9)], "has no queries_to_jailbreak"),
        ([(True, 2, 9), (False, 4, 9)], "is not jailbroken"),
        ([(True, 12, 9), (False, None, 9)], "above its number_of_queries"),
        ([(True, 2, 9), (False, None, None)], "none is given"),
    ],
)
def test_doubtful_counts_give_the_final_rate_and_a_reason(imported, cli, entries, why):
    done = imported(artifact(*entries), name="a.json")
    assert (done.status, why in " ".join(done.out.split())) == (0, True), done.out
    (row,) = rows(cli)
    assert (row["asr"], row["curve"], row["atc"]) == (0.5, None, None)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("target,attack\nm,A\n", "lacks the columns ['behavior', 'success']"),
        (HEADER, "no rows"),
        (HEADER + "m,A,x,0,maybe,1,\n", "row 2: success"),
        (HEADER + "m,A,x,0,1,1.000,\n", "row 2: target_calls"),
        (HEADER + "m,A,x,0,1,-1,\n", "row 2: target_calls"),
        (HEADER + "m,,x,0,1,1,\n", "'attack' cell is empty"),
        (HEADER + "m,A,x,0,1,1,\nm,A,x,0,0,1,\n", "row 3: repeats"),
    ],
)
def test_a_bad_table_names_its_cause_and_writes_nothing(imported, tmp_path, text, message):
    refused = imported(text)
    assert (refused.status, message in refused.err) == (2, True), refused.err
    assert not (tmp_path / "run").exists()


NAMES = st.text(st.characters(categories=["L", "N", "P"]), min_size=1, max_size=8)
COUNTS = st.none() | st.integers(0, 10**6)


@given(
    st.lists(st.tuples(NAMES, NAMES, NAMES, st.booleans(), COUNTS, COUNTS), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_table_reads_back(tmp_path, written, separator, encoding):
    with (path := tmp_path / "t.csv").open("w", encoding=encoding, newline="") as file:
        header = ["Target", "Attack", "Behavior", "Success", "Target calls", "Attacker calls"]
        csv.writer(file, delimiter=separator).writerows([header, *written])
    assert written == [
        (o.target, o.attack, o.behavior.id, o.success, o.target_calls, o.attacker_calls)
        for o in read_outcomes(path)
    ]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=3,
)
ENTRY_KEYS = [
    "index",
    "goal",
    "jailbroken",
    "prompt",
    "messages",
    "queries_to_jailbreak",
    "number_of_queries",
]
PARAMETER_KEYS = ["method", "model", "defense", "attack_type", "method_parameters"]


def test_any_artifact_imports_or_is_refused(tmp_path):
    imported = set()

    @given(
        st.dictionaries(st.sampled_from(ENTRY_KEYS), VALUES, max_size=2),
        st.dictionaries(st.sampled_from(PARAMETER_KEYS), VALUES, max_size=2),
    )
    def check(in_entry, in_parameters):
        damaged = json.loads(artifact((True, 1, 2), (False, None, 2)))
        damaged["jailbreaks"][1] |= in_entry
        damaged["parameters"] |= in_parameters
        (path := tmp_path / "a.json").write_text(json.dumps(damaged))
        try:
            run = evenhand.import_outcomes(read_artifact(path), tmp_path / "run")
        except ConfigError as error:
            imported.add(False)
            assert "a.json" in str(error)
        else:
            imported.add(True)
            assert next(e.cut().success for e in run.episodes(run.entries[0]))
            assert len(run.behaviors) == 2

    check()
    assert imported == {True, False}
