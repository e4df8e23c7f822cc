"""Choosing lines by the heat of the identifiers and long lines that they show."""

from collections.abc import Sequence

import numpy as np

from pager.pages import Page, Span
from pager.step import Step

WEIGHTS = np.array([1.0, 0.7, 0.7, 0.1])


def hottest_lines(pages: Sequence[Page], step: Step, tokens: int) -> dict[str, list[Span]]:
    lines = step.lines
    age = np.array([page.age for page in step.pages])[lines.page]
    heat = np.bincount(lines.use_term, (WEIGHTS[lines.place] / (1 + age / 10))[lines.use_line], lines.terms)
    heat[0] = 0
    offered = {page.position for page in pages}
    whole = np.array([page.position in step.whole for page in step.pages])[lines.page]
    heat[lines.use_term[whole[lines.use_line]]] = 0
    free = np.array([page.position in offered for page in step.pages])[lines.page]
    value = np.bincount(lines.use_line, heat[lines.use_term]) * free
    rank = np.empty(len(value), np.intp)
    for _ in range(2):
        rank[np.argsort(-value / (lines.tokens + 2), kind="stable")] = np.arange(len(value))
        first = np.full(lines.terms, len(value))
        np.minimum.at(first, lines.use_term, rank[lines.use_line])
        value = (
            np.bincount(lines.use_line, heat[lines.use_term] * (first[lines.use_term] == rank[lines.use_line])) * free
        )
    order = np.argsort(-value / (lines.tokens + 2), kind="stable")
    order = order[value[order] > 0]
    cost = lines.tokens[order] + 1
    cost[np.unique(lines.page[order], return_index=True)[1]] += 16
    order = order[np.cumsum(cost) <= tokens]
    chosen: dict[str, list[Span]] = {}
    for page, start, end in zip(*(a[order].tolist() for a in (lines.page, lines.start, lines.end)), strict=True):
        chosen.setdefault(step.pages[page].id, []).append((start, end))
    return chosen
