"""What a provider's replies and errors say about the window that it was sent."""

import re
from typing import Any

from pager.data import plain

_OVERFLOW = re.compile(
    r"context_length_exceeded|maximum context length|exceeds? (?:the )?(?:available )?context|prompt is too long"
    r"|exceed_context_size|request_too_large|input token count|input is too long"
    r"|context_?window_?exceeded|ContextOverflow",
    re.I,
)
_UNBOUND = re.compile(r"Invalid `signature` in `(?:redacted_)?thinking` block")
_SIZES = (
    re.compile(r"(?P<sent>\d+) tokens > (?P<limit>\d+) maximum"),
    re.compile(r"length is (?P<limit>\d+) tokens\D+(?P<sent>\d+)"),
    re.compile(r"\((?P<sent>\d+) tokens\)\D+\((?P<limit>\d+) tokens\)"),
)


def prompt_tokens(response: Any) -> int | None:
    """The size of the whole prompt, from a reply in any format or from its usage alone."""
    usage = response.get("usage", response) if isinstance(response, dict) else getattr(response, "usage", response)
    usage = plain(usage) if isinstance(usage, dict) or hasattr(usage, "model_dump") else None
    if not usage:
        return None
    usage = next((step for step in reversed(usage.get("iterations") or ()) if step.get("type") == "message"), usage)
    if any((usage.get("server_tool_use") or {}).values()):  # the server added results of its own
        return None
    fields = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    return usage.get("prompt_tokens") or sum(usage.get(name) or 0 for name in fields) or None


def fitting_share(error: object) -> float | None:
    """How much of a refused prompt to try next; None if the error is no overflow."""
    message = f"{type(error).__name__} {error} {getattr(error, 'code', '')}"
    # A rate limit may speak of token counts too.
    if getattr(error, "status_code", None) == 429 or not _OVERFLOW.search(message):
        return None
    sizes = next(filter(None, (pattern.search(message) for pattern in _SIZES)), None)
    return min(0.9, 0.85 * int(sizes["limit"]) / max(1, int(sizes["sent"]))) if sizes else 0.7


def is_unbound_reasoning(error: object) -> bool:
    return _UNBOUND.search(str(error)) is not None


def is_curable(error: object) -> bool:
    """Whether a changed window may get past a provider's error."""
    return fitting_share(error) is not None or is_unbound_reasoning(error)
