"""One LanceDB table, looked after: its format, indexes, retries, compaction and erasure."""

import ctypes
import platform
from collections.abc import Callable, Iterable, Sequence
from datetime import timedelta
from typing import Any

import pyarrow as pa
import tenacity
from lancedb.expr import col

from pager.backends.base import FORMAT, Match
from pager.backends.folder import check_format

ROW = pa.field("row", pa.string(), nullable=False, metadata={"lance-schema:unenforced-primary-key": "true"})
MATCH_COLUMNS = ["key", "start", "end", "previous"]

_OPTIONS = {"local_fsync": "true"}
_PACKING = {"compression": "zstd", "structural-encoding": "miniblock", "minichunk-size": "32000"}  # many rows at once
_TRANSIENT = ("Retryable commit conflict", "Incompatible transaction", "Not found", "not found", "No such file")

retry = tenacity.retry(
    retry=tenacity.retry_if_exception(lambda error: any(sign in str(error) for sign in _TRANSIENT)),
    stop=tenacity.stop_after_attempt(5),
    wait=tenacity.wait_random_exponential(0.05, 1),
    reraise=True,
)
"""For what meets another writer's commit, or a version that was cleaned away while it read."""

_NO_TIME = timedelta(milliseconds=1)  # LanceDB warns of 0, for the sake of readers that do not retry


def schema_of(*fields: Any) -> Any:
    return pa.schema([ROW, *fields], metadata={"pager-format": str(FORMAT)})


def packed(name: str, type: Any = None) -> Any:
    """A compressed column, of strings by default."""
    return pa.field(name, type or pa.string(), metadata={f"lance-encoding:{k}": v for k, v in _PACKING.items()})


def existing(db: Any, name: str) -> Any:
    """The table, if there is one. It must be of a format that this version reads."""
    try:
        table = db.open_table(name, storage_options=_OPTIONS)
    except ValueError as error:
        if "was not found" not in str(error):
            raise
        return None
    version = (table.schema.metadata or {}).get(b"pager-format", b"")
    check_format(int(version) if version.isdigit() else None, db.uri)
    return table


def create(db: Any, name: str, schema: Any) -> Any:
    # With stable row ids, compaction leaves the indexes alone, and each row knows the version that added it.
    options = _OPTIONS | {"new_table_enable_stable_row_ids": "true"}
    return db.create_table(name, schema=schema, storage_options=options, exist_ok=True)


@retry
def index(table: Any, indexes: dict[str, Any]) -> None:
    """Build those that are missing."""
    for column in sorted(indexes.keys() - {index.columns[0] for index in table.list_indices()}):
        table.create_index(column, config=indexes[column])


@retry
def insert(table: Any, schema: Any, rows: Iterable[Sequence[Any]]) -> None:
    """Add the rows whose first value is new."""
    # LanceDB would insert both of two equal rows in one batch.
    if unique := list({row[0]: row for row in rows}.values()):
        batch = pa.table(list(zip(*unique, strict=True)), schema=schema)
        table.merge_insert("row").when_not_matched_insert_all().execute(batch)


@retry
def scan(table: Any, wanted: Any, columns: list[str]) -> Any:
    return table.search().where(wanted).select(columns).to_arrow()


@retry
def best_pages(search: Callable[[], Any], score: str, session: str, limit: int) -> list[Match]:
    """The best chunk of each of the first `limit` pages that a search gives."""
    best: dict[str, Match] = {}
    wanted = col("session") == session
    for _ in range(4):  # the chunks of a large page may crowd out all others, so look again without it
        rows = search().where(wanted).select([*MATCH_COLUMNS, score]).limit(2 * limit).to_arrow().to_pydict()
        for match in map(Match, rows["key"], rows["start"], rows["end"], rows[score], rows["previous"]):
            best.setdefault(match.key, match)
        if len(best) >= limit or len(rows["key"]) < 2 * limit:
            break
        wanted = (col("session") == session) & ~col("key").isin(list(best))
    return list(best.values())[:limit]


@retry
def tidy(table: Any, keep: timedelta) -> None:
    """Compact it, index its new rows, and remove versions older than `keep`."""
    if len(table.list_versions()) > 1:
        table.optimize(cleanup_older_than=keep or _NO_TIME, compaction_options=_compaction(table))
        _give_back_memory()


def _compaction(table: Any) -> dict[str, float]:
    """Small fragments are cheap to rewrite, but a table should not have very many."""
    return {"target_rows_per_fragment": max(5000, table.count_rows() // 20)}


def _give_back_memory() -> None:
    """Indexing frees hundreds of MB on many threads, and glibc would keep it all."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@retry
def purge(table: Any, column: str, values: Sequence[str], indexes: dict[str, Any], sole_writer: bool) -> None:
    """Delete rows, and every copy of them: in data files, in indexes and in old versions."""
    doomed = col(column).isin(list(values))
    if not scan(table, doomed, ["row"]).num_rows and len(table.list_versions()) == 1:
        return
    table.delete(doomed)
    table.optimize(compaction_options=_compaction(table) | {"materialize_deletions_threshold": 0.0})
    for name, config in indexes.items():  # an index keeps the words and keys of deleted rows
        table.create_index(name, config=config, replace=True)
    # "Unverified" files are those of a write that was killed, or of one that another machine has under way.
    table.optimize(cleanup_older_than=_NO_TIME, delete_unverified=sole_writer, compaction_options=_compaction(table))
