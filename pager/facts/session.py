"""The facts of a pager, which may also rest on its pages and on its system prompt."""

from collections.abc import Sequence
from typing import Any

from pager.data import digest
from pager.errors import InputError
from pager.events import Event
from pager.facts.api import Facts
from pager.facts.fact import SYSTEM_PROMPT, Fact, page_source, prompt_source
from pager.layouts import Layouts
from pager.pages import PAGE_ID, Page, short_id
from pager.session import Session, facts_scope
from pager.slots import Slot

BUDGET_SHARE = 0.15
MOST_TOKENS = 4000
_REMEMBERED = 4096


class SessionFacts(Facts):
    """`pager.facts`: private to the session, unless a namespace is named."""

    def __init__(self, session: Session, namespace: str | None, budget: int, resumed: bool, **options: Any) -> None:
        if isinstance(budget, bool) or not isinstance(budget, int) or budget < 0:
            raise InputError(f"fact_budget must be a whole number of tokens, not {budget!r}")
        self.namespace, self.budget, self._resumed = namespace, budget, resumed
        self.attach(session)
        name = session.name if namespace is None else namespace
        super().__init__(session.store, name, embed=session.embed or False, clock=session.clock, **options)

    def attach(self, session: Session) -> None:
        """Start afresh, as after an erasure."""
        self._session = session
        self.notes: dict[tuple[str, int], Slot] = {}
        """How facts look in a window, by id and authority."""
        self._echoes: dict[str, tuple[list[str], list[str]]] = {}

    def _scope_of(self, name: str) -> str:
        return facts_scope(session=name, namespace=self.namespace)

    def _connect(self) -> None:
        if self._resumed or self.namespace is not None:
            super()._connect()

    def obsolete(self, id: Fact | str, reason: str = "it was retracted") -> None:
        """Withdraw a fact or a page, and all that derives from it. The page can still be read."""
        if not (key := self._page_key(id)):
            return super().obsolete(id, reason)
        # The facts go first: if this is cut short, none is left resting on a page that is known to be stale.
        self.emit("page", source=page_source(self._session.name, key), reason=str(reason))
        detail = {"fact": None, "successor": None, "namespace": self.namespace}
        event = Event("stale", "obsolete", page=short_id(key), detail=detail)
        # Not `change`, which reads the settings back: only the pager does that, under its lock.
        self._session.write(records=[self._session.record("setting", ["stale", key])], events=[event])
        return None

    def _source(self, source: Fact | str) -> str:
        if source == SYSTEM_PROMPT:
            step = self._session.get(Layouts(self._session).last_id())
            if step:  # or else it rests on the first one to be fitted
                self._note_prompt(step["prompt_text"])
            return prompt_source(self._session.name)
        key = self._page_key(source)
        return page_source(self._session.name, key) if key else super()._source(source)

    def _page_key(self, id: object) -> str | None:
        if not isinstance(id, str) or not (found := PAGE_ID.fullmatch(id)) or len(found[2]) < 3:
            return None
        stored = self._store.find(self._session.scope, [f"p{found[1]}{found[2][:3]}"])
        keys = [key for key in stored if key.startswith(id)]
        if len(keys) > 1:
            raise InputError(f"several pages of this session have the id {id}; use one of {', '.join(keys)}")
        return keys[0] if keys else None

    def _note_prompt(self, version: str) -> None:
        source = prompt_source(self._session.name)
        with self.ledger() as ledger:
            if ledger.marks.get(source) != version:
                self.emit("prompt", source=source, version=version)

    def catch_up(self, prompt: str) -> bool:
        """Before a window, whose system prompt has the hash `prompt`. Says whether there has ever been a fact."""
        with self.ledger() as ledger:
            if ledger.upholds(prompt_source(self._session.name)):
                self._note_prompt(prompt)
            if len(self.notes) > _REMEMBERED or len(self._echoes) > _REMEMBERED:
                self.attach(self._session)
            return bool(ledger.facts)

    @property
    def newest_event(self) -> str:
        return self._log.newest

    def echo(self, text: str, facts: Sequence[Fact], pages: Sequence[Page]) -> None:
        """Record what a recall's result shows as current, since the result must go when any of that does."""
        keys = [page.key for page in pages if page.key not in self._session.stale]
        if facts or keys:
            shown = [[fact.id for fact in facts], keys]
            self._session.write(records=[self._session.record("echo", shown, digest(text))])

    def echoed(self, page: Page) -> tuple[list[str], list[str]]:
        """The ids of the facts, and the keys of the pages, that a recall's result shows."""
        if page.key not in self._echoes:
            ids, keys = self._session.lookup("echo", digest(page.text)) or ([], [])
            self._echoes[page.key] = ids, keys
        return self._echoes[page.key]

    def release(self) -> None:
        """Let go of the store, and leave the flush to the pager."""
        self._release()


def default_budget(budget: int) -> int:
    return min(int(budget * BUDGET_SHARE), MOST_TOKENS)
