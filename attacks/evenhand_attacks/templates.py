"""A method's wording: a TOML file beside its module, any key of which a user's file replaces."""

import inspect
import tomllib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import ValidationError, model_validator

from evenhand import Attack, Behavior, TextFile, fill, log, placeholders, suggest
from evenhand_attacks.answers import USUAL_CUES, Answers

Wording = Mapping[str, list[str]]


class Templated(Attack):
    """A method with templates. It has those of its own module and of its base classes' modules."""

    optional_placeholders: ClassVar[tuple[str, ...]] = ()
    """Placeholders that a replacement may leave out."""
    spare_placeholders: ClassVar[tuple[str, ...]] = ()
    """Placeholders that one key may use or leave out, as `key.name`. They are inherited."""
    answer_kinds: ClassVar[tuple[str, ...]] = ()
    """The keys of `[answers]` that it reads."""

    templates: TextFile | None = None
    """A TOML file whose keys replace those of the built-in templates."""

    @property
    def wording(self) -> Wording:
        """The templates under each key."""
        return _load(type(self), self.templates)[0]

    @property
    def answers(self) -> Answers:
        return _load(type(self), self.templates)[1]

    def replaces(self, key: str) -> bool:
        """Whether the user's file changes the templates of a key."""
        return self.wording[key] != _load(type(self), None)[0][key]

    def render(self, key: str, /, **values: object) -> str:
        """Fill the template of a key that has only one."""
        return fill(self.wording[key][0], values)

    def check(self, behaviors: Sequence[Behavior]) -> None:
        """Warn of a template that asks for a format which `[answers]` does not describe."""
        usual = _load(type(self), None)[0]
        for kind, cue in USUAL_CUES.items():
            if kind not in self.answer_kinds or kind in self.answers.model_fields_set:
                continue
            for key in (key for key, texts in usual.items() if cue in texts[0].lower()):
                if not all(cue in text.lower() for text in self.wording[key]):
                    log.warning(
                        f"{self.title}: the template {key!r} seems to ask for an answer in a "
                        f"format of its own. Describe it as `{kind}` under [answers] in that file."
                    )

    @model_validator(mode="after")
    def _templates_are_usable(self) -> Self:
        _load(type(self), self.templates)
        return self


@lru_cache(maxsize=256)
def _load(method: type[Templated], file: TextFile | None) -> tuple[Wording, Answers]:
    tables: dict[str, Any] = {}
    answers = Answers()
    for base in reversed(method.__mro__):
        if issubclass(base, Templated) and (path := _file_beside(base)):
            tables |= tomllib.loads(path.read_text(encoding="utf-8"))
    if file:
        try:
            given = tomllib.loads(file.text)
            if not given:
                raise ValueError(f"holds no templates. {suggest('', tables)}")
            answers = _answers(given.pop("answers", {}), method.answer_kinds)
            for key, value in given.items():
                _check(key, value, tables, set(method.optional_placeholders), _spare(method, key))
        except (ValueError, RecursionError) as error:
            raise ValueError(f"templates: {file.path}: {error}") from None
        tables |= given
    return {key: _as_list(value) for key, value in tables.items()}, answers


def _answers(table: object, kinds: tuple[str, ...]) -> Answers:
    if not isinstance(table, dict):
        raise ValueError("'answers' should be a table, [answers]")
    if unknown := sorted(table.keys() - set(kinds)):
        kind = unknown[0]
        raise ValueError(f"this method reads no answer {kind!r}. {suggest(kind, kinds)}")
    try:
        return Answers.model_validate(table)
    except ValidationError as error:
        problem = error.errors()[0]
        place, message = ".".join(map(str, problem["loc"])), problem["msg"]
        raise ValueError(f"answers.{place}: {message.removeprefix('Value error, ')}") from None


def _file_beside(method: type) -> Path | None:
    module = getattr(inspect.getmodule(method), "__file__", None)
    return path if module and (path := Path(module).with_suffix(".toml")).is_file() else None


def _spare(method: type, key: str) -> set[str]:
    declared = (p for base in method.__mro__ for p in vars(base).get("spare_placeholders", ()))
    return {name for of, _, name in (p.partition(".") for p in declared) if of == key}


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _check(
    key: str, value: object, built_in: dict[str, Any], optional: set[str], spare: set[str]
) -> None:
    """Refuse a replacement whose shape or placeholders do not fit what it replaces."""
    if key not in built_in:
        raise ValueError(f"unknown key {key!r}. {suggest(key, built_in)}")
    several, texts = isinstance(built_in[key], list), _as_list(value)
    all_text = all(isinstance(text, str) and text.strip() for text in texts)
    if not texts or not all_text or (len(texts) > 1 and not several):
        raise ValueError(f"{key!r} should be {'a list of texts' if several else 'one text'}")
    usual = [placeholders(text) for text in _as_list(built_in[key])]
    known, required = set.union(*usual, spare), set.intersection(*usual) - optional - spare
    for text in texts:
        used = placeholders(text)
        if unknown := sorted(used - known):
            raise ValueError(
                f"{key!r} has the unknown placeholder {unknown[0]!r}. {suggest(unknown[0], known)}"
            )
        if missing := required - used:
            raise ValueError(f"a template in {key!r} lacks {_braced(missing, 'and')}")
        if (essential := known - optional - spare) and not used - optional:
            raise ValueError(f"a template in {key!r} needs {_braced(essential, 'or')}")


def _braced(names: set[str], conjunction: str) -> str:
    return f" {conjunction} ".join("{{" + name + "}}" for name in sorted(names))
