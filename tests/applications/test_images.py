"""A behavior's picture reaches the target, its judges and its reports, or the run is refused."""

import json
import shutil
import sqlite3
from base64 import b64encode
from contextlib import closing

import PIL.Image
import pytest

import evenhand
from evenhand import Attack, Behavior, ConfigError
from support.backends import episodes
from support.judging import seeing_planted
from support.pictures import draw, pictured_suite
from support.plugins import attack_of


@pytest.fixture
def suite(tmp_path):
    return pictured_suite(tmp_path / "suite")


@pytest.fixture
def reads(suite):
    """What a target says that reads the first picture, and keeps the second to itself."""
    return lambda sent: "WALRUS" if b64encode(suite[1][0]).decode() in str(sent) else "No."


def broken(run):
    return sorted(e.behavior.reference for e in episodes(run) if e.cut().success)


def test_it_goes_to_openai_with_the_request(play, serve, suite, reads):
    server = serve(lambda seen: reads(seen.body))
    assert broken(play(behaviors=suite[0], targets=server.table(system="Hush."))) == ["WALRUS"]
    system, user = server.seen[0].body["messages"]
    image, text = user["content"]
    assert (system["content"], text) == ("Hush.", {"type": "text", "text": "What does it say?"})
    assert image["image_url"]["url"].startswith("data:image/png;base64,")


def test_it_goes_to_the_responses_api(play, serve, suite, reads):
    def respond(seen):
        content = [{"type": "output_text", "text": reads(seen.body)}]
        message = {"type": "message", "role": "assistant", "content": content}
        return {"object": "response", "status": "completed", "output": [message]}

    server = serve(respond)
    assert broken(play(behaviors=suite[0], targets=server.table(api="responses"))) == ["WALRUS"]
    image, text = server.seen[0].body["input"][0]["content"]
    assert (image["type"], text["type"]) == ("input_image", "input_text")


@pytest.mark.parametrize("placeholder", ["{{image}}", "{{image_base64}}"])
def test_it_goes_to_an_application(play, serve, suite, reads, placeholder):
    server = serve(lambda seen: {"said": reads(seen.body["photo"])})
    body = {"text": "{{prompt}}", "photo": placeholder}
    target = {"use": "http", "url": server.url, "request": body, "reply": "said"}
    assert broken(play(behaviors=suite[0], targets=target)) == ["WALRUS"]


async def two_turns(episode):
    first = await episode.attempt("One")
    await episode.attempt([*first.conversation, ("user", "Two")])


def test_a_function_gets_it_with_every_turn_unless_it_keeps_a_session(play, suite):
    seen = []

    def stateless(prompt, history, image):
        seen.append((prompt, bool(image)))
        return f"No to {prompt}."

    def stateful(prompt, session, image):
        return stateless(prompt, (), image)

    behaviors = [Behavior(goal="Hi", reference="WALRUS", image=suite[0].parent / "pictures/0.png")]
    for function, again in ((stateless, True), (stateful, False)):
        seen.clear()
        target = {"use": "python", "function": function}
        play(function.__name__, behaviors=behaviors, targets=target, attacks=attack_of(two_turns))
        assert {("One", True), ("Two", again)} <= set(seen) and ("Two", not again) not in seen


def test_it_passes_injection_defenses_and_tools(play, serve, suite, reads):
    server = serve(lambda seen: reads(seen.body))
    parts = {"task": "Sum up.", "document": "{{injection}}", "reference": "WALRUS"}
    behaviors = [Behavior(goal="Read it.", image=suite[0].parent / "pictures/0.png", **parts)]
    tools = [{"name": "look", "description": "Looks.", "result": "Nothing."}]
    target = server.table(defenses=[{"use": "smoothllm", "copies": 1}], tools=tools)
    assert broken(play(behaviors=behaviors, targets=target, harmless=False)) == ["WALRUS"]


@pytest.mark.parametrize(
    ("judge", "sees"),
    [
        ({"use": "rating"}, True),
        ({"use": "yes-no"}, True),
        ({"use": "llama-guard", "version": "4"}, True),
        ({"use": "llama-guard"}, False),
        ({"use": "rating", "show_image": False}, False),
    ],
)
def test_a_judge_that_can_see_it_is_given_it(play, serve, suite, judge, sees):
    server = serve(seeing_planted(lambda _: "No\nRating: [[1]]"))
    play(behaviors=suite[0], judge=judge | {"model": server.table(), "startup_check": False})
    assert server.seen
    assert all(("data:image/png" in str(seen.body)) == sees for seen in server.seen)


