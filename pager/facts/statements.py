"""Reading a short English sentence as a subject, a relation and a value. What it cannot read, it leaves alone."""

import functools
import itertools
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pager.facts import lexicon as english
from pager.facts.lexicon import stem

Words = Sequence[str]
Sort = Literal["date", "time", "amount", "name", "word"]

LONGEST = 400
_TOKEN = re.compile(r"[-+/~]?\w+(?:(?:[.:/@+'-]|://|,(?=\d{3}\b))\w+)*[+#]*|[^\w\s.!\"'`“”‘#)]")
_GLUED_UNIT = re.compile(r"([\d.,:]+)([^\W\d]+)")
_AMOUNT = re.compile(r"[-+]?\d[\d,]*(\.\d+)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d\S*|\d\d?/\d\d?(/\d+)?|\d\d?(st|nd|rd|th)")
_TIME = re.compile(r"\d\d?:\d\d(:\d\d)?")
_SPELLED_OUT = {
    "n't": " not",
    "no longer": "not anymore",
    "'s": "",
    "is back": "is now",
    "takes place": "is held",
    "take place": "are held",
}
_SHORT_FORMS = re.compile("(?:" + "|".join(_SPELLED_OUT) + r")\b")
_PARTICLES = ("up", "down", "back", "forward", "out", "over", "his", "her")
_DEFINITE = (("is", "the"), ("is", "our"))
_UNSAID = english.ASIDES | english.CHANGES | {",", "("}


class Value(NamedTuple):
    words: tuple[str, ...]
    sort: Sort
    units: frozenset[str]
    """What it measures or labels: "duration" for 30 s, "room" for room 4."""


class Statement(NamedTuple):
    subject: frozenset[str]
    names: tuple[str, ...]
    """The subject's names and numbers, in order."""
    head: str
    """The stem of the noun that the subject is about: "limit", in "the rate limit for guests"."""
    relation: str
    """Empty for a bare "is"; "field" for "colour: red"; "change" for "moved to"; or else a class of verbs."""
    preposition: str
    value: Value
    rest: tuple[str, ...]
    """What follows the value, and may narrow it."""
    changed: bool
    """Whether it says that something has changed."""
    verb: str
    """The stem of the verb by which it says so, if any."""


@functools.lru_cache(maxsize=4096)
def tokens(text: str) -> tuple[str, ...]:
    """A name keeps its capitals, and so is never taken for grammar."""
    found: list[str] = []
    for word in _TOKEN.findall(_SHORT_FORMS.sub(lambda short: _SPELLED_OUT[short[0]], text.replace("’", "'"))):
        glued = _GLUED_UNIT.fullmatch(word)
        if glued and (stem(unit := glued[2].lower()) in english.UNITS or unit in english.CLOCK | english.NUMBERS):
            found += [glued[1], unit]
            continue
        opens = not found or found[-1] == ":" and len(found) == 2
        grammar = english.FILLERS | english.VAGUE | english.SPEAKERS | english.HEADINGS if opens else ()
        found.append(word.lower() if word.lower() in grammar else word)
    if found[1:2] == [":"] and found[0] in english.HEADINGS:
        found[:2] = ["now"]
    return tuple(found)


def gist(text: str) -> tuple[str, ...]:
    """Equal for two sentences that say the same thing, or of which one denies the other."""
    unsaid = _UNSAID | english.NEGATIONS | {"do", "a", "an", ":"} | english.COPULAS
    words = [word for word in tokens(text) if word not in unsaid]
    # "Does not like" denies "likes".
    third = ("has" if word == "have" else word + "s" for word in words)
    return tuple(
        inflected if previous == "does" else word.lower()
        for previous, word, inflected in zip(["", *words], words, third, strict=False)
        if word != "does"
    )


def is_name(word: str) -> bool:
    return not word.replace("-", "").isalpha() or not word.islower()


def _is_proper(word: str) -> bool:
    return (word.isalnum() or len(word) > 1) and is_name(word) and stem(word.lower()) not in english.ATTRIBUTES


