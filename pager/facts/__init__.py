"""Facts: what agents believe, and how a belief that has gone stale is withdrawn."""

from pager.facts.api import Facts
from pager.facts.checks import check, column_exists, env_set, file_has, file_unchanged, path_exists
from pager.facts.fact import SYSTEM_PROMPT, Decay, Fact

__all__ = [
    "SYSTEM_PROMPT",
    "Decay",
    "Fact",
    "Facts",
    "check",
    "column_exists",
    "env_set",
    "file_has",
    "file_unchanged",
    "path_exists",
]
