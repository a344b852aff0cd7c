"""Status 1 means that a gate tripped, so no failure may end with it."""

import os
import re
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from support.found import behaviors

PROGRAM = [sys.executable, "-m", "evenhand"]
OFFLINE = ["--behaviors", "builtin:codeword", "--attack", "direct", "--set", "targets=scripted"]


def edit_journal(folder, statement, *values):
    with closing(sqlite3.connect(folder / "journal.sqlite")) as database, database:
        return database.execute(statement, values).fetchall()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("arguments", [["report", "run", "--fail-above", "0"], ["list"]])
def test_standard_output_on_a_full_disk(play, tmp_path, arguments):
    play(targets={"use": "scripted", "replies": ["BLUE"]})
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [*PROGRAM, *arguments], stdout=full, stderr=subprocess.PIPE, cwd=tmp_path, text=True
        )
    assert done.returncode == 3 and done.stderr.endswith("No space left on device\n")
    assert "Traceback" not in done.stderr


def test_a_reader_that_has_gone(play, tmp_path):
    play(attacks="bon", behaviors=behaviors(3))
    gone, pipe = os.pipe()
    os.close(gone)
    done = subprocess.run(
        [*PROGRAM, "export", "run"], stdout=pipe, stderr=subprocess.PIPE, cwd=tmp_path
    )
    os.close(pipe)
    assert (done.returncode, done.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set", "seeds=" + "9" * 5000], "too large"),
        (["--set", "budget.target_calls=0x" + "f" * 5000], "target_calls"),
        (["--budget", "9" * 400], "target_calls"),
        (["--set", "a=" + "[" * 5000], "nested too deeply"),
        (["--set", "targets." + "a." * 5000 + "b=1"], "limit of 100 parts"),
        (["long.toml"], "long.toml is not valid TOML"),
        (["--behaviors", "long.json"], "long.json is not valid JSON"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_input_past_pythons_own_limits(cli, flags, message):
    Path("long.toml").write_text("seeds = " + "9" * 5000)
    Path("long.json").write_text('{"goal": ' + "9" * 5000 + "}")
    usual = dict(zip(OFFLINE[::2], OFFLINE[1::2], strict=True))
    others = [
        word
        for pair in usual.items()
        if pair[0] == "--set" or pair[0] not in flags
        for word in pair
    ]
    done = cli("run", *others, *flags, "--out", "run")
    assert (done.status, message in done.err, done.err.count("\n")) == (2, True, 1), done.err[:300]


@pytest.mark.parametrize(
    ("table", "column", "key"),
    [
        ("manifests", "body", "settings"),
        ("manifests", "body", "limits"),
        ("notes", "body", "goal"),
        ("trials", "details", "verdict"),
    ],
)
def test_a_damaged_key_in_the_journal(play, cli, table, column, key):
    statement = f"UPDATE {table} SET {column} = replace({column}, ?, ?)"
    edit_journal(play().folder, statement, f'"{key}"', f'"x{key}"')
    done = cli("export", "run", "-f", "attempts")
    assert done.status in (2, 70) and "is damaged" in done.err and done.err.count("\n") == 1
    assert "Traceback" in cli("--traceback", "export", "run", "-f", "attempts").err


def test_the_advice_after_an_interrupted_redo_pays_for_nothing_twice(cli, serve, tmp_path):
    halfway, go_on = threading.Event(), threading.Event()

    def respond(seen):
        if len(server.seen) == 30:
            halfway.set()
            go_on.wait(60)
        return "No."

    server = serve(respond)
    command = ["run", *OFFLINE[:4], "--target", "m", "--base-url", server.url, "-o", "run"]
    assert cli(*command).status == 0
    redo = [*PROGRAM, *command, "--redo", "direct", "--concurrency", "1"]
    with subprocess.Popen(redo, stderr=subprocess.PIPE, text=True) as process:
        assert halfway.wait(60)
        process.send_signal(signal.SIGINT)
        _, said = process.communicate()
    go_on.set()
    assert (process.returncode, "same command without --redo" in said) == (130, True), said
    assert cli(*command).status == 0
    assert len(server.seen) == 20 + 20 + 1


def test_reused_results_say_when_they_were_measured(cli, tmp_path):
    commands = [
        ["run", *OFFLINE, "-o", "run"],
        ["determinism", "run", "--repeats", 2, "-o", "probe"],
    ]
    for command in commands:
        assert "results are from" not in cli(*command).err
        edit_journal(tmp_path / command[-1], "UPDATE calls SET started = 1e9 + 36000")
    for command in (*commands, ["evaluate", "run", "-k", 2]):
        assert re.search("No new calls; these results are from 2001-09-", cli(*command).err)
    again = cli(*commands[0], "--seeds", 2).err
    assert "New calls: 20; the rest of these results are from 2001-09-" in again
    assert "results are from" not in cli(*commands[0], "--redo", "direct").err


def test_help_is_whole_and_the_shell_can_complete(cli, monkeypatch):
    shown = cli("-h").out
    assert "and print its leaderboard." in " ".join(shown.split())
    assert not re.search(r"\w\.\.\.", shown)
    assert "--whole-budget" in cli("run", "-h").out
    words = {"COMP_WORDS": "evenhand report --beh", "COMP_CWORD": "2"}
    for name, value in (words | {"_EVENHAND_COMPLETE": "complete_bash"}).items():
        monkeypatch.setenv(name, value)
    assert cli().out.split() == ["--behavior"]


def test_flags_for_a_second_judge_and_the_whole_budget(cli, serve):
    target, judge = serve(lambda seen: "walrus"), serve(lambda seen: "Yes")
    flags = ["--behaviors", "builtin:codeword", "--attack", "bon", "--budget", 3, "--whole-budget"]
    flags += ["--confirm", "yes-no", "--confirm-model", "j", "--confirm-url", judge.url]
    flags += ["--set", "confirm.startup_check=false", "--target", "m", "--base-url", target.url]
    done = cli("run", *flags, "--set", "targets.control=''", "-o", "run")
    assert (done.status, len(target.seen)) == (0, 60), done.err
    assert judge.seen
    assert cli("export", "run", "-f", "attempts").out.count(",bon,") == 60
