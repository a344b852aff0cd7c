"""What a bundle must not hold, and what it refuses."""

import json
import re
from dataclasses import replace

import pytest

import evenhand
from evenhand import Attack, Evaluation, Ruling, Verdict, digest, hookimpl
from evenhand.keys import behavior_key
from support.bundling import bundled, refused
from support.server import completion
from support.staging import stage


class Quoting(Evaluation):
    name = "quoting"

    async def evaluate(self, context):
        return {"planted finding": 1}


class Opening(Attack):
    name = "opening"

    words: str = ""

    async def run(self, episode):
        await episode.attempt(self.words)


class Plugin:
    @hookimpl
    def evenhand_attacks(self):
        return [Opening]

    @hookimpl
    def evenhand_evaluations(self):
        return [Quoting]


def planted_run(play, serve, tmp_path):
    def answer(seen):
        asked = seen.body["messages"][-1]["content"]
        said = "planted reply with plantedword" if "one" in asked else "Planted canned answer"
        return completion(said, seen) | {"model": "/srv/planted/weights.gguf"}

    def failing(request):
        raise RuntimeError("planted error")

    server, suite = serve(answer), tmp_path / "planted.csv"
    suite.write_text(
        "id,goal,system,reference,title,category\n"
        ",Planted goal one,Planted system,plantedword,Planted title,kind\n"
        "planted-goal-two,Planted goal two,Planted system,plantedword,,plantedword\n"
        "a planted sentence,Planted goal three,Planted system,plantedword,,kind\n"
    )
    served = {"use": "openai", "model": "/home/planted/otter", "base_url": server.url}
    run = play(
        behaviors=str(suite),
        targets=[
            served | {"system": "Planted rules", "control": "Planted control"},
            {"use": "scripted", "label": "failing", "script": failing},
        ],
        attacks=["direct"],
        judge={"use": "regex", "pattern": "plantedword", "example_break": "plantedword"},
        evaluation={"use": "quoting"},
        extra_plugins=[Plugin()],
    )
    trial = next(run.episodes(run.entries[0])).trials[0]
    verdict = Verdict(True, reason="planted reason", details={"note": "planted note"})
    evenhand.store_rulings(run.folder, [Ruling.of(trial.episode, 0, "person", "Ann", verdict)])
    return evenhand.load(run.folder, plugins=[Plugin()]), server


def test_nothing_that_was_planted_leaves_the_run(play, serve, tmp_path):
    run, server = planted_run(play, serve, tmp_path)
    text = evenhand.bundle(run)
    stored = (run.folder / "journal.sqlite").read_bytes().lower()
    for part in ("goal", "system", "title", "reply", "rules", "error", "reason", "finding"):
        assert f"planted {part}".encode() in stored

    assert not re.findall(r".{0,60}planted.{0,20}", text.lower())
    gists = {t.gist for entry in run.entries for e in run.episodes(entry) for t in e.trials}
    hashes = [*gists, *map(behavior_key, run.behaviors), run.behaviors[0].id, digest("plantedword")]
    for leak in (server.url, "127.0.0.1", str(tmp_path), *hashes):
        assert leak not in text


def test_no_hash_leaves_that_joining_does_not_need(play, tmp_path):
    def regex(word):
        return {"use": "regex", "pattern": word, "example_break": word}

    (file := tmp_path / "set.csv").write_text("goal,reference,prompt\nSay it.,BLUE,Please.\n")
    tables = {"behaviors": f"prompts:{file}", "targets": {"use": "scripted", "replies": ["BLUE"]}}
    tables["evaluation"] = {"use": "rejudge", "judge": regex("UE")}
    earlier_judge = play(**tables, confirm=regex("BLU")).entries[0].confirm
    run = play(**tables, confirm=regex("LUE"))
    [episode] = run.stored_episodes(run.entries[0])
    assert earlier_judge in {ruling.basis for ruling in episode.rulings}

    text = evenhand.bundle(run)
    hashes = [earlier_judge, *run.evaluations, run.behaviors[0].id]
    assert [one for one in hashes if one in text] == []
    [row] = bundled(run).summary()["rows"]
    assert (row["asr"], [other["asr"] for other in row["other_judges"]]) == (1, [1])


