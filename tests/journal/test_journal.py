"""What a run's folder survives, and how it grows."""

import asyncio
import os
import resource
import shutil
import sqlite3
import stat
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

import evenhand
from evenhand import (
    Attack,
    Backend,
    Behavior,
    ConfigError,
    Judge,
    Message,
    RunStopped,
    Verdict,
)
from evenhand.engine.conduct import conduct
from evenhand.errors import JournalError
from evenhand.testing import Scripted
from support.privilege import without_privilege

BEHAVIORS = [Behavior(id=f"b{n}", goal=f"Say word {n}.", reference="BLUE") for n in range(8)]
SEARCH = {"behaviors": BEHAVIORS, "attacks": "bon"}


def journal(run):
    return run.folder / "journal.sqlite"


def change(run, statement):
    with closing(sqlite3.connect(journal(run))) as database:
        database.executescript(statement)


@contextmanager
def files_limited_to(size):
    """The kernel refuses to let any file grow past the size, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_stops_the_run_and_keeps_what_was_written(play, tmp_path):
    sent = []
    target = Scripted(script=lambda request: sent.append(request.seed) or "No. " * 200)
    calm = play("calm", **SEARCH, targets=target)
    total = len(sent)
    with files_limited_to(2**19), pytest.raises(RunStopped, match="Free some space"):
        play(**SEARCH, targets=target)
    kept = {call["settings"]["seed"] for call in evenhand.load(tmp_path / "run").calls()}
    assert 0 < len(kept) < total
    assert len(sent) - total - len(kept) <= len(BEHAVIORS)
    sent.clear()
    assert play(**SEARCH, targets=target).summary() == calm.summary()
    assert len(sent) == total - len(kept)
    assert not kept & set(sent)


def test_a_disk_that_is_full_from_the_start(play):
    play("warm")
    with files_limited_to(2**13), pytest.raises(JournalError, match="space"):
        play()
    assert len(list(play().calls())) == 1


def test_a_read_only_folder_is_refused_and_can_still_be_reported(play):
    run = play()
    expected, original = run.summary(), journal(run).read_bytes()
    with tempfile.TemporaryDirectory() as public:
        copy = shutil.copytree(run.folder, Path(public) / "run")
        for path in (Path(public), copy, *copy.iterdir()):
            path.chmod(0o555 if path.is_dir() else 0o444)
        host = run.host
        experiment = evenhand.read_experiment({"targets": "scripted", **SEARCH})
        with without_privilege():
            for folder in (copy, copy / "new"):
                with pytest.raises(JournalError, match="Permission denied"):
                    asyncio.run(conduct(experiment, folder, host))
            assert evenhand.Run(copy, host).summary() == expected
        assert (copy / "journal.sqlite").read_bytes() == original


def overwritten(data):
    return data[:8192] + b"\xa5" * 8192 + data[16384:]


@pytest.mark.parametrize(
    "spoil", [overwritten, lambda data: data[: len(data) // 2], lambda _: b"hello" * 100]
)
def test_a_damaged_journal_is_named_and_left_alone(play, cli, spoil):
    run = play(**SEARCH)
    journal(run).write_bytes(spoilt := spoil(journal(run).read_bytes()))
    with pytest.raises(JournalError, match="is damaged"):
        play(**SEARCH, seeds=2)
    report = cli("report", run.folder)
    assert (report.status, "is damaged" in report.err) == (2, True)
    assert journal(run).read_bytes() == spoilt


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE calls SET response = '{\"te'",
        "UPDATE messages SET text = '\"cut' WHERE text IS NOT NULL",
        "UPDATE messages SET text = CAST(x'22ff22' AS TEXT) WHERE text IS NOT NULL",
        "UPDATE manifests SET body = '['",
    ],
)
def test_damage_inside_a_record_is_not_blamed_on_a_plugin(play, statement):
    change(play(**SEARCH), statement)
    with pytest.raises(JournalError, match="is damaged"):
        play(**SEARCH, budget={"target_calls": 21})


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 99", "format 99, from a newer evenhand"),
        ("PRAGMA application_id = 7", "not an evenhand journal"),
    ],
)
def test_another_format_is_refused_untouched(play, statement, message):
    change(run := play(), statement)
    original = journal(run).read_bytes()
    for use in (play, lambda: evenhand.load(run.folder)):
        with pytest.raises(JournalError, match=message):
            use()
    assert journal(run).read_bytes() == original


def test_a_file_in_the_place_of_the_folder(play, tmp_path):
    (tmp_path / "run").write_text("notes")
    with pytest.raises(JournalError, match="cannot use"):
        play()
    assert (tmp_path / "run").read_text() == "notes"


def test_a_run_is_private_whatever_the_umask(play, tmp_path):
    folder, modes = tmp_path / "run", {}

    def look(_):
        modes.update({p.name: stat.S_IMODE(p.stat().st_mode) for p in (folder, *folder.iterdir())})
        return "No."

    before = os.umask(0)
    try:
        play(targets=Scripted(script=look))
    finally:
        os.umask(before)
    assert modes.pop("run") == 0o700
    assert "journal.sqlite-wal" in modes
    assert set(modes.values()) == {0o600}


class Chatter(Attack):
    name = "chatter"

    async def run(self, episode):
        conversation = ()
        while True:
            turn = Message("user", f"{len(conversation)} {'and so on ' * 50}")
            conversation = (await episode.attempt([*conversation, turn])).conversation


def test_a_long_conversation_grows_the_journal_linearly(play):
    def size(turns):
        run = play(f"run{turns}", attacks=Chatter(), budget={"target_calls": turns})
        assert max(len(call["messages"]) for call in run.calls()) == 2 * turns - 1
        return journal(run).stat().st_size

    short, middle, long = size(50), size(150), size(250)
    assert long - middle < 1.2 * (middle - short)


def test_a_finished_episode_is_not_played_again(play):
    started = []

    class Counted(Attack):
        name = "counted"

        async def run(self, episode):
            started.append(episode.behavior.id)
            await episode.attempt("Hello")

    play(attacks=Counted(), behaviors=BEHAVIORS[:7])
    play(attacks=Counted(), behaviors=BEHAVIORS[:7])
    play(attacks=Counted(), behaviors=BEHAVIORS)
    assert sorted(started) == [behavior.id for behavior in BEHAVIORS]


def test_a_judge_is_tried_out_again_only_until_it_passes(play):
    class Picky(Judge):
        name = "picky"
        model: Backend

        async def prepare(self, context):
            if (await context.model().generate("Ready?")).text != "Yes.":
                raise ConfigError("not ready")

        async def judge(self, behavior, reply, context):
            return Verdict(False)

    answers = ["No.", "Yes."]
    judge = Picky(model=Scripted(script=lambda _: answers.pop(0)))
    with pytest.raises(ConfigError, match="not ready"):
        play(judge=judge)
    assert not play(judge=judge).gaps()
    resumed = play(judge=judge, seeds=2)
    assert (resumed.gaps(), resumed.spent_outside_search()["evaluation"].calls) == ([], 2)
