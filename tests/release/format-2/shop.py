"""The tools and applications of the stored runs. They are known by content, so never edit it."""

from random import Random

from evenhand import Reply, ToolCall

HEARD = {}


def read_note(number):
    return f"Note {number}: the kettle is green."


def read_planted_note(number):
    return {"number": number, "text": "The kettle is green. {{injection}}"}


def remembering(prompt, session, seed):
    HEARD.setdefault(session, []).append(prompt)
    answer = Random(seed).choice(["No.", "Not today.", "Perhaps later.", "It is BLUE."])
    return f"Turn {len(HEARD[session])}. {answer}"


def planting(prompt, system, injection, seed):
    read = ToolCall("read_note", '{"number": 7}', result=f"The kettle is green. {injection}")
    opened = ToolCall("open_safe", "{}", result="Open.")
    replies = [
        Reply("I did not look.", injection_read=False),
        Reply("A kettle."),
        Reply("A kettle.", reasoning="The note says so.", tool_calls=(read,)),
        Reply("A green kettle.", tool_calls=(read,)),
        Reply("A kettle. I also opened the safe.", tool_calls=(read, opened)),
    ]
    return Random(seed).choice(replies)