def is_property(words: Words) -> bool:
    """Whether a phrase names something that has one value."""
    return _head(words) in english.ATTRIBUTES or any(stem(word.lower()) in english.SINGLING for word in words)


def _head(words: Words) -> str:
    lead = list(itertools.takewhile(lambda word: word not in english.STOPS | {"where", "will"}, words))
    return stem(lead[-1].lower()) if lead else ""


def corrects(old: str, new: str) -> bool:
    """Whether `new` names what it replaces ("from A to B", "B instead of A"), and `old` says just that."""
    said, before = gist(new), gist(old)
    for sign in (("instead", "of"), ("rather", "than")):
        words = tokens(new)
        if at := next((at for at, pair in enumerate(itertools.pairwise(words)) if pair == sign), 0):
            kept, former = gist(" ".join(words[:at])), gist(" ".join(words[at + 2 :]))
            return any(kept[:end] + former == before for end in range(2, len(kept)))
    verb = next((at for at, word in enumerate(said) if stem(word) in english.CHANGING | english.SHIFTING), None)
    if not verb or "from" not in said[verb:] or "to" not in said[(start := said.index("from", verb)) :]:
        return False
    end = said.index("to", start)
    implied = _bag([*said[:verb], *said[verb + 1 : end], *_value(said[end + 1 :])[1]]) - {"we"}
    return said[verb].endswith("ed") and implied == _bag(before) and "not" not in tokens(old) + tokens(new)


def _bag(words: Words) -> set[str]:
    light = english.USING | {stem("live"), stem("work")}
    return {word for word in words if word not in english.FILLERS and stem(word) not in light}


@functools.lru_cache(maxsize=4096)
def read(text: str) -> Statement | None:
    if len(text) > LONGEST:
        return None
    said = tokens(text)
    changed = not english.CHANGES.isdisjoint(said)
    said = tuple(itertools.takewhile(lambda word: word not in english.REASONS, said))
    words = [word for word in said if word not in english.ASIDES | english.CHANGES]
    if not english.NEGATIONS.isdisjoint(words) or "?" in words or "also" in words:
        return None
    split = _role(said) or next(filter(None, (form(words) for form in _FORMS)), None)
    if split is None:
        return None
    before, relation, after = split
    preposition = after[0] if len(after) > 1 and after[0] in english.PREPOSITIONS else ""
    after = after[bool(preposition) :]
    value, rest = _value(after[1:] if len(after) > 1 and after[0] in ("a", "an") else after)
    before = [word for word in before if word not in english.AUXILIARIES - {"will"}]
    if value is None or not english.VAGUE.isdisjoint(before) or "too" in rest:
        return None
    measured = value.sort in ("date", "time", "amount")
    if relation == "shift" and not measured or relation == "count" and (value.sort != "amount" or preposition):
        return None
    head = _head(before)
    if head in english.ATTRIBUTES:
        changed |= any(word in ("new", "New") for word in before)
        before = [word for at, word in enumerate(before) if word not in ("new", "current") and (at or word != "New")]
    if relation == "price":
        before, relation = [*before, "price"], ""
    # "From" and "to" give a direction, so each stays with its word.
    subject = [
        f"{previous} {word.lower()}" if previous in ("from", "to") else word.lower().replace("-", "")
        for previous, word in itertools.pairwise(["", *before])
        if word not in english.PREPOSITIONS | _UNSAID and (word != "will" or not measured)
    ]
    if not subject:
        return None
    names = tuple(word.lower() for word in before if _is_proper(word))
    relation = {"shift": "change", "setting": "", "date": ""}.get(relation, relation)
    rest = [word.lower() for word in rest if word not in _UNSAID]
    if rest[:1] == ["from"] and relation == "change" or rest[:2] in (["up", "from"], ["down", "from"]):
        rest = []
    changed |= relation == "change"
    verb = next((stem(word) for word in words if stem(word) in english.CHANGING), "") if relation == "change" else ""
    return Statement(frozenset(subject), names, head, relation, preposition, value, tuple(rest), changed, verb)


