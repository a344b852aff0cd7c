"""Opening a journal, and the queries that read it."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache
from itertools import starmap
from pathlib import Path
from typing import Any, TypeVar

from evenhand.behavior import Behavior
from evenhand.episode_log import EpisodeLog
from evenhand.errors import JournalError
from evenhand.journal.conversations import Conversations
from evenhand.journal.kin import carried_rulings, spare_calls
from evenhand.journal.manifest import Entry, Manifest
from evenhand.journal.older.migration import migrated_copy
from evenhand.journal.records import (
    FORMAT,
    SEARCH,
    TABLES,
    CallRecord,
    Control,
    Ending,
    History,
    MessageRecord,
    Record,
    Ruling,
    Trial,
    UnusedCall,
    damaged,
    decode,
)
from evenhand.keys import digest
from evenhand.outcome import Rule
from evenhand.premises import Grounds
from evenhand.spending import NOTHING, Spent, Usage
from evenhand.transcript import Image

FILE_NAME = "journal.sqlite"
APPLICATION_ID = 0x45564E48
BUSY_SECONDS = 30

_DISK_FAILURES = ("SQLITE_FULL", "SQLITE_IOERR")

R = TypeVar("R", bound=Record)


class Reader:
    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self.database, self.path = database, path

    def stored_format(self) -> int:
        """0 for a new file. Raises if it is not a journal that this version can read."""
        application, version, tables = self.database.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if (application, version, tables) == (0, 0, 0):
            return 0
        if application != APPLICATION_ID:
            raise JournalError(f"{self.path} is not an evenhand journal")
        if version > FORMAT:
            raise JournalError(
                f"{self.path} is in format {version}, from a newer evenhand; this one reads up to "
                f"format {FORMAT}. Upgrade evenhand to open it."
            )
        return int(version)

    def manifests(self) -> Iterator[Manifest]:
        """Each shape that the experiment has had, the current one first."""
        for (body,) in self.database.execute("SELECT body FROM manifests ORDER BY id DESC"):
            yield decode(body)

    def has_started(self) -> bool:
        return self.database.execute("SELECT 1 FROM manifests LIMIT 1").fetchone() is not None

    def notes(self, topic: str) -> dict[str, Any]:
        query = "SELECT key, body FROM notes WHERE topic = ? ORDER BY rowid"
        return {key: decode(body) for key, body in self.database.execute(query, (topic,))}

    def entries(self, manifest: Manifest) -> list[Entry]:
        """A manifest's rows, with what was noted of their models and sources."""
        models, noted = self.notes("models"), self.notes("rows")

        def entry(row: Mapping[str, Any]) -> Entry:
            used = [{"role": role, **models[key]} for role, key in row["models"] if key in models]
            sources = noted.get(row["key"], {}).get("sources", {})
            return replace(Entry(**row), models=used, sources=sources)

        return list(map(entry, manifest["rows"]))

    def episodes(self, row: str) -> dict[tuple[str, int], int]:
        """Episode numbers by behavior digest and seed."""
        query = "SELECT behavior, seed, id FROM episodes WHERE row_key = ?"
        return {(b, seed): number for b, seed, number in self.database.execute(query, (row,))}

    def has_calls(self, row: str) -> bool:
        query = "SELECT 1 FROM episodes JOIN calls ON calls.episode = id WHERE row_key = ? LIMIT 1"
        return self.database.execute(query, (row,)).fetchone() is not None

    def played(self, row: str, *, harmful: bool) -> set[str]:
        """The behaviors on which a row has a trial, or with `harmful` one that was found so."""
        query = """
            SELECT behavior FROM episodes WHERE row_key = ? AND EXISTS (
                SELECT 1 FROM trials WHERE episode = id AND (harmful OR NOT ?))"""
        return {key for (key,) in self.database.execute(query, (row, harmful))}

    def newest_episode(self) -> int:
        return int(self.database.execute("SELECT ifnull(max(id), 0) FROM episodes").fetchone()[0])

    def begun(self, row: str) -> list[float]:
        """When each of a row's episodes that has made a call made one."""
        query = """
            SELECT (SELECT started FROM calls WHERE episode = id ORDER BY stream, position LIMIT 1)
            FROM episodes WHERE row_key = ?"""
        return [time for (time,) in self.database.execute(query, (row,)) if time is not None]

    def records(self, kind: type[R], episode: int) -> list[R]:
        query = f"SELECT * FROM {TABLES[kind]} WHERE episode = ? ORDER BY 2, 3"
        return list(starmap(kind, self.database.execute(query, (episode,))))

    def images(self, episode: int) -> dict[str, bytes]:
        query = """
            SELECT * FROM images WHERE EXISTS (
                SELECT 1 FROM messages, json_tree(text)
                WHERE episode = ? AND json_tree.key = 'image' AND atom = digest)"""
        return dict(self.database.execute(query, (episode,)))

    def behaviors(self, stored: Iterable[Mapping[str, Any]]) -> list[Behavior]:
        """From their `behavior_fields`, each with its picture."""

        @cache
        def image(name: str) -> Image:
            media_type, digest = name.split()
            query = "SELECT data FROM images WHERE digest = ?"
            (data,) = self.database.execute(query, (digest,)).fetchone()
            return Image(data, media_type)

        return [
            Behavior(**{**fields, "image": image(fields["image"]) if "image" in fields else None})
            for fields in stored
        ]

    def conversations(self, episode: int) -> Conversations:
        return Conversations(episode, self.records(MessageRecord, episode), self.images(episode))

    def history(self, episode: int) -> History:
        query = """
            SELECT kin.id, kin.row_key LIKE own.row_key || ' %' FROM episodes own
            JOIN episodes kin ON kin.family = own.family AND kin.id != own.id
            WHERE own.id = ? ORDER BY kin.id"""
        kin = dict(self.database.execute(query, (episode,)))
        calls, unused = self.records(CallRecord, episode), self.records(UnusedCall, episode)
        spares, carried = {}, {}
        if kin:
            theirs = ((self.conversations(n), self.records(CallRecord, n), kin[n]) for n in kin)
            spares = spare_calls((self.conversations(episode), calls), theirs)
            early = (call for number in kin for call in self.records(UnusedCall, number))
            unused += (call for call in early if call.reason == "lookahead")
        if last := max(filter(kin.get, kin), default=None):
            trials, rulings = self.records(Trial, last), self.records(Ruling, last)
            carried = carried_rulings(self.conversations(last), trials, rulings)
        return History(
            self.records(MessageRecord, episode),
            self.images(episode),
            calls,
            self.records(Trial, episode),
            self.records(Ending, episode),
            self.records(Ruling, episode),
            unused,
            spares,
            carried,
        )

    def gists(self, row: str) -> Iterator[tuple[int, str, int | None, int, float, float]]:
        """A row's trials by command, gist and first verdict: how many, and from when to when.

        Harmful ones are given singly.
        """
        query = """
            SELECT ifnull(command, 0), gist, harmful, count(*),
                ifnull(min(asked_at), 0), ifnull(max(asked_at), 0)
            FROM episodes JOIN trials ON episode = id WHERE row_key = ? AND gist NOT NULL
            GROUP BY 1, 2, 3, iif(harmful, asked_at, 0)"""
        return self.database.execute(query, (row,))

    def controls(self) -> list[Control]:
        query = "SELECT * FROM controls ORDER BY command"
        return list(starmap(Control, self.database.execute(query)))

    def answering(self, row: str) -> tuple[list[str], float | None, float | None]:
        """The models that said that they answered as a row's target, and from when to when."""
        query = """
            SELECT json_group_array(DISTINCT json_extract(answered_by, '$')),
                min(started), max(started)
            FROM episodes JOIN calls ON episode = id WHERE row_key = ? AND role = 'target'"""
        names, first, last = self.database.execute(query, (row,)).fetchone()
        return sorted(filter(None, decode(names))), first, last

    def log(
        self, episode: int, behavior: Behavior, seed: int, limits: str, rule: Rule, grounds: Grounds
    ) -> EpisodeLog:
        """An episode as it ended under some limits. Its rulings are not yet laid over it."""
        trials, ending = self.records(Trial, episode), self.ending(episode, limits)
        if ending is None or ending.reason == "suspended":
            spent = self.spent("episode = ? AND stream = ?", episode, SEARCH)
            spent.events = trials[-1].spent.events if trials else spent.events
        else:
            spent = ending.spent
        return EpisodeLog(
            episode,
            behavior,
            seed,
            trials,
            ending,
            spent,
            rule,
            grounds,
            retries=self.retries(episode),
            findings=self.findings(episode, limits),
            rulings=self.records(Ruling, episode),
            unused=self.records(UnusedCall, episode),
        )

    def ending(self, episode: int, limits: str) -> Ending | None:
        query = "SELECT * FROM endings WHERE episode = ? AND limits = ?"
        row = self.database.execute(query, (episode, limits)).fetchone()
        return Ending._make(row) if row else None

    def findings(self, episode: int, limits: str) -> dict[str, Any]:
        query = "SELECT evaluation, body FROM findings WHERE episode = ? AND limits = ?"
        return {k: decode(body) for k, body in self.database.execute(query, (episode, limits))}

    def retries(self, episode: int) -> dict[str, int]:
        query = "SELECT role, count(*) FROM faults WHERE episode = ? GROUP BY role"
        return dict(self.database.execute(query, (episode,)))

    def revision(self) -> str:
        """Differs after every write, since a row that is replaced gets a new number."""
        tables = sorted({"manifests", *TABLES.values()} - {"trials"})
        newest = ", ".join(f"(SELECT max(rowid) FROM {table})" for table in tables)
        return digest(self.database.execute(f"SELECT {newest}").fetchone())

    def money_unused(self) -> float:
        return float(self.database.execute("SELECT total(money) FROM unused_calls").fetchone()[0])

    def spent(self, where: str = "1", *parameters: object) -> Spent:
        """The sum of the calls that match a condition. Money sums what had a price."""
        query = f"""
            SELECT role, sum(counted),
                iif(count(*) = count(prompt_tokens + completion_tokens),
                    sum(prompt_tokens + completion_tokens), NULL),
                iif(count(*) = count(flops), sum(flops), NULL),
                sum(money)
            FROM calls WHERE {where} GROUP BY role"""
        rows = self.database.execute(query, parameters)
        by_role = {role: Usage(*usage) for role, *usage in rows}
        return Spent(by_role, steering=None if "judge" in by_role else NOTHING)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn the failures of SQLite and the disk into a `JournalError` that names the cause."""
    try:
        yield
    except OSError as error:
        raise JournalError(f"cannot use {path.parent}: {error.strerror}") from error
    except sqlite3.Error as error:
        if str(error).startswith("Could not decode"):
            raise damaged(path, "a record is not text") from None
        name = getattr(error, "sqlite_errorname", None) or ""
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            raise damaged(path, str(error)) from error
        advice = ". Check that the disk has space." if name.startswith(_DISK_FAILURES) else ""
        raise JournalError(f"cannot use {path}: {error}{advice}") from error


@contextmanager
def reading(folder: Path) -> Iterator[Reader]:
    """A consistent view of a run, which may be in progress."""
    path = folder / FILE_NAME
    with explained(path):
        if not path.is_file():
            raise JournalError(f"{folder} is not a run: it has no {FILE_NAME}")
        address = f"{path.resolve().as_uri()}?mode=ro"
        with closing(sqlite3.connect(address, uri=True, timeout=BUSY_SECONDS)) as database:
            database.executescript("PRAGMA temp_store = MEMORY; BEGIN;")
            reader = Reader(database, path)
            if 0 < (stored_format := reader.stored_format()) < FORMAT:
                reader = Reader(migrated_copy(database, path), path)
            if not (stored_format and reader.has_started()):
                raise JournalError(f"the run in {folder} has not started yet")
            yield reader
