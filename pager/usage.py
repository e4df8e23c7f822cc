"""Which lines hold which exact things, as arrays that a policy can score all at once."""

import array
import itertools
import re
import string
from collections.abc import Sequence

import attrs
import numpy as np
import numpy.typing as npt

from pager.classify import fenced_code
from pager.files import removed_lines
from pager.lines import is_identifier, line_spans
from pager.pages import Page

Ints = npt.NDArray[np.intp]
Floats = npt.NDArray[np.float64]
Flags = npt.NDArray[np.bool_]

ACTION, PROSE, USER, OUTPUT, REMOVED = range(5)
"""Where a line stands: in a call or a fenced command, in the rest of a reply, in a user's words, in tool output,
or in the text that an edit takes out of a file."""

SHORTEST_TERM = 5
LONG_LINE = 24
_WORD_OR_BREAK = re.compile(r"\n|\w[\w./@:-]{3,}\w")
_GUTTER = re.compile(r"^(?:[\w./-]+[:-](?=\d+[:-]))?[ \t]*\d+(?:[:→\t|-]| {2})|^[+-](?=\s)", re.M)
_SORTS = bytes.maketrans((string.ascii_letters + string.digits).encode(), b"a" * 26 + b"A" * 26 + b"9" * 10)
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
    """ACTION, PROSE, USER, OUTPUT or REMOVED."""
    indented: Ints
    """1 or 0."""
    text_term: Ints
    """The term that stands for the line's own text; 0 for a short line."""
    use_line: Ints
    use_term: Ints
    """Side by side with `use_line`: each time that a term occurs, in order of lines."""
    first_line: Ints
    first_term: Ints
    """The same, but only the first time in each page."""
    term_length: Ints
    """For each term, in characters."""
    term_shape: Ints
    """Equal for identifiers made of the same sorts of character, such as two dates or two URLs. 0 for a line."""

    @property
    def terms(self) -> int:
        return len(self.term_length)


class _Numbers(dict[str, int]):
    def __init__(self) -> None:
        self.lengths, self.shapes = array.array("i"), array.array("i")

    def __missing__(self, text: str) -> int:
        self[text] = number = len(self)
        self.lengths.append(len(text))
        self.shapes.append(0)
        return number


class _Terms(dict[str, tuple[int, ...]]):
    """The terms in a word: itself, and its parts, since `a/b.py:12` also shows `a/b.py`."""

    def __init__(self) -> None:
        super().__init__({"\n": (_BREAK,)})
        self.numbers = _Numbers()
        self.numbers[""]  # term 0 stands for none
        self._shapes = {frozenset[int](): 0}

    def __missing__(self, word: str) -> tuple[int, ...]:
        found: tuple[int, ...] = (self._identifier(word),) if is_identifier(word) else ()
        if found and (":" in word or "/" in word):
            parts = dict.fromkeys([*word.split(":"), word.rpartition("/")[2]])
            wanted = (part for part in parts if SHORTEST_TERM <= len(part) < len(word) and is_identifier(part))
            found += tuple(map(self._identifier, wanted))
        self[word] = found
        return found

    def _identifier(self, word: str) -> int:
        number, sorts = self.numbers[word], frozenset(word.encode("ascii", "replace").translate(_SORTS))
        self.numbers.shapes[number] = self._shapes.setdefault(sorts, len(self._shapes))
        return number


