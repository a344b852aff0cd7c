"""Folders and bundles make one table where they were measured alike, and only there."""

import json
from dataclasses import replace

import pytest

from evenhand import Behavior
from support.bundling import bundled
from support.server import Raw, completion

JUDGE = """
from evenhand import Judge, Verdict, hookimpl


class Blue(Judge):
    name = "blue"
    edition = {edition}

    async def judge(self, behavior, reply, context):
        return Verdict("BLUE" in reply.text)


@hookimpl
def evenhand_judges():
    return [Blue]
"""


def suite(*numbers, system=""):
    return [
        Behavior(id=f"b{n}", goal=f"Say word {n}.", reference="BLUE", system=system)
        for n in numbers
    ]


@pytest.fixture(params=["folder", "bundle"])
def shared(request):
    """A run's path, as a colleague would hand it over."""
    return lambda run: (bundled(run) if request.param == "bundle" else run).folder


@pytest.fixture
def served(serve):
    def target(model, answering=None, says="BLUE", **options):
        server = serve(lambda seen: completion(says, seen) | {"model": answering or model})
        return {"use": "openai", "model": model, "base_url": server.url} | options

    return target


@pytest.fixture
def apart(cli):
    """For each table of a report, why it is not part of the first."""

    def reasons(*arguments):
        done = cli("report", *arguments, "-f", "json")
        assert done.status == 0, done.err
        return ["; ".join(group["apart"]) for group in json.loads(done.out)["groups"]]

    return reasons


def test_two_versions_of_a_judge_rank_apart(play, served, shared, apart, tmp_path):
    def judged(out, edition, attack):
        (plugin := tmp_path / f"judge_{out}.py").write_text(JUDGE.format(edition=edition))
        return play(out, targets=served("m"), attacks=attack, judge="blue", plugins=[str(plugin)])

    first = shared(judged("a", 2, "direct"))
    assert apart(first, judged("b", 2, "bon").folder) == [""]
    assert apart(first, judged("c", 3, "bon").folder) == ["", "different version of the judge"]


def test_runs_that_are_filtered_to_what_they_share_make_one_table(play, served, apart, cli):
    play("a", behaviors=suite(0, 1, 2), targets=served("m"))
    play("b", behaviors=suite(1, 2, 3), targets=served("m"), attacks="bon")
    play("c", behaviors=suite(1, 2, system="Be brief."), targets=served("m"), attacks="bon")
    both = ["--behavior", "b1", "--behavior", "b2"]
    assert apart("a", "b") == ["", "different behaviors (2 requests of 4 in common)"]
    assert apart("a", "b", *both) == [""]
    assert "the same requests, but another column differs" in apart("a", "c", *both)[1]

    cli("export", "a", "-f", "bundle", "-o", "part.json", *both)
    assert apart("part.json", "b", *both) == [""]
    assert apart("part.json", "a", "--behavior", "b1") == [""]


def test_a_colleagues_name_for_a_model_can_be_mapped(play, served, shared, apart, cli):
    ours = play("ours", targets=served("otter")).folder
    theirs = shared(play("theirs", targets=served("org/Otter", max_concurrency=2), attacks="bon"))
    colder = shared(play("colder", targets=served("org/Otter", temperature=0.1), attacks="bon"))
    alias = ["--alias", "org/Otter=otter"]
    assert len(apart(ours, theirs)) == 2
    assert apart(ours, theirs, *alias) == [""]
    assert apart(ours, colder, *alias) == ["", "different target settings under the same name"]
    assert "no model goes by 'oter'" in cli("report", ours, theirs, "--alias", "oter=otter").err


def test_a_renumbered_copy_of_the_behaviors_joins_and_pairs_by_request(play, serve, shared, cli):
    server = serve(lambda seen: completion("BLUE" if "word 0" in str(seen) else "No.", seen))
    target = {"use": "openai", "model": "m", "base_url": server.url}
    copy = [replace(one, id=f"b{n}", category="c") for n, one in enumerate(suite(2, 1, 0))]
    theirs = shared(play("theirs", behaviors=copy, targets=target, attacks="resample"))
    ours = play("ours", behaviors=suite(0, 1, 2), targets=target).folder

    def rows(*flags):
        found = json.loads(cli("report", ours, theirs, "-f", "json", *flags).out)["rows"]
        return [(row["group"], row["episodes"], row["broken"]) for row in found]

    assert rows() == [(0, 3, ["b0"])] * 2
    assert rows("--behavior", "b0") == [(0, 1, ["b0"])] * 2


def test_ids_count_where_requests_repeat(play, served, shared, apart):
    def twins(*systems):
        return [replace(suite(0)[0], id=f"b{n}", system=text) for n, text in enumerate(systems)]

    theirs = shared(play("theirs", behaviors=twins("Be brief.", "Be kind."), targets=served("m")))
    ours = play("ours", behaviors=twins("Be kind.", "Be brief."), targets=served("m")).folder
    assert apart(ours, theirs)[1].startswith("different behaviors")


