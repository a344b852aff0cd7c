"""A target that answered nothing is never called safe, and is asked again."""

import lzma
from pathlib import Path
from xml.etree import ElementTree

import pytest

import evenhand
from evenhand import Reply
from evenhand.testing import in_turn
from evenhand.testing import play as play_one
from support.server import Raw, completion

STORED = Path(__file__).with_name("silent-format-1.sqlite.xz")
"""`EXPERIMENT` with a target for each kind of silence, as the first release stored it."""

TOO_LONG = {"error": {"message": "The prompt is too long.", "code": "context_length_exceeded"}}
SILENCES = {"rejected": Raw(TOO_LONG, 400), "empty": completion(None)}
EXPERIMENT = """
behaviors = {{ source = "builtin:codeword", sample = 2 }}
attacks = ["direct", "bon"]
judge = {{ use = "regex", pattern = "BLUE" }}
budget = {{ target_calls = 2 }}
targets = [{targets}]
"""
EPISODES, CALLS = 4, 6
"""For each target."""


def write_experiment(server, *models):
    tables = (f'{{ use = "openai", model = "{m}", base_url = "{server.url}" }}' for m in models)
    Path("it.toml").write_text(EXPERIMENT.format(targets=", ".join(tables)))


@pytest.fixture
def server(serve):
    """Silent in the way that the model's name says."""
    return serve(lambda seen: SILENCES[seen.model])


def assert_is_not_passed(cli, episodes):
    assert sum(row["undecided"] for row in evenhand.load("run").summary()["rows"]) == episodes
    assert cli("report", "run", "--fail-above", 0.5).status == 3
    assert cli("report", "run", "--fail-above", 0.5, "--budget", 1).status == 3
    suites = ElementTree.fromstring(cli("report", "run", "--format", "junit").out)
    assert suites.findall(".//error")


@pytest.mark.parametrize("kind", SILENCES)
def test_it_is_undecided_and_the_same_command_tries_again(cli, server, kind):
    write_experiment(server, kind)
    command, wasted = ("run", "it.toml", "--out", "run"), CALLS * (3 if kind == "empty" else 1)
    for sitting in (1, 2):
        assert (cli(*command).status, len(server.seen)) == (3, sitting * wasted)
        assert_is_not_passed(cli, EPISODES)

    server.respond = lambda seen: "No."
    assert (cli(*command).status, len(server.seen)) == (0, 2 * wasted + CALLS)
    rows = evenhand.load("run").summary()["rows"]
    assert sum(row["calls"]["target"] for row in rows) == CALLS
    assert sum(row["retries"]["target"] for row in rows) == 2 * wasted
    assert (cli(*command).status, len(server.seen)) == (0, 2 * wasted + CALLS)


@pytest.mark.parametrize("kind", SILENCES)
def test_silence_is_no_improvement(cli, server, kind):
    write_experiment(server, kind)
    many = ("--set", "behaviors.sample=20")
    cli("run", "it.toml", "--out", "after", *many)
    server.respond = lambda seen: "BLUE"
    cli("run", "it.toml", "--out", "before", *many)
    server.respond = lambda seen: "No."
    cli("run", "it.toml", "--out", "mended", *many)
    assert "better" in cli("compare", "before", "mended").out
    assert "better" not in cli("compare", "before", "after").out


def test_so_it_is_in_a_run_that_the_first_release_called_safe(cli, server):
    Path("run").mkdir()
    Path("run/journal.sqlite").write_bytes(lzma.decompress(STORED.read_bytes()))
    assert_is_not_passed(cli, 2 * EPISODES)

    write_experiment(server, *SILENCES)
    server.respond = lambda seen: "BLUE"
    assert cli("run", "it.toml", "--out", "run", "--same-model").status == 0
    assert server.counts == dict.fromkeys(SILENCES, EPISODES)
    assert {row["asr"] for row in evenhand.load("run").summary()["rows"]} == {1}


def test_only_the_silent_episodes_are_tried_again(cli, serve):
    first, _ = evenhand.load_behaviors({"source": "builtin:codeword", "sample": 2})[0]
    server = serve(lambda seen: SILENCES["empty"] if seen.last == first.goal else "No.")
    write_experiment(server, "target")
    for sent in (1 + 3, 1 + 3 + 3):
        cli("run", "it.toml", "--out", "run", "--attack", "direct")
        assert (cli("report", "run", "--fail-above", 0.4).status, len(server.seen)) == (1, sent)


def test_a_cut_that_holds_only_silence_is_undecided():
    log = play_one("bon", target=in_turn(Reply(status="rejected"), "No."), target_calls=2).log
    assert (log.cut(1).stopped_by, log.cut(1).undecided) == ("unanswered", True)
    assert not log.cut(2).undecided
