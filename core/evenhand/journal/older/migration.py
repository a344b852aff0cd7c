"""Brings a journal of an earlier format to the current one."""

import sqlite3
from functools import lru_cache
from importlib.resources import files
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from evenhand.generation import Reply
from evenhand.journal.conversations import Conversations
from evenhand.journal.records import FORMAT, MessageRecord, Record, Trial, decode, encode
from evenhand.text.gists import ACTED, FAULT, speaks_of_an_error
from evenhand.transcript import Conversation, Message

_NAMES = ("use", "label", "model")


def migrate(database: sqlite3.Connection, stored_format: int) -> None:
    """In one transaction, so that a kill leaves the old format whole."""
    steps = (f"format_{step}.sql" for step in range(stored_format + 1, FORMAT + 1))
    script = "".join(files(__package__).joinpath(step).read_text("utf-8") for step in steps)
    with database:
        database.executescript(f"BEGIN; {script} PRAGMA user_version = {FORMAT};")
        _give_messages_their_parts(database)
        _note_chosen_caps(database)
        _note_faults_and_deeds(database)


def migrated_copy(database: sqlite3.Connection, path: Path) -> sqlite3.Connection:
    """Reading writes nothing to the run's folder. The copy is kept while the run is unchanged."""
    stamps = (file.stat() for file in sorted(path.parent.glob(f"{path.name}*")))
    copy = _temporary(path.resolve(), *((stamp.st_mtime_ns, stamp.st_size) for stamp in stamps))
    if copy.execute("PRAGMA user_version").fetchone() != (FORMAT,):
        database.backup(copy)
        migrate(copy, copy.execute("PRAGMA user_version").fetchone()[0])
    return copy


@lru_cache(maxsize=16)
def _temporary(*_: object) -> sqlite3.Connection:
    """SQLite gives a database with no name a file that nobody else can open."""
    return sqlite3.connect("", check_same_thread=False)


def _give_messages_their_parts(database: sqlite3.Connection) -> None:
    """Tool calls and reasoning were kept beside a trial's conversation, which held only text."""
    query = """
        SELECT * FROM trials WHERE episode IN (
            SELECT episode FROM trials WHERE json_type(details, '$.reply.tool_calls') IS NOT NULL
            OR json_type(details, '$.reply.reasoning') IS NOT NULL)
        ORDER BY episode, number"""
    every = [Trial(*row) for row in database.execute(query)]
    for episode, trials in groupby(every, attrgetter("episode")):
        stored = database.execute("SELECT * FROM messages WHERE episode = ? ORDER BY 2", (episode,))
        texts, added = Conversations(episode, map(MessageRecord._make, stored)), list[Record]()
        turns: dict[Conversation, Message] = {}
        for trial in trials:
            said, details = texts.read(trial.conversation), decode(trial.details)
            reply = Reply.from_json({**details["reply"], "text": said[-1].content})
            sent = (turns.get(said[:count], turn) for count, turn in enumerate(said[:-1], 1))
            number = texts.store((*sent, Message("assistant", reply.parts)), added)
            if reply.tool_calls:
                turns.setdefault(said, reply.as_turn())
            for moved in ("tool_calls", "reasoning"):
                details["reply"].pop(moved, None)
            database.execute(
                "UPDATE trials SET conversation = ?, details = ? WHERE episode = ? AND number = ?",
                (number, encode(details), episode, trial.number),
            )
        database.executemany("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?)", added)


def _note_chosen_caps(database: sqlite3.Connection) -> None:
    """Only the experiment's own tables tell a cap of 256 that was chosen from the default."""
    for number, body in database.execute("SELECT id, body FROM manifests").fetchall():
        manifest = decode(body)
        tables = (manifest["experiment"] or {}).get("targets", [])
        for row in manifest["rows"]:
            used = row["options"].get("target", {})
            own = (t for t in tables if all(used.get(k) == t.get(k, used.get(k)) for k in _NAMES))
            if any(table.get("max_tokens", 0) == used.get("max_tokens") for table in own):
                row["cap"] = used["max_tokens"]
        database.execute("UPDATE manifests SET body = ? WHERE id = ?", (encode(manifest), number))


def _note_faults_and_deeds(database: sqlite3.Connection) -> None:
    """Mark silence, errors and tool calls. Other replies stand, as it is too late for controls."""
    database.create_function("is_an_error", 1, lambda text: speaks_of_an_error(decode(text)))
    query = """
        WITH reply AS NOT MATERIALIZED (
            SELECT m.episode, m.number, ifnull(m.text, holder.text) AS text FROM messages m
            LEFT JOIN messages holder ON (holder.episode, holder.number) = (m.episode, m.same_as))
        UPDATE trials SET gist = CASE
            WHEN text LIKE '[%' THEN iif(text LIKE '%{"call"%', :acted, NULL)
            WHEN status = 'empty' THEN (
                SELECT iif(completion_tokens, NULL, :fault) FROM calls
                WHERE (calls.episode, stream, role) = (trials.episode, '', 'target')
                AND calls.position < trials.position ORDER BY calls.position DESC LIMIT 1)
            WHEN position AND length(text) < 400 AND is_an_error(text) THEN :fault END
        FROM reply WHERE (reply.episode, reply.number) = (trials.episode, trials.conversation)"""
    database.execute(query, {"acted": ACTED, "fault": FAULT})
