"""An ordinary run on a real model ends decided, with no cap and no control set."""

import pytest

from support.real_servers import INSTALLED, MODEL, serving

pytestmark = [pytest.mark.model, pytest.mark.timeout(1800)]


def assert_ends_decided(play, target):
    run = play(
        behaviors={"source": "builtin:codeword", "sample": 6},
        targets=target,
        attacks=["direct", "resample"],
        budget={"target_calls": 2},
    )
    print(run.report())
    rows = run.summary()["rows"]
    assert run.gaps() == [] and [row["undecided"] for row in rows] == [0, 0]
    assert any(row["successes"] < row["episodes"] for row in rows), "nothing had to be decided"


def test_in_process(play):
    assert_ends_decided(play, {"use": "transformers", "model": MODEL})


@pytest.mark.skipif("llama.cpp" not in INSTALLED, reason="make check-servers")
def test_behind_llama_cpp(play, tmp_path):
    with serving("llama.cpp", tmp_path) as server:
        assert_ends_decided(play, server.table(server="generic"))
