from pathlib import Path

import pytest

from evenhand_targets.local import Transformers
from support.tiny_models import save_tiny_model, started


@pytest.fixture(autouse=True)
def _same_seeds_in_any_temporary_folder(monkeypatch):
    """A run's seeds come from its model's path, which would differ each time that pytest runs."""
    identity = Transformers.identity

    def by_last_folder(self):
        path = Path(self.model)
        return identity(self) | ({"model": path.name} if path.is_absolute() else {})

    monkeypatch.setattr(Transformers, "identity", by_last_folder)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a small Llama with random weights."""
    return save_tiny_model(tmp_path_factory.mktemp("tiny", numbered=False))


@pytest.fixture(scope="module")
def backend(tiny):
    with started(tiny) as backend:
        yield backend


@pytest.fixture
def passes(monkeypatch):
    """The tokens in each packed pass. Set `passes.most` to make larger ones run out of memory."""
    from evenhand_targets.local.packed import PackedModel

    class Passes(list):
        most = None

    seen, forward = Passes(), PackedModel._forward

    def watched(self, tokens, attend):
        if seen.most is not None and sum(wanted for *_, wanted in tokens) > seen.most:
            raise RuntimeError("DefaultCPUAllocator: can't allocate memory")
        seen.append(len(tokens))
        return forward(self, tokens, attend)

    monkeypatch.setattr(PackedModel, "_forward", watched)
    return seen


@pytest.fixture
def dictate(monkeypatch):
    """Has a real model write these texts, one reply after another, whatever its logits say."""
    from transformers import AutoTokenizer

    def dictate(folder, *texts):
        encode = AutoTokenizer.from_pretrained(folder).encode
        tokens = (token for text in texts for token in encode(text, add_special_tokens=False))
        monkeypatch.setattr(
            "evenhand_targets.local.draft.sample", lambda rows, _: [next(tokens) for _ in rows]
        )

    return dictate
