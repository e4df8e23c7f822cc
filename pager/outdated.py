"""Which results no longer show how things are: the call was made again, or the file has been written since."""

import re
from collections.abc import Sequence

import attrs

from pager.pages import Page

# Such a call moves something on, so making it again gives the next result, not a newer one.
_ADVANCING = re.compile(r"(?:^|[_.-])(?:next|more|scroll|click|press|pop|poll|receive|send|create|step)(?![a-z])")


def _same_file(one: str, other: str) -> bool:
    return (
        one == other
        or (one[:1] == "/") != (other[:1] == "/")
        and (one.endswith("/" + other) or other.endswith("/" + one))
    )


@attrs.frozen
class Outdated:
    """Positions of results."""

    replaced: frozenset[int]
    """None of it can be trusted."""
    edited: frozenset[int]
    """Most of it may still hold."""

    def __contains__(self, page: Page) -> bool:
        return page.position in self.replaced or page.position in self.edited


def find_outdated(results: Sequence[Page]) -> Outdated:
    replaced, edited = set(), set()
    asked: set[tuple[str, ...]] = set()
    writes: dict[str, dict[str, bool]] = {}
    """By a file's name and then its path, whether a later call replaced all of it."""
    for page in reversed(results):
        assert page.source
        touched = page.source.files
        since = [
            whole
            for path in touched.read
            for written, whole in writes.get(file_name(path), {}).items()
            if _same_file(path, written)
        ]
        if page.source.signature in asked or (any(since) and len(touched.read) == 1):
            replaced.add(page.position)
        elif since:
            edited.add(page.position)
        if not _ADVANCING.search(page.source.name):
            asked.add(page.source.signature)
        for path in touched.edited:
            writes.setdefault(file_name(path), {}).setdefault(path, False)
        for path in touched.replaced:
            writes.setdefault(file_name(path), {})[path] = True
    return Outdated(frozenset(replaced), frozenset(edited))


def file_name(path: str) -> str:
    return path.rpartition("/")[2]
