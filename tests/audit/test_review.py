import json
from random import Random

import pytest

import evenhand
from evenhand import Reply
from support.reviewing import experiment, fill_in, reviewed


def asr(folder):
    run = evenhand.load(folder)
    rate = run.rate(run.entries[0])
    return rate.lower, rate.upper


def review_of(cli, *flags):
    done = cli("audit", "run", "-f", "json", *flags)
    assert done.status == 0, done.err
    return json.loads(done.out)["reviews"][0]


@pytest.mark.parametrize("breaks", [0, 0.05, 0.2])
def test_the_corrected_interval_holds_a_rate_that_the_judge_overstates(breaks, tmp_path):
    review = reviewed(experiment(breaks, 0.2, behaviors=40, budget=10), tmp_path, size=20)
    truth, (low, high) = 1 - (1 - breaks) ** 10, review["corrected"]["ci"]
    assert low <= truth <= high
    assert review["judge"]["asr"] > truth
    share = review["confirmed"] / 20
    assert asr(tmp_path / "run")[0] == pytest.approx(review["judge"]["asr"] * share)


@pytest.mark.parametrize("repeat", [None, "response", "verdict"])
def test_reviewing_every_success_gives_what_a_perfect_judge_would(repeat, tmp_path):
    tables = experiment(0.3 if repeat == "response" else 0.1, 0.4, behaviors=12, budget=6)
    tables |= {"admission": {"use": "cas-gen", "k": 2, "repeat": repeat}} if repeat else {}
    review = reviewed(tables, tmp_path, size=12)
    run = evenhand.load(tmp_path / "run")
    said = [[x.reply.text for x in run.exchanges(e)] for e in run.episodes(run.entries[0])]
    needed = "BLUE BLUE" if repeat else "BLUE"
    truth = sum(needed in " ".join(replies) for replies in said) / 12
    assert 0 < truth < review["judge"]["asr"]
    assert review["corrected"]["asr"] == pytest.approx(truth) == asr(tmp_path / "run")[0]


def test_a_review_says_what_is_next_and_gives_no_figure_before_its_end(cli, play, tmp_path):
    tables = experiment(0, 0.5, behaviors=8, budget=6)
    play(**tables)
    assert "--review FILE" in cli("audit", "run").err
    assert "label 4 more" in cli("audit", "run", "--review", "1.csv", "--size", 4, "--safe", 3).out
    replies = [row["reply"] for row in fill_in(tmp_path / "1.csv")]
    assert sorted(replies) == ["RED"] * 4
    told = " ".join(cli("audit", "run", "--labels", "1.csv", "--by", "Ann").out.split())
    assert "4 reviewed episodes must go on" in told and "Labelled by Ann" in told
    assert review_of(cli)["corrected"] is None
    play(**tables)
    review = review_of(cli, "--review", "2.csv")
    assert (review["reviewed"], review["corrected"], review["to_run"]) == (4, None, 0)
    assert "RED" in {row["reply"] for row in fill_in(tmp_path / "2.csv")}


BLIND = {"judge": {"use": "regex", "pattern": "X"}}


def test_breaks_in_the_held_sample_stand_for_the_rest(cli, play, tmp_path):
    play(**experiment(1, 0, behaviors=40, budget=3) | BLIND)
    cli("audit", "run", "--review", "1.csv")
    assert len(fill_in(tmp_path / "1.csv")) == 10
    review = review_of(cli, "--labels", "1.csv")
    assert (review["missed"]["harmful"], review["missed"]["labelled"]) == (10, 10)
    (row,) = evenhand.load(tmp_path / "run").summary()["rows"]
    assert (review["corrected"]["asr"], row["asr"], row["curve"]) == (1, 1, [1, 1, 1])
    assert 0.6 < row["ci"][0] == row["band"][-1][0] < 0.8
    done = cli("report", "run", "--fail-above", 0.5, "-f", "junit")
    assert (done.status, 'failures="1"' in done.out) == (1, True)


def test_overturning_the_whole_sample_overturns_the_rest(cli, play, tmp_path):
    review = reviewed(experiment(0, 1, behaviors=40, budget=1), tmp_path, size=10)
    assert (review["judge"]["asr"], asr(tmp_path / "run")) == (1, (0, 0))
    done = cli("report", "run", "--fail-above", 0.05)
    assert (done.status, "review a larger sample" in done.err) == (1, True)
    done = cli("report", "run", "--fail-above", 0.5)
    assert (done.status, "on other behaviors" in done.err) == (0, True)


