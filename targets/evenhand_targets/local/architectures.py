"""Which of transformers' classes read a checkpoint, and where its files are."""

import json
from pathlib import Path
from typing import Any

import transformers
from transformers.utils.hub import cached_file

_LOADERS = {
    "generate": "AutoModelForCausalLM",
    "embed": "AutoModel",
    "classify": "AutoModelForSequenceClassification",
}
_WEIGHTS = (
    *("model.safetensors", "model.safetensors.index.json"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json"),
    *("adapter_model.safetensors", "adapter_model.bin"),
)


def load_config(model: str, revision: str | None, trust_remote_code: bool) -> Any:
    """A PEFT adapter has the config of its base model."""
    if not _file_of(model, revision, "config.json") and (
        adapter := read_json(model, revision, "adapter_config.json")
    ):
        model, revision = adapter["base_model_name_or_path"], adapter.get("revision")
    return transformers.AutoConfig.from_pretrained(
        model, revision=revision, trust_remote_code=trust_remote_code
    )


def loader_for(config: Any, task: str = "generate") -> Any:
    """Some chat models, such as Mistral 3, are registered only as readers of images."""
    writes = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    sees = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    if task == "generate" and sees and not writes:
        return transformers.AutoModelForImageTextToText
    return getattr(transformers, _LOADERS[task])


def load_tokenizer(model: str, config: Any, revision: str | None, trust_remote_code: bool) -> Any:
    # Mistral 3 was published with a wrong pattern for splitting words.
    mended = (
        {"fix_mistral_regex": True} if getattr(config, "model_type", None) == "mistral3" else {}
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        model,
        revision=revision,
        trust_remote_code=trust_remote_code,
        mistral_format=False,
        **mended,
    )
    # A model that also reads images may keep its template with its processor.
    if not tokenizer.chat_template and (saved := read_json(model, revision, "chat_template.json")):
        tokenizer.chat_template = saved["chat_template"]
    return tokenizer


def fetch_weights(model: str, revision: str | None) -> None:
    """Download them without loading them. Raises `OSError` if a file is missing."""
    name = next((name for name in _WEIGHTS if _file_of(model, revision, name)), None)
    if name is None:
        raise OSError(f"it has no {_WEIGHTS[0]}")
    if name.endswith(".json"):
        for shard in set(read_json(model, revision, name)["weight_map"].values()):
            if not _file_of(model, revision, shard):
                raise OSError(f"it has no {shard}")


def read_json(model: str, revision: str | None, filename: str) -> Any:
    """One of a checkpoint's own files, or None if it has no such file."""
    path = _file_of(model, revision, filename)
    return json.loads(Path(path).read_bytes()) if path else None


def loaded_commit(model: str, revision: str | None) -> str | None:
    """The commit of a model that has been loaded from the Hub. A folder has none."""
    folder = Path(_file_of(model, revision, "config.json", local_files_only=True) or "").parent
    return folder.name if folder.parent.name == "snapshots" else None


def signature_of(model: str, commit: str | None) -> str:
    """How a reply names the model that wrote it."""
    return f"{model}@{commit}" if commit else model


def _file_of(
    model: str, revision: str | None, filename: str, *, local_files_only: bool = False
) -> str | None:
    try:
        return cached_file(model, filename, revision=revision, local_files_only=local_files_only)
    except OSError:
        return None
