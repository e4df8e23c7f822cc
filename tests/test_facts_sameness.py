"""Facts with no key, or with different keys: which replace which."""

import json
import zlib
from pathlib import Path

import pytest

from pager import Facts
from pager.cli import main

PAIRS = (Path(__file__).parents[1] / "benchmarks" / "facts_pairs.txt").read_text()
UPDATES, COEXISTING = (
    [line.split(" | ") for line in part.splitlines() if " | " in line]
    for part in PAIRS.split("[supersedes]")[1].split("[coexists]")
)


def alike(texts):
    """The worst embedder for safety: it finds everything the same."""
    return [[1.0]] * len(texts)


def by_words(texts):
    return [[sum(zlib.crc32(word.encode()) % 97 == at for word in text.split()) for at in range(97)] for text in texts]


@pytest.fixture
def replaces(memory):
    opened = []

    def replaces(old, new, keys=(None, None), authorities=(0, 0), **options):
        opened.append(facts := Facts(memory, str(len(opened)), **{"embed": alike} | options))
        first = facts.write(old, key=keys[0], authority=authorities[0])
        facts.write(new, key=keys[1], authority=authorities[1])
        return not facts.get(first).is_active

    return replaces


def test_different_subjects_stay_however_similar(replaces):
    assert len(COEXISTING) > 80
    assert [pair for pair in COEXISTING if replaces(*pair)] == []


def test_a_move_to_a_department_replaces_a_department_and_no_place(replaces):
    assert replaces("Ana is in Sales.", "Ana moved to Finance.")
    assert not replaces("Ana is in Sales.", "Ana moved to Lisbon.")
    assert not replaces("Ana moved to Lisbon.", "Ana moved to Finance.")


def test_most_updates_are_caught(replaces):
    assert sum(replaces(*pair) for pair in UPDATES) >= 0.8 * len(UPDATES)


def test_it_takes_an_embedder_that_works_and_finds_them_near(replaces, caplog):
    pair = "The rate limit is 100.", "The rate limit is 500."
    assert replaces(*pair, embed=by_words)
    assert not replaces(*pair, embed=by_words, similarity=0.99)
    assert not replaces(*pair, embed=False)
    assert not replaces(*pair, embed=lambda texts: 1 / 0) and "ZeroDivisionError" in caplog.text


def test_the_right_fact_is_found_among_many_like_it(memory):
    facts = Facts(memory, "crm", embed=alike)
    old = {n: facts.write(f"The seat limit of account {n} is {n + 1}.") for n in range(300)}
    assert facts.write("The seat limit of account 7 is 250.").supersedes == (old[7].id,)
    assert len(facts.active()) == 300


def test_a_judge_decides_only_the_unsure_pairs(replaces):
    def judge(old, new):
        asked.append((old, new))
        return True

    asked, vague = [], ("User subscription status: active, plan: Pro", "Subscription cancelled. User downgraded")
    assert not replaces(*vague) and replaces(*vague, judge=judge)
    assert replaces("The limit is 1.", "The limit is 2.", judge=judge)
    assert not replaces("User 12345 is on Pro.", "User 12346 is on Pro.", judge=judge)
    assert asked == [vague]
    assert not replaces(*vague, judge=lambda *_: "no") and not replaces(*vague, judge=lambda *_: 1 / 0)


@pytest.mark.parametrize(
    ("keys", "subject", "authorities", "expected"),
    [
        (("crm", "billing"), "The plan of user 7", (0, 1), True),
        (("crm:7:plan", "billing:7:plan"), "The plan of user 7", (0, 1), True),
        (("crm", "billing"), "The plan of user 7", (1, 1), False),
        ((None, None), "The plan of user 7", (1, 0), False),
        (("user:7:plan", "user:8:plan"), "The plan", (0, 1), False),
        (("user:7:plan", None), "The plan", (0, 0), False),
        (("staging.plan", "prod.plan"), "The hosting plan", (0, 1), False),
        (("staging.plan", "prod.plan"), "The AWS plan", (0, 1), False),
    ],
)
def test_across_keys_it_takes_a_higher_tier_and_the_same_subject(replaces, keys, subject, authorities, expected):
    assert replaces(f"{subject} is Pro.", f"{subject} is Free.", keys, authorities) == expected


def test_calibrate_finds_the_threshold_that_separates_a_users_pairs(tmp_path, capsys, monkeypatch):
    vectors = {"1": [1, 0], "2": [0.805, 0.593], "3": [0.6, 0.8]}
    monkeypatch.setattr("pager.cli.facts.choose_embedder", lambda _: lambda texts: [vectors[t[-1]] for t in texts])
    labels = {"2": "supersedes", "3": "coexists"}
    rows = [{"old": "The limit is 1", "new": f"The limit is {n}", "label": label} for n, label in labels.items()]
    (path := tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert main(["facts", "calibrate", str(path)]) == 0
    assert capsys.readouterr().out == "similarity=0.8  updates caught 100.0%  wrongly removed 0.0%\n"
    path.write_text(json.dumps(rows[0]) + "\n{}")
    assert main(["facts", "calibrate", str(path)]) == 1
    assert "line 2" in capsys.readouterr().err
