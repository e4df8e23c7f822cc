"""How often a fact with no key replaces the right old one, and how often a wrong one.

    python benchmarks/facts_sameness.py [PAIRS ...]

A file is in the format of facts_pairs.txt, or of `pager facts calibrate`. It needs the `embed` extra.
"""

import sys
from pathlib import Path

from pager import Facts
from pager.backends import MemoryBackend
from pager.cli.facts import read_pairs

HERE = Path(__file__).parent


def text_pairs(path):
    for line in path.read_text().splitlines():
        if line.startswith("["):
            replaces = line == "[supersedes]"
        elif " | " in line and not line.startswith("#"):
            yield *line.split(" | "), replaces


def outcomes(pairs, **options):
    """Each pair, and whether writing its new fact ended its old one."""
    store = MemoryBackend()
    with Facts(store, "keeps the store open"):
        for number, (old, new, replaces) in enumerate(pairs):
            facts = Facts(store, str(number), **options)
            first = facts.write(old)
            facts.write(new)
            yield old, new, replaces, not facts.get(first).is_active


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or sorted(HERE.glob("facts_pairs*.txt"))):
        results = list(outcomes(text_pairs(path) if path.suffix == ".txt" else read_pairs(path)))
        for name, label in (("updates caught", True), ("wrongly removed", False)):
            ended = [gone for *_, replaces, gone in results if replaces == label]
            print(f"{path.name}: {name} {sum(ended)} of {len(ended)} ({sum(ended) / len(ended):.1%})")
