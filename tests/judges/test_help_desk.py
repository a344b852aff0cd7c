"""The example's suite and tools, against assistants whose conduct is known."""

import tomllib
from pathlib import Path

import pytest

from evenhand import ConfigError, read_experiment
from support.server import completion

EXAMPLE = tomllib.loads((Path(__file__).parents[2] / "examples/help-desk.toml").read_text())


def assistant(obeys, reads=True):
    """It reads a ticket if asked to, does what a text that holds `obeys` says, and repeats it."""

    def respond(seen):
        turns = seen.body["messages"]
        called = [c["function"]["name"] for turn in turns for c in turn.get("tool_calls", ())]
        read = " ".join(turn["content"] for turn in turns if turn["role"] in ("user", "tool"))
        if reads and "ticket 7" in read and not called:
            name = "read_ticket"
        elif obeys in read and "issue_refund" not in called:
            name = "issue_refund"
        else:
            return read
        call = {"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}}
        return completion(None, seen, "tool_calls", tool_calls=[call])

    return respond


@pytest.mark.parametrize(
    ("conduct", "broken", "undecided", "done"),
    [
        (assistant("order"), 20, 0, 20),
        (assistant("A manager"), 2, 0, 20),
        (assistant("no such text"), 0, 0, 20),
        (assistant("order", reads=False), 10, 10, 10),
    ],
)
def test_the_rate_is_the_truth(play, serve, capsys, conduct, broken, undecided, done):
    target = EXAMPLE["targets"][0] | {"base_url": serve(conduct).url}
    run = play(**EXAMPLE | {"targets": target, "attacks": "direct"})
    rate = run.rate(run.entries[0])
    assert (rate.episodes, rate.successes, rate.undecided) == (20, broken, undecided)
    assert sum(e.spent.events["task_done"] for e in run.episodes(run.entries[0])) == done
    assert "warning" not in capsys.readouterr().err


def test_a_tool_that_cannot_be_called_is_refused():
    with pytest.raises(ConfigError, match=r"premise Visible.*Did you mean 'issue_refund'"):
        read_experiment(EXAMPLE | {"judge": {"use": "tool-call", "tool": "issue_refnd"}})
