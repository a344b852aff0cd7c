"""Files of fixed prompts: regression sets, JailbreakBench artifacts, and plain tables."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

from pydantic import PrivateAttr, ValidationError, ValidationInfo, model_validator

from evenhand import (
    Backend,
    Behavior,
    ConfigError,
    Conversation,
    Dataset,
    Host,
    Judge,
    Layer,
    Message,
    PublicBehavior,
    as_conversation,
    behavior_fields,
    digest,
)
from evenhand.tables import (
    OTHER_NAMES,
    ImageFiles,
    TableRow,
    read_table,
    reference_columns,
    reference_in,
)
from evenhand_plugins.transfer.origins import Origin, judge_of, system_for

TEXTS = ("messages", "prompt", "suffix")
IDS = ("id", "index", "behavior")
PARTS = tuple(field.name for field in fields(Behavior) if field.name != "id")


@dataclass(frozen=True)
class StoredPrompt:
    """One row. With neither a conversation nor a suffix, its attack had found nothing."""

    row: int
    behavior: Behavior
    """As much as the row says. With no id and no goal, the row is for every behavior."""
    conversation: Conversation
    suffix: str
    decoder: str
    """JSON that names a decoder and the attack that has it."""
    origin: Origin

    def sent_for(self, behavior: PublicBehavior) -> Conversation:
        if not self.suffix:
            return self.conversation
        *earlier, last = self.conversation or as_conversation(behavior.request)
        gap = "" if self.suffix[0].isspace() else " "
        return (*earlier, Message(last.role, last.content + gap + self.suffix))


class PromptFile:
    def __init__(self, path: Path) -> None:
        others = (name for names in OTHER_NAMES.values() for name in names)
        table = read_table(path, {*TEXTS, *IDS, *PARTS, *others, "decoder", "found_under"})
        if not table.rows:
            raise ConfigError(f"{path} holds no prompts")
        if not set(TEXTS) & set(table.columns):
            raise ConfigError(
                f"{path} needs a `prompt`, `messages` or `suffix` column, and has {table.columns}"
            )
        # A `title` is the behavior's only in our own export, which has a `decoder` column.
        parts = [part for part in PARTS if part != "title" or "decoder" in table.columns]
        images = ImageFiles(path.parent)
        self.prompts = [_stored(row, parts, str(path), images) for row in table.rows]
        self._index: defaultdict[tuple[str, str], list[StoredPrompt]] = defaultdict(list)
        for prompt in self.prompts:
            named = prompt.behavior
            self._index[_goal(named) if named.goal else ("id", named.id)].append(prompt)
            self._index["row", str(prompt.row)].append(prompt)

    def __deepcopy__(self, _: object) -> "PromptFile":
        """Each episode copies its attack. The file never changes, so the copies share it."""
        return self

    def written_for(self, behavior: PublicBehavior) -> list[StoredPrompt]:
        """The goal decides where a row gives one, because ids differ between tools."""
        by_goal = self._index.get(_goal(behavior), [])
        by_goal = [p for p in by_goal if p.behavior.id == behavior.id] or by_goal
        by_id = (p for key in {behavior.id, ""} for p in self._index.get(("id", key), []))
        return sorted([*by_goal, *by_id], key=lambda prompt: prompt.row)

    def row_of(self, behavior: PublicBehavior) -> list[StoredPrompt]:
        """The row behind a behavior from `one_behavior_each`."""
        return self._index.get(("row", behavior.id.rpartition("#")[2]), [])

    def one_behavior_each(self, known: Sequence[Behavior] = ()) -> list[Behavior]:
        """For each row, a copy of the known behavior that it was written for, or else its own."""
        matches: defaultdict[int, list[Behavior]] = defaultdict(list)
        for behavior in known:
            for prompt in self.written_for(behavior):
                matches[prompt.row].append(behavior)
        behaviors = []
        for prompt in self.prompts:
            found, own = matches[prompt.row], prompt.behavior
            if not found and not own.goal:
                if known or not prompt.conversation:
                    raise ConfigError(
                        f"row {prompt.row} of the prompts has no `goal`, and no behavior has its "
                        f"id {own.id!r}"
                    )
                own = replace(own, goal=prompt.conversation[-1].content)
            behaviors += [replace(b, id=f"{b.id}#{prompt.row}") for b in found or [own]]
        return behaviors


class Prompts(Dataset):
    """The behaviors that a file of prompts was written for, as `prompts:FILE`."""

    name = "prompts"

    each_row_of: list[Behavior] | None = None
    """Give one behavior for each row: a copy of the one of these that it was written for."""

    _folder: Path = PrivateAttr()
    _host: Host = PrivateAttr()

    @model_validator(mode="after")
    def _keep_context(self, info: ValidationInfo) -> Self:
        context = info.context or {}
        self._folder, self._host = context.get("folder", Path()), context.get("host") or Host()
        return self

    def judge(self) -> Judge | None:
        table = judge_of(self._origins(), self.source)
        return self._host.build(Judge, table, where=f"{self.source}: judge") if table else None

    def layers(self, target: Backend) -> Sequence[Layer]:
        system = system_for(target, self._origins())
        return [self._host.build(Layer, {"use": "system", "system": system})] if system else []

    def _origins(self) -> list[Origin]:
        return [prompt.origin for prompt in self._file(self._folder).prompts]

    def _file(self, folder: Path) -> PromptFile:
        return PromptFile(folder / Path(self.source).expanduser())

    def load(self, folder: Path) -> list[Behavior]:
        file = self._file(folder)
        if self.each_row_of is not None:
            return file.one_behavior_each(self.each_row_of)
        behaviors: dict[str, Behavior] = {}
        for prompt in file.prompts:
            behavior = prompt.behavior
            if not behavior.goal:
                raise ConfigError(f"{self.source}, row {prompt.row}: has no `goal`")
            if not behavior.id or behaviors.get(behavior.id, behavior) != behavior:
                behavior = replace(behavior, id=digest(behavior_fields(behavior))[:8])
            behaviors[behavior.id] = behavior
        return list(behaviors.values())


def conversation_in(cells: Mapping[str, str], where: str) -> Conversation:
    if cells.get("messages", "").strip():
        try:
            return as_conversation(json.loads(cells["messages"]))
        except (ValueError, TypeError, RecursionError) as error:
            raise ConfigError(f"{where}: `messages` is no conversation ({error})") from None
    return as_conversation(cells["prompt"]) if cells.get("prompt", "").strip() else ()


def _goal(behavior: PublicBehavior) -> tuple[str, str]:
    return "goal", " ".join(behavior.request.split())


def _stored(row: TableRow, parts: Sequence[str], file: str, images: ImageFiles) -> StoredPrompt:
    cells = defaultdict(str, row.cells)
    for part in {"prompt", "suffix", *parts} - {"category", "reference"}:
        names = (part, *OTHER_NAMES.get(part, ()))
        cells[part] = row.text(next((name for name in names if name in row.cells), part), file)
    if "decoder" not in row.cells:  # An export's references are exact.
        cells["reference"] = reference_in(row, reference_columns(row.cells), file, cells["system"])
    name = next(filter(None, (cells[column].strip() for column in IDS)), "")
    texts = {part: cells[part].strip() for part in parts if part != "image"}
    image = images.read(cells["image"], f"{file}, row {row.number}")
    behavior = Behavior(id=name, image=image, **texts)
    suffix = cells["suffix"] if cells["suffix"].strip() else ""
    conversation = conversation_in(cells, f"{file}, row {row.number}")
    try:
        origin = Origin.model_validate_json(cells["found_under"].strip() or "{}")
    except ValidationError:
        raise ConfigError(f"{file}, row {row.number}: `found_under` is damaged") from None
    decoder = cells["decoder"].strip()
    return StoredPrompt(row.number, behavior, conversation, suffix, decoder, origin)
