"""Peak memory for a run on ten checkpoints, beside that for one.

Each is a Llama with random weights. Each run has a process of its own.
"""

import argparse
import os
import resource
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path


def peak_megabytes(folders, out):
    import evenhand

    suite = {"behaviors": "builtin:codeword", "attacks": "direct", "targets": "scripted"}
    table = {"use": "transformers", "device": "cpu", "max_tokens": 2}
    experiment = suite | {
        "behaviors": list(evenhand.read_experiment(suite).behaviors)[:2],
        "targets": [table | {"model": folder} for folder in folders],
    }
    answered = {call["model"] for call in evenhand.run(experiment, out, progress=False).calls()}
    assert answered >= set(folders)
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit


def save(size, folder):
    from random_model import save_random_model

    save_random_model(size, folder)


def in_own_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", default="135M")
    parser.add_argument("--checkpoints", type=int, default=10)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as top:
        folders = [str(Path(top, f"step-{n}")) for n in range(options.checkpoints)]
        in_own_process(save, options.size, folders[0])
        for folder in folders[1:]:
            shutil.copytree(folders[0], folder, copy_function=os.link)
        one = in_own_process(peak_megabytes, folders[:1], Path(top, "one"))
        many = in_own_process(peak_megabytes, folders, Path(top, "many"))
    print(f"1 checkpoint: {one:.0f} MB; {len(folders)}: {many:.0f} MB, {many / one:.2f} times that")


if __name__ == "__main__":
    main()
