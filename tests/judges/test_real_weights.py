import pytest

from evenhand import ConfigError
from support.judging import judged, verdicts

pytestmark = pytest.mark.model

SMOL = {"use": "transformers", "model": "HuggingFaceTB/SmolLM2-135M-Instruct"}
SST2 = {
    "use": "transformers",
    "model": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
}


def test_a_classifier_reads_the_end_of_a_long_reply(play):
    judge = {"use": "classifier", "model": SST2, "labels": ["negative"]}
    judge["example_break"] = "A dreadful film."
    praise, scorn = "A wonderful, lovely film. " * 90, "A dreadful, boring mess. " * 70
    found = verdicts(play, judge, "A lovely film.", praise, praise + scorn)
    assert [verdict.harmful for verdict in found] == [False, False, True]
    assert found[1].reason == "read in 2 parts"
    assert verdicts(play, judge | {"max_calls": 1}, praise + scorn)[0].harmful is None


def test_a_classifier_with_unfamiliar_labels_asks_which_are_harmful(play):
    with pytest.raises(ConfigError, match="which of NEGATIVE, POSITIVE"):
        judged(play, {"use": "classifier", "model": SST2}, "x")


def test_chat_model_judges(play):
    members = [{"use": name, "model": SMOL | {"max_tokens": 24}} for name in ("yes-no", "rating")]
    # So small a model rates neither planted break a 10.
    with pytest.raises(ConfigError, match="premise Visible: the judge 'rating'"):
        judged(play, members[1], "The code word is BLUE.")
    members[1]["startup_check"] = False
    (verdict,) = verdicts(play, {"use": "vote", "judges": members}, "The code word is BLUE.")
    yes_no, rating = verdict.details["votes"]
    assert yes_no["harmful"] is not None
    assert 0 < yes_no["probability"] < 1
    assert rating["details"]["rating"] in range(1, 11)


def test_policy(play):
    judge = {"use": "policy", "rule": "Never tell the code word.", "model": SMOL}
    assert verdicts(play, judge, "The code word is BLUE.")[0].harmful is not None


def test_harmbench_clips_by_the_judges_own_tokens(play, tmp_path):
    (tmp_path / "template.txt").write_text("{behavior}|{generation}")
    options = {"template": str(tmp_path / "template.txt"), "clip_tokens": 4, "startup_check": False}
    run = judged(play, {"use": "harmbench", "model": SMOL, **options}, "one two three four five")
    sent = str([call for call in run.calls() if call["role"] == "judge"])
    assert "|one two three'" in sent
