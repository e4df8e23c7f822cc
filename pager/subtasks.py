"""The handle that `Pager.subtask` gives."""

import attrs


@attrs.define
class Subtask:
    name: str
    outcome: str | None = None
    """Set it to what the rest of the run needs to know. Without one, the subtask is shown as unfinished."""
