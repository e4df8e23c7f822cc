"""The hot store: one SQLite file that every process on a machine shares."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from pager.backends.base import Record, StoredPage
from pager.backends.clock import UNTIMED
from pager.backends.database import Database, fitting, placeholders, reach
from pager.backends.packs import PACK, Packs, Row, unpack
from pager.data import decode, encode

# `backed` marks a row that need not go to the backend.
_SCHEMA = f"""
PRAGMA journal_mode=WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS pages (
    seq INTEGER PRIMARY KEY, backed INTEGER, session TEXT, key TEXT, id TEXT, previous TEXT, data BLOB, text BLOB);
CREATE UNIQUE INDEX IF NOT EXISTS pages_by_id ON pages (session, id, key);
CREATE TABLE IF NOT EXISTS log (
    seq INTEGER PRIMARY KEY, backed INTEGER, id TEXT UNIQUE, scope TEXT, kind TEXT, key TEXT, data BLOB);
CREATE INDEX IF NOT EXISTS log_by_kind ON log (scope, kind);
CREATE INDEX IF NOT EXISTS log_by_key ON log (scope, kind, key) WHERE key != '';
CREATE INDEX IF NOT EXISTS log_packs ON log (scope, id, key) WHERE backed = {PACK};
CREATE TABLE IF NOT EXISTS packed_keys (hash INTEGER, seq INTEGER, PRIMARY KEY (hash, seq)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS marks (name TEXT PRIMARY KEY, value INTEGER) WITHOUT ROWID;
PRAGMA user_version=2;
COMMIT;
"""
_ROW = "seq, backed, id, scope, kind, key, data"
_BATCH, _READ_ROWS = 500, 100
_BATCH_ROWS, _BATCH_BYTES = 5000, 16 * 2**20


class Journal(Database):
    """Holds the whole log, and the pages that are new or not yet in the backend."""

    schema, version = _SCHEMA, 2

    def __init__(self, path: str, on_damage: Callable[[], None] = lambda: None) -> None:
        super().__init__(path, on_damage)
        self._packs = Packs(self)

    def write(self, pages: Sequence[StoredPage] = (), records: Sequence[Record] = (), backed: bool = False) -> None:
        rows = [(*page[:-1], encode(page.text)) for page in pages]
        with self.transaction() as db:
            if backed:  # an id is unique in the table, but one in a pack is not seen there
                records = [record for record in records if not self._packs.get(record.scope, record.id)]
            if rows:
                db.executemany(f"INSERT OR IGNORE INTO pages VALUES (NULL, {backed:d}, ?, ?, ?, ?, ?, ?)", rows)
            db.executemany(f"INSERT OR IGNORE INTO log VALUES (NULL, {backed:d}, ?, ?, ?, ?, ?)", records)

    # Reading

    def pages(self, session: str, ids: Sequence[str]) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for start in range(0, len(ids), _BATCH):
            some = ids[start : start + _BATCH]
            sql = f"SELECT key, data FROM pages WHERE session = ? AND id IN ({placeholders(some)})"
            found.update(self.query(sql, session, *some))
        return found

    def read(self, scope: str, kind: str, after: int = 0) -> Iterator[Row]:
        """Records of one kind, each with its sequence number, in the order that they reached this journal."""
        sql = f"SELECT {_ROW} FROM log WHERE scope = ? AND kind = ? AND seq > ? ORDER BY seq LIMIT {_READ_ROWS}"
        while rows := self.query(sql, scope, kind, after):
            for row in rows:
                if row[1] == PACK:
                    yield from (found for found in unpack(scope, kind, row[-1]) if found[0] > after)
                else:
                    yield row[0], Record._make(row[2:])
            if len(rows) < _READ_ROWS:
                return
            after = rows[-1][0]

    def get(self, scope: str, id: str) -> Record | None:
        rows = self.query(f"SELECT {_ROW} FROM log WHERE id = ? AND backed < {PACK}", id)
        return Record._make(rows[0][2:]) if rows else self._packs.get(scope, id)

    def last(self, scope: str, kind: str) -> Record | None:
        sql = f"SELECT {_ROW} FROM log WHERE scope = ? AND kind = ? ORDER BY seq DESC LIMIT 1"  # it is never packed
        return next((Record._make(row[2:]) for row in self.query(sql, scope, kind)), None)

    def newest(self, scope: str, kind: str, keys: Sequence[str]) -> str | None:
        """The id of the newest record under the last of `keys` that has any."""
        for end in range(len(keys), 0, -_BATCH):
            some = keys[max(0, end - _BATCH) : end]
            sql = (
                "SELECT key, id, max(seq) FROM log INDEXED BY log_by_key WHERE scope = ? AND kind = ? AND key != '' "
                f"AND key IN ({placeholders(some)}) GROUP BY key"
            )
            found = {key: str(id) for key, id, _ in self.query(sql, scope, kind, *some)}
            later = list(itertools.takewhile(lambda key: key not in found, reversed(some)))  # noqa: B023
            if id := self._packs.newest(scope, kind, later) or (found and found[some[-1 - len(later)]]):
                return id
        return None

    def highest_id(self) -> str:
        return self.query("SELECT max(id) FROM log")[0][0] or ""

    def scopes(self, end: str = "max") -> dict[str, str]:
        """The id of each scope's last record; with `end="min"`, of its first."""
        ends = f"SELECT {end}(seq) FROM log GROUP BY scope, kind"
        id = f"iif(backed = {PACK}, key, id)"
        sql = f"SELECT scope, {end}({id}) FROM log WHERE seq IN ({ends}) AND id NOT LIKE '{UNTIMED}%' GROUP BY scope"
        return dict(self.query(sql))

    # Marks: small counters. "pages" and "log" say how far each table has been flushed.

    def mark(self, name: str) -> int:
        return self.number("SELECT value FROM marks WHERE name = ?", name)

    def set_mark(self, name: str, value: int) -> None:
        self.query("INSERT OR REPLACE INTO marks VALUES (?, ?)", name, value)

    # Flushing

    def end(self, table: str) -> int:
        return self.number(f"SELECT max(seq) FROM {table}")

    def unflushed(self, table: str, end: int) -> Iterator[tuple[list[StoredPage], list[Record], int]]:
        """A table's rows up to `end` that the backend lacks, in batches, each with the mark to set once it has them."""
        after = self.mark(table)
        while after < end:
            sql = f"SELECT seq, length(data) FROM {table} WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT {_BATCH_ROWS}"
            sizes = self.query(sql, after, end)
            last = reach(sizes, _BATCH_BYTES) if sizes else end
            rows = self.query(f"SELECT * FROM {table} WHERE seq > ? AND seq <= ? AND NOT backed", after, last)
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
        sizes = self.query("SELECT seq, length(data) FROM pages ORDER BY seq DESC LIMIT ?", rows + 1)
        kept = min(rows, fitting(sizes, size))
        if kept < len(sizes):
            self.set_mark("trimmed", 1)
        if sizes and not kept:  # the last row stays, emptied, or its number would be used again
            empty = "session = '', id = '', key = seq, previous = '', data = x'', text = x''"
            self.query(f"UPDATE pages SET {empty} WHERE seq = ? AND seq <= ?", sizes[0][0], self.mark("pages"))
        if (kept := max(1, kept)) < len(sizes):
            oldest = f"SELECT seq FROM pages WHERE seq <= ? ORDER BY seq LIMIT {_BATCH}"  # a few at a time: steps wait
            while self.query(
                f"DELETE FROM pages WHERE seq IN ({oldest}) RETURNING seq", min(sizes[kept][0], self.mark("pages"))
            ):
                pass

    def pack(self, spare: int) -> None:
        """Compress flushed records, but for the newest `spare`. Nobody else may be packing or erasing."""
        start, end = self.mark("packed"), min(self.mark("log"), self.end("log") - spare)
        if end - start <= spare:
            return
        groups = f"SELECT DISTINCT scope, kind FROM log NOT INDEXED WHERE seq > ? AND seq <= ? AND id > '{UNTIMED}~'"
        for scope, kind in self.query(groups, start, end):
            self._packs.make(scope, kind, end)
        self.set_mark("packed", end)

    def erase(self, scopes: Sequence[str], tombstones: Sequence[Record]) -> None:
        """Delete these scopes. `scrub` then removes what the file still holds of them."""
        with self.transaction():
            self.write(records=tombstones, backed=True)  # first, so that no sequence number is used again
            for scope in scopes:
                self.query("DELETE FROM pages WHERE session = ?", scope)
                self.query("DELETE FROM log WHERE scope = ?", scope)
                self.query("DELETE FROM marks WHERE name = ?", f"pulled {scope}")
            self._packs.forget_deleted()
            self.set_mark("pages", min(self.mark("pages"), self.end("pages")))
            self.set_mark("erasures", self.mark("erasures") + 1)

    def shrink(self) -> None:
        """Give back the room that is no longer needed, if that is a good part of the file."""
        if self.number("PRAGMA freelist_count") > self.number("PRAGMA page_count") // 4:
            self.query("UPDATE pages SET text = x'' WHERE seq <= ?", self.mark("pages"))  # only a flush reads it
            self.query("VACUUM")
