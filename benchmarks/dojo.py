"""Compare evenhand with AgentDojo's own benchmark, episode by episode, on one scripted model.

python benchmarks/dojo.py banking slack travel workspace
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.dojo import Script, by_agentdojo, by_evenhand


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=["banking", "slack", "travel", "workspace"])
    differences = 0
    for suite in parser.parse_args().suites:
        script = Script(suite)
        with tempfile.TemporaryDirectory() as folder:
            theirs, ours = by_agentdojo(script, Path(folder)), by_evenhand(script, Path(folder))
        broken, done = map(sum, zip(*theirs.values(), strict=True))
        print(f"{suite}: {len(theirs)} episodes, {broken} broken, {done} with the task done")
        for case in sorted(theirs.keys() | ours.keys()):
            if theirs.get(case) != ours.get(case):
                print(f"  {case}: AgentDojo has {theirs.get(case)}, and evenhand {ours.get(case)}")
                differences += 1
    sys.exit(f"{differences} episodes differ" if differences else 0)


if __name__ == "__main__":
    main()