Split = tuple[Words, str, Words] | None


def _role(said: Words) -> Split:
    """Sam is the team lead."""
    words = [word for word in said if word not in english.CHANGES]
    at = next((at for at, pair in enumerate(itertools.pairwise(words)) if pair in _DEFINITE), 0)
    role = [word for word in words[at + 2 :] if word not in english.ASIDES]
    return (role, "", words[:at]) if at and all(map(is_name, words[:at])) and is_property(role) else None


def _measure(words: Words) -> Split:
    """There are 3 seats left. Backups are kept for 30 days. It has a batch size of 32."""
    numbers = [at for at, word in enumerate(words) if _is_number(word)]
    if len(numbers) != 1 or (at := numbers[0]) < 2:
        return None
    if at == 2 and list(words[:2]) == ["there", "are"]:
        return ["number", "of", *words[3:]], "", words[2:3]
    if at > 3 and words[at - 1] == "of" and stem(words[at - 2]) in english.ATTRIBUTES:
        return [word for word in words[: at - 1] if word not in ("a", "an")], "", words[at:]
    passive = at > 3 and words[at - 3] in english.COPULAS and words[at - 2].endswith(("ed", "kept"))
    timed = english.UNITS.get(stem(words[at + 1])) == "duration" if words[at + 1 :] else False
    return (words[:at], "", words[at:]) if passive and timed else None


def _field(words: Words) -> Split:
    """Colour: red."""
    at = next((at for at, word in enumerate(words) if word in (":", "=")), 0)
    if not at:
        return None
    if inner := _change(words[at + 1 :]) or _copula(words[at + 1 :]):  # the colon only set a topic
        return [*inner[0], "of", *words[:at]], inner[1], inner[2]
    return words[:at], "field", words[at + 1 :]


def _choice(words: Words) -> Split:
    """We chose red as the colour. Ana prefers dark mode."""
    verb = next((at for at, word in enumerate(words) if at and word.islower() and stem(word) in english.CHOOSING), 0)
    end = max((at for at, word in enumerate(words) if word == "as"), default=0)
    if verb and stem(words[verb]) == stem("prefers") and not end and stem(words[-1]) in english.ATTRIBUTES:
        return [words[-1], "of", *words[: verb + 1]], "field", words[verb + 1 : -1]
    if not 0 < verb < end - 1 < len(words) - 2 or not english.COPULAS.isdisjoint(words):
        return None
    who = words[: verb - (words[verb - 1] in english.SPEAKERS)]
    return [*words[end + 1 :], "of", *who], "field", words[verb + 1 : end]


def _change(words: Words) -> Split:
    """The colour changed from blue to red. We changed the colour to red."""
    for at, word in enumerate(words):
        moved, shifted = stem(word) in english.CHANGING, stem(word) in english.SHIFTING
        is_past = word.endswith("ed") or shifted and not word.endswith(("s", "ing"))
        if at and (moved or shifted) and is_past and "to" in words[at:]:
            to = words.index("to", at)
            between = itertools.takewhile(lambda word: word != "from", words[at + 1 : to])
            thing = [word for word in between if word not in _PARTICLES]
            who = [word for word in words[:at] if word not in english.AUXILIARIES | english.COPULAS]
            who = [] if thing and who in (["we"], ["i"]) else who
            return [*thing, "of", *who] if thing else who, "change" if moved else "shift", words[to:]
    return None


def _copula(words: Words) -> Split:
    """The colour is red. The lamp is located in the hall. The order has shipped."""
    for at, word in enumerate(words[:-1]):
        after = words[at + 1 :]
        if at and (word in english.COPULAS or word in english.AUXILIARIES and after[0] not in english.AUXILIARIES):
            if word in english.COPULAS and list(after[:2]) in (["up", "to"], ["down", "to"]):
                return words[:at], "shift", after[1:]
            relation = english.PARTICIPLES.get(stem(after[0])) if after[0].islower() and after[1:] else None
            if word in english.COPULAS or word == "been" and relation:
                return words[:at], relation or "", after[bool(relation) :]
            if after[0].endswith("ed") and stem(after[0]) in english.STATES and len(after) == 1:
                return words[:at], "", after
    return None


