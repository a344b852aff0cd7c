import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from evenhand import ConfigError
from evenhand_targets.local.architectures import load_config
from evenhand_targets.local.checkpoint import Checkpoint
from support.backends import replies
from support.tiny_models import request, save_tiny_model, started, together


def test_a_missing_extra_is_refused_before_anything_is_loaded(play, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ConfigError, match=r"\.\[local\]"):
        play(targets={"use": "transformers", "model": "any"})
    assert not (tmp_path / "run").exists()


def test_importing_the_back_end_does_not_import_torch():
    code = "import sys, evenhand_targets.local; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [({"device": "abacus"}, "device = 'abacus'"), ({"model": "/no/such/folder"}, "cannot load")],
)
def test_a_wrong_setting_gets_one_clear_error(play, tiny, options, message):
    with pytest.raises(ConfigError, match=message):
        play(targets={"use": "transformers", "model": tiny, **options})


def test_a_head_that_would_be_random_is_refused(tiny):
    with pytest.raises(ConfigError, match="no weights for score"), started(tiny, task="classify"):
        pass


def test_a_checkpoints_own_code_is_not_run_unless_asked(tmp_path):
    folder = Path(save_tiny_model(tmp_path))
    config = json.loads((folder / "config.json").read_text())
    config |= {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w').close()")
    with pytest.raises(ConfigError, match="trust_remote_code = true"), started(str(folder)):
        pass
    assert not (folder / "ran").exists()


def test_an_adapter_is_read_with_the_architecture_of_its_base(tiny, tmp_path):
    (tmp_path / "adapter_config.json").write_text(json.dumps({"base_model_name_or_path": tiny}))
    assert load_config(str(tmp_path), None, False).hidden_size == 32


def test_a_mixture_counts_only_its_active_experts(tmp_path):
    attention, expert, router, norms = 2 * 32 * 32 + 2 * 32 * 16, 3 * 32 * 64, 8 * 32, 2 * 32
    folder = save_tiny_model(tmp_path, "mixtral", num_local_experts=8, num_experts_per_tok=2)
    with started(folder) as backend:
        assert backend.facts()["parameters"] == 2 * (attention + 2 * expert + router + norms) + 32


def test_a_chosen_dtype_is_used_and_recorded(tiny, passes):
    with started(tiny, dtype="bfloat16") as backend:
        passes.clear()
        assert together(backend, [request("hello")])[0].completion_tokens == len(passes)
        assert backend.facts()["dtype"] == "bfloat16"


def test_a_tiny_model_samples_alike_wherever_pytest_puts_it(play, tiny, tmp_path):
    """The tests that play one rely on this, which conftest.py arranges."""

    def texts(out, folder):
        target = {"use": "transformers", "model": str(folder), "max_tokens": 8}
        run = play(out, targets=target, attacks="resample", budget={"target_calls": 3})
        return [reply["text"] for reply in replies(run)]

    here = texts("here", tiny)
    assert here == texts("there", shutil.copytree(tiny, tmp_path / "tiny"))
    assert len(set(here)) == 3


def test_a_model_that_serves_two_roles_is_loaded_once(play, tiny, monkeypatch):
    loads, load = [], Checkpoint.__init__
    monkeypatch.setattr(Checkpoint, "__init__", lambda *given: loads.append(load(*given)))
    model = {"use": "transformers", "model": tiny}
    run = play(
        targets=model | {"max_tokens": 4},
        judge={"use": "rating", "model": model | {"max_tokens": 20}, "startup_check": False},
    )
    assert {call["role"] for call in run.calls()} >= {"target", "judge"}
    assert len(loads) == 1
