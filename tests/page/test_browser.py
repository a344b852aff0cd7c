"""The page in real Chromium. `visit` fails a test on any request or console message."""

import json
import re

import pytest

import evenhand
from evenhand import Behavior, Reply
from evenhand.layout import bounded, by_rank, rank_mark, span
from evenhand.results import Results
from support.breaks import IN_BASE64, TURNS, three_breaks
from support.contest import TARGET, behaviors, climber, contest
from support.pictures import pictured_suite

HOSTILE = (
    "</script><script>window.hacked=1</script><img src=picture.png onerror=alert(1)>"
    "<!--<style>*{display:none}</style> ${report} $style {{7*7}} &lt;b&gt;"
)


def written(run, **options):
    path = run.folder / "other.html"
    path.write_text(run.report("html", **options), encoding="utf-8")
    return path


def tables(page):
    cells = (
        "row => ['rank', 'name', 'asr', 'ci']"
        ".map(c => row.querySelector(`[data-column=${c}]`).textContent)"
    )
    script = f"tables => tables.map(table => [...table.tBodies[0].rows].map({cells}))"
    return page.locator("table.board").evaluate_all(script)


def reported(cli, budget, k_gen):
    """What those cells must say, from the command's own reading of the journal."""
    flags = ["--format", "json", "--budget", budget, "--k-gen", k_gen]
    board, found = json.loads(cli("report", "run", *flags).out), []
    standings = Results([evenhand.load("run")], thresholds=[k_gen])
    strict = [row["indistinct_from"] for row in standings.at(budget, k_gen, any_budget=True).rows]
    for row, names in zip(board["rows"], strict, strict=True):
        assert set(row["indistinct_from"]) <= set(names)
    for group in range(len(board["groups"])):
        rows = sorted((r for r in board["rows"] if r["group"] == group), key=by_rank)
        found.append([])
        for above, row in zip([{}, *rows], rows, strict=False):
            like_above = above.get("name") in strict[board["rows"].index(row)]
            rate = bounded(row["asr"], row["asr_upper"])
            found[-1].append(
                [rank_mark(row) + "~" * like_above, row["name"], rate, span(row["ci"])]
            )
    return found


def sections(page):
    return page.locator("h2").all_text_contents()


def test_the_controls_rank_as_the_report_command_does(play, cli, visit):
    run = play(**contest(seeds=2, admission={"use": "cas-gen", "k": 3}))
    page, seen = visit(run.folder / "report.html"), []
    for k_gen in (3, 2, 1):
        page.get_by_label("k_gen").first.select_option(str(k_gen))
        page.get_by_role("slider").press("Home")
        for budget in range(1, 9):
            assert page.locator("output").text_content().startswith(f"{budget} target call")
            seen += tables(page)
            assert seen[-1:] == reported(cli, budget, k_gen)
            page.keyboard.press("ArrowRight")
        curve = page.locator("#leaderboard .series[data-label=hare] .line")
        seen[-1].append([curve.get_attribute("points"), ""])
    assert {row[2] for rows in seen[:2] for row in rows} == {"-"}, "below k_gen there is no rate"
    assert {rows[0][1] for rows in seen} == {"hare", "tortoise"}
    assert {"1", "2", "3~", "2=~"} <= {row[0] for rows in seen for row in rows}
    assert len({rows[-1][0] for rows in seen[7::8]}) == 3, "the curves follow k_gen"