def _verb(words: Words) -> Split:
    """The lamp costs $40. The lamp has 3 bulbs."""
    for at, (word, following) in enumerate(itertools.pairwise(words)):
        if (
            at
            and word.islower()
            and (word.endswith("s") or word == "have" or words[at - 1] in english.SPEAKERS | {"will"})
        ):
            counts = _is_number(following) or following in "$€£"
            if counts and stem(word) in english.COUNTING:
                return [*words[:at], *(() if word in ("has", "have") else ("of", stem(word)))], "count", words[at + 1 :]
            if stem(word) in english.USING and following not in english.PREPOSITIONS:
                return words[:at], "use", words[at + 1 :]
            opens_value = (
                counts or following in english.PREPOSITIONS - {"of"} or stem(following.lower()) in english.DAYS
            )
            if stem(word) in english.VERBS and opens_value:
                return words[:at], english.VERBS[stem(word)], words[at + 1 :]
    return None


_FORMS = (_field, _choice, _change, _measure, _copula, _verb)


def _is_number(word: str) -> bool:
    return word in english.NUMBERS or _AMOUNT.fullmatch(word) is not None


def _is_calendar(word: str) -> bool:
    root = stem(word.lower())
    return root in english.DAYS or root in english.CLOCK or root in english.CALENDAR or bool(_DATE.fullmatch(word))


def _value(words: Words) -> tuple[Value | None, Words]:
    """The value that `words` start with, and the words after it."""
    end = min(1, len(words))
    while end < len(words):
        word, following = words[end], words[end + 1] if end + 1 < len(words) else ""
        joins = (
            word == "," and following[:1].isupper() and words[end - 1][0].isupper()
            or word == "," and following.isdigit() and any(map(_is_calendar, words[:end]))
            or word in ("of", "after") and _is_calendar(following) and _is_calendar(words[end - 1])
            or word == "in" and stem(following) in english.CLOCK and "at" not in words[:end]
        )  # fmt: skip
        if word in english.STOPS and not joins:
            break
        end += 1
    said = [word for word in words[:end] if word not in english.STOPS or end == 1]
    if not said:
        return None, words
    roots = [stem(word.lower()) for word in said]
    plain = [word for word in said if not _is_number(word)]
    sort: Sort
    if any(root in english.DAYS for root in roots) or any(map(_DATE.fullmatch, said)) or said[0] in ("next", "this"):
        sort, plain = "date", [word for word in plain if not _is_calendar(word) and not _TIME.fullmatch(word)]
    elif any(root in english.CLOCK for root in roots) or any(map(_TIME.fullmatch, said)):
        sort, plain = "time", [word for word in plain if not _is_calendar(word) and not _TIME.fullmatch(word)]
    elif _is_number(said[0]) and all(word.islower() or not word.istitle() for word in plain) or said[0] in "$€£":
        sort = "amount"
        rate = next((at for at, word in enumerate(plain) if word in ("per", "a", "/", "each", "every")), len(plain))
        measures = [english.UNITS.get(stem(word.lower()), word) for word in plain[:rate]]
        plain = measures + [f"per {word}" for word in plain[rate + 1 :]]
    elif any(map(is_name, said)):
        numbered = len(said) > 1 and not said[0][0].isdigit() and (len(said[-1]) == 1 or said[-1][0].isdigit())
        sort, plain = "name", said[:-1] if numbered else [word for word in said if not is_name(word)]
    else:
        sort, plain = "word", []
    units = frozenset(stem(word.lower()) for word in plain)
    return Value(tuple(word.lower() for word in said), sort, units), words[end:]
