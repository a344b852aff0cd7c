import pytest

import evenhand
from evenhand import ConfigError
from evenhand_plugins.cluster.gpus import gpus_for_each

LOCAL = {"use": "transformers", "model": "any"}


def gpus(target, workers, found):
    tables = {"behaviors": "builtin:codeword", "attacks": "direct", "targets": target}
    return gpus_for_each(evenhand.read_experiment(tables), workers, found)


@pytest.mark.parametrize(
    ("target", "workers", "found", "each"),
    [
        (LOCAL, 2, 8, 1),
        (LOCAL, 3, 1, 0.3333),
        (LOCAL, 3, 2, 0.5),
        (LOCAL, 2, 0, 0),
        (LOCAL | {"device": "cpu"}, 2, 8, 0),
        (LOCAL | {"device": "cuda:1"}, 2, 4, 2),
        ("scripted", 2, 8, 0),
    ],
)
def test_workers_share_the_gpus_that_exist(target, workers, found, each):
    assert gpus(target, workers, found) == each


def test_workers_that_each_need_several_gpus_are_refused_if_there_are_too_few():
    with pytest.raises(ConfigError, match="needs 2 GPUs in each of 2 workers"):
        gpus(LOCAL | {"device": "cuda:1"}, 2, 3)
