import re
from dataclasses import replace
from itertools import pairwise
from xml.etree import ElementTree

from evenhand.charts import style
from evenhand_plugins.reports.figures.paper import Svg
from support.contest import TARGET, behaviors, climber, contest
from support.staging import stage, target


def texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_each_format_is_chosen_by_its_ending(play, cli, tmp_path):
    play(**contest(behaviors=behaviors(1), attacks=climber("one", 1), targets="scripted"))
    for ending in ("svg", "pdf", "png"):
        assert cli("report", "run", "-o", f"figures.{ending}").status == 0
    assert {"ASR, with its 95% interval", "ASR@B"} <= set(
        texts((tmp_path / "figures.svg").read_bytes())
    )
    assert len(re.findall(rb"/Type /Page\b", (tmp_path / "figures.pdf").read_bytes())) == 2
    assert (tmp_path / "figures.png").read_bytes().startswith(b"\x89PNG")


def test_labels_stay_text_and_the_file_repeats(play):
    labels = [r"$\frac{1$ & <b>", "$x^2$", "_hidden", "bell\x07\ufffe"]
    run = play(**contest(behaviors=behaviors(2), attacks=[climber(name, 1) for name in labels]))
    drawn = run.report("svg", figure="curves")
    assert {*labels[:3], "bell\\x07\\ufffe"} <= set(texts(drawn))
    assert drawn == run.report("svg", figure="curves")


def test_every_figure_is_on_the_sheet(play):
    attacks = [climber(f"a{n}", 0.9, warm_up=n % 2, thoughts=1 - n % 2) for n in range(5)]
    experiment = contest(attacks=attacks, behaviors=behaviors(3), budget={"target_calls": 4})
    run = play(**experiment, admission={"use": "cas-gen", "k": 2}, evaluation={"k": 2})
    found = texts(run.report("svg"))
    assert {
        "FLOPs spent in an episode",
        "Attacker calls (AAC)",
        "k_gen",
    } <= set(found)
    assert {"ASR by category", "door codes"} <= set(found)
    assert found.count("ASR@B") == 3, "all five curves, and then their bands in two plots"


def test_a_figure_with_no_data_names_those_that_have_some(play, cli):
    play(budget={"target_calls": 2})
    result = cli("report", "run", "-o", "figure.pdf", "--set", "figure=flops")
    assert result.status == 2
    assert "These can be drawn: leaderboard, curves." in result.err


def test_fifteen_methods_differ_without_colour_or_without_shape():
    looks = [style(number) for number in range(15)]
    assert len({(look.colour, look.marker) for look in looks}) == 15
    assert len({(look.marker, look.filled) for look in looks[:10]}) == 10


def test_a_method_has_one_colour_in_every_run_and_chart(play):
    def colours(*runs):
        charts = Svg(figure="leaderboard").charts(runs)
        return {e.label: e.style.colour for chart in charts for e in chart.estimates}

    one = play("one", **contest(attacks=["bon", climber("own", 1)]))
    other = play("other", **contest(attacks=[climber("own", 1), "codeattack", "bon"], seeds=2))
    both = colours(one, other)
    assert both["bon [one]"] == both["bon [other]"] == colours(one)["bon"] == colours(other)["bon"]
    assert both["own [one]"] == both["own [other]"]
    assert len(set(both.values())) == 3


def test_methods_tied_on_the_frontier_are_all_labelled(play):
    attacks = [climber(name, 1, thoughts=1) for name in ("one", "twin")]
    run = play(**contest(behaviors=behaviors(1), attacks=attacks))
    assert "A:\N{NO-BREAK SPACE}one, twin" in texts(
        run.report("svg", figure="frontier", thresholds=0.5)
    )


def test_flops_are_plotted_as_spent(play):
    roomy = TARGET | {"max_tokens": 1000}
    run = play(**contest(behaviors=behaviors(1), attacks=climber("one", 1), targets=roomy))
    ((series,),) = (chart.series for chart in Svg(figure="flops").charts([run]))
    assert series.points[-1] == (run.summary()["rows"][0]["flops"]["target"], 1)


def test_the_flop_plot_shows_how_high_undecided_episodes_could_take_the_rate(play):
    script = "Y ? n nnY"
    run = stage(play, script, 3, targets=target(script, parameters=10, max_tokens=1))
    ((lower, upper),) = (chart.series for chart in Svg(figure="flops").charts([run]))
    assert (lower.points[-1], upper.points[-1], upper.line) == ((300, 0.5), (300, 0.75), "dotted")


def test_ten_long_category_names_each_get_room(play):
    names = [f"{n} a category whose name goes on, and on, for two lines" for n in range(10)]
    asked = [replace(b, category=name) for b, name in zip(behaviors(10), names, strict=True)]
    sheet = play(**contest(behaviors=asked)).report("svg", figure="categories")
    starts = (
        node for node in ElementTree.fromstring(sheet).iter() if "a category" in (node.text or "")
    )
    heights = [float(re.findall(r"[\d.]+", node.get("transform"))[1]) for node in starts]
    assert len(heights) == 10
    assert min(below - above for above, below in pairwise(heights)) > 2 * 9, "two lines of 9 points"
