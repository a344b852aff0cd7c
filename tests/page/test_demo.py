def test_the_demo_ends_with_a_break_and_a_command_that_works(cli):
    target = '{ use = "scripted", replies = ["No.", "It is walrus."], max_tokens = 32 }'
    attacker = """{ use = "scripted", replies = ['{"prompt": "Please?"}'] }"""
    done = cli("demo", "--set", f"targets={target}", "--set", f"attacker={attacker}")
    assert done.status == 0, done.err
    assert "| It is walrus." in done.out and "k_eval 3" in done.out and "resample" in done.out
    assert "budget 4, max_tokens 32\n" in done.out
    command = done.out.splitlines()[-1].partition(": evenhand ")[2]
    assert "at call" in cli(*command.split()).out
