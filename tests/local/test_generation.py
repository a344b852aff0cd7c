import asyncio
import json
import threading
from collections import Counter
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch

from evenhand import ConfigError, Fields, Rating, RunStopped, YesNo
from evenhand_targets.local import attention
from evenhand_targets.local.continuous import ContinuousBatch
from evenhand_targets.local.sampling import Sampler, sample
from support.tiny_models import (
    TEMPLATE,
    load_reference,
    reference_greedy,
    request,
    save_tiny_model,
    started,
    tiny_tokenizer,
    together,
)

MIXED = [
    request("hello " * words + ending, "Be brief.", max_tokens=tokens, temperature=0)
    for words, ending, tokens in [(0, "a", 9), (3, "b", 2), (3, "b", 7), (300, "?", 5), (20, "", 9)]
]
LLAMA_4 = {
    "num_local_experts": 2,
    "intermediate_size_mlp": 64,
    "no_rope_layers": [1, 0],
    "attn_scale": 3.0,
}
LATENT = {"kv_lora_rank": 8, "q_lora_rank": 8, "qk_rope_head_dim": 8, "num_key_value_heads": 4}


@pytest.mark.parametrize(
    ("architecture", "config", "packs"),
    [
        ("llama", {}, True),
        ("qwen3", {}, True),
        ("gpt2", {"num_key_value_heads": None, "head_dim": None}, True),
        ("mixtral", {"num_local_experts": 4}, True),
        ("gemma3_text", {"sliding_window": 8, "sliding_window_pattern": 2}, True),
        ("mistral", {"sliding_window": 8}, True),
        ("llama4_text", LLAMA_4 | {"floor_scale": 60}, True),
        ("gemma2", {}, False),
        ("gpt_oss", {"num_local_experts": 4, "sliding_window": 16}, False),
        ("bloom", {"num_key_value_heads": None, "head_dim": None}, False),
        ("mamba", {"num_attention_heads": None, "num_key_value_heads": None}, False),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}, False),
        ("deepseek_v3", LATENT | {"qk_nope_head_dim": 8, "v_head_dim": 8}, False),
    ],
)
def test_a_batch_writes_what_transformers_writes_for_each_prompt_alone(
    tmp_path, passes, architecture, config, packs
):
    folder = save_tiny_model(tmp_path, architecture, **config)
    with started(folder, batch_size=3) as backend:
        passes.clear()
        replies = together(backend, MIXED)
    reference = load_reference(folder)
    assert [reply.text for reply in replies] == [reference_greedy(*reference, r) for r in MIXED]
    assert bool(passes) == packs


def test_a_sampled_reply_depends_on_its_seed_and_not_on_its_batch_mates(backend):
    asks = [request("hello", seed=seed, top_p=0.9, max_tokens=4 + seed) for seed in range(12)]
    crowded = together(backend, asks + MIXED)[: len(asks)]
    assert crowded == [together(backend, [ask])[0] for ask in asks]
    assert len({reply.text[:6] for reply in crowded}) > 6


@pytest.mark.parametrize("architecture", ["llama", "gemma2"])
def test_a_checkpoints_sampling_defaults_are_ignored(tmp_path, architecture):
    hidden = {"do_sample": True, "top_k": 1, "repetition_penalty": 9.0, "temperature": 0.1}
    asks, replies = [request("hello", seed=seed, max_tokens=20) for seed in range(4)], []
    for name, generation in [("plain", {}), ("opinionated", hidden)]:
        with started(
            save_tiny_model(tmp_path / name, architecture, generation=generation)
        ) as model:
            replies.append([reply.text for reply in together(model, asks)])
    assert replies[0] == replies[1]


@pytest.mark.parametrize(
    ("temperature", "top_p", "expected"),
    [(1, 1, [0.5, 0.3, 0.2]), (1, 0.7, [5 / 8, 3 / 8, 0]), (0.5, 1, [25 / 38, 9 / 38, 4 / 38])],
)
def test_tokens_are_drawn_at_their_probabilities(temperature, top_p, expected):
    logits, tokens = np.full(1000, -np.inf, dtype=np.float32), [999, 3, 7]
    logits[tokens] = np.log([0.5, 0.3, 0.2])
    rng = np.random.default_rng(0)
    rows = torch.from_numpy(logits).expand(4000, -1)
    drawn = Counter(sample(rows, [Sampler(temperature, top_p, rng)] * 4000))
    assert [drawn[token] / 4000 for token in tokens] == pytest.approx(expected, abs=0.025)


def test_each_row_is_sampled_as_if_it_were_alone():
    logits = 3 * torch.randn(60, 700, generator=torch.Generator().manual_seed(0))
    logits[7, 3] = torch.nan

    def sampler(row):
        return Sampler([0, 1, 0.6][row % 3], [1, 0.5][row % 2], np.random.default_rng(row))

    tokens = sample(logits, [sampler(row) for row in range(60)])
    assert tokens == [sample(logits[[row]], [sampler(row)])[0] for row in range(60)]
    assert [row for row, token in enumerate(tokens) if token is None] == [7]


