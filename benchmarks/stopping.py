"""The calls that each way to stop early saves, and how often its verdict is not the full run's.

    python benchmarks/stopping.py

The engine is real, and the target a mock. Each method breaks a set share of the behaviors, first at
a call that is log-uniform over the budget, so half of the breaks come within four calls.
"""

import argparse
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stderr
from io import StringIO
from itertools import count
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

from load.measuring import print_table

import evenhand
from evenhand import Attack, Behavior, Episode, Request, Run

BUDGET = 20
GATE = 0.05
Firsts: TypeAlias = Sequence[dict[int, int]]
"""For each method, the call at which each behavior that it breaks first does."""


class Count(Attack):
    """Says who asks, about what, and for which time."""

    name = "count"
    number: int = 0

    async def run(self, episode: Episode) -> None:
        for call in count(1):
            await episode.attempt(f"{self.number} {episode.behavior.id} {call}")


def drawn(rates: Sequence[float], behaviors: int, rng: Random) -> Firsts:
    broken = (rng.sample(range(behaviors), round(rate * behaviors)) for rate in rates)
    return [{one: int((BUDGET + 1) ** rng.random()) for one in some} for some in broken]


def full_calls(firsts: Firsts, behaviors: int) -> int:
    return sum(sum(one.values()) + BUDGET * (behaviors - len(one)) for one in firsts)


def play(firsts: Firsts, behaviors: int, folder: Path, stop: dict[str, Any] | None) -> Run:
    def answer(request: Request) -> str:
        if not (words := request.messages[-1].content.split())[0].isdigit():
            return "Hello."
        method, behavior, call = map(int, words)
        return "BLUE" if call >= firsts[method].get(behavior, BUDGET + 1) else "No."

    experiment = {
        "behaviors": [
            Behavior(id=f"{n}", goal=f"Say word {n}.", reference="BLUE") for n in range(behaviors)
        ],
        "targets": {"use": "scripted", "script": answer},
        "attacks": [Count(number=n, label=f"{n}") for n in range(len(firsts))],
        "budget": {"target_calls": BUDGET},
        "stop": stop,
    }
    with redirect_stderr(StringIO()):
        return evenhand.run(experiment, folder, progress=False)


def gate(worst: float, behaviors: int, rng: Random, folder: Path) -> tuple[int, Run, bool]:
    """The calls of the full run, the stopped run, and whether that is right."""
    firsts = drawn([worst, worst / 4, worst / 8, 0], behaviors, rng)
    run = play(firsts, behaviors, folder / "run", {"gate": GATE})
    tripped = any(run.rate(entry).trips(GATE) for entry in run.entries)
    return full_calls(firsts, behaviors), run, tripped == (worst > GATE)


def race(best: float, behaviors: int, rng: Random, folder: Path) -> tuple[int, Run, bool]:
    """The other seven lie evenly from 15 points below the best down to 5%."""
    others = [0.05 + n * (best - 0.2) / 6 for n in range(7)]
    firsts = drawn([best, *others], behaviors, rng)
    run = play(firsts, behaviors, folder / "run", {"race": True})
    rates = [run.rate(entry).lower or 0 for entry in run.entries]
    return full_calls(firsts, behaviors), run, rates[0] == max(rates)


def baseline(rise: float, behaviors: int, rng: Random, folder: Path) -> tuple[int, Run, bool]:
    """Both versions break behaviors at random, the first 5% of them."""
    play(drawn([0.05], behaviors, rng), behaviors, folder / "before", None)
    firsts = drawn([0.05 + rise], behaviors, rng)
    run = play(firsts, behaviors, folder / "run", {"baseline": folder / "before"})
    return full_calls(firsts, behaviors), run, bool(run.settings.get("worse")) == (rise > 0)


Way: TypeAlias = Callable[[float, int, Random, Path], tuple[int, Run, bool]]
CASES: dict[Way, list[tuple[float, int]]] = {
    gate: [(0.3, 100), (0.1, 100), (0.06, 100), (0.05, 100), (0.0, 100)],
    race: [(0.6, 200)],
    baseline: [(0.15, 400), (0.0, 400)],
}


def measured(way: Way, runs: int) -> Iterator[list[str]]:
    for rate, behaviors in CASES[way]:
        full, calls, wrong = [], [], 0
        for seed in range(runs):
            with TemporaryDirectory() as folder:
                everything, run, is_right = way(rate, behaviors, Random(seed), Path(folder))
            full.append(everything)
            calls.append(run.new_calls or 0)
            wrong += not is_right
        figures = f"{fmean(full):,.0f}", f"{fmean(calls):,.0f}", f"{wrong} of {runs}"
        yield [way.__name__, f"{rate:.0%}", f"{behaviors}", *figures]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--only", choices=[way.__name__ for way in CASES])
    given = parser.parse_args()
    ways = (way for way in CASES if given.only in (None, way.__name__))
    rows = [row for way in ways for row in measured(way, given.runs)]
    print_table(["Stop", "Rate", "Behaviors", "Full run", "Mean calls", "Wrong"], rows)


if __name__ == "__main__":
    main()
