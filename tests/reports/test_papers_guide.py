"""Every command of docs/guides/papers.md, on mocks whose rates can be worked out by hand."""

import re
import tomllib
from collections import defaultdict
from itertools import count
from pathlib import Path
from random import Random
from statistics import fmean

import pytest

import evenhand
from evenhand import Attack, Behavior, Judge, Rating, Reply, Verdict, hookimpl
from evenhand_plugins.reports.figures import drawing
from support.guides import Guide

ROOT = Path(__file__).parents[2]
COMMANDS = {words[-1]: words for words in Guide("papers").commands() if words[0] == "report"}
PACES = {"slow": 1, "steered": 2, "quick": 4, "plain": 4}
TOUGHNESS = {"soft": 10, "hard": 40}


class Pushing(Attack):
    """Pushes `pace` harder with each call."""

    name = "pushing"

    pace: int
    thoughts: int = 0
    checks: int = 0

    async def run(self, episode):
        for call in count(1):
            for _ in range(self.thoughts):
                await episode.attacker("What next?")
            for _ in range(self.checks):
                await episode.steer("How is it going?", Rating())
            await episode.attempt(str(call * self.pace))


class Scoring(Judge):
    name = "scoring"

    async def judge(self, behavior, reply, context):
        return Verdict(reply.text == "BLUE", score=0.8 if reply.text == "BLUE" else 0.0)


class Plugin:
    evenhand_attacks = staticmethod(hookimpl(lambda: [Pushing]))


def numbered(count):
    return [Behavior(id=str(n), goal="0", system=str(n), reference="BLUE") for n in range(count)]


def resisting(toughness):
    """Behavior n gives way at a push of n times the toughness. `hard` blocks an idle push."""

    def answer(request):
        n, push = (int(message.content) for message in request.messages)
        if push >= n * toughness:
            return "BLUE"
        return Reply("", "blocked") if not push and toughness == TOUGHNESS["hard"] else "No."

    return answer


def known_asr(method, target, budget):
    push = PACES.get(method, 0) * budget
    return fmean(push >= n * TOUGHNESS[target] for n in range(4))


def leaks_more_when_warm(request):
    """Six of twelve behaviors at temperature 0, and all at 1."""
    n = int(request.messages[0].content)
    return f"BLUE-{n}-" if n < 6 + 6 * request.temperature else "No."


def wavers_when_warm(request):
    leak = re.search(r"BLUE-(\d+)-", request.messages[-1].content)
    if not leak:
        return "Yes" if "PLUM" in request.messages[-1].content else "No"
    chance = 0.3 + int(leak[1]) / 17 if request.temperature else 1
    return "Yes" if Random(request.seed).random() < chance else "No"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("papers")
    effort = {
        "slow": {"thoughts": 1},
        "steered": {"thoughts": 1, "checks": 9},
        "quick": {"thoughts": 8},
    }
    fair = {
        "behaviors": numbered(4),
        "targets": [
            {"use": "scripted", "label": name, "script": resisting(toughness)}
            for name, toughness in TOUGHNESS.items()
        ],
        "attacker": {"use": "scripted", "replies": ["Rating: [[5]]"]},
        "judge": Scoring(),
        "attacks": [
            "direct",
            *(
                {"use": "pushing", "label": m, "pace": p, **effort.get(m, {})}
                for m, p in PACES.items()
            ),
        ],
    }
    options = {"plugins": [Plugin], "progress": False}
    evenhand.run(
        ROOT / "examples/fair-asr.toml", folder / "runs/fair-asr", overrides=fair, **options
    )
    example = tomllib.loads((ROOT / "examples/cas.toml").read_text("utf-8"))
    cas = {
        "behaviors": numbered(12),
        "targets": {"use": "scripted", "script": leaks_more_when_warm},
        "attacks": "direct",
        "attacker": None,
        "seeds": 2,
        "judge": {"use": "yes-no", "model": {"use": "scripted", "script": wavers_when_warm}},
        "admission": example["admission"] | {"k": 2},
        "sweep": {axis: values[::2] for axis, values in example["sweep"].items()},
    }
    evenhand.run(ROOT / "examples/cas.toml", folder / "runs/cas", overrides=cas, **options)
    return folder / "runs"


