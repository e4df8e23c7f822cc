"""Everything that one window is made from."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import attrs

from pager.advisor import Advisor
from pager.assemble import Assembly
from pager.backends import Match
from pager.events import Event
from pager.pages import Page, Span, position_of
from pager.preamble import Preamble
from pager.render import Renderer
from pager.session import Session
from pager.slots import Slot
from pager.step import Memo, Step
from pager.transcript import Transcript

if TYPE_CHECKING:
    from pager.facts.session import SessionFacts

_MOST_MATCHES = 20_000


@attrs.frozen(kw_only=True)
class Frame:
    """Sizes are in the counter's tokens; times `scale`, they are the model's."""

    transcript: Transcript
    length: int
    """The transcript may grow later; this window is about its first `length` pages."""
    preamble: Preamble
    model: str | None
    budget: int
    scale: float
    renderer: Renderer
    advisor: Advisor
    memo: Memo
    facts: "SessionFacts"

    @property
    def session(self) -> Session:
        return self.transcript.session

    @property
    def room(self) -> int:
        """What the history may take."""
        return self.budget - self.preamble.tokens

    @property
    def turn(self) -> int:
        return self.transcript[self.length].turn if self.length else 0

    def step(
        self, slots: Sequence[Slot], new: Sequence[Page] = (), search: Callable[[], Mapping[str, Span]] = dict
    ) -> Step:
        self.transcript.meter.turn = self.turn
        return Step(self.transcript, self.length, slots, self.budget, self.memo, new, search)

    def assemble(self, slots: Sequence[Slot]) -> Assembly:
        memo = self.memo
        memo.assembly = assembly = Assembly(slots, self.transcript, self.preamble.format, self.renderer, memo.assembly)
        return assembly

    def event(self, kind: str, reason: str, page: Page | None = None, tokens: int = 0, **detail: object) -> Event:
        return Event(kind, reason, turn=self.turn, page=page.id if page else None, tokens=tokens, detail=detail)

    def holds(self, key: str) -> bool:
        """Whether a stored page belongs to this history."""
        return 0 < (position := position_of(key)) <= self.length and self.transcript.keys[position] == key

    def search(self, query: str, limit: int, skip: frozenset[int] = frozenset()) -> list[tuple[Page, Match]]:
        """The best pages of this history alone, though the session may hold others."""
        asked = 2 * limit + min(len(skip), 2 * limit)
        while True:
            matches = self.session.search(query, asked)
            ours = [match for match in matches if self.holds(match.key) and position_of(match.key) not in skip][:limit]
            if len(ours) == limit or len(matches) < asked or asked >= _MOST_MATCHES:
                return list(zip(self.transcript.pages(position_of(match.key) for match in ours), ours, strict=True))
            asked *= 8
