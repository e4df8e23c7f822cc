"""Heat: how likely each identifier and long line is to be copied into one of the next few actions."""

import attrs
import numpy as np

from pager.step import Step
from pager.usage import ACTION, OUTPUT, REMOVED, Flags, Floats, Ints, Lines

SEEN_NAME, USED_NAME, SEEN_LINE, USED_LINE = range(4)
"""The kinds of term: an identifier or a line, which an action has used or which has only been seen."""

# The log of a term's heat is a weighted sum of its signals. benchmarks/heat_weights.py fits and prints this table.
# fmt: off
WEIGHTS = np.array([
    # names: seen, used; lines: seen, used
    [-0.06, -1.52, -3.78, -0.01],  # a constant
    [-0.41, -0.25, -0.44, -0.13],  # turns since its page was seen
    [-0.22, -0.11, -0.20, -0.08],  # lines in its page
    [ 0.03, -0.49, -0.02,  0.31],  # tokens in its line
    [ 0.52,  0.36,  0.37,  0.37],  # nearby lines share terms with the newest pages
    [ 0.07,  0.10,  0.42,  0.06],  # nearby lines hold what was just said or done
    [ 0.08, -0.36,  0.05, -0.20],  # the same, over the last 15 turns or so
    [-0.05, -0.29, -0.01, -0.56],  # the same, for its whole page
    [-0.10,  0.07,  0.49,  0.26],  # later actions copied lines from its page
    [-0.08, -0.64,  0.63, -0.41],  # its line is indented
    [-0.43, -0.40,  0.96, -0.21],  # its page is a read of a file
    [-0.00,  0.40,  0.00,  1.04],  # actions used it
    [ 0.22, -0.10,  0.23, -0.17],  # pages hold it
    [ 0.13,  0.35, -0.56,  0.13],  # the agent or the user wrote it
    [-0.35, -0.05, -0.36, -0.50],  # its characters
    [ 0.31, -0.08, -0.35, -0.08],  # actions copied identifiers of its shape
    [ 0.00,  0.31,  0.00,  0.25],  # an action was the first to hold it
]).T
# fmt: on


@attrs.frozen
class Signals:
    """What is known of each line of the warm pages, and of each term."""

    lines: Lines
    kind: Ints
    newest: Ints
    """For each term, the last line that holds it."""
    by_line: Floats
    terms: Ints
    """Those that the warm pages hold. In a long run, most others are long gone."""
    by_term: Floats
    """Side by side with `terms`."""

    def heat(self) -> tuple[Floats, Floats]:
        """Of each line's own text, where it stands; and of each identifier, where it was last seen."""
        split, text, kind = len(self.by_line), self.lines.text_term, self.kind[self.terms]
        line_scores, term_scores = WEIGHTS[:, :split] @ self.by_line, np.zeros(self.lines.terms)
        term_scores[self.terms] = (WEIGHTS[:, split:] @ self.by_term)[kind, np.arange(len(kind))]
        term_scores[0] = WEIGHTS[SEEN_LINE, split:] @ _SEEN_ONCE  # a short line
        names, name_heat = self.terms[kind < SEEN_LINE], np.zeros(self.lines.terms)
        name_heat[names] = np.exp(line_scores[self.kind[names], self.newest[names]] + term_scores[names])
        return np.exp(line_scores[self.kind[text], np.arange(len(text))] + term_scores[text]), name_heat


_RARELY_USED, _RARELY_SAID = 0.005, 0.05
_SEEN_ONCE = np.log([_RARELY_USED, 0.4, _RARELY_SAID, 30, 1, 1])


def sums_by(groups: Ints, values: Floats, size: int) -> Floats:
    return np.bincount(groups, values, size).astype(float, copy=False)


def around(values: Floats, reach: int) -> Floats:
    """The mean of each value and its `reach` neighbours on either side."""
    sums: Floats = np.cumsum(np.concatenate([np.zeros(reach + 1), values, np.zeros(reach)]))
    means: Floats = np.maximum(0, sums[2 * reach + 1 :] - sums[: -2 * reach - 1]) / (2 * reach + 1)
    return means


