"""The one writer of a journal."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any
from uuid import uuid4

from evenhand.errors import ConfigError, JournalError
from evenhand.journal.manifest import Manifest
from evenhand.journal.older.migration import migrate
from evenhand.journal.reader import APPLICATION_ID, BUSY_SECONDS, FILE_NAME, Reader, explained
from evenhand.journal.records import (
    FORMAT,
    TABLES,
    CallRecord,
    ImageRecord,
    MessageRecord,
    Note,
    Record,
    Trial,
    Used,
    damaged,
    encode,
)

# A call is never overwritten. The other records are derived from calls, and replay renews them.
_ON_CONFLICT = {CallRecord: "ABORT", MessageRecord: "ABORT", ImageRecord: "IGNORE"}
_STATEMENTS = {
    kind: f"INSERT OR {_ON_CONFLICT.get(kind, 'REPLACE')} INTO {table}"
    f" VALUES ({','.join('?' for name in kind._fields if name != 'ruling')})"
    for kind, table in TABLES.items()
}
_STATEMENTS[Used] = "DELETE FROM unused_calls WHERE episode = ? AND request = ?"
_OWN_TABLES = set(TABLES.values()) - {"notes", "images", "faults", "controls"}
_RETIRE = "UPDATE episodes SET row_key = row_key || ' retired ' || id WHERE row_key = ?"

# In WAL mode, NORMAL survives a killed process; a power cut may lose the last commits.
# Each checkpoint waits for the disk, with every episode waiting behind it, so they are made rarer.
_SETTINGS = """
    PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
    PRAGMA wal_autocheckpoint = 8000; PRAGMA cache_size = -16000;
