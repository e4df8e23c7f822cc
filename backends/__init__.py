"""Where pages go: a local journal, in front of LanceDB or any other `Backend`."""

from pager.backends.base import Backend, Match, Record, StoredPage
from pager.backends.memory import MemoryBackend
from pager.backends.store import Store

__all__ = ["Backend", "Match", "MemoryBackend", "Record", "Store", "StoredPage"]
