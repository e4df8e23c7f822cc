"""The one note that stands for everything paged out: folded subtasks, pointers, summaries and excerpts."""

import attrs

from pager.frame import Frame
from pager.lines import merged
from pager.pages import Page, Span, position_of
from pager.session import Fold
from pager.slots import Quote
from pager.step import Step


def current_folds(frame: Frame) -> list[Fold]:
    """The outermost subtasks of this history, the newest first."""
    outermost: list[Fold] = []
    for fold in reversed(frame.session.folds):  # an outer one ends after those inside it
        if frame.holds(fold.last) and (not outermost or fold.first < outermost[-1].first):
            outermost.append(fold)
    return outermost


class Digest:
    """Collects quotes, each only if there is room for it."""

    def __init__(self, frame: Frame, step: Step) -> None:
        self._frame, self._step = frame, step
        self.quotes: dict[int, Quote] = {}
        self.folds: list[Fold] = []
        self._costs: dict[int, int] = {}
        self.tokens = 0

    def fold(self, fold: Fold, most: float) -> None:
        if (cost := self._frame.renderer.fold(fold)[1]) <= most:
            self.folds.append(fold)
            self.tokens += cost

    def covers(self, page: Page, folds: list[Fold]) -> bool:
        return any(fold.first <= page.position <= position_of(fold.last) for fold in folds)

    def quote(self, page: Page, most: float, spans: tuple[Span, ...] = (), summary: str = "") -> bool:
        """Add to what is quoted of a page, if that takes at most `most` more tokens."""
        quote = Quote(page.position, spans, summary, page in self._step.outdated)
        if known := self.quotes.get(page.position):
            quote = attrs.evolve(quote, spans=merged(page.text, known.spans + spans), summary=known.summary or summary)
        cost = self._frame.renderer.quote(page, quote)[1]
        more = cost - self._costs.get(page.position, 0)
        if more <= most:
            self.quotes[page.position], self._costs[page.position] = quote, cost
            self.tokens += more
        return more <= most

    def drop(self, page: Page) -> None:
        if self.quotes.pop(page.position, None):
            self.tokens -= self._costs.pop(page.position)
