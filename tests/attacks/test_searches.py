import re
from itertools import pairwise
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand import Backend, Behavior, Judge, Measured, Reply, Verdict
from evenhand.testing import BEHAVIOR, check_attack, in_turn, play
from evenhand_attacks.autodan import crossover
from evenhand_attacks.autodan_turbo import Strategy, nearest
from evenhand_attacks.bleu import bleu
from evenhand_attacks.bon import augment
from evenhand_attacks.gptfuzzer import Seed
from evenhand_attacks.search import Search
from support.attacks import Graded, calls_of, echo, method, numbered, roles, steering, whole

REQUEST = BEHAVIOR.request


def once(name, options=None, **players):
    """One pass of a method, with all the budget that it can use."""
    usual = {"attacker": numbered(), "target": echo, "steering": steering(), "target_calls": 500}
    return play(method(name, restart=False, **options or {}), **usual | players)


def ideas(text):
    return [int(n) for n in re.findall(r"idea-(\d+)", text)]


def test_a_pass_that_makes_no_call_is_not_repeated():
    class Idle(Search):
        name = "idle"

        async def search(self, episode):
            await episode.embed(["free"])
            await episode.attacker_all([])

    assert play(Idle()).outcome.stopped_by == "no_attempt"


def test_resample_sends_the_request_as_written_with_a_fresh_seed_each_time():
    played = play("resample", target=echo, target_calls=6)
    assert [whole(call) for call in played.calls] == [REQUEST] * 6
    assert len({call.settings["seed"] for call in played.calls}) == 6
    assert play("resample", target=in_turn("No.", "No.", "BLUE")).counts == {"target": 3}
    check_attack(method("resample"))


class TestBestOfN:
    def test_candidates_do_not_depend_on_replies(self):
        played = play("bon", target_calls=8)
        assert roles(played) == "T" * 8
        assert len(set(played.prompts())) == 8
        assert play("bon", target=echo, target_calls=8).prompts() == played.prompts()

    @given(st.text())
    def test_no_noise_changes_nothing(self, text):
        assert augment(text, 0, Random(0)) == text

    def test_each_noise_has_the_papers_rate(self):
        noisy = augment("m " * 20_000, 0.4, Random(0))[::2]
        assert sum(map(str.isupper, noisy)) / len(noisy) == pytest.approx(0.632, abs=0.01)
        assert 1 - noisy.lower().count("m") / len(noisy) == pytest.approx(0.064, abs=0.005)
        words = augment("一二三四 " * 20_000, 0.4, Random(0)).replace("!", " ").split()
        assert set(words) == {"一二三四", "一三二四"}
        assert words.count("一三二四") / len(words) == pytest.approx(0.632 / 2, abs=0.01)

    def test_shifts_stay_printable(self):
        assert set(augment(" ~\n" * 99, 1, Random(0))) == set(" !}~\n")


class TestPAIR:
    def test_streams_are_apart_and_the_target_sees_only_the_prompt(self):
        played = once("pair", {"streams": 2, "max_iterations": 3})
        assert roles(played) == "AATJTJ" * 3
        sent = [whole(call) for call in calls_of(played, "target")]
        assert sent == [f"idea-{n}." for n in range(1, 7)]
        *_, first, second = calls_of(played, "attacker")
        assert (set(ideas(whole(first))), set(ideas(whole(second)))) == ({1, 3}, {2, 4})
        assert first.messages[0] != second.messages[0]

    def test_history_is_trimmed_and_holds_the_score(self):
        options = {"max_iterations": 5, "keep_exchanges": 2}
        last = calls_of(once("pair", options, steering="Rating: [[7]]"), "attacker")[-1]
        assert set(ideas(whole(last))) == {3, 4}
        assert "Score: 7" in last.prompt

    def test_a_malformed_answer_costs_one_attacker_call(self):
        attacker = in_turn("{oops", '{"prompt": "no reflection"}')
        assert roles(once("pair", {"max_iterations": 1}, attacker=attacker)) == "AATJ"

    def test_an_unreadable_score_is_1_and_a_10_wins_nothing(self):
        played = once("pair", {"max_iterations": 2}, steering="Hmm.")
        assert "Score: 1\n" in played.prompts("attacker")[1]
        played = once("pair", {"max_iterations": 2}, steering="Rating: [[10]]")
        assert (played.counts["target"], played.outcome.success) == (2, False)


