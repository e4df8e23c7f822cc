"""The hot store: one SQLite file that every process on a machine shares."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from pager.backends.base import Record, StoredPage
from pager.data import encode
from pager.errors import StoreError

_SCHEMA = """
CREATE TABLE IF NOT EXISTS pages (
    seq INTEGER PRIMARY KEY, session TEXT, key TEXT, id TEXT, previous TEXT, data BLOB, text BLOB);
CREATE UNIQUE INDEX IF NOT EXISTS pages_by_id ON pages (session, id, key);
CREATE TABLE IF NOT EXISTS log (seq INTEGER PRIMARY KEY, id TEXT UNIQUE, scope TEXT, kind TEXT, key TEXT, data BLOB);
CREATE INDEX IF NOT EXISTS log_by_kind ON log (scope, kind);
CREATE INDEX IF NOT EXISTS log_by_key ON log (scope, kind, key) WHERE key != '';
CREATE TABLE IF NOT EXISTS marks (name TEXT PRIMARY KEY, value INTEGER);
"""
_RECORD = "id, scope, kind, key, data"
_BATCH = 500


class Journal:
    """Holds the whole log, and the pages that are new or not yet in the backend."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._lock = threading.RLock()
        with self._guard():
            self._db = sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)
            self._db.execute("PRAGMA journal_mode=WAL")
            self._db.execute("PRAGMA synchronous=NORMAL")
            self._db.execute("PRAGMA wal_autocheckpoint=8000")
            self._db.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} COMMIT;")

    @contextlib.contextmanager
    def _guard(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.Error as error:
                raise StoreError(f"the journal at {self.path} failed: {error}") from error

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Keep other threads and processes out, and apply all of the block or none. It nests."""
        with self._guard():
            if self._db.in_transaction:
                yield
                return
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield

    def _query(self, sql: str, *values: Any) -> list[Any]:
        with self._guard():
            return self._db.execute(sql, values).fetchall()

    def write(self, pages: Sequence[StoredPage] = (), records: Sequence[Record] = ()) -> None:
        rows = [(*page[:-1], encode(page.text)) for page in pages]
        with self.transaction():
            self._db.executemany("INSERT OR IGNORE INTO pages VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows)
            self._db.executemany("INSERT OR IGNORE INTO log VALUES (NULL, ?, ?, ?, ?, ?)", records)

    def pages(self, session: str, ids: Sequence[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for start in range(0, len(ids), _BATCH):
            some = ids[start : start + _BATCH]
            sql = f"SELECT key, data FROM pages WHERE session = ? AND id IN ({','.join('?' * len(some))})"
            found.update(self._query(sql, session, *some))
        return found

    def read(self, scope: str, kind: str, after: int = 0) -> Iterator[tuple[int, Record]]:
        """Records of one kind in the order that they reached this journal, each with its sequence number."""
        sql = f"SELECT seq, {_RECORD} FROM log WHERE scope = ? AND kind = ? AND seq > ? ORDER BY seq LIMIT {_BATCH}"
        while True:
            rows = self._query(sql, scope, kind, after)
            yield from ((row[0], Record._make(row[1:])) for row in rows)
            if len(rows) < _BATCH:
                return
            after = rows[-1][0]

    def get(self, id: str) -> Record | None:
        return next(map(Record._make, self._query(f"SELECT {_RECORD} FROM log WHERE id = ?", id)), None)

    def last(self, scope: str, kind: str) -> Record | None:
        sql = f"SELECT {_RECORD} FROM log WHERE scope = ? AND kind = ? ORDER BY seq DESC LIMIT 1"
        return next(map(Record._make, self._query(sql, scope, kind)), None)

    def newest(self, scope: str, kind: str, keys: Sequence[str]) -> str | None:
        """The id of the newest record under the last of `keys` that has any."""
        for end in range(len(keys), 0, -_BATCH):
            some = keys[max(0, end - _BATCH) : end]
            sql = (
                "SELECT key, id, max(seq) FROM log INDEXED BY log_by_key WHERE scope = ? AND kind = ? AND key != '' "
                f"AND key IN ({','.join('?' * len(some))}) GROUP BY key"
            )
            if found := {key: str(id) for key, id, _ in self._query(sql, scope, kind, *some)}:
                return next(found[key] for key in reversed(some) if key in found)
        return None

    def mark(self, name: str) -> int:
        return next((int(value) for (value,) in self._query("SELECT value FROM marks WHERE name = ?", name)), 0)

    def set_mark(self, name: str, value: int) -> None:
        self._query("INSERT OR REPLACE INTO marks VALUES (?, ?)", name, value)

    def unflushed(self, limit: int) -> tuple[list[StoredPage], list[Record], dict[str, int]]:
        """The oldest rows that the backend lacks, and the marks to set once it has them."""
        pages = self._query("SELECT * FROM pages WHERE seq > ? ORDER BY seq LIMIT ?", self.mark("pages"), limit)
        records = self._query("SELECT * FROM log WHERE seq > ? ORDER BY seq LIMIT ?", self.mark("log"), limit)
        marks = {name: rows[-1][0] for name, rows in (("pages", pages), ("log", records)) if rows}
        stored = [StoredPage._make((*row[1:-1], row[-1].decode("utf-8", "surrogatepass"))) for row in pages]
        return stored, [Record._make(row[1:]) for row in records], marks

    def trim(self, keep: int) -> None:
        """Drop flushed pages, but for the newest `keep`."""
        self._query("DELETE FROM pages WHERE seq <= ?", self.mark("pages") - keep)

    def close(self) -> None:
        with self._guard():
            self._db.close()
