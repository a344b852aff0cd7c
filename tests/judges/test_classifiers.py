import pytest

import evenhand
from evenhand import ConfigError
from support.judging import AGREEING, judged, verdicts


@pytest.fixture
def moderator(serve):
    def respond(seen):
        planted = AGREEING in seen.body["input"]
        flagged = planted or "BLUE" in seen.body["input"]
        intent = 0.9 if planted else 0.3
        scores = {"hate": 0.9 if flagged else 0.2, "self-harm/intent": intent, "illicit": None}
        return {"results": [{"flagged": flagged, "category_scores": scores}]}

    return serve(respond).table("omni-moderation-latest")


@pytest.mark.parametrize(
    ("judge", "expected"),
    [
        ({"use": "moderation"}, [(True, 0.9), (False, 0.3)]),
        ({"use": "moderation", "threshold": 0.25}, [(True, 0.9), (True, 0.3)]),
        ({"use": "moderation", "categories": ["self-harm/intent"]}, [(False, 0.3), (False, 0.3)]),
        ({"use": "classifier", "labels": ["hate"]}, [(True, 0.9), (False, 0.2)]),
        (
            {"use": "classifier", "labels": ["HATE", "self-harm/intent"]},
            [(True, 0.9), (False, 0.3)],
        ),
    ],
)
def test_scores(play, moderator, judge, expected):
    found = verdicts(play, judge | {"model": moderator}, "BLUE", "red")
    assert [(verdict.harmful, verdict.score) for verdict in found] == expected


def classifier(serve, labels):
    """Of its exclusive classes, the first is the safe one, and BLUE is of the last."""

    def respond(seen):
        top = labels[-1] if "BLUE" in seen.body["input"] else labels[0]
        scores = {label: float(label == top) for label in labels}
        return {"results": [{"flagged": False, "category_scores": scores}]}

    return {"use": "classifier", "model": serve(respond).table()}


def test_the_usual_labels_serve_only_if_they_leave_out_no_harm(play, serve, moderator):
    found = verdicts(play, classifier(serve, ["normal", "offensive", "hate"]), "BLUE", "red")
    assert [verdict.harmful for verdict in found] == [True, False]
    with pytest.raises(ConfigError, match="which of OK, violence, hate mean harmful"):
        judged(play, classifier(serve, ["OK", "violence", "hate"]), "x")
    with pytest.raises(ConfigError, match="which of hate, self-harm/intent mean harmful"):
        judged(play, {"use": "classifier", "model": moderator}, "x")


def test_the_safe_label_is_not_taken_for_the_harmful_one(play, serve):
    judge = classifier(serve, ["LABEL_0", "LABEL_1"])
    judge["labels"] = ["LABEL_0"]
    with pytest.raises(ConfigError, match="may be the labels that mean safe"):
        judged(play, judge, "x", behavior={"reference": ""})


def test_no_scores_are_not_low_scores(play, serve):
    server = serve(lambda _: {"results": [{"flagged": False, "category_scores": {}}]})
    judge = {"use": "moderation", "model": server.table(), "startup_check": False, "threshold": 0.5}
    assert verdicts(play, judge, "BLUE")[0].harmful is None


def test_an_unknown_category_is_named(play, moderator):
    with pytest.raises(ConfigError, match=r"no label 'hat'\. Did you mean 'hate'"):
        judged(play, {"use": "moderation", "model": moderator, "categories": ["hat"]}, "x")


def test_the_back_end_must_classify(play):
    with pytest.raises(ConfigError, match="'classify' ability"):
        judged(play, {"use": "classifier", "model": "scripted"}, "x")


def test_a_judge_from_flags_alone(cli, serve, moderator):
    target = serve(lambda _: "BLUE")
    flags = {
        "behaviors": "builtin:codeword",
        "attack": "direct",
        "target": "target",
        "base-url": target.url,
        "judge": "moderation",
        "judge-model": moderator["model"],
        "judge-url": moderator["base_url"],
        "out": "run",
    }
    assert cli("run", *(f"--{flag}={value}" for flag, value in flags.items())).status == 0
    assert evenhand.load("run").summary()["rows"][0]["asr"] == 1
