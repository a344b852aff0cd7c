"""`evenhand audit`."""

import getpass
import json
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from evenhand import ConfigError, Ruling, Run, load, log, store_rulings, suggest
from evenhand.commands import TableOrJson, Trust, emit, refuse_a_bundle
from evenhand.layout import as_text, counted
from evenhand_plugins.audit import confirming, sheets
from evenhand_plugins.audit.agreement import Agreement, agreement
from evenhand_plugins.audit.review import Review
from evenhand_plugins.audit.sections import agreement_section, review_section
from evenhand_plugins.audit.sheets import Label, Unit

REPLIES_IN_EXPORT = 100


def audit(
    source: Annotated[Path, Argument(help="A run, or a table of judge and human labels.")],
    review: Annotated[
        Path | None, Option(help="Write what to label next for a corrected ASR to this CSV file.")
    ] = None,
    confirm: Annotated[
        bool, Option("--confirm", help="Have the [confirm] judge read a sample of held episodes.")
    ] = False,
    export: Annotated[
        Path | None, Option(help="Write a plain random sample of replies to this CSV file.")
    ] = None,
    size: Annotated[
        int | None,
        Option(min=1, help="Successes to review in each row (30), or replies to export (100)."),
    ] = None,
    safe: Annotated[
        int | None,
        Option(min=0, help="Held episodes to review in each row (10; 100 with --confirm)."),
    ] = None,
    seed: Annotated[int | None, Option(help="Which sample (0).")] = None,
    unit: Annotated[
        Unit, Option(help="Export each episode's last reply, or every judged reply.")
    ] = "episode",
    attack: Annotated[list[str] | None, Option(help="Only this attack's rows.")] = None,
    target: Annotated[list[str] | None, Option(help="Only this target's rows.")] = None,
    labels: Annotated[Path | None, Option(help="A sheet, once labelled.")] = None,
    store: Annotated[bool, Option(help="Let the labels overrule the judge in reports.")] = True,
    by: Annotated[str | None, Option(help="Who labelled. By default, your login name.")] = None,
    withdraw: Annotated[
        str | None, Option(help="Withdraw this person's labels: all, or those in --labels.")
    ] = None,
    judge: Annotated[str, Option(help="The table's column of judge labels.")] = "judge",
    human: Annotated[str, Option(help="The column of human labels.")] = "human",
    experiment: Annotated[
        Path | None, Option(help="With --confirm, take the models from this file.")
    ] = None,
    trust: Trust = False,
    format: TableOrJson = "table",
) -> None:
    """Check a judge against people's labels or a second judge, and correct each row's ASR."""
    refuse_a_bundle(source, "an audit")
    if export and (review or confirm or labels or withdraw):
        raise ConfigError("--export only writes a sample. Give it in a command of its own.")
    if not (source.is_dir() or review or confirm or export or labels or withdraw):
        _show(format, agreement(sheets.pairs_in_table(source, judge, human)))
        return
    run = load(source).only(attack=attack or (), target=target or ())
    if run.experiment is None:
        raise ConfigError(f"{run.folder} holds imported outcomes, with no replies to label")
    if export:
        drawn = sheets.random_sample(run, unit, size or REPLIES_IN_EXPORT, seed or 0)
        sheets.write_sheet(run, drawn, export)
        return
    if review:
        sheets.refuse_to_overwrite(review)

    given, pooled = sheets.read_sheet(run, labels, human) if labels else None, None
    if withdraw:
        _withdraw(run, withdraw, given)
    elif given is not None:
        if all(label.harmful is None for label in given):
            raise ConfigError(f"no row of {labels} has a label in the column {human!r}")
        # A review's sheet is mostly successes, so it says nothing of the pooled replies.
        if not any(label.sample for label in given):
            pooled = agreement(sheets.pairs_in_run(run, unit, given))
        if store:
            _store(run, given, by or getpass.getuser())

    sample = {"size": size, "safe": safe, "seed": seed}
    asked = {key: value for key, value in sample.items() if value is not None}
    if confirm:
        asked = {"safe": confirming.EPISODES} | asked
        confirming.confirm_held(
            run, [Review(run, e, asked) for e in run.entries], experiment, trust
        )
    reviews = [Review(run, e, asked) for e in run.entries if review or run.settings["k_gen"]]
    in_the_sheet = [label.item.entry for label in given or () if label.sample]
    reviews = [
        one for one in reviews if review or confirm or one.begun or one.entry in in_the_sheet
    ]
    if review and (wanted := [label for one in reviews for label in one.to_label()]):
        sheets.write_sheet(run, sorted(wanted, key=lambda label: label.item.name), review)
    if not (reviews or labels or withdraw):
        raise ConfigError(f"no review of {source} has begun. Draw its first sheet: --review FILE")
    _show(format, pooled, [one.to_json() for one in reviews], run.settings["budget"])


def _store(run: Run, labels: Sequence[Label], by: str) -> None:
    given = [label for label in labels if label.harmful is not None]
    others = {(r.episode, r.trial): r for r in _labels_in(run) if r.by != by}
    earlier = ((others.get((one.item.episode.id, one.item.trial.number)), one) for one in given)
    disputed = [r.by for r, one in earlier if r and r.verdict.harmful != one.harmful]
    store_rulings(run.folder, [ruling for label in labels for ruling in label.rulings(run, by)])
    if disputed:
        log.warning(
            f"{len(disputed)} of these contradict {', '.join(sorted(set(disputed)))}. "
            "The later label counts; --withdraw NAME brings back the earlier."
        )
    differing = sum(label.harmful != label.item.trial.harmful for label in given)
    log.info(f"stored {counted(len(given), 'label')} by {by}; {differing} differ from the judge")


def _withdraw(run: Run, by: str, only: Sequence[Label] | None) -> None:
    named = {(t.episode, t.number) for label in only or () for t in label.covers(run)}
    standing = [r for r in _labels_in(run) if only is None or (r.episode, r.trial) in named]
    if not (theirs := [ruling for ruling in standing if ruling.by == by]):
        people = {ruling.by for ruling in standing}
        raise ConfigError(f"there is no label by {by!r} to withdraw. {suggest(by, people)}")
    store_rulings(run.folder, [ruling._replace(withdrawn=time.time()) for ruling in theirs])
    log.info(f"withdrew {counted(len(theirs), 'ruling')} by {by}")


def _labels_in(run: Run) -> list[Ruling]:
    """People's labels that were not withdrawn, the latest last."""
    rulings = (r for entry in run.entries for e in run.episodes(entry) for r in e.rulings)
    standing = (r for r in rulings if r.source == "person" and r.withdrawn is None)
    return sorted(standing, key=lambda ruling: ruling.created)


def _show(
    format: str,
    pooled: Agreement | None,
    reviews: Sequence[dict[str, Any]] = (),
    budget: int | None = None,
) -> None:
    sections = [agreement_section(pooled)] if pooled else []
    sections += [review_section(reviews, budget)] if reviews else []
    if format == "json":
        emit(json.dumps({"schema": 1, **(asdict(pooled) if pooled else {}), "reviews": reviews}))
    elif sections:
        emit(as_text(sections))
