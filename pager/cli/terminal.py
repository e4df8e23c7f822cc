"""Printing what agents wrote."""

import re

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: object) -> str:
    """`text` with control characters written out, so that none can act on the terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))
