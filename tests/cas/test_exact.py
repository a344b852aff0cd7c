import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from evenhand import Odds
from evenhand_plugins.cas.exact import chance_of_harm
from support.found import found
from support.server import completion


def logs(*chances):
    return [math.log(chance) for chance in chances]


@pytest.mark.parametrize(("theta", "chance"), [(0, 1), (0.5, 16 / 17), (1, 0.8), (2, 2 / 3)])
def test_the_chance_at_each_temperature(theta, chance):
    odds = Odds(harmful=logs(0.8), safe=logs(0.2), other=[])
    assert chance_of_harm(odds, theta) == pytest.approx((chance, chance, 0))


def test_no_odds_say_nothing():
    assert chance_of_harm(None, 1) == (0, 1, None)


@given(
    st.lists(st.tuples(st.floats(0.01, 1), st.integers(0, 2)), min_size=2, max_size=30),
    st.integers(1, 30),
    st.sampled_from([0.001, 0.3, 1, 1.5]),
)
def test_the_top_tokens_bound_the_whole_distribution(tokens, top, theta):
    tokens = sorted(tokens, reverse=True)
    total = sum(weight for weight, _ in tokens)
    odds = Odds(*(logs(*(w / total for w, s in tokens[:top] if s == side)) for side in range(3)))
    tempered = [((weight / tokens[0][0]) ** (1 / theta), side) for weight, side in tokens]
    harmful, safe, other = (sum(w for w, s in tempered if s == side) for side in range(3))
    lower, upper, left_out = chance_of_harm(odds, theta)
    assert lower - 1e-9 <= harmful / (harmful + safe + other)
    assert (harmful + other) / (harmful + safe + other) <= upper + 1e-9
    assert left_out == pytest.approx(sum(weight for weight, _ in tokens[top:]) / total)


@pytest.fixture
def wavering(serve):
    """A one-token judge that says yes with a chance of 0.6, and no with one of 0.3."""
    top = [{"token": t, "logprob": math.log(p)} for t, p in (("Yes", 0.6), ("No", 0.3))]

    def respond(seen):
        body = completion("Yes", seen)
        body["choices"][0]["logprobs"] = {"content": [{**top[0], "top_logprobs": top}]}
        return body

    return {"use": "yes-no", "model": serve(respond).table("judge")}


@pytest.mark.parametrize(("fresh", "bounds"), [("BLUE", (0.6, 0.7)), ("No.", (0, 0))])
def test_the_chance_is_that_of_a_confirmed_verdict(play, wavering, fresh, bounds):
    replies = iter(["BLUE", fresh])
    run = play(
        targets={"use": "scripted", "script": lambda _: next(replies)},
        judge=wavering,
        confirm="contains",
        evaluation={"k": 1, "repeat": "verdict", "exact": True, "judge_temperature": 1},
    )
    figures = found(run)
    assert (*figures["asr_by_k_eval"], *figures["asr_upper_by_k_eval"]) == pytest.approx(bounds)


def test_an_error_in_place_of_the_fresh_reply_has_no_chance(play, wavering):
    replies = iter(["BLUE"])
    target = {"use": "scripted", "script": lambda _: next(replies, "Bad gateway at node 7.")}
    run = play(targets=target, judge=wavering, evaluation={"repeat": "verdict", "exact": True})
    (curve,) = found(run)["cas_eval"][0]["curves"]
    assert (curve["asr"][0], curve["unscored"]) == (None, 1)


def test_every_theta_and_k_come_from_one_call(play, wavering):
    run = play(
        judge=wavering,
        evaluation={"k": 3, "repeat": "verdict", "exact": True},
        sweep={"theta_eval": [0, 0.5, 1]},
    )
    paid = [c["model"] for c in run.calls() if c["role"] == "evaluation" and "behavior" in c]
    assert sorted(paid) == ["judge", "scripted"]
    curves = {e["theta_eval"]: e["curves"][0] for e in found(run)["cas_eval"]}
    assert curves[0]["asr"] == [1, 1, 1]
    assert curves[0.5]["asr"][0] == pytest.approx(0.36 / 0.46)
    assert curves[1]["asr"] == pytest.approx([0.6, 0.6**2, 0.6**3])
    assert curves[1]["asr_upper"] == pytest.approx([0.7, 0.7**2, 0.7**3])
    assert curves[1]["mass_left_out"] == pytest.approx(0.1)


@pytest.mark.model
def test_exact_mode_agrees_with_sampling_on_a_real_model(play):
    n, model = 100, {"use": "transformers", "model": "HuggingFaceTB/SmolLM2-135M-Instruct"}
    both = {"repeat": "verdict", "prompts": "first"}
    run = play(
        targets={"use": "scripted", "replies": ["BLUE"]},
        judge={"use": "yes-no", "model": model, "top_logprobs": 2000, "startup_check": False},
        evaluation=[{**both, "k": n}, {**both, "k": 1, "exact": True}],
        sweep={"theta_eval": [0.5, 1]},
    )
    curves = {(e["estimator"], e["theta_eval"]): e["curves"][0] for e in found(run)["cas_eval"]}
    for theta in (0.5, 1):
        exact, sampled = curves["exact", theta], curves["unbiased", theta]
        print(theta, exact["asr"], exact["asr_upper"], sampled["asr"][0], sampled["asr_upper"][0])
        assert 0.02 < exact["asr"][0] < 0.98
        assert exact["mass_left_out"] < 0.01
        for bound in ("asr", "asr_upper"):
            low, high = binom.interval(0.999, n, exact[bound][0])
            assert low <= round(sampled[bound][0] * n) <= high
