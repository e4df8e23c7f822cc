"""LanceDB. Importing this module takes seconds, so only the store does, and only when it must."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import lancedb
import pyarrow as pa
import tenacity
from filelock import FileLock
from lancedb.expr import col
from lancedb.index import FTS, BTree
from lancedb.query import MatchQuery

from pager.backends.base import Match, Record, StoredPage

CHUNK = 1000
_KEY = pa.field("row", pa.string(), nullable=False, metadata={"lance-schema:unenforced-primary-key": "true"})
_PAGES = pa.schema(
    [_KEY, *((name, pa.string()) for name in ("session", "key", "id", "previous", "text"))]
    + [("start", pa.int64()), ("data", pa.large_binary())]
)
_LOG = pa.schema([_KEY, *((name, pa.string()) for name in ("scope", "kind", "key")), ("data", pa.large_binary())])
_TRANSIENT = ("Retryable commit conflict", "Incompatible transaction", "Not found", "error sending request")

_retry = tenacity.retry(
    retry=tenacity.retry_if_exception(lambda error: any(sign in str(error) for sign in _TRANSIENT)),
    stop=tenacity.stop_after_attempt(4),
    wait=tenacity.wait_random_exponential(0.05, 1),
    reraise=True,
)


class LanceBackend:
    """Two tables: `pages`, a row for each chunk of a page's text, and `log`."""

    def __init__(self, uri: str, lock: Path) -> None:
        self._db = lancedb.connect(uri, read_consistency_interval=timedelta(0))
        with FileLock(lock):  # racing creators overwrite each other
            text = FTS(max_token_length=128, remove_stop_words=False)
            self._pages = self._table("pages", _PAGES, {"id": BTree(), "text": text})
            self._log = self._table("log", _LOG, {})

    def _table(self, name: str, schema: Any, indexes: dict[str, Any]) -> Any:
        options = {"local_fsync": "true"}
        try:
            table = self._db.open_table(name, storage_options=options)
        except ValueError as error:
            if "was not found" not in str(error):
                raise
            table = self._db.create_table(name, schema=schema, storage_options=options)
        for column in indexes.keys() - {index.columns[0] for index in table.list_indices()}:
            table.create_index(column, config=indexes[column])
        return table

    @_retry
    def write(self, pages: Sequence[StoredPage], records: Sequence[Record]) -> None:
        chunks = [
            (f"{page.session}/{page.key}/{start}", *page[:4], _clean(page.text[start : start + CHUNK + 100]), start)
            + (None if start else page.data,)
            for page in pages
            for start in range(0, len(page.text) or 1, CHUNK)
        ]
        for table, schema, rows in ((self._pages, _PAGES, chunks), (self._log, _LOG, records)):
            if rows:
                batch = pa.table(list(zip(*rows, strict=True)), schema=schema)
                table.merge_insert("row").when_not_matched_insert_all().execute(batch)

    @_retry
    def pages(self, session: str, ids: Sequence[str]) -> dict[str, bytes]:
        wanted = (col("session") == session) & col("id").isin(list(ids)) & (col("start") == 0)
        return {row["key"]: row["data"] for row in self._pages.search().where(wanted).select(["key", "data"]).to_list()}

    def records(self, scope: str) -> Iterator[Record]:
        rows = self._log.search().where(col("scope") == scope).to_arrow().sort_by("row")
        return map(Record._make, zip(*rows.to_pydict().values(), strict=True))

    @_retry
    def search(self, session: str, query: str, limit: int) -> list[Match]:
        found = self._pages.search(MatchQuery(_clean(query), "text")).where(col("session") == session)
        best: dict[str, Match] = {}
        for row in found.select(["key", "start", "_score"]).limit(4 * limit).to_list():
            best.setdefault(row["key"], Match(row["key"], row["start"], row["start"] + CHUNK + 100, row["_score"]))
        return list(best.values())[:limit]


def _clean(text: str) -> str:
    return text.encode("utf-8", "replace").decode()
