"""Choosing the lines that show the most heat for the fewest tokens."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from pager.pages import Page, Span
from pager.policies.heat import around, signals, sums_by
from pager.step import Step
from pager.usage import REMOVED, Floats, Ints

POINTER_TOKENS = 10
GAP_TOKENS = 0.8
SHORT_LINE = 0.1
"""What a line too short to be a term is worth, beside a long one: a row of a table, a closing bracket."""
BLOCK = 0.2
"""How much of a line's rank comes from its neighbours, which keeps blocks together."""


def hottest_lines(pages: Sequence[Page], step: Step, tokens: int) -> dict[str, list[Span]]:
    lines = step.lines
    if not len(lines.page):
        return {}
    found = signals(step)
    heat = np.zeros(lines.terms)
    heat[found.terms], line_heat = found.heat()
    shown = _shown(step)
    heat[lines.use_term[shown[lines.use_line]]] = 0
    removed = np.zeros(lines.terms, bool)
    removed[found.terms] = lines.place[found.newest] == REMOVED
    offered = {page.position for page in pages}
    free = np.array([page.position in offered for page in step.pages])[lines.page]
    free &= ~shown & ~removed[lines.text_term] & (lines.place != REMOVED)

    cost = lines.tokens + GAP_TOKENS
    value, density = _marginal(step, heat, SHORT_LINE * line_heat * (lines.text_term == 0), cost, free)
    order = _best_first(density, tokens)
    taken = _take(order, lines.page, cost, tokens)
    if 0 < len(taken) < len(order):  # a page must be worth its pointer too
        bar = density[taken[-1]]
        surplus = sums_by(lines.page[taken], value[taken] - bar * cost[taken], len(step.pages))
        worthwhile = order[(surplus > bar * POINTER_TOKENS)[lines.page[order]]]
        taken = _take(worthwhile, lines.page, cost, tokens) if len(worthwhile) else taken
    return _spans(step, taken)


def _shown(step: Step) -> npt.NDArray[np.bool_]:
    """For each line, whether the window will hold it anyway."""
    lines, index = step.lines, {page.position: index for index, page in enumerate(step.pages)}
    shown = np.array([page.position in step.whole for page in step.pages])[lines.page]
    spans = [
        ((index[q.position] << 32) + start, (index[q.position] << 32) + end)
        for q in step.quoted
        for start, end in q.spans
    ]
    if spans:
        starts, ends = np.sort(np.array(spans).T)
        at = (lines.page << 32) + lines.start
        shown |= np.searchsorted(starts, at, "right") > np.searchsorted(ends, at, "right")
    return shown


def _marginal(
    step: Step, heat: Floats, base: Floats, cost: Floats, free: npt.NDArray[np.bool_]
) -> tuple[Floats, Floats]:
    """Each line's value, and its rank, once every term counts only for the best line that holds it.

    Two rounds of this come close to greedy set cover, and need no loop over lines.
    """
    lines = step.lines
    live = free[lines.use_line] & (heat[lines.use_term] > 0)
    use_line, use_term = lines.use_line[live], lines.use_term[live]
    use_heat, newer = heat[use_term], 1 + 1e-9 * np.arange(len(cost))  # of equal lines, the newest wins
    value = sums_by(use_line, use_heat, len(cost))
    density = value / cost
    for _ in range(2):
        rank, best = (density * newer)[use_line], np.zeros(lines.terms)
        np.maximum.at(best, use_term, rank)
        value = sums_by(use_line, use_heat * (rank == best[use_term]), len(cost)) + base * free
        density = value / cost
        density = (1 - BLOCK) * density + BLOCK * np.minimum(around(density, 2), 4 * density)
    return value, density


def _best_first(density: Floats, tokens: int) -> Ints:
    """The best lines in order: more than could ever fit, but no more than that, since sorting is the slow part."""
    some = np.flatnonzero(density > 0)
    if len(some) > (enough := 50 + tokens // 3):
        some = some[density[some] >= np.partition(density[some], -enough)[-enough]]
    return some[np.argsort(-density[some], kind="stable")]


def _take(order: Ints, page: Ints, cost: Floats, tokens: int) -> Ints:
    costs = cost[order]
    costs[np.unique(page[order], return_index=True)[1]] += POINTER_TOKENS
    return order[np.cumsum(costs) <= tokens]


def _spans(step: Step, taken: Ints) -> dict[str, list[Span]]:
    """Runs of neighbouring lines by page, the page with the best line first."""
    lines, ordered = step.lines, np.sort(taken)
    chosen: dict[int, list[Span]] = {page: [] for page in lines.page[taken].tolist()}
    apart = (
        (np.diff(ordered) > 1)
        | (np.diff(lines.page[ordered]) > 0)
        | (lines.start[ordered[1:]] - lines.end[ordered[:-1]] > 40)
    )
    firsts, lasts = ordered[np.append(True, apart)[: len(ordered)]], ordered[np.append(apart, True)[: len(ordered)]]
    for page, start, end in zip(
        lines.page[firsts].tolist(), lines.start[firsts].tolist(), lines.end[lasts].tolist(), strict=True
    ):
        chosen[page].append((start, end))
    return {step.pages[page].id: spans for page, spans in chosen.items()}
