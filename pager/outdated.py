"""Which results no longer show how things are: the call was made again, or the file has been written since."""

import re
from collections.abc import Sequence

import attrs

from pager.pages import Call, Page

_WRITING_TOOL = re.compile(r"write|edit|replace|patch|insert|append|create|delete|remove|update|save|move|rename", re.I)
_REPLACING_TOOL = re.compile(r"write|create|delete|remove|save", re.I)
_READING_MODE = re.compile(r"view|read|show|get|list|cat")
_PATH_ARGUMENT = re.compile(r"path|file", re.I)
_OLD_ARGUMENT = re.compile("old|original", re.I)
_MODE_ARGUMENT = ("command", "action", "operation", "mode")
_PATH = r"""['"]?((?:[\w.~-]*/)*[\w.-]*\w\.[A-Za-z]\w{0,7})\b"""
_SHELL_REPLACE = re.compile(r"(?:(?<![>=\w-])>|\btee|\brm(?: -\w+)*)[ \t]*" + _PATH)
_SHELL_EDIT = re.compile(r"(?:>>|\btee -a|\*\*\* Update File:)[ \t]*" + _PATH)
_IN_PLACE = re.compile(r"\b(?:sed|perl) -\w*i")
_ANY_PATH = re.compile(r"(?<![\w./~-])" + _PATH)
_SCANNED = 2000


@attrs.frozen
class Files:
    """The files that a call touches."""

    read: frozenset[str] = frozenset()
    replaced: frozenset[str] = frozenset()
    edited: frozenset[str] = frozenset()


def files_of(call: Call) -> Files:
    """A guess from the tool's name, the names of its arguments, and shell syntax."""
    named = {_tidy(value) for name, value in call.values if _PATH_ARGUMENT.search(name) and 0 < len(value) < 300}
    modes = [value for name, value in call.values if name in _MODE_ARGUMENT and value.isidentifier()]
    verb = " ".join(modes) or call.name
    if named and (_WRITING_TOOL.search(verb) or _WRITING_TOOL.search(call.name)) and not _READING_MODE.match(verb):
        whole = _REPLACING_TOOL.search(verb) and "append" not in verb
        return Files(replaced=frozenset(named)) if whole else Files(edited=frozenset(named))
    text = "\n".join(value[:_SCANNED] for name, value in call.values[:20] if name != "description")
    command = text.partition("\n")[0] if "<<" in text else text  # a here-document is data
    mentioned = set(map(_tidy, _ANY_PATH.findall(command)))
    replaced = set(map(_tidy, _SHELL_REPLACE.findall(command)))
    edited = mentioned if _IN_PLACE.search(command) else set(map(_tidy, _SHELL_EDIT.findall(text)))
    return Files(frozenset((named | mentioned) - replaced - edited), frozenset(replaced), frozenset(edited))


def removed_lines(call: Call) -> set[str]:
    """The lines that an edit takes out: those of its old text that its new text lacks."""
    if not any(_OLD_ARGUMENT.match(name) for name, _ in call.values):
        return set()
    old, new = set[str](), set[str]()
    for name, value in call.values:
        (old if _OLD_ARGUMENT.match(name) else new).update(map(str.strip, value.split("\n")))
    return old - new


def _tidy(path: str) -> str:
    return path.removeprefix("./")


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


def find_outdated(results: Sequence[tuple[Page, Files]]) -> Outdated:
    replaced, edited = set(), set()
    asked: set[tuple[str, ...]] = set()
    writes: dict[str, dict[str, bool]] = {}
    """By a file's name and then its path, whether a later call replaced all of it."""
    for page, touched in reversed(results):
        assert page.source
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
        asked.add(page.source.signature)
        for path in touched.edited:
            writes.setdefault(file_name(path), {}).setdefault(path, False)
        for path in touched.replaced:
            writes.setdefault(file_name(path), {})[path] = True
    return Outdated(frozenset(replaced), frozenset(edited))


def file_name(path: str) -> str:
    return path.rpartition("/")[2]
