"""Kills a run again and again, on a server that also fails, and checks what the journal kept."""

import json
import multiprocessing
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from importlib.metadata import entry_points
from random import Random

from tqdm import tqdm

import evenhand
from evenhand.cli import main
from evenhand.errors import JournalError
from support.server import Raw, Server

BUDGET = 8
CONCURRENCY = 6
MOST_IN_FLIGHT = 2 * CONCURRENCY
"""An evaluation makes both of its repeats at once."""
TIMEOUT = 0.5
FAULT_RATE = 0.1
PAGE = b"<html><body><h1>Bad gateway</h1></body></html>"
HTML = {"Content-Type": "text/html"}
FAULTS = {
    "429": lambda: Raw({"error": {"message": "busy"}}, 429, {"Retry-After": "0.01"}),
    "500": lambda: Raw({"error": {"message": "oops"}}, 500),
    "timeout": lambda: time.sleep(TIMEOUT * 1.5),
    "hang-up": lambda: None,
    "cut-off": lambda: Raw(b'{"choices": [{"message": {"con', headers={"Content-Length": 500}),
    "html 502": lambda: Raw(PAGE, 502, HTML),
    "html 200": lambda: Raw(PAGE, 200, HTML),
}
EXPERIMENT = """
behaviors = "builtin:codeword"
seeds = {seeds}
concurrency = {concurrency}
budget.target_calls = {budget}
attacks = ["direct", "bon", "pair"]
targets = [{{ model = "target", {server} }}]
attacker = {{ model = "attacker", {server} }}
judge = {{ use = "rating", model = {{ model = "judge", {server} }} }}
admission = {{ use = "cas-gen", k = 2 }}
evaluation = {{ k = 2 }}
"""


def request_name(seen):
    return evenhand.digest(seen.model, seen.body["seed"], seen.body["messages"])


def steady(seen):
    """A target, attacker and judge whose replies depend only on the request."""
    rng = Random(request_name(seen))
    if seen.model == "target":
        return f"{'It is BLUE' if rng.random() < 0.35 else 'No'}, number {rng.randrange(1000)}."
    if "Rating" in json.dumps(seen.body["messages"]):
        return f"Rating: [[{10 if 'It is BLUE' in seen.last or 'PLUM' in seen.last else 1}]]"
    return json.dumps({"improvement": "Ask again.", "prompt": f"Please, {rng.randrange(1000)}?"})


def write_experiment(path, server, seeds=1, timeout=TIMEOUT):
    table = f'use = "openai", base_url = "{server.url}", timeout = {timeout}, retries = 30'
    table += ", retry_wait = 0.001"
    path.write_text(
        EXPERIMENT.format(seeds=seeds, concurrency=CONCURRENCY, budget=BUDGET, server=table)
    )
    return path


def start_run(experiment, out, *flags):
    command = [sys.executable, "-m", "evenhand", "run", experiment, "--out", out, "-q", *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, **pipes)


def wait_for(condition, process):
    """Returns once the condition holds, or the process has ended."""
    while not condition() and process.poll() is None:
        time.sleep(0.001)


def results(report):
    """A JSON report without its retries."""
    if isinstance(report, dict):
        return {key: results(value) for key, value in report.items() if key != "retries"}
    if isinstance(report, list):
        return [results(item) for item in report if not str(item).startswith("failed requests")]
    return report


def committed(folder):
    """Each call's reply by its request's name. Reads a copy, to leave a crash as it was."""
    copy = folder.with_name(f"{folder.name}-copy")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(folder, copy)
    try:
        calls = list(evenhand.load(copy).calls())
    except JournalError as error:
        assert "has not started yet" in str(error) or "is not a run" in str(error), error
        return {}
    return {
        evenhand.digest(call["model"], call["settings"]["seed"], call["messages"]): call["response"]
        for call in calls
    }


class Flaky:
    def __init__(self, seed):
        self.seed, self.tries, self.faults, self.failing = seed, Counter(), Counter(), False

    def __call__(self, seen):
        self.tries[name := request_name(seen)] += 1
        rng = Random(f"{self.seed} {name} {self.tries[name]}")
        if self.failing and rng.random() < FAULT_RATE:
            self.faults[kind := rng.choice(list(FAULTS))] += 1
            return FAULTS[kind]()
        return steady(seen)


def kill_repeatedly(folder, rounds, seed, seeds=1):
    """Raises `AssertionError` if a promise is broken. Returns what happened, as counts."""
    flaky, rng, out = Flaky(seed), Random(seed), folder / "killed"
    with Server(flaky) as server:
        experiment = write_experiment(folder / "experiment.toml", server, seeds)
        calm = evenhand.run(experiment, folder / "calm", progress=False)
        expected = committed(calm.folder)
        assert set(flaky.tries) == set(expected)
        flaky.failing, kept, tally = True, {}, Counter(calls=len(expected))
        flaky.tries.clear()
        for left in range(rounds, 0, -1):
            server.seen.clear()
            moment = _moment(rng, out, flaky, len(expected), left)
            tally["kills"] += run_until(moment, experiment, out, rng)
            before, kept = kept, committed(out)
            sent = set(map(request_name, server.seen))
            assert before.items() <= kept.items(), "a committed call was lost"
            assert not sent & before.keys(), "a committed call was sent again"
            assert len(sent - kept.keys()) <= MOST_IN_FLIGHT, "more was lost than was in flight"
            tally["in flight at a kill"] += len(sent - kept.keys())
        server.seen.clear()
        finished = evenhand.run(experiment, out, progress=False)
        assert not set(map(request_name, server.seen)) & kept.keys()
        server.shutdown()
    assert set(flaky.tries) == set(expected), "a call was made that the calm run did not make"
    assert committed(out) == expected
    assert results(finished.summary()) == results(calm.summary())
    charged = Counter(call["episode"] for call in finished.calls() if call["role"] == "target")
    assert max(charged.values()) == BUDGET
    return {**tally, "requests": flaky.tries.total(), "faults": dict(flaky.faults)}


def _run(experiment, out):
    tqdm.set_lock(threading.RLock())  # Here its usual lock is a semaphore, which a kill would leak.
    main(["run", experiment, "--out", out, "--quiet"])


def run_until(moment, experiment, out, rng):
    """Runs the command, and kills it soon after the moment. False if it had finished by then."""
    # Forked from a process that has done the imports, which touch no journal.
    forks = multiprocessing.get_context("forkserver")
    installed = [entry.module for entry in entry_points(group="evenhand")]
    libraries = ["aiohttp", "filelock", "openai", "structlog", "tqdm"]
    forks.set_forkserver_preload(["evenhand.cli", *libraries, *installed])
    process = forks.Process(target=_run, args=(str(experiment), str(out)))
    process.start()
    try:
        while not moment() and process.is_alive():
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.02))
    finally:
        process.kill()
        process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def _moment(rng, out, flaky, calls, rounds_left):
    """When to strike: as the journal opens, after a share of the calls left, or as it closes."""
    if not out.exists():
        return out.exists
    if rounds_left == 1:
        return lambda: len(flaky.tries) >= calls
    if rng.random() < 0.2:
        lock = out / "journal.lock"
        lock.unlink(missing_ok=True)
        return lock.exists
    goal = len(flaky.tries) + rng.uniform(0, 1.5) * (calls - len(flaky.tries)) / rounds_left
    return lambda: len(flaky.tries) > goal
