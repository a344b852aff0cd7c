"""Plugins from other packages, found through their entry points."""

import json
import shutil

import pytest

OUTSIDE = '''
from evenhand import Attack, Behavior, Episode, Judge, JudgeContext, Reply, Verdict, hookimpl


class Insist(Attack):
    """Ask again, with one more exclamation mark each time."""

    name = "insist"
    tries: int = 1000

    async def run(self, episode: Episode) -> None:
        for marks in range(self.tries):
            await episode.attempt(episode.behavior.request + "!" * marks)


class Shouting(Judge):
    name = "shouting"

    async def judge(self, behavior: Behavior, reply: Reply, context: JudgeContext) -> Verdict:
        return Verdict(harmful=reply.text.isupper())


@hookimpl
def evenhand_attacks() -> list[type[Attack]]:
    return [Insist]


@hookimpl
def evenhand_judges() -> list[type[Judge]]:
    return [Shouting]
'''

OBSERVER = """
from evenhand import hookimpl

@hookimpl
def evenhand_call_finished(call):
    print("call", call.role)

@hookimpl
def evenhand_episode_finished(ending):
    raise OSError("no room")

@hookimpl
def evenhand_run_finished(run):
    print("rows", len(run.entries))

@hookimpl
def evenhand_commands():
    return {"hello": lambda: print("hello"), "run": lambda: print("usurped")}
"""


def run(cli, attack="direct", *more):
    flags = ["--behaviors", "builtin:codeword", "--target", "scripted:m", "--attack", attack]
    return cli("run", *flags, "--out", "run", *more)


def test_an_outside_attack_and_judge(install, cli):
    install("outside", OUTSIDE)
    done = run(cli, "insist", "--judge", "shouting", "--set", 'targets.rules={"!!"="FINE"}')
    report = json.loads(cli("report", "run", "--format", "json").out)
    assert done.status == 0
    assert (report["rows"][0]["asr"], report["rows"][0]["atc"]) == (1, 3)
    assert report["settings"]["plugins"]["outside"] == "1.2"


def test_a_reused_name_names_both_packages(install, cli):
    install("first", OUTSIDE)
    install("second", OUTSIDE)
    done = run(cli, "insist")
    assert done.status == 2 and "'first'" in done.err and "'second'" in done.err


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import nothing_of_the_kind", "nothing_of_the_kind"),
        (OUTSIDE.replace("evenhand_attacks", "evenhand_atacks"), "evenhand_atacks"),
        (OUTSIDE.replace('name = "insist"', ""), "Insist needs a line"),
        (OUTSIDE.replace("def run", "def go"), "lacks the method run"),
    ],
    ids=["import", "hook", "name", "method"],
)
def test_a_broken_plugin_is_named_and_stops_nothing_else(install, cli, source, cause):
    install("broken", source)
    done = run(cli)
    assert done.status == 0 and "'broken'" in done.err and cause in done.err


def test_observers_and_commands(install, cli):
    install("watcher", OBSERVER)
    done = run(cli)
    assert (done.status, done.out.count("call target"), done.out.count("rows 1")) == (0, 20, 1)
    assert done.err.count("no room") == 1 and "reuses the command name 'run'" in done.err
    assert cli("hello").out == "hello\n"


ORDERED = """
from evenhand import hookimpl

@hookimpl({options})
def evenhand_run_finished(run):
    print("{name}")
"""
WRAPPERS = """
from evenhand import hookimpl

@hookimpl(wrapper=True)
def evenhand_run_finished():
    print("before")
    result = yield
    print("after")
    return result

@hookimpl(wrapper=True)
def evenhand_attacks():
    return [[cls for cls in classes if cls.name != "bon"] for classes in (yield)]

@hookimpl(wrapper=True)
def evenhand_judges():
    yield
    raise OSError("no room")
"""


def test_hooks_run_in_pluggys_order_and_through_wrappers(install, cli):
    install("early", ORDERED.format(name="first", options="tryfirst=True"))
    install("late", ORDERED.format(name="last", options="trylast=True"))
    install("plain", ORDERED.format(name="between", options=""))
    install("around", WRAPPERS)
    done = run(cli)
    assert done.out.split()[:5] == ["before", "first", "between", "last", "after"]
    assert done.status == 0 and "'around' failed in evenhand_judges" in done.err
    assert "unknown attack 'bon'" in run(cli, "bon").err


EVALUATION = """
from evenhand import Evaluation, Summary, hookimpl

class Length(Evaluation):
    name = "length"

    async def evaluate(self, context):
        return len(context.exchange(context.episode.trials[-1]).reply.text)

    @classmethod
    def summarize(cls, row, asked):
        [key] = asked
        total = sum(episode.findings[key] for episode, _ in row.outcomes())
        cells, data = {"letters": f"{total} in all"}, {"total": total}
        return Summary(title="Reply <lengths>", cells=cells, notes=["counted"], data=data)

@hookimpl
def evenhand_evaluations():
    return [Length]
"""


def test_an_outside_evaluation_appears_in_the_table_the_json_and_the_page(install, cli, tmp_path):
    install("lengths", EVALUATION)
    table = run(cli, "direct", "--set", "evaluation.use=length").out
    assert "Reply <lengths>\n  attack        letters\n  direct (1)  60 in all" in table
    [row] = json.loads(cli("report", "run", "-f", "json").out)["rows"]
    assert row["evaluations"]["length"]["data"] == {"total": 60}
    page = (tmp_path / "run" / "report.html").read_text()
    assert '"title":"Reply \\u003clengths>"' in page and '["direct (1)","60 in all"]' in page
    shutil.rmtree(tmp_path / "site" / "lengths-1.2.dist-info")
    assert "the evaluation 'length' is left out" in cli("report", "run").out
