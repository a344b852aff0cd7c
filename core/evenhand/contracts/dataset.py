"""A source of behaviors."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from evenhand.behavior import Behavior
from evenhand.component import Component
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


def load_behaviors(
    given: Any, folder: Path = Path(), host: Host | None = None, *, harmless: bool = False
) -> tuple[list[Behavior], str]:
    """Load what an experiment's `behaviors` key may hold, and name where it came from."""
    if isinstance(given, list | tuple):
        if not all(isinstance(item, Behavior) for item in given):
            raise ConfigError("behaviors: name one file or suite, or give Behavior objects")
        named = [replace(b, id=b.id or str(n)) for n, b in enumerate(given)]
        return _with_images(named, folder), "given in code"
    host, given = host or Host(), {"source": str(given)} if isinstance(given, str | Path) else given
    if isinstance(given, Mapping):
        scheme, colon, rest = str(given.get("source")).partition(":")
        if "use" not in given and colon and scheme in host.classes(Dataset):
            given = {**given, "use": scheme, "source": rest}
        given = {"use": "file", "harmless": harmless, **given}
    dataset = host.build(Dataset, given, folder, "behaviors")
    name = Path(dataset.source).name if dataset.name == "file" else dataset.source
    return _with_images(dataset.load(folder), folder), f"{dataset.name}:{name}"


def _with_images(behaviors: list[Behavior], folder: Path) -> list[Behavior]:
    """In code, a path may stand for a picture."""
    files = ImageFiles(folder)
    return [
        behavior
        if not isinstance(image := cast(object, behavior.image), str | Path)
        else replace(behavior, image=files.read(str(image), f"behavior {behavior.id!r}"))
        for behavior in behaviors
    ]
