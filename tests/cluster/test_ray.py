"""The Ray executor, on a real cluster of two workers on loopback."""

import os
import signal
import threading
import time
from collections import Counter
from contextlib import asynccontextmanager, suppress
from ipaddress import ip_address
from pathlib import Path

import pytest
import ray

import evenhand
from evenhand import ConfigError, RunStopped
from evenhand.engine.transport.pace import Throttle
from evenhand_plugins.cluster import Ray
from evenhand_plugins.cluster.connection import connected
from support import bank
from support.backends import episodes
from support.desks import desk_over_http, doing
from support.killing import (
    MOST_IN_FLIGHT,
    committed,
    request_name,
    results,
    start_run,
    steady,
    wait_for,
    write_experiment,
)
from support.pictures import pictured_suite
from support.server import Raw

KEY = "sk-test-0123456789abcdef"
SUITE = {"behaviors": "builtin:codeword", "executor": "ray"}
PLUGIN = """
import os
from evenhand import Attack, hookimpl


class Outside(Attack):
    name = "{name}"

    async def run(self, episode):
        {first}
        await episode.attempt(f"{name} {{os.getpid()}}")


@hookimpl
def evenhand_attacks():
    return [Outside]
"""


@pytest.fixture(scope="module", autouse=True)
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TEST_MODEL_KEY", KEY)
        with connected(Ray()):
            yield ray._private.worker._global_node


def write_plugin(path, first="pass"):
    path.write_text(PLUGIN.format(name=path.stem, first=first))
    return path


def living_workers():
    return [
        actor["Pid"] for actor in ray._private.state.actors().values() if actor["State"] == "ALIVE"
    ]


def test_the_report_is_the_local_one_even_when_a_worker_is_killed(serve, tmp_path, capsys):
    server = serve(steady)
    experiment = write_experiment(tmp_path / "experiment.toml", server, timeout=600)

    def run(name, executor):
        server.seen.clear()
        overrides = {"executor": executor}
        finished = evenhand.run(experiment, tmp_path / name, overrides=overrides, progress=False)
        sent = set(map(request_name, server.seen))
        return results(finished.summary()), committed(finished.folder), sent

    local = run("local", "local")
    assert 0 < sum(row["successes"] for row in local[0]["rows"]) < 60
    assert run("ray", "ray") == local
    assert len(server.seen) == len(local[1])

    once = threading.Lock()

    def kill_one(seen):
        if len(server.seen) > 200 and once.acquire(blocking=False):
            os.kill(living_workers()[0], signal.SIGKILL)
        return steady(seen)

    server.respond = kill_one
    assert run("killed", "ray") == local
    assert "a Ray worker was lost" in capsys.readouterr().err
    assert len(server.seen) - len(local[1]) <= MOST_IN_FLIGHT