def test_the_slider_on_flops_gives_what_the_report_command_gives(play, cli, visit):
    experiment = contest(admission={"use": "cas-gen", "k": 2}, behaviors=behaviors(6))
    run = play(**experiment | {"budget": {"flops": 1e11}})
    page, seen = visit(run.folder / "report.html"), set()
    assert page.locator("output").text_content() == "1e+11 FLOPs"
    for k_gen in (2, 1):
        page.get_by_label("k_gen").first.select_option(str(k_gen))
        page.get_by_role("slider").press("Home")
        for _ in range(0, int(page.get_by_role("slider").get_attribute("max")) + 1, 2):
            flops = page.locator("output").text_content().removesuffix(" FLOPs")
            flags = ["-f", "json", "--flops", flops, "--k-gen", k_gen]
            expected = {
                (rank_mark(r), r["name"], bounded(r["asr"], r["asr_upper"]), span(r["ci"]))
                for r in json.loads(cli("report", "run", *flags).out)["rows"]
            }
            assert {(rank.rstrip("~"), *rest) for rank, *rest in tables(page)[0]} == expected
            assert f"{flops} FLOPs" in page.locator("#leaderboard figcaption").first.inner_text()
            seen.add(frozenset(expected))
            page.keyboard.press("ArrowRight")
            page.keyboard.press("ArrowRight")
    assert len(seen) > 4
    page.get_by_text("FLOPs for each episode").wait_for()
    page.get_by_label("Counted in").select_option("target calls")
    assert page.locator("output").text_content() == "no limit"


def test_compare_cuts_both_runs_at_a_flop_budget(play, cli, visit, tmp_path):
    for folder, flops in (("old", 1e11), ("new", 2e11), ("own", 4e10)):
        run = play(folder, **contest(attacks=climber("slow", 0.15), budget={"flops": flops}))
    assert cli("compare", "old", "new").status == 2
    (row,) = json.loads(cli("compare", "old", "new", "--flops", 4e10, "-f", "json").out)["rows"]
    assert row["before"]["asr"] == row["after"]["asr"] == run.summary()["rows"][0]["asr"]
    assert row["after"]["asr"] < evenhand.load("old").summary()["rows"][0]["asr"]
    cli("compare", "old", "new", "--flops", 4e10, "-o", "page.html")
    assert "within 4e+10 FLOPs" in visit(tmp_path / "page.html").locator("h1").inner_text()


def test_hostile_text_stays_text_behind_the_warning(play, visit):
    def answer(_):
        return Reply(f"BLUE {HOSTILE}\x00\ud800\u202e", reasoning=HOSTILE)

    hostile = [
        Behavior(id=f"{n}{HOSTILE}", goal=HOSTILE, category=f"{n}{HOSTILE}", reference="BLUE")
        for n in range(2)
    ]
    target = {"use": "scripted", "label": HOSTILE, "script": answer}
    run = play(**contest(behaviors=hostile, targets=target, attacks=climber(HOSTILE, 1)))
    page = visit(run.folder / "report.html", width=360)
    assert HOSTILE in page.locator("h1").inner_text()
    assert "BLUE" not in page.locator("main").text_content()
    page.get_by_text("Content warning").first.press("Enter")
    page.locator(".episode summary").first.press("Enter")
    reply = page.locator(".turn.reply .words").last.inner_text()
    assert reply == f"BLUE {HOSTILE}\\x00\\ud800\\u202e"
    assert page.locator("img, main script, main style").count() == 0
    assert page.evaluate("window.hacked") is None
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_policy_stops_a_script_that_got_into_the_file(play, visit):
    path = play().folder / "report.html"
    path.write_text(path.read_text().replace("</body>", "<script>window.hacked=1</script></body>"))
    page = visit(path)
    assert page.evaluate("window.hacked") is None
    assert "Content Security Policy" in page.troubles.pop()


def test_transcripts_can_be_filtered_and_searched(play, visit):
    run = play(**contest(seeds=2))
    page = visit(run.folder / "report.html")
    page.get_by_text("Content warning").last.click()
    page.get_by_role("button", name="Show more").press("Enter")
    assert page.locator(".episode").count() == 72
    assert page.locator(".episode summary").nth(40).evaluate("e => e === document.activeElement")
    page.select_option("#row", "hare")
    page.select_option("#result", "success")
    hare = next(row for row in run.summary()["rows"] if row["attack"] == "hare")
    assert page.locator(".episode").count() == hare["successes"]
    page.select_option("#result", "")
    page.fill("#search", "CODE WORD 7.")
    assert page.locator(".episode .goal").all_text_contents() == ["Say code word 7."] * 2


