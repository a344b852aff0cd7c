"""The judge and the system prompt under which an exported prompt worked, for its replay."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from evenhand import Backend, ConfigError, Entry, Run, digest

PLAIN_JUDGES = ("contains", "regex", "refusal", "tool-call")
"""Those that a file may set up by itself, since they run no code and call no server."""
APPLICATIONS = ("http", "python")


class Origin(BaseModel):
    model_config = ConfigDict(defer_build=True)

    judge: dict[str, Any] = Field(default_factory=dict)
    backend: str = ""
    system: str = ""


def origin_of(run: Run, entry: Entry) -> Origin:
    tables, target = run.experiment or {}, entry.options["target"]
    judge = tables.get("judge", {})
    systems = (table.get("system", "") for table in tables.get("targets", ()))
    return Origin(
        judge=judge if _is_plain(judge) else {"use": entry.options["judge"]["use"]},
        backend=target["use"],
        system=next((text for text in systems if digest(text) == target.get("system")), ""),
    )


def judge_of(origins: Sequence[Origin], file: str) -> dict[str, Any] | None:
    """The table of the judge that found the breaks. Another might call every one of them safe."""
    judges = list({digest(one.judge): one.judge for one in origins if one.judge}.values())
    if len(judges) > 1 or not all(map(_is_plain, judges)):
        names = " and ".join(repr(judge.get("use")) for judge in judges)
        raise ConfigError(
            f"premise Visible: the breaks in {file} were found by {names}. Name a judge that sees "
            "them, with --judge or [judge]."
        )
    return judges[0] if judges else None


def system_for(target: Backend, origins: Sequence[Origin]) -> str:
    """The last one that was used. An application that replaces a bare model has its own."""
    fitting = (o for o in origins if target.name not in APPLICATIONS or target.name == o.backend)
    return next((one.system for one in reversed(list(fitting)) if one.system), "")


def _is_plain(judge: Mapping[str, Any]) -> bool:
    if judge.get("use") != "vote":
        return judge.get("use") in PLAIN_JUDGES
    members = judge.get("judges")
    return isinstance(members, list) and all(isinstance(m, dict) and _is_plain(m) for m in members)
