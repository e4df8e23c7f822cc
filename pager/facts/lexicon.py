"""The English that is needed to tell a statement's subject from its value."""

import functools


@functools.lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    """The same for a word's plural and tenses. It need not be a word itself."""
    if not word.isalpha():
        return word
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    for ending in ("ing", "ed", "e"):
        if word.endswith(ending) and len(word) >= len(ending) + 3:
            word = word.removesuffix(ending)
            break
    return word[:-1] if len(word) > 3 and word[-1] == word[-2] else word


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, text.split()))


def _classes(**members: str) -> dict[str, str]:
    return {stem(word): name for name, text in members.items() for word in text.split()}


# These are matched as they are written.

COPULAS = _words("is are am be remains stays equals became becomes")
AUXILIARIES = _words("has have had will was were been does do did got gets")
NEGATIONS = _words("not never")
CHANGES = _words("now nowadays instead anymore henceforth actually just recently")
HEADINGS = _words("update correction fyi")
ASIDES = _words("the still currently our its their")
PREPOSITIONS = _words("in on at to for of by from with as")
STOPS = PREPOSITIONS | _words(
    "and or but if when while unless until during after before except than via under over since without only ; ( ,"
)
"""A value ends before one of these."""
REASONS = _words("because rather instead")
FILLERS = COPULAS | AUXILIARIES | PREPOSITIONS | CHANGES | ASIDES | _words("a an and it s what that which")
VAGUE = _words(
    "a an some another other also too it he she they this these those there his her someone something "
    "can could may might sometimes often"
)
"""With one of these, two statements need not be about the same thing, or need not exclude each other."""
ENVIRONMENTS = _words("prod production staging stage dev development test qa sandbox local")
SPEAKERS = _words("we i user")
NUMBERS = _words(
    "zero one two three four five six seven eight nine ten eleven twelve fifteen twenty thirty forty fifty sixty "
    "hundred thousand million billion half quarter dozen k"
)

# These are matched by stem.

DAYS = _stems(
    "monday tuesday wednesday thursday friday saturday sunday today tomorrow january february march april may june "
    "july august september october november december jan feb mar apr jun jul aug sep sept oct nov dec q1 q2 q3 q4"
)
CLOCK = _stems("am pm a.m p.m noon midnight morning afternoon evening night tonight o'clock utc gmt")
CALENDAR = _stems("next this last week month year day past later early late")
UNITS = _classes(
    duration="ms s sec second millisecond min minute h hr hour day week month year",
    size="b kb mb gb tb kib mib gib tib byte kilobyte megabyte gigabyte terabyte",
    weight="g kg gram kilo kilogram lb pound",
    dollars="$ dollar usd",
    euros="€ euro eur",
    share="% percent",
)

CHANGING = _stems("changed moved switched upgraded downgraded updated renamed migrated relocated reassigned corrected")
"""Each says that its subject now has the value after "to"."""
SHIFTING = _stems(
    "raised lowered increased decreased reduced bumped dropped cut rose risen fell fallen grew grown extended "
    "shortened rescheduled postponed pushed delayed shifted slipped revised reset adjusted scaled went gone brought"
)
"""So does each of these, if the value is an amount or a time."""
CHOOSING = _stems("wants chose chosen chooses picked selected uses prefers has set named appointed")
"""As in "chose Paris as the venue"."""

VERBS = _classes(
    home="lives resides",
    employer="works",
    superior="reports",
    start="starts begins opens departs leaves",
    end="ends finishes closes expires",
    arrival="arrives lands",
    price="costs",
    weight="weighs",
    duration="takes lasts",
    port="listens",
    target="points",
    default="defaults",
    schedule="runs meets",
    renewal="renews",
    setting="stands",
)
"""Verbs of which a subject has one value at a time. "Likes", "uses" and "owns" are not among them."""
PARTICIPLES = _classes(
    home="living based headquartered",
    place="located situated held hosted parked staying",
    employer="working employed",
    holder="assigned",
    owner="owned",
    leader="managed led",
    date="due scheduled planned",
    price="priced",
    setting="set capped limited pinned",
    name="named called",
)
"""The same, after "is"."""
USING = _stems("uses runs requires needs")
"""Verbs that take many objects, but one version of each, or one for each purpose."""
COUNTING = _stems("has have holds contains allows needs requires runs uses keeps retains earns charges seats")
"""Verbs that take many objects, but one amount of each."""

QUALITIES = _stems(
    "status state stage phase type kind category genre tier level priority severity mode theme colour color "
    "title role language locale currency format size style"
)
"""Properties with one value, which may be any word."""
ATTRIBUTES = QUALITIES | _stems(
    "class method branch environment username password floor building gate "
    "name plan version model region zone timezone location address city country destination origin venue room seat "
    "email phone number key token url endpoint host hostname port path directory owner lead leader manager assignee "
    "ceo cto boss employer provider engine backend strategy policy date time deadline price cost rate limit budget "
    "balance count total amount code target director chair president captain winner supplier vendor carrier"
)
"""Properties with one value, if that is a name, a number or a time."""
PREFERRING = _stems("favourite favorite preferred default chosen selected")
"""These make a quality of any noun."""
SINGLING = PREFERRING | _stems("current primary main latest newest on-call oncall")
"""These make an attribute of any noun."""
OPINIONS = _stems(
    "good bad great fine nice poor wrong right correct new old long short fast slow hard easy weak strong cheap "
    "expensive popular important unknown unclear clear stable accessible broken deprecated missing required optional"
)
"""These describe a quality, and are not its value."""
MOVING = _stems("moved relocated")
DEPARTMENTS = _stems(
    "marketing sales engineering finance accounting legal hr support operations ops product design research security "
    "procurement purchasing compliance logistics recruiting communications management infrastructure platform it qa"
)
"""One can move to these without leaving a place."""
REGRADING = _stems("upgraded downgraded")
REPEATABLE = _stems(
    "note todo task item reminder error warning bug issue idea tip step rule log event comment message observation "
    "finding fact decision result example option tag label friend colleague child son daughter sibling brother sister "
    "allergy hobby skill interest pet member attendee participant guest dependency feature requirement goal risk "
    "payment purchase expense alias id"
)
"""By itself, one of these names no particular thing."""

OPPOSITES = [
    (_stems(one), _stems(other))
    for one, other in (
        ("up healthy online operational reachable running", "down unhealthy offline unreachable stopped"),
        ("healthy operational", "degraded broken"),
        ("passing green", "failing red"),
        ("on enabled true", "off disabled false"),
        ("active confirmed", "inactive cancelled canceled suspended paused terminated expired deactivated revoked"),
        (
            "open pending queued running processing progress review reopened",
            "closed resolved done completed finished merged shipped delivered rejected cancelled canceled failed",
        ),
        ("pending", "approved confirmed paid"),
        ("paid", "unpaid overdue"),
        ("locked", "unlocked"),
        ("public", "private"),
        ("available", "unavailable"),
        ("required mandatory", "optional"),
        ("valid", "invalid revoked expired"),
    )
]
"""States that a thing cannot be in at once."""
STATES = frozenset().union(*(one | other for one, other in OPPOSITES))
