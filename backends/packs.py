"""Many records of one scope and kind as one compressed value. An old record takes a tenth of the room in a pack."""

import itertools
import json
import zlib
from collections.abc import Sequence

from pager.backends.base import Record
from pager.data import dump, encode

Row = tuple[int, Record]
"""A record, after its sequence number in the journal."""


def pack(rows: Sequence[Row]) -> bytes:
    steps = [after - before for before, after in itertools.pairwise([0, *(seq for seq, _ in rows)])]
    ids, _, _, keys, data = zip(*(record for _, record in rows), strict=True)
    return zlib.compress(b"".join([dump([steps, ids, keys, list(map(len, data))]), b"\n", *data]))


def unpack(scope: str, kind: str, packed: bytes) -> list[Row]:
    head, _, body = zlib.decompress(packed).partition(b"\n")
    steps, ids, keys, sizes = json.loads(head)
    spans = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    columns = zip(itertools.accumulate(steps), ids, keys, spans, strict=True)
    return [(seq, Record(id, scope, kind, key, body[start:end])) for seq, id, key, (start, end) in columns]


def key_hashes(scope: str, kind: str, keys: Sequence[str]) -> list[int]:
    """What packed records are looked up by. Two keys may share one."""
    start = zlib.crc32(encode(f"{scope} {kind} "))
    return [zlib.crc32(key.encode(), start) - 2**31 for key in keys]
