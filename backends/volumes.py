"""Finding pages among several tables, without asking each for everything."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from lancedb.expr import col
from lancedb.query import MatchQuery

from pager.backends import tables
from pager.backends.base import Match

_NAMES = ["id", "key", "previous"]
_WIDTH = 40
"""Names that are padded to one width sort by their pages' positions, so a volume holds a narrow range of them."""


class Volume:
    """A table of chunks. Once it is full it gets no more, so what it holds can be noted."""

    def __init__(self, table: Any) -> None:
        self.table = table
        self._ranges: dict[str, dict[str, Any]] | None = None

    def note_full(self) -> None:
        if self._ranges is None:
            rows = tables.scan(self.table, col("start") == 0, ["session", *_NAMES])
            padded = pa.table({"session": rows["session"]} | {n: pc.utf8_lpad(rows[n], _WIDTH) for n in _NAMES})
            ranges = padded.group_by("session", use_threads=False).aggregate([(name, "min_max") for name in _NAMES])
            self._ranges = {row["session"]: row for row in ranges.to_pylist()}

    def may_hold(self, session: str, **names: Iterable[str]) -> bool:
        """Whether it may have pages of the session; if columns are named, with one of these values in one of them."""
        if self._ranges is None or session not in self._ranges:
            return self._ranges is None
        spans = [(self._ranges[session][f"{name}_min_max"], values) for name, values in names.items()]
        return not names or any(s["min"] <= v.rjust(_WIDTH) <= s["max"] for s, values in spans for v in values)

    def only(self, session: str) -> Any:
        """The filter for a session's rows, or None if there are no others."""
        return None if self._ranges and self._ranges.keys() == {session} else col("session") == session

    def search(self, session: str, words: str, limit: int) -> list[Match]:
        rarest = math.log(self.table.count_rows() + 2)  # scores grow with a volume's size
        query = MatchQuery(words, "text")
        found = tables.best_pages(lambda: self.table.search(query), "_score", self.only(session), limit)
        return [match._replace(score=match.score / rarest) for match in found]


def search(volumes: Sequence[Volume], session: str, words: str, limit: int) -> list[Match]:
    """Each row that is read costs time. So a volume is asked for its share, and for more only if that all counted."""
    share = min(limit, 10 + 3 * limit // (2 * len(volumes)))
    found = [volume.search(session, words, share) for volume in volumes]
    for number, volume in enumerate(volumes):
        if share < limit and len(some := found[number]) == share:
            ahead = sum(match.score >= some[-1].score for matches in found for match in matches)
            if ahead < limit:
                found[number] = volume.search(session, words, share + limit - ahead)
    best = {match.key: match for match in sorted(sum(found, []), key=lambda match: match.score)}
    return sorted(best.values(), key=lambda match: -match.score)[:limit]
