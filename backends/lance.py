"""LanceDB. Importing this module takes seconds, so only the store does, and only when it must."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import timedelta
from pathlib import Path
from typing import Any

import lancedb
import pyarrow as pa
from lancedb.expr import col

from pager.backends import chunks, exits, tables, volumes
from pager.backends.base import Match, Record, StoredPage
from pager.backends.tables import bulky, packed
from pager.backends.terms import query_words
from pager.backends.volumes import Volume
from pager.errors import StoreError

VOLUME_ROWS = 28_000
"""Indexing new rows rewrites a table's whole text index. So past this size, a local store starts another table."""

_LOG = tables.schema_of(packed("scope"), packed("kind"), packed("key"), bulky("data", pa.large_binary()))
_INDEXED = {"pages": ["session", "id", "text"], "log": ["row", "scope"], "vectors": ["session"]}
_UNBOUNDED = ["row", "key", "previous"]
"""A volume is small enough to scan for these. An object store's one table of pages is not."""
_SIGNPOST = "pages"


class LanceBackend:
    """The volumes `pages`, `pages-1`... have a row for each chunk of a page's text, and `log` one for each record.

    Racing creators of a table overwrite each other. In a folder, `lock` must keep them out. No lock spans machines, so
    on an object store each makes tables with a suffix of its own, and an empty `pages` says whose came first.
    """

    def __init__(
        self,
        uri: str,
        storage_options: dict[str, str] | None = None,
        lock: Callable[[], AbstractContextManager[Any]] = contextlib.nullcontext,
        create: bool = True,
    ) -> None:
        self._folder, self._lock = None if "://" in uri else Path(uri), lock
        caches = lancedb.Session(index_cache_size_bytes=64 * 2**20, metadata_cache_size_bytes=8 * 2**20)  # not 7 GB
        self._db = lancedb.connect(
            uri, read_consistency_interval=timedelta(0), storage_options=storage_options or None, session=caches
        )
        self._tables: dict[str, Any] = {}
        self._known: dict[int, Volume] = {}
        self._last, self._suffix = 0, ""
        found = [tables.existing(self._db, name) for name in ("pages", "log")]  # refuse before changing anything
        if not create and all(table is None for table in found):
            raise StoreError(f"there is no store at {uri}")
        if not self._folder and (found[0] is None or "text" not in found[0].schema.names):  # or it is of format 1
            self._suffix = self._agreed_suffix(new=found[0] is None)
        self._log = self._table("log" + self._suffix, _LOG)
        self._volume(0)

    def _agreed_suffix(self, new: bool) -> str:
        ours = f"-{os.urandom(8).hex()}"
        made = {"log" + ours: _LOG, "pages" + ours: chunks.SCHEMA} if new else {}
        for name, schema in made.items():
            self._table(name, schema)
        suffix = tables.agree(self._db, _SIGNPOST, {"pager-format": "2", "suffix": ours}).get("suffix", "")
        for name in made if suffix != ours else ():
            self._db.drop_table(name)
            del self._tables[name]
        return suffix

    def _table(self, name: str, schema: Any) -> Any:
        if name not in self._tables:
            with self._lock():
                if (table := tables.existing(self._db, name)) is None:
                    table = tables.create(self._db, name, schema)
                    if self._folder:
                        (self._folder / f"{name}.lance").chmod(0o700)
                more = _UNBOUNDED if schema is chunks.SCHEMA and not self._folder else []
                tables.index(table, _INDEXED[name.partition("-")[0]] + more)
                self._tables[name] = table
        return self._tables[name]

    def _volume(self, number: int) -> Volume:
        if number not in self._known:
            name = f"pages-{number}" if number else "pages" + self._suffix
            self._known[number] = Volume(
                self._table(name, chunks.SCHEMA), self._folder and self._folder / f"{name}.lance"
            )
        return self._known[number]

    def _newest(self) -> int:
        last = self._last
        while self._folder and (self._folder / f"pages-{last + 1}.lance").exists():
            self._last = last = last + 1
        return last

    def _volumes(self, session: str) -> list[Volume]:
        """Those that may hold pages of the session. The newest always may."""
        every = [self._volume(number) for number in range(self._newest() + 1)]
        for volume in every[:-1]:
            volume.full = True
        return [volume for volume in every if volume.may_hold(session)]

    def turn_over(self) -> None:
        """Start a new volume if the last is full. No write may be under way, nor due to be repeated."""
        if self._folder and self._volume(last := self._newest()).table.count_rows() >= VOLUME_ROWS:
            self._volume(last + 1)

    def vectors(self, name: str, size: int) -> tuple[Any, Any]:
        """The table of one embedder's vectors, and its schema."""
        schema = tables.schema_of(*chunks.PLACE, ("vector", pa.list_(pa.float32(), size)))
        return self._table(f"vectors-{name}-{size}", schema), schema

    def chunks(self, session: str, wanted: Any, columns: list[str]) -> Any:
        return pa.concat_tables(volume.scan(session, wanted, columns) for volume in self._volumes(session))

    def write(self, pages: Sequence[StoredPage], records: Sequence[Record]) -> None:
        rows = [row for page in pages for row in chunks.rows_of(page)]
        tables.insert(self._volume(self._newest()).table, chunks.SCHEMA, rows)
        tables.insert(self._log, _LOG, records)

    def pages(self, session: str, ids: Sequence[str]) -> dict[str, bytes]:
        found = volumes.each(lambda volume: volume.pages(session, ids), self._volumes(session)) if ids else []
        return {key: data for pages in found for key, data in pages.items()}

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
        words = " ".join(query_words(query))
        return volumes.search(self._volumes(session), session, words, limit) if words else []

    def around(self, session: str, matches: Sequence[Match]) -> list[Match]:
        before, keys = [match.previous for match in matches], [match.key for match in matches]
        return [match for volume in self._volumes(session) for match in volume.around(session, keys, before)]

    def scopes(self) -> dict[str, str]:
        rows = tables.scan(self._log, col("scope") != "", ["scope", "row"])
        last = rows.group_by("scope").aggregate([("row", "max")])
        return dict(zip(last["scope"].to_pylist(), last["row_max"].to_pylist(), strict=True))

    def forget(self, scopes: Sequence[str]) -> None:
        for name, table in self._all():
            tables.purge(table, "scope" if name.startswith("log") else "session", scopes, bool(self._folder))

    def tidy(self, keep: timedelta) -> None:
        for _, table in self._all():
            exits.before_use()
            tables.tidy(table, keep)

    def _all(self) -> Iterator[tuple[str, Any]]:
        for name in self._db.list_tables().tables:
            kind = name.partition("-")[0]
            # The rest are the signpost, and the empty tables of a creator that lost the race.
            if kind in _INDEXED and (not self._suffix or kind == "vectors" or name == kind + self._suffix):
                table = self._tables[name] if name in self._tables else tables.existing(self._db, name)
                if table is not None:  # its creator may have been killed
                    yield name, table