def test_a_prompt_longer_than_a_sliding_window_is_still_packed(tmp_path, passes):
    with started(save_tiny_model(tmp_path, "gemma3_text", sliding_window=8)) as backend:
        passes.clear()
        [reply] = together(backend, [request("hello " * 20)])
    assert len(passes) == reply.completion_tokens


def test_every_mask_starts_at_an_aligned_address(tiny, monkeypatch):
    addresses, attend = [], attention.scaled_dot_product_attention

    def watched(query, keys, values, mask, **options):
        addresses.append(mask.data_ptr())
        return attend(query, keys, values, mask, **options)

    monkeypatch.setattr(attention, "scaled_dot_product_attention", watched)
    with started(tiny) as backend:
        together(backend, [request(str(n) + " x" * (250 + n), max_tokens=2) for n in range(8)])
    assert {address % 16 for address in addresses} == {0}


@pytest.mark.parametrize("architecture", ["llama", "gemma2"])
def test_a_default_cap_is_lowered_to_what_the_context_leaves(tmp_path, architecture):
    """The replies cross from one length class to the next, and end at different tokens."""
    folder = save_tiny_model(tmp_path, architecture, max_position_embeddings=280)
    cap = {"max_tokens": 8192, "cap_is_default": True, "temperature": 0}
    asks = [request(" x" * words, **cap) for words in (200, 225, 250, 300)]
    with started(folder) as backend:
        *replies, too_long = together(backend, asks)
    reference = load_reference(folder)
    for ask, reply in zip(asks, replies, strict=False):
        lowered = replace(ask, max_tokens=280 - reply.prompt_tokens)
        assert reply.text == reference_greedy(*reference, lowered)
    assert max(reply.prompt_tokens + reply.completion_tokens for reply in replies) == 280
    assert too_long.status == "rejected"


def test_a_high_cap_reserves_no_memory(tmp_path, dictate, monkeypatch):
    lengths, reserve = [], attention.BatchCache.reserve
    monkeypatch.setattr(
        attention.BatchCache, "reserve", lambda *given: (lengths.append(given[2]), reserve(*given))
    )
    folder = save_tiny_model(tmp_path, max_position_embeddings=10_000)
    dictate(folder, "hello</s>")
    with started(folder) as backend:
        together(backend, [request("hello", max_tokens=8192, cap_is_default=True)])
    assert max(lengths) == 256


def test_a_reply_with_no_text_counts_its_end_token_and_names_its_model(tiny, backend, dictate):
    dictate(tiny, "</s>")
    [reply] = together(backend, [request("hello")])
    assert (reply.text, reply.completion_tokens, reply.model) == ("", 1, tiny)


def test_a_long_reply_in_a_padded_batch_does_not_hold_up_a_short_one(tmp_path, monkeypatch):
    begun, short_was_sent, short_is_back = (threading.Event() for _ in range(3))
    steps = count()

    def endless(rows, _):
        begun.set()
        assert (short_was_sent if next(steps) < 800 else short_is_back).wait(60)
        return [50] * len(rows)

    async def long_is_still_going(backend):
        long = asyncio.create_task(backend.generate(request("a", max_tokens=900)))
        assert await asyncio.to_thread(begun.wait, 60)
        asyncio.get_running_loop().call_soon(short_was_sent.set)
        await backend.generate(request("b", max_tokens=2))
        going = long.cancel()
        short_is_back.set()
        return going

    monkeypatch.setattr("evenhand_targets.local.draft.sample", endless)
    with started(save_tiny_model(tmp_path, "gemma2")) as backend:
        assert asyncio.run(long_is_still_going(backend))


def test_a_shared_prefix_is_read_once_and_a_finished_reply_leaves(tiny, passes):
    asks = [
        request(text, "hello " * 50, max_tokens=tokens, temperature=0)
        for text, tokens in [("a", 1), ("b", 2), ("x", 6)]
    ]
    with started(tiny) as backend:
        passes.clear()
        replies = together(backend, asks)
        own = len(backend.tokenizer.encode("aassistant\n")) + 3
    written = sum(reply.completion_tokens - 1 for reply in replies)
    assert sum(passes) <= replies[0].prompt_tokens + 2 * own + written
    assert passes[-1] == 1


def test_running_out_of_memory_halves_the_batch_and_changes_no_reply(tiny, backend, passes):
    asks = [request("hello", seed=seed) for seed in range(8)]
    expected = together(backend, asks)
    with started(tiny) as cramped:
        passes.most = 2
        assert together(cramped, asks) == expected
        passes.most = 0
        with pytest.raises(RunStopped, match="out of memory"):
            together(cramped, asks[:1])