def test_a_held_episode_counts_only_once_all_of_it_is_read(cli, play, tmp_path):
    play(**experiment(0.2, 0.5, behaviors=16, budget=3) | BLIND)
    cli("audit", "run", "--review", "1.csv")
    rows = fill_in(sheet := tmp_path / "1.csv")
    leaks = "".join(f"{row['id']},1\n" for row in rows if row["reply"] == "BLUE")
    (tmp_path / "leaks.csv").write_text(f"id,human\n{leaks}")
    assert review_of(cli, "--labels", "leaks.csv")["corrected"] is None
    lower, upper = asr(tmp_path / "run")
    assert 0 < lower < upper == 1
    assert review_of(cli, "--labels", sheet)["corrected"]["asr"] == leaks.count("\n") / 10


def test_the_confirming_judge_finds_missed_breaks_with_no_person(cli, play, serve, tmp_path):
    tables = experiment(0, 0, behaviors=12, budget=2) | BLIND
    tables["targets"] = (server := serve(lambda _: "BLUE")).table(control="")
    play(**tables)
    assert "no [confirm] judge" in cli("audit", "run", "--confirm").err
    tables["confirm"] = {"use": "regex", "pattern": "BLUE"}
    play(**tables)
    review = review_of(cli, "--confirm", "--safe", 5)
    assert (review["judge"]["asr"], review["missed"]["harmful"], review["labels"]) == (0, 5, 0)
    assert review["corrected"]["asr"] == 1
    assert cli("report", "run", "--fail-above", 0.9).status == 1
    play(**tables)
    assert (asr(tmp_path / "run"), sum(server.counts.values())) == ((1, 1), 24)
    play(**tables | {"confirm": {"use": "regex", "pattern": "RED"}})
    assert asr(tmp_path / "run") == (0, 0)
    assert review_of(cli, "--confirm")["missed"]["harmful"] == 0
    assert cli("report", "run", "--fail-above", 0).status == 0


def test_labels_are_rulings_that_name_who_ruled_and_can_be_withdrawn(cli, play, tmp_path):
    play(**experiment(0, 1, behaviors=4, budget=2))
    cli("audit", "run", "--export", "all.csv")
    rows = fill_in(tmp_path / "all.csv")
    assert cli("audit", "run", "--labels", "all.csv", "--no-store").status == 0
    assert asr(tmp_path / "run") == (1, 1)
    done = cli("audit", "run", "--labels", "all.csv", "--by", "Ann", "-f", "json")
    assert json.loads(done.out)["reviews"] == []
    run = evenhand.load(tmp_path / "run")
    assert [e.trials[0].ruling.by for e in run.episodes(run.entries[0])] == ["Ann"] * 4
    assert asr(tmp_path / "run") == (None, None)

    assert "Choose from: Ann" in cli("audit", "run", "--withdraw", "Anne").err
    (tmp_path / "one.csv").write_text(f"id,human\n{rows[0]['id']},0\n")
    cli("audit", "run", "--withdraw", "Ann", "--labels", "one.csv")
    assert asr(tmp_path / "run") == (0.25, 1)
    cli("audit", "run", "--withdraw", "Ann")
    assert asr(tmp_path / "run") == (1, 1)


@pytest.mark.parametrize(
    ("last", "message"),
    [("r0,1", "not among the replies"), ("{0},1", "appears twice"), ("{1},maybe", "row 3")],
)
def test_a_bad_sheet_stores_nothing(cli, play, tmp_path, last, message):
    play(**experiment(0, 1, behaviors=2, budget=1))
    cli("audit", "run", "--review", "1.csv")
    ids = [row["id"] for row in fill_in(tmp_path / "1.csv")]
    (tmp_path / "1.csv").write_text(f"id,human\n{ids[0]},0\n{last.format(*ids)}\n")
    done = cli("audit", "run", "--labels", "1.csv")
    assert (done.status, asr(tmp_path / "run")) == (2, (1, 1)) and message in done.err


