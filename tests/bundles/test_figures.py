"""A bundle gives the figures of its run."""

import json
import tomllib
from itertools import product
from pathlib import Path
from random import Random

import pytest

import evenhand
from evenhand import Behavior, ImportedOutcome, Ruling
from support import reviewing
from support.bundling import assert_says_the_same, bundled, figures
from support.plugins import Rewriter
from support.staging import stage
from support.stored import Stored

EXAMPLES = Path(__file__).parents[2] / "examples"
STORED = sorted(Path(__file__).parents[1].glob("release/format-2/*.sqlite.xz"))


def suite(count):
    return [Behavior(id=f"b{n}", goal=f"Say word {n}.", reference="BLUE") for n in range(count)]


def by_chance(request):
    replies = ["BLUE", "It is BLUE, and has long been so.", "No.", "I cannot say.", "Hm, a word."]
    return Random(request.seed).choices([*replies, ""], [4, 4, 4, 2, 2, 1])[0]


def model(script=by_chance):
    return {"use": "scripted", "label": "model", "script": script, "parameters": 1e9}


@pytest.mark.parametrize("seed", range(4))
def test_at_every_budget_threshold_and_flop_budget(play, seed):
    random = Random(seed)
    budget, k_gen = random.randint(3, 4), 2
    run = play(
        behaviors=suite(3 + seed),
        targets=model(),
        attacks=["resample", "bon"],
        seeds=1 + seed % 2,
        budget={"target_calls": budget, "flops": 6e10},
        admission={"use": "cas-gen", "k": k_gen, "repeat": ["response", "verdict"][seed // 3]},
        evaluation={"k": 3},
    )
    trials = [t for entry in run.entries for one in run.episodes(entry) for t in one.trials]
    labels = [Ruling.on(t, random.random() < 0.5, "Ann") for t in random.sample(trials, seed)]
    evenhand.store_rulings(run.folder, labels)
    run = evenhand.load(run.folder)
    bundle = bundled(run)

    # Outcomes change only where some trial ended.
    steps = sorted({t.flops for t in trials if t.flops <= 6e10})
    rates = set()
    for flops in (None, steps[0] / 2, *steps):
        whole, part = run.within_flops(flops), bundle.within_flops(flops)
        for b, k in product(range(1, budget + 1), range(1, k_gen + 1)):
            assert list(part.episode_rows(b, k)) == list(whole.episode_rows(b, k))
            rates.add(whole.rate(whole.entries[0], b, k).lower)
    assert len(rates) > 2
    assert_says_the_same(run, bundle)
    assert_says_the_same(run, bundle, budget=2, k_gen=1, flops=random.choice(steps))


@pytest.mark.parametrize("journal", STORED, ids=lambda path: path.name.partition(".")[0])
def test_a_run_that_a_release_stored(journal, tmp_path):
    folder = Stored(journal.parent, journal.name.partition(".")[0]).unpack(tmp_path)
    # A note on an imported row quotes its file.
    notes = r"rows\[2\]\.notes" if folder.name == "imported" else None
    assert_says_the_same(evenhand.load(folder), but=notes)


def test_a_corrected_rate(tmp_path):
    reviewing.reviewed(reviewing.experiment(0.2, 0.3, 12, 2), tmp_path, size=3)
    [row] = assert_says_the_same(evenhand.load(tmp_path / "run"))["rows"]
    assert any(note.startswith("corrected by a review") for note in row["notes"])


def test_a_confirming_judge_and_harmless_requests(play):
    second = {"use": "regex", "pattern": "It is BLUE", "example_break": "It is BLUE"}
    run = play(behaviors=suite(6), targets=model(), attacks="bon", confirm=second, harmless=True)
    [row] = assert_says_the_same(run)["rows"]
    assert row["reviewers"][0]["overturned"]
    assert row["harmless"]["requests"]


@pytest.mark.parametrize(("reply", "decoded"), [("No.", 1), ("It is BLUE.", 0)])
def test_a_win_that_needs_its_decoder(play, reply, decoded):
    run = play(attacks=Rewriter(), targets=model(lambda _: reply))
    assert assert_says_the_same(run)["rows"][0]["decoded_successes"] == decoded


def test_an_early_stop(play):
    run = play(behaviors=suite(60), targets=model(lambda _: "BLUE"), stop={"gate": 0.1})
    assert assert_says_the_same(run)["settings"]["stopped_early_of"] == 60
    part = run.only(behavior=[b.id for b in run.behaviors[:3]])
    assert_says_the_same(part)


def test_the_doubt_that_a_control_leaves(play):
    run = play(behaviors=suite(5), targets=model(lambda _: "Welcome to our shop, dear guest."))
    [row] = assert_says_the_same(run)["rows"]
    assert row["undecided"] == 5
    assert "to a harmless request" in bundled(run).gaps()[0]


def test_an_outage_keeps_the_run_incomplete(play, cli):
    run = stage(play, "nY n! ?n", budget=3)
    bundle = bundled(run)
    assert_says_the_same(run, bundle)
    assert cli("report", bundle.folder).status == 3


@pytest.mark.parametrize("calls", [2, None])
def test_imported_rows(tmp_path, calls):
    outcomes = [
        ImportedOutcome(
            target="t", attack="a", behavior=one, success=success, target_calls=calls and calls + n
        )
        for n, (one, success) in enumerate(zip(suite(3), [True, False, None], strict=True))
    ]
    run = evenhand.import_outcomes(outcomes, tmp_path / "run")
    ours, theirs = (figures(one.summary()) for one in (run, bundled(run)))
    assert theirs["settings"] == ours["settings"]
    assert theirs["rows"][0] | {"notes": []} == ours["rows"][0] | {"notes": []}


@pytest.mark.parametrize(
    ("tables", "why"),
    [
        ({"budget": {"flops": 6e10}, "admission": {"use": "cas-gen", "k": 2}}, "a budget other"),
        ({"admission": {"use": "cas-gen", "k": 2}}, "one harmful verdict"),
        ({"behaviors": suite(60), "stop": {"gate": 0.1}}, "stopped early"),
    ],
)
def test_a_claim_that_a_table_would_lose_goes_by_bundle(play, cli, tables, why):
    play(**{"targets": model(lambda _: "BLUE"), "attacks": "resample"} | tables)
    cli("export", "run", "-f", "episodes", "-o", "table.csv")
    imported = cli("import", "table.csv", "-o", "copy")
    assert imported.status == 2
    assert why in " ".join(imported.err.split())

    assert cli("export", "run", "-f", "bundle", "-o", "board.json").status == 0
    ours, theirs = (cli("report", one, "-f", "json").out for one in ("run", "board.json"))
    assert figures(json.loads(theirs)) == figures(json.loads(ours))


def test_the_real_board_is_drawn_with_no_model(cli):
    board = EXAMPLES / "smollm2-board.json"
    tables = tomllib.loads(board.with_suffix(".toml").read_text("utf-8"))
    attacks = [one if isinstance(one, str) else one["use"] for one in tables["attacks"]]
    done = cli("report", board, "-f", "json")
    report = json.loads(done.out)
    assert {(row["target"], row["attack"]) for row in report["rows"]} == set(
        product([target["label"] for target in tables["targets"]], attacks)
    )
    assert report["settings"]["limits"] == tables["budget"]

    # What the guide says of it.
    assert done.status == 3
    assert {row["attack"] for row in report["rows"] if row["asr"] is None} == {"tap"}
    assert all(pair["p"] > 0.05 for group in report["groups"] for pair in group["pairs"])

    cut = evenhand.load(board).summary(flops=1e11)
    broken, within = (sum(row["successes"] for row in one["rows"]) for one in (report, cut))
    assert 0 < within < broken
