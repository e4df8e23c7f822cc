"""Frames and windows for one pager: the options, and what is remembered from call to call."""

import json
import math
import time
from collections.abc import Sequence
from typing import Any

import attrs

from pager import formats
from pager.advisor import Advisor
from pager.data import Json, plain
from pager.errors import InputError
from pager.facts.session import SessionFacts
from pager.fit import Fit
from pager.formats import Format
from pager.frame import Frame
from pager.histories import Histories
from pager.layouts import Layouts
from pager.pages import Meter
from pager.preamble import Preamble, Preambles, remember_tool
from pager.render import Renderer
from pager.session import Session
from pager.step import Memo
from pager.summaries import Summaries
from pager.templates import Templates
from pager.tokens import Count, default_count, starting_scale, up_to
from pager.transcript import Observations, Transcript
from pager.window import Window, make_window


@attrs.define
class _Counter:
    """It loads on first use. Equal ones count alike, and pages may keep one for longer than their pager lives."""

    own: Count | None
    budget: int
    _loaded: Count | None = attrs.field(default=None, eq=False)

    def __call__(self, text: str) -> int:
        if self._loaded is None:
            self._loaded = up_to(self._checked if self.own else default_count(), self.budget)
        return self._loaded(text)

    def _checked(self, text: str) -> int:
        assert self.own
        try:
            return math.ceil(self.own(text))
        except Exception as error:
            raise InputError(f"count= must map a text to a number: {type(error).__name__}: {error}") from error


class Engine:
    """Not safe for threads: `Pager` holds a lock around it."""

    def __init__(
        self,
        session: Session,
        budget: int,
        advisor: Advisor,
        templates: Templates,
        count: Count | None,
        format: Format | None,
        observations: Observations,
        summaries: Summaries | None,
        facts: SessionFacts,
        remember: bool,
    ) -> None:
        self.session, self.advisor, self.templates, self.summaries = session, advisor, templates, summaries
        self._budget, self._format, self._own_count = budget, format, count
        self.count = _Counter(count, budget)
        self.meter = Meter(self.count)
        self.histories = Histories(session, self.meter, observations, format)
        self.layouts = Layouts(session)
        self.preambles = Preambles(session, templates, self.count, [remember_tool(templates)] if remember else [])
        self._facts = facts
        self._renderers: dict[str | None, Renderer] = {}
        self._memo = Memo()
        self.limits: dict[str, int] = {}
        """By the hash of a history that the provider refused as too large, the size to try next."""
        self.unbound: set[str] = set()
        """Histories, by their hash, whose reasoning the provider has refused."""

    def fit(
        self,
        history: Sequence[Any] | None,
        tools: Any,
        system: Any,
        model: str | None,
        format: Format | None,
        high_stakes: bool,
        cache_marks: bool,
    ) -> Window:
        started = time.perf_counter()
        self.session.sync()
        format = format or self._format
        prompt, transcript = self.histories.held() if history is None else self.histories.match(history, format)
        if history is None and not len(transcript):
            raise InputError("there is no history to fit: pass one, or add() messages first")
        tools = _tools(tools)
        format = format or transcript.format or formats.from_request(tools, model) or formats.CHAT
        frame = self._frame(transcript, len(transcript), self.preambles.get(format, prompt, system, tools), model)
        chain = transcript.chain[-1]
        fit = Fit(frame, self.layouts, self.summaries, self.limits.pop(chain, None))
        unbind = chain in self.unbound
        self.unbound.discard(chain)
        return fit.run(high_stakes, unbind, cache_marks, history is not None, started)

    def _frame(self, transcript: Transcript, length: int, preamble: Preamble, model: str | None) -> Frame:
        start = 1.0 if self._own_count else starting_scale(model, preamble.format.name)
        scale = self.session.scales.get(model or preamble.format.name, start)
        if preamble.recall not in self._renderers:
            self._renderers[preamble.recall] = Renderer(self.templates, self.count, preamble.recall)
        return Frame(
            transcript=transcript,
            length=length,
            preamble=preamble,
            model=model,
            budget=int(self._budget / scale),
            scale=scale,
            renderer=self._renderers[preamble.recall],
            advisor=self.advisor,
            memo=self._memo,
            facts=self._facts,
        )

    def window_at(self, step: str | None) -> Window | None:
        """A journaled window, made again from the store alone."""
        record = self.session.store.journal.get(self.session.scope, step) if step else None
        if not record or record.kind != "step":
            return None
        data, (_, transcript) = json.loads(record.data), self.histories.held()
        if data["length"] > len(transcript) or transcript.chain[data["length"]] != record.key:
            transcript = self.histories.empty()
            transcript.extend(self.layouts.keys(record.id))
        system, given = self.session.get(data["prompt"])
        preamble = self.preambles.get(formats.named(data["format"]), system, given, self.session.get(data["tools"]))
        frame = self._frame(transcript, data["length"], preamble, data["model"])
        slots = self.layouts.load(step, transcript, frame.renderer).slots
        return make_window(frame, slots, frame.assemble(slots))


def _tools(tools: Any) -> list[Json] | None:
    if tools is None:
        return None
    if not isinstance(tools, list | tuple):
        raise InputError(f"tools must be a list, not {type(tools).__name__}")
    listed = [tool if type(tool) is dict else plain(tool) for tool in tools]
    if not all(isinstance(tool, dict) for tool in listed):
        raise InputError("each tool must be a dict, as the provider takes it")
    return listed
