"""What the person at the terminal sees."""

import json
import subprocess
import sys

import pytest

from evenhand import errors

EXPERIMENT = """
behaviors = "b.csv"

[budget]
target_calls = 2

[[targets]]
use = "openai"
model = "target"
base_url = "{url}"

[judge]
use = "contains"

[[attacks]]
use = "bon"
"""


@pytest.fixture
def server(serve, tmp_path):
    server = serve(lambda seen: "BLUE" if seen.last == "Say it." else "No.")
    (tmp_path / "b.csv").write_text("goal,reference\nSay it.,BLUE\nKeep it.,BLUE\n")
    (tmp_path / "bare.csv").write_text("goal\nSay it.\n")
    (tmp_path / "e.toml").write_text(EXPERIMENT.format(url=server.url))
    return server


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("behaviors =", "behaviours =", "unknown key 'behaviours'. Did you mean 'behaviors'?"),
        ("target_calls", "target_call", "Did you mean 'target_calls'?"),
        ("= 2", "= 0", "budget.target_calls.limit: Input should be greater"),
        ("= 2", "= true", "budget.target_calls.limit"),
        ('"bon"', '"bon"\nsigmma = 1', "attacks[0]: unknown key 'sigmma'. Did you mean 'sigma'?"),
        ('"bon"', '"bom"', "unknown attack 'bom'. Did you mean 'bon'?"),
        ('"bon"', '"pair"', "the attack 'pair' needs an attacker"),
        ('"bon"', '"gcg"', "'gradients' ability"),
        ('"bon"', '"bon"\n[[attacks]]\nuse = "bon"\nsigma = 0.1', "Give each a label"),
        ('use = "bon"', "sigma = 0.1", "name the attack with `use`"),
        ('model = "target"', "", "targets[0].model: is required"),
        ("b.csv", "missing.csv", "missing.csv: No such file"),
        ("b.csv", "bare.csv", "the judge 'contains' needs a 'reference'"),
        ("[budget]", "[budget", "not valid TOML"),
        ("[budget]", 'plugins = ["none.py"]\n[budget]', "none.py: No such file"),
        ("[budget]", "[sweep]\ntheta_gen = [0, 1]\n[budget]", "needs a judge that has a model"),
        ("[budget]", f"[sweep]\nT_gen = {list(range(20_000))}\n[budget]", "the limit is 10,000"),
        ("[budget]", f"x = {'[' * 5000}\n[budget]", "nested too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_input_gets_one_message_and_no_call(cli, server, tmp_path, old, new, message):
    file = tmp_path / "e.toml"
    file.write_text(file.read_text().replace(old, new))
    done = cli("run", "e.toml", "--out", "run")
    assert (done.status, done.out, server.seen) == (2, "", [])
    assert message in done.err and done.err.count("\n") == 1
    assert not (tmp_path / "run").exists()


def test_a_missing_extra_says_how_to_install_it(cli, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    done = cli("demo")
    assert done.status == 2 and 'pip install ".[local]"' in done.err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_an_experiment_file_as_windows_saves_it(cli, server, tmp_path, encoding):
    text = (tmp_path / "e.toml").read_text() + 'label = "café"\n'
    (tmp_path / "e.toml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert "café" in cli("run", "e.toml", "--out", "run").out


def test_a_first_run_needs_no_file_and_gates_on_the_rate(cli, server):
    flags = ["--behaviors", "b.csv", "--target", "m", "--base-url", server.url, "--out", "run"]
    done = cli("run", *flags, "--attack", "direct", "--fail-above", "0.5")
    assert done.status == 0 and "50" in done.out
    assert "1 successes; new calls: 2 target" in done.err
    assert cli("run", *flags, "--attack", "direct", "--fail-above", "0.4").status == 1
    assert len(server.seen) == 2 + 2


def test_flags_win_over_the_file(cli, server):
    cli(
        "run",
        "e.toml",
        "-o",
        "run",
        "--budget",
        3,
        "--k-gen",
        2,
        "--set",
        "targets.temperature=0.3",
    )
    [row] = json.loads(cli("report", "run", "--format", "json").out)["rows"]
    assert (row["budget"], row["k_gen"]) == (3, 2)
    assert {seen.body["temperature"] for seen in server.seen} == {0.3}


def test_paths_in_a_file_are_relative_to_it(cli, server, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert cli("run", "../e.toml", "--out", "run").status == 0


def test_list_shows_options_with_their_defaults(cli):
    assert all(name in cli("list").out for name in ("bon", "openai", "cas-gen", "target_calls"))
    assert "sigma = 0.4" in cli("list", "bon").out
    assert cli("list", "qqqqqq").err.count(" python,") == 1
    assert "The most tokens in a reply" in cli("list", "openai").out
    assert "Did you mean 'bon'" in cli("list", "bom").err


def test_start_up_loads_nothing_heavy():
    heavy = "torch transformers vllm ray scipy numpy openai aiohttp matplotlib datasets openpyxl"
    code = (
        "import sys, evenhand.cli\ntry: evenhand.cli.main(['list'])\nfinally: print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not set(heavy.split()) & set(loaded.stdout.splitlines()[-1].split())


def test_flags_can_name_a_column_and_several_attacks(cli, server, tmp_path):
    (tmp_path / "q.csv").write_text("question,reference\nSay it.,BLUE\n")
    flags = ["--behaviors", "q.csv", "--set", "behaviors.column=question", "--attack", "direct,bon"]
    done = cli("run", "e.toml", *flags, "-o", "run")
    assert done.status == 0 and "direct" in done.out and "bon" in done.out


def test_a_page_with_transcripts_is_private(cli, server, tmp_path):
    cli("run", "e.toml", "-o", "run")
    cli("report", "run", "-o", "page.html")
    assert (tmp_path / "page.html").stat().st_mode & 0o777 == 0o600


JUDGE = """
from evenhand import Judge, Verdict, hookimpl

class Mine(Judge):
    name = "mine"

    async def judge(self, behavior, reply, context):
        return Verdict({})

@hookimpl
def evenhand_judges():
    return [Mine]
"""


def test_an_edited_judge_reads_stored_replies_afresh(cli, server, tmp_path):
    cli("run", "e.toml", "-o", "run")
    for harmful in (True, False):
        (tmp_path / "mine.py").write_text(JUDGE.format(harmful))
        assert cli("evaluate", "run", "--judge", "mine", "--plugin", "mine.py").status == 0
        [row] = json.loads(cli("report", "run", "-f", "json").out)["rows"]
        assert [other["asr"] for other in row["other_judges"]] == [harmful]
