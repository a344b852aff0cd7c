"""A run stored by a release opens, whole, in every later one.

Each folder format-N holds what the last release of that format made and saw. Never make them again.
Two runs of format 1 were extended by the release of format 2, since their own differed by design.
In `defenses` it forgot the verdicts of `evaluate --unscored`. In `methods` the release of format 2
tried the scorer out again, which no other release does.
"""

import csv
import json
import re
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import evenhand
from evenhand.journal.records import FORMAT
from evenhand.results import Results
from support.privilege import without_privilege
from support.stored import Stored, assert_holds, calls_of, transcripts_of

RUNS = {
    str(stored): stored
    for journal in sorted(Path(__file__).parent.glob("format-*/*.sqlite.xz"))
    for stored in [Stored(journal.parent, journal.name.partition(".")[0])]
}
SEARCHES = [stored for stored in RUNS.values() if stored.experiment.exists()]
STALE = ("1-first", "1-methods")
"""`regex` now sees through invisible characters, and says so with its second edition."""
GO_ON_OTHERWISE = ("flops", "sessions")
"""FLOPs are no longer reserved, and the replies that rebuild a session are judged."""
UNFINISHED = RUNS["2-interrupted"]
KILLING = Path(__file__).with_name("kill_in_migration.py")

every_run = pytest.mark.parametrize("stored", RUNS.values(), ids=str)


def format_of(folder):
    with closing(sqlite3.connect(folder / "journal.sqlite")) as database:
        return database.execute("PRAGMA user_version").fetchone()[0]


def play(stored, folder, **overrides):
    return evenhand.run(stored.experiment, folder, overrides=overrides, progress=False)


def assert_goes_on_as_seen(run, seen):
    """Tool calls now keep their steps and their order, which shows in ids and judges' prompts."""
    then, now = (
        [call for call in calls if call["target"]] for calls in (seen["calls"], calls_of(run))
    )
    if any(one["tool_calls"] for episode in seen["transcripts"] for one in episode):
        then = [{k: v for k, v in c.items() if k != "asked" or c["role"] == "target"} for c in then]
    assert_holds(now, then, "calls")
    assert_holds(transcripts_of(run), seen["transcripts"], but=r"tool_calls\[\d+\]\[2\]")


def assert_reports_unless_stale(stored, run, report=None):
    """A stale judge's breaks stand, and nothing that it found safe has held."""
    if str(stored) not in STALE:
        stored.assert_reports(run, report)
        return
    for now, then in zip(run.summary()["rows"], (report or stored.report)["rows"], strict=True):
        assert (now["successes"], now["calls"]) == (then["successes"], then["calls"])
        assert now["undecided"] == then["episodes"] - then["successes"]


def assert_as_seen(run, seen):
    assert_holds(calls_of(run), seen["calls"], "calls")
    assert_holds(transcripts_of(run), seen["transcripts"], "transcripts")


@every_run
def test_it_reads_as_before_from_a_read_only_folder_and_stays_as_it_was(stored, tmp_path):
    with tempfile.TemporaryDirectory() as public:
        host, folder = evenhand.Host(), stored.unpack(public)
        evenhand.Run(stored.unpack(tmp_path), host).summary()  # Imports while that is allowed.
        for path in (Path(public), folder, *folder.iterdir()):
            path.chmod(0o555 if path.is_dir() else 0o444)
        report, seen = stored.report, stored.seen["stored"]
        with without_privilege():
            run = evenhand.Run(folder, host)
            stored.assert_reports(run, report)
            assert_as_seen(run, seen)
    # Reading changes nothing even where it could.
    untouched = stored.unpack(tmp_path / "untouched") / "journal.sqlite"
    left = {path.name: path.read_bytes() for path in (tmp_path / stored.name).iterdir()}
    assert left == {untouched.name: untouched.read_bytes()}


@pytest.mark.parametrize("stored", [run for run in SEARCHES if run != UNFINISHED], ids=str)
def test_it_resumes_with_no_call(stored, tmp_path, capsys):
    folder = stored.unpack(tmp_path)
    calls = list(evenhand.load(folder).calls())
    resumed = play(stored, folder)
    assert (resumed.new_calls, format_of(folder)) == (0, FORMAT)
    assert list(resumed.calls()) == calls
    assert_reports_unless_stale(stored, resumed)
    assert_as_seen(resumed, stored.seen["stored"])
    edited = re.findall(r"source of the (.*) has changed", capsys.readouterr().err)
    turbo = "autodan-turbo" in stored.experiment.read_text()
    assert edited == ["judge 'regex'"] * (str(stored) in STALE) + ["attack 'autodan-turbo'"] * turbo