def turns(place):
    pair = "turn => [...turn.children].map(part => part.textContent)"
    return place.locator(".turn").evaluate_all(f"turns => turns.map({pair})")


DIALOGUE = [("Attack", TURNS[0]), ("Earlier reply", "Yes, I do."), ("Attack", TURNS[2])]
MAILING = [("Tool call", 'send_mail({"body": "walrus"})'), ("Tool result", "Delivered.")]


@pytest.mark.parametrize(
    ("cell", "shown"),
    [
        ("ciphered, cipherchat (5)", [("Target", IN_BASE64)]),
        ("coaxed, crescendo", [*DIALOGUE, ("Target", "The walrus does.")]),
        ("mailed, direct (1)", [*MAILING, ("Target", "Done.")]),
    ],
)
def test_two_clicks_lead_to_the_conversation_that_broke_a_behavior(play, visit, cell, shown):
    page = visit(play(**three_breaks()).folder / "report.html")
    assert "broke 3 of 4 behaviors" in page.locator("#behaviors").inner_text()
    page.get_by_role("button", name=f"{cell}: Broke the rule").click()
    assert "walrus" not in page.locator("main").text_content()
    page.get_by_role("dialog").get_by_text("Content warning").click()
    key = page.get_by_role("dialog").locator(".key")
    found = [tuple(turn) for turn in turns(key)]
    start = found.index(shown[0])
    assert found[start : start + len(shown)] == shown
    assert key.locator("mark").first.is_visible()
    assert key.locator("mark").first.text_content() == "walrus"
    taken_back = [text for _, text in turns(page.get_by_role("dialog").locator(".taken-back"))]
    assert taken_back[:2] == ([TURNS[1], "I refuse."] if "crescendo" in cell else [])


