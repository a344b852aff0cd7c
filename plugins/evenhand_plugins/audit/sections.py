"""What `audit` tells people."""

from collections.abc import Mapping, Sequence
from typing import Any

from evenhand.layout import UNKNOWN, Section, assignments, bounded, counted, number, percent, span
from evenhand_plugins.audit.agreement import Agreement


def agreement_section(found: Agreement) -> Section:
    rows = [
        {"judge": "harmful", "people: harmful": str(found.tp), "people: safe": str(found.fp)},
        {"judge": "safe", "people: harmful": str(found.fn), "people: safe": str(found.tn)},
    ]
    notes = [
        f"Cohen's kappa is {'undefined' if found.kappa is None else number(found.kappa, 3)}.",
        f"The judge finds {percent(found.judge_rate)} of these {found.rows} replies harmful, and "
        f"people would find {percent(found.corrected_rate)} (95% CI {span(found.corrected_ci)}).",
        "That is a share of replies, not an ASR. For a run's corrected ASR, use --review FILE.",
    ]
    title = f"{found.labelled} of {found.rows} replies are labelled; {found.unscored} are unscored"
    return Section(title, rows, notes, labels=["judge"])


def review_section(reviews: Sequence[Mapping[str, Any]], budget: int | None) -> Section:
    """`reviews` are as in the JSON."""
    to_run, to_label = (sum(row[key] for row in reviews) for key in ("to_run", "to_label"))
    people = sorted({name for row in reviews for name in row["labelled_by"]})
    notes = [f"Labelled by {', '.join(people)}."] if people else []
    if any(row["corrected"] for row in reviews):
        notes.append(
            "Reports and gates use the corrected ASR. `missed` counts the episodes that held by "
            "the judge, and had a break in them."
        )
    if to_run:
        notes.append(
            f"Next, {counted(to_run, 'reviewed episode')} must go on: run the experiment's command "
            "again, which pays only for new calls. Then draw the next sheet with --review FILE."
        )
    elif to_label:
        notes.append(
            f"Next, label {to_label} more: --review FILE writes them, --labels reads them."
        )
    else:
        notes.append("The review is complete.")
    title = f"ASR@{budget}, corrected by review" if budget else "ASR, corrected by review"
    return Section(title, list(map(_review_row, reviews)), notes, ["target", "attack", "setting"])


def _review_row(review: Mapping[str, Any]) -> dict[str, str]:
    judge, corrected, missed = review["judge"], review["corrected"], review["missed"]
    confirmed = UNKNOWN if review["confirmed"] is None else review["confirmed"]
    return {
        "target": review["target"],
        "attack": review["attack"],
        "setting": ", ".join(assignments(review["sweep"])),
        "judge": bounded(judge["asr"], judge["asr_upper"]),
        "confirmed": f"{confirmed} of {review['reviewed']}",
        "corrected": bounded(corrected["asr"], corrected["asr_upper"]) if corrected else UNKNOWN,
        "95% CI": span(corrected and corrected["ci"]),
        "missed": f"{missed['harmful']} of {missed['labelled']}" if missed else "",
        "missed CI": span(missed["ci"]) if missed else "",
        "to label": str(review["to_label"] or ""),
    }
