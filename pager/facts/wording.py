"""What the wording of two facts says about whether both can be true."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pager.facts import lexicon as english
from pager.facts.lexicon import stem
from pager.facts.statements import LONGEST, Statement, corrects, gist, read

Verdict = Literal["same", "different", "unsure"]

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
    "start": "from",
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
    if max(len(old.text), len(new.text)) <= LONGEST and (
        gist(old.text) == gist(new.text) != () or corrects(old.text, new.text)
    ):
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
    if any(_NUMBERED.match(part) or part in english.ENVIRONMENTS for part in unsaid[0] | unsaid[1]):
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
    pair = _Pair(old, new)
    if len(pair.relations) == 1 and len(pair.prepositions) < 2 and old.value.words == new.value.words:
        return True
    if "use" in pair.relations:
        return pair.uses_exclude()
    if pair.sorts <= {"word", "name"}:
        return pair.words_exclude() or pair.sorts == {"name"} and pair.names_exclude()
    return "word" not in pair.sorts and pair.measures_exclude()


class _Pair:
    """Two statements about one subject. Each method is for one sort of value."""

    def __init__(self, old: Statement, new: Statement) -> None:
        self.old, self.new = old, new
        self.relations, self.sorts = {old.relation, new.relation}, {old.value.sort, new.value.sort}
        self.prepositions = {each.preposition for each in (old, new) if each.relation != "change"}
        self.bare = self.relations <= {"", "field", "change"}
        self.direct = self.bare and self.prepositions <= {"", "to"}
        self.subject = {stem(word) for word in old.subject}
        self.attribute = old.head in english.ATTRIBUTES or not english.SINGLING.isdisjoint(self.subject)
        self.old_units, self.new_units = old.value.units - self.subject, new.value.units - self.subject

    def uses_exclude(self) -> bool:
        """One version of a thing, or one thing for a purpose."""
        last, changed = self.old.value.words[-1], self.new.changed
        versioned = bool(self.old_units) and last[-1].isdigit() and (changed or "." in last)
        alike = self.relations <= {"use", "change"} and self.old_units == self.new_units
        return alike and (versioned or changed and self.old.rest[:1] == ("for",))

    def words_exclude(self) -> bool:
        """Any adjective can follow "is", so the subject must be a quality, or the words opposites."""
        old, new = self.old.value.words, self.new.value.words
        if self.bare and _opposed(old, new):
            return True
        quality = self.old.head in english.QUALITIES or not english.PREFERRING.isdisjoint(self.subject)
        assigned = self.attribute and (self.relations <= {"field", "change"} or self.new.relation == "change")
        opinion = "word" in self.sorts and not english.OPINIONS.isdisjoint(map(stem, old + new))
        short = max(len(old), len(new)) <= 3
        return self.direct and short and (quality or assigned and "word" in self.sorts) and not opinion

    def names_exclude(self) -> bool:
        old, new, relations, units = self.old, self.new, self.relations, self.old_units
        regraded = new.verb in english.REGRADING and self.new_units < units
        if units != self.new_units and not regraded and not (self.direct and old.head == stem("name")):
            return False
        if self.direct or relations == {"name"}:
            return self.attribute or relations == {"name"} or bool(units) and new.changed
        if not all(each.preposition in _PLACING.get(each.relation, "").split() for each in (old, new)):
            return False
        if units:  # one room, port or plan, but many groups and projects
            return units <= english.ATTRIBUTES and (relations <= {"", "change", "place", "port"} or len(relations) == 1)
        if "change" in relations:
            moved = {old.verb, new.verb} - {""} <= english.MOVING and relations <= {"change", "", "home", "place"}
            alike = len({english.DEPARTMENTS.isdisjoint(map(stem, each.value.words)) for each in (old, new)}) == 1
            return moved and alike and "on" not in self.prepositions or relations == {"change", "holder"}
        if relations <= {"", "place"}:
            coded = {each.value.words[-1].isalpha() for each in (old, new)}
            return len(self.prepositions) == len(coded) == 1 and "on" not in self.prepositions
        return relations == {"employer"} or len(relations) == len(self.prepositions) == 1

    def measures_exclude(self) -> bool:
        """Amounts, dates and times."""
        relations, sorts, changed = self.relations, self.sorts, self.new.changed
        if self.old_units != self.new_units and not (changed and self.new_units < self.old_units):
            return False
        # "At 9" and "at 9:30" are of one sort, and so are "version 2" and "version 2.1.0".
        numbered = all(_NUMBERED.search(" ".join(each.value.words)) for each in (self.old, self.new))
        coded = self.direct and self.attribute and "amount" in sorts and numbered
        if len(sorts) > 1 and not coded and not (sorts == {"amount", "time"} and not self.old_units):
            return False
        if len(self.prepositions) > 1 and not self.prepositions <= {"", "at", "on", "to", "for", "by", "in"}:
            return False
        if "employer" in relations or "schedule" in relations and not changed:  # these recur
            return False
        counted = relations == {"count", "change"} and bool(self.new_units)
        starts = relations <= {"", "change", "start", "place", "schedule"} and sorts != {"amount"}
        return self.bare or counted or starts or len(relations) == 1


def _opposed(old: Sequence[str], new: Sequence[str]) -> bool:
    if len(old) != 1 or len(new) != 1:
        return False
    a, b = stem(old[0]), stem(new[0])
    return any(a in one and b in other or b in one and a in other for one, other in english.OPPOSITES)
