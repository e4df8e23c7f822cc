"""What `requires=` takes, and how a reader checks it."""

import contextlib
import functools
import hashlib
import logging
import os
import re
import sqlite3
import stat
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pager.errors import InputError
from pager.facts.fact import Requirement

Check = Callable[..., bool | None]
StrPath = str | os.PathLike[str]
log = logging.getLogger("pager")

_SETTLED_SECONDS = 2
"""A file changed more lately than this may change again with the same timestamps."""


def path_exists(path: StrPath) -> Requirement:
    return _on_disk("path_exists", path)


def file_unchanged(path: StrPath) -> Requirement:
    """The file holds the same bytes as it does now."""
    try:
        return _on_disk("file_unchanged", path, _inspect(_hash, _absolute(path)))
    except OSError as error:
        raise InputError(f"file_unchanged cannot read {path}: {error.strerror or error}") from error


def file_has(path: StrPath, symbol: str) -> Requirement:
    """The file still holds `symbol`, and not just as part of a longer name."""
    return _on_disk("file_has", path, symbol)


def column_exists(database: StrPath, table: str, column: str) -> Requirement:
    """In an SQLite file. For a database server, register a check."""
    return _on_disk("column_exists", database, table, column)


def env_set(name: str) -> Requirement:
    """The reader's environment has a value for `name`."""
    return check("env_set", name)


def check(name: str, *arguments: str | float | bool | None) -> Requirement:
    """The function that readers have registered as `name` returns True for these arguments."""
    if not isinstance(name, str) or not all(isinstance(given, str | int | float | None) for given in arguments):
        raise InputError(f"a check takes a name, then texts or numbers, not {(name, *arguments)!r:.200}")
    return Requirement(name, arguments)


def _on_disk(name: str, path: StrPath, *names: str) -> Requirement:
    if not all(isinstance(text, str) and text for text in names):
        raise InputError(f"{name} takes a path and then names, not {names!r:.200}")
    return Requirement(name, (_absolute(path), *names), _host())


def _host() -> str:
    import socket  # it is slow to import, and few facts need it

    return socket.gethostname()


def _absolute(path: StrPath) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"a requirement needs a path, not {path!r:.80}")
    return os.path.abspath(os.path.expanduser(path))


def _hash(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _holds(path: str, symbol: str) -> bool:
    start, end = (r"\b" if re.match(r"\w", edge) else "" for edge in (symbol[0], symbol[-1]))
    return re.search(start + re.escape(symbol) + end, Path(path).read_text("utf-8", "replace")) is not None


def _inspect(read: Callable[..., Any], path: str, *arguments: str) -> Any:
    """`read(path, *arguments)`, at the cost of one `stat` while the file stays the same."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is not a regular file")
    if time.time() - status.st_ctime < _SETTLED_SECONDS:
        return read(path, *arguments)
    return _remembered((status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns), read, path, *arguments)


@functools.lru_cache(maxsize=4096)
def _remembered(_version: object, read: Callable[..., Any], *arguments: str) -> Any:
    return read(*arguments)


def _has_column(database: str, table: str, column: str) -> bool:
    os.stat(database)
    with contextlib.closing(sqlite3.connect(f"{Path(database).as_uri()}?mode=ro", timeout=0.1, uri=True)) as db:
        query = "SELECT 1 FROM pragma_table_xinfo(?) WHERE name = ? COLLATE NOCASE"
        return db.execute(query, (table, column)).fetchone() is not None


_BUILT_IN: dict[str, Check] = {
    "path_exists": lambda path: bool(os.stat(path)),
    "file_unchanged": lambda path, hash: bool(_inspect(_hash, path) == hash),
    "file_has": functools.partial(_inspect, _holds),
    "column_exists": _has_column,
    "env_set": lambda name: bool(os.environ.get(name)) or None,
}


class Checks:
    """One reader's checks."""

    def __init__(self) -> None:
        self._own: dict[str, tuple[Check, float]] = {}
        self._passed: dict[Requirement, float] = {}
        self._reported: set[str] = set()

    def register(self, name: str, function: Check, every_seconds: float) -> None:
        if name in _BUILT_IN:
            raise InputError(f"{name} is the name of a built-in check")
        self._own[name] = function, every_seconds
        self.forget_passes()

    def forget_passes(self) -> None:
        self._passed = {}

    def run(self, requirement: Requirement, now: float) -> bool | None:
        """True if it holds, False if it fails for every reader, and None if this reader cannot vouch for it."""
        name, arguments, host = requirement
        function, every_seconds = self._own.get(name) or (_BUILT_IN.get(name), 0)
        if every_seconds and now - self._passed.get(requirement, -every_seconds) < every_seconds:
            return True
        if function is None:
            return self._unknown(name, "is not registered here")
        try:
            verdict = function(*arguments)
        except Exception as error:
            if not (host and isinstance(error, FileNotFoundError | NotADirectoryError)):
                return self._unknown(name, f"raised {type(error).__name__}")
            verdict = False
        if hasattr(verdict, "__await__"):  # it would count as true for ever
            return self._unknown(name, "is async, and a check must be a plain function")
        if verdict and every_seconds:
            self._passed[requirement] = now
        if verdict is None or not verdict and host not in ("", _host()):
            return None
        return bool(verdict)

    def _unknown(self, name: str, problem: str) -> bool | None:
        if name not in self._reported:
            self._reported.add(name)
            log.warning("pager: the check %r %s, so facts that require it are withheld", name, problem)
        return None


def describe(requirement: Requirement) -> str:
    shown = requirement.arguments[:1] if requirement.check == "file_unchanged" else requirement.arguments
    return f"{requirement.check}({', '.join(map(repr, shown))})"
