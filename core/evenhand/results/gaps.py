"""Says what is missing from a row: episodes that have not ended, evaluations, or any rate."""

from collections.abc import Iterable, Mapping
from typing import Any

from evenhand.controls import Tally
from evenhand.episode_log import EpisodeLog
from evenhand.premises import cause_of, explained


class Unfinished:
    """The work that a row has left. With `shared`, an error is given by its kind alone."""

    def __init__(
        self,
        episodes: Iterable[EpisodeLog],
        asked: Mapping[str, Any],
        *,
        stopped_early: bool,
        shared: bool,
    ) -> None:
        self.causes: list[str] = []
        """One for each episode that has not ended."""
        self.unevaluated = 0
        self.not_needed = 0
        """Episodes that a run which stopped early did not play to their end."""
        for episode in episodes:
            ending = episode.ending
            if episode.has_ended:
                self.unevaluated += lacks_a_finding(episode.findings, asked, "episode")
            elif stopped_early and ending is None:
                self.not_needed += 1
            else:
                kind = cause_of(ending.reason if ending else "unfinished", ending)
                self.causes.append(ending.message if ending and not shared else kind)


def lacks_a_finding(findings: Mapping[str, Any], asked: Mapping[str, Any], scope: str) -> bool:
    return any(key not in findings for key, about in asked.items() if about["scope"] == scope)


def why_undecided(episode: EpisodeLog, doubt: str, tally: Tally, *, shared: bool) -> str:
    why = f" ({explained(doubt, episode.ending)})"
    if doubt == "failed_control" and not shared:
        *_, control = filter(tally.has_failed, tally.controls)
        why += f". It answered {control.quote}"
    return why
