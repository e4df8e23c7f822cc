"""Recognising a history that has been seen before, so that only its new messages cost anything."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import attrs

from pager.data import Json
from pager.errors import InputError
from pager.formats import Format
from pager.formats.base import blocks_of
from pager.held import Held
from pager.pages import Meter, Page
from pager.session import Session
from pager.transcript import Observations, Transcript, as_message, is_system

REMEMBERED = 32
WORTH_LEAVING, LEFT_PAGES = 100, 30_000
"""A pager leaves a history of that many pages for its session's next one. An open store keeps so many in all."""


class Histories:
    """The conversations that callers pass in whole, and the one that the pager holds for `add`."""

    def __init__(self, session: Session, meter: Meter, observations: Observations, format: Format | None) -> None:
        self._session, self._meter, self._observations, self._format = session, meter, observations, format
        self._recent: list[Transcript] = []
        self._held = Held(self.empty())
        self._terms = session.store.erasures(), meter.count, observations, format
        """Another pager's transcripts are of use only if these are equal."""

    def empty(self) -> Transcript:
        return Transcript(self._session, self._meter, self._observations)

    def match(self, history: Sequence[Any], format: Format | None) -> tuple[list[Json], Transcript]:
        """The history's system prompt, and the rest as a transcript. A new prompt does not make a new conversation."""
        if not isinstance(history, list | tuple):
            raise InputError(f"history must be a list of messages, not {type(history).__name__}")
        index = 0
        try:
            system = []
            while index < len(history) and is_system(history[index]):
                system.append(as_message(history[index]))
                blocks_of(system[-1].get("content"))  # raises if it is neither text nor blocks
                index += 1
            transcript = self._closest(history, index)
            for index in range(len(system) + len(transcript.seen), len(history)):
                transcript.follow(history[index], format or self._format)
        except InputError as error:
            raise InputError(f"history[{index}]: {error}") from None
        return system, transcript

    def _closest(self, history: Sequence[Any], start: int) -> Transcript:
        best, shared, size = self.empty(), 0, len(history) - start
        if not self._recent:
            self._inherit()
        for transcript in self._recent:
            if len(transcript.seen) >= max(shared, 1):
                # Snapshots share their strings with the caller's messages, so this compares pointers, mostly.
                unequal = map(operator.ne, transcript.seen, itertools.islice(history, start, None))
                length = next(itertools.compress(itertools.count(), unequal), min(len(transcript.seen), size))
                if length > shared or length == shared == len(transcript.seen):
                    best, shared = transcript, length
                if shared == len(best.seen) > size - shared:
                    break
        if shared < len(best.seen):
            best = best.fork(shared)
        self._recent = [best, *(other for other in self._recent if other is not best)][:REMEMBERED]
        return best

    def _inherit(self) -> None:
        """Where a pager is made for each request, the last one has already hashed and counted most of the history."""
        terms, left = self._session.store.left.pop(self._session.scope, (None, None))
        if terms == self._terms:
            self._recent.append(attrs.evolve(left.fork(len(left.seen)), session=self._session))

    def release(self) -> None:
        """Leave the latest history to the next pager. The garbage collector may call it, so it takes no lock."""
        recent, self._recent, pages = self._recent, [], 0
        if recent and WORTH_LEAVING <= len(recent[0]) <= LEFT_PAGES:
            left = self._session.store.left
            left[self._session.scope] = self._terms, recent[0]
            for scope, (_, transcript) in reversed(left.copy().items()):
                if (pages := pages + len(transcript)) > LEFT_PAGES:
                    left.pop(scope, None)

    __del__ = release

    def held(self) -> tuple[list[Json], Transcript]:
        """The messages that `add` was given, by any worker."""
        return self._held.current()

    def add(self, value: Any) -> list[Page]:
        """Append a message to the held history, and journal it."""
        return self._held.add(as_message(value), self._format)