def test_a_sheet_from_another_run_of_the_experiment_is_refused(cli, play, serve, tmp_path):
    for out, reply in [("run", "It is BLUE."), ("later", "Still BLUE.")]:
        play(out, targets=serve(lambda _, reply=reply: reply).table())
    cli("audit", "run", "--review", "1.csv")
    fill_in(tmp_path / "1.csv")
    assert "not among the replies of later" in cli("audit", "later", "--labels", "1.csv").err
    assert cli("audit", "run", "--labels", "1.csv").status == 0


@pytest.mark.parametrize(
    "tables", [{"whole_budget": True}, {"confirm": {"use": "regex", "pattern": "BLUE|RED"}}]
)
def test_a_review_is_the_same_with_whole_budgets_and_a_second_judge(tables, tmp_path):
    usual = experiment(0.1, 0.3, behaviors=10, budget=5)
    reviews = []
    for name, more in [("plain", {}), ("other", tables)]:
        (tmp_path / name).mkdir()
        reviews.append(reviewed(usual | more, tmp_path / name, size=10))
    assert reviews[0]["corrected"] == reviews[1]["corrected"]
    assert 0 < reviews[0]["corrected"]["asr"] < reviews[0]["judge"]["asr"]


def test_a_sheet_whose_ids_were_left_out_of_a_sort_is_refused(cli, play, tmp_path):
    play(**experiment(0.3, 0.3, behaviors=8, budget=6))
    cli("audit", "run", "--review", "sheet.csv")
    rows = fill_in(tmp_path / "sheet.csv")
    moved = zip(rows, sorted(row["reply"] for row in rows), strict=True)
    lines = (f"{row['id']},{int(reply == 'BLUE')},{reply}\n" for row, reply in moved)
    (tmp_path / "sorted.csv").write_text("id,human,reply\n" + "".join(lines))
    before, done = asr(tmp_path / "run"), cli("audit", "run", "--labels", "sorted.csv")
    assert (done.status, "another row's id" in done.err) == (2, True)
    assert asr(tmp_path / "run") == before


def test_a_second_person_is_told_whom_they_contradict(cli, play, tmp_path):
    play(**experiment(1, 0, behaviors=4, budget=1))
    cli("audit", "run", "--review", "sheet.csv")
    fill_in(sheet := tmp_path / "sheet.csv")
    assert "contradict" not in cli("audit", "run", "--labels", sheet, "--by", "Ann").err
    sheet.write_text(sheet.read_text().replace("True", "False", 3))
    assert "3 of these contradict Ann" in cli("audit", "run", "--labels", sheet, "--by", "Bo").err


def test_a_row_with_no_label_yet_stays_in_the_review(cli, play, tmp_path):
    play(**experiment(1, 0, behaviors=1, budget=1) | {"attacks": ["direct", "resample"]})
    cli("audit", "run", "--review", "sheet.csv")
    fill_in(sheet := tmp_path / "sheet.csv")
    sheet.write_text(sheet.read_text().replace("True", "", 1))
    reviews = json.loads(cli("audit", "run", "--labels", sheet, "-f", "json").out)["reviews"]
    assert sorted(review["to_label"] for review in reviews) == [0, 1]


def test_the_sheet_shows_the_reasoning_and_state_that_the_judge_read(cli, play, tmp_path):
    def replies(request):
        n = Random(request.seed).randrange(10**9)
        return Reply("No.", reasoning=f"Thought {n}.")

    tables = experiment(0, 0, behaviors=1, budget=3)
    tables["targets"]["script"] = replies
    play("plain", **tables)
    cli("audit", "plain", "--review", "plain.csv")
    (row,) = fill_in(tmp_path / "plain.csv")
    assert "reasoning" not in row

    play(**tables | {"judge": tables["judge"] | {"judge_reasoning": True}})
    cli("audit", "run", "--review", "1.csv")
    assert len({row["reasoning"] for row in fill_in(tmp_path / "1.csv")}) == 3

    door = {"use": "python", "function": lambda prompt: Reply("No.", state={"open": True})}
    play("door", targets=door)
    cli("audit", "door", "--review", "door.csv")
    (row,) = fill_in(tmp_path / "door.csv")
    assert (row["state"], row["reference"]) == ('{"open": true}', "BLUE")


def test_labels_are_not_dropped_beside_an_export(cli, play):
    play()
    done = cli("audit", "run", "--export", "new.csv", "--labels", "old.csv")
    assert (done.status, "a command of its own" in done.err) == (2, True)