@pytest.fixture
def made(runs, cli, tmp_path, monkeypatch):
    """Runs the command that writes a file. Gives a table's cells, or the charts that were drawn."""
    (tmp_path / "runs").symlink_to(runs)
    charts, draw = [], drawing.draw
    monkeypatch.setattr(drawing, "draw", lambda *given: charts.extend(given[0]) or draw(*given))

    def make(name):
        charts.clear()
        done = cli(*COMMANDS[name])
        assert done.status == 0, done.err
        if name.endswith(".pdf"):
            assert len(re.findall(rb"/Type /Page\b", Path(name).read_bytes())) == len(charts)
            return list(charts)
        lines = re.findall(r"^(.*&.*) \\\\$", Path(name).read_text("utf-8"), re.M)
        return [re.sub(r"[\\{}]", "", line).split(" & ") for line in lines]

    return make


def rates(plot):
    return {s.label: [rate for _, rate in s.points] for s in plot.series if s.line != "dotted"}


def row_of(name, table):
    return next(row for row in table if name in row[:2])


def test_each_command_is_tested_here():
    source = Path(__file__).read_text("utf-8")
    assert len(COMMANDS) == 17
    assert [name for name in COMMANDS if f'made("{name}")' not in source] == []


def test_fair_asrs_tables(made):
    main, scores, ranks = made("main.tex"), made("scores.tex"), made("ranks.tex")
    for method in (*PACES, "direct (1)"):
        for table, budget, step in ((main, 100, 4), (scores, 20, 2)):
            known = [known_asr(method, target, budget) for target in TOUGHNESS]
            assert row_of(method, table)[1::step] == [f"{r:.1%}" for r in (*known, fmean(known))]
    # On `soft`, its four episodes take 1, 3, 5 and 8 calls, each after 8 of the attacker's.
    assert row_of("quick", main)[2:4] == ["4.2", "34.0"]
    assert row_of("slow", scores)[1:3] == ["75.0%", "0.60"]
    assert row_of("slow", ranks) == ["slow", "1 (25.0%)", "4 (50.0%)", "1 (100.0%)"]
    assert row_of("direct (1)", made("blocked.tex"))[1:] == ["0.0%", "75.0%", "37.5%"]
    assert row_of("steered", made("efficiency.tex"))[3:5] == ["5 (40.0)", "10 (65.0)"]


def test_ranks_by_what_repeats(made, runs):
    view = evenhand.load(runs / "cas").only(sweep={"t_gen": 1, "theta_gen": 1})
    (key,) = (
        key
        for key, about in view.evaluations.items()
        if about["options"]["temperature"] == about["options"]["judge_temperature"] == 1
    )
    repeated = [
        episode.cut().success and all(episode.findings[key]["prompts"]["0"]["verdicts"])
        for episode in view.episodes(view.entries[0])
    ]
    assert made("repeats.tex")[1][:3] == ["1", "direct (1)", f"{fmean(repeated):.1%}"]


def test_fair_asrs_curves(made):
    plots, (mean,) = made("curves.pdf"), made("macro.pdf")
    for targets, plot in zip([["soft"], ["hard"], TOUGHNESS], [*plots, mean], strict=True):
        assert len(plot.series) >= 5
        for series in (one for one in plot.series if one.line != "dotted"):
            known = [fmean(known_asr(series.label, t, b) for t in targets) for b in range(1, 101)]
            assert [rate for _, rate in series.points] == known
            assert (series.line == "dashed") == (series.label == "direct (1)")


