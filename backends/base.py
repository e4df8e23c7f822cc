"""The contract of a backend, and the rows that it keeps."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, runtime_checkable


class StoredPage(NamedTuple):
    session: str
    key: str
    """Unique in the session. Writing it again changes nothing."""
    id: str
    """The short form of `key`. Two pages may share one."""
    previous: str
    """The key of the page before it, or ""."""
    data: bytes
    """The original, which must come back unchanged."""
    text: str
    """What search should find it by."""


class Record(NamedTuple):
    """An entry in the append-only log of a session or of a namespace of facts."""

    id: str
    """Unique, and sorts by time."""
    scope: str
    kind: str
    key: str
    data: bytes


class Match(NamedTuple):
    key: str
    start: int
    end: int
    score: float


@runtime_checkable
class Backend(Protocol):
    """The disk. Its methods may be slow: the journal stands between it and each step."""

    def write(self, pages: Sequence[StoredPage], records: Sequence[Record]) -> None:
        """Keep these for good. Any of them may have been written before."""

    def pages(self, session: str, ids: Sequence[str]) -> dict[str, bytes]:
        """The data, by key, of the session's pages that have one of these short ids."""

    def records(self, scope: str) -> Iterator[Record]:
        """A scope's log, in the order of its ids."""

    def search(self, session: str, query: str, limit: int) -> list[Match]:
        """The session's best pages for `query`, best first, each once."""