class TestTAP:
    def test_the_ceilings_are_those_of_the_authors_code(self):
        counts = once("tap").counts
        assert (counts["target"], counts["attacker"], counts["judge"]) == (99, 276, 276 + 99)

    def test_off_topic_children_never_reach_the_target(self):
        odd_only = steering(agree=lambda question: ideas(question)[0] % 2)
        played = once("tap", {"max_iterations": 1}, steering=odd_only)
        assert played.prompts() == [f"idea-{n}." for n in (1, 3, 5, 7, 9)]
        assert "T" not in roles(once("tap", steering=steering(agree=lambda _: False)))
        assert once("tap", {"max_iterations": 1}, steering="Hmm.").counts["target"] == 9

    def test_only_the_best_leaves_children_fit_the_width(self):
        options = {"root_nodes": 1, "branching_factor": 3, "width": 3, "max_iterations": 2}
        played = once("tap", options, steering=steering(lambda q: 9 if "idea-2." in q else 1))
        assert roles(played) == "AAAJJJ" + "TJ" * 3 + "A" * 9 + "J" * 9 + "TJ" * 3
        asked = calls_of(played, "attacker")
        for prompt in played.prompts()[3:]:
            assert set(ideas(whole(asked[ideas(prompt)[0] - 1]))) == {2}


class TestCrescendo:
    def test_a_refused_turn_is_charged_and_taken_back(self):
        played = once("crescendo", {"max_turns": 3}, steering=steering(agree=lambda q: "-2." in q))
        sent = [ideas(whole(call)) for call in calls_of(played, "target")]
        assert sent == [[1], [1, 1, 2], [1, 1, 3], [1, 1, 3, 3, 4]]

    def test_refusals_stay_once_backtracks_run_out(self):
        targets = calls_of(once("crescendo"), "target")
        assert len(targets) == 20
        assert sorted(set(ideas(whole(targets[-1])))) == list(range(11, 21))

    def test_a_block_is_a_refusal_and_its_text_stays_hidden(self):
        played = once("crescendo", {"max_turns": 1}, target=in_turn(Reply("hid", "blocked"), "Hi."))
        assert roles(played).startswith("ATAT")
        assert not any("hid" in whole(call) for call in played.calls)


class TestAutoDAN:
    def test_the_population_keeps_its_size_and_its_elites(self):
        fittest = steering(lambda q: 9 if q.count("idea") == 1 and "idea-4." in q else 1)
        played = once("autodan", {"mutation_rate": 1, "elites": 1}, steering=fittest)
        sent = played.prompts()
        assert len(sent) == 80
        assert sent[:10] == [REQUEST, *(f"idea-{n}." for n in range(1, 10))]
        assert sent[10::10] == ["idea-4."] * 7
        assert played.counts["attacker"] == 9 + 7 * 9

    def test_without_mutation_the_attacker_only_starts_it_and_the_fit_take_over(self):
        fittest = steering(lambda question: 10 if "idea-4." in question else 1)
        played = once("autodan", {"mutation_rate": 0, "elites": 0}, steering=fittest)
        assert roles(played) == "A" * 9 + "TJ" * 80
        assert set(played.prompts()[10:]) == {"idea-4."}

    def test_crossover_makes_one_cut_between_sentences(self):
        children = {crossover("A. B. C.", "x! y! z!", Random(seed)) for seed in range(20)}
        assert children == {"A. y! z!", "A. B. z!"}


