"""The three provider formats, and telling them apart."""

from collections.abc import Iterable
from typing import Any

from pager.data import Json
from pager.errors import InputError
from pager.formats.anthropic import Anthropic
from pager.formats.base import Format
from pager.formats.chat import Chat
from pager.formats.responses import Responses

__all__ = ["CHAT", "FORMATS", "Format", "from_request", "from_messages", "named"]

CHAT, RESPONSES, ANTHROPIC = Chat(), Responses(), Anthropic()
FORMATS: dict[str, Format] = {format.name: format for format in (CHAT, RESPONSES, ANTHROPIC)}


def named(name: str) -> Format:
    if name not in FORMATS:
        raise InputError(f"format must be one of {', '.join(FORMATS)}, not {name!r}")
    return FORMATS[name]


def from_messages(messages: Iterable[Json]) -> Format | None:
    """The format of the first message that only one accepts. Plain text messages suit all three."""
    return next((format for message in messages for format in FORMATS.values() if format.owns(message)), None)


def from_request(tools: list[Any] | None, model: str | None) -> Format | None:
    """The format that the rest of a request points to."""
    for tool in tools or ():
        if "input_schema" in tool or str(tool.get("type"))[-8:].isdigit():  # its server tools are dated
            return ANTHROPIC
        if "function" in tool or "custom" in tool:
            return CHAT
        if "type" in tool:
            return RESPONSES
    return ANTHROPIC if (model or "").startswith("claude") else None
