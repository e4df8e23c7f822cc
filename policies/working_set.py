"""The default policy: keep what the agent is about to use again."""

import math
from collections.abc import Sequence

from pager.lines import identifiers, line_at
from pager.pages import Page, Span
from pager.policies.base import Excerpts, Policy
from pager.step import Step
from pager.transcript import is_recall

STAY_TURNS = 4
"""A page that faulted stays whole for twice this, and twice as long again after each further fault."""
PATTERN_TOKENS = 300
"""Each tool's last call stays whole up to this size, as the pattern for its next."""


class WorkingSet(Policy):
    """A few pages stay whole. The rest of the room goes to the lines that are likeliest to be needed."""

    low_water = 0.72
    whole_share = 0.4
    minor_sweeps = True

    def salience(self, page: Page, step: Step) -> float:
        if page in step.outdated:
            return -math.inf
        if (faults := step.faults(page)) and page.age < STAY_TURNS * 2 ** min(faults, 5):
            return 2 + faults
        if step.is_latest(page) and page.tokens < (PATTERN_TOKENS if page.calls else PATTERN_TOKENS // 3):
            return 1 + 1 / (2 + page.age)
        return 1 / (2 + page.age)

    def excerpt(self, pages: Sequence[Page], step: Step, tokens: int) -> Excerpts:
        from pager.policies.cover import hottest_lines  # numpy loads at the first sweep

        return hottest_lines(pages, step, tokens)

    def prefetch(self, step: Step, tokens: int) -> Excerpts:
        wanted: dict[str, list[Span]] = {id: [span] for id, span in step.found.items()}
        said = "\n".join(page.text[:600] for page in step.new[-4:] if page.role != "tool" or len(page.text) < 300)
        for name in [name for name in identifiers(said) if len(name) > 5 and not step.shows(name)][:6]:
            away = (page for page in reversed(step.pages) if page.position not in step.whole and name in page.text)
            for page in away:
                if page not in step.outdated and not is_recall(page):
                    wanted.setdefault(page.id, []).append(line_at(page.text, page.text.find(name)))
                    break
        return wanted
