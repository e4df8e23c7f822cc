"""Which lines hold which exact things, as arrays that a policy can score all at once."""

import itertools
import re
from collections.abc import Sequence

import attrs
import numpy as np
import numpy.typing as npt

from pager.classify import fenced_code
from pager.lines import WORD, is_identifier, line_spans
from pager.pages import Page

Ints = npt.NDArray[np.intp]
Floats = npt.NDArray[np.float64]

ACTION, PROSE, USER, OUTPUT = range(4)
"""Where a line stands: in a call or a fenced command, in the rest of a reply, in a user's words, in tool output."""

LONG_LINE = 16
_WORD_OR_BREAK = re.compile(f"\n|{WORD.pattern}")
_SEPARATOR = re.compile(r"[./:@]+")
_GUTTER = re.compile(r"^(?:[\w./-]+[:-](?=\d+[:-]))?[ \t]*\d+(?:[:→\t|-]| {2})|^[+-](?=\s)", re.M)
_BREAK = -1
_STALE_WORDS = 400_000


@attrs.frozen
class Lines:
    """The lines of a run of pages, in order. A term is an identifier, or the text of a long line."""

    page: Ints
    """For each line, the index of its page in the run."""
    start: Ints
    end: Ints
    tokens: Floats
    """An estimate."""
    place: Ints
    """ACTION, PROSE, USER or OUTPUT."""
    text_term: Ints
    """The term that stands for the line's own text; 0 for a short line."""
    use_line: Ints
    use_term: Ints
    """Side by side with `use_line`: each time that a term occurs, in order of lines."""
    terms: int
    """One more than the highest term."""


class _Numbers(dict[str, int]):
    def __missing__(self, text: str) -> int:
        self[text] = number = len(self)
        return number


class _Terms(dict[str, tuple[int, ...]]):
    """The terms in a word: itself, and its parts, since `a/b_c.py` also shows `b_c`."""

    def __init__(self) -> None:
        super().__init__({"\n": (_BREAK,)})
        self.numbers = _Numbers({"": 0})

    def __missing__(self, word: str) -> tuple[int, ...]:
        found: tuple[int, ...] = ()
        if is_identifier(word):
            parts = [word, *word.split(":"), word.rpartition("/")[2], *_SEPARATOR.split(word)]
            found = tuple(self.numbers[part] for part in dict.fromkeys(parts) if is_identifier(part))
        self[word] = found
        return found


class LineIndex:
    """Reads each page once. Nothing that a policy computes may depend on the numbers that terms happen to get."""

    def __init__(self) -> None:
        self._terms = _Terms()
        self._pages: dict[str, tuple[Ints, Ints]] = {}

    def lines(self, pages: Sequence[Page]) -> Lines:
        if len(self._terms) + len(self._terms.numbers) > _STALE_WORDS or len(self._pages) > 2000 + 2 * len(pages):
            self._terms, self._pages = _Terms(), {}
        self._read([page for page in pages if page.key not in self._pages])
        read = [self._pages[page.key] for page in pages]
        start, end, place, text_term, uses = np.concatenate([lines for lines, _ in read], axis=1)
        page = np.repeat(np.arange(len(pages)), [lines.shape[1] for lines, _ in read])
        density = np.array([_tokens_per_character(page) for page in pages])
        return Lines(
            page=page,
            start=start,
            end=end,
            tokens=(end - start) * density[page] + 1,
            place=place,
            text_term=text_term,
            use_line=np.repeat(np.arange(len(page)), uses),
            use_term=np.concatenate([terms for _, terms in read]),
            terms=len(self._terms.numbers),
        )

    def _read(self, pages: list[Page]) -> None:
        """Index several pages in one pass, which spares most of numpy's cost per call."""
        spans = [line_spans(page.text) for page in pages]
        texts = [page.text[start:end] for page, some in zip(pages, spans, strict=True) for start, end in some]
        joined = "\n".join([*texts, ""])
        numbers = self._terms.numbers
        bodies = (body.removesuffix("\\n").strip() for body in _GUTTER.sub("", joined).split("\n")[:-1])
        text_term = np.array([numbers[body] if len(body) >= LONG_LINE else 0 for body in bodies], np.intp)
        found = itertools.chain.from_iterable(map(self._terms.__getitem__, _WORD_OR_BREAK.findall(joined)))
        terms = np.fromiter(found, np.intp)
        breaks = np.flatnonzero(terms == _BREAK)
        terms[breaks] = text_term  # each line's uses end with its own text
        table = np.zeros((5, len(texts)), np.intp)
        table[:2] = np.array(list(itertools.chain.from_iterable(spans)), np.intp).reshape(-1, 2).T
        table[3], table[4] = text_term, np.diff(breaks, prepend=-1)
        line = use = 0
        for page, some in zip(pages, spans, strict=True):
            lines = table[:, line : line + len(some)]
            _place(page, lines[0], lines[2])
            line += len(some)
            end = breaks[line - 1] + 1 if some else use
            self._pages[page.key] = lines, terms[use:end]
            use = end


def _place(page: Page, starts: Ints, places: Ints) -> None:
    if page.role != "assistant":
        places[:] = OUTPUT if page.role == "tool" else USER
        return
    places[:] = PROSE
    for start, end in [(len(page.part.text), len(page.text))] if page.calls else fenced_code(page.text):
        places[(starts >= start) & (starts < end)] = ACTION


def _tokens_per_character(page: Page) -> float:
    return min(3.0, (page.text_tokens - page.part.media_tokens - page.part.reasoning_tokens) / (len(page.text) or 1))