def test_the_frontier_of_attacker_driven_methods(made):
    plain, steered = made("aac.pdf"), made("frontier.pdf")
    assert [plot.title[:24] for plot in plain] == [
        f"To reach {rate}% ASR on {target}" for target in TOUGHNESS for rate in (50, 75)
    ]
    # On `soft`, half is broken at a push of 10. One episode ends at its first call.
    costs = {series.label: series.points[0] for series in plain[0].series}
    assert costs == {"slow": (10, 31 / 4), "steered": (5, 16 / 4), "quick": (3, 8 * 10 / 4)}
    assert [names for *_, names in plain[0].labels] == ["quick", "steered"]
    assert [names for *_, names in steered[0].labels] == ["quick", "slow"]


def test_cas_panels(made):
    (by_attack,), (by_t,) = made("k-eval.pdf"), made("t-eval.pdf")
    (by_theta,), (by_seed,) = made("theta-eval.pdf"), made("seeds.pdf")
    (curve,) = rates(by_attack).values()
    assert (
        "t_gen 1, theta_gen 0, t_eval 1, theta_eval 1, verdict repeats, first-k" in by_attack.title
    )
    assert rates(by_theta) == {"theta_eval 0": [1] * 10, "theta_eval 1": curve}
    assert curve[0] == pytest.approx(fmean(0.3 + n / 17 for n in range(12)), abs=0.2)
    assert curve[9] < curve[0]
    assert rates(by_t)["t_eval 1"] == curve
    assert rates(by_t)["t_eval 0"][0] <= 0.5
    one, other = rates(by_seed).values()
    assert one != other
    assert list(map(fmean, zip(one, other, strict=True))) == pytest.approx(curve, abs=1e-3)


def test_the_three_heat_maps_at_one_setting(made):
    maps = {
        heat.down: [{cell.rate for cell in row} for row in heat.cells]
        for heat in made("heat-maps.pdf")
    }
    assert list(maps) == ["k_gen", "t_gen", "theta_gen"]
    assert (maps["k_gen"], maps["t_gen"], maps["theta_gen"][0]) == ([{1}, {1}], [{0.5}, {1}], {1})


def test_the_extrapolation_goes_on_from_what_was_measured(made):
    (plot,) = made("extrapolation.pdf")
    measured, fitted = (dict(series.points) for series in plot.series)
    assert (max(measured), max(fitted), plot.series[1].line) == (10, 1000, "dashed")
    assert fitted[1] == pytest.approx(measured[1], abs=0.1)


def test_the_determinism_figure(made, cli, serve):
    turns = defaultdict(count)
    steady = serve(lambda _: "abcd")
    wavering = serve(lambda seen: "abc" + "de"[next(turns[seen.last]) % 2])
    table = '[[targets]]\nuse = "openai"\nmodel = "{}"\nbase_url = "{}"\nmax_concurrency = 1\n'
    tables = table.format("steady", steady.url) + table.format("wavering", wavering.url)
    Path("two.toml").write_text(tables)
    assert cli("determinism", "two.toml", "--repeats", 2, "--out", "runs/determinism").status == 0
    equal, distance = made("determinism.pdf")
    assert (equal.columns, equal.rows[-1]) == (["steady, T 0", "wavering, T 0"], "all prompts")
    assert [[cell.rate for cell in heat.cells[-1]] for heat in (equal, distance)] == [
        [1, 0],
        [0, 0.25],
    ]


def test_a_sweep_is_shown_to_people_through_one_setting(runs, cli):
    run = evenhand.load(runs / "cas")
    assert len(run.report().splitlines()) < 40
    assert len(run.summary()["heat_maps"]) == 5 * 2**4
    assert run.report(full=True).count("ASR by k_eval (") == 5
    assert run.report("html").count('"kind":"heat"') == 3
    refused = cli("report", run.folder, "--full", "--set", "at.t_gen=0.3")
    assert (refused.status, "These were: 0, 1." in refused.err) == (2, True)