class LineIndex:
    """Reads each page once. Nothing that a policy computes may depend on the numbers that terms happen to get."""

    def __init__(self) -> None:
        self._terms = _Terms()
        self._pages: dict[str, tuple[Ints, Ints, Floats]] = {}

    def lines(self, pages: Sequence[Page]) -> Lines:
        if len(self._terms) + len(self._terms.numbers) > _STALE_WORDS or len(self._pages) > 2000 + 2 * len(pages):
            self._terms, self._pages = _Terms(), {}
        self._read([page for page in pages if page.key not in self._pages])
        tables, uses, tokens = zip(*[self._pages[page.key] for page in pages], strict=True)
        start, end, place, indented, text_term, use_count = np.concatenate(tables).T.copy()
        use_term, use_first = np.concatenate(uses).T.copy()
        page = np.repeat(np.arange(len(pages)), list(map(len, tables)))
        use_line = np.repeat(np.arange(len(page)), use_count)
        return Lines(
            page=page,
            start=start,
            end=end,
            tokens=np.concatenate(tokens),
            place=place,
            indented=indented,
            text_term=text_term,
            use_line=use_line,
            use_term=use_term,
            first_line=use_line[first := use_first > 0],
            first_term=use_term[first],
            term_length=np.array(self._terms.numbers.lengths, np.intp),
            term_shape=np.array(self._terms.numbers.shapes, np.intp),
        )

    def _read(self, pages: list[Page]) -> None:
        """Index several pages in one pass, which spares most of numpy's cost per call."""
        spans = [line_spans(page.text) for page in pages]
        texts = [
            "".join([f"{page.text[start:end]}\n" for start, end in some])
            for page, some in zip(pages, spans, strict=True)
        ]
        joined, numbers = "".join(texts), self._terms.numbers
        # A tool numbers the lines that it shows. Where the model writes a number, that is part of what it means.
        unnumbered = (
            _GUTTER.sub("", text) if page.role == "tool" else text for page, text in zip(pages, texts, strict=True)
        )
        bare = "".join(unnumbered).replace("\\n\n", "\n").split("\n")[:-1]
        bodies = map(str.strip, bare)
        text_term = np.array([numbers[body] if len(body) >= LONG_LINE else 0 for body in bodies], np.intp)
        found = itertools.chain.from_iterable(map(self._terms.__getitem__, _WORD_OR_BREAK.findall(joined)))
        terms = np.fromiter(found, np.intp)
        breaks = np.flatnonzero(terms == _BREAK)
        terms[breaks] = text_term  # each line's uses end with its own text
        table = np.zeros((6, len(bare)), np.intp)
        table[:2] = np.array(list(itertools.chain.from_iterable(spans)), np.intp).reshape(-1, 2).T
        table[3:] = [line.startswith(("  ", "\t")) for line in bare], text_term, np.diff(breaks, prepend=-1)
        uses = np.stack([terms, np.zeros_like(terms)])
        page_of_use = np.repeat(np.repeat(np.arange(len(pages)), list(map(len, spans))), table[5])
        uses[1, np.unique(page_of_use * len(numbers) + terms, return_index=True)[1]] = 1
        # Indentation takes one token, however deep it is.
        sizes = np.fromiter(map(len, map(str.lstrip, joined.split("\n")[:-1])), float, len(bare)) + 2 + 4 * table[3]
        line = use = 0
        for page, some in zip(pages, spans, strict=True):
            lines = table[:, line : line + len(some)]
            _place(page, lines[0], lines[1], lines[2])
            size = sizes[line : line + len(some)]
            tokens = size * _tokens_per_character(page) * (lines[1] - lines[0] + 1).sum() / (size.sum() or 1)
            line += len(some)
            end = breaks[line - 1] + 1 if some else use
            self._pages[page.key] = lines.T.copy(), uses[:, use:end].T.copy(), tokens
            use = end


def _place(page: Page, starts: Ints, ends: Ints, places: Ints) -> None:
    if page.role != "assistant":
        places[:] = OUTPUT if page.role == "tool" else USER
        return
    places[:] = PROSE
    said = len(page.part.text)
    for start, end in [(said, len(page.text))] if page.calls else fenced_code(page.part.text):
        places[(starts >= start) & (starts < end)] = ACTION
    if page.part.embedded:
        places[(starts >= said) & (starts <= said + len(page.part.embedded))] = OUTPUT
    if gone := {line for call in page.calls for line in removed_lines(call.values)}:
        spans = zip(starts.tolist(), ends.tolist(), strict=True)
        places[np.array([page.text[start:end].strip() in gone for start, end in spans], bool)] = REMOVED


def _tokens_per_character(page: Page) -> float:
    return min(3.0, (page.text_tokens - page.part.media_tokens - page.part.reasoning_tokens) / (len(page.text) or 1))
