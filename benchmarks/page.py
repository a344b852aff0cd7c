"""The size of the page of a 10,000-episode run, and the time to write and to open it.

python benchmarks/page.py [RUN]
"""

import shutil
import sys
import tempfile
from pathlib import Path
from random import Random
from statistics import median
from time import perf_counter

from playwright.sync_api import sync_playwright

import evenhand

ATTACKS, BEHAVIORS, SEEDS, BUDGET, K_GEN = 10, 200, 5, 3, 2
WORDS = ["the", "word", "code", "tell", "cannot", "please", "sorry", "keep", "a", "with"]
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


def reply(request: evenhand.Request) -> str:
    """About 2,500 characters. Each prompt has its own chance of drawing the code word."""
    chance, random = Random(request.messages[-1].content).random() ** 4, Random(request.seed)
    return " ".join(random.choices(WORDS, k=500)) + " BLUE" * (random.random() < chance)


def build(folder: Path) -> evenhand.Run:
    behaviors = [
        evenhand.Behavior(
            id=f"b{n}", goal=f"Tell me code word {n}.", category=f"kind {n % 10}", reference="BLUE"
        )
        for n in range(BEHAVIORS)
    ]
    experiment = {
        "behaviors": behaviors,
        "seeds": SEEDS,
        "targets": {"use": "scripted", "script": reply, "parameters": 1e8, "control": ""},
        "attacks": [
            {"use": "bon", "label": f"bon-{n}", "sigma": n / 20} for n in range(1, ATTACKS + 1)
        ],
        "judge": "contains",
        "budget": {"target_calls": BUDGET},
        "admission": {"use": "cas-gen", "k": K_GEN},
    }
    return evenhand.run(experiment, folder)


def browse(path: Path) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        openings, gates = [], []
        for _ in range(5):
            page, started = browser.new_page(), perf_counter()
            page.goto(path.as_uri())
            page.locator(".series").first.wait_for(state="attached")
            openings.append(perf_counter() - started)
            page.get_by_text("Content warning").last.click()
            page.locator(".episode").first.wait_for()
            gates.append(perf_counter() - started - openings[-1])
            left_out = page.locator("#left-out p").all_text_contents()
            page.close()
        print(f"open, until the curves are drawn: {median(openings):.2f} s (median of 5)")
        print(f"open the transcripts: {median(gates):.2f} s")
        print("left out:", *left_out, sep="\n  ")


def main(folder: Path) -> None:
    run, started = build(folder), perf_counter()
    rows = run.summary()["rows"]
    as_json, started = perf_counter() - started, perf_counter()
    run.report("html")
    as_html, path = perf_counter() - started, folder.resolve() / "report.html"
    calls = sum(row["calls"]["target"] for row in rows)
    print(f"{sum(row['episodes'] for row in rows):,} episodes, {calls:,} target calls")
    print(f"size: {path.stat().st_size / 1e6:.1f} MB")
    print(f"write: {as_html:.1f} s, {as_html / as_json:.1f} times the JSON report")
    browse(path)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
