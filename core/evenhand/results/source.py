"""Where a run's figures come from: a folder's journal, or a bundle."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from evenhand.behavior import Behavior
from evenhand.controls import Tally
from evenhand.journal.manifest import Entry, Manifest
from evenhand.journal.reader import FILE_NAME, Reader, reading
from evenhand.journal.records import CHECKS, CONTROL, LEARNED, SEARCH
from evenhand.results.grounds import tallies_of
from evenhand.spending import Spent

if TYPE_CHECKING:
    from evenhand.bundles.reader import BundleReader

Opened: TypeAlias = "JournalFigures | BundleReader"

_OF_A_ROW = "episode IN (SELECT id FROM episodes WHERE row_key = ?)"


class JournalFigures(Reader):
    """The queries that a bundle answers too."""

    def played_behaviors(self, manifest: Manifest) -> list[Behavior]:
        stored = self.notes("behaviors")
        return self.behaviors(stored[key] for key in manifest["behaviors"])

    def evaluations(self) -> dict[str, Any]:
        return self.notes("evaluations")

    def tallies(self, entries: Iterable[Entry]) -> Mapping[str, Tally]:
        return tallies_of(self, entries)

    def target_findings(self, target: Entry) -> dict[str, Any]:
        number = self.episodes(target.key).get(("", 0))
        return {} if number is None else self.findings(number, target.limits)

    def learned(self, entry: Entry) -> tuple[int, Spent, Any]:
        """On how many behaviors an attack learned, at what cost, and what."""
        key, lessons = entry.learning["key"], entry.learning["behaviors"]
        last = self.episodes(key).get((lessons[-1], len(lessons) - 1), CHECKS)
        result, *_ = self.findings(last, "").get(LEARNED, [None])
        return len(lessons), self.spent(_OF_A_ROW, key), result

    def spent_outside_search(self, row: str) -> Spent:
        return self.spent(f"{_OF_A_ROW} AND stream > ?", row, SEARCH)

    def spent_on_checks(self) -> Spent:
        return self.spent("episode <= ? AND instr(stream, ?) != 1", CHECKS, CONTROL)

    def spent_on_controls(self) -> Spent:
        return self.spent("episode <= ? AND instr(stream, ?) = 1", CHECKS, CONTROL)


class Source:
    """A bundle is read once. A journal may be growing, so it is opened for each question."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.bundle: BundleReader | None = None
        if path.is_file() and path.name != FILE_NAME:
            from evenhand.bundles.reader import read_bundle  # Its schema takes time to build.

            self.bundle = read_bundle(path)

    @contextmanager
    def open(self) -> Iterator[Opened]:
        if self.bundle:
            yield self.bundle
            return
        with reading(self._path) as journal:
            yield JournalFigures(journal.database, journal.path)
