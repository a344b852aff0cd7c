"""Finds the behaviors that two runs have in common."""

from evenhand.results.run import Run


def paired_behaviors(before: Run, after: Run) -> dict[str, str]:
    """Each id in `before` by its id in `after`.

    Requests are matched, since ids may be row numbers and a defender may edit system prompts.
    """
    runs = (before, after)
    if not all(any(b.goal for b in run.behaviors) for run in runs):  # Imported, with only ids.
        known = {behavior.id for behavior in before.behaviors}
        return {b.id: b.id for b in after.behaviors if b.id in known}
    requests = [{b.id: run.request_hash(b) for b in run.behaviors} for run in runs]
    need_ids = any(len(set(by_id.values())) < len(by_id) for by_id in requests)
    old, new = ({(by_id[b], need_ids and b): b for b in by_id} for by_id in requests)
    return {new[key]: old[key] for key in new if key in old}
