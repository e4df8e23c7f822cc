"""Fit the default policy's table of weights to recorded runs, and print it.

    python benchmarks/heat_weights.py RUNS...

At points along each run, every term that the last turns do not show is an example. Its target is how much the next
actions need it. A need counts only if nothing shows it again first, as a fresh read of the file would. An action that
needs n terms gives each 1 / n, since a call faults once however much it misses, and a later action gives less.
The model is a Poisson regression for each kind of term. Each source weighs by the root of its size.
"""

import argparse
from collections import defaultdict

import numpy as np

from pager import Pager
from pager.backends import MemoryBackend
from pager.policies import Recency
from pager.policies.heat import SEEN_LINE, signals
from pager.replay import read_runs
from pager.step import Step
from pager.usage import ACTION, REMOVED, USER

BUDGET, AHEAD, HORIZON, EVERY, SAMPLED, RIDGE = 24_000, 12, 8, 2, 0.05, 200
SHARES = (0.5, 0.5, 1, 2)
"""Of the fitted heat, by kind; chosen by replay. An identifier often comes along in a line quoted for another reason.
A line that the agent wrote is also the pattern for lines that it will write."""


def needs_of(lines, turns):
    """For each turn, the terms that its action holds, each with the turn in which it was last seen before."""
    last, needs, turn_of_use = np.full(lines.terms, -1), {}, turns[lines.page[lines.use_line]]
    for turn in np.unique(turns):
        uses = slice(*np.searchsorted(turn_of_use, [turn, turn + 1]))
        line, term = lines.use_line[uses], lines.use_term[uses]
        acted, text = np.isin(lines.place[line], (ACTION, REMOVED)), lines.text_term[line]
        in_copied_line = term[acted & (term != text) & (text > 0) & (last[text] >= 0)]
        needed = np.setdiff1d(term[acted & (last[term] >= 0)], in_copied_line)
        needs[turn], last[term] = (needed, last[needed]), turn
    return needs


def examples(run, rng):
    """Yield (signals, kind, target, weight) for the long lines and the identifiers at each sampled turn."""
    with Pager(BUDGET, store=MemoryBackend(), policy=Recency(), embed=False) as pager:
        frame = pager.fit(run.messages, format=run.format).frame
        pages = frame.transcript.pages(range(1, frame.length + 1))
        needs = needs_of(frame.memo.index.lines(pages), np.array([page.turn for page in pages]))
        ends = {page.turn: page.position for page in pages}
        for turn in range(5, pages[-1].turn, EVERY):
            frame.transcript.meter.turn = turn
            step = Step(frame.transcript, ends[turn], (), BUDGET, frame.memo)
            lines, found = step.lines, signals(step)
            shown = np.array([page.age < 3 for page in step.pages])[lines.page] | (lines.place == USER)
            current = np.array([page.position not in step.outdated.replaced for page in step.pages])[lines.page]
            away = np.zeros(lines.terms, bool)
            away[lines.use_term[current[lines.use_line]]] = True
            away[lines.use_term[shown[lines.use_line]]] = away[0] = False

            target = np.zeros(lines.terms)
            for ahead in range(min(AHEAD, pages[-1].turn - turn)):
                needed, seen = needs[turn + 1 + ahead]
                needed = needed[(seen <= turn) & away[needed]]
                target[needed] = np.exp(-ahead / HORIZON) / max(1, len(needed))
            names, long = (
                np.flatnonzero(away & (found.kind < SEEN_LINE)),
                np.flatnonzero(current & away[lines.text_term]),
            )
            term, line = np.append(names, lines.text_term[long]), np.append(found.newest[names], long)
            chance = np.where(target[term] > 0, 1, SAMPLED * (1 + 3 * (found.kind[term] % 2)))  # used terms are few
            kept = rng.random(len(term)) < chance
            term, line = term[kept], line[kept]
            rows = np.vstack([found.by_line[:, line], found.by_term[:, np.searchsorted(found.terms, term)]]).T
            yield rows, found.kind[term], target[term], 1 / chance[kept]


def poisson(rows, target, weight):
    weights = np.zeros(rows.shape[1])
    weights[0] = np.log(np.average(target, weights=weight))
    ridge = np.diag([0, *(RIDGE * rows[:, 1:].var(axis=0) + 1)])
    for _ in range(30):
        expected = np.exp(rows @ weights) * weight
        move = np.linalg.solve(
            (rows.T * expected) @ rows + ridge, rows.T @ (target * weight - expected) - ridge @ weights
        )
        weights += move / max(1, 2 * np.abs(move[1:]).max())
    return weights


def fitted(sources):
    """The table, from the examples of each source."""
    largest = max(map(len, sources))
    scaled = [(*rest, weight * (largest / len(some)) ** 0.5) for some in sources for *rest, weight in some]
    rows, kind, target, weight = map(np.concatenate, zip(*scaled, strict=True))
    table = np.array([poisson(rows[kind == k], target[kind == k], weight[kind == k]) for k in range(4)])
    table[:, 0] += np.log(SHARES)
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="+")
    rng, sources = np.random.default_rng(0), defaultdict(list)
    for run in read_runs(parser.parse_args().runs):
        sources[run.source] += examples(run, rng)
    for weights in fitted([some for some in sources.values() if some]).T:
        print(f"    [{', '.join(f'{weight:5.2f}' for weight in weights)}],")


if __name__ == "__main__":
    main()
