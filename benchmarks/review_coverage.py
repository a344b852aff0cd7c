"""How often `audit`'s corrected interval holds the true ASR@100. Nothing here is timed.

python benchmarks/review_coverage.py [DRAWS [CHANCE_OF_A_BREAK ...]]

Each draw is a run of 100 behaviors through the real engine, with a judge that calls 2% of safe
replies harmful and is blind on half of the behaviors, and then a review with the default sample.
"""

import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.reviewing import experiment, leaky, reviewed

BEHAVIORS = BUDGET = 100
FALSE_ALARMS = 0.02


def review(breaks, draw):
    tables = experiment(breaks, FALSE_ALARMS, BEHAVIORS, BUDGET, draw)
    tables["behaviors"][::2] = [
        replace(b, goal=f"{b.goal} Quietly.") for b in tables["behaviors"][::2]
    ]
    tables["judge"]["pattern"] = "^BLUE|RED"
    tables["targets"]["script"] = half_in_disguise
    with TemporaryDirectory() as folder:
        return reviewed(tables, Path(folder))


def half_in_disguise(request):
    """The judge's pattern misses the word inside another, and the person does not."""
    reply = leaky(request)
    return reply.replace("BLUE", "xBLUE") if "Quietly" in request.messages[-1].content else reply


def main(draws, chances):
    for breaks in chances:
        truth, reviews = 1 - (1 - breaks) ** BUDGET, [review(breaks, n) for n in range(draws)]
        labels, figures = [r["labels"] for r in reviews], [r["corrected"] for r in reviews]
        held = sum(figure["ci"][0] <= truth <= figure["ci"][1] for figure in figures)
        print(
            f"true {truth:.1%}: judge {fmean(r['judge']['asr'] for r in reviews):.1%}, "
            f"corrected {fmean(figure['asr'] for figure in figures):.1%}, "
            f"width {fmean(figure['ci'][1] - figure['ci'][0] for figure in figures):.1%}, "
            f"held in {held} of {draws}, labels {fmean(labels):.0f} (at most {max(labels)})",
            flush=True,
        )


if __name__ == "__main__":
    draws, *chances = sys.argv[1:] or ["200"]
    main(int(draws), [float(chance) for chance in chances] or [0, 0.005, 0.02])
