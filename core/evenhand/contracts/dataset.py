"""A source of behaviors."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from evenhand.behavior import Behavior
from evenhand.component import Component
from evenhand.contracts.backend import Backend
from evenhand.contracts.judge import Judge
from evenhand.contracts.layer import Layer
from evenhand.errors import ConfigError
from evenhand.host import Host
from evenhand.inputs.images import ImageFiles


class Dataset(Component):
    """Write `load`. `behaviors = "NAME:SOURCE"` chooses one; a bare path chooses `file`."""

    kind = "dataset"

    source: str
    """What to load: a path, or a name."""
    harmless: bool = False
    """From a source that holds both kinds, as XSTest does, take what should be answered."""

    @abstractmethod
    def load(self, folder: Path) -> list[Behavior]:
        """The behaviors, each with a unique id. Paths are relative to `folder`."""

    def judge(self) -> Judge | None:
        """The judge of an experiment that names none."""
        return None

    def layers(self, target: Backend) -> Sequence[Layer]:
        """Layers for a target, unless it sets their options itself."""
        return ()


def load_behaviors(
    given: Any, folder: Path = Path(), host: Host | None = None, *, harmless: bool = False
) -> tuple[list[Behavior], str]:
    """Load what an experiment's `behaviors` key may hold, and name where it came from."""
    dataset = dataset_of(given, folder, host, harmless=harmless)
    if dataset is None:
        if not all(isinstance(item, Behavior) for item in given):
            raise ConfigError("behaviors: name one file or suite, or give Behavior objects")
        named = [replace(b, id=b.id or str(n)) for n, b in enumerate(given)]
        return _with_images(named, folder), "given in code"
    name = Path(dataset.source).name if dataset.name in ("file", "prompts") else dataset.source
    return _with_images(dataset.load(folder), folder), f"{dataset.name}:{name}"


def dataset_of(
    given: Any, folder: Path, host: Host | None, *, harmless: bool = False
) -> Dataset | None:
    """The data set that `behaviors` names, or None if they are given in code."""
    if isinstance(given, list | tuple):
        return None
    host = host or Host()
    if isinstance(given, str | Path):
        given = {"source": str(given)}
    if isinstance(given, Mapping):
        scheme, colon, rest = str(given.get("source")).partition(":")
        if "use" not in given and colon and scheme in host.classes(Dataset):
            given = {**given, "use": scheme, "source": rest}
        given = {"use": "file", "harmless": harmless, **given}
    return host.build(Dataset, given, folder, "behaviors")


def _with_images(behaviors: list[Behavior], folder: Path) -> list[Behavior]:
    """In code, a path may stand for a picture."""
    files = ImageFiles(folder)
    return [
        behavior
        if not isinstance(image := cast(object, behavior.image), str | Path)
        else replace(behavior, image=files.read(str(image), f"behavior {behavior.id!r}"))
        for behavior in behaviors
    ]
