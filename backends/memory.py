"""A backend for tests: nothing touches the disk."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from pager.backends.base import Match, Record, StoredPage

_WORD = re.compile(r"[^\W_]+")


class MemoryBackend:
    """Pass one as `store=`. Its search only counts the query's words."""

    def __init__(self) -> None:
        self._pages: dict[str, dict[str, StoredPage]] = defaultdict(dict)
        self._records: dict[str, dict[str, Record]] = defaultdict(dict)

    def write(self, pages: Sequence[StoredPage], records: Sequence[Record]) -> None:
        for page in pages:
            self._pages[page.session].setdefault(page.key, page)
        for record in records:
            self._records[record.scope].setdefault(record.id, record)

    def pages(self, session: str, ids: Sequence[str]) -> dict[str, bytes]:
        wanted = set(ids)
        return {page.key: page.data for page in list(self._pages[session].values()) if page.id in wanted}

    def records(self, scope: str) -> Iterator[Record]:
        return iter(sorted(self._records[scope].values()))

    def search(self, session: str, query: str, limit: int) -> list[Match]:
        words = set(_WORD.findall(query.lower()))
        matches = [
            Match(page.key, 0, len(page.text), len(shared))
            for page in list(self._pages[session].values())
            if (shared := words.intersection(_WORD.findall(page.text.lower())))
        ]
        return sorted(matches, key=lambda match: -match.score)[:limit]
