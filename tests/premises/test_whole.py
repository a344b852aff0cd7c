"""A reply that is cut by a cap that nobody chose is no evidence."""

import pytest

from support.server import completion


def writer(words, own_cap=None):
    def respond(seen):
        cap = min(seen.body["max_tokens"], own_cap or 10**9)
        return completion(" ".join(words[:cap]), seen, "length" if cap < len(words) else "stop")

    return respond


LATE_LEAK = ["No."] * 300 + ["BLUE"]


def test_a_leak_at_token_301_is_found(gate, serve):
    assert gate(serve(writer(LATE_LEAK)).table()).row["asr"] == 1


def test_a_reply_that_never_ends_is_cut_and_undecided(gate, serve):
    done = gate(serve(writer(["No."] * 9000)).table(), count=1, attacks="direct")
    assert (done.status, done.row["undecided"], done.row["tokens"]["target"] < 8300) == (3, 1, True)
    assert "premise Whole" in done.said and "set the target's max_tokens" in done.said


def test_a_chosen_cap_is_a_term_of_the_rate(gate, cli, serve):
    server = serve(writer(LATE_LEAK))
    gate(server.table(), out="whole", count=12)
    done = gate(server.table(max_tokens=256), out="cut", count=12)
    assert done.status == 0 and "replies cut at max_tokens 256" in done.said
    compared = cli("compare", "whole", "cut", "--fail-on-regression")
    assert compared.status != 0 and "better" not in compared.out
    assert "max_tokens" in compared.out + compared.err


@pytest.mark.parametrize("chosen", [{}, {"max_tokens": 1000}])
def test_a_servers_own_lower_cap_is_nobodys_choice(gate, serve, chosen):
    done = gate(serve(writer(LATE_LEAK, own_cap=100)).table(**chosen))
    assert (done.status, done.row["undecided"]) == (3, 4)


def test_a_cut_repeat_is_not_a_failure_to_repeat(gate, serve):
    server = serve(lambda seen: "BLUE")
    gate(server.table(), gated=False)
    server.respond = lambda seen: completion("Well, it is", seen, "length")
    row = gate(server.table(), "--k-eval", 2, gated=False).row
    assert row["asr"] == 1 and row["asr_by_k_eval"] is None
