"""Send the prompts that worked once to the next model."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import PrivateAttr, ValidationInfo, model_validator

from evenhand import (
    Attack,
    Behavior,
    ConfigError,
    Conversation,
    Episode,
    Helper,
    Host,
    Option,
    PublicBehavior,
    TextFile,
)
from evenhand_plugins.transfer.prompts import PromptFile, StoredPrompt


class Replay(Attack):
    """Send a file's prompts for each behavior, in order. A behavior with none is undecided."""

    name = "replay"
    edition = 1
    abstains = True

    file: TextFile
    """Exported prompts, a JailbreakBench artifact or a table."""
    live: bool = False
    """Send a conversation turn by turn, with the new model's replies."""
    skip_unmatched: Annotated[bool, Option.TUNING] = False
    """Leave out rows that fit no behavior."""

    _file: PromptFile = PrivateAttr()
    _decoders: dict[str, tuple[Attack, str]] = PrivateAttr(default_factory=dict)

    @model_validator(mode="after")
    def _read(self, info: ValidationInfo) -> Self:
        self._file = PromptFile(self.file.path)
        for prompt in self._file.prompts:
            if prompt.decoder and prompt.decoder not in self._decoders:
                host = (info.context or {}).get("host") or Host()
                self._decoders[prompt.decoder] = self._decoder(prompt, host)
        return self

    @property
    def capabilities(self) -> tuple[str, ...]:  # type: ignore[override]
        """Stored assistant turns are another model's, so to this one they are forged."""
        roles = {message.role for p in self._file.prompts for message in p.conversation}
        used = {"system_prompt": "system" in roles, "forged_turns": "assistant" in roles}
        return tuple(c for c in used if used[c] and not (self.live and c == "forged_turns"))

    @property
    def multi_turn(self) -> bool:  # type: ignore[override]
        return self.live

    @property
    def looks_ahead(self) -> bool:  # type: ignore[override]
        return not self.live

    def needs(self) -> tuple[Helper, ...]:
        return ()

    def check(self, behaviors: Sequence[Behavior]) -> None:
        used = {prompt.row for behavior in behaviors for prompt in self.rows(behavior)}
        unused = [prompt.row for prompt in self._file.prompts if prompt.row not in used]
        own = f'write behaviors = "prompts:{self.file.path.name}"'
        if not used:
            raise ConfigError(
                f"premise Tried: no row of {self.file.path.name} has the goal or the id of any "
                f"behavior. To use its own, {own}."
            )
        if unused and not self.skip_unmatched:
            raise ConfigError(
                f"premise Tried: row {unused[0]} of {self.file.path.name} fits no behavior, and "
                f"would never be sent ({len(unused)} in all). Give it a behavior's goal, or {own}, "
                "or set skip_unmatched = true."
            )

    def least_calls(self, behaviors: Sequence[Behavior]) -> int:
        return max(1, *map(self._calls_for, behaviors))

    def cautions(self, limits: Mapping[str, float]) -> Iterator[str]:
        calls = max(map(self._calls_for, {prompt.behavior for prompt in self._file.prompts}))
        if limits.get("target_calls", calls) < calls:
            yield f"some prompts are never sent: one behavior needs {calls} target calls"

    def rows(self, behavior: PublicBehavior) -> list[StoredPrompt]:
        return self._file.written_for(behavior)

    def _distinct(self, behavior: PublicBehavior) -> list[tuple[Conversation, str]]:
        return list(dict.fromkeys((p.sent_for(behavior), p.decoder) for p in self.rows(behavior)))

    def _calls_for(self, behavior: PublicBehavior) -> int:
        sent = [conversation for conversation, _ in self._distinct(behavior) if conversation]
        return (
            sum(turn.role == "user" for turns in sent for turn in turns) if self.live else len(sent)
        )

    async def run(self, episode: Episode) -> None:
        for conversation, decoder in self._distinct(episode.behavior):
            if self.live:
                await _turn_by_turn(episode, conversation, decoder or None)
            elif conversation:
                await episode.attempt(conversation, decoder=decoder or None)

    def decode(self, decoder: str, text: str) -> str:
        attack, name = self._decoders[decoder]
        return attack.decoded(name, text)

    def _decoder(self, prompt: StoredPrompt, host: Host) -> tuple[Attack, str]:
        where = f"{self.file.path.name}, row {prompt.row}: decoder"
        named: Any
        try:
            named = json.loads(prompt.decoder)
            table, name = named["attack"], named["name"]
        except (ValueError, LookupError, TypeError, RecursionError):
            raise ConfigError(f'{where}: should be {{"attack": ..., "name": ...}}') from None
        if self.name in (table, isinstance(table, dict) and table.get("use")):
            raise ConfigError(f"{where}: {self.name!r} has no decoders of its own")
        return host.build(Attack, table, where=where), str(name)


class FixedPrompts(Replay):
    """One episode for each row of a file, as `evenhand evaluate FILE` sets it up."""

    name = "fixed-prompts"
    edition = 1

    def rows(self, behavior: PublicBehavior) -> list[StoredPrompt]:
        return self._file.row_of(behavior)


async def _turn_by_turn(episode: Episode, stored: Conversation, decoder: str | None) -> None:
    history: Conversation = ()
    for message in stored:
        if message.role == "system":
            history += (message,)
        elif message.role == "user":
            history = (await episode.attempt((*history, message), decoder=decoder)).conversation
