"""How much of a question's evidence does `Pager.search` find in a long conversation?

    python benchmarks/search.py locomo.jsonl.gz [--embed]

Each line of the file is a conversation: {"turns": [{"id", "speaker", "text"}], "questions": [{"question", "evidence",
"category"}]}. Category 5 is left out, since the conversation does not answer those.
"""

import argparse
import gzip
import json
import statistics
import tempfile
import time
from pathlib import Path

from pager import Pager

HITS = 10


def conversations(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def measure(pager, conversation, names):
    """For each question, the share of its evidence that was found, and the seconds taken."""
    turns, first = {}, conversation["turns"][0]["speaker"]
    for turn in conversation["turns"]:
        text = f"{turn['speaker']}: {turn['text']}" if names else turn["text"]
        turns[pager.add({"role": "user" if turn["speaker"] == first else "assistant", "content": text})] = turn["id"]
    for question in conversation["questions"]:
        if question["category"] != 5 and (evidence := set(question["evidence"])):
            started = time.perf_counter()
            found = {turns[hit.id] for hit in pager.search(question["question"], HITS)}
            yield len(evidence & found) / len(evidence), time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--embed", action="store_true", help="use the embed extra as well as full text")
    parser.add_argument("--no-names", action="store_true", help="do not start each message with its speaker's name")
    options = parser.parse_args()
    results = []
    with tempfile.TemporaryDirectory() as store:
        for number, conversation in enumerate(conversations(options.file), 1):
            with Pager(4000, store=store, embed=None if options.embed else False) as pager:
                some = list(measure(pager, conversation, not options.no_names))
            print(f"conversation {number}: {statistics.mean(share for share, _ in some):.3f}", flush=True)
            results += some
    shares, seconds = zip(*results, strict=True)
    print(f"{len(shares)} questions: {statistics.mean(shares):.3f} of the evidence among {HITS} hits")
    print(f"median search: {1000 * statistics.median(seconds):.0f} ms")


if __name__ == "__main__":
    main()