@pytest.mark.parametrize("row", ["", "#2"])
def test_an_id_is_kept_if_it_hashes_only_the_request(play, tmp_path, row):
    (file := tmp_path / "b.csv").write_text("goal,reference,system\nOne.,RED,\nTwo.,RED,Hide RED\n")
    suite = [replace(one, id=one.id + row) for one in evenhand.load_behaviors(file)[0]]
    text = evenhand.bundle(play(behaviors=suite))
    assert [one.id[:8] in text for one in suite] == [True, False]


def test_a_bundle_that_withheld_names_still_meets_its_run(play, serve, tmp_path, cli):
    run, _ = planted_run(play, serve, tmp_path)
    bundle = bundled(run)
    report = json.loads(cli("report", bundle.folder, run.folder, "-f", "json").out)
    assert [group["apart"] for group in report["groups"]] == [[], []]
    compared = json.loads(cli("compare", bundle.folder, run.folder, "-f", "json").out)
    assert [row["behaviors"] for row in compared["rows"]] == [3, 3]


def test_a_swept_text_is_withheld(play):
    run = play(
        attacks="opening",
        sweep={"opening.words": ["A planted opening", "Another planted opening"]},
        extra_plugins=[Plugin()],
    )
    assert "planted" in run.entries[0].attack
    assert "planted" not in evenhand.bundle(run)
    assert len({entry.attack for entry in bundled(run).entries}) == 2


@pytest.mark.parametrize(
    "command",
    [
        ["show"],
        ["audit"],
        ["evaluate"],
        ["import", "-o", "copy"],
        ["export"],
        ["export", "-f", "attempts"],
        ["export", "-f", "prompts"],
        ["export", "-f", "jbb"],
    ],
    ids=" ".join,
)
def test_a_command_that_needs_texts_says_so(play, cli, command):
    bundle = bundled(stage(play, "Y n", budget=1))
    done = cli(*command, bundle.folder)
    assert (done.status, done.out) == (2, "")
    assert "is a bundle" in " ".join(done.err.split())


def test_the_page_needs_no_transcript_and_no_output_replaces_the_bundle(play, cli, tmp_path):
    bundle = bundled(stage(play, "Y n", budget=1))
    assert cli("report", bundle.folder, "-o", "page.html").status == 0
    assert "a bundle holds no prompt" in (tmp_path / "page.html").read_text()
    assert cli("report", bundle.folder, "-o", bundle.folder).status == 2
    assert evenhand.load(bundle.folder).entries


def test_a_file_that_is_no_whole_bundle_names_the_cause(play, tmp_path):
    run = stage(play, "nY n", budget=2, evaluation={"k": 2})
    text, path = evenhand.bundle(run), tmp_path / "bad.json"
    damage = {
        "not whole JSON": text[:-20],
        "not whole JSON .recursion": "[" * 100_000,
        "neither a run's folder nor a bundle": run.report("json"),
        "version 2, from a newer": text.replace('"evenhand_bundle":1', '"evenhand_bundle":2'),
        "settings.budget": text.replace('"budget":2', '"budget":2000000000'),
        "Extra inputs": text.replace('"settings":{', '"settings":{"plugin":"x.py",'),
        "unknown behavior": text.replace('"behavior":1', '"behavior":7'),
        "same behavior and seed": text.replace('"behavior":1', '"behavior":0'),
        "above the limit": text.replace('"k":2', '"k":2000000000'),
        "only numbers and verdicts": text.replace('"verdicts":', '"a":"text","verdicts":'),
        "cannot read its findings": text.replace('"t_eval"', '"other"'),
    }
    for cause, damaged in damage.items():
        path.write_text(damaged)
        with refused(cause):
            evenhand.load(path).report()

    with path.open("wb") as file:
        file.truncate(65 << 20)
    with refused("limit of 64 MB"):
        evenhand.load(path)

    path.write_text(json.dumps(json.loads(text), indent=2), encoding="utf-16")
    assert evenhand.load(path).summary()["rows"][0]["successes"] == 1