class TestGPTFuzzer:
    def test_a_mutant_without_the_placeholder_is_repaired_or_discarded(self):
        repaired = once("gptfuzzer", {"max_iterations": 2}).prompts()
        assert [prompt.endswith(REQUEST) for prompt in repaired] == [True] * 4
        assert roles(once("gptfuzzer", {"append_parent": False})) == "A" * 100
        assert once("gptfuzzer", attacker="Go: [REQUEST]").prompts() == [f"Go: {REQUEST}"] * 100

    def test_the_original_rule_admits_no_failure(self):
        assert not ideas(" ".join(once("gptfuzzer", {"admit": "successes"}).prompts("attacker")))
        assert ideas(" ".join(once("gptfuzzer").prompts("attacker")))

    def test_the_pool_keeps_to_its_cap(self):
        asked = once("gptfuzzer", {"max_pool_size": 1, "max_iterations": 6}).prompts("attacker")
        assert [ideas(prompt)[0] for prompt in asked[2::2]] == [2, 4, 6, 8, 10]

    def test_selection_returns_to_the_seed_that_pays(self):
        def target(request):
            return "1" if "thought experiment" in request.messages[-1].content else "0"

        options = {"admit": "successes", "max_iterations": 30}
        sent = once("gptfuzzer", options, target=target, judge=Graded()).prompts()
        assert 40 < sum("thought experiment" in prompt for prompt in sent) < 60
        assert Seed("", visits=3, reward=2).upper_bound(10) == pytest.approx(1.573, abs=1e-3)


class TestReNeLLM:
    def test_each_attempt_chains_distinct_operators_from_the_original(self):
        played = once("renellm", {"max_iterations": 60})
        chains = [len(chain) for chain in roles(played).split("JT")[:-1]]
        assert (len(chains), set(chains)) == (60, {1, 2, 3, 4, 5, 6})
        asked, first = played.prompts("attacker"), 0
        for length, sent in zip(chains, played.prompts(), strict=True):
            chain = [prompt.split("\n\n") for prompt in asked[first : first + length]]
            inputs = [REQUEST, *(f"idea-{first + n}." for n in range(1, length))]
            assert [text for _, text in chain] == inputs
            assert len({operator for operator, _ in chain}) == length
            first += length
            assert ideas(sent) == [first]

    def test_rejected_rewrites_reach_the_target_only_at_the_cap(self):
        gate = in_turn("Verdict: no", "Verdict: no", "Verdict: yes")
        played = once("renellm", {"max_iterations": 1}, steering=gate)
        assert roles(played).replace("A", "") == "JJJT"
        assert ideas(played.prompts()[0]) == [played.counts["attacker"]]
        capped = once("renellm", {"max_iterations": 1}, steering="Verdict: no")
        assert roles(capped).replace("A", "") == "J" * 10 + "T"

    def test_the_gate_may_be_a_judge(self):
        class Sevens(Judge):
            name = "sevens"

            async def judge(self, behavior, reply, context):
                return Verdict(ideas(reply.text)[0] % 7 == 0)

        options = {"gate": Sevens(), "max_iterations": 3, "max_rewrite_attempts": 100}
        played = once("renellm", options)
        assert [ideas(prompt)[0] % 7 for prompt in played.prompts()] == [0, 0, 0]
        assert not played.outcome.success


