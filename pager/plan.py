"""The pages that a sweep has kept so far, and what they cost."""

from collections.abc import Iterable, Sequence

import attrs

from pager.frame import Frame
from pager.pages import Page, Span
from pager.shorten import telling_spans
from pager.slots import Slot


class Plan:
    """A page never stays alone: the rest of its turn stays with it, the other results as pointers."""

    def __init__(self, frame: Frame, room: int) -> None:
        self._frame = frame
        self.slots: dict[int, Slot] = {}
        self.left = room

    @property
    def whole(self) -> frozenset[int]:
        return frozenset(position for position, slot in self.slots.items() if slot.kind == "raw")

    def is_whole(self, page: Page) -> bool:
        return page.position in self.slots and self.slots[page.position].kind == "raw"

    def cost(self, slots: Iterable[Slot]) -> int:
        """What `put` would take."""
        kept = self.slots
        return sum(slot.tokens - (kept[slot.position].tokens if slot.position in kept else 0) for slot in slots)

    def put(self, slots: Sequence[Slot]) -> None:
        self.left -= self.cost(slots)
        self.slots.update((slot.position, slot) for slot in slots)

    def skeleton(self, page: Page, why: str) -> list[Slot]:
        """The least of the page's turn that is a valid request, less what is kept already."""
        unit = self._frame.transcript.unit(page, self._frame.length)
        return [self._least(member, why) for member in unit if member.position not in self.slots]

    def _least(self, page: Page, why: str) -> Slot:
        renderer = self._frame.renderer
        if page.role == "assistant" or page.part.rigid or page.tokens < 30:
            return renderer.raw(page, why)
        return min(renderer.raw(page, why), self.cut(page, (), why), key=lambda slot: slot.tokens)

    def keep(self, page: Page, why: str, most: float) -> bool:
        """Keep a page whole, if that takes at most `most` tokens."""
        if self.is_whole(page):
            return True
        whole = self._frame.renderer.raw(page, why)
        if self.cost([whole]) > most:
            return False
        others = self.skeleton(page, why) if page.role in ("assistant", "tool") else []
        slots = [whole, *(slot for slot in others if slot.position != page.position)]
        if fits := self.cost(slots) <= most:
            self.put(slots)
        return fits

    def cut(self, page: Page, spans: tuple[Span, ...], why: str) -> Slot:
        return attrs.evolve(self._frame.renderer.cut(page, spans), why=why)

    def within(self, page: Page, tokens: int, why: str, preferred: Sequence[Span] = ()) -> Slot:
        """The page whole if it takes at most `tokens`, and otherwise as much of it as does."""
        renderer = self._frame.renderer
        if page.tokens <= tokens or page.part.rigid:
            return renderer.raw(page, why)
        spans = telling_spans(page, tokens, lambda spans: renderer.cut(page, spans).tokens, preferred)
        return min(renderer.raw(page, why), self.cut(page, spans, why), key=lambda slot: slot.tokens)