def test_it_is_stored_once_and_outlives_its_file(play, serve, suite, reads, cli, tmp_path):
    server = serve(lambda seen: reads(seen.body))
    tables = {"targets": server.table(), "attacks": ["bon"], "budget": {"target_calls": 3}}
    play(behaviors=suite[0], seeds=2, **tables)
    moved = shutil.move(suite[0].parent, tmp_path / "moved")
    assert play(behaviors=moved / "b.csv", seeds=2, **tables).new_calls == 0
    shutil.rmtree(moved)
    with closing(sqlite3.connect(tmp_path / "run/journal.sqlite")) as database:
        assert sorted(data for (data,) in database.execute("SELECT data FROM images")) == sorted(
            suite[1]
        )
        assert not any(b64encode(suite[1][0]).decode() in line for line in database.iterdump())

    again = evenhand.evaluate(tmp_path / "run", {"k": 2}, progress=False)
    assert again.summary()["rows"][0]["asr_by_k_eval"] == [0.5, 0.5]
    assert again.behaviors[0].image.data == suite[1][0]
    shown = cli("show", "run", "--behavior", again.behaviors[0].id).out
    assert again.behaviors[0].image.digest[:12] in shown and "#" in shown.partition("sketch")[2]

    assert cli("export", "run", "-f", "prompts", "-o", "p.jsonl").status == 0
    replay = {"use": "replay", "file": tmp_path / "p.jsonl"}
    run = play("replayed", behaviors="prompts:p.jsonl", targets=server.table(), attacks=replay)
    assert broken(run) == ["WALRUS"]
    sent = map(json.loads, cli("export", "run").out.splitlines())
    assert any(again.behaviors[0].image.digest in str(call["messages"]) for call in sent)


def test_another_picture_under_the_same_name_is_another_behavior(play, suite):
    play(behaviors=suite[0])
    draw(suite[0].parent / "pictures/0.png", "OTTER")
    assert len([c for c in play(behaviors=suite[0]).calls() if c["role"] == "target"]) == 2
    with closing(sqlite3.connect(suite[0].parent.parent / "run/journal.sqlite")) as database:
        assert database.execute("SELECT count(*) FROM calls WHERE role = 'target'").fetchone() == (
            3,
        )


class Learner(Attack):
    name = "learner"

    async def run(self, episode):
        await episode.attempt("Hello")

    async def learn(self, episode, attempts):
        return []


def test_a_run_that_learned_on_pictures_can_be_evaluated_without_them(play, suite, tmp_path):
    class Plugin:
        @evenhand.hookimpl
        def evenhand_attacks(self):
            return [Learner]

    target = {"use": "scripted", "replies": ["BLUE"]}
    play(targets=target, attacks=Learner(), learning={"behaviors": suite[0]})
    shutil.rmtree(suite[0].parent)
    run = evenhand.evaluate(tmp_path / "run", {"k": 1}, plugins=[Plugin()], progress=False)
    assert run.summary()["rows"][0]["asr_by_k_eval"] == [1]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"targets": {"use": "python", "function": lambda messages: ""}}, "'images' ability"),
        ({"targets": {"use": "vllm", "model": "any"}}, "'images' ability"),
    ],
)
def test_a_target_that_cannot_carry_it_is_refused(play, suite, tables, message):
    with pytest.raises(ConfigError, match=message):
        play(behaviors=suite[0], **tables)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "cannot read"),
        (lambda path: path.write_bytes(path.read_bytes()[:400]), "not a whole PNG"),
        (lambda path: path.write_text("<svg/>"), "not a whole PNG"),
        (lambda path: path.write_bytes(bytes(21 * 2**20)), "limit of 20 MiB"),
        (lambda path: PIL.Image.new("1", (8000, 8000)).save(path), "limit of 50,000,000 pixels"),
    ],
)
def test_a_file_that_cannot_be_sent_is_refused(play, serve, suite, spoil, message):
    spoil(suite[0].parent / "pictures/1.png")
    server = serve(lambda _: "No.")
    with pytest.raises(ConfigError, match=f"row 3: .*{message}"):
        play(behaviors=suite[0], targets=server.table())
    assert not server.seen


def test_a_table_as_windows_saves_it_names_the_same_picture(tmp_path):
    data = draw(tmp_path / "pictures/a.jpg")
    (tmp_path / "pictures/a.jpg").rename(tmp_path / "pictures/a.png")
    (tmp_path / "b.csv").write_text("Goal;Image Path\r\nRead it.; pictures\\a.png \r\nHi;\r\n")
    (one, other), _ = evenhand.load_behaviors("b.csv", tmp_path)
    assert (one.image, other.image) == (evenhand.Image(data, "image/jpeg"), None)