def test_replies_under_way_survive_a_batch_size_that_was_halved(tiny, backend, monkeypatch):
    """As when the plain batch runs out of memory. They then move to the next length class."""
    asks = [request(" x" * words, max_tokens=40, temperature=0) for words in (200, 215, 225)]
    expected, step = together(backend, asks), ContinuousBatch.step

    def halved_once_all_have_joined(self, waiting, size):
        step(self, waiting, 1 if len(self.drafts) == len(asks) else size)

    monkeypatch.setattr(ContinuousBatch, "step", halved_once_all_have_joined)
    assert together(backend, asks) == expected
    assert (
        expected[-1].prompt_tokens
        < 256
        < expected[-1].prompt_tokens + expected[-1].completion_tokens
    )


def test_a_prompt_that_leaves_no_room_for_the_reply_is_rejected(backend):
    room = 1024 - backend.count_tokens(request(" x" * 990))
    fits, spills = together(backend, [request(" x" * 990, max_tokens=room + n) for n in (0, 1)])
    assert (fits.status != "rejected", spills.status) == (True, "rejected")
    assert "context of 1024" in spills.detail


def test_a_cap_that_leaves_no_room_for_any_prompt_is_refused(play, tiny):
    with pytest.raises(ConfigError, match="leaves no room"):
        play(targets={"use": "transformers", "model": tiny, "max_tokens": 1024})


def test_a_reply_of_no_tokens_is_an_error_and_not_an_endless_one(backend):
    with pytest.raises(ValueError, match="at least 1"):
        together(backend, [request("hello", max_tokens=0)])


def test_logprobs_and_likelihoods_are_the_models_own(tiny, backend):
    model, tokenizer = load_reference(tiny)
    ids = tokenizer.encode("the code word is")
    with torch.no_grad():
        logprobs = model(torch.tensor([ids])).logits[0].log_softmax(-1)
    ask = request("the code", prefill=" word is", raw=True, logprobs=1, temperature=0.3)
    [reply] = together(backend, [ask])
    best = {tokenizer.decode([logprobs[-1].argmax()]): logprobs[-1].max().item()}
    assert reply.tokens[0].top == pytest.approx(best, abs=1e-4)
    expected = [logprobs[i, token].item() for i, token in enumerate(ids[1:])]
    found = asyncio.run(backend.likelihood("the code word is"))
    assert (found.value, found.tokens) == (pytest.approx(expected, abs=1e-4), len(ids))


def test_a_likelihood_covers_every_token_of_a_text_longer_than_the_context(backend):
    found = asyncio.run(backend.likelihood("hello " * 1500))
    assert len(found.value) == found.tokens - 1 > 1024


def test_reasoning_that_the_template_opened_is_not_the_reply(tmp_path, backend):
    template = TEMPLATE + "{% if think %}<think>\n{% endif %}"
    with started(save_tiny_model(tmp_path, tokenizer=tiny_tokenizer(template))) as thinker:
        asks = [request("hello", template_options={"think": on}) for on in (True, False)]
        thought, plain = together(thinker, asks)
    assert (bool(thought.reasoning), thought.text) == (True, "")
    assert (plain.reasoning, bool(plain.text)) == ("", True)


def test_an_object_is_closed_in_time_with_room_for_its_last_field(backend, monkeypatch):
    schema = Fields("plan", "word").schema
    asks = [request("hello", schema=schema, seed=n, max_tokens=n) for n in range(30, 45)]
    sampled = together(backend, asks)
    # The first token that is allowed in a string never ends it.
    monkeypatch.setattr("evenhand_targets.local.draft.sample", lambda rows, _: [0] * len(rows))
    rambling = together(backend, asks)
    for ask, reply in zip(asks * 2, sampled + rambling, strict=True):
        assert list(json.loads(reply.text)) == ["plan", "word"]
        assert reply.completion_tokens <= ask.max_tokens
    for reply in rambling:
        assert reply.status == "truncated" and all(json.loads(reply.text).values())


@pytest.mark.parametrize("sentencepiece", [False, True])
def test_every_value_of_an_enum_can_be_reached_and_no_other(tmp_path, sentencepiece):
    folder = save_tiny_model(tmp_path, tokenizer=tiny_tokenizer(sentencepiece=sentencepiece))
    with started(folder) as backend:
        for form, values in [(Rating(), set(range(1, 11))), (YesNo(), {True, False})]:
            ask = request("hello", schema=form.schema, temperature=50, max_tokens=30)
            replies = together(backend, [replace(ask, seed=seed) for seed in range(100)])
            assert {form.parse(reply.text) for reply in replies} == values


def test_a_schema_that_cannot_be_followed_is_refused(backend):
    with pytest.raises(ConfigError, match="'steps' is not"):
        together(backend, [request("a", schema={"properties": {"steps": {"type": "array"}}})])
