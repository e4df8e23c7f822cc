"""Heat: how likely each identifier and long line is to be copied into one of the next few actions."""

import attrs
import numpy as np

from pager.step import Step
from pager.usage import ACTION, OUTPUT, REMOVED, Floats, Ints

SEEN_NAME, USED_NAME, SEEN_LINE, USED_LINE = range(4)
"""The kinds of term: an identifier or a line, which an action has used or which has only been seen."""

# The log of a term's heat is a weighted sum of its signals. benchmarks/heat_weights.py fits and prints this table.
# fmt: off
WEIGHTS = np.array([
    # base    age   size  focus   drawn indent   file   used  spread   said length
    [-1.70, -0.40, -0.26,  0.41,  0.34,  0.54, -0.22,  0.00,  0.52,  0.05, -0.16],
    [-0.27, -0.64, -0.21, -0.12,  0.39, -0.60,  0.11,  0.34, -0.33,  0.71,  0.06],
    [-4.62, -0.56, -0.19,  0.53,  0.54,  0.94,  0.98, -0.00,  0.30, -1.21, -0.68],
    [ 2.71, -0.24, -0.15,  0.17,  0.46, -0.20,  0.10,  0.44, -0.08,  0.85, -0.75],
])
# fmt: on


@attrs.frozen
class Signals:
    """Of the terms that the warm pages hold. The arrays are indexed by line, or by a term's place in `terms`."""

    terms: Ints
    kind: Ints
    newest: Ints
    """The last line that holds the term."""
    by_line: Floats
    by_term: Floats

    def heat(self) -> tuple[Floats, Floats]:
        """For each term; and for each line, what its text would get had it only been seen."""
        split = len(self.by_line)
        line_scores = WEIGHTS[:, :split] @ self.by_line
        term_scores = WEIGHTS[:, split:] @ self.by_term
        scores = line_scores[self.kind, self.newest] + term_scores[self.kind, np.arange(len(self.kind))]
        return np.exp(scores), np.exp(line_scores[SEEN_LINE] + WEIGHTS[SEEN_LINE, split:] @ _SEEN_ONCE)


_RARELY_USED, _RARELY_SAID = 0.005, 0.05
_SEEN_ONCE = np.log([_RARELY_USED, 0.4, _RARELY_SAID, 30])


def sums_by(groups: Ints, values: Floats, size: int) -> Floats:
    return np.bincount(groups, values, size).astype(float, copy=False)


def around(values: Floats, reach: int) -> Floats:
    """The mean of each value and its `reach` neighbours on either side."""
    sums: Floats = np.cumsum(np.concatenate([np.zeros(reach + 1), values, np.zeros(reach)]))
    means: Floats = np.maximum(0, sums[2 * reach + 1 :] - sums[: -2 * reach - 1]) / (2 * reach + 1)
    return means


def signals(step: Step) -> Signals:
    lines = step.lines
    use_line, use_term = lines.use_line, lines.use_term
    page_age = np.array([page.age for page in step.pages], float)
    page_size = np.maximum(1, np.bincount(lines.page, minlength=len(page_age)))
    from_file = np.array([bool(page.source and page.source.files.read) for page in step.pages], float)
    acting, saying = (lines.place == ACTION) | (lines.place == REMOVED), lines.place != OUTPUT

    def total(by_line: Floats) -> Floats:
        """For each term, the sum over the pages that hold it."""
        return sums_by(lines.first_term, by_line[lines.first_line], lines.terms)

    recency = (1 / (1 + page_age / 20))[lines.page]
    spread, said = total(recency), total(recency * saying)
    # What a short action uses matters more than one line in a long one.
    used = sums_by(
        use_term, (acting * (1 / (1 + page_age / 10) / np.sqrt(page_size))[lines.page])[use_line], lines.terms
    )

    # The agent's focus is what it has just named, unless that is everywhere. It warms the lines nearby.
    named = np.minimum(1, total(saying * (1 / (1 + page_age / 3) ** 2)[lines.page])) / np.sqrt(1 + 4 * spread)
    named[0] = 0
    focus = sums_by(use_line, named[use_term], len(lines.page))
    # A page that action after action copies lines from, such as a plan, will be drawn on again.
    last_action = np.zeros(lines.terms, np.intp)
    last_action[lines.text_term[acting]] = np.flatnonzero(acting)
    last_action[0] = 0
    copy = last_action[lines.text_term]
    pages = len(page_age)
    draws = np.unique((lines.page * pages + lines.page[copy])[lines.page[copy] > lines.page])
    drawn_on = sums_by(draws // pages, 1 / (1 + page_age[draws % pages] / 20), pages)

    newest = np.zeros(lines.terms, np.intp)
    np.maximum.at(newest, use_term, use_line)
    kind = (used > 0).astype(np.intp)
    kind[lines.text_term] |= SEEN_LINE
    terms = np.flatnonzero(spread[1:]) + 1
    by_line = [
        np.ones(len(focus)),
        np.log(1 + page_age)[lines.page],
        np.log(page_size)[lines.page],
        np.log(0.01 + around(focus, 6) + 0.3 * focus),
        np.log(1 + drawn_on)[lines.page],
        lines.indented,
        from_file[lines.page],
    ]
    by_term = [
        used[terms] + _RARELY_USED,
        spread[terms] + 0.05,
        said[terms] + _RARELY_SAID,
        np.minimum(40, lines.term_length[terms]),
    ]
    return Signals(terms, kind[terms], newest[terms], np.array(by_line), np.log(by_term))
