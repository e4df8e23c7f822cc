"""What the report shows of facts."""

from pager.core import Pager
from pager.data import Json


def facts_panel(pager: Pager) -> Json | None:
    return None
