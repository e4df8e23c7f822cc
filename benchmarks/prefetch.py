"""How much of a question's evidence is in the window when the question is the user's next turn.

    python benchmarks/prefetch.py locomo.jsonl.gz [--budget 4000] [--every 1]

The file holds one conversation a line: {"turns": [{"id", "speaker", "text"}], "questions": [{"question", "evidence",
"category"}]}. The first speaker is the user. Category 5, whose questions have no answer, is left out.
"""

import argparse
import gzip
import json
import statistics
import tempfile
import time

from pager import Pager


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("--budget", type=int, default=4000)
    parser.add_argument("--every", type=int, default=1, help="ask only every nth question")
    parser.add_argument("--embed", action="store_true", help="search with the embed extra too")
    options = parser.parse_args()
    before, after, seconds = [], [], []
    with gzip.open(options.file, "rt", encoding="utf-8") as lines:
        for conversation in map(json.loads, lines):
            turns = {turn["id"]: turn for turn in conversation["turns"]}
            user = conversation["turns"][0]["speaker"]
            history = [
                {
                    "role": "user" if turn["speaker"] == user else "assistant",
                    "content": f"{turn['speaker']}: {turn['text']}",
                }
                for turn in turns.values()
            ]
            embed = None if options.embed else False
            with tempfile.TemporaryDirectory() as store, Pager(options.budget, store=store, embed=embed) as pager:
                plain = pager.fit(history)
                pager.search("warm up")
                for asked in [q for q in conversation["questions"] if q["category"] != 5][:: options.every]:
                    started = time.perf_counter()
                    window = pager.fit([*history, {"role": "user", "content": asked["question"]}])
                    seconds.append(time.perf_counter() - started)
                    for shares, sent in ((before, plain), (after, window)):
                        shown = "\n".join(message["content"] for message in sent.messages)
                        shares.append(statistics.mean(turns[id]["text"].strip() in shown for id in asked["evidence"]))
    print(
        f"{len(after)} questions: {statistics.mean(after):.3f} of the evidence turns are in the window "
        f"({statistics.mean(before):.3f} before the question); fit took {1000 * statistics.median(seconds):.0f} ms"
    )


if __name__ == "__main__":
    main()
