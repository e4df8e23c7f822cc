"""LanceDB. Importing this module takes seconds, so only the store does, and only when it must."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import timedelta
from pathlib import Path
from typing import Any

import lancedb
import pyarrow as pa
from lancedb.expr import col
from lancedb.index import FTS, BTree
from lancedb.query import MatchQuery

from pager.backends import chunks, tables
from pager.backends.base import Match, Record, StoredPage
from pager.backends.tables import packed
from pager.backends.terms import query_words
from pager.errors import StoreError

VOLUME_ROWS = 40_000
"""Indexing new rows rewrites a table's whole text index. So past this size, a local store starts another table."""

_SETTLE_SECONDS = 1
"""No lock spans machines. So a table that is just being made is left alone until any rival creator has finished."""
_LOG = tables.schema_of(packed("scope"), packed("kind"), packed("key"), packed("data", pa.large_binary()))
_TEXT = FTS(max_token_length=chunks.OVERLAP, remove_stop_words=False, stem=True, num_workers=1)
_INDEXES = {
    "pages": {"row": BTree(), "session": BTree(), "id": BTree(), "previous": BTree(), "text": _TEXT},
    "log": {"row": BTree(), "scope": BTree()},
    "vectors": {"session": BTree()},
}


class LanceBackend:
    """The volumes `pages`, `pages-1`... have a row for each chunk of a page's text, and `log` one for each record.

    `lock` must keep out other processes that create tables, since racing creators overwrite each other.
    """

    def __init__(
        self,
        uri: str,
        storage_options: dict[str, str] | None = None,
        lock: Callable[[], AbstractContextManager[Any]] = contextlib.nullcontext,
        create: bool = True,
    ) -> None:
        self._folder, self._lock = None if "://" in uri else Path(uri), lock
        self._unlocked = not self._folder and not uri.startswith("memory://")
        """Whether other machines, which no lock keeps out, may be creating the tables too."""
        caches = lancedb.Session(index_cache_size_bytes=32 * 2**20, metadata_cache_size_bytes=8 * 2**20)  # not 7 GB
        self._db = lancedb.connect(
            uri, read_consistency_interval=timedelta(0), storage_options=storage_options or None, session=caches
        )
        self._tables: dict[str, Any] = {}
        self._sessions: dict[int, frozenset[str]] = {}
        """Of each full volume."""
        self._last = 0
        found = [tables.existing(self._db, name) for name in ("pages", "log")]  # refuse before changing anything
        if not create and all(table is None for table in found):
            raise StoreError(f"there is no store at {uri}")
        self._log = self._table("log", _LOG)
        self._volume(0)

    def _table(self, name: str, schema: Any) -> Any:
        if name not in self._tables:
            with self._lock():
                if (table := tables.existing(self._db, name)) is None:
                    table = tables.create(self._db, name, schema)
                    if self._folder:
                        (self._folder / f"{name}.lance").chmod(0o700)
                if self._unlocked and not table.list_indices():
                    time.sleep(_SETTLE_SECONDS)
                tables.index(table, _indexes(name))
                self._tables[name] = table
        return self._tables[name]

    def _volume(self, number: int) -> Any:
        return self._table(f"pages-{number}" if number else "pages", chunks.SCHEMA)

    def _newest(self) -> int:
        last = self._last
        while self._folder and (self._folder / f"pages-{last + 1}.lance").exists():
            self._last = last = last + 1
        return last

    def _volumes(self, session: str) -> list[Any]:
        """Those that may hold pages of the session."""
        last = self._newest()
        for number in range(last):
            if number not in self._sessions:
                names = tables.scan(self._volume(number), col("start") == 0, ["session"])["session"].unique()
                self._sessions[number] = frozenset(names.to_pylist())
        return [self._volume(n) for n in range(last + 1) if n == last or session in self._sessions[n]]

    def turn_over(self) -> None:
        """Start a new volume if the last is full. No write may be under way, nor due to be repeated."""
        if self._folder and self._volume(last := self._newest()).count_rows() >= VOLUME_ROWS:
            self._volume(last + 1)

    def vectors(self, name: str, size: int) -> tuple[Any, Any]:
        """The table of one embedder's vectors, and its schema."""
        schema = tables.schema_of(*chunks.PLACE, ("vector", pa.list_(pa.float32(), size)))
        return self._table(f"vectors-{name}-{size}", schema), schema

    def chunks(self, session: str, wanted: Any, columns: list[str]) -> Any:
        wanted &= col("session") == session
        return pa.concat_tables(tables.scan(volume, wanted, columns) for volume in self._volumes(session))

    def write(self, pages: Sequence[StoredPage], records: Sequence[Record]) -> None:
        rows = [row for page in pages for row in chunks.rows_of(page)]
        tables.insert(self._volume(self._newest()), chunks.SCHEMA, rows)
        tables.insert(self._log, _LOG, records)

    def pages(self, session: str, ids: Sequence[str]) -> dict[str, bytes]:
        return chunks.originals(self.chunks(session, col("id").isin(list(ids)), chunks.CONTENT)) if ids else {}

    def records(self, scope: str, cursor: int = 0) -> tuple[list[Record], int]:
        version = self._log.version
        if version == cursor:
            return [], cursor
        wanted = col("scope") == scope
        if 0 < cursor < version:
            wanted &= col("_row_created_at_version") > cursor
        rows = tables.scan(self._log, wanted, _LOG.names).sort_by("row")
        return list(map(Record, *rows.to_pydict().values())), version

    def search(self, session: str, query: str, limit: int) -> list[Match]:
        words, found = " ".join(query_words(query)), []
        for volume in self._volumes(session) if words else ():
            search = functools.partial(volume.search, MatchQuery(words, "text"))
            rarest = math.log(volume.count_rows() + 2)  # scores grow with a volume's size
            found += [m._replace(score=m.score / rarest) for m in tables.best_pages(search, "_score", session, limit)]
        best = {match.key: match for match in sorted(found, key=lambda match: match.score)}
        return sorted(best.values(), key=lambda match: -match.score)[:limit]

    def around(self, session: str, matches: Sequence[Match]) -> list[Match]:
        near = col("row").isin([chunks.row_name(session, match.previous, 0) for match in matches])
        near |= col("previous").isin([match.key for match in matches])
        rows = self.chunks(session, near & (col("start") == 0) & (col("end") > 0), tables.MATCH_COLUMNS)
        return [Match(score=0, **row) for row in rows.to_pylist()]

    def scopes(self) -> dict[str, str]:
        rows = tables.scan(self._log, col("scope") != "", ["scope", "row"])
        last = rows.group_by("scope").aggregate([("row", "max")])
        return dict(zip(last["scope"].to_pylist(), last["row_max"].to_pylist(), strict=True))

    def forget(self, scopes: Sequence[str]) -> None:
        for name, table in self._all():
            tables.purge(table, "scope" if name == "log" else "session", scopes, _indexes(name), bool(self._folder))

    def tidy(self, keep: timedelta) -> None:
        for _, table in self._all():
            tables.tidy(table, keep)

    def _all(self) -> Iterator[tuple[str, Any]]:
        for name in self._db.list_tables().tables:
            if name.partition("-")[0] in _INDEXES:
                table = self._tables[name] if name in self._tables else tables.existing(self._db, name)
                if table is not None:  # its creator may have been killed
                    yield name, table


def _indexes(table: str) -> dict[str, Any]:
    return _INDEXES[table.partition("-")[0]]