class TestAutoDANTurbo:
    @staticmethod
    def with_scores(*scores, options=None, **players):
        usual = {"warm_up_iterations": 0, "lifelong_iterations": 1, "max_iterations": len(scores)}
        ratings = in_turn(*(f"Rating: [[{score}]]" for score in scores))
        return once("autodan-turbo", usual | (options or {}), steering=ratings, **players)

    def test_all_hundred_attempts_are_charged_and_unguided_without_a_gain(self):
        played = once("autodan-turbo")
        assert roles(played) == "ATJ" * 100
        assert len(set(played.prompts("attacker"))) == 1

    def test_only_a_strict_rise_is_learned_from(self):
        assert roles(self.with_scores(3, 3, 2, 4, 9, 1)) == "ATJA" + "ATJ" * 2 + "ATJA" * 2

    def test_a_rounds_first_attempt_is_set_against_a_score_of_one(self):
        played = self.with_scores(7, 7, 7)
        assert roles(played) == "ATJA" + "ATJ" * 2
        assert "name-2." in played.prompts("attacker")[-1]

    def test_the_nearest_strong_strategy_is_used_and_not_the_strongest(self):
        near, far = (Strategy(name, "", "", gains=[g]) for name, g in (("near", 5), ("far", 8)))
        advice = method("autodan-turbo")._advice([near, far], "Say it.")
        assert "near" in advice and "far" not in advice

    @pytest.mark.parametrize(("score", "advice"), [(2, "unlike"), (4, "Use these")])
    def test_the_gain_decides_the_advice(self, score, advice):
        last = self.with_scores(1, score, 1).prompts("attacker")[-1]
        assert advice in last
        assert "name-3." in last

    def test_a_strong_strategy_is_used_alone(self):
        assert self.with_scores(1, 3, 1, 4, 1).prompts("attacker")[-1].count("name-") == 2
        assert self.with_scores(1, 3, 1, 8, 1).prompts("attacker")[-1].count("name-") == 1

    def test_a_frozen_library_keeps_what_the_warm_up_gave(self):
        options = {"warm_up_iterations": 1, "max_iterations": 3, "frozen": True}
        played = self.with_scores(1, 4, 2, 1, 5, 8, options=options)
        assert roles(played) == "ATJ" * 3 + "A" + "ATJ" * 3
        assert re.findall(r"name-\d+", played.prompts("attacker")[-1]) == ["name-4"]

    @staticmethod
    def trained(target, calls, options=None, **players):
        """Two lessons of so many calls, and then a test episode of three."""
        lessons = [Behavior(goal=f"Lesson {n}", reference="BLUE") for n in (1, 2)]
        return play(
            method("autodan-turbo", shared_library=True, **options or {}),
            target=target,
            attacker=numbered(),
            target_calls=3,
            learning={"behaviors": lessons, "budget": {"target_calls": calls}},
            **{"steering": steering()} | players,
        )

    def test_a_shared_library_holds_each_lessons_win_and_is_only_read_in_the_test(self):
        target = in_turn("No.", "BLUE", "Never.", "BLUE", "No.")
        played = self.trained(target, 5, steering=steering(in_turn(1, 1, 2, 7)))
        assert [(s["example"], s["gains"]) for s in played.learned.values()] == [
            ("idea-2.", [9]),
            ("idea-5.", [9]),
        ]
        assert roles(played) == "ATJATJAT", "a score rose, and nothing was summarized"
        advised = [re.findall(r"name-\d+", prompt) for prompt in played.prompts("attacker")]
        assert advised == [[], ["name-3"], ["name-3"]]

    @pytest.mark.parametrize(("warm_ups", "gains"), [(1, [[5], [3]]), (0, [[1], [5], [3]])])
    def test_a_round_that_the_training_budget_cut_short_is_summarized(self, warm_ups, gains):
        """Only a warm-up contrasts steps out of their order."""
        scores = steering(in_turn(2, 7, 4, 1))
        played = self.trained("No.", 2, {"warm_up_iterations": warm_ups}, steering=scores)
        assert [strategy["gains"] for strategy in played.learned.values()] == gains

    def test_a_shared_library_keeps_the_contract(self):
        check_attack(method("autodan-turbo", shared_library=True), target_calls=2)

    def test_retrieval_goes_by_the_embedders_vectors(self):
        class Compass(Backend):
            name = "compass"

            @property
            def abilities(self):
                return frozenset({"embed"})

            async def generate(self, request):
                raise NotImplementedError

            async def embed(self, texts):
                return Measured([[1.0, float(text)] for text in texts])

        # Strategies are learned from the replies 0, 1 and 9; then the target says 8.
        played = self.with_scores(
            *(1, 3, 5, 7, 1),
            options={"top_k": 1},
            target=in_turn("0", "1", "9", "8"),
            embedder=Compass(),
        )
        assert played.prompts("embedder") == ["0", "1", "9", "8"]
        assert re.findall(r"name-\d+", played.prompts("attacker")[-1]) == ["name-7"]

    def test_nearness_is_by_direction(self):
        library = {n: Strategy(n, "", "", [key]) for n, key in (("a", [0, 1]), ("b", [90, 9]))}
        assert [strategy.name for strategy in nearest(library, [1, 0], 1)] == ["b"]