def signals(step: Step) -> Signals:
    lines = step.lines
    age = np.array([page.age for page in step.pages], float)
    from_file = np.array([bool(page.source and page.source.files.read) for page in step.pages], float)
    use_line, use_term, page = lines.use_line, lines.use_term, lines.page
    size = np.maximum(1, np.bincount(page, minlength=len(age)))
    acting = (lines.place == ACTION) | (lines.place == REMOVED)
    first_page, saying = page[lines.first_line], lines.place[lines.first_line] != OUTPUT

    def total(by_page: Floats, where: Flags | bool = True) -> Floats:
        """For each term, the sum over the pages that hold it."""
        return sums_by(lines.first_term, by_page[first_page] * where, lines.terms)

    fading = 1 / (1 + age / 20)
    spread, said = total(fading), total(fading, saying)
    # What a short action uses matters more than one line in a long one.
    use = fading / np.sqrt(1 + np.bincount(page[acting], minlength=len(age)))
    acted = acting[use_line]
    uses = np.unique(use_term[acted] * len(age) + page[use_line[acted]])
    used = sums_by(uses // len(age), use[uses % len(age)], lines.terms)

    rarity = (use_term > 0) / np.sqrt(1 + 4 * spread[use_term])

    def warmth(named: Floats) -> Floats:
        """For each line. A term that is everywhere says nothing about where the agent is looking."""
        return sums_by(use_line, np.minimum(1, named[use_term]) * rarity, len(page))

    glance = warmth(total(1 / (1 + age) ** 2 / np.sqrt(size)))
    focus, topic = warmth(total(1 / (1 + age / 3) ** 2, saying)), warmth(total(1 / (1 + age / 15), saying))

    newest, oldest = np.zeros(lines.terms, np.intp), np.full(lines.terms, len(page) - 1)
    np.maximum.at(newest, use_term, use_line)
    np.minimum.at(oldest, lines.first_term, lines.first_line)
    kind = (used > 0).astype(np.intp)
    kind[lines.text_term] |= SEEN_LINE
    kind[0] = SEEN_LINE
    terms = np.flatnonzero(spread[1:]) + 1
    # If actions have copied some order numbers or URLs, they will copy others.
    own, shape = acting[oldest[terms]], lines.term_shape[terms]
    copied = (~own & (used[terms] > 0)) * fading[page[newest[terms]]]
    copy_rate = (np.bincount(shape, copied)[shape] - copied + 0.1) / (np.bincount(shape, ~own)[shape] + 10)
    by_line = [
        np.ones(len(page)),
        np.log(1 + age)[page],
        np.log(size)[page],
        np.log(1 + lines.tokens),
        np.log(0.003 + around(glance, 6)),
        np.log(0.01 + around(focus, 6)),
        np.log(0.01 + around(topic, 6)),
        np.log(0.01 + sums_by(page, topic, len(age)) / size)[page],
        np.log(1 + _drawn_on(lines, acting, fading))[page],
        lines.indented,
        from_file[page],
    ]
    by_term = [
        np.log(used[terms] + _RARELY_USED),
        np.log(spread[terms] + 0.05),
        np.log(said[terms] + _RARELY_SAID),
        np.log(1 + lines.term_length[terms]),
        np.log(copy_rate) * (shape > 0),
        own,
    ]
    return Signals(lines, kind, newest, np.array(by_line), terms, np.array(by_term))


def _drawn_on(lines: Lines, acting: Flags, fading: Floats) -> Floats:
    """For each page, how many later actions copied lines from it. A plan, say, will be drawn on again."""
    last_action = np.zeros(lines.terms, np.intp)
    last_action[lines.text_term[acting]] = np.flatnonzero(acting)
    last_action[0] = 0
    copier, pages = lines.page[last_action[lines.text_term]], len(fading)
    draws = np.unique((lines.page * pages + copier)[copier > lines.page])
    return sums_by(draws // pages, fading[draws % pages], pages)