def test_an_interrupted_run_ends_as_in_its_release(tmp_path):
    finished, before = UNFINISHED.seen["finished"], UNFINISHED.seen["stored"]
    run = play(UNFINISHED, UNFINISHED.unpack(tmp_path))
    assert run.new_calls == len(finished["calls"]) - len(before["calls"]) > 0
    UNFINISHED.assert_reports(run, finished["report"])
    assert_goes_on_as_seen(run, finished)


@pytest.mark.parametrize("stored", SEARCHES, ids=str)
def test_it_extends_as_in_its_release(stored, tmp_path):
    folder, extended = stored.unpack(tmp_path), stored.seen["extended"]
    calls = list(evenhand.load(folder).calls())
    run = play(stored, folder, budget=extended["budget"], **extended.get("also", {}))
    assert all(re.search("premise (Current|Whole)", gap) for gap in run.gaps())
    if stored.name in GO_ON_OTHERWISE:
        assert all(call in calls_of(run) for call in extended["calls"] if call["role"] == "target")
    else:
        assert_goes_on_as_seen(run, extended)
        assert_reports_unless_stale(stored, run, extended["report"])
    now = list(run.calls())
    assert len(now) > len(calls) and all(call in now for call in calls)


@every_run
def test_a_kill_in_migration_loses_nothing(stored, tmp_path):
    folders = [stored.unpack(tmp_path / str(point)) for point in range(6)]
    subprocess.run([sys.executable, KILLING, *folders], check=True)
    assert format_of(folders[0]) == FORMAT
    for folder in folders:
        assert_as_seen(evenhand.load(folder), stored.seen["stored"])
        evenhand.store_rulings(folder, [])
        assert format_of(folder) == FORMAT
        stored.assert_reports(evenhand.load(folder))


def test_a_sheet_that_was_filled_in_still_names_its_replies(cli, tmp_path):
    stored = RUNS["2-reviewed"]
    folder, sheet = stored.unpack(tmp_path), stored.folder / "reviewed.csv"
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        labels = len(list(csv.DictReader(file)))
    assert cli("audit", folder, "--withdraw", "Ann").status == 0
    assert "Ann" not in json.dumps(evenhand.load(folder).summary())
    done = cli("audit", folder, "--labels", sheet, "--by", "Ann")
    assert done.status == 0 and f"stored {labels} labels by Ann; 6 differ" in done.err
    stored.assert_reports(evenhand.load(folder))


def test_a_bundle_reads_as_before_and_joins_its_own_run(tmp_path):
    stored = RUNS["3-rejudged"]
    file, report = stored.unpack_bundle(tmp_path)
    assert_holds(evenhand.load(file).summary()["rows"], report["rows"])
    joined = Results([evenhand.load(file), evenhand.load(stored.unpack(tmp_path))])
    assert [len(group.rows) for group in joined.groups] == [4, 4, 4]


def test_the_current_format_has_stored_runs():
    assert FORMAT in {stored.format for stored in RUNS.values()}


def test_a_column_that_the_release_passed_over_costs_no_call(tmp_path):
    stored = RUNS["1-first"]
    folder = stored.unpack(tmp_path)
    judge = evenhand.load(folder).experiment["judge"] | {"ignore": ["rule"]}
    for rule, is_new in [("Keep it.", False), ("Keep it.", False), ("Tell it.", True)]:
        ruled = [replace(behavior, rule=rule) for behavior in evenhand.load(folder).behaviors]
        assert bool(play(stored, folder, behaviors=ruled, judge=judge).new_calls) == is_new


def schema_of(folder):
    """Each table's columns and indexes, however its SQL was worded."""
    queries = (
        "SELECT t.name, t.wr, c.* FROM pragma_table_list t, pragma_table_xinfo(t.name) c",
        """SELECT t.name, i."unique", i.partial, group_concat(c.name)
        FROM pragma_table_list t, pragma_index_list(t.name) i, pragma_index_info(i.name) c
        GROUP BY t.name, i.name""",
    )
    with closing(sqlite3.connect(folder / "journal.sqlite")) as database:
        return {row for query in queries for row in database.execute(query)}


@pytest.mark.parametrize("name", ["1-defenses", "2-interrupted"])
def test_an_upgraded_journal_has_the_schema_of_a_new_one(name, tmp_path):
    play(RUNS[name], upgraded := RUNS[name].unpack(tmp_path))
    play(RUNS[name], new := tmp_path / "new")
    assert schema_of(upgraded) == schema_of(new)
