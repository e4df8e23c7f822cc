"""Rounds with the model that the caller's history lacks, kept under the history and the reply that they led to."""

from collections.abc import Sequence

import attrs

from pager.data import Json, digest
from pager.pages import Part
from pager.session import Session


def keep_detour(session: Session, chain: str, hidden: Sequence[Json], reply: Sequence[Part], instead: bool) -> None:
    if not reply:
        return
    detour = {"hidden": hidden, "copy": _wording(reply[0]) if instead else None}
    # The caller may copy any of the reply's parts into the history, or its text alone.
    for part in [*reply, attrs.evolve(reply[0], calls=(), text="".join(part.text for part in reply))]:
        key = chain + _fingerprint(part)
        session.change("detour", key, records=[session.record("detour", detour, key)])


def find_detour(session: Session, chain: str, reply: Part) -> tuple[list[Json], bool]:
    """The messages that came between the history and `reply`, and whether they stand in for it."""
    if session.detours and (key := chain + _fingerprint(reply)) in session.detours:
        detour = session.lookup("detour", key)
        if detour["copy"] in (None, _wording(reply)):  # a merged copy that has been edited stands alone
            return detour["hidden"], bool(detour["copy"])
    return [], False


def _fingerprint(part: Part) -> str:
    """Recognises a reply however the caller copied it into the history."""
    return digest([call.id for call in part.calls] or part.text.strip() or str(part.raw.get("id")))


def _wording(part: Part) -> str:
    """Equal for two copies of a reply that say and ask the same."""
    return digest(["".join(part.text.split()), [call.signature for call in part.calls]])
