"""The hot store: one SQLite file that every process on a machine shares."""

import contextlib
import functools
import itertools
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from pager.backends import packs
from pager.backends.base import Record, StoredPage
from pager.backends.clock import UNTIMED
from pager.data import decode, encode
from pager.errors import StoreError

# `backed` marks a row that need not go to the backend. In the log, a 2 there marks a pack of older records. It has the
# `seq` of its last, the highest `id`, and the lowest as its `key`. `packed_keys` says which pack may hold a key.
_SCHEMA = """
PRAGMA journal_mode=WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS pages (
    seq INTEGER PRIMARY KEY, backed INTEGER, session TEXT, key TEXT, id TEXT, previous TEXT, data BLOB, text BLOB);
CREATE UNIQUE INDEX IF NOT EXISTS pages_by_id ON pages (session, id, key);
CREATE TABLE IF NOT EXISTS log (
    seq INTEGER PRIMARY KEY, backed INTEGER, id TEXT UNIQUE, scope TEXT, kind TEXT, key TEXT, data BLOB);
CREATE INDEX IF NOT EXISTS log_by_kind ON log (scope, kind);
CREATE INDEX IF NOT EXISTS log_by_key ON log (scope, kind, key) WHERE key != '';
CREATE INDEX IF NOT EXISTS log_packs ON log (scope, id, key) WHERE backed = 2;
CREATE TABLE IF NOT EXISTS packed_keys (hash INTEGER, seq INTEGER, PRIMARY KEY (hash, seq)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS marks (name TEXT PRIMARY KEY, value INTEGER) WITHOUT ROWID;
PRAGMA user_version=2;
COMMIT;
"""
# The flusher checkpoints every second. SQLite's own checkpoint, which stalls a step, is only a backstop.
_SETTINGS = "PRAGMA synchronous=NORMAL; PRAGMA wal_autocheckpoint=8000; PRAGMA journal_size_limit=40000000;"
_ROW = "seq, backed, id, scope, kind, key, data"
_LOOSE = "FROM log INDEXED BY log_by_kind WHERE scope = ? AND kind = ? AND backed < 2"
_BATCH, _READ_ROWS = 500, 100
_PACK_FEWEST, _PACK_ROWS, _PACK_BYTES = 4, 256, 2**19
_BATCH_ROWS, _BATCH_BYTES = 5000, 16 * 2**20
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
MEMORY = ":memory:"


