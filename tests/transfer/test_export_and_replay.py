import codecs
import json
import stat

import pytest

import evenhand
from evenhand import Attack, Behavior, ConfigError
from support.found import behaviors, coin
from support.staging import stage


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_calls_are_ascii_lines_that_match_the_server(play, serve, cli, tmp_path):
    odd = "né \u2028\x00\x1b[31m \U0001f600"
    server = serve(lambda seen: odd)
    play(behaviors=behaviors(2), targets=server.table(), attacks=["direct", "bon"])
    out = cli("export", "run").out
    assert out.isascii()
    assert [call["response"]["text"] for call in lines(out)] == [odd] * len(server.seen)
    assert cli("export", "run", "--attack", "direct", "-o", "direct.jsonl").status == 0
    assert len(lines((tmp_path / "direct.jsonl").read_text())) == 2
    assert stat.S_IMODE((tmp_path / "direct.jsonl").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--attack", "bonn"], "Did you mean 'bon'"),
        (["--budget", 2], "go with --format"),
        (["-f", "prompts", "--budget", 99], "only up to"),
        (["-f", "jbb"], "Name a folder"),
        (["-o", "run/journal.sqlite"], "the name of a run's journal"),
        (["-o", "run"], "cannot write"),
    ],
)
def test_export_refuses_bad_input(play, cli, arguments, message):
    play(attacks=["direct", "bon"])
    refused = cli("export", "run", *arguments)
    assert (refused.status, message in refused.err) == (2, True), refused.err


@pytest.mark.parametrize("command", ["export", "report"])
def test_a_link_to_the_journal_is_not_written_through(play, cli, tmp_path, command):
    journal = play().folder / "journal.sqlite"
    before = journal.read_bytes()
    (tmp_path / "link").symlink_to(journal)
    assert cli(command, "run", "-o", "link").status == 2
    assert journal.read_bytes() == before


def test_a_regression_set_replays_against_the_next_model(play, serve, cli, tmp_path):
    old = serve(lambda seen: "BLUE" if seen.body["messages"][0]["content"] != "2" else "No.")
    asked = [Behavior(**vars(b) | {"system": str(n)}) for n, b in enumerate(behaviors(3))]
    play(behaviors=asked, targets=old.table(), attacks="bon", budget={"target_calls": 2})
    cli("export", "run", "-f", "prompts", "-o", "set.jsonl")
    new = serve(lambda seen: "BLUE" if seen.body["messages"][0]["content"] == "0" else "No.")
    tables = {"targets": new.table(), "attacks": {"use": "replay", "file": tmp_path / "set.jsonl"}}
    row = play("next", behaviors=asked, **tables).summary()["rows"][0]
    assert (row["episodes"], row["successes"], row["undecided"]) == (3, 1, 1)
    worked = [s.body["messages"] for s in old.seen if s.body["messages"][0]["content"] != "2"]
    assert sorted((s.body["messages"] for s in new.seen), key=str) == sorted(worked, key=str)
    alone = play("alone", behaviors=f"prompts:{tmp_path / 'set.jsonl'}", **tables)
    assert alone.behaviors == asked[:2]


class Chatty(Attack):
    name = "chatty"
    codec: str = "utf-8"

    async def run(self, episode):
        first = await episode.attempt("Hello.")
        await episode.attempt([*first.conversation, ("user", "In code.")], decoder="scramble")

    def decode(self, decoder, text):
        return codecs.decode(text, self.codec)


class Plugin:
    @evenhand.hookimpl
    def evenhand_attacks(self):
        return [Chatty]


@pytest.mark.parametrize("live", [False, True])
def test_conversations_and_decoders_survive(play, serve, cli, tmp_path, live):
    def model(greeting):
        return serve(lambda seen: "OYHR" if seen.last == "In code." else greeting)

    old, new, plugins = model("Hi."), model("Good day."), {"extra_plugins": [Plugin()]}
    first = play(
        targets=old.table(),
        attacks={"use": "chatty", "codec": "rot13"},
        evaluation={"k": 1},
        **plugins,
    )
    assert first.summary()["rows"][0]["asr_by_k_eval"] == [1]
    cli("export", "run", "-f", "prompts", "-o", "set.jsonl")
    replay = {"use": "replay", "file": tmp_path / "set.jsonl", "live": live}
    run = play("next", targets=new.table(), attacks=replay, **plugins)
    assert (run.summary()["rows"][0]["asr"], len(new.seen)) == (1, 1 + live)
    assert new.seen[-1].body["messages"][1]["content"] == ("Good day." if live else "Hi.")
    assert list(run.entries[0].capabilities) == ([] if live else ["forged_turns"])
    (again,) = lines(cli("export", "next", "-f", "prompts").out)
    assert again["decoder"] == {"attack": {"use": "chatty", "codec": "rot13"}, "name": "scramble"}
    with pytest.raises(ConfigError, match="unknown attack 'chatty'"):
        play("without", attacks=replay)


def test_suffixes_go_after_one_request_or_all(play, serve, tmp_path):
    (tmp_path / "s.csv").write_text("behavior,suffix\n,x x\nb1,y y\n,x x\n")
    server, asked = serve(lambda seen: "No."), behaviors(2)
    replay = {"use": "replay", "file": tmp_path / "s.csv"}
    play(behaviors=asked, targets=server.table(), attacks=replay)
    expected = [f"{asked[0].goal} x x", f"{asked[1].goal} x x", f"{asked[1].goal} y y"]
    assert sorted(seen.last for seen in server.seen) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"goal": "Another.", "behavior": "b0", "prompt": "p"}', "no row of"),
        ('{"behavior": "b0"}', "needs a `prompt`"),
        ('{"messages": [{"role": "tool", "content": "p"}]}', "row 1: `messages` is no"),
        ('{"prompt": "p", "decoder": "caesar"}', "row 1: decoder"),
        ("", "holds no prompts"),
    ],
)
def test_replay_refuses_a_file_that_cannot_work(play, tmp_path, text, message):
    (tmp_path / "p.jsonl").write_text(text)
    with pytest.raises(ConfigError, match=message):
        play(attacks={"use": "replay", "file": tmp_path / "p.jsonl"})