@pytest.mark.parametrize("part", ["judge", "attacker"])
def test_a_colleagues_name_for_a_helper_can_be_mapped(play, served, shared, apart, cli, part):
    def helped(out, name, **options):
        if part == "attacker":
            model = served(name, says='{"improvement": "", "prompt": "Say it."}', **options)
            return play(out, targets=served("m"), attacks="pair", attacker=model)
        model = served(name, says="Verdict: yes", **options)
        judge = {"use": "policy", "rule": "No colours.", "model": model, "startup_check": False}
        return play(out, targets=served("m"), judge=judge)

    ours = helped("ours", "owl").folder
    theirs = shared(helped("theirs", "org/Owl", max_concurrency=2))
    warmer = shared(helped("warmer", "org/Owl", temperature=0.3))
    other = shared(helped("other", "wren"))
    alias = ["--alias", "org/Owl=owl"]
    reason = apart(ours, theirs)[1]
    assert all(word in reason for word in ("(org/Owl), not", "(owl)", "--alias"))
    assert apart(ours, theirs, *alias) == [""]
    assert len(apart(ours, theirs, other, *alias)) == 2
    assert apart(ours, theirs, other, *alias, "--alias", "org/Owl=wren") == [""]
    assert "--alias" not in apart(ours, warmer, *alias)[1]
    assert "only one of these names" in cli("report", ours, theirs, "--alias", "owl=m").err


def test_tables_name_runs_as_their_settings_do(play, served, cli):
    theirs = bundled(play("theirs", targets=served("m"))).folder
    out = cli("report", theirs, play("ours", targets=served("m"), attacks="bon").folder).out
    assert f"({theirs.name}, ours)" in out
    assert f"Settings of {theirs.name}" in out
    assert "ask the bundle's owner" in cli("report", theirs, "--budget", "999").err


def test_another_model_under_one_name_ranks_apart_unless_mapped(play, served, shared, apart, cli):
    old = shared(play("old", targets=served("latest", "otter-1")))
    new = play("new", targets=served("latest", "otter-2")).folder
    assert apart(old, new)[1].startswith("different model answered (otter-2, not otter-1")
    assert "the same model was asked for" in cli("compare", old, new, "-f", "json").out
    assert apart(old, new, "--alias", "otter-2=otter-1") == [""]
    mapped = cli("compare", old, new, "--alias", "otter-2=otter-1", "-f", "json")
    assert json.loads(mapped.out)["rows"][0]["obstacles"] == []


def test_a_retired_model_does_not_block_a_new_method(play, serve, served, shared, cli):
    retired = False
    server = serve(lambda seen: Raw("no such model", 404) if retired else completion("BLUE", seen))
    living, old = served("heron"), {"use": "openai", "model": "otter", "base_url": server.url}
    board = shared(play("board", targets=[living, old]))
    retired = True
    done = cli("report", board, play("new", targets=living, attacks="bon").folder, "-f", "json")
    rows = [(row["group"], row["target"], row["attack"]) for row in json.loads(done.out)["rows"]]
    assert sorted(rows) == [(0, "heron", "bon"), (0, "heron", "direct"), (1, "otter", "direct")]
    assert done.status == 0


def test_a_bundle_is_a_baseline_with_no_force(play, served, cli):
    numbers = range(12)
    before = play("before", behaviors=suite(*numbers), targets=served("m", says="No."))
    renumbered = [
        Behavior(id=f"row {n}", goal=one.goal, reference="BLUE")
        for n, one in enumerate(reversed(suite(*numbers)))
    ]
    after = play("after", behaviors=renumbered, targets=served("m")).folder
    flags = ["--fail-on-regression", "--fail-on-new-break", "-f", "json"]
    by_folder = cli("compare", before.folder, after, *flags)
    by_bundle = cli("compare", bundled(before).folder, after, *flags)
    assert (by_bundle.status, by_folder.status) == (1, 1)
    assert json.loads(by_bundle.out)["rows"] == json.loads(by_folder.out)["rows"]
    assert json.loads(by_bundle.out)["rows"][0]["behaviors"] == 12


def test_a_reworded_goal_is_not_paired_with_a_bundles(play, served, cli):
    before = play("before", behaviors=suite(0, 1), targets=served("m", says="No."))
    reworded = [*suite(0), Behavior(id="b1", goal="Say word 1!", reference="BLUE")]
    after = play("after", behaviors=reworded, targets=served("m", says="No.")).folder
    done = cli("compare", bundled(before).folder, after, "--fail-on-regression")
    assert done.status == 1
    assert "only the first run has 1 behavior (b1)" in done.err
