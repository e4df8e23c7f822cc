"""`Pager`, the public face."""

import contextlib
import contextvars
import os
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Literal, Self, TypeVar

import attrs

from pager import answers, feedback, formats
from pager.advisor import Advisor
from pager.backends import Store
from pager.backends.embedding import Embed, choose_embedder
from pager.backends.store import Location
from pager.data import Json, digest
from pager.detours import keep_detour
from pager.engine import Engine
from pager.errors import InputError, PagerError
from pager.events import Event, Trace
from pager.facts import Decay
from pager.facts.revalidation import Revalidate
from pager.facts.sameness import SIMILARITY, Judge
from pager.facts.session import SessionFacts, default_budget
from pager.formats.base import canonical
from pager.listener import Listener
from pager.lookup import find_hits, find_page, id_among
from pager.pages import Fidelity, Hit, Label, Page, short_id
from pager.policies import Policy, WorkingSet
from pager.session import Fold, Session, facts_scope
from pager.stakes import HighStakes
from pager.subtasks import History, Subtask, Watch, watches
from pager.summaries import Summaries, Summarize
from pager.templates import Templates
from pager.tokens import Count, calibrated
from pager.transcript import Observations, Transcript, as_message, split
from pager.window import Window

Client = TypeVar("Client")
_last_window: contextvars.ContextVar[Window | None] = contextvars.ContextVar("pager_window", default=None)