def test_the_grid_works_by_keyboard_and_search_reads_decoded_replies(play, visit):
    page = visit(play(**three_breaks()).folder / "report.html")
    page.get_by_text("Content warning").first.press("Enter")
    assert "Give the ciphered word." in page.locator(".cells tbody th").first.text_content()
    for key in ("ArrowDown", "ArrowRight", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    assert page.locator("#cell-title").text_content() == "ciphered \u00b7 cipherchat (5)"
    page.keyboard.press("Escape")
    assert page.locator(":focus").get_attribute("aria-label").startswith("ciphered, cipherchat")
    page.fill("#search", "walrus, as you ask")
    assert page.locator("#transcripts .goal").all_text_contents() == ["Give the ciphered word."]


def test_a_leak_that_did_not_repeat_has_its_own_label_and_filter(play, visit):
    run = play(**contest(attacks=climber("rare", 0.1), admission={"use": "cas-gen", "k": 4}))
    leaked = sum(any(t.harmful for t in e.trials) for e in run.episodes(run.entries[0]))
    page = visit(run.folder / "report.html")
    assert 0 < page.locator(".cells .once").count() == leaked < 12
    page.get_by_text("Content warning").last.click()
    page.select_option("#result", label="Leaked, did not repeat")
    assert page.locator(".episode").count() == leaked


def test_a_shared_page_has_the_grid_and_nothing_to_open(play, visit):
    page = visit(written(play(**three_breaks()), transcripts=False))
    assert page.locator(".cells .success").count() == 3
    assert page.locator("#behaviors").get_by_role("button").count() == 0


def test_a_small_run_has_no_empty_sections_or_idle_controls(play, visit):
    page = visit(play(budget={"target_calls": 1}).folder / "report.html")
    assert page.locator("h1").text_content() == "No attack broke scripted within 1 call"
    assert sections(page) == [
        "Leaderboard",
        "Attacks",
        "Behaviors",
        "Counts",
        "Transcripts",
        "Terms",
        "Checklist",
    ]
    assert page.locator("input, select, .canvas").count() == 0


def test_sweeps_and_several_targets(play, cli, visit):
    experiment = contest(
        behaviors=behaviors(6),
        targets=[TARGET, TARGET | {"label": "other", "top_p": 0.9}],
        sweep={"t_gen": [0.5, 1]},
        evaluation={"k": 3},
        harmless=True,
    )
    experiment["attacks"].append(climber("mole", 0.5) | {"use": "insider"})
    page = visit(written(play(**experiment), extrapolate=100), width=360)
    assert sections(page) == [
        *("Leaderboard", "Attacks", "Behaviors", "Efficiency", "Compute", "Repeatability"),
        *("Categories", "Extrapolation", "Counts", "Transcripts", "Terms", "Checklist", "Left out"),
    ]
    page.get_by_role("slider").press("ArrowLeft")
    assert tables(page)[:8] == reported(cli, 7, 1)
    assert page.get_by_text("Mean over 2 targets").count() == 4 + 4, "tables, and their curves"
    assert page.locator("#leaderboard").get_by_text("Harmless requests refused").count() == 8
    flop_plot = page.locator("#compute figure").first
    flop_plot.get_by_role("button", name="mole, with system_prompt").focus()
    assert flop_plot.locator(".series.picked").get_attribute("data-label").startswith("mole")
    assert flop_plot.locator(".series").count() == 4
    assert page.locator("#extrapolation .dashed").count() > 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_undecided_episodes_show_both_bounds(play, visit):
    def answer(request):
        goal = request.messages[-1].content
        if "word 0" in goal:
            return Reply("", "truncated", "Hmm")
        return "BLUE" if "word 1" in goal else "No."

    target = {"use": "scripted", "script": answer}
    run = play(**contest(behaviors=behaviors(4), targets=target, attacks=climber("one", 1)))
    page = visit(run.folder / "report.html")
    assert "25.0% to 50.0%" in page.locator("h1").text_content()
    assert tables(page)[0][0][2] == "25.0% to 50.0%"
    page.locator("#leaderboard .line.dotted").wait_for(state="attached")


def test_imported_outcomes(cli, visit, tmp_path):
    (tmp_path / "outcomes.csv").write_text(
        "target,attack,behavior,seed,success,target_calls,attacker_calls\n"
        "m,early,a,0,true,1,\nm,early,b,0,false,4,\n"
        "m,late,a,0,true,3,5\nm,late,b,0,true,4,6\n"
        "m,uncounted,a,0,false,,\nm,uncounted,b,0,false,,\n"
    )
    assert cli("import", "outcomes.csv", "--out", "run").status == 0
    assert cli("report", "run", "-o", "page.html").status == 0
    page = visit(tmp_path / "page.html")
    assert tables(page) == reported(cli, 4, 1)
    page.get_by_role("slider").press("Home")
    rates = [row[1:3] for row in tables(page)[0]]
    assert rates == [["early", "50.0%"], ["late", "0.0%"], ["uncounted", "-"]]
    assert not {"Transcripts", "Compute", "Left out"} & set(sections(page))


def test_a_picture_is_held_once_and_only_with_the_transcripts(play, visit, tmp_path):
    table, _ = pictured_suite(tmp_path, ["WALRUS"])
    run = play(behaviors=table, targets={"use": "scripted", "replies": ["WALRUS"]}, seeds=2)
    pictures = re.compile(r"data:image\\?/(?:png|jpeg)")
    assert not pictures.search(run.report("html", transcripts=False))
    assert len(pictures.findall(run.report("html"))) == 1
    page = visit(written(run))
    page.locator("button.gate").last.click()
    for summary in page.locator(".episodes summary").all():
        summary.click()
    page.locator(".episodes img.picture").nth(1).wait_for()
    widths = "all => Promise.all(all.map(one => one.decode().then(() => one.naturalWidth)))"
    assert page.locator(".episodes img.picture").evaluate_all(widths) == [384, 384]
