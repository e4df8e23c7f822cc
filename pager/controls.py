"""Keeping what agents wrote from acting on a terminal or a log."""

import re

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: object) -> str:
    """`text` with control characters written out. Newlines and tabs stay."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def one_line(text: object) -> str:
    """`safe`, and unable to pass for a line of its own."""
    return safe(" ".join(str(text).split()))
