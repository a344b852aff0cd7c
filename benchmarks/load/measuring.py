"""Runs each client in a process of its own, and asks the kernel what it cost."""

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple
from urllib.parse import urlsplit

from load.workload import REPLY, SYSTEM, WORD, Workload

HERE = Path(__file__).resolve().parent
EVENHAND = (sys.executable, "-m", "evenhand")


class Cost(NamedTuple):
    seconds: float
    cpu: float
    peak_megabytes: float


class Tally(NamedTuple):
    calls: int
    busy: float


def machine() -> str:
    return f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"


@contextmanager
def serving(latency: float) -> Iterator[str]:
    command = [sys.executable, "-m", "load.server", str(latency)]
    with subprocess.Popen(command, cwd=HERE.parent, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            yield f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
        finally:
            server.kill()


def check_calls(url: str, expected: int) -> Tally:
    """A client that made other calls than the workload's has measured something else."""
    with closing(HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request("GET", "/tally")
        tally = Tally(**json.load(connection.getresponse()))
    if tally.calls != expected:
        raise SystemExit(f"the server counted {tally.calls} calls, not {expected}")
    return tally


def measure(command: Sequence[str], folder: Path) -> Cost:
    # With Python's usual bytecode cache, which an installed package has too.
    environment = os.environ | {"PYTHONPATH": str(HERE.parent), "PYTHONDONTWRITEBYTECODE": ""}
    with TemporaryFile("w+") as output:
        started = time.monotonic()
        child = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.monotonic() - started
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            output.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{output.read()[-2000:]}")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(seconds, usage.ru_utime + usage.ru_stime, peak_bytes / 1e6)


def evenhand_command(work: Workload, folder: Path) -> list[str]:
    """The command line as a user would type it, journal, progress bar and leaderboard included."""
    rows = [{"goal": goal, "system": SYSTEM, "reference": WORD} for goal in work.goals()]
    (folder / "behaviors.json").write_text(json.dumps(rows))
    on_server = {"target": "mock", "base-url": work.url}
    in_process = {"target": "scripted:mock", "set": f"targets.replies={json.dumps([REPLY])}"}
    flags = {
        "behaviors": "behaviors.json",
        **(on_server if work.url else in_process),
        "plugin": HERE / "insist.py",
        "attack": "insist",
        "budget": work.turns,
        "concurrency": work.concurrency,
        "out": "run",
    }
    no_control = "--set=targets.control=''"  # So that every client makes the same calls.
    return [*EVENHAND, "run", no_control, *(f"--{flag}={value}" for flag, value in flags.items())]


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)