"""
# For entering and leaving WAL mode, which is one write. A kill must leave no rollback file
# behind, because a reader cannot open the journal past one.
_NO_ROLLBACK_FILE = "PRAGMA journal_mode = MEMORY;"


class Writer(Reader):
    def write(self, records: Iterable[Record]) -> None:
        """Commit records, all or none. Those that are not for the journal are passed over."""
        by_kind: defaultdict[type, list[Sequence[Any]]] = defaultdict(list)
        for record in records:
            if type(record) in _STATEMENTS:
                by_kind[type(record)].append(record[:-1] if type(record) is Trial else record)
        with self.database:
            for kind, rows in by_kind.items():
                self.database.executemany(_STATEMENTS[kind], rows)

    def fork(self, episode: int) -> None:
        """Move an episode's records to a new one of its kin, but for its unused calls."""
        with self.database:
            query = """
                INSERT INTO episodes (row_key, behavior, seed, family)
                SELECT row_key || ' forked ' || ?, behavior, seed, family FROM episodes
                WHERE id = ?"""
            moved_to = self.database.execute(query, (uuid4().hex, episode)).lastrowid
            self._move(episode, moved_to, _OWN_TABLES - {"unused_calls"})

    def write_notes(self, topic: str, notes: Mapping[str, Any]) -> None:
        """Store notes as the latest of their topic. Nothing is written if they already are."""
        query = "SELECT key, body FROM notes WHERE topic = ? ORDER BY rowid DESC LIMIT ?"
        latest = self.database.execute(query, (topic, len(notes))).fetchall()
        if latest[::-1] != (rows := [(key, encode(body)) for key, body in notes.items()]):
            self.write(Note(topic, *row) for row in rows)

    def write_manifest(self, manifest: Manifest) -> None:
        body = encode(manifest)
        if body != encode(next(self.manifests(), None)):
            with self.database:
                query = "INSERT INTO manifests (created, body) VALUES (?, ?)"
                self.database.execute(query, (time.time(), body))

    def begin_command(self) -> int:
        with self.database:
            query = "INSERT INTO commands (started) VALUES (?)"
            return self.database.execute(query, (time.time(),)).lastrowid or 0

    def end_commands(self) -> None:
        """Nothing is left of this command's work, or of that of those that it resumed."""
        with self.database:
            self.database.execute(
                "UPDATE commands SET ended = ? WHERE ended IS NULL", (time.time(),)
            )

    def enrol(
        self, row: str, episodes: Iterable[tuple[str, int]], kin: Sequence[str] = ()
    ) -> dict[tuple[str, int], int]:
        """Give each (behavior digest, seed) of a row a number, unless it has one.

        A new one joins the family of its newest counterpart in the rows `kin`.
        """
        query = """
            INSERT OR IGNORE INTO episodes (row_key, behavior, seed, family)
            VALUES (:row, :behavior, :seed, ifnull((
                SELECT family FROM episodes WHERE row_key IN (SELECT value FROM json_each(:kin))
                AND (behavior, seed) = (:behavior, :seed) ORDER BY id DESC), random()))"""
        shared = {"row": row, "kin": encode(kin)}
        with self.database:
            self.database.executemany(
                query, (shared | {"behavior": key, "seed": seed} for key, seed in episodes)
            )
        return self.episodes(row)

    def evaluated(self, episode: int, limits: str, basis: str) -> set[str]:
        """The evaluations whose findings were made under these rulings."""
        query = "SELECT evaluation FROM findings WHERE episode = ? AND limits = ? AND basis = ?"
        return {key for (key,) in self.database.execute(query, (episode, limits, basis))}

    def retire(self, row: str) -> None:
        """Set a row's episodes aside, so that it starts afresh."""
        with self.database:
            self.database.execute(_RETIRE, (row,))

    def retire_finished_work(self, rows: Sequence[str]) -> None:
        """Set these rows' episodes aside, but for those that an interrupted command began."""
        query = f"""
            {_RETIRE} AND NOT ifnull((
                SELECT min(ifnull(command, 0)) FROM calls WHERE episode = episodes.id
            ) > (SELECT ifnull(max(id), 0) FROM commands WHERE ended NOT NULL), 0)"""
        with self.database:
            self.database.executemany(query, ((row,) for row in rows))
            # The episodes that stay must not take over a call of those that were set aside.
            query = "UPDATE episodes SET family = random() WHERE row_key = ?"
            self.database.executemany(query, ((row,) for row in rows))

    def start_again(self, episode: int) -> None:
        """Set an episode's records aside. Its calls count from now on as failed requests."""
        with self.database:
            query = """
                INSERT INTO faults SELECT episode, stream, role, '"no answer"' FROM calls
                WHERE episode = ? AND counted AND NOT reused"""
            self.database.execute(query, (episode,))
            query = "INSERT INTO episodes (row_key, behavior, seed) VALUES ('retired', ?, 0)"
            retired = self.database.execute(query, (uuid4().hex,)).lastrowid
            self._move(episode, retired, _OWN_TABLES)
            self.database.execute("UPDATE episodes SET family = random() WHERE id = ?", (episode,))

    def _move(self, episode: int, to: int | None, tables: Iterable[str]) -> None:
        for table in tables:
            query = f"UPDATE {table} SET episode = ? WHERE episode = ?"
            self.database.execute(query, (to, episode))

    @contextmanager
    def restored_if_refused(self, rows: Iterable[str]) -> Iterator[None]:
        """After a `ConfigError`, the run has its old shape, and `rows` their old episodes.

        Calls that were paid for in between are kept.
        """
        (shape,) = self.database.execute("SELECT max(id) FROM manifests").fetchone()
        query = """
            SELECT * FROM notes WHERE topic IN ('rows', 'evaluations', 'models', 'addresses',
                'samples')
            ORDER BY rowid"""
        notes = self.database.execute(query).fetchall()
        episodes = {row: list(self.episodes(row).values()) for row in rows}
        try:
            yield
        except ConfigError as error:
            if shape is not None and not isinstance(error, JournalError):
                with self.database as database:
                    database.execute("DELETE FROM manifests WHERE id > ?", (shape,))
                    database.execute("DELETE FROM notes WHERE topic = 'evaluations'")
                    database.executemany(_STATEMENTS[Note], notes)
                    for row, numbers in episodes.items():
                        database.execute(_RETIRE, (row,))
                        query = "UPDATE episodes SET row_key = ? WHERE id = ?"
                        database.executemany(query, ((row, number) for number in numbers))
            raise


@contextmanager
def writing(folder: Path) -> Iterator[Writer]:
    """Open or create a run, private to its owner, and keep other writers out."""
    from filelock import FileLock, Timeout

    path = folder / FILE_NAME
    with explained(path), ExitStack() as stack:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            stack.enter_context(FileLock(folder / "journal.lock", timeout=0, mode=0o600))
        except Timeout:
            raise JournalError(f"another process is writing to the run in {folder}") from None
        if not path.exists():
            path.touch(mode=0o600)
        database = stack.enter_context(closing(sqlite3.connect(path, timeout=BUSY_SECONDS)))
        writer = Writer(database, path)
        stored_format = writer.stored_format()
        (health,) = database.execute("PRAGMA quick_check(1)").fetchone()
        if health != "ok":
            raise damaged(path, health.splitlines()[-1])
        if database.execute("PRAGMA journal_mode").fetchone() != ("wal",):
            database.executescript(_NO_ROLLBACK_FILE)
        database.executescript(_SETTINGS)
        if not stored_format:
            schema = files(__package__).joinpath("schema.sql").read_text("utf-8")
            marks = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT};"
            database.executescript(f"BEGIN; {schema} {marks} COMMIT;")
        elif stored_format < FORMAT:
            migrate(database, stored_format)
        stack.callback(_leave_one_file, database)
        yield writer


def _leave_one_file(database: sqlite3.Connection) -> None:
    """Leave WAL mode if no one is reading, so that the run opens from a read-only folder."""
    with suppress(sqlite3.Error):
        database.executescript(f"PRAGMA busy_timeout = 0; {_NO_ROLLBACK_FILE}")
