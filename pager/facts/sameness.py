"""Whether a new fact replaces an old one that has another key, or none. When unsure, both stay."""

import logging
import re
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from pager.backends.embedding import Embed
from pager.errors import InputError
from pager.facts import lexicon as english
from pager.facts.lexicon import stem
from pager.facts.statements import LONGEST, Statement, gist, read

Judge = Callable[[str, str], bool]
"""Given the old text and the new, says whether the new one makes the old one untrue or needless."""
Verdict = Literal["same", "different", "unsure"]
log = logging.getLogger("pager")

SIMILARITY = 0.5
MOST_JUDGED = 4
_RETRY_SECONDS = 300
_KEY_PART = re.compile(r"[^\W_]+")
_NUMBERED = re.compile(r"\S*\d\S*")
_PLACING = {
    "": "in at on",
    "home": "in at on",
    "place": "in at on",
    "employer": "at for by",
    "superior": "to",
    "holder": "to",
    "owner": "by",
    "leader": "by",
    "port": "on",
    "target": "to at",
    "default": "to",
    "change": "to",
}
"""For each relation, the prepositions after which a name is its one value."""


class Claim(NamedTuple):
    text: str
    key: str | None = None


def compare(old: Claim, new: Claim) -> Verdict:
    """By their wording alone: "same" if `new` repeats `old`, denies it, or gives its subject another value."""
    before, after = read(old.text), read(new.text)
    if _keys_differ(old, new, before):
        return "different"
    if max(len(old.text), len(new.text)) <= LONGEST and gist(old.text) == gist(new.text) != ():
        return "same"
    if not before or not after:
        return "unsure"
    numbers = [{name for name in statement.names if _NUMBERED.match(name)} for statement in (before, after)]
    if numbers[0] - numbers[1] and numbers[1] - numbers[0]:
        return "different"
    return "same" if _same_subject(before, after) and _excludes(before, after) else "unsure"


def _keys_differ(old: Claim, new: Claim, statement: Statement | None) -> bool:
    """A key may hold part of the subject that the text leaves out, as "staging.region" and "user:7:plan" do."""
    if not old.key and not new.key:
        return False
    parts = [set(_KEY_PART.findall(claim.key or "")) for claim in (old, new)]
    said = set(_KEY_PART.findall(old.text.casefold())) & set(_KEY_PART.findall(new.text.casefold()))
    unsaid = [own - other - said for own, other in zip(parts, reversed(parts), strict=True)]
    if any(_NUMBERED.match(part) for part in unsaid[0] | unsaid[1]):
        return True
    # Where the text names what it is about, the rest of a key can only say where it came from.
    named = statement is not None and any(len(statement.subject) > 1 and name in said for name in statement.names)
    siblings = bool(parts[0] & parts[1]) or not (old.key and new.key) and len(parts[0] | parts[1]) > 1
    return siblings and any(unsaid) and not named


def _same_subject(old: Statement, new: Statement) -> bool:
    shared = set(old.names) & set(new.names)
    orders = [list(dict.fromkeys(name for name in statement.names if name in shared)) for statement in (old, new)]
    vague = old.head in english.REPEATABLE and (len(old.subject) == 1 or old.relation == "field")
    return old.subject == new.subject and orders[0] == orders[1] and old.rest == new.rest and not vague


def _excludes(old: Statement, new: Statement) -> bool:
    """Whether a subject that has the new value cannot also have the old."""
    relations, sorts = {old.relation, new.relation}, {old.value.sort, new.value.sort}
    bare = relations <= {"", "field", "change"}
    prepositions = {s.preposition for s in (old, new) if s.relation != "change"}
    direct = bare and prepositions <= {"", "to"}
    quality = old.head in english.QUALITIES or any(stem(word) in english.SINGLING for word in old.subject)
    attribute = quality or old.head in english.ATTRIBUTES
    if len(relations) == 1 and len(prepositions) < 2 and old.value.words == new.value.words:
        return True
    if sorts <= {"word", "name"} and bare and _opposed(old.value.words, new.value.words):
        return True
    if direct and (quality and sorts <= {"word", "name"} or relations == {"field"} and attribute and "word" in sorts):
        return max(len(old.value.words), len(new.value.words)) <= 3
    subject = {stem(word) for word in old.subject}
    old_units, new_units = old.value.units - subject, new.value.units - subject
    if old_units != new_units and not (new.changed and new_units < old_units or direct and old.head == stem("name")):
        return False
    if "word" in sorts:
        return sorts == {"word"} and relations == {"change"} and attribute
    if sorts == {"name"}:
        if direct:
            return attribute or bool(old_units) and new.changed
        placed = all(s.preposition in _PLACING.get(s.relation, "").split() for s in (old, new))
        moved = "change" in relations and relations <= {"change", "", "home", "place", "holder", "port"}
        alike = (len(relations) == 1 or relations == {"", "place"}) and len(prepositions) == 1
        return relations == {"name"} or placed and (moved or alike or relations == {"employer"})
    # "At 9" and "at 9:30" are of one sort, and so are a version, a number or a code in two shapes.
    comparable = sorts == {"amount", "time"} and not old_units or direct and attribute and "amount" in sorts
    if len(sorts) > 1 and not comparable:
        return False
    if not prepositions <= {"", "at", "on", "to", "for", "by", "in"} and len(prepositions) > 1:
        return False
    starts = relations <= {"", "change", "start", "place", "schedule"} and sorts != {"amount"}
    return bare or starts or len(relations) == 1


