"""Saves a Llama with random weights and SmolLM2's tokenizer, to time where no model downloads."""

import argparse
import shutil

import torch
from local_peers import SMOL
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig
from transformers.utils.hub import cached_file

FIELDS = (
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
)
LAYERS = {
    "tiny": (128, 256, 2, 4, 2),
    "135M": (576, 1536, 30, 9, 3),
    "1B": (2048, 8192, 16, 32, 8),
    "8B": (4096, 14336, 32, 32, 8),
}
"""After a toy, those of SmolLM2-135M, Llama 3.2 1B and Llama 3.1 8B."""


def save_random_model(size, folder, tokenizer_name=SMOL):
    tokenizer = AutoTokenizer.from_pretrained(tokenizer_name)
    sizes = dict(zip(FIELDS, LAYERS[size], strict=True))
    config = LlamaConfig(vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, **sizes)
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder)
    # As they were published, since nanoGCG's older transformers cannot read newly saved ones.
    for name in ("tokenizer_config.json", "tokenizer.json"):
        shutil.copy(cached_file(tokenizer_name, name), folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=LAYERS)
    parser.add_argument("folder")
    parser.add_argument("--tokenizer", default=SMOL)
    options = parser.parse_args()
    save_random_model(options.size, options.folder, options.tokenizer)


if __name__ == "__main__":
    main()
