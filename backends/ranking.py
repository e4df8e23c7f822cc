"""From the matches of a backend to the order that a search returns."""

from collections.abc import Sequence

from pager.backends.base import Match

CANDIDATES = 100
MEANING = 0.5
BEFORE, AFTER = 0.4, 0.2
SECOND = 0.5


def rank(by_text: Sequence[Match], by_meaning: Sequence[Match], limit: int) -> list[Match]:
    """Add up the two kinds of match, then let each page share in the scores of those around it.

    A reply often lacks the words of the question that it answers, and a result those of its call.
    """
    scores: dict[str, float] = {}
    floor = by_meaning[-1].score - 0.01 if by_meaning else 0  # any two texts are somewhat alike
    for matches, zero, weight in ((by_text, 0, 1), (by_meaning, floor, MEANING)):
        for match in matches:
            share = (match.score - zero) / (matches[0].score - zero or 1)
            scores[match.key] = scores.get(match.key, 0) + weight * share
    found = {match.key: match for match in (*by_meaning, *by_text)}
    totals = dict(scores)
    for key, match in found.items():
        earlier, weight = match.previous, 1.0
        for _ in range(2):
            if earlier not in found:
                break
            totals[key] += weight * BEFORE * scores[earlier]
            totals[earlier] += weight * AFTER * scores[key]
            earlier, weight = found[earlier].previous, SECOND
    best = sorted(totals, key=lambda key: (-totals[key], key))[:limit]
    return [found[key]._replace(score=totals[key]) for key in best]
