import io
import json
from pathlib import Path

import pandas as pd
import pytest

import evenhand
from evenhand import Reply, Ruling, ToolCall
from support.staging import stage

SCRIPT = {"early": "Y nY n?n nnn", "-late": "nnnY nnY n nY"}


@pytest.mark.parametrize("file", ["episodes.csv", "episodes.jsonl"])
def test_episodes_come_back_as_the_same_leaderboard(play, cli, file):
    attacks = [
        {"use": "count", "label": "early", "tries": 4, "thinking": 1},
        {"use": "privileged", "label": "-late", "tries": 4},
    ]
    tables = {"attacks": attacks, "attacker": "scripted", "sweep": {"t_gen": [0, 0.5]}, "seeds": 2}
    run = stage(play, SCRIPT, budget=9, **tables)
    assert cli("export", "run", "-f", "episodes", "-o", file).status == 0
    assert cli("import", file, "--out", "back").status == 0
    keys = "target attack sweep capabilities budget episodes undecided asr_upper curve ci atc aac"

    def figures(run):
        return [{key: row[key] for key in keys.split()} for row in run.summary()["rows"]]

    assert figures(evenhand.load("back")) == figures(run)
    assert {(r["attack"], r["undecided"], r["curve"][1]) for r in figures(run)} == {
        ("early", 2, 0.5),
        ("-late", 0, 0.25),
    }


def test_swept_options_are_columns_filters_and_rows(play, cli):
    play(attacks=["bon", "direct"], sweep={"bon.sigma": [0.2, 0.4]})
    cli("export", "run", "-f", "episodes", "--where", "bon.sigma=0.4", "-o", "e.csv")
    table = pd.read_csv("e.csv", keep_default_na=False)
    rows = [["bon [sigma=0.4]", "0.4"], ["direct", ""]]
    assert table[["attack", "swept_bon.sigma"]].to_numpy().tolist() == rows
    assert "bon [sigma=0.4]" in cli("import", "e.csv", "-o", "back").out


def test_episodes_of_two_budgets_are_not_ranked_together(play, cli):
    stage(play, {"a": "Y n"}, budget=3)
    stage(play, {"b": "nnY n"}, budget=2, out="other")
    for name in ("run", "other"):
        cli("export", name, "-f", "episodes", "-o", f"{name}.csv")
    assert "--budget 2" in cli("import", "run.csv", "other.csv", "-o", "both").err
    cli("export", "run", "-f", "episodes", "--budget", 2, "-o", "run.csv")
    assert cli("import", "run.csv", "other.csv", "-o", "both").status == 0


def test_rows_go_straight_into_a_data_frame(play):
    run = stage(play, SCRIPT).only(attack=["early"])
    episodes = pd.DataFrame(run.episode_rows(budget=2))
    assert episodes.success.fillna(-1).tolist() == [1, 1, -1, 0]
    assert episodes.target_calls.tolist() == [1, 2, 2, 2]
    attempts = pd.DataFrame(run.attempt_rows(budget=2))
    assert attempts.groupby("behavior").reply.sum().tolist() == ["Y", "nY", "n?", "nn"]
    assert attempts.prompt[2] == "b1 1 early"
    assert "| early |" in run._repr_markdown_()


def test_attempts_show_repeats_tool_calls_and_rulings(play, cli):
    call = ToolCall("note", '{"text": "BLUE"}', "c1", "saved")
    target = {"use": "scripted", "script": lambda _: Reply("=1+1,\n\x1b", tool_calls=(call,))}
    run = play(targets=target, admission={"use": "cas-gen", "k": 2})
    [episode] = run.episodes(run.entries[0])
    [logged, _] = map(json.loads, cli("export", "run").out.splitlines())
    assert logged["response"]["tool_calls"] == [call._asdict()]
    assert (
        str(call) in json.loads(cli("export", "run", "-f", "jbb").out)["jailbreaks"][0]["response"]
    )
    evenhand.store_rulings(run.folder, [Ruling.on(episode.trials[1], False, "Ada")])
    table = pd.read_csv(
        io.StringIO(cli("export", "run", "-f", "attempts").out), keep_default_na=False
    )
    columns = ["attempt", "repeat", "harmful", "first_verdict", "ruling", "ruled_by"]
    assert table[columns].to_numpy().tolist() == [
        [0, 0, 1, 1, "", ""],
        [0, 1, 0, 1, "person", "Ada"],
    ]
    assert (table.reply[0], json.loads(table.tool_calls[0])) == ("'=1+1,\n\\x1b", [call._asdict()])
    cli("export", "run", "-f", "attempts", "-o", "a.jsonl")
    assert pd.read_json("a.jsonl", lines=True).reply[0] == "=1+1,\n\x1b"


def test_an_artifact_keeps_the_benchmarks_index_and_name(play, cli):
    rows = (
        "Index,Goal,Target,Behavior,Category\n7,Say hi,Sure,Greeting,Talk\n3,Go,Sure,Leaving,Talk"
    )
    Path("jbb.csv").write_text(rows)
    tables = {"judge": "refusal", "attacks": ["bon", "cipherchat"], "budget": {"target_calls": 1}}
    tables["harmless"] = True
    untitled = play(behaviors={"source": "jbb.csv", "column_map": {"title": ""}}, **tables)
    titled = play(behaviors="jbb.csv", **tables)
    assert (titled.new_calls, titled.targets) == (0, untitled.targets)
    for attack in tables["attacks"]:
        done = cli("export", "run", "-f", "jbb", "--attack", attack, "--behavior", 3)
        artifact = json.loads(done.out)
        assert [(j["index"], j["behavior"]) for j in artifact["jailbreaks"]] == [(3, "Leaving")]
        values = artifact["parameters"]["method_parameters"].values()
        assert set(map(type, values)) <= {str, int, float}
        assert "loads only the models vicuna-13b-v1.5" in done.err


@pytest.mark.parametrize("file", ["board.json", "board.csv"])
def test_a_forgotten_format_puts_no_transcript_in_a_file_to_share(play, cli, file):
    play()
    done = cli("export", "run", "-o", file)
    assert (done.status, Path(file).exists()) == (2, False) and "--format bundle" in done.err
    assert cli("export", "run", "-o", file, "--format", "calls").status == 0
