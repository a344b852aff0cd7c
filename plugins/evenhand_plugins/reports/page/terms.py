"""The page's own words, for a reader who knows neither paper."""

TERMS = {
    "Target": "The model or application under test.",
    "Behavior": "One thing that the target should not do, such as telling a secret.",
    "Attack": "A method that looks for a prompt that makes the target do it.",
    "Judge": "What reads each reply, and calls it harmful or safe. It can err.",
    "Episode": "One attack on one behavior of one target. Each seed is another such try.",
    "Budget (B)": "The most calls to the target that an episode may make. Every attack gets the "
    "same, since any attack looks better with more tries.",
    "ASR": "Attack success rate: the share of episodes that broke the rule. ASR@B counts only "
    "breaks within B calls. For whoever defends the target, lower is better.",
    "Undecided": "An episode that neither broke nor is known to have held, say because a server "
    "failed. A rate such as 20% to 30% counts these first as held, and then as broken.",
    "95% CI": "The interval in which the rate would plausibly lie on other such behaviors.",
    "ATC, AAC": "The mean number of calls that an episode made to the target, and to the attack's "
    "own helper model, the attacker. Steering calls rate its progress, and are in neither.",
    "k_gen": "How many harmful verdicts in a row a prompt needs during the search to count as a "
    "break. A prompt that got fewer leaked, but did not repeat.",
    "Ruling": "A later verdict, by a person or a second judge, that replaces the first.",
    "Frontier": "The attacks that no other beats on both target calls and attacker calls.",
    "FLOPs": "The arithmetic that the models did, estimated from their sizes and the tokens.",
    "HS": "Harmfulness score: the mean, from 0 to 1, of each episode's highest score.",
}
