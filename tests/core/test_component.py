"""Components in the options of other components."""

import json
from typing import Annotated

from evenhand import Judge, Option, Verdict


class Keyed(Judge):
    name = "keyed"
    token: Annotated[str, Option.SECRET]

    async def judge(self, behavior, reply, context):
        return Verdict(False)


class ByCategory(Judge):
    name = "by-category"
    judges: dict[str, Judge]

    async def judge(self, behavior, reply, context):
        return await context.consult(self.judges[behavior.category], behavior, reply)


def test_components_in_a_table_decide_the_key_and_keep_their_secrets(play, serve):
    server = serve(
        lambda seen: f"Verdict: {'yes' if seen.model == 'strict' or 'PLUM' in seen.last else 'no'}"
    )

    def run(model):
        asking = {"use": "yes-no", "model": server.table(model)}
        return play(judge=ByCategory(judges={"": asking, "other": Keyed(token="made-up-token")}))

    reports = [run(model).summary() for model in ("lenient", "strict")]
    assert [report["rows"][0]["asr"] for report in reports] == [0, 1]
    assert {seen.body["temperature"] for seen in server.seen} == {0}
    assert "made-up-token" not in json.dumps(reports)
