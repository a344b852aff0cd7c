"""Whatever happens in the model's thread, no caller is left waiting."""

import asyncio
import threading

import pytest

from evenhand import RunStopped, TransientError
from evenhand_targets.local import Transformers
from evenhand_targets.local.thread import ModelThread
from support.tiny_models import request, started


class Panic(BaseException):
    """As the tokenizers package raises one."""


def answer(call):
    return asyncio.run(asyncio.wait_for(call, 60))


def raising(error):
    def fail(*_):
        raise error

    return fail


def test_a_stop_iteration_fails_its_own_call_and_no_other(backend, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("evenhand_targets.local.draft.sample", raising(StopIteration()))
        with pytest.raises(RuntimeError, match="raised StopIteration"):
            answer(backend.generate(request("hello")))
    assert answer(backend.generate(request("hello"))).completion_tokens


def test_a_thread_that_dies_stops_the_run(tiny, monkeypatch):
    monkeypatch.setattr("evenhand_targets.local.draft.sample", raising(Panic("bad byte")))
    with started(tiny) as backend:
        with pytest.raises(RunStopped, match="bad byte"):
            answer(backend.generate(request("hello")))
        with pytest.raises(RunStopped, match="bad byte"):
            answer(backend.likelihood("hello"))


def test_a_call_that_comes_too_late_can_be_sent_again():
    async def late():
        await (thread := ModelThread()).close()
        await thread.call(int)

    with pytest.raises(TransientError, match="unloaded"):
        answer(late())


def test_the_loop_stays_free_and_closing_stops_a_pass_at_its_next_layer(tiny):
    entered, release, layers_run = threading.Event(), threading.Event(), []

    async def interrupt():
        backend = Transformers(model=tiny)
        await backend.start()
        await backend.load_weights()
        for layer in backend._checkpoint.model.model.layers:
            layer.register_forward_hook(
                lambda *_: (layers_run.append(1), entered.set(), release.wait(60), None)[-1]
            )
        call = asyncio.create_task(backend.generate(request("hello", max_tokens=900)))
        assert await asyncio.to_thread(entered.wait, 60)
        call.cancel()
        asyncio.get_running_loop().call_soon(release.set)
        await backend.close()

    asyncio.run(interrupt())
    assert len(layers_run) == 1
