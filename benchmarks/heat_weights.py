"""Fit the default policy's table of weights to recorded runs, and print it.

    python benchmarks/heat_weights.py RUNS...

At points along each run, every term that the last turns do not show is an example. Its target is how much the next
actions need it: an action that copies n terms gives each 1 / sqrt(n), since a call faults once however much it misses.
The model is a Poisson regression for each kind of term. Each source weighs by the root of its size.
"""

import argparse
from collections import defaultdict

import numpy as np

from pager import Pager
from pager.backends import MemoryBackend
from pager.policies import Recency
from pager.policies.heat import signals
from pager.replay import read_runs
from pager.step import Step
from pager.usage import ACTION, REMOVED, USER

BUDGET, AHEAD, EVERY, SAMPLED = 32_000, 10, 4, 0.05
BASE_OFFSETS = (-0.7, 0.0, 0.0, 1.5)
"""By kind, chosen by replay. A used line must be quoted for its own sake; a name often comes along with others."""


def examples(run, rng):
    """Yield (signals, kind, target, weight) for the terms at each sampled turn."""
    with Pager(BUDGET, store=MemoryBackend(), policy=Recency(), embed=False) as pager:
        frame = pager.fit(run.messages, format=run.format).frame
        pages = frame.transcript.pages(range(1, frame.length + 1))
        frame.memo.index.lines(pages)
        ends = {page.turn: page.position for page in pages}
        for turn in range(10, pages[-1].turn, EVERY):
            frame.transcript.meter.turn = turn
            step = Step(frame.transcript, ends[turn], (), BUDGET, frame.memo)
            future = frame.memo.index.lines(pages[ends[turn] : ends[min(turn + AHEAD, pages[-1].turn)]])
            lines, found = step.lines, signals(step)
            shown = np.array([page.age < 3 for page in step.pages])[lines.page] | (lines.place == USER)
            current = np.array([page.position not in step.outdated.replaced for page in step.pages])[lines.page]
            away = np.zeros(max(lines.terms, future.terms), bool)
            away[lines.use_term[current[lines.use_line]]] = True
            away[lines.use_term[shown[lines.use_line]]] = away[0] = False

            target = np.zeros(len(away))
            acting = np.isin(future.place, (ACTION, REMOVED))[future.use_line] & away[future.use_term]
            for page in np.unique(future.page[future.use_line[acting]]):
                needed = np.unique(future.use_term[acting & (future.page[future.use_line] == page)])
                target[needed] += len(needed) ** -0.5
            target = target[found.terms]
            kept = away[found.terms] & ((target > 0) | (rng.random(len(target)) < SAMPLED))
            rows = np.vstack([found.by_line[:, found.newest], found.by_term]).T
            yield rows[kept], found.kind[kept], target[kept], np.where(target > 0, 1, 1 / SAMPLED)[kept]


def poisson(rows, target, weight):
    weights = np.zeros(rows.shape[1])
    weights[0] = np.log(np.average(target, weights=weight))
    ridge = np.diag([0] + [10.0] * (len(weights) - 1))
    for _ in range(30):
        expected = np.exp(rows @ weights) * weight
        move = np.linalg.solve(
            (rows.T * expected) @ rows + ridge, rows.T @ (target * weight - expected) - ridge @ weights
        )
        weights += move / max(1, 2 * np.abs(move[1:]).max())
    return weights


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="+")
    rng, sources = np.random.default_rng(0), defaultdict(list)
    for run in read_runs(parser.parse_args().runs):
        sources[run.source] += examples(run, rng)
    largest = max(map(len, sources.values()))
    scaled = [(*rest, weight * (largest / len(some)) ** 0.5) for some in sources.values() for *rest, weight in some]
    rows, kind, target, weight = map(np.concatenate, zip(*scaled, strict=True))
    for k in range(4):
        weights = poisson(rows[kind == k], target[kind == k], weight[kind == k])
        weights[0] += BASE_OFFSETS[k]
        print(f"    [{', '.join(f'{w:5.2f}' for w in weights)}],")


if __name__ == "__main__":
    main()
