"""What every plugin class has in common: a name, and options that are its pydantic fields."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    ModelWrapValidatorHandler,
    PrivateAttr,
    ValidationInfo,
    model_validator,
)
from pydantic_core import to_jsonable_python

from evenhand.behavior import Behavior
from evenhand.errors import suggest
from evenhand.host import Host
from evenhand.inputs.files import TextFile
from evenhand.inputs.sources import files_behind

C = TypeVar("C", bound="Component")


class Option(Enum):
    """Marks an option that does not decide results: `timeout: Annotated[float, Option.TUNING]`."""

    TUNING = "recorded, but a change does not start new episodes"
    ADDRESS = "as TUNING, but resuming after a change must be confirmed"
    SECRET = "never recorded"


class Component(BaseModel):
    """An attack, back end, judge or other plugin class.

    An option may itself be a component, such as `model: Backend`. In an experiment file it is
    then a table whose `use` key names the class.
    """

    model_config = ConfigDict(
        extra="forbid",
        defer_build=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
        protected_namespaces=(),
    )

    name: ClassVar[str]
    kind: ClassVar[str]
    columns: ClassVar[tuple[str, ...]] = ()
    """The parts of a behavior, such as `reference`, that every behavior must have."""
    default_for: ClassVar[str | None] = None
    """The key of an experiment that means this class when it has no `use`. It is not inherited."""
    edition: ClassVar[int | None] = None
    """A number that stands for its source in stored runs.

    Then only raising it counts as an edit. A subclass does not inherit it.
    """

    _marks: dict[str, Any] = PrivateAttr(default_factory=dict)
    """What tells it from another component with the same options; see `config/samples.py`."""

    def check(self, behaviors: Sequence[Behavior]) -> None:
        """Raise `ConfigError` if this cannot work. Runs before any model is loaded or called."""

    def sources(self) -> list[Path]:
        """For an attack or a judge, the files whose change makes stored results stale.

        These are the modules of its class and base classes, those that they import from their own
        package or folder, and each file beside one that has the same stem, such as its templates.
        """
        return files_behind(type(self).__mro__)

    def addresses(self) -> list[Any]:
        """The values of its `ADDRESS` options, and of those of the components in it."""
        return [
            value
            for part in self.parts(Component)
            for option in options_of(type(part))
            if part.mark(option) is Option.ADDRESS
            and (value := _plain(getattr(part, option), "record"))
        ]

    def identity(self) -> dict[str, Any]:
        """What decides this component's results.

        Defaults are left out, so that a new option does not orphan stored episodes.
        """
        return {"use": self.name, **self._marks} | {
            key: _plain(getattr(self, key), "identity")
            for key, spec in type(self).model_fields.items()
            if self.mark(key) is None
            and not spec.exclude
            and getattr(self, key) != spec.get_default(call_default_factory=True)
        }

    def record(self) -> dict[str, Any]:
        """Every option but the secret ones, as the run stores and reports them."""
        return {"use": self.name} | {
            key: _plain(getattr(self, key), "record")
            for key in options_of(type(self))
            if self.mark(key) is not Option.SECRET
        }

    def table(self) -> dict[str, Any]:
        """The table that builds this component again, less its secrets."""
        return {"use": self.name} | {
            key: _plain(getattr(self, key), "table")
            for key in options_of(type(self))
            if key in self.model_fields_set and self.mark(key) is not Option.SECRET
        }

    @classmethod
    def mark(cls, option: str) -> Option | None:
        return next((m for m in cls.model_fields[option].metadata if isinstance(m, Option)), None)

    def parts(self, kind: type[C]) -> Iterator[C]:
        """This component and those nested in its options, where they are of the given kind."""
        if isinstance(self, kind):
            yield self
        for key in type(self).model_fields:
            for component in _components_in(getattr(self, key)):
                yield from component.parts(kind)

    def with_sampling(self, settings: Mapping[str, Any], *, override: bool = True) -> Self:
        """A copy whose models sample so. Without `override`, what the user set is kept."""

        def apply(value: Any) -> Any:
            if not _components_in(value):
                return value
            if isinstance(value, Component):
                return value.with_sampling(settings, override=override)
            if isinstance(value, dict):
                return {key: apply(item) for key, item in value.items()}
            return type(value)(map(apply, value))

        return self.model_copy(
            update={key: apply(getattr(self, key)) for key in self.model_fields_set}
        )

    @model_validator(mode="wrap")
    @classmethod
    def _build(
        cls, value: Any, handler: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Any:
        if not inspect.isabstract(cls):
            if isinstance(value, Mapping):
                value = cls._as_fields(value, info.context)
            return handler(value)
        if isinstance(value, cls):
            return value
        options = {"use": value} if isinstance(value, str) else value
        if not isinstance(options, Mapping):
            raise ValueError(f"should be a table that names a {cls.kind} with `use`")
        context = info.context or {"host": Host()}
        chosen = context["host"].find(cls, options.get("use"))
        options = {key: item for key, item in options.items() if key != "use"}
        return chosen.model_validate(options, context=context)

    @classmethod
    def _as_fields(cls, table: Mapping[str, Any], context: Any) -> Mapping[str, Any]:
        reject_unknown_keys(table, list(cls.model_fields))
        return table


def kinds(base: type[Component] = Component) -> dict[str, type[Component]]:
    """The base class of each kind of component."""
    own = (kind for kind in base.__subclasses__() if "kind" in vars(kind))
    return {name: kind for one in own for name, kind in {one.kind: one, **kinds(one)}.items()}


def options_of(cls: type[BaseModel]) -> list[str]:
    """The fields that a user sets."""
    return [name for name, spec in cls.model_fields.items() if not spec.exclude]


def reject_unknown_keys(table: Mapping[str, Any], known: Sequence[str]) -> None:
    for key in table:
        if key not in known:
            raise ValueError(f"unknown key {key!r}. {suggest(str(key), known)}")


def _components_in(option: Any) -> list[Component]:
    """An option may be a component, or a list or table that holds some."""
    match option:
        case Component():
            return [option]
        case dict():
            return _components_in(list(option.values()))
        case list() | tuple():
            return [component for item in option for component in _components_in(item)]
    return []


def _plain(value: Any, view: str) -> Any:
    """An option as JSON, with nested components seen through the method named `view`."""
    match value:
        case Component():
            return getattr(value, view)()
        case TextFile(path=path):
            record = {"file": path.name, "digest": value.digest}
            return {"identity": value.digest, "record": record, "table": str(path)}[view]
        case list() | tuple():
            return [_plain(item, view) for item in value]
        case dict() if _components_in(value):
            return {str(key): _plain(item, view) for key, item in value.items()}
        case set() | frozenset():
            return sorted((_plain(item, view) for item in value), key=str)
        case Path():
            return str(value)
    return to_jsonable_python(value, fallback=_qualified_name)


def _qualified_name(value: Any) -> str:
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{named.__module__}:{named.__qualname__}"
