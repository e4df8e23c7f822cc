"""Where events go as they happen."""

import logging
from collections.abc import Callable

from pager.events import Event

log = logging.getLogger("pager")


class Listener:
    """Passes events on to the log and to the caller's hook. A warning is logged once."""

    def __init__(self, hook: Callable[[Event], None] | None) -> None:
        self._hook = hook
        self._warned: set[str] = set()

    def __call__(self, event: Event) -> None:
        if event.kind == "warning" and (topic := event.reason[:30]) not in self._warned:
            self._warned.add(topic)
            log.warning("pager: %s", event.reason)
        else:
            log.debug("%s", event)
        if self._hook:
            try:
                self._hook(event)
            except Exception:
                log.exception("pager: on_event raised")
