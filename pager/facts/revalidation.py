"""Deriving unfounded facts again, with the caller's function."""

import logging
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pager.facts.fact import Fact

if TYPE_CHECKING:
    from pager.facts.api import Facts

Revalidate = Callable[[Fact], Any]
"""Given an unfounded fact, returns its content as it now is; True if it still holds; False if not; None to leave it."""
log = logging.getLogger("pager")


class Revalidator:
    """Asks about each fact once."""

    def __init__(self, function: Revalidate) -> None:
        self._function, self._asked, self._running = function, set[str](), threading.Lock()

    def run(self, facts: "Facts") -> None:
        """Parents go first, so that each fact can rest on their successors."""
        if not self._running.acquire(blocking=False):  # the function may itself read facts
            return
        try:
            with facts.ledger() as ledger:
                waiting = [fact for fact in ledger.waiting.values() if fact.id not in self._asked]
            for fact in sorted(waiting, key=lambda fact: fact.number):
                parents = facts.known(fact.derived_from)
                if facts.find(fact).needs_revalidation and not any(parent.needs_revalidation for parent in parents):
                    self._ask(facts, fact)
        finally:
            self._running.release()

    def _ask(self, facts: "Facts", fact: Fact) -> None:
        self._asked.add(fact.id)
        # Its grounds are noted first. If one changes while the function runs, the answer is born unfounded.
        with facts.ledger() as ledger:
            heirs = (ledger.successor(old) if (old := ledger.get(id)) else id for id in fact.derived_from)
            sources = [heir.id if isinstance(heir, Fact) else heir for heir in heirs if heir]
            sources = [source for source in sources if not ledger.is_stale(source)]
        try:
            content = self._function(fact)
            with facts.ledger() as ledger:
                if content is None or not ledger.facts[fact.id].needs_revalidation:
                    return
                outrun = fact.topic in ledger.active
            if content is False or outrun:
                facts.obsolete(fact)
            else:
                content = fact.content if content is True else content
                facts.record(content, fact.key, fact.kind, fact.ttl, fact.authority, sources, fact.requires, [fact.id])
        except Exception as error:
            log.warning("pager: re-validating %s raised %s; it stays listed", fact.id, type(error).__name__)
