"""LanceDB. Importing this module takes seconds, so only the store does, and only when it must."""

import contextlib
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

from pager.backends import tables
from pager.backends.base import Match, Record, StoredPage
from pager.backends.tables import packed
from pager.backends.terms import with_terms
from pager.errors import StoreError

CHUNK, OVERLAP = 1000, 130
LONGEST_QUERY = 4000

_PLACE = [packed("session"), packed("key"), packed("previous"), ("start", pa.int32()), ("end", pa.int32())]
_PAGES = tables.schema_of(*_PLACE, packed("id"), packed("text"), packed("data", pa.large_binary()))
_LOG = tables.schema_of(packed("scope"), packed("kind"), packed("key"), packed("data", pa.large_binary()))
_TEXT = FTS(max_token_length=OVERLAP, remove_stop_words=False, stem=True)
_INDEXES = {
    "pages": {"row": BTree(), "session": BTree(), "id": BTree(), "text": _TEXT},
    "log": {"row": BTree(), "scope": BTree()},
    "vectors": {"session": BTree()},
}


class LanceBackend:
    """`pages` has a row for each chunk of a page's text, and `log` one for each record.

    `lock` must keep out other processes that create tables, since racing creators overwrite each other.
    """

    def __init__(
        self,
        uri: str,
        storage_options: dict[str, str] | None = None,
        lock: Callable[[], AbstractContextManager[Any]] = contextlib.nullcontext,
        create: bool = True,
    ) -> None:
        self._local, self._lock = "://" not in uri, lock
        self._db = lancedb.connect(uri, read_consistency_interval=timedelta(0), storage_options=storage_options or None)
        self._tables: dict[str, Any] = {}
        found = [tables.existing(self._db, name) for name in ("pages", "log")]  # refuse before changing anything
        if not create and all(table is None for table in found):
            raise StoreError(f"there is no store at {uri}")
        self._pages, self._log = self._table("pages", _PAGES), self._table("log", _LOG)

    def _table(self, name: str, schema: Any) -> Any:
        if name not in self._tables:
            with self._lock():
                if (table := tables.existing(self._db, name)) is None:
                    table = tables.create(self._db, name, schema, versioned_rows=name == "log")
                    if self._local:
                        Path(self._db.uri, f"{name}.lance").chmod(0o700)
                tables.index(table, _indexes(name))
                self._tables[name] = table
        return self._tables[name]

    def vectors(self, name: str, size: int) -> tuple[Any, Any]:
        """The table of one embedder's vectors, and its schema."""
        schema = tables.schema_of(*_PLACE, ("vector", pa.list_(pa.float32(), size)))
        return self._table(f"vectors-{name}-{size}", schema), schema

    def chunks(self, wanted: Any, columns: list[str]) -> Any:
        return tables.scan(self._pages, wanted, columns)

    def write(self, pages: Sequence[StoredPage], records: Sequence[Record]) -> None:
        tables.insert(self._pages, _PAGES, [row for page in pages for row in _rows(page)])
        tables.insert(self._log, _LOG, records)

    def pages(self, session: str, ids: Sequence[str]) -> dict[str, bytes]:
        # Only a page's first chunk has an id.
        rows = self.chunks((col("session") == session) & col("id").isin(list(ids) or [""]), ["key", "data"])
        return dict(zip(*rows.to_pydict().values(), strict=True))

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
        words = MatchQuery(with_terms(query[:LONGEST_QUERY]), "text")
        return tables.best_pages(lambda: self._pages.search(words), "_score", session, limit) if query.strip() else []

    def scopes(self) -> dict[str, str]:
        rows = (
            tables.scan(self._log, col("scope") != "", ["scope", "row"]).group_by("scope").aggregate([("row", "max")])
        )
        return dict(zip(rows["scope"].to_pylist(), rows["row_max"].to_pylist(), strict=True))

    def forget(self, scopes: Sequence[str]) -> None:
        for name, table in self._all():
            tables.purge(table, "scope" if name == "log" else "session", scopes, _indexes(name), self._local)

    def tidy(self, keep: timedelta) -> None:
        for _, table in self._all():
            tables.tidy(table, keep)

    def _all(self) -> Iterator[tuple[str, Any]]:
        for name in self._db.list_tables().tables:
            ours = name in ("pages", "log") or name.startswith("vectors-")
            if ours and (table := self._tables.get(name, None)) is None:
                table = tables.existing(self._db, name)
            if ours and table is not None:
                yield name, table


def _indexes(table: str) -> dict[str, Any]:
    return _INDEXES[table.partition("-")[0]]


def _rows(page: StoredPage) -> Iterator[tuple[Any, ...]]:
    for start in range(0, max(1, len(page.text) - OVERLAP), CHUNK):
        text = page.text[start : start + CHUNK + OVERLAP]
        place = (page.session, page.key, page.previous, start, start + len(text))
        id, data = (None, None) if start else (page.id, page.data)
        yield f"{page.session}/{page.key}/{start}", *place, id, with_terms(text), data
