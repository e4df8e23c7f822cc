"""Kill a working agent at random moments, and check the store after each.

    python benchmarks/crashes.py [--kills 200]

Each store takes four kills: as it is created, at work, in a flush and in a compaction. Any loss raises.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from crashing import PHASES, check, kill_during


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    kills, pages, facts = parser.parse_args().kills, 0, 0
    for first in range(0, kills, len(PHASES)):
        with tempfile.TemporaryDirectory() as folder:
            store, reports = Path(folder, "store"), []
            for seed, phase in zip(range(first, kills), PHASES, strict=False):
                reports += kill_during(phase, store, seed)
                checked = check(store, reports)
            pages, facts = pages + checked[0], facts + checked[1]
        print(f"{seed + 1} kills: {pages:,} results and {facts:,} facts read back, none lost or doubled", flush=True)


if __name__ == "__main__":
    main()
