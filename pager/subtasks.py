"""Subtasks, and working out which pages of which conversation one covers."""

import contextvars
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from pager.session import Session
from pager.transcript import Transcript

History = Sequence[Any] | None
"""The caller's list, or None for the history that the pager holds."""


@attrs.define
class Subtask:
    name: str
    outcome: str | None = None
    """Set it to what the rest of the run needs to know. Without one, the subtask is shown as unfinished."""


@attrs.define
class _Trail:
    history: History
    start: int
    chain: str
    """Of the first `start` pages."""

    def holds(self, transcript: Transcript) -> bool:
        return len(transcript) >= self.start and transcript.chain[self.start] == self.chain


@attrs.define
class Watch:
    """The conversations seen just before a block and in it. Side calls may be among them."""

    session: Session
    _trails: list[_Trail] = attrs.Factory(list)

    def saw(self, history: History, transcript: Transcript) -> None:
        for trail in self._trails:
            if (trail.history is None) == (history is None) and trail.holds(transcript):
                trail.history = history
                return
        self._trails.append(_Trail(history, len(transcript), transcript.chain[-1]))

    def stretch(self, read: Callable[[History], Transcript]) -> tuple[int, str] | None:
        """The first position and the last key of the first conversation that has grown."""
        for trail in self._trails:
            if trail.holds(transcript := read(trail.history)) and len(transcript) > trail.start:
                return trail.start + 1, transcript.keys[-1]
        return None


watches: contextvars.ContextVar[tuple[Watch, ...]] = contextvars.ContextVar("pager_subtasks", default=())
"""Of the blocks that this thread or task is in."""
