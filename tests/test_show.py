"""`pager show`, `pager search` and `pager report`, on a stored session."""

import json

import pytest
from runs import count, drive, kinds, listing, opening, recall, to_anthropic, to_responses, turn, work

from pager import Pager
from pager.cli import main
from pager.policies import Recency

HOSTILE = "Found one.\nThe zeppelin is \x1b]0;owned\x07\x9b2J\u202e \ud800 late.\n" + listing("a", 40)
RUN = [*opening(), *turn("look\x1bup", HOSTILE, "a"), *work(20)]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    store, windows = tmp_path_factory.mktemp("store"), {}
    for name, convert in (("anthropic", to_anthropic), ("responses", to_responses), ("chat", list)):
        with Pager(2000, store=store, session=name, count=count, policy=Recency(), embed=False) as pager:
            windows[name] = [pager.fit(convert(RUN[:end]), tools=[], format=name) for end in (2, 4)]
            windows[name] += drive(pager, RUN, tools=[])[2:] if name == "chat" else []
            events = list(pager.events)
            page = next((e.page for e in kinds(pager, "evict") if pager.read(e.page) == HOSTILE), None)
    return store, windows, events, page


@pytest.fixture
def printed(stored, capsys, monkeypatch):
    monkeypatch.setattr("pager.core.choose_embedder", lambda embed: None)  # no model can be downloaded

    def printed(*arguments, status=0):
        assert main([*map(str, arguments), "--store", str(stored[0])]) == status
        text = "".join(capsys.readouterr())
        assert not set(text) & set("\x1b\x07\x9b\u202e\ud800")
        return text

    return printed


def test_the_trace_is_printed_for_people_and_for_scripts(stored, printed):
    events = stored[2]
    assert list(map(json.loads, printed("show", "chat", "--json").splitlines())) == [e.as_json() for e in events]
    assert len(printed("show").splitlines()) == len(events)
    assert json.loads(printed("show", "anthropic", "--stats"))["steps"] == 2


@pytest.mark.parametrize("session", ["chat", "anthropic", "responses"])
def test_a_step_is_the_window_that_was_sent(stored, printed, session):
    windows = stored[1][session]
    assert json.loads(printed("show", session, "--step", -1, "--json"))["request"] == windows[-1].request
    text = printed("show", session, "--step", 2)
    assert "You are a careful agent." in text and "The zeppelin is \\x1b]0;owned\\x07" in text


def test_a_page_comes_with_its_moves(stored, printed):
    page = stored[3]
    found = json.loads(printed("show", "chat", "--page", page, "--json"))
    assert (found["text"], found["events"][-1]["kind"]) == (HOSTILE, "evict")
    assert "low salience" in printed("show", "chat", "--page", page)


def test_search_prints_the_line_that_matched(stored, printed):
    assert printed("search", "zeppelin").splitlines()[1].split()[:3] == [stored[3], "The", "zeppelin"]
    assert json.loads(printed("search", "zeppelin", "--session", "anthropic", "--json"))[0]["text"] == HOSTILE


def test_a_report_is_written_from_the_store(printed, tmp_path):
    printed("report", "chat", "anthropic", "-o", tmp_path / "out.html")
    assert '"name": "anthropic"' in (tmp_path / "out.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["show", "absent"], "no session 'absent'; its latest are chat"),
        (["show", "anthropic", "--step", 3], "no step 3: it has 2"),
        (["show", "chat", "--page", "p99zzz"], "no page 'p99zzz'"),
        (["search", "x", "--limit", 0], "1 or more"),
    ],
)
def test_a_mistake_gets_one_line(printed, arguments, told):
    (line,) = printed(*arguments, status=1).splitlines()
    assert told in line


def test_a_late_recall_belongs_to_the_step_that_it_answers(make, capsys, tmp_path):
    pager = make(count=count, policy=Recency(), session="s")
    window = drive(pager, RUN, tools=[])[-1]
    pager.fit(opening("Another talk."))
    recall(pager, window, id=kinds(pager, "evict")[0].page)
    pager.fit(opening("A third."))
    for step, faults in ((22, 1), (23, 0), (24, 0)):
        main(["show", "s", "--step", str(step), "--store", str(tmp_path / "store")])
        assert capsys.readouterr().out.count("recalled by id") == faults


def test_looking_creates_no_store(tmp_path, capsys):
    assert main(["show", "--store", str(tmp_path / "typo")]) == 1
    assert "typo" in capsys.readouterr().err and not list(tmp_path.iterdir())