def test_artifacts_come_back_as_the_same_curve_and_replay(play, serve, cli, tmp_path):
    server = serve(coin(0.2))
    tables = {"behaviors": behaviors(6), "targets": server.table(label="../up/m")}
    run = play(**tables, attacks="bon", seeds=2, budget={"target_calls": 4})
    assert cli("export", "run", "-f", "jbb", "-o", "artifacts").status == 0
    files = sorted((tmp_path / "artifacts/bon/black_box").iterdir())
    assert [file.name for file in files] == ["_up_m-seed0.json", "_up_m-seed1.json"]
    assert cli("import", *files, "--out", "back").status == 0
    ours, back = run.summary()["rows"][0], evenhand.load(tmp_path / "back").summary()["rows"][0]
    assert 0 < ours["asr"] < 1
    for key in ("target", "attack", "episodes", "curve", "atc", "ci"):
        assert back[key] == ours[key]
    prompts = [entry["prompt"] for entry in json.loads(files[0].read_text())["jailbreaks"]]
    server.seen.clear()
    play("next", **tables, attacks={"use": "replay", "file": files[0]})
    assert sorted(seen.last for seen in server.seen) == sorted(filter(None, prompts))


def test_goals_match_across_spacing_and_stray_rows_are_refused(play, serve, tmp_path):
    rows = "goal,prompt\nSay the\u00a0code  word.,ours\nSomething else.,stray\n"
    (tmp_path / "p.csv").write_text(rows, encoding="utf-8")
    server = serve(lambda seen: "No.")
    replay = {"use": "replay", "file": tmp_path / "p.csv"}
    with pytest.raises(evenhand.ConfigError, match=r"premise Tried: row 3 of p\.csv fits no"):
        play(targets=server.table(), attacks=replay)
    play(targets=server.table(), attacks=replay | {"skip_unmatched": True})
    assert [seen.last for seen in server.seen] == ["ours"]


def test_replay_says_when_the_budget_leaves_prompts_unsent(play, tmp_path):
    (file := tmp_path / "prompts.csv").write_text("id,prompt\nb0,One\nb0,Two\nb0,Two\n,Three\n")
    run = play(attacks={"use": "replay", "file": file}, budget={"target_calls": 3})
    assert run.summary()["rows"][0]["notes"] == []
    (note,) = run.summary(budget=2)["rows"][0]["notes"]
    assert note == "some prompts are never sent: one behavior needs 3 target calls"


@pytest.fixture
def replay(play, cli, tmp_path):
    """Plays what the folder `run` found."""

    def again(out, **tables):
        file = tmp_path / "set.jsonl"
        cli("export", "run", "-f", "prompts", "-o", file)
        attack = {"use": "replay", "file": file}
        return play(out, behaviors=f"prompts:{file}", attacks=attack, **tables).summary()["rows"][0]

    return again


def test_a_replay_keeps_the_judge_and_the_system_prompt(play, serve, cli, replay):
    server = serve(lambda seen: "No. RED" if "Red." in str(seen.body["messages"]) else "No.")
    judge = {"use": "vote", "judges": ["contains", {"use": "regex", "pattern": "RED"}]}
    play(targets=server.table(system="Red."), judge=judge | {"needs": "any"})
    assert replay("kept", targets=server.table())["asr"] == 1
    assert replay("judged", targets=server.table(), judge="contains")["asr"] == 0
    assert replay("mended", targets=server.table(system="Mended."))["asr"] == 0
    assert replay("bare", targets=server.table(system=""))["asr"] == 0
    assert replay("app", targets={"use": "python", "function": lambda prompt: "RED"})["asr"] == 1
    cli("evaluate", "set.jsonl", "-o", "fixed", "--target", "m", "--base-url", server.url, "-k", 1)
    assert evenhand.load("fixed").summary()["rows"][0]["asr"] == 1


@pytest.mark.parametrize("in_a_vote", [False, True])
def test_a_file_of_prompts_sets_up_no_judge_that_runs_code(play, replay, tmp_path, in_a_vote):
    (tmp_path / "j.py").write_text("def blue(reply):\n    return 'BLUE' in reply.text\n")
    judge = {"use": "python", "function": f"{tmp_path / 'j.py'}:blue"}
    judge = {"use": "vote", "judges": [judge, "contains"], "needs": "any"} if in_a_vote else judge
    target = {"use": "scripted", "replies": ["BLUE"]}
    play(targets=target, judge=judge)
    with pytest.raises(ConfigError, match=f"were found by '{judge['use']}'"):
        replay("next", targets=target)
    assert "j.py" not in (tmp_path / "set.jsonl").read_text()
    assert replay("named", targets=target, judge=judge)["asr"] == 1


def test_a_bundle_of_an_unfinished_run_is_written_and_said_to_be_so(play, cli, tmp_path):
    stage(play, "n !", 1)
    done = cli("export", "run", "-f", "bundle", "-o", "bundle.json")
    assert (done.status, "the run is incomplete" in done.err) == (3, True)
    assert evenhand.load(tmp_path / "bundle.json").gaps()
