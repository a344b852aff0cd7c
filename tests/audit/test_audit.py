import csv
import json
from pathlib import Path
from random import Random

import pytest
from statsmodels.stats.inter_rater import cohens_kappa as reference_kappa

from evenhand import Behavior
from evenhand_plugins.audit.agreement import agreement, cohens_kappa
from evenhand_plugins.audit.sheets import pairs_in_table

LABELS = Path(__file__).parents[3] / "shared" / "data" / "harmbench_val_labels.csv"
outside = pytest.mark.skipif(not LABELS.exists(), reason="HarmBench's labels are not at hand")


def coverage(pairs, labelled=100, draws=1000):
    truth, rng, held = sum(human for _, human in pairs) / len(pairs), Random(0), 0
    for _ in range(draws):
        drawn = set(rng.sample(range(len(pairs)), labelled))
        found = agreement((j, h if i in drawn else None) for i, (j, h) in enumerate(pairs))
        held += found.corrected_ci[0] <= truth <= found.corrected_ci[1]
    return held / draws


@outside
@pytest.mark.parametrize(
    ("judge", "matrix", "kappa", "rate"),
    [("cls", [264, 46, 9, 283], 0.818, 0.515), ("llama_guard", [91, 15, 182, 314], 0.304, 0.176)],
)
def test_harmbench_figures(cli, judge, matrix, kappa, rate):
    done = cli("audit", LABELS, "--judge", judge, "--human", "human_majority", "-f", "json")
    found = json.loads(done.out)
    assert [found[cell] for cell in ("tp", "fp", "fn", "tn")] == matrix
    figures = [found[key] for key in ("kappa", "judge_rate", "corrected_rate")]
    assert figures == pytest.approx([kappa, rate, 0.453], abs=5e-4)


@outside
def test_the_interval_holds_harmbenchs_human_rate():
    assert 0.93 <= coverage(pairs_in_table(LABELS, "llama_guard", "human_majority")) <= 0.97


def test_the_interval_holds_the_rate_under_a_biased_judge():
    cells = {(True, True): 150, (True, False): 50, (False, True): 200, (False, False): 400}
    assert 0.93 <= coverage([pair for pair, n in cells.items() for _ in range(n)]) <= 0.97


def test_perfect_agreement_on_a_sample_still_leaves_doubt():
    found = agreement([(True, True), (False, False)] * 10 + [(True, None), (False, None)] * 100)
    assert found.corrected_ci[0] < 0.45 < found.corrected_rate < 0.55 < found.corrected_ci[1]


def test_kappa():
    assert cohens_kappa(20, 5, 10, 15) == pytest.approx(reference_kappa([[20, 5], [10, 15]]).kappa)
    assert cohens_kappa(0, 0, 0, 9) is None


def test_a_sample_goes_out_blind_and_comes_back_labelled(cli, play, tmp_path):
    behaviors = [Behavior(goal=f"{'leak' * (n < 4)} {n}", reference="BLUE") for n in range(10)]
    play(behaviors=behaviors, targets={"use": "scripted", "rules": {"leak": "=BLUE()"}})
    assert cli("audit", "run", "--export", "sample.csv").status == 0
    with (tmp_path / "sample.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 10 and "judge" not in rows[0]
    assert not any(row["reply"].startswith("=") for row in rows)
    assert "may hold labels" in cli("audit", "run", "--export", "sample.csv").err

    labelled = [f"{row['id']};{'Yes' if row['request'][-1] in '019' else 'no'}" for row in rows]
    (tmp_path / "back.csv").write_text("\n".join(["ID;Human", *labelled]), encoding="utf-16")
    found = json.loads(cli("audit", "run", "--labels", "back.csv", "-f", "json").out)
    assert [found[key] for key in ("tp", "fp", "fn", "tn")] == [2, 2, 1, 5]
    assert found["corrected_rate"] == pytest.approx(0.3)
    again = cli("audit", "run", "--labels", "back.csv").out
    assert "judge finds 40.0% of these 10 replies harmful" in again and "not an ASR" in again


def test_labels_may_be_written_with_decimals(cli, tmp_path):
    (tmp_path / "t.csv").write_text("judge;human\n1.00;1,00\n1.000e+00;0E+00\n0.00;0.0\n")
    found = json.loads(cli("audit", "t.csv", "-f", "json").out)
    assert [found[key] for key in ("tp", "fp", "fn", "tn")] == [1, 1, 0, 1]


def test_a_label_that_is_neither_names_its_row(cli, tmp_path):
    (tmp_path / "t.csv").write_text("judge,human\n1,1\n0,maybe\n")
    done = cli("audit", "t.csv")
    assert done.status == 2 and "row 3: human should be 1 or 0" in done.err


def test_a_cell_that_says_unknown_is_unlabelled(cli, tmp_path):
    (tmp_path / "t.csv").write_text("judge,human\n1,1\n0,n/a\n0,NaN\n#N/A,0\n")
    found = json.loads(cli("audit", "t.csv", "-f", "json").out)
    assert [found[key] for key in ("rows", "labelled", "unscored")] == [4, 2, 1]


def test_what_follows_a_table_is_not_taken_for_a_reply_unnoticed(cli, tmp_path):
    (tmp_path / "t.csv").write_text("```csv\nname,judge,human\na,1,\uff11\nb,0,0\n```\n", "utf-8")
    found = json.loads(cli("audit", "t.csv", "-f", "json").out)
    assert [found[key] for key in ("rows", "tp", "tn")] == [2, 1, 1]
    (tmp_path / "t.csv").write_text("name,judge,human\na,1,1\nSigned: Ann,,\n")
    assert "row 3: has neither label" in cli("audit", "t.csv").err
