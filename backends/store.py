"""A journal and its backend, shared by everything in the process that opens the same store."""

import logging
import os
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from pager.backends.base import Backend, Match, Record
from pager.backends.embedding import Embed
from pager.backends.journal import Journal
from pager.data import dump
from pager.errors import InputError, StoreError
from pager.pages import short_id

log = logging.getLogger("pager")
Location = str | os.PathLike[str] | Backend

FLUSH_SECONDS = 10
FLUSH_ROWS = 5000
HOT_PAGES = 20_000


class Store:
    """Writes go to the journal at once, and to the backend in the background. Get one from `open`."""

    _open: ClassVar[dict[object, "Store"]] = {}
    _opening: ClassVar[threading.Lock] = threading.Lock()

    @classmethod
    def open(cls, location: Location, storage_options: dict[str, str] | None = None) -> "Store":
        """The store at `location`. Match each call with one of `release`."""
        if not isinstance(location, str | os.PathLike | Backend):
            raise InputError(f"store must be a folder, a URI or a Backend, not {type(location).__name__}")
        place = location if isinstance(location, Backend) else Path(location).expanduser().resolve()
        with cls._opening:
            if place not in cls._open:
                cls._open[place] = cls(place)
            store = cls._open[place]
            store._users += 1
        return store

    def __init__(self, place: Path | Backend) -> None:
        self._place = place
        self._backend = None if isinstance(place, Path) else place
        self._users = self._last_id = 0
        self._flushing = threading.RLock()
        self._closed = threading.Event()
        if isinstance(place, Path):
            try:
                place.mkdir(mode=0o700, parents=True, exist_ok=True)
            except OSError as error:
                raise StoreError(f"cannot create the store at {place}: {error.strerror}") from error
        self.journal = Journal(str(place / "journal.db") if isinstance(place, Path) else ":memory:")
        threading.Thread(target=self._flush_often, name="pager-flush", daemon=True).start()

    def reopen(self) -> "Store":
        """Another hold on the same store, which works even after this one is released."""
        return self.open(self._place)

    @property
    def backend(self) -> Backend:
        with self._flushing:
            if self._backend is None:
                from pager.backends.lance import LanceBackend

                assert isinstance(self._place, Path)
                self._backend = LanceBackend(str(self._place), self._place / "tables.lock")
            return self._backend

    def record(self, scope: str, kind: str, data: Any, key: str = "") -> Record:
        """A new record of `data` as JSON, for `journal.write`."""
        self._last_id = stamp = max(self._last_id + 1, time.time_ns())
        return Record(f"{stamp:016x}{os.urandom(4).hex()}", scope, kind, key, dump(data))

    def pull(self, scope: str) -> None:
        """Bring into the journal what other machines have logged in `scope`."""
        if not isinstance(self._place, Path):
            self.journal.write(records=list(self.backend.records(scope)))

    def erasures(self) -> int:
        """Changes whenever anything is forgotten, which tells each user to drop what it holds in memory."""
        return self.journal.mark("erasures")

    def pages(self, session: str, keys: Sequence[str]) -> dict[str, bytes]:
        """The data of the pages with these keys, from the backend only if the journal has let them go."""
        found = self.journal.pages(session, [short_id(key) for key in keys])
        if cold := [short_id(key) for key in keys if key not in found]:
            found |= self.backend.pages(session, cold)
        return {key: found[key] for key in keys if key in found}

    def find(self, session: str, ids: Sequence[str]) -> dict[str, bytes]:
        """The data, by key, of every page that has one of these short ids."""
        found = self.journal.pages(session, ids)
        if self.journal.mark("pages") > HOT_PAGES or not isinstance(self._place, Path):
            found |= self.backend.pages(session, ids)
        return found

    def search(self, session: str, query: str, limit: int, embed: Embed | None = None) -> list[Match]:
        self.flush()
        return self.backend.search(session, query, limit)

    def flush(self) -> None:
        """Move everything in the journal to the backend."""
        with self._flushing:
            while True:
                pages, records, marks = self.journal.unflushed(FLUSH_ROWS)
                if not marks:
                    return
                self.backend.write(pages, records)
                for name, value in marks.items():
                    self.journal.set_mark(name, value)
                self.journal.trim(HOT_PAGES)

    def _flush_often(self) -> None:
        while not self._closed.wait(FLUSH_SECONDS):
            try:
                with self._flushing:
                    if not self._closed.is_set():
                        self.flush()
            except Exception as error:
                log.error("pager: a flush failed; the journal keeps the data and it will be tried again: %s", error)

    def release(self) -> None:
        """Give the store back. Its last user flushes and closes it."""
        with self._opening:
            self._users -= 1
            if self._users:
                return
            del self._open[self._place]
        with self._flushing:
            self._closed.set()
            try:
                self.flush()
            finally:
                self.journal.close()
