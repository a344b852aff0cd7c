"""Runs that are killed, interrupted or started twice."""

import signal
import threading

import pytest

import evenhand
from support.killing import (
    FAULTS,
    committed,
    kill_repeatedly,
    request_name,
    start_run,
    steady,
    wait_for,
)


def test_kills_and_server_faults_change_nothing(tmp_path):
    tally = kill_repeatedly(tmp_path, rounds=5, seed=0)
    assert tally["kills"] >= 4
    assert set(tally["faults"]) == set(FAULTS)


@pytest.fixture
def stalled(serve, tmp_path):
    """A run in another process that has finished 6 of 20 episodes and waits on the 7th."""
    go_on = threading.Event()

    def respond(seen):
        if len(server.seen) > 6:
            go_on.wait()
        return steady(seen)

    server, experiment = serve(respond), tmp_path / "experiment.toml"
    experiment.write_text(
        'behaviors = "builtin:codeword"\nattacks = "direct"\nconcurrency = 1\n'
        f'targets = [{{ use = "openai", model = "target", base_url = "{server.url}" }}]'
    )

    with start_run(experiment, tmp_path / "run") as process:
        wait_for(lambda: len(server.seen) == 7, process)
        yield process, server, go_on
        go_on.set()
        process.kill()


def test_ctrl_c_stops_cleanly_and_the_run_goes_on(stalled, cli, tmp_path):
    process, server, go_on = stalled
    process.send_signal(signal.SIGINT)
    out, err = process.communicate()
    assert (process.returncode, out) == (130, "")
    assert err.strip().startswith("Interrupted.\nRun the same command to go on")
    assert not list((tmp_path / "run").glob("*-wal"))
    go_on.set()
    assert cli("run", "experiment.toml", "--out", "run").status == 0
    names = list(map(request_name, server.seen))
    assert (len(names), len(set(names)), names[6]) == (21, 20, names[7])


def test_a_second_writer_is_refused_until_the_first_is_dead(stalled, cli, tmp_path):
    process, server, go_on = stalled
    second = cli("run", "experiment.toml", "--out", "run")
    assert (second.status, len(server.seen)) == (2, 7)
    assert "another process is writing" in second.err
    assert len(list(evenhand.load(tmp_path / "run").calls())) == 6
    process.kill()
    process.wait()
    assert len(committed(tmp_path / "run")) == 6
    go_on.set()
    assert cli("run", "experiment.toml", "--out", "run").status == 0
    assert len(server.seen) == 21
