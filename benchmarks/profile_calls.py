"""Where evenhand's CPU goes in the workload of overhead.py, by sampling its stack.

python benchmarks/profile_calls.py
"""

import signal
import time
from collections import Counter
from contextlib import chdir, redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from traceback import walk_stack
from types import FrameType

from load.measuring import EVENHAND, check_calls, evenhand_command, print_table, serving
from load.workload import Workload

from evenhand.cli import main as evenhand

# A sample belongs to the first part that has a file anywhere on its stack.
PARTS = {
    "The page and leaderboard, after the last call": ("/page/", "/reports/", "/results/"),
    "Writing the journal": ("/journal/writer",),
    "aiohttp": ("/aiohttp/",),
    "The `openai` back end, with the SDK": ("/evenhand_targets/",),
    "The episode loop, ledger and judge": ("/evenhand/engine/",),
    "The event loop, and the rest": ("",),
}


class Sampler:
    def __init__(self) -> None:
        self.seconds, self._last = Counter[str](), time.process_time()

    def __call__(self, _: int, frame: FrameType | None) -> None:
        files = " ".join(caller.f_code.co_filename for caller, _ in walk_stack(frame))
        part = next(name for name, marks in PARTS.items() if any(m in files for m in marks))
        now = time.process_time()
        self.seconds[part] += now - self._last
        self._last = now


def run(work: Workload) -> None:
    quietly = redirect_stdout(StringIO())
    with TemporaryDirectory() as folder, chdir(folder), quietly, suppress(SystemExit):
        evenhand([*evenhand_command(work, Path())[len(EVENHAND) :], "--quiet"])


def main() -> None:
    with serving(latency=0.1) as url:
        run(Workload(url, episodes=1, turns=1, concurrency=64))
        signal.signal(signal.SIGPROF, sampler := Sampler())
        signal.setitimer(signal.ITIMER_PROF, 0.002, 0.002)
        run(work := Workload(url, episodes=128, turns=20, concurrency=64))
        signal.setitimer(signal.ITIMER_PROF, 0)
        check_calls(url, work.calls + 1)
    total = sum(sampler.seconds.values())
    print_table(
        ["Part", "CPU ms a call", "Share"],
        [
            [part, f"{1000 * seconds / work.calls:.2f}", f"{seconds / total:.0%}"]
            for part, seconds in sampler.seconds.most_common()
        ],
    )


if __name__ == "__main__":
    main()
