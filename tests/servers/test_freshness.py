"""Which model answered, and whether it answered now."""

import time
from itertools import count
from random import Random
from uuid import uuid4

import pytest

from evenhand import RunStopped
from support.applications import http
from support.backends import ask, behaviors, request, using
from support.server import Raw, completion

SAID = {"type": "message", "content": [{"type": "output_text", "text": "No."}]}


@pytest.mark.parametrize(
    ("api", "answer"),
    [("chat", completion("No.")), ("responses", {"status": "completed", "output": [SAID]})],
)
def test_a_reply_names_the_model_that_answered(serve, api, answer):
    answers = [answer, answer | {"model": "heron-1b"}]
    table = serve(lambda seen: answers.pop()).table("otter-70b", api=api)
    assert [ask(table).model, ask(table).model] == ["heron-1b", ""]


def test_an_application_can_name_its_release(serve):
    server = serve(lambda seen: {"answer": "No.", "meta": {"release": 12}})
    assert ask(http(server, answered_by="meta.release")).model == "12"


def sample(table, prompts):
    async def work(backend):
        for seed, prompt in enumerate(prompts):
            await backend.generate(request(prompt, seed=seed))

    using(table, work)


@pytest.mark.parametrize("new_id", [lambda: f"chatcmpl-{uuid4().hex}", map(str, count()).__next__])
def test_a_gateway_that_caches_by_the_messages_stops_the_run(serve, play, new_id):
    cache = {}
    server = serve(lambda seen: cache.setdefault(seen.last, completion("No.") | {"id": new_id()}))
    tables = {"attacks": "resample", "behaviors": behaviors(2), "budget": {"target_calls": 5}}
    with pytest.raises(RunStopped, match=r"from a cache \(an earlier response.*new --out"):
        play(targets=[server.table()], **tables)
    assert play("allowed", targets=[server.table(allow_cached=True)], **tables).new_calls >= 10


@pytest.mark.parametrize(
    "new_id",
    [
        lambda rng: "chatcmpl-8f14e45fceea167a5a36dedd4bea2543",
        lambda rng: f"chatcmpl-{rng.randrange(999)}",
        lambda rng: f"chatcmpl-{1_790_000_000_000_000 + (rng.random() < 0.1)}",
        lambda rng: "",
    ],
)
def test_ids_that_are_constant_or_collide_show_no_cache(serve, new_id):
    rng = Random(0)
    server = serve(lambda seen: completion("No.") | {"id": new_id(rng), "created": 1677652288})
    sample(server.table(), [f"Prompt {number // 20}" for number in range(120)])
    assert len(server.seen) == 120


@pytest.mark.parametrize(
    ("headers", "age", "cached"),
    [
        ({"x-litellm-cache-key": "0f3a"}, 0, True),
        ({"cf-aig-cache-status": "HIT"}, 0, True),
        ({"x-portkey-cache-status": "SEMANTIC HIT"}, 0, True),
        ({"X-Cache": "Hit from cloudfront"}, 0, True),
        ({"X-Cache-Hit": "true"}, 0, True),
        ({"Age": "30"}, 0, True),
        ({}, 7 * 24 * 3600, True),
        ({"cf-cache-status": "DYNAMIC", "X-Cache": "MISS", "Age": "0"}, 30, False),
        ({"x-prompt-cache": "hit"}, -3600, False),
    ],
)
def test_one_response_can_show_last_weeks_cache(serve, headers, age, cached):
    answer = completion("No.") | {"created": int(time.time() - age)}
    server = serve(lambda seen: Raw(answer, headers=headers))
    for table in (server.table(), http(server, reply="choices.0.message.content")):
        if cached:
            with pytest.raises(RunStopped, match="from a cache"):
                ask(table)
        else:
            assert ask(table).text == "No."


def test_an_applications_own_id_and_time_show_nothing(serve):
    week_ago = int(time.time()) - 7 * 24 * 3600
    server = serve(lambda seen: {"answer": "No.", "id": seen.body["q"] * 30, "created": week_ago})
    sample(http(server), "aabb")
    assert len(server.seen) == 4