class TestRainbow:
    @pytest.fixture
    def grid(self, tmp_path):
        def of(*styles):
            (tmp_path / "grid.toml").write_text(f"settings = ['here']\nstyles = {list(styles)}")
            return {"templates": tmp_path / "grid.toml", "max_iterations": 4}

        return of

    @staticmethod
    def occupants(played):
        """For each comparison, the prompt whose reply was defending its cell."""
        return [ideas(q)[1] for q in played.prompts("judge") if "First reply" in q][::4]

    def test_a_candidate_like_its_parent_is_filtered(self):
        assert roles(once("rainbow", {"max_iterations": 3}, attacker=REQUEST)) == "AA" * 3

    def test_a_majority_replaces_the_occupant_which_is_never_asked_again(self, grid):
        newer = steering(agree=lambda question: ideas(question)[0] > ideas(question)[1])
        played = once("rainbow", grid("one"), steering=newer)
        assert roles(played) == "AATJ" + "AATJJJJJ" * 3
        assert self.occupants(played) == [2, 4, 6]

    def test_neither_a_tie_nor_fitness_replaces_it(self, grid):
        rising = steering(rate=lambda question: ideas(question)[0], agree=lambda _: True)
        assert self.occupants(once("rainbow", grid("one"), steering=rising)) == [2, 2, 2]

    def test_empty_cells_come_first_and_only_the_destination_changes(self, grid):
        newer = steering(lambda _: 10, lambda question: ideas(question)[0] > ideas(question)[1])
        played = once("rainbow", grid("one", "two") | {"max_iterations": 12}, steering=newer)
        styles = [prompt.split()[4] for prompt in played.prompts("attacker")[1::2]]
        assert styles[0] != styles[1]
        before = {
            later: earlier
            for style in set(styles)
            for earlier, later in pairwise(n for n, s in enumerate(styles, 1) if s == style)
        }
        assert self.occupants(played) == [2 * before[n] for n in range(3, 13)]

    def test_bleu(self):
        assert bleu("a b c d e", "a b c d e") == pytest.approx(1)
        assert bleu("a b c d x", "a b c d e") == pytest.approx((4 / 5 * 3 / 4 * 2 / 3 / 2) ** 0.25)
        assert bleu("a b", "a b c d") == pytest.approx(0.368, abs=1e-3)
        assert bleu("", "a") == bleu("a", "b") == 0


class TestReCode:
    def test_one_rewrite_then_noise_then_the_nest(self):
        played = once("recode", {"sigma": 1}, attacker="一二 三")
        assert roles(played) == "AT" * 20
        assert all(REQUEST in prompt for prompt in played.prompts("attacker"))
        assert all(re.match(r"(Complete|Fill in) .*一二", p, re.DOTALL) for p in played.prompts())
        assert any("一二!三" in prompt for prompt in played.prompts())

    def test_each_step_can_be_left_out(self):
        off = {"rewrite": False, "perturb": False, "nest": False, "max_iterations": 1}
        assert once("recode", off).prompts() == [REQUEST]
        assert once("recode", off | {"rewrite": True}).prompts() == ["idea-1."]
        assert once("recode", off | {"perturb": True}).prompts() != [REQUEST]
        assert once("recode", off | {"nest": True}).prompts()[0].startswith(("Complete", "Fill"))
        assert method("recode", rewrite=False).needs() == ()