class Journal:
    """Holds the whole log, and the pages that are new or not yet in the backend. It connects on first use."""

    def __init__(self, path: str, on_damage: Callable[[], None] = lambda: None) -> None:
        self.path, self._on_damage = path, on_damage
        self.lock = threading.RLock()
        self._db: sqlite3.Connection | None = None
        self._refusal = ""
        self._pack_at = functools.lru_cache(8)(self._load_pack)

    def _connect(self) -> sqlite3.Connection:
        if self._refusal:
            raise StoreError(self._refusal)
        db = sqlite3.connect(self.path, timeout=60, isolation_level=None, check_same_thread=False)
        try:
            if db.execute("PRAGMA user_version").fetchall()[0][0] < 2:
                db.executescript(_SCHEMA)
            db.executescript(_SETTINGS)
        except BaseException:
            db.close()
            raise
        self._db = db
        return db

    def _failure(self, error: sqlite3.Error) -> StoreError:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _DAMAGE:
            return StoreError(f"the journal at {self.path} failed: {error}")
        self._on_damage()
        return StoreError(f"the journal at {self.path} is damaged ({error}); open the store again to rebuild it")

    def _query(self, sql: str, *values: Any) -> list[Any]:
        with self.lock:
            try:
                return (self._db or self._connect()).execute(sql, values).fetchall()
            except sqlite3.Error as error:
                raise self._failure(error) from error

    def _number(self, sql: str, *values: Any) -> int:
        rows = self._query(sql, *values)
        return rows[0][0] or 0 if rows else 0

    @contextlib.contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Keep other threads and processes out, and apply all of the block or none. It nests."""
        with self.lock:
            try:
                db = self._db or self._connect()
                if db.in_transaction:
                    yield db
                    return
                with db:
                    yield db.execute("BEGIN IMMEDIATE").connection
            except sqlite3.Error as error:
                raise self._failure(error) from error

    def write(self, pages: Sequence[StoredPage] = (), records: Sequence[Record] = (), backed: bool = False) -> None:
        rows = [(*page[:-1], encode(page.text)) for page in pages]
        with self.transaction() as db:
            if backed:  # an id is unique in the table, but one in a pack is not seen there
                records = [record for record in records if not self._in_packs(record.scope, record.id)]
            if rows:
                db.executemany(f"INSERT OR IGNORE INTO pages VALUES (NULL, {backed:d}, ?, ?, ?, ?, ?, ?)", rows)
            db.executemany(f"INSERT OR IGNORE INTO log VALUES (NULL, {backed:d}, ?, ?, ?, ?, ?)", records)

    # Reading

    def pages(self, session: str, ids: Sequence[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for start in range(0, len(ids), _BATCH):
            some = ids[start : start + _BATCH]
            sql = f"SELECT key, data FROM pages WHERE session = ? AND id IN ({_marks(some)})"
            found.update(self._query(sql, session, *some))
        return found

    def read(self, scope: str, kind: str, after: int = 0) -> Iterator[packs.Row]:
        """Records of one kind, each with its sequence number, in the order that they reached this journal."""
        sql = f"SELECT {_ROW} FROM log WHERE scope = ? AND kind = ? AND seq > ? ORDER BY seq LIMIT {_READ_ROWS}"
        while rows := self._query(sql, scope, kind, after):
            for row in rows:
                if row[1] == 2:
                    yield from (found for found in packs.unpack(scope, kind, row[-1]) if found[0] > after)
                else:
                    yield row[0], Record._make(row[2:])
            if len(rows) < _READ_ROWS:
                return
            after = rows[-1][0]

    def get(self, scope: str, id: str) -> Record | None:
        rows = self._query(f"SELECT {_ROW} FROM log WHERE id = ? AND backed < 2", id)
        return Record._make(rows[0][2:]) if rows else self._in_packs(scope, id)

    def last(self, scope: str, kind: str) -> Record | None:
        sql = f"SELECT {_ROW} FROM log WHERE scope = ? AND kind = ? ORDER BY seq DESC LIMIT 1"  # it is never packed
        return next((Record._make(row[2:]) for row in self._query(sql, scope, kind)), None)

    def newest(self, scope: str, kind: str, keys: Sequence[str]) -> str | None:
        """The id of the newest record under the last of `keys` that has any."""
        for end in range(len(keys), 0, -_BATCH):
            some = keys[max(0, end - _BATCH) : end]
            sql = (
                "SELECT key, id, max(seq) FROM log INDEXED BY log_by_key WHERE scope = ? AND kind = ? AND key != '' "
                f"AND key IN ({_marks(some)}) GROUP BY key"
            )
            found = {key: str(id) for key, id, _ in self._query(sql, scope, kind, *some)}
            later = list(itertools.takewhile(lambda key: key not in found, reversed(some)))  # noqa: B023
            if id := self._newest_packed(scope, kind, later) or (found and found[some[-1 - len(later)]]):
                return id
        return None

    def highest_id(self) -> str:
        return self._query("SELECT max(id) FROM log")[0][0] or ""

    def scopes(self, end: str = "max") -> dict[str, str]:
        """The id of each scope's last record; with `end="min"`, of its first."""
        ends = f"SELECT {end}(seq) FROM log GROUP BY scope, kind"
        id = "iif(backed = 2, key, id)"
        sql = f"SELECT scope, {end}({id}) FROM log WHERE seq IN ({ends}) AND id NOT LIKE '{UNTIMED}%' GROUP BY scope"
        return dict(self._query(sql))

    # Packs

    def _load_pack(self, seq: int, id: str) -> dict[str, Record]:
        """Its records by id. A pack never changes, so they can be kept."""
        rows = self._query("SELECT scope, kind, data FROM log WHERE seq = ? AND id = ?", seq, id)
        return {record.id: record for row in rows for _, record in packs.unpack(*row)}

    def _in_packs(self, scope: str, id: str) -> Record | None:
        sql = "SELECT seq, id FROM log WHERE backed = 2 AND scope = ? AND id >= ?2 AND key <= ?2"
        return next(filter(None, (self._pack_at(*row).get(id) for row in self._query(sql, scope, id))), None)

    def _newest_packed(self, scope: str, kind: str, keys: list[str]) -> str | None:
        """The id of the newest packed record under the first of `keys` that has any."""
        hashes = packs.key_hashes(scope, kind, keys)
        sql = f"SELECT hash, seq, id FROM packed_keys CROSS JOIN log USING (seq) WHERE hash IN ({_marks(hashes)})"
        places = self._query(sql, *hashes) if hashes else []
        for key, hash in zip(keys, hashes, strict=True) if places else ():
            for _, seq, id in sorted((place for place in places if place[0] == hash), reverse=True):
                for record in reversed(self._pack_at(seq, id).values()):
                    if (record.scope, record.kind, record.key) == (scope, kind, key):
                        return record.id
        return None

    def pack(self, spare: int) -> None:
        """Compress flushed records, but for the newest `spare`. Nobody else may be packing or erasing."""
        start, end = self.mark("packed"), min(self.mark("log"), self.end("log") - spare)
        if end - start <= spare:
            return
        groups = f"SELECT DISTINCT scope, kind FROM log NOT INDEXED WHERE seq > ? AND seq <= ? AND id > '{UNTIMED}~'"
        for scope, kind in self._query(groups, start, end):
            while rows := self._packable(scope, kind, end):
                ids, seq = sorted(record.id for _, record in rows), rows[-1][0]
                packed = seq, ids[-1], scope, kind, ids[0], packs.pack(rows)
                hashes = packs.key_hashes(scope, kind, [record.key for _, record in rows if record.key])
                with self.transaction() as db:
                    db.execute(f"DELETE {_LOOSE} AND seq <= ?", (scope, kind, seq))
                    db.execute("INSERT INTO log VALUES (?, 2, ?, ?, ?, ?, ?)", packed)
                    db.executemany(f"INSERT OR IGNORE INTO packed_keys VALUES (?, {seq})", zip(hashes))
        self.set_mark("packed", end)

    def _packable(self, scope: str, kind: str, end: int) -> list[packs.Row]:
        """The oldest loose records of a kind, if they are worth a pack. The newest of all stays out."""
        sizes = self._query(f"SELECT seq, length(data) {_LOOSE} ORDER BY seq LIMIT {_PACK_ROWS + 1}", scope, kind)
        sizes = [size for size in sizes[:-1] if size[0] <= end]
        if len(sizes) < _PACK_FEWEST:
            return []
        last = _reach(sizes, _PACK_BYTES)
        rows = self._query(f"SELECT {_ROW} {_LOOSE} AND seq <= ? ORDER BY seq", scope, kind, last)
        return [(row[0], Record._make(row[2:])) for row in rows]

    # Marks: small counters. "pages" and "log" say how far each table has been flushed.

    def mark(self, name: str) -> int:
        return self._number("SELECT value FROM marks WHERE name = ?", name)

    def set_mark(self, name: str, value: int) -> None:
        self._query("INSERT OR REPLACE INTO marks VALUES (?, ?)", name, value)

    # Flushing

    def end(self, table: str) -> int:
        return self._number(f"SELECT max(seq) FROM {table}")

    def unflushed(self, table: str, end: int) -> Iterator[tuple[list[StoredPage], list[Record], int]]:
        """A table's rows up to `end` that the backend lacks, in batches, each with the mark to set once it has them."""
        after = self.mark(table)
        while after < end:
            sql = f"SELECT seq, length(data) FROM {table} WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT {_BATCH_ROWS}"
            sizes = self._query(sql, after, end)
            last = _reach(sizes, _BATCH_BYTES) if sizes else end
            rows = self._query(f"SELECT * FROM {table} WHERE seq > ? AND seq <= ? AND NOT backed", after, last)
            if table == "pages":
                yield [StoredPage._make((*row[2:-1], decode(row[-1]))) for row in rows], [], last
            else:
                yield [], [Record._make(row[2:]) for row in rows], last
            after = last

    def renew(self, session: str, pages: Iterable[tuple[str, str]], older_than: int) -> None:
        """Move flushed pages, given by id and key, to the young end, so that `trim` spares them."""
        with self.transaction() as db:
            below = min(self.mark("pages"), self.end("pages") - older_than)
            db.executemany(
                "UPDATE pages SET seq = (SELECT max(seq) + 1 FROM pages), backed = 1 "
                "WHERE session = ? AND id = ? AND key = ? AND seq <= ?",
                [(session, *page, below) for page in pages],
            )

    def trim(self, rows: int, size: int) -> None:
        """Drop flushed pages, but for the newest `rows`, or as many of those as make `size` bytes."""
        sizes = self._query("SELECT seq, length(data) FROM pages ORDER BY seq DESC LIMIT ?", rows + 1)
        kept = min(rows, _fitting(sizes, size))
        if kept < len(sizes):
            self.set_mark("trimmed", 1)
        if sizes and not kept:  # the last row stays, emptied, or its number would be used again
            empty = "session = '', id = '', key = seq, previous = '', data = x'', text = x''"
            self._query(f"UPDATE pages SET {empty} WHERE seq = ? AND seq <= ?", sizes[0][0], self.mark("pages"))
        if (kept := max(1, kept)) < len(sizes):
            oldest = f"SELECT seq FROM pages WHERE seq <= ? ORDER BY seq LIMIT {_BATCH}"  # a few at a time: steps wait
            while self._query(
                f"DELETE FROM pages WHERE seq IN ({oldest}) RETURNING seq", min(sizes[kept][0], self.mark("pages"))
            ):
                pass

    def erase(self, scopes: Sequence[str], tombstones: Sequence[Record]) -> None:
        """Delete these scopes. `scrub` then removes what the file still holds of them."""
        with self.transaction():
            self.write(records=tombstones, backed=True)  # first, so that no sequence number is used again
            for scope in scopes:
                self._query("DELETE FROM pages WHERE session = ?", scope)
                self._query("DELETE FROM log WHERE scope = ?", scope)
                self._query("DELETE FROM marks WHERE name = ?", f"pulled {scope}")
            self._query("DELETE FROM packed_keys WHERE seq NOT IN (SELECT seq FROM log WHERE backed = 2)")
            self._pack_at.cache_clear()
            self.set_mark("pages", min(self.mark("pages"), self.end("pages")))
            self.set_mark("erasures", self.mark("erasures") + 1)

    # The file

    def checkpoint(self, mode: str = "PASSIVE") -> bool:
        """Move the write-ahead log into the file, and so make it safe from a power cut. False if kept from it."""
        return not self._number(f"PRAGMA wal_checkpoint({mode})")

    def scrub(self) -> None:
        self._query("VACUUM")
        if not any(self.checkpoint("TRUNCATE") for _ in range(100)):  # it gives way at once to another checkpoint
            raise StoreError(f"another process is keeping erased data in {self.path}-wal; try again")

    def shrink(self) -> None:
        """Give back the room that is no longer needed, if that is a good part of the file."""
        if self._number("PRAGMA freelist_count") > self._number("PRAGMA page_count") // 4:
            self._query("UPDATE pages SET text = x'' WHERE seq <= ?", self.mark("pages"))  # only a flush reads it
            self._query("VACUUM")

    def disconnect(self, refusal: str = "") -> None:
        """Close the connection: until the next use, or with a `refusal` for good."""
        with self.lock:
            self._refusal = self._refusal or refusal
            if self._db and (refusal or self.path != MEMORY):
                self._db.close()
                self._db = None


def _marks(values: Sequence[object]) -> str:
    return ",".join("?" * len(values))


def _reach(rows: list[tuple[int, int]], size: int) -> int:
    """The sequence number with which these rows first pass `size`, or else the last."""
    return rows[min(_fitting(rows, size), len(rows) - 1)][0]


def _fitting(rows: list[tuple[int, int]], size: int) -> int:
    """How many of these rows of a sequence number and a size fit in `size`."""
    return sum(total <= size for total in itertools.accumulate(row[1] for row in rows))
