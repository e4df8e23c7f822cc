"""A page as rows of a table, one for each chunk of its text, and back."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from pager.backends.base import StoredPage
from pager.backends.tables import LONGEST_WORD, bulky, packed, schema_of
from pager.backends.terms import with_terms
from pager.data import dump

CHUNK, OVERLAP = 1000, LONGEST_WORD

PLACE = [packed("session"), packed("key"), packed("previous"), ("start", pa.int32()), ("end", pa.int32())]
SCHEMA = schema_of(*PLACE, packed("id"), bulky("text"), bulky("data", pa.large_binary()), ("cut", pa.int64()))
"""`text` is a chunk and its extra terms. The first chunk has the page's `data`, less its text if `cut` says where."""
CONTENT = ["key", "start", "end", "text", "data", "cut"]


def row_name(session: str, key: str, start: int) -> str:
    return f"{session}/{key}/{start}"


def rows_of(page: StoredPage) -> Iterator[tuple[Any, ...]]:
    text = page.text if page.text.isascii() else page.text.encode("utf-8", "replace").decode()  # Arrow's UTF-8
    escaped = _escaped(text)
    cut = page.data.find(escaped)
    first = (page.data, None) if cut < 0 else (page.data[:cut] + page.data[cut + len(escaped) :], cut)
    for start in range(0, max(1, len(text) - OVERLAP), CHUNK):
        chunk = text[start : start + CHUNK + OVERLAP]
        place = (page.session, page.key, page.previous, start, start + len(chunk))
        yield (
            row_name(page.session, page.key, start),
            *place,
            page.id,
            with_terms(chunk),
            *((None, None) if start else first),
        )


def originals(rows: Any) -> dict[str, bytes]:
    """The data, by key, of the pages that these rows of `CONTENT` make up."""
    pages = defaultdict(list)
    for key, *chunk in zip(*rows.to_pydict().values(), strict=True):
        pages[key].append(chunk)
    return {key: _data(sorted(chunks, key=lambda chunk: chunk[0])) for key, chunks in pages.items()}


def _data(chunks: list[list[Any]]) -> bytes:
    data: bytes = chunks[0][3]
    if (cut := chunks[0][4]) is None:
        return data
    pieces, reached = [], 0
    for start, end, text, _, _ in chunks:
        pieces.append(text[reached - start : end - start])
        reached = end
    return data[:cut] + _escaped("".join(pieces)) + data[cut:]


def _escaped(text: str) -> bytes:
    return dump(text)[1:-1]