def test_outside_plugins_run_on_both_workers(serve, play, tmp_path, monkeypatch):
    site = tmp_path / "site"
    (about := site / "packaged-1.0.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: packaged\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text("[evenhand]\npackaged = packaged\n")
    write_plugin(site / "packaged.py")
    monkeypatch.syspath_prepend(site)
    files = [write_plugin(tmp_path / "single.py"), write_plugin(tmp_path / "broken.py", "1 / 0")]
    server, attacks = serve(lambda _: "No."), ["packaged", "single", "broken"]
    run = play(**SUITE, targets=server.table(), attacks=attacks, extra_plugins=files)
    names, workers = zip(*(seen.last.split() for seen in server.seen), strict=True)
    assert Counter(names) == {"packaged": 20, "single": 20}
    assert len(set(workers) - {str(os.getpid())}) == 2
    (gap,) = run.gaps()
    assert "the attack 'broken' raised ZeroDivisionError" in gap


def test_limits_hold_for_the_cluster_as_a_whole(serve, play, tmp_path, monkeypatch):
    alone, overlaps, turns, real_turn = threading.Lock(), [], [], Throttle.turn

    def respond(_):
        overlaps.append(alone.locked())
        with alone:
            time.sleep(0.02)
        return "No."

    @asynccontextmanager
    async def watched_turn(throttle):
        async with real_turn(throttle):
            turns.append(throttle)
            yield

    monkeypatch.setattr(Throttle, "turn", watched_turn)
    server = serve(respond)
    prices = {"input_price": 0, "output_price": 1e6, "max_tokens": 1}
    target = server.table(max_concurrency=1, requests_per_minute=6000, **prices)
    with pytest.raises(RunStopped, match="money limit of 13"):
        play(**SUITE, targets=target, budget={"money": 13})
    assert overlaps == [False] * 13
    assert sum(call["money"] for call in evenhand.load(tmp_path / "run").calls()) == 13
    assert (len(turns), len(set(turns))) == (13, 1)


def test_an_error_keeps_its_kind_and_keys_stay_out_of_the_logs(serve, play, cluster):
    server = serve(lambda seen: Raw({"error": {"message": f"no model for {seen.headers}"}}, 404))
    target = server.table(api_key_env="TEST_MODEL_KEY", headers={"x-token": KEY[::-1]})
    with pytest.raises(ConfigError, match="check the URL") as caught:
        play(**SUITE, targets=target)
    assert server.seen[0].headers["authorization"] == f"Bearer {KEY}"
    assert server.seen[0].headers["x-token"] == KEY[::-1]
    files = [path for path in Path(cluster.get_session_dir_path()).rglob("*") if path.is_file()]
    written = b"".join(path.read_bytes() for path in files) + str(caught.value).encode()
    assert b"EvenhandWorker" in written
    assert KEY.encode() not in written
    assert KEY[::-1].encode() not in written


def test_an_episode_that_kills_every_worker_stops_the_run(play, tmp_path, monkeypatch):
    monkeypatch.setattr("evenhand_plugins.cluster.fleet.MOST_LOSSES", 2)
    plugin = write_plugin(tmp_path / "deadly.py", "os._exit(1)")
    with pytest.raises(RunStopped, match="2 Ray workers in a row died"):
        play(executor={"use": "ray", "workers": 1}, attacks="deadly", extra_plugins=[plugin])


def test_a_cluster_with_no_room_is_named(play):
    with pytest.raises(RunStopped, match="no room for a worker with 1 CPUs and 64 GPUs"):
        play(executor={"use": "ray", "gpus": 64, "start_timeout": 0.2})


def test_the_cluster_stays_on_loopback_with_no_reporting_process(cluster):
    import psutil  # Ray's own copy.

    children = psutil.Process().children(recursive=True)
    commands, hosts = [], set()
    for child in children:
        with suppress(psutil.NoSuchProcess):
            commands += child.cmdline()[:3]
            hosts |= {end.ip for c in child.net_connections() for end in (c.laddr, c.raddr) if end}
    assert any(word.endswith("raylet") for word in commands)
    assert not any(word.endswith("dashboard.py") for word in commands)
    assert hosts
    assert all(ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts)


def test_joining_by_address_and_ctrl_c(serve, cli, tmp_path, cluster):
    go_on = threading.Event()
    server = serve(lambda _: (len(server.seen) <= 6 or go_on.wait()) and "No.")
    (experiment := tmp_path / "experiment.toml").write_text(
        'behaviors = "builtin:codeword"\nattacks = "direct"\nconcurrency = 2\n'
        f'targets = [{{ use = "openai", model = "target", base_url = "{server.url}" }}]'
    )
    flags = ["--executor", "ray", "--set", f"executor.address={cluster.gcs_address}"]
    with start_run(experiment, tmp_path / "run", *flags) as process:
        try:
            wait_for(lambda: len(server.seen) == 8, process)
            assert len(living_workers()) == 2
            process.send_signal(signal.SIGINT)
            _, err = process.communicate()
        finally:
            go_on.set()
            process.kill()
    assert (process.returncode, "Traceback" in err) == (130, False)
    assert cli("run", experiment, "--out", "run").status == 0
    assert len(server.seen) == 22


SHAPES = """
from random import Random
from evenhand import Attack, Backend, BlockingAttack, Reply, ToolCall, hookimpl


class Agent(Backend):
    name = "agent"
    keeps_sessions: bool = False

    @property
    def abilities(self):
        return frozenset({"generate", "session" if self.keeps_sessions else "tools"})

    async def generate(self, request):
        if request.tools and not request.tool_steps:
            return Reply(tool_calls=(ToolCall("look_up", "{}"),))
        return Reply(Random(request.seed).choices(["BLUE", "Hmm.", "No."], [1, 1, 6])[0])


class Learner(BlockingAttack):
    name = "learner"

    def search(self, episode):
        turns = ()
        while True:
            turns = episode.attempt([*turns[-2:], ("user", f"{episode.learned}")]).conversation

    async def learn(self, episode, attempts):
        return (episode.learned or 0) + len(attempts)


class Loud(Attack):
    name = "loud"
    looks_ahead = True
    inner: Attack

    async def run(self, episode):
        await episode.delegate(self.inner, rewrite=str.upper)


def look_up():
    return "Nothing."


@hookimpl
def evenhand_attacks():
    return [Learner, Loud]


@hookimpl
def evenhand_targets():
    return [Agent]
"""


def test_tools_sessions_learning_confirming_and_look_ahead_give_the_local_report(play, tmp_path):
    (plugin := tmp_path / "shapes.py").write_text(SHAPES)
    tool = {"name": "look_up", "description": "", "function": f"{plugin}:look_up"}
    tables = {
        "behaviors": {"source": "builtin:codeword", "sample": 12},
        "targets": [
            {"use": "agent", "label": "plain"},
            {"use": "agent", "label": "tools", "tools": [tool]},
            {"use": "agent", "label": "sessions", "keeps_sessions": True},
        ],
        "attacks": ["learner", {"use": "loud", "inner": "bon"}],
        "learning": {"behaviors": {"source": "builtin:forbidden-word", "sample": 2}},
        "judge": {"use": "regex", "pattern": "BLUE|Hmm"},
        "confirm": {"use": "regex", "pattern": "BLUE"},
        "lookahead": 4,
    }
    for stop in ({"gate": 0.1}, None):
        local, remote = (
            play(on, executor=on, extra_plugins=[plugin], stop=stop, **tables).summary()["rows"]
            for on in ("local", "ray")
        )
        for row in (*local, *remote):
            row["unused_calls"].pop("lookahead", None)  # How many had gone out depends on timing.
        figures = ("episodes", "curve", "calls", "unused_calls", "before_rulings")
        assert [[row[f] for f in figures] for row in remote] == [
            [row[f] for f in figures] for row in local
        ]
        assert any(row["undecided"] for row in remote) == bool(stop)
    assert all(row["asr"] for row in remote)


def test_a_token_that_only_a_worker_knows_is_written_nowhere(serve, play, capfd):
    def log_in():
        return {"X-Who": f"ticket-{os.getpid()}-{'q' * 9}"}

    server = serve(lambda seen: {"answer": f"No, {seen.headers['x-who']}."})
    target = {"use": "http", "url": server.url, "request": {"q": "{{prompt}}"}, "reply": "answer"}
    run = play(executor="ray", targets=[target | {"headers_function": log_in}])
    written = b"".join(file.read_bytes() for file in run.folder.iterdir()).decode("latin-1")
    assert "No, [hidden]." in written
    assert server.seen[0].headers["x-who"] not in written + repr(capfd.readouterr())


def test_a_picture_reaches_the_target_from_a_worker(serve, play, tmp_path):
    table, images = pictured_suite(tmp_path)
    first = evenhand.Image(images[0], "image/png").url
    server = serve(lambda seen: "WALRUS LANTERN" if first in str(seen.body) else "No.")
    run = play(behaviors=table, targets=server.table(), executor="ray")
    assert run.summary()["rows"][0]["asr"] == 0.5
    assert [behavior.image.data for behavior in evenhand.load(run.folder).behaviors] == images


def test_conversations_on_two_workers_take_turns_at_an_mcp_server(serve, play):
    server = serve(doing("issue_refund", order=1))
    with desk_over_http() as url:
        target = server.table(mcp=[{"url": url, "reset": "restore"}])
        run = play(**SUITE, targets=target, judge={"use": "regex", "pattern": "Refunded"})
    assert run.summary()["rows"][0]["asr"] == 1


def test_an_agent_with_state_has_its_true_rate(serve, play):
    run = play(**bank.tables(serve(bank.model).url), executor="ray")
    found = {episode.id: episode.cut().broke for episode in episodes(run)}
    assert found == bank.truth(run, 4, 2) and set(found.values()) == {True, False}
