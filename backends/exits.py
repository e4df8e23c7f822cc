"""Leaving LanceDB at rest when the interpreter ends.

A thread that the interpreter cuts off inside LanceDB, Arrow or ONNX aborts the process. LanceDB has an exit hook that
stops its own threads, but any call after that starts them again. So ours must run first.
"""

import atexit
import functools
import sys
import threading
import time
from collections.abc import Callable

from pager.errors import StoreError

WAIT_SECONDS = 5.0
"""How long an exit waits for background work that is under way."""
_UNWIND_SECONDS = 0.1

stoppers: list[Callable[[], None]] = []
"""They tell the background threads to end."""
finishers: list[Callable[[], None]] = []
"""They run once those have ended."""
_begun = _guarded = _used_late = False


def _is_ours(thread: threading.Thread) -> bool:
    return thread.name in ("pager-flush", "pager-tidy", "pager-embed")


@functools.cache
def after_import() -> None:
    """Call it once LanceDB has been imported. Hooks run newest first, and one that is added during the exit never."""
    global _guarded
    atexit.register(_finish)
    _guarded = not _begun


def before_use() -> None:
    """Call it before each piece of work on the backend. In the background, none starts once the exit has begun."""
    global _used_late
    if _begun:
        if _is_ours(threading.current_thread()):
            raise StoreError("the process is ending")
        _used_late = _used_late or not _guarded


def _finish() -> None:
    global _begun, _guarded
    if not _begun:
        _begun, deadline = True, time.monotonic() + WAIT_SECONDS
        for stop in stoppers:
            stop()
        for thread in filter(_is_ours, threading.enumerate()):
            thread.join(max(0, deadline - time.monotonic()))
    for finish in finishers:
        finish()
    _guarded = False


@atexit.register
def _last() -> None:
    _finish()
    # As by a `close` in the caller's own exit hook. LanceDB's hook cannot be run again, so its threads get a moment.
    if _used_late and "lancedb" in sys.modules:
        time.sleep(_UNWIND_SECONDS)