def _opposed(old: Sequence[str], new: Sequence[str]) -> bool:
    if len(old) != 1 or len(new) != 1:
        return False
    a, b = stem(old[0]), stem(new[0])
    return any(a in one and b in other or b in one and a in other for one, other in english.OPPOSITES)


class Sameness:
    """The embedder nominates, the wording decides, and a judge has the pairs that the wording leaves open."""

    def __init__(self, embed: Embed | None, similarity: float, judge: Judge | None) -> None:
        self._embed, self._similarity, self._judge = embed, similarity, judge

    def __bool__(self) -> bool:
        return bool(self._embed or self._judge)

    def replaced(self, new: Claim, candidates: Sequence[Claim]) -> list[int]:
        """Which of the `candidates` it replaces, by position. Give the likeliest first."""
        verdicts = [compare(old, new) for old in candidates]
        same = [at for at, verdict in enumerate(verdicts) if verdict == "same"]
        unsure = [at for at, verdict in enumerate(verdicts) if verdict == "unsure" and self._judge][:MOST_JUDGED]
        if self._embed and (same or unsure):
            cosines = _cosines(self._embed, new.text, [candidates[at].text for at in same + unsure])
            near = {at for at, cosine in zip(same + unsure, cosines, strict=False) if cosine >= self._similarity}
            same, unsure = ([at for at in group if at in near] for group in (same, unsure))
        return same + [at for at in unsure if self._ask(candidates[at].text, new.text)]

    def _ask(self, old: str, new: str) -> bool:
        assert self._judge
        try:
            verdict: Any = self._judge(old, new)
            if verdict not in (True, False, None):  # "no" would be true
                raise TypeError
        except Exception as error:
            log.warning("pager: the judge gave no True or False (%s), so both facts stay", type(error).__name__)
            return False
        return bool(verdict)


_failed: dict[int, float] = {}
"""When each embedder last failed. Loading a model with no network takes long, so it is not tried on every write."""


def _cosines(embed: Embed, text: str, others: list[str]) -> list[float]:
    """None at all if the embedder fails."""
    if time.monotonic() < _failed.get(id(embed), 0):
        return []
    started = time.monotonic()
    try:
        return [cosine(embed, text, other) for other in others]
    except Exception as error:
        if time.monotonic() - started > 1:
            _failed[id(embed)] = time.monotonic() + _RETRY_SECONDS
        log.warning("pager: the embedder raised %s, so facts with no key replace none", type(error).__name__)
        return []


def cosine(embed: Embed, one: str, other: str) -> float:
    import numpy as np

    a, b = (np.asarray(vector, float) for vector in embed([one[:2000], other[:2000]]))
    return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b) or 1))


class Calibration(NamedTuple):
    similarity: float
    caught: float
    """The share of the updates that replace their old fact."""
    wrong: float
    """The share of the other pairs that lose a true one."""


def calibrate(embed: Embed, pairs: Iterable[tuple[str, str, bool]], most_wrong: float = 0.005) -> Calibration:
    """The `similarity=` that catches most updates within `most_wrong`. A pair is old, new, and whether it replaces."""
    pairs = list(pairs)
    updates = sum(replaces for _, _, replaces in pairs)
    if not 0 < updates < len(pairs):
        raise InputError("calibrating needs some pairs that supersede and some that coexist")
    if not 0 <= most_wrong <= 1:
        raise InputError(f"the share of wrong removals must be from 0 to 1, not {most_wrong}")
    try:
        passing = [(cosine(embed, a, b), label) for a, b, label in pairs if compare(Claim(a), Claim(b)) == "same"]
    except Exception as error:
        raise InputError(f"the embedder failed: {type(error).__name__}: {error}") from error

    def outcome(similarity: float) -> Calibration:
        labels = [label for near, label in passing if near >= similarity]
        return Calibration(similarity, sum(labels) / updates, (len(labels) - sum(labels)) / (len(pairs) - updates))

    # Of equals, the highest threshold is the safest. One just over 1 replaces nothing, so there always is one.
    allowed = [found for step in range(102) if (found := outcome(step / 100)).wrong <= most_wrong]
    return max(allowed, key=lambda found: (found.caught, found.similarity))
