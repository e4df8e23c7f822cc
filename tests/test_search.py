"""Search that finds things."""

import threading

import pytest
from runs import drive, listing, opening, prose, recall, said, turn, user, work
from stores import open_pager

from pager.backends import MemoryBackend

TEXTS = [
    "def get_user_name(row): pass",
    "the name that a user can get",
    "class HTTPRetryPolicy extends basePolicy",
    "wrote src/billing/invoice_total.py",
    "wrote src/total/billing_invoice.py",
    "host 10.0.3.7 in eu-west-2",
    "host 10.0.7.3 in eu-west-1",
    "commit " + "9f8e7d6c" * 8,
    "数据库连接被拒绝了,请检查port配置",
    "東京の天気は晴れです",
    "서울에서 회의가 있습니다",
    "Соединение отклонено сервером",
    "to be or not to be",
]


def fill(pager, texts):
    return [pager.add((said if number % 2 else user)(text)) for number, text in enumerate(texts)]


@pytest.fixture(scope="module", params=["lance", "memory"])
def filled(request, tmp_path_factory):
    with open_pager(tmp_path_factory.mktemp("store") if request.param == "lance" else MemoryBackend()) as pager:
        fill(pager, TEXTS)
        yield pager


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("get_user_name", 0),
        ("getUserName", 0),
        ("retry", 2),
        ("src/billing/invoice_total.py", 3),
        ("billing_invoice", 4),
        ("10.0.3.7", 5),
        ("eu-west-1", 6),
        ("9f8e7d6c" * 8, 7),
        ("连接", 8),
        ("port", 8),
        ("天気", 9),
        ("서울", 10),
        ("соединение", 11),
        ("to be", 12),
    ],
)
def test_identifiers_paths_and_any_script(filled, query, expected):
    assert filled.search(query)[0].text == TEXTS[expected]


def test_a_keyword_finds_only_what_holds_it(filled):
    assert [hit.text for hit in filled.search("commit")] == [TEXTS[7]]
    assert filled.search("absent") == filled.search("nothing matches these several words") == []


def test_the_newest_page_and_the_middle_of_a_large_one(tmp_path):
    with open_pager(tmp_path) as pager:
        drive(pager, opening() + work(5), tools=[])
        pager.search("row_1_1")
        text = listing(50, 2000) + "\nfatal: connection refused\n" + listing(51, 2000)
        id = [pager.add(message) for message in turn("cat", text)][-1]
        hit = pager.search("connection refused")[0]
    assert (hit.id, hit.text) == (id, text)
    assert "connection refused" in text[slice(*hit.span)] and hit.span[1] - hit.span[0] < 2000


def test_a_question_finds_the_reply_that_lacks_its_words(tmp_path):
    chat = [prose(n, 2) for n in range(30)]
    chat[10:12] = ["Where did you spend your holiday?", "In Lisbon, with my sister."]
    with open_pager(tmp_path) as pager:
        fill(pager, chat)
        assert [hit.text for hit in pager.search("Where was the holiday spent?", 2)] == chat[10:12]


TOPICS = [("dog", "puppy"), ("car", "vehicle"), ("rain", "storm")]


def topics(texts):
    return [[0.1] + [sum(word in text for word in words) for words in TOPICS] for text in texts]


def test_an_embedder_finds_pages_just_added_by_meaning(tmp_path):
    embedded = []

    def embed(texts):
        embedded.extend(texts)
        return topics(texts)

    with open_pager(tmp_path, embed=embed) as pager:
        ids = fill(pager, ["my dog barks", "the car is red"])
        pager.fit()
    assert embedded == []  # neither a step nor a close loads the model
    with open_pager(tmp_path, embed=embed) as pager, open_pager(tmp_path, "other", embed=embed) as other:
        assert pager.search("puppy")[0].id == ids[0]
        newest = pager.add(user("heavy rain"))
        assert pager.search("storm")[0].id == newest
        assert pager.search("red")[0].id == ids[1]
        assert other.search("puppy") == []
    assert embedded.count("my dog barks") == 1


@pytest.mark.parametrize(
    "embed",
    [lambda texts: 1 / 0, lambda texts: None, lambda texts: [[1.0]], lambda texts: [[float("nan")]] * len(texts)],
    ids=["raises", "nothing", "too few", "not numbers"],
)
def test_a_failing_embedder_leaves_text_search_and_one_warning(tmp_path, caplog, embed):
    with open_pager(tmp_path, embed=embed) as pager:
        ids = fill(pager, ["my dog barks", "the car is red"])
        assert [[hit.id for hit in pager.search(word)] for word in ("dog", "car")] == [ids[:1], ids[1:]]
    assert caplog.text.count("text alone") == 1


def test_an_embedder_that_hangs_stops_neither_recall_nor_close(tmp_path):
    release = threading.Event()

    def embed(texts):
        release.wait()
        return topics(texts)

    with open_pager(tmp_path, embed=embed) as pager:
        drive(pager, opening() + work(20), tools=[])
        assert "row_2_5" in recall(pager, query="row_2_5")
    release.set()


def test_two_embedders_keep_their_vectors_apart(tmp_path):
    def backwards(texts):
        return [vector[::-1] for vector in topics(texts)]

    with open_pager(tmp_path, embed=topics) as first, open_pager(tmp_path, embed=backwards) as second:
        ids = fill(first, ["my dog barks", "the car is red", "heavy rain"])
        assert first.search("puppy")[0].id == second.search("puppy")[0].id == ids[0]