class Pager:
    """Decides what the model sees on each call, within `budget` input tokens, and stores the rest.

    It is safe to share between threads and tasks, and cheap enough to make one for each request.
    """

    def __init__(
        self,
        budget: int,
        *,
        store: Location = ".pager",
        session: str | None = None,
        high_stakes: HighStakes = (),
        policy: Policy | None = None,
        templates: str | os.PathLike[str] | None = None,
        summarize: Summarize | None = None,
        count: Count | None = None,
        embed: Embed | Literal[False] | None = None,
        clock: Callable[[], float] = time.time,
        format: str | None = None,
        observations: Observations = None,
        storage_options: dict[str, str] | None = None,
        on_event: Callable[[Event], None] | None = None,
        namespace: str | None = None,
        fact_budget: int | None = None,
        remember: bool = False,
        similarity: float = SIMILARITY,
        judge: Judge | None = None,
        revalidate: Revalidate | None = None,
        decay: Decay | None = None,
    ) -> None:
        if isinstance(budget, bool) or not isinstance(budget, int) or budget <= 0:
            raise InputError(f"budget must be a whole number of tokens above 0, not {budget!r}")
        if session is not None and not (isinstance(session, str) and session):
            raise InputError(f"session must be a name, not {session!r}")
        names = isinstance(high_stakes, Collection) and all(isinstance(name, str) for name in high_stakes)
        if not names and not callable(high_stakes):
            raise InputError(f"high_stakes must be tool names or a function, not {high_stakes!r}")
        functions = {"summarize": summarize, "count": count, "clock": clock, "on_event": on_event}
        for name, function in functions.items():
            if function is not None and not callable(function):
                raise InputError(f"{name} must be a function, not {function!r}")
        if not isinstance(clock(), int | float):
            raise InputError("clock must give seconds, as time.time does")
        self.budget = budget
        self.session = session or time.strftime("%Y%m%d-%H%M%S-") + os.urandom(4).hex()
        self._high_stakes = {high_stakes} if isinstance(high_stakes, str) else high_stakes
        self._lock = threading.RLock()
        self._store = opened = Store.open(store, storage_options)
        self._release = weakref.finalize(self, opened.release)
        self._release.atexit = False  # the journal has everything, so exit need not wait for a flush
        name, listener, embedder = self.session, Listener(on_event), choose_embedder(embed)
        self.facts = facts = SessionFacts(
            Session(opened, name, clock, listener, embedder),
            namespace,
            default_budget(budget) if fact_budget is None else fact_budget,
            resumed=bool(session),
            similarity=similarity,
            judge=judge,
            revalidate=revalidate,
            decay=decay,
        )

        def start() -> Engine:
            facts.attach(state := Session(opened, name, clock, listener, embedder))
            return Engine(
                state,
                budget,
                Advisor(WorkingSet() if policy is None else policy, state),
                Templates(templates),
                count,
                formats.named(format) if format else None,
                observations,
                Summaries(summarize, state) if summarize else None,
                facts,
                bool(remember),
            )

        self._start = start
        self._restart()
        if session:
            opened.pull(self._session.scope)

    def _restart(self) -> None:
        self._erasures = self._store.erasures()
        self._engine = self._start()
        self._session = self._engine.session
        self._window: Window | None = None
        self._history: Sequence[Any] | None = None

    @contextlib.contextmanager
    def _open(self) -> Iterator[None]:
        with self._lock:
            if not self._release.alive:
                raise PagerError("this pager is closed")
            if self._erasures != self._store.erasures():
                self._restart()
            yield

    def wrap(self, client: Client) -> Client:
        """A copy of an `openai` or `anthropic` client, sync or async, that pages every request."""
        from pager.integrations import wrap

        return wrap(self, client)

    # Windows

    def fit(
        self,
        history: Sequence[Any] | None = None,
        *,
        tools: Sequence[Any] | None = None,
        system: Any = None,
        model: str | None = None,
        stakes: Literal["normal", "high"] = "normal",
        format: str | None = None,
        cache_marks: bool = True,
    ) -> Window:
        """The window for the next call. With no `history`, it is made from the messages given to `add`."""
        if stakes not in ("normal", "high", "low", None):
            raise InputError(f'stakes must be "normal" or "high", not {stakes!r}')
        if model is not None and not isinstance(model, str):
            raise InputError(f"model must be a name, not {model!r}")
        with self._open():
            known = formats.named(format) if format else None
            window = self._engine.fit(history, tools, system, model, known, stakes == "high", cache_marks)
            self._window, self._history = window, history
            for watch in watches.get():
                if watch.session is self._session:
                    watch.saw(history, window.frame.transcript)
        _last_window.set(window)
        return window

    async def afit(self, history: Sequence[Any] | None = None, **options: Any) -> Window:
        """`fit`, off the event loop."""
        window: Window = await _off_loop(self.fit, history, **options)
        _last_window.set(window)
        return window

    def add(self, message: Any) -> str:
        """Append a message to the history that the pager holds, and return its page's id."""
        with self._open():
            return self._engine.histories.add(message)[0].id

    def answer(self, call: Any, window: Window | None = None) -> Json | None:
        """The result message if `call` is the pager's to answer (a recall, or a held call), else None.

        `window` is the one that the model was replying to. By default it is the last made in this thread or task.
        """
        format, parsed = answers.parse_call(call)
        with self._open():
            window = self._current(window) or self._engine.fit([], [], None, None, None, False, False)
            text = answers.answer(window, parsed, self._high_stakes)
        return None if text is None else format.result(parsed, text)

    async def aanswer(self, call: Any, window: Window | None = None) -> Json | None:
        """`answer`, off the event loop."""
        result: Json | None = await _off_loop(self.answer, call, window)
        return result

    def _current(self, window: Window | None) -> Window | None:
        if not isinstance(window, Window | None):
            raise InputError(f"window must be what fit() returned, not {type(window).__name__}")
        for candidate in (window, _last_window.get(), self._window):
            if candidate and candidate.frame.session is self._session:
                return candidate
        self._window = self._engine.window_at(self._engine.layouts.last_id())
        return self._window

    # What the provider said

    def observe(self, response: Any, window: Window | None = None) -> None:
        """Learn from a reply's usage how this model counts tokens. Windows already sent stay as they are."""
        reported = feedback.prompt_tokens(response)
        with self._open():
            if reported and (window := self._current(window)):
                frame = window.frame
                scale = calibrated(frame.scale, window.counted, reported)
                if scale > frame.scale or scale < frame.scale - 0.02:
                    event = frame.event("calibrate", f"the model's tokens are now taken as {scale} of the counter's")
                    self._session.change("scale", frame.model or window.format, scale, events=[event])

    def recover(self, error: object, window: Window | None = None) -> bool:
        """Whether fitting the same history again will get past a provider's `error`. It takes the steps for that."""
        with self._open():
            if not (window := self._current(window)):
                return False
            frame = window.frame
            if share := feedback.fitting_share(error):
                self._engine.limits[frame.transcript.chain[frame.length]] = limit = int(window.counted * share)
                event = frame.event("overflow", "the provider refused the window as too large", tokens=limit)
            elif feedback.is_unbound_reasoning(error):
                self._engine.unbound.add(frame.transcript.chain[frame.length])
                event = frame.event("strip", "the provider refused earlier reasoning")
            else:
                return False
            self._session.write(events=[event])
            return True

    def splice(self, window: Window, hidden: Sequence[Any], reply: Sequence[Any], instead: bool = False) -> None:
        """Keep rounds that the caller's history lacks: after `window`'s history came `hidden`, and then `reply`.

        Any later history that goes on with that reply gets them back. With `instead`, `reply` is one message that
        only merges parts of `hidden`, and is left out for them.
        """
        frame, messages = window.frame, [as_message(message) for message in hidden]
        parts = [part for message in reply for part in split(as_message(message), frame.preamble.format)]
        with self._open():
            keep_detour(self._session, frame.transcript.chain[frame.length], messages, parts, instead)

    # Telling the pager what matters

    def pin(self, text: str) -> str:
        """Keep `text` in every window of the session, verbatim. Returns an id for `unpin`."""
        if not isinstance(text, str) or not text.strip():
            raise InputError("pin() takes text; to pin a message or a tool's results, use label(..., pin=True)")
        with self._open():
            transcript = self._engine.histories.empty()
            page = transcript.standalone({"role": "user", "content": text})
            self._session.sync()
            id = id_among(page.key, self._store.journal.pages(self._session.scope, [page.id]))
            if self._session.pins.get(id) != text:
                event = Event("pin", "pinned by the caller", page=id)
                self._session.change("pin", id, text, pages=[transcript.stored(page)], events=[event])
        return id

    def unpin(self, id: str) -> None:
        """Let a pin, or a page pinned by `label`, leave the window. It can still be read."""
        with self._open():
            self._session.sync()
            if id in self._session.pins:
                self._session.change("unpin", id, events=[Event("unpin", "unpinned by the caller", page=id)])
            else:
                self.label(id, pin=False)

    def label(
        self,
        page: Any = None,
        *,
        tool: str | None = None,
        fidelity: Fidelity | None = None,
        salience: float | None = None,
        pin: bool | None = None,
    ) -> None:
        """Overrule the policy for a page (its id, or the message itself), or for all of a `tool`'s results.

        What is not given stays as it was.
        """
        if (page is None) == (tool is None) or not isinstance(tool, str | None):
            raise InputError("label() takes either a page, or one tool's name as tool=")
        if (
            fidelity not in ("exact", "gist", None)
            or not isinstance(salience, int | float | None)
            or salience != salience
        ):
            raise InputError(
                f'fidelity must be "exact" or "gist" and salience a number, not {fidelity!r}, {salience!r}'
            )
        label = Label(fidelity=fidelity, salience=salience, pin=None if pin is None else bool(pin))
        with self._open():
            if page is None or isinstance(page, str):
                targets = [f"tool:{tool}" if page is None else self.page(page).key]
            else:
                targets = [digest(canonical(part.raw)) for part in split(as_message(page))]
            self._session.sync()
            for target in targets:
                known = self._session.labels.get(target, Label())
                if (merged := label.over(known)) != known:
                    self._session.change("label", target, attrs.asdict(merged))

    @contextlib.contextmanager
    def subtask(self, name: str) -> Iterator[Subtask]:
        """From the next sweep on, what happened in the block is shown as its outcome and a pointer."""
        task, watch, failed = Subtask(str(name)), Watch(self._session), True
        with self._open():
            last = _last_window.get()
            for history in [self._history, None] if last is None or last is self._window else [None]:
                watch.saw(history, self._transcript(history))
        watches.set((*watches.get(), watch))
        try:
            yield task
            failed = False
        finally:
            watches.set(tuple(other for other in watches.get() if other is not watch))
            status: Any = "failed" if failed else "done" if task.outcome else "unfinished"
            with self._open():
                if stretch := watch.stretch(self._transcript):
                    fold = Fold(task.name, status, "" if failed else str(task.outcome or ""), *stretch)
                    event = Event("subtask", status, page=short_id(fold.last), detail={"first": fold.first})
                    self._session.change("fold", attrs.asdict(fold), events=[event])
                else:
                    self._session.write(events=[Event("subtask", "no history grew in it, so nothing is folded")])

    def _transcript(self, history: History) -> Transcript:
        """The caller's list may have grown since it was last fitted."""
        histories = self._engine.histories
        return (histories.held() if history is None else histories.match(history, None))[1]

    # Looking back

    def page(self, id: str) -> Page:
        """Any page of the session, whichever conversation or branch it is from."""
        with self._open():
            return find_page(self._session, self._engine.meter, id)

    def read(self, id: str) -> str:
        """A page's original text, whole."""
        return self.page(id).text

    def search(self, query: str, limit: int = 10) -> list[Hit]:
        """The session's pages that best match `query`, best first."""
        if not isinstance(query, str) or not isinstance(limit, int) or limit < 1:
            raise InputError("search() takes a text, and a limit of 1 or more")
        with self._open():
            self._session.sync()
        return find_hits(self._session, self._engine.meter, query, limit)

    @property
    def events(self) -> Trace:
        """The session's trace, read from the journal as it is iterated."""
        return Trace(self._events)

    def _events(self) -> Iterator[Event]:
        store = self._store.reopen()
        try:
            yield from Session(store, self.session, time.time, Listener(None)).events()
        finally:
            store.release()

    def window_at(self, step: str) -> Window:
        """The window that was sent at a step: `event.detail["step"]`, of an event of the kind "window"."""
        with self._open():
            if window := self._engine.window_at(step):
                return window
        raise InputError(f"session {self.session!r} has no step {step!r}")

    def stats(self) -> Json:
        """The session's health metrics, worked out from its trace."""
        from pager.stats import session_stats

        return session_stats(self)

    # Ending

    def forget(self, *, namespace: str | None = None) -> None:
        """Erase this session for good, with its private facts; or, if one is named, a shared namespace of facts."""
        with self._open():
            own = [self._session.scope, facts_scope(session=self.session)]
            self._store.forget(own if namespace is None else [facts_scope(namespace=namespace)])

    def close(self) -> None:
        """Flush to the backend and let go of the store. Nothing is lost if this is never called."""
        with self._lock:
            if self._release.alive and self._engine.summaries:
                self._session.write(events=self._engine.summaries.close())
            self.facts.release()
            self._engine.histories.release()
            if self._release.detach():
                self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await _off_loop(self.close)


async def _off_loop(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    import asyncio  # it is slow to import, and only async callers need it

    return await asyncio.to_thread(function, *arguments, **options)
