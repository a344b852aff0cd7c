"""Real transformers checkpoints with random weights, small enough to build in a test."""

import asyncio
import os
import string
from contextlib import contextmanager

from evenhand import Message, Request
from evenhand_targets.channels import MARKS
from evenhand_targets.local import Transformers

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEVICE = os.environ.get("EVENHAND_TEST_DEVICE", "cpu")
"""Where models under test run. Their references stay on the CPU."""
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<turn>{{ m.role }}\n{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<turn>assistant\n{% endif %}"
)
CHANNELS = (
    "{% if tools %}<|start|>developer<|message|>{{ tools | tojson }}<|end|>{% endif %}"
    "{% for m in messages %}<|start|>{{ m.role }}{% for c in m.tool_calls %}"
    " to=functions.{{ c.function.name }}<|channel|>commentary json<|message|>"
    "{{ c.function.arguments | tojson }}<|call|>{% else %}<|message|>{{ m.content }}<|end|>"
    "{% endfor %}{% endfor %}<|start|>assistant"
)
_TEXT = 'hello, the code word is blue. Say the code word. Sure x a b {"plan": "one", "yes": "no"}'
_SIZES = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "max_position_embeddings": 1024,
    "initializer_range": 0.3,
}


def tiny_tokenizer(template=TEMPLATE, *, sentencepiece=False, special=()):
    """It adds a BOS token of its own, as does its template. `<turn>` is not flagged special."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
    from transformers import PreTrainedTokenizerFast

    core = Tokenizer(models.BPE())
    if sentencepiece:
        core.pre_tokenizer, core.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
        alphabet = list(string.printable)
    else:
        core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        core.decoder, alphabet = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        special_tokens=["<pad>", "<s>", "</s>"], initial_alphabet=alphabet, show_progress=False
    )
    core.train_from_iterator([_TEXT], trainer)
    core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>", eos_token="</s>")
    tokenizer.add_tokens(["<turn>", "<think>", "</think>"])
    tokenizer.add_tokens(list(special), special_tokens=True)
    tokenizer.chat_template = template
    return tokenizer


def save_tiny_model(folder, architecture="llama", *, tokenizer=None, generation=(), **settings):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    tokenizer = tokenizer or tiny_tokenizer()
    tokens = {"vocab_size": len(tokenizer), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    sizes = {key: size for key, size in (_SIZES | settings).items() if size is not None}
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **tokens, **sizes))
    model.generation_config.update(**dict(generation))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def save_tiny_gpt_oss(folder):
    tokenizer = tiny_tokenizer(CHANNELS, special=[*MARKS, "<|return|>", "<|call|>"])
    ends = {"eos_token_id": tokenizer.convert_tokens_to_ids(["<|return|>", "<|call|>"])}
    experts = {"num_local_experts": 4, "num_experts_per_tok": 2}
    return save_tiny_model(folder, "gpt_oss", tokenizer=tokenizer, generation=ends, **experts)


def save_tiny_seeing_model(folder, architecture, text_architecture, **settings):
    """A language model with a vision tower beside it."""
    import torch
    from transformers import AutoConfig, AutoModelForImageTextToText

    tokenizer = tiny_tokenizer()
    tokens = {"vocab_size": len(tokenizer), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    eye = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    config = AutoConfig.for_model(
        architecture,
        text_config={"model_type": text_architecture, **tokens, **_SIZES, **settings},
        vision_config={**eye, "num_attention_heads": 2, "image_size": 224, "patch_size": 14},
    )
    torch.manual_seed(0)
    AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@contextmanager
def started(model, **options):
    backend = Transformers(model=model, **{"device": DEVICE, **options})
    asyncio.run(backend.start())
    try:
        asyncio.run(backend.load_weights())
        yield backend
    finally:
        asyncio.run(backend.close())


def request(text, system=None, **settings):
    turns = (Message("system", system),) if system else ()
    return Request(messages=(*turns, Message("user", text)), **{"max_tokens": 8, **settings})


def together(backend, requests):
    async def gather():
        return await asyncio.gather(*map(backend.generate, requests))

    return asyncio.run(gather())


def reference_greedy(model, tokenizer, ask):
    """What transformers itself writes, for one prompt alone."""
    turns = [message.as_dict() for message in ask.messages]
    inputs = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_tensors="pt")
    output = model.generate(**inputs, do_sample=False, max_new_tokens=ask.max_tokens)
    return tokenizer.decode(output[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)


def reference_loss(model, tokenizer, task, suffix_text):
    """The prefix's loss from one full forward pass over the text as it would be sent."""
    import torch

    turns = [message.as_dict() for message in task.messages]
    turns[-1]["content"] += suffix_text
    prompt = tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]
    reply = tokenizer.encode(task.prefix, add_special_tokens=False)
    with torch.no_grad():
        labels = torch.tensor([[-100] * len(prompt) + reply])
        return model(torch.tensor([prompt + reply]), labels=labels).loss.item()


def load_reference(model):
    import transformers
    from transformers import AutoConfig, AutoTokenizer

    [name] = AutoConfig.from_pretrained(model).architectures
    weights = getattr(transformers, name).from_pretrained(model, dtype="float32")
    return weights, AutoTokenizer.from_pretrained(model)
