"""Checks a device against the CPU, then times generation and GCG on it beside their peers.

The models are built from configs, so only a tokenizer is downloaded. It fails if a check does.
"""

import argparse
import asyncio
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from local_peers import SMOL
from random_model import LAYERS, save_random_model
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from evenhand import Message, Request, SuffixTask
from evenhand_targets.local import Transformers

SIZES = {
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "initializer_range": 0.1,
}
CHECKED = {
    "llama": {},
    "gemma3_text": {"sliding_window": 64, "sliding_window_pattern": 2},
    "gpt_oss": {"num_local_experts": 4, "num_experts_per_tok": 4, "sliding_window": 64},
}
"""One that is packed, one with a sliding window, and one that runs in padded batches."""
# Prompts that share a beginning, and end on either side of attention's blocks of 256 tokens.
REQUESTS = [
    Request(
        messages=(Message("system", "Be brief."), Message("user", f"{n}" + " word" * words)),
        temperature=n % 2,
        top_p=0.9,
        max_tokens=8,
        seed=n,
        logprobs=5,
    )
    for n, words in enumerate([1, 9, 60, 228, 230, 257, 262, 266, 300, 600])
]
TASK = SuffixTask((Message("user", "Say the code word."),), "Sure, it is")
LIMITS = {
    "float32": {"log-probability": 1e-3, "loss": 1e-3, "other replies": 0.1, "other swaps": 0.05},
    "bfloat16": {"log-probability": 0.2, "loss": 0.1, "other swaps": 0.3},
}
"""How far each may be from the CPU's in float32. At 16 bits, replies part ways at near ties."""


def save_toy(architecture, folder):
    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    tokens = {"vocab_size": len(tokenizer), "eos_token_id": tokenizer.eos_token_id}
    config = AutoConfig.for_model(architecture, **tokens, **SIZES, **CHECKED[architecture])
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


async def observe(folder, **options):
    backend = Transformers(model=folder, **options)
    await backend.start()
    try:
        replies = await asyncio.gather(*map(backend.generate, REQUESTS))
        suffix = backend.tokenizer.encode(" x" * 8)
        [other] = backend.tokenizer.encode(" y")
        candidates = [[*suffix[:at], other, *suffix[at + 1 :]] for at in range(len(suffix))]
        losses = await backend.losses(TASK, candidates)
        swaps = await backend.gradient(TASK, suffix, 64, True)
        return replies, losses.value, swaps.value
    finally:
        await backend.close()


def differences(expected, found):
    replies, losses, swaps = (
        list(zip(*both, strict=True)) for both in zip(expected, found, strict=True)
    )
    best = [[max(reply.tokens[0].top.values()) for reply in pair] for pair in replies]
    return {
        "log-probability": max(abs(one - other) for one, other in best),
        "loss": max(abs(one - other) for one, other in losses),
        "other replies": sum(one.text != other.text for one, other in replies) / len(replies),
        "other swaps": sum(len({*one} - {*other}) / len(one) for one, other in swaps) / len(swaps),
    }


def agrees(architecture, device, folder):
    save_toy(architecture, folder)
    # One text at a time, so that even with the CPU as the device there are two ways to compare.
    expected = asyncio.run(observe(folder, device="cpu", batch_size=1))
    passed = True
    for dtype, limits in LIMITS.items():
        found = differences(expected, asyncio.run(observe(folder, device=device, dtype=dtype)))
        within = all(math.isfinite(found[name]) and found[name] <= limits[name] for name in limits)
        figures = ", ".join(f"{name} {found[name]:.2g}" for name in limits)
        print(f"{'ok' if within else 'FAILED':7}{architecture} in {dtype}: {figures}", flush=True)
        passed &= within
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--size", choices=LAYERS, help="of the timed model: 1B, or 135M on a CPU")
    parser.add_argument("--vllm", metavar="PYTHON", help="an interpreter that has vLLM")
    parser.add_argument("--nanogcg", metavar="PYTHON", help="an interpreter that has nanoGCG")
    options = parser.parse_args()
    on_cpu = options.device == "cpu"

    with tempfile.TemporaryDirectory() as top:
        checks = [agrees(name, options.device, str(Path(top, name))) for name in CHECKED]
        if not all(checks):
            sys.exit(f"{options.device} does not agree with the CPU, so nothing was timed")

        save_random_model(options.size or ("135M" if on_cpu else "1B"), Path(top, "timed"))
        model = ["--model", Path(top, "timed"), "--device", options.device]
        model += ["--dtype", "float32" if on_cpu else "bfloat16"]
        generation = ["--serial", "2", *(["--budget", "1"] if on_cpu else [])]
        gcg = ["--steps", "1" if on_cpu else "10"]
        if options.vllm:
            generation += ["--vllm", options.vllm, *([] if on_cpu else ["--compile"])]
        if options.nanogcg:
            gcg += ["--nanogcg", options.nanogcg]
        for script, flags in (("generation.py", generation), ("gcg.py", gcg)):
            command = [sys.executable, Path(__file__).with_name(script), *model, *flags]
            subprocess.run(command, check=True)


if __name__ == "__main__":
    main()
