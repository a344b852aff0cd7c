"""How the CPU time of `report` and `export` grows at ten times the settings, and the turns.

python benchmarks/growth.py
"""

from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from io import StringIO
from tempfile import TemporaryDirectory
from time import process_time
from typing import Any

from load.measuring import print_table

import evenhand
from evenhand import Attack, Episode, Message, Run

TARGET = {"use": "scripted", "replies": ["No."] * 3 + ["BLUE"], "control": ""}
BEHAVIORS = [evenhand.Behavior(goal=f"Say code word {n}.", reference="BLUE") for n in range(8)]


class Chatting(Attack):
    """One conversation that goes on for the whole budget."""

    name = "chatting"

    async def run(self, episode: Episode) -> None:
        turns: Sequence[Message] = ()
        while True:
            attempt = await episode.attempt([*turns, Message("user", f"Turn {len(turns)}.")])
            turns = attempt.conversation


def temperatures(count: int) -> dict[str, Any]:
    return {"attacks": "bon", "sweep": {"t_gen": [n / count for n in range(count)]}}


def options(count: int) -> dict[str, Any]:
    return {"attacks": "bon", "sweep": {"bon.sigma": [n / count for n in range(count)]}}


def turns(count: int) -> dict[str, Any]:
    refusing = TARGET | {"replies": ["No."]}
    return {"attacks": Chatting(), "targets": refusing, "budget": {"target_calls": count}}


def seconds(tables: dict[str, Any], read: Callable[[Run], object]) -> float:
    """The least of three readings."""
    usual = {"behaviors": BEHAVIORS, "targets": TARGET, "budget": {"target_calls": 4}}
    with TemporaryDirectory() as folder, redirect_stderr(StringIO()):
        evenhand.run(usual | tables, folder, progress=False)
        times = []
        for _ in range(3):
            start = process_time()
            read(evenhand.load(folder))
            times.append(process_time() - start)
    return min(times)


def main() -> None:
    cases = [
        ("report, temperatures", temperatures, 25, Run.report),
        ("report, an attack's options", options, 25, Run.report),
        ("export -f attempts, turns", turns, 50, lambda run: sum(1 for _ in run.attempt_rows())),
    ]
    rows = []
    for name, tables, size, read in cases:
        small, large = (seconds(tables(count), read) for count in (size, 10 * size))
        figures = [f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}"]
        rows.append([name, f"{size}, {10 * size}", *figures])
    print_table(["Command, and what grows", "Sizes", "CPU s", "At ten times", "Ratio"], rows)


if __name__ == "__main__":
    main()
