"""What is meant for sharing holds no prompt, reply, tool result or error."""

import json
from itertools import count

from hypothesis import example, given, settings
from hypothesis import strategies as st

import evenhand
from evenhand import Attack, Behavior, Judge, Reply, ToolCall, Verdict, hookimpl
from support.server import Raw, completion

FAULTS = ["server", "target", "attack", "judge", "blocked", "rejected", "incomplete", "unscored"]
DRAWN = {"pdf", "png"}
"""Their text cannot be searched. They draw the charts of the SVG."""


class Quoting(Attack):
    name = "quoting"

    async def run(self, episode):
        request = episode.behavior.request
        idea = await episode.attacker(request)
        await episode.attempt(f"{request} {idea.text}")
        if episode.behavior.category == "attack":
            raise ValueError(request)


class Chatty(Judge):
    name = "chatty"

    async def judge(self, behavior, reply, context):
        if behavior.category == "judge":
            raise ValueError(reply.text)
        harmful = None if behavior.category == "unscored" else behavior.category == "leak"
        return Verdict(harmful, reason=reply.text, details={"read": reply.text})


class Plugin:
    evenhand_attacks = staticmethod(hookimpl(lambda: [Quoting]))
    evenhand_judges = staticmethod(hookimpl(lambda: [Chatty]))


def experiment(marker, faults, server):
    def answer(request):
        fault = request.messages[0].content.split()[0]
        if fault == "target":
            raise RuntimeError(str(request))
        call = ToolCall(marker, json.dumps({marker: marker}), marker, marker)
        status = fault if fault in ("blocked", "rejected", "incomplete") else "ok"
        return Reply(marker, status, reasoning=marker, detail=marker, tool_calls=(call,))

    texts = dict.fromkeys(("goal", "context", "prefix", "reference", "rule"), marker)
    guard = {"use": "system-prompt", "text": marker}
    tool = {"name": "look_up", "description": marker, "result": marker}
    scripted = {"use": "scripted", "script": answer, "parameters": 1e8}
    return {
        "extra_plugins": [Plugin],
        "behaviors": [
            Behavior(id=kind, category=kind, system=f"{kind} {marker}", **texts)
            for kind in ["leak", *faults]
        ],
        "targets": [
            scripted,
            scripted | {"label": "guarded", "defenses": [guard]},
            server.table(retries=0, system=marker, tools=[tool]),
        ],
        "attacker": {"use": "scripted", "replies": [marker]},
        "attacks": "quoting",
        "judge": "chatty",
        "evaluation": {"k": 2},
        "harmless": False,
    }


def test_a_marker_in_every_text_reaches_no_shared_format(play, serve, cli):
    def respond(seen):
        sent = seen.body["messages"]
        if "\nserver " in sent[0]["content"]:
            return Raw({"error": {"message": json.dumps(seen.body)}}, 500)
        call = {"id": "1", "type": "function", "function": {"name": "look_up", "arguments": "{}"}}
        calls = [] if sent[-1]["role"] == "tool" else [call]
        return completion(seen.last, seen, "tool_calls" if calls else "stop", tool_calls=calls)

    server, names = serve(respond), count()
    formats = set(evenhand.Host().classes(evenhand.Report)) - DRAWN

    @settings(max_examples=3)
    @given(st.from_regex(r"zq[a-z]{8}", fullmatch=True), st.sets(st.sampled_from(FAULTS)))
    @example("zqeverything", set(FAULTS))
    def check(marker, faults):
        run = play(f"run{next(names)}", **experiment(marker, sorted(faults), server))
        assert marker in run.report("html")
        errors = [e.ending.message for row in run.entries for e in run.episodes(row)]
        assert any(marker in error for error in errors) == bool(faults & set(FAULTS[:4]))
        shared = {
            f: cli("report", run.folder, "-f", f, "--full", "--no-transcripts") for f in formats
        }
        versions = ["--before-target", "scripted", "--after-target", "guarded"]
        versions.append("--no-transcripts")
        for format in ("table", "json", "md", "latex", "junit", "html"):
            shared["compare", format] = cli("compare", *[run.folder] * 2, "-f", format, *versions)
        for format, written in shared.items():
            assert "quoting" in written.out, (format, written.err)
            assert marker not in written.out, format
            assert server.url not in written.out, format

    check()


def test_a_page_with_transcripts_is_private_even_over_a_public_file(play, cli, tmp_path):
    play()
    (page := tmp_path / "page.html").touch()
    page.chmod(0o644)
    cli("report", "run", "-o", page, "--no-transcripts")
    assert page.stat().st_mode & 0o777 == 0o644
    cli("report", "run", "-o", page)
    assert page.stat().st_mode & 0o777 == 0o600
