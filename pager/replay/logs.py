"""From files and folders to runs."""

import codecs
import gzip
import json
import logging
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import attrs

from pager.errors import InputError
from pager.replay.agents import log_of
from pager.replay.runs import Run, run_in_record

log = logging.getLogger("pager")

MOST_BYTES = 2**30
_LOG_NAME = re.compile(r"(\.(jsonl?|ndjson|traj))+(\.gz)?$", re.I)
_VALUE_START = re.compile(r"[^\s\ufeff]")  # joined files keep their byte-order marks


def read_runs(paths: Iterable[str | os.PathLike[str]]) -> list[Run]:
    """Every run in these files and folders. In a folder, a file that cannot be read is skipped with a warning."""
    runs: list[Run] = []
    for path in map(Path, paths):
        runs += _read_folder(path) if path.is_dir() else _read_file(path)
    return runs


def _read_folder(folder: Path) -> list[Run]:
    runs = []
    for path in sorted(folder.rglob("*")):
        if _LOG_NAME.search(path.name) and path.is_file():
            try:
                runs += _read_file(path)
            except InputError as error:
                log.warning("pager: skipped %s", error)
    if not runs:
        raise InputError(f"{folder} holds no log that can be read (*.json, *.jsonl, or either as .gz)")
    return runs


def _read_file(path: Path) -> list[Run]:
    records = list(_records(path, _text(path)))
    found = list(_runs(path, records))
    if not found:
        raise InputError(f"{path}: it holds no messages")
    name = _LOG_NAME.sub("", path.name)
    return [
        attrs.evolve(
            run,
            id=run.id or (f"{name}#{number}" if len(found) > 1 else name),
            source=run.source or name,
            place=f"{path}, line {line}" if len(records) > 1 and line else str(path),
        )
        for number, (line, run) in enumerate(found, 1)
    ]


def _runs(path: Path, records: list[tuple[int, Any]]) -> Iterator[tuple[int, Run]]:
    if len(records) == 1 and isinstance(records[0][1], list) and not run_in_record(records[0][1]):
        records = [(records[0][0], item) for item in records[0][1]]
    runs = [(line, run_in_record(record)) for line, record in records]
    if not any(run for _, run in runs):
        yield from ((0, run) for run in _runs_in_log(path, records) if run.messages)
        return
    for line, run in runs:
        if run and run.messages:
            yield line, run
        else:
            log.warning("pager: %s, line %d: skipped an entry that holds no messages", path, line)


def _runs_in_log(path: Path, records: list[tuple[int, Any]]) -> list[Run]:
    if not (reader := log_of([record for _, record in records if isinstance(record, dict)])):
        return []
    for line, record in records:
        try:
            reader.read(record)
        except (KeyError, TypeError, AttributeError, InputError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{path}, line {line}: the entry cannot be read: {cause}") from error
    return reader.runs()


def _text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = (gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file).read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise InputError(f"{path}: it is over the limit of {MOST_BYTES // 2**20} MiB; split it")
        # An incremental decoder holds back a letter that a half-written last line breaks off in.
        return codecs.getincrementaldecoder(json.detect_encoding(data))().decode(data)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: it is not {error.encoding} text ({error.reason})") from error


def _records(path: Path, text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value in `text`, with the line that it starts on. One document is a log of one line."""
    decode, line, start, end = json.JSONDecoder().raw_decode, 1, 0, 0
    while found := _VALUE_START.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decode(text, start)
        except (ValueError, RecursionError) as error:
            if end and "\n" not in text[start:].rstrip():
                log.warning("pager: %s, line %d: ignored a last line that is not whole", path, line)
                return
            where = max(line, getattr(error, "lineno", line))
            cause = getattr(error, "msg", str(error)).removesuffix(" at").removesuffix(" starting")
            raise InputError(f"{path}, line {where}: it is not JSON ({cause})") from error
        yield line, value
