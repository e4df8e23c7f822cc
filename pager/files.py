"""What a call does to files, guessed from its name and its arguments."""

import re
from collections.abc import Sequence

import attrs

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


def files_of(tool: str, arguments: Sequence[tuple[str, str]]) -> Files:
    """A guess from the tool's name, the names of its arguments, and shell syntax."""
    named = {_tidy(value) for name, value in arguments if _PATH_ARGUMENT.search(name) and 0 < len(value) < 300}
    modes = [value for name, value in arguments if name in _MODE_ARGUMENT and value.isidentifier()]
    verb = " ".join(modes) or tool
    if named and (_WRITING_TOOL.search(verb) or _WRITING_TOOL.search(tool)) and not _READING_MODE.match(verb):
        whole = _REPLACING_TOOL.search(verb) and "append" not in verb
        return Files(replaced=frozenset(named)) if whole else Files(edited=frozenset(named))
    text = "\n".join(value[:_SCANNED] for name, value in arguments[:20] if name != "description")
    command = text.partition("\n")[0] if "<<" in text else text  # a here-document is data
    mentioned = set(map(_tidy, _ANY_PATH.findall(command)))
    replaced = set(map(_tidy, _SHELL_REPLACE.findall(command)))
    edited = mentioned if _IN_PLACE.search(command) else set(map(_tidy, _SHELL_EDIT.findall(text)))
    return Files(frozenset((named | mentioned) - replaced - edited), frozenset(replaced), frozenset(edited))


def removed_lines(arguments: Sequence[tuple[str, str]]) -> set[str]:
    """The lines that an edit takes out: those of its old text that its new text lacks."""
    if not any(_OLD_ARGUMENT.match(name) for name, _ in arguments):
        return set()
    old, new = set[str](), set[str]()
    for name, value in arguments:
        (old if _OLD_ARGUMENT.match(name) else new).update(map(str.strip, value.split("\n")))
    return old - new - {""}


def _tidy(path: str) -> str:
    return path.removeprefix("./")
