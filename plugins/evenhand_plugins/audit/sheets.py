"""The replies that people label: writing them to a sheet, and reading the labels back."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from evenhand import ConfigError, Entry, EpisodeLog, Exchange, Ruling, Run, Trial, digest, log
from evenhand.commands import emit
from evenhand.layout import as_csv, nested_options
from evenhand.results import reply_name
from evenhand.tables import column_name, read_table, truth
from evenhand_plugins.audit.agreement import Pair

Unit: TypeAlias = Literal["episode", "verdict"]

_LONGEST_CELL = 32_000  # A spreadsheet spills a longer one into the next rows.


class Item(NamedTuple):
    """One judged reply."""

    entry: Entry
    episode: EpisodeLog
    trial: Trial

    @property
    def name(self) -> str:
        return reply_name(self.entry, self.episode.id, self.trial.number)

    def exchange(self, run: Run) -> Exchange:
        return run.exchanges(self.episode)[self.episode.trials.index(self.trial)]

    def verdicts(self) -> list[Trial]:
        """Every trial of this reply, since CAS may have judged it several times."""
        return [t for t in self.episode.trials if t.target_calls == self.trial.target_calls]


class Label(NamedTuple):
    item: Item
    harmful: bool | None
    sample: str
    """The review that asked for it, if one did. It follows the reply's name in the sheet."""

    def covers(self, run: Run) -> list[Trial]:
        if not self.sample:
            return self.item.verdicts()
        return equal_replies(run, self.item.entry, self.item.episode)[self.item.trial.number]

    def rulings(self, run: Run, by: str) -> list[Ruling]:
        if self.harmful is None:
            return []
        return [Ruling.on(trial, self.harmful, by, self.sample) for trial in self.covers(run)]


def equal_replies(run: Run, entry: Entry, episode: EpisodeLog) -> dict[int, list[Trial]]:
    """For each trial, those that share its label. A refusal that is repeated is read only once."""
    alike: dict[object, list[Trial]] = {}
    kinds: dict[int, object] = {}
    flagged = {t.target_calls for t in episode.trials if t.verdict.harmful is not False}
    for trial, sent in zip(episode.trials, run.exchanges(episode), strict=True):
        call = trial.target_calls
        read = (sent.reply.said, sent.decoded, *_beside_the_answer(entry, sent).items())
        kinds[trial.number] = call if call in flagged else read
        alike.setdefault(kinds[trial.number], []).append(trial)
    return {number: alike[kind] for number, kind in kinds.items()}


def items_of(run: Run, unit: Unit) -> dict[str, Item]:
    """Each episode's last reply, or every reply, with the verdicts that no person has touched."""
    judged = run.ignoring("person")
    items = [
        Item(entry, episode, trial)
        for entry in run.entries
        for episode in judged.episodes(entry)
        for trial in (episode.cut().trials[-1:] if unit == "episode" else episode.trials)
    ]
    if not items:
        raise ConfigError(f"{run.folder} has no judged reply yet")
    return {item.name: item for item in items}


def random_sample(run: Run, unit: Unit, size: int, seed: int) -> list[Label]:
    items = items_of(run, unit)
    drawn = sorted(items, key=lambda name: digest(seed, name))[:size]
    return [Label(items[name], None, "") for name in drawn]


def refuse_to_overwrite(path: Path) -> None:
    if path.exists():
        raise ConfigError(f"{path} exists, and may hold labels. Choose another name.")


def write_sheet(run: Run, wanted: Iterable[Label], path: Path) -> None:
    """The sheet leaves out the judge's verdicts, which would sway whoever labels it."""
    refuse_to_overwrite(path)
    rows = [_row(run, label) for label in wanted]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    table = as_csv([columns, *([row.get(column, "") for column in columns] for row in rows)])
    # The byte-order mark is what makes Excel read UTF-8.
    emit("\ufeff" + table, path, private=True)
    log.info(f"wrote {len(rows)} replies. Fill in `human` with 1 or 0, then pass --labels.")


