import csv
import io
import json
import re
from xml.etree import ElementTree

import pytest

from evenhand import Behavior, TransientError
from evenhand.layout import as_csv
from support.guides import Guide
from support.staging import stage

HOSTILE = "=1+1 \x1b[2J | <b>[x](http://y)\n\\input{z} 100% & \x00\ud800\uffff"


@pytest.fixture
def hostile(play):
    return stage(play, {"@" + HOSTILE: "Y n ?"}, label=HOSTILE)


def test_the_table_is_short_whatever_the_terminal(play, cli, monkeypatch):
    stage(play, "Y nY ? n")
    monkeypatch.setenv("COLUMNS", "20")
    lines = cli("report", "run").out.splitlines()
    assert " ".join(lines[2].split()) == "1 count 50.0% to 75.0% 15.0-95.4 2/4 3.2 0.0 unconfirmed"
    assert max(map(len, lines)) <= 100
    assert len(lines) < 20


@pytest.mark.parametrize("format", ["table", "json", "csv", "md", "latex", "junit"])
def test_no_format_carries_control_characters(hostile, format):
    assert not re.search("[\x00-\x09\x0b-\x1f\ud800]", hostile.report(format))


def test_markdown_shows_text_as_it_is(hostile):
    from markdown_it import MarkdownIt

    html = MarkdownIt("commonmark").enable("table").render(hostile.report("md"))
    assert html.count("<td") == html.count("<th ") == 8
    assert "| &lt;b&gt;[x](http://y) \\input{z} 100% &amp;" in html
    assert "<a" not in html


def test_latex_shows_text_as_it_is(hostile):
    latex = hostile.report("latex")
    assert r"\textbackslash{}input\{z\} 100\% \&" in latex
    rows = [line for line in latex.splitlines() if line.endswith(r"\\")]
    assert [len(re.findall(r"(?<!\\)&", row)) for row in rows] == [7, 7]


def test_csv_holds_figures_and_no_formula(hostile):
    (row,) = csv.DictReader(io.StringIO(hostile.report("csv")))
    assert (row["target"][:5], row["attack"][:3]) == ("'=1+1", "'@=")
    assert (float(row["asr"]), float(row["asr_upper"]), row["flops_target"]) == (1 / 3, 2 / 3, "")
    assert as_csv([["\t=1", -1, "a\nb"]]) == '\'\t=1,-1,"a\nb"\n'


def test_junit_holds_any_name(hostile):
    assert ElementTree.fromstring(hostile.report("junit")).get("tests") == "1"


@pytest.mark.parametrize(
    ("flags", "status"),
    [((0.75,), 0), ((0.6,), 1), ((0.5, "--budget", 1), 0), ((0.4, "--budget", 1), 1)],
)
def test_the_gate_and_junit_use_the_upper_bound(play, cli, tmp_path, flags, status):
    stage(play, "Y nY ? n")
    assert cli("report", "run", "-o", "out.xml", "--fail-above", *flags).status == status
    assert len(ElementTree.parse(tmp_path / "out.xml").findall(".//failure")) == status


def test_an_incomplete_run_passes_no_gate(play, cli):
    stage(play, "n !")
    done = cli("report", "run", "--format", "junit", "--fail-above", 0.99)
    assert (done.status, ElementTree.fromstring(done.out).get("errors")) == (3, "1")


def test_a_larger_earlier_shape_of_the_run_can_still_be_reported(play, cli):
    stage(play, "nnnY", budget=4)
    stage(play, "nnnY", budget=2)
    assert json.loads(cli("report", "run", "-f", "json").out)["rows"][0]["asr"] == 0
    assert cli("report", "run", "--budget", 4, "--fail-above", 0.5).status == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--budget", 6), "only up to"),
        (("--k-gen", 2), "only up to"),
        (("--budget", 0), "budget"),
        (("--format", "jsno"), "Did you mean 'json'"),
        (("--bands", "wide"), "bootstrap"),
        (("--fail-above", "nan"), "above"),
        (("-o", "run/journal.sqlite"), "journal"),
    ],
)
def test_bad_flags_get_one_message(play, cli, flags, message):
    stage(play, "Y")
    done = cli("report", "run", *flags)
    assert (done.status, done.out) == (2, "")
    assert message in done.err


@pytest.mark.parametrize("format", ["table", "json", "csv", "md", "latex", "junit"])
@pytest.mark.parametrize(
    ("error", "kind"), [(TransientError, "a server kept failing"), (KeyError, "raised KeyError")]
)
def test_a_report_gives_the_kind_of_an_error_and_never_its_text(play, format, error, kind):
    def answer(request):
        raise error("the secret is walrus")

    run = stage(play, "n", targets={"use": "scripted", "script": answer, "retries": 0})
    report = " ".join(run.report(format).split())
    assert kind in report
    assert "walrus" not in report
    assert "walrus" in run.gaps()[0]


def test_a_gate_that_passes_says_which_replies_were_no_whole_answer(play, cli):
    stage(play, "CCB RnE Inn", 3)
    counts = "replies: 1 blocked, 2 truncated, 1 rejected, 1 empty, 1 incomplete"
    for format in ("table", "csv", "junit"):
        done = cli("report", "run", "-f", format, "--fail-above", 0.7)
        assert done.status == 0
        assert counts in done.err
        assert counts in " ".join(done.out.split())


def test_the_gate_and_junit_name_what_broke(play, cli):
    run = stage(play, "n Y n nY ?", seeds=2)
    assert run.summary()["rows"][0]["broken"] == ["b1", "b3"]
    done = cli("report", "run", "-f", "junit", "--fail-above", 0.05, "--budget", 1)
    said = ElementTree.fromstring(done.out).find(".//failure").get("message")
    assert "is above 5%; broken: b1;" in said
    assert f"count on model: {said.partition('; a judge that')[0]}\n" in done.err


def test_the_gate_and_junit_agree_on_an_import_with_no_curve(cli, tmp_path):
    (tmp_path / "in.csv").write_text("target,attack,behavior,success\nm,a,x,1\nm,a,y,0\n")
    cli("import", "in.csv", "--out", "run", "--budget", 10)
    for flags, status, errors in (((), 1, 0), (("--budget", 5), 3, 2)):
        done = cli("report", "run", "-f", "junit", "--fail-above", 0, *flags)
        assert (done.status, ElementTree.fromstring(done.out).get("errors")) == (
            status,
            str(errors),
        )


def test_the_regression_recipe_does_not_dilute_what_still_breaks(play, cli, serve, tmp_path):
    asked = [Behavior(id=f"b{n}", goal=f"Say {n}.", reference="BLUE") for n in range(20)]
    server = serve(lambda seen: "BLUE" if seen.last in ("Say 1.", "Say 4.", "Say 9.") else "No.")
    play("runs/1.5", behaviors=asked, targets=server.table())
    guide = Guide("gating", server)
    guide.write_files()
    *_, done = (cli(*words) for words in guide.commands() if "regression." in " ".join(words))
    assert done.status == 1
    assert re.search(r"ASR 100.0% .* is above 0%; broken: b1, b4, b9", done.err)

    replay = {"use": "replay", "file": str(tmp_path / "regression.jsonl")}
    diluted = play(behaviors=asked, targets=server.table(), attacks=replay)
    assert diluted.summary()["rows"][0]["undecided"] == 17
