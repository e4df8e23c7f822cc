"""From the matches of a backend to the order that a search returns."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from pager.backends.base import Match

CANDIDATES = 200
SENTENCE_WORDS = 4
"""A shorter query is taken for a name or an exact phrase, and finds only the pages that match it."""
MEANING, KEYWORD_MEANING = 0.6, 0.25
"""What the best match by meaning counts for, next to 1 for the best by text."""
SHARES = ((0.4, 0.25), (0.35, 0.2), (0.2, 0.12), (0.14, 0.08))
"""By distance, the part of a page's score that a later page gets, and an earlier one."""
SHORT, LONG = 75, 300
"""Characters. Text search favours short pages, which less often hold an answer, so a SHORT one counts half."""
_LEADS = 10

Around = Callable[[Sequence[Match]], list[Match]]


def rank(query: str, by_text: Sequence[Match], by_meaning: Sequence[Match], around: Around, limit: int) -> list[Match]:
    sentence = len(query.split()) >= SENTENCE_WORDS
    scores: dict[str, float] = defaultdict(float)
    floor = by_meaning[-1].score - 0.01 if by_meaning else 0  # any two texts are somewhat alike
    for matches, zero, weight in ((by_text, 0, 1), (by_meaning, floor, MEANING if sentence else KEYWORD_MEANING)):
        for match in matches:  # squared, so that many weak matches do not outweigh a strong one
            scores[match.key] += weight * ((match.score - zero) / (matches[0].score - zero or 1)) ** 2
    found = {match.key: match for match in (*by_meaning, *by_text)}
    if sentence and found:
        leads = _best(scores, _LEADS)
        found = {match.key: match for match in around([found[key] for key in leads])} | found
        scores = _in_context(scores, found)
        scores[leads[0]] = max(scores.values()) + 0.01  # whatever surrounds it, the best match itself comes first
    return [found[key]._replace(score=scores[key]) for key in _best(scores, limit)]


def _in_context(scores: dict[str, float], found: dict[str, Match]) -> dict[str, float]:
    """A reply often lacks the words of the question that it answers, and a result those of its call."""
    totals = {key: scores.get(key, 0) for key in found}
    for key, match in found.items():
        earlier = match
        for forward, backward in SHARES:
            if earlier.previous not in found:
                break
            earlier = found[earlier.previous]
            totals[key] += forward * scores.get(earlier.key, 0)
            totals[earlier.key] += backward * scores.get(key, 0)
    return {key: total * (min(max(found[key].end, SHORT), LONG) / LONG) ** 0.5 for key, total in totals.items()}


def _best(scores: dict[str, float], limit: int) -> list[str]:
    return sorted(scores, key=lambda key: (-scores[key], key))[:limit]
