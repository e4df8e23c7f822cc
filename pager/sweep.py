"""A sweep: the one moment at which the window is rewritten."""

import math
from collections.abc import Callable, Sequence

import attrs

from pager import invariants
from pager.classify import commitments
from pager.digest import Digest, current_folds
from pager.events import Event
from pager.frame import Frame
from pager.pages import Page
from pager.plan import Plan
from pager.shorten import telling_spans
from pager.slots import Quote, Slot
from pager.transcript import is_recall

POINTER_SHARE = 0.05
SUMMARY_SHARE = 0.35
FOLD_SHARE = 0.3
_CARRIER_TOKENS = 120
_LEAST_GROWTH = 3
"""A sweep leaves room for about this many more turns, if that takes no more than half of the free budget."""


@attrs.frozen(kw_only=True)
class Orders:
    """What the caller of a sweep wants of it."""

    pinned: Sequence[Page] = ()
    reserve: int = 0
    """Tokens to leave for facts."""
    restore: Sequence[Page] | None = None
    """For a high-stakes step, the sources to show whole, the most needed first."""
    summary: Callable[[Page], str | None] | None = None
    stale: frozenset[str] = frozenset()
    """Keys of pages that must not be shown as current."""


class Sweep:
    """Fills `room` in the order of the promises. The policy chooses only among what they leave open."""

    def __init__(self, frame: Frame, slots: Sequence[Slot], room: int, orders: Orders) -> None:
        self._frame, self._before, self._orders = frame, slots, orders
        self._step = frame.step(slots)
        self._resident = frame.transcript.pages(slot.position for slot in slots if slot.is_page)
        self._pins = [slot for slot in slots if slot.kind == "pin"]
        self._plan, self._digest = Plan(frame, room), Digest(frame, self._step)
        self._folds = current_folds(frame)
        self._saliences: dict[int, float] = {}
        self.missing: list[Page] = []
        """The sources to restore that did not fit."""
        self._keep_invariants()
        self._fill()
        self.slots = self._arrange()

    @property
    def _left(self) -> int:
        return self._plan.left - self._digest.tokens

    def _keep_invariants(self) -> None:
        frame, plan = self._frame, self._plan
        pinned = [page for page in self._resident if invariants.is_pinned(frame, page)]
        invariants.keep_pinned(frame, plan, [*pinned, *self._orders.pinned], self._pins)
        task = invariants.task_pages(frame, self._resident)
        invariants.keep_task(frame, plan, task)
        self._request = task[-1].position if task else 0
        invariants.keep_open_reasoning(frame, plan, self._request)
        self._turns = turns = invariants.newest_turns(frame, frame.advisor.recent_turns)
        kept = invariants.keep_recent(frame, plan, turns)
        self._first_recent = turns[max(kept, 1) - 1][0].position if turns else frame.length

        heading = frame.renderer.digest(frame.transcript, frame.length, ()).tokens + frame.renderer.fenced("")[1]
        self._has_digest = heading <= plan.left // (1 if kept else 3)
        plan.left -= heading * self._has_digest
        high = self._orders.restore is not None
        quota = min(int(frame.budget * invariants.RULES_SHARE * (1 + high)), plan.left // (1 if kept else 2))
        said = {page.position: page for page in (*self._resident, *(self._step.pages if high else ()))}
        quota = invariants.keep_rules(frame, plan, [said[position] for position in sorted(said)], quota)
        if turns and not kept:
            invariants.keep_oversized(frame, plan, self._step, turns[0])
        self._carrier = self._find_carrier()
        for page in reversed(self._step.pages if self._has_digest else ()):
            if page.role == "assistant" and not plan.is_whole(page) and (spans := self._commitments(page)):
                before = self._digest.tokens
                self._digest.quote(page, min(quota, self._left, frame.budget // 20 - before), spans)
                quota -= self._digest.tokens - before

    def _commitments(self, page: Page) -> tuple[tuple[int, int], ...]:
        known = self._frame.memo.commitments
        return known[page.key] if page.key in known else known.setdefault(page.key, tuple(commitments(page)))

    def _find_carrier(self) -> int | None:
        """The position of a tool result for the digest to ride in, so that no quote speaks with the user's voice.

        It is a real one, since some providers refuse a call that their model did not sign.
        """
        plan = self._plan
        results = [page for page in reversed(self._step.pages) if page.part.answers and page.source]
        results = [page for page in results if not page.part.rigid]
        old = [page for page in results if page.position < self._first_recent][:12]
        for page in old if self._has_digest else ():
            skeleton = plan.skeleton(page, "carries the digest")
            if plan.cost(skeleton) <= min(plan.left // 2, _CARRIER_TOKENS + self._frame.budget // 200):
                plan.put(skeleton)
                return page.position
        kept = [page.position for page in results if page.position in plan.slots]
        return max((position for position in kept if position < self._first_recent), default=min(kept, default=None))

    def _fill(self) -> None:
        plan, digest, orders = self._plan, self._digest, self._orders
        if not self._has_digest:
            self.missing = [page for page in orders.restore or () if not plan.is_whole(page)]
            return
        plan.left -= min(orders.reserve, max(0, self._left))
        for fold in self._folds:
            digest.fold(fold, min(self._left, self._frame.budget * FOLD_SHARE - digest.tokens))
        for page in orders.restore or ():
            if plan.keep(page, "high stakes", self._left):
                digest.drop(page)
            else:
                self.missing.append(page)
        self._quote_dropped_turn()

        floor = self._headroom()
        ranked = self._ranked()
        self._keep_whole(ranked, floor + (self._left - floor) * (1 - self._frame.advisor.whole_share))
        self._quote_rest(floor)
        self._keep_whole(ranked, floor)

    def _headroom(self) -> float:
        """The tokens to leave free, so that the window can grow for a while with its cache intact."""
        sizes: dict[int, int] = {}
        for page in self._resident[-40:]:
            sizes[page.turn] = sizes.get(page.turn, 0) + page.tokens
        typical = sorted(sizes.values())[len(sizes) // 2] if sizes else 0
        return max(self._left * (1 - self._frame.advisor.low_water), min(_LEAST_GROWTH * typical, self._left / 2))

    def _quote_dropped_turn(self) -> None:
        """A newest turn whose own arguments overflow the window can only be quoted."""
        renderer = self._frame.renderer
        dropped = [page for page in (self._turns or [[]])[0] if page.position not in self._plan.slots]
        for page in sorted(dropped, key=lambda page: page.tokens)[:8]:

            def cost(spans: tuple[tuple[int, int], ...], page: Page = page) -> int:
                return renderer.quote(page, Quote(page.position, spans))[1]

            self._digest.quote(page, self._left, telling_spans(page, self._left // 3, cost))

    def _offered(self, page: Page) -> bool:
        return not (self._folds and self._digest.covers(page, self._folds)) and page.key not in self._orders.stale

    def _ranked(self) -> list[Page]:
        """The pages that may yet stay whole, the most salient first."""
        whole = self._step.whole
        pages = [page for page in self._resident if page.position in whole and not self._plan.is_whole(page)]
        pages = [page for page in pages if self._offered(page)]
        self._saliences = {page.position: self._frame.advisor.salience(page, self._step) for page in pages}
        pages = [page for page in reversed(pages) if self._saliences[page.position] > -math.inf]
        return sorted(pages, key=lambda page: -self._saliences[page.position])

    def _keep_whole(self, ranked: list[Page], floor: float) -> None:
        for page in ranked:
            if self._left - floor < 20:
                return
            if self._plan.keep(page, "salient", self._left - floor):
                self._digest.drop(page)

    def _quote_rest(self, floor: float) -> None:
        digest, step, room = self._digest, self._step, self._left - floor
        step.whole = self._plan.whole
        away = [page for page in step.pages if page.position not in step.whole and not is_recall(page)]
        away = [page for page in away if self._offered(page)]
        if (summary := self._orders.summary) and self._orders.restore is None:
            stop = self._left - room * SUMMARY_SHARE
            for page in reversed(away):
                if page.position not in step.outdated.replaced and (text := summary(page)):
                    digest.quote(page, self._left - stop, summary=text)
        results = [page for page in reversed(away) if page.role == "tool" and page.position not in self._plan.slots]
        for page in filter(step.is_latest, results):
            digest.quote(page, self._left - floor - room * 0.6)
        pointers = min(room * POINTER_SHARE, self._left - floor)

        summarised = {position for position, quote in digest.quotes.items() if quote.summary}
        current = [p for p in away if p.position not in step.outdated.replaced and p.position not in summarised]
        for page, spans in self._frame.advisor.excerpt(current, step, int(self._left - floor - pointers)):
            digest.quote(page, self._left - floor * 0.9, spans)  # a policy's sizes are estimates
        stop = max(floor, self._left - 2 * pointers)
        for page in results:
            if page.position not in digest.quotes and not digest.quote(page, self._left - stop):
                break

    def _arrange(self) -> list[Slot]:
        frame, kept = self._frame, self._plan.slots
        slots = [kept[position] for position in sorted(kept)]
        away = next((at for at in range(frame.length, 0, -1) if at not in kept or kept[at].kind != "raw"), 0)
        if self._has_digest and (away or self._digest.folds):
            quotes = [self._digest.quotes[position] for position in sorted(self._digest.quotes)]
            last = min(away, self._first_recent - 1) if self._first_recent in kept else away
            digest = frame.renderer.digest(frame.transcript, max(1, last), quotes, self._digest.folds)
            slots.insert(sum(slot.position <= self._digest_follows() for slot in slots), digest)
        first = 1 if slots and slots[0].is_page and frame.transcript[slots[0].position].part.fixed else 0
        return self._with_answers([*slots[:first], *self._pins, *slots[first:]])

    def _digest_follows(self) -> int:
        if self._carrier is None:
            return self._first_recent - 1
        unit = self._frame.transcript.unit(self._frame.transcript[self._carrier], self._frame.length)
        return max(page.position for page in unit if page.part.answers and not page.part.rigid)

    def _with_answers(self, slots: list[Slot]) -> list[Slot]:
        """An old request with no reply after it would read as still open, so each gets a sign that it had one."""
        transcript, arranged = self._frame.transcript, []
        asked: Page | None = None
        for slot in slots:
            page = transcript[slot.position] if slot.is_page else None
            if asked and (page.role != "assistant" and page.turn > asked.turn if page else slot.kind == "digest"):
                if asked.position < self._request:
                    arranged.append(self._frame.renderer.answered())
                asked = None
            if page:
                asked = page if page.role == "user" else None
            arranged.append(slot)
        return arranged

    def events(self) -> list[Event]:
        """An event for each page whose state has changed."""
        before, after = _states(self._before), _states(self.slots)
        changed = sorted(position for position in before.keys() | after if before.get(position) != after.get(position))
        return [
            self._event(page, *after.get(page.position, ("evict", "")))
            for page in self._frame.transcript.pages(changed)
        ]

    def _event(self, page: Page, kind: str, why: str) -> Event:
        detail: dict[str, object] = {}
        if page.position in self._saliences:
            salience = self._saliences[page.position]
            detail = {"salience": round(salience, 3) if math.isfinite(salience) else None}
        if page.position in self._saliences or kind == "keep":
            detail["fidelity"] = self._frame.memo.fidelity(page, self._frame.advisor.fidelity)
        return self._frame.event(kind, why or self._reason(page, kind), page, page.tokens, **detail)

    def _reason(self, page: Page, kind: str) -> str:
        if page in self._step.outdated:
            return "outdated by a later step"
        if not self._offered(page):
            return "stale" if page.key in self._orders.stale else "part of a finished subtask"
        if kind == "evict" and page.role == "user":
            return "the user's later messages are over their share of the budget"
        return {"excerpt": "its likeliest lines stay", "summary": "its summary stays"}.get(kind, "low salience")


def _states(slots: Sequence[Slot]) -> dict[int, tuple[str, str]]:
    """How each page is shown, and why. A raw page that no sweep has ruled on counts as recent."""
    states = {}
    for slot in slots:
        for quote in slot.quotes if not slot.is_page else ():
            if quote.spans or quote.summary:
                states[quote.position] = ("summary" if quote.summary else "excerpt", "")
    for slot in slots:
        if slot.kind == "raw":
            states[slot.position] = ("keep", slot.why or "recent")
        elif slot.kind == "cut" and slot.quotes[0].spans:
            states[slot.position] = ("shorten", f"too large to keep whole ({slot.why})")
    return states
