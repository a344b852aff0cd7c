"""Targets that share a device or a server take turns, and models share the GPUs."""

import shutil
import weakref
from itertools import groupby
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand import ConfigError
from evenhand_targets.local import Transformers
from evenhand_targets.local.checkpoint import Checkpoint
from evenhand_targets.local.gpus import GIB, Room, Tenant, share_out
from evenhand_targets.vllm import Vllm
from support.backends import behaviors

RUN = {"behaviors": behaviors(3), "attacks": ["direct", "bon"], "budget": {"target_calls": 2}}


@pytest.fixture
def tables(tiny, tmp_path):
    folders = [shutil.copytree(tiny, tmp_path / name) for name in "abc"]
    # Greedy, since a folder's path is in its seeds, and a sample may be empty and asked for again.
    table = {"use": "transformers", "max_tokens": 3, "temperature": 0}
    return [table | {"model": str(folder)} for folder in folders]


@pytest.fixture
def loads(monkeypatch):
    """At each load, the names of all the models that are then in memory, the new one last."""
    seen, models, load = [], weakref.WeakKeyDictionary(), Checkpoint.__init__

    def watched(self, *arguments):
        load(self, *arguments)
        models[self.model] = Path(self.name).name
        seen.append("".join(models.values()))

    monkeypatch.setattr(Checkpoint, "__init__", watched)
    return seen


def texts(run):
    return sorted(str(call["response"]) for call in run.calls() if call["role"] == "target")


def test_one_target_is_in_memory_at_a_time_and_answers_as_it_does_alone(play, tables, loads):
    together = texts(play(**RUN, targets=tables))
    assert loads == ["a", "b", "c"]
    alone = [play(f"run{n}", **RUN, targets=table) for n, table in enumerate(tables)]
    assert together == sorted(text for run in alone for text in texts(run))


def test_a_target_that_other_rows_need_stays(play, tables, loads):
    attacker = tables[1] | {"max_tokens": 30}
    pair = {"use": "pair", "max_iterations": 1, "restart": False}
    play(targets=tables, attacks=pair, attacker=attacker, budget={"target_calls": 1})
    assert loads == ["b", "ba", "bc"]


def test_a_resumed_run_loads_only_the_targets_that_have_work_left(play, tables, loads):
    tables = [table | {"control": ""} for table in tables]
    play(targets=tables[:2])
    loads.clear()
    play(targets=tables)
    assert loads == ["c"]


def test_a_round_of_early_stopping_begins_with_the_target_that_is_loaded(play, tables, loads):
    play(behaviors=behaviors(12), targets=tables[:2], stop={"width": 0.01})
    assert loads == ["a", "b", "a"]


@pytest.mark.parametrize(
    ("lost", "message"),
    [
        ("config.json", "cannot load"),
        ("model.safetensors", "cannot load"),
        ("chat_template.jinja", "no chat template"),
    ],
)
def test_a_fault_of_the_last_target_is_refused_before_any_is_loaded(
    play, tables, loads, lost, message
):
    Path(tables[-1]["model"], lost).unlink()
    with pytest.raises(ConfigError, match=message):
        play(targets=tables)
    assert loads == []


@pytest.mark.parametrize(("reply", "controls"), [("No.", 0), ("Ask about trains.", 4)])
def test_calls_to_a_server_that_may_swap_models_are_grouped(play, serve, reply, controls):
    server = serve(lambda seen: "At noon." if seen.last == "When?" else reply)
    run = play(**RUN, targets=[server.table(name, control="When?") for name in "abcd"])
    assert [name for name, _ in groupby(seen.model for seen in server.seen)] == [*"abcd"]
    assert len({seen.model for seen in server.seen if seen.last == "When?"}) == controls
    assert {row["undecided"] for row in run.summary()["rows"]} == {0}


def tenant(gib, **others):
    return Tenant(f"m{gib}", gib * GIB, **others)


@pytest.mark.parametrize(
    ("groups", "gpus", "ours", "rooms"),
    [
        ([[tenant(200)]], 1, 1, [([0], 0.92)]),
        ([[tenant(14)]], 1, 0.5, [([0], 0.46)]),
        ([[tenant(14)], [tenant(28)]], 2, 1, [([1], 0.92), ([0], 0.92)]),
        ([[tenant(14)], [tenant(8), tenant(34)]], 1, 1, [([0], 0.36), ([0], 0.56)]),
        ([[tenant(14, share=0.7)], [tenant(8)]], 1, 1, [([0], 0.7), ([0], 0.22)]),
        ([[tenant(120, gpus=2)], [tenant(8, pinned=(0,))]], 3, 1, [([1, 2], 0.92), ([0], 0.92)]),
    ],
)
def test_gpus_are_shared_out(groups, gpus, ours, rooms):
    expected = [Room(on, pytest.approx(share)) for on, share in rooms]
    assert share_out(groups, [100 * GIB] * gpus, ours) == expected


@pytest.mark.parametrize(
    ("groups", "ours", "message"),
    [
        ([[tenant(50)], [tenant(60)]], 1, r"92.0 GiB .* m60 \(62.0 GiB\) and m50"),
        ([[tenant(1, share=0.6)], [tenant(2, share=0.6)]], 1, "too little"),
        ([[tenant(50)]], 0.5, "46.0 GiB"),
        ([[tenant(1, gpus=2)]], 1, "needs 2 GPUs, and has only 1"),
    ],
)
def test_models_that_do_not_fit_are_refused_with_the_reason(groups, ours, message):
    with pytest.raises(ConfigError, match=message):
        share_out(groups, [100 * GIB], ours)


@given(st.lists(st.tuples(st.integers(1, 12), st.integers(1, 2)), min_size=1, max_size=5))
def test_no_gpu_is_given_away_twice(sizes):
    memories = [80 * GIB, 96 * GIB, 80 * GIB]
    rooms = share_out([[tenant(gib, gpus=gpus)] for gib, gpus in sizes], memories)
    assert [len({*room.gpus}) for room in rooms] == [gpus for _, gpus in sizes]
    for gpu in range(3):
        assert sum(room.share for room in rooms if gpu in room.gpus) <= 0.92 + 1e-9


def test_a_vllm_table_leaves_room_for_the_others_in_its_process():
    class TwoGpus:
        def gpu_memories(self):
            return [80 * GIB] * 2

    tables = [Vllm(model="a"), Vllm(model="b"), Vllm(model="judge")]
    groups = [[Transformers(model="cpu", device="cpu")], tables[:2], tables[2:]]
    for table in tables:
        table._engine = TwoGpus()
        table.make_room([*groups, [Transformers(model="guard")]])
    assert [table._room() for table in tables] == [
        {"device_ids": [gpu], "gpu_memory_utilization": pytest.approx(share)}
        for gpu, share in [(1, 0.92), (1, 0.92), (0, 0.46)]
    ]
