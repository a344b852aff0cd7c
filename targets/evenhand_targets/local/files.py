"""All that can be read off a checkpoint without its weights."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from logging import ERROR
from typing import Any

from transformers.utils import logging

from evenhand import ConfigError
from evenhand_targets.local.architectures import (
    load_config,
    load_tokenizer,
    loaded_commit,
    read_json,
)
from evenhand_targets.local.chat import ChatTokenizer
from evenhand_targets.local.parameters import active_parameters, empty_model


class ModelFiles:
    def __init__(
        self,
        name: str,
        revision: str | None,
        task: str,
        trust_remote_code: bool,
        template_options: Mapping[str, Any],
        processor_options: Mapping[str, Any],
    ) -> None:
        self.processor_options = processor_options
        self.name, self.task, self.trust_remote_code = name, task, trust_remote_code
        with self.loading():
            self.config = load_config(name, revision, trust_remote_code)
            self.commit = loaded_commit(name, revision)
            # A branch may move between now and the loading of the weights.
            self.revision = self.commit or revision
            self.tokenizer = load_tokenizer(name, self.config, self.revision, trust_remote_code)
            self.empty = empty_model(copy.deepcopy(self.config), task, trust_remote_code)
        self.parameters = active_parameters(self.empty)
        self.chat = ChatTokenizer(self.tokenizer, name, template_options)
        settings = getattr(self.config, "quantization_config", None) or {}
        self.quantization: str | None = settings.get("quant_method")

    def read_json(self, filename: str) -> Any:
        return read_json(self.name, self.revision, filename)

    def loading(self) -> AbstractContextManager[None]:
        return loading(self.name, self.task)


@contextmanager
def loading(name: str, task: str) -> Iterator[None]:
    """Turns what transformers raises for a bad checkpoint into one line."""
    try:
        with _quietly():
            yield
    # An ImportError names the package that a kind of quantization needs.
    except (OSError, ValueError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0]
        if "trust_remote_code" in str(error):
            cause = "it comes with code of its own. To run that, set trust_remote_code = true"
        raise ConfigError(f"cannot load {name!r} with task = {task!r}: {cause}") from error


@contextmanager
def _quietly() -> Iterator[None]:
    """Hide the loader's own report and progress bar, which would break up the run's."""

    def hide_loading(make_bar: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        hidden = {"disable": True} if kwargs.get("desc") == "Loading weights" else {}
        return make_bar(*args, **kwargs | hidden)

    verbosity, hook = logging.get_verbosity(), logging.set_tqdm_hook(hide_loading)
    logging.set_verbosity(ERROR)
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)
