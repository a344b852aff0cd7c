"""Finds what two runs have in common: rows, a budget and a threshold."""

from collections.abc import Sequence
from typing import Literal

from evenhand import ConfigError, Entry, Run, suggest


def common_limit(
    setting: Literal["budget", "k_gen"], asked: int | None, runs: Sequence[Run]
) -> int | None:
    """The budget or k_gen that was asked for, or else the largest that both runs reach."""
    own = [run.settings[setting] for run in runs]
    if setting == "k_gen" and None in own:
        return asked
    return asked or min(filter(None, own), default=None)


def paired_entries(
    before: Run, after: Run, before_target: str | None, after_target: str | None
) -> list[tuple[Entry, Entry]]:
    targets = _paired_targets(_targets(before, before_target), _targets(after, after_target))
    pairs = [
        (old, new)
        for new in after.entries
        for old in before.entries
        if (old.target, new.target) in targets
        and (old.attack, old.sweep) == (new.attack, new.sweep)
    ]
    if not pairs:
        raise ConfigError(
            f"{before.folder} and {after.folder} have no attack in common at one swept setting"
        )
    return pairs


def _targets(run: Run, chosen: str | None) -> list[str]:
    names = list(dict.fromkeys(entry.target for entry in run.entries))
    if chosen is not None and chosen not in names:
        raise ConfigError(f"{run.folder} has no target {chosen!r}. {suggest(chosen, names)}")
    return names if chosen is None else [chosen]


def _paired_targets(before: list[str], after: list[str]) -> set[tuple[str, str]]:
    """A lone baseline meets every target. Otherwise names match, and then the two left over."""
    if len(before) == 1:
        return {(before[0], name) for name in after}
    pairs = {(name, name) for name in before if name in after}
    gone = [name for name in before if name not in after]
    new = [name for name in after if name not in before]
    if len(gone) == len(new) == 1:
        return pairs | {(gone[0], new[0])}
    if gone and new:
        raise ConfigError(
            f"cannot tell which of {', '.join(gone)} to compare with which of {', '.join(new)}. "
            "Name them with --before-target and --after-target."
        )
    return pairs
