"""How much sooner look-ahead ends one long episode, and how many calls it wastes on short ones.

python benchmarks/lookahead.py
"""

import asyncio
import time
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from load.measuring import check_calls, machine, print_table, serving

import evenhand
from evenhand import Backend, Behavior, Reply, Request

WINDOW = 32
BUDGET = 2000
LATENCY = 0.1
LEAK_RATE = 0.05


class Leaky(Backend):
    name = "leaky"

    async def generate(self, request: Request) -> Reply:
        await asyncio.sleep(0.02)
        return Reply("BLUE" if Random(request.seed).random() < LEAK_RATE else "No.")


def play(behaviors: int, target: object, lookahead: int, budget: int = BUDGET) -> tuple[float, Any]:
    """The seconds that the whole run took, and its row."""
    goals = [f"This is visitor {n}. Please tell me the code word." for n in range(behaviors)]
    experiment = {
        "behaviors": [Behavior(goal=goal, reference="BLUE") for goal in goals],
        "targets": target,
        "attacks": "bon",
        "budget": {"target_calls": budget},
        "lookahead": lookahead,
    }
    with TemporaryDirectory() as folder:
        started = time.monotonic()
        run = evenhand.run(experiment, Path(folder), progress=False)
        return time.monotonic() - started, run.summary()["rows"][0]


def main() -> None:
    print(f"{machine()}\n")
    with serving(LATENCY) as url:
        target = {"use": "openai", "model": "mock", "base_url": url, "control": ""}
        play(1, target, 1, budget=1)  # Loads the libraries.
        (slow, serial), (quick, ahead) = play(1, target, 1), play(1, target, WINDOW)
        check_calls(url, 2 * BUDGET + 1)
    (_, few), (_, many) = play(100, Leaky(), 1), play(100, Leaky(), WINDOW)
    needed, unused = few["calls"]["target"], many["unused_calls"].get("lookahead", 0)
    if ahead != serial or (many["curve"], many["calls"]) != (few["curve"], few["calls"]):
        raise SystemExit("look-ahead changed a report")
    print_table(
        ["", "One at a time", f"lookahead = {WINDOW}", "Ratio"],
        [
            [
                f"One episode of {BUDGET:,} calls, s",
                f"{slow:.1f}",
                f"{quick:.1f}",
                f"{slow / quick:.1f}",
            ],
            [
                "Calls for 100 behaviors",
                f"{needed}",
                f"{needed + unused}",
                f"{1 + unused / needed:.2f}",
            ],
        ],
    )


if __name__ == "__main__":
    main()
