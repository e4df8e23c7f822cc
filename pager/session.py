"""A session's journaled state, apart from its pages and windows."""

import functools
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal
from urllib.parse import quote, unquote

import attrs

from pager.backends import Match, Record, Store, StoredPage
from pager.backends.clock import UNTIMED
from pager.backends.embedding import Embed
from pager.data import Json, digest
from pager.events import Event
from pager.pages import Label, Page


def session_scope(name: str) -> str:
    """The name that a session goes by in the store: plain ASCII, whatever the caller's name holds."""
    return "session/" + quote(name, safe="", errors="surrogatepass")


def facts_scope(*, session: str | None = None, namespace: str | None = None) -> str:
    """Where a shared namespace's facts are logged, or else a session's private ones."""
    kind, name = ("namespace/", namespace) if namespace is not None else ("session-facts/", session or "")
    return kind + quote(name, safe="", errors="surrogatepass")


def sessions(store: Store) -> dict[str, float]:
    """When each of a store's sessions was last written to, latest first."""
    return _named(store, "session", "session-facts")


def namespaces(store: Store) -> dict[str, float]:
    """The same, of its shared namespaces of facts."""
    return _named(store, "namespace")


def _named(store: Store, *kinds: str) -> dict[str, float]:
    found: dict[str, float] = {}
    for scope, used in store.scopes().items():
        kind, _, name = scope.partition("/")
        if kind in kinds:
            found.setdefault(unquote(name, errors="surrogatepass"), used)
    return found


@attrs.frozen
class Fold:
    """A finished subtask: the pages from `first` to the one whose key is `last`."""

    name: str
    status: Literal["done", "failed", "unfinished"]
    outcome: str
    first: int
    last: str


class Session:
    """Settings are a log that every worker replays, so that all of them send the same windows."""

    def __init__(
        self,
        store: Store,
        name: str,
        clock: Callable[[], float],
        on_event: Callable[[Event], None],
        embed: Embed | None = None,
    ) -> None:
        self.store, self.name, self.clock = store, name, clock
        self.scope, self.embed = session_scope(name), embed
        self.pins: dict[str, str] = {}
        self.labels: dict[str, Label] = {}
        """By "tool:" and a name, a page's key, or the digest of a message."""
        self.folds: list[Fold] = []
        self.scales: dict[str, float] = {}
        self.detours: set[str] = set()
        self.stale: set[str] = set()
        """Keys of the pages that the caller has marked as no longer true."""
        self._on_event = on_event
        self._seen = 0

    def sync(self) -> None:
        """Take in the settings that any worker has changed since the last call."""
        for self._seen, record in self.store.journal.read(self.scope, "setting", self._seen):  # noqa: B020
            match json.loads(record.data):
                case ["pin", id, text]:
                    self.pins[id] = text
                case ["unpin", id]:
                    self.pins.pop(id, None)
                case ["label", target, fields]:
                    self.labels[target] = Label(**fields)
                case ["fold", fields]:
                    self.folds.append(Fold(**fields))
                case ["scale", model, scale]:
                    self.scales[model] = scale
                case ["detour", key]:
                    self.detours.add(key)
                case ["stale", key]:
                    self.stale.add(key)

    def change(
        self,
        *setting: Any,
        pages: Sequence[StoredPage] = (),
        records: Sequence[Record] = (),
        events: Sequence[Event] = (),
    ) -> None:
        self.write(pages, [*records, self.record("setting", setting)], events)
        self.sync()

    def label(self, page: Page) -> Label | None:
        if not self.labels:
            return None
        found = filter(None, map(self.labels.get, (page.key, page.digest, f"tool:{page.tool}")))
        return functools.reduce(Label.over, found, Label())

    def search(self, query: str, limit: int, patient: bool = False) -> list[Match]:
        """Only a `patient` search waits for a backlog of pages to be embedded."""
        return self.store.search(self.scope, query, limit, self.embed, patient)

    def record(self, kind: str, data: Any, key: str = "") -> Record:
        return self.store.record(self.scope, kind, data, key)

    def blob(self, value: Any, scope: str | None = None) -> Record:
        """A record whose id comes from its content, so that it is stored once. It is erased with `scope`."""
        scope = scope or self.scope
        return self.store.record(scope, "blob", value)._replace(id=UNTIMED + digest([scope, value]))

    def get(self, id: str | None) -> Any:
        """The data of a record; None if there is none."""
        record = self.store.journal.get(self.scope, id) if id else None
        return json.loads(record.data) if record else None

    def lookup(self, kind: str, key: str) -> Any:
        """The data of the newest record under `key`; None if there is none."""
        return self.get(self.store.journal.newest(self.scope, kind, [key]))

    def write(
        self, pages: Sequence[StoredPage] = (), records: Sequence[Record] = (), events: Sequence[Event] = ()
    ) -> None:
        """Journal all of these, or none."""
        now = self.clock()
        trace = [self.record("events", {"time": now, "events": [event.as_row() for event in events]})] if events else []
        self.store.journal.write(pages, [*records, *trace])
        for event in events:
            self._on_event(event if event.time else Event.from_row(event.as_row(), now))

    def events(self) -> Iterator[Event]:
        for _, record in self.store.journal.read(self.scope, "events"):
            batch: Json = json.loads(record.data)
            yield from (Event.from_row(row, batch["time"]) for row in batch["events"])