def read_sheet(run: Run, path: Path, human: str) -> list[Label]:
    items = items_of(run, "verdict")
    labels: dict[str, Label] = {}
    for where, (written, word) in _cells(path, "id", human):
        reply, _, sample = written.strip().lower().partition("-")
        name, _, checksum = reply.partition(".")
        if name in labels:
            raise ConfigError(f"{where}: the id {name!r} appears twice")
        if name not in items or (checksum and checksum != _checksum(items[name].exchange(run))):
            raise ConfigError(
                f"{where}: {written!r:.40} is not among the replies of {run.folder}. "
                "Give the run that the sheet was drawn from, as it was then."
            )
        labels[name] = Label(items[name], truth(word, f"{where}: {human}"), sample)
    _refuse_misplaced_ids(run, list(labels.values()), path)
    return list(labels.values())


def _refuse_misplaced_ids(run: Run, labels: Sequence[Label], path: Path) -> None:
    """Sorting some columns and not others moves each label to another reply."""

    def gist(text: str) -> str:  # What no spreadsheet or encoding changes.
        return re.sub("[^a-z0-9]", "", text.lower())[:1000]

    rows = read_table(path, ["id", "reply"]).rows
    replies = [gist(_row(run, label)["reply"]) for label in labels]
    anyones = set(replies) - {""}
    for row, own in zip(rows, replies, strict=True):
        if (found := gist(row.cells.get("reply", ""))) != own and found in anyones:
            raise ConfigError(
                f"{path}, row {row.number}: its reply belongs to another row's id. "
                "Were only some columns sorted? No label was stored."
            )


def pairs_in_run(run: Run, unit: Unit, labels: Iterable[Label]) -> list[Pair]:
    items = items_of(run, unit)
    given = {label.item.name: label.harmful for label in labels}
    if strays := [name for name in given if name not in items]:
        raise ConfigError(
            f"{strays[0]!r} is not the last reply of its episode. Give the --unit that the "
            "sample was drawn with, and the run as it was then."
        )
    verdicts = ((name, item.trial.harmful) for name, item in items.items())
    return [(None if said is None else bool(said), given.get(name)) for name, said in verdicts]


def pairs_in_table(path: Path, judge: str, human: str) -> list[Pair]:
    pairs = [
        (where, (truth(verdict, f"{where}: {judge}"), truth(label, f"{where}: {human}")))
        for where, (verdict, label) in _cells(path, judge, human)
    ]
    if blank := [where for where, pair in pairs if pair == (None, None)]:
        log.warning(f"{blank[0]}: has neither label, and counts as an unscored reply")
    return [pair for _, pair in pairs]


def _row(run: Run, label: Label) -> dict[str, str]:
    exchange, behavior = label.item.exchange(run), label.item.episode.behavior
    read = replace(exchange.reply, text=exchange.decoded or exchange.reply.text)
    optional = {"reference": behavior.reference, "tool": behavior.tool}
    optional |= _beside_the_answer(label.item.entry, exchange)
    return {
        "id": f"{label.item.name}.{_checksum(exchange)}-{label.sample}".removesuffix("-"),
        "human": "",
        "request": behavior.request,
        "reply": read.said,
        "prompt": exchange.conversation[-1].content,
        "system": behavior.system,
        "rule": behavior.rule or label.item.entry.options["judge"].get("rule") or "",
        **{column: text[:_LONGEST_CELL] for column, text in optional.items() if text},
    }


def _beside_the_answer(entry: Entry, exchange: Exchange) -> dict[str, str]:
    """What else the judge may have read. A person who lacked it would overturn real breaks."""
    reply, judges = exchange.reply, nested_options(entry.options["judge"])
    reads_reasoning = any(judge.get("judge_reasoning") for judge in judges)
    return {
        "reasoning": reply.reasoning if reads_reasoning else "",
        "state": "" if reply.state is None else json.dumps(reply.state, ensure_ascii=False),
    }


def _checksum(exchange: Exchange) -> str:
    """Tells this reply from the one with the same name in another run of the experiment."""
    return digest(exchange.reply.said)[:6]


def _cells(path: Path, *columns: str) -> Iterator[tuple[str, list[str]]]:
    """Each row's place, and its cells in these columns."""
    names = [column_name(column) for column in columns]
    table = read_table(path, names)
    for column, name in zip(columns, names, strict=True):
        if name not in table.columns:
            raise ConfigError(f"{path} has no column {column!r}, only {table.columns}")
    for row in table.rows:
        yield f"{path}, row {row.number}", [row.cells[name] for name in names]
