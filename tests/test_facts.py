"""Writing facts, and each way in which one goes stale."""

import math
import multiprocessing
import socket
import sqlite3
import threading
import time

import pytest

from pager import Facts, InputError, PagerError, StoreError
from pager.backends import MemoryBackend, Store
from pager.facts import Decay, check, column_exists, env_set, file_has, file_unchanged, path_exists

MINUTE = 60


class Clock:
    now = 1_000_000.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def open_facts(memory, clock):
    return lambda store=memory, **options: Facts(store, "team", **{"embed": False, "clock": clock} | options)


@pytest.fixture
def facts(open_facts):
    return open_facts()


def believed(facts, **options):
    return [fact.content for fact in facts.active(**options)]


def test_the_same_key_supersedes_and_the_old_fact_is_kept(open_facts, tmp_path, clock):
    with open_facts(tmp_path) as facts:
        old = facts.write("room 4", key="Meeting : Room")
        clock.now += 10
        new = facts.write({"room": 9}, key=" meeting:room ")
    with open_facts(tmp_path) as facts:
        assert believed(facts) == [{"room": 9}]
        gone = facts.get(old.id)
        assert (gone.status, gone.superseded_by, gone.ended) == ("superseded", new.id, clock.now)
        assert new.supersedes == (old.id,)
        assert [fact.id for fact in facts.history("MEETING:ROOM")] == [old.id, new.id]
        assert believed(facts, at=clock.now - 1) == ["room 4"]
        assert believed(facts, at=clock.now - 11) == []
        assert [fact.id for fact in facts.search("meeting room")] == [new.id]
        assert [fact.status for fact in facts.search("room", obsolete=True)] == ["active", "superseded"]


def test_a_lost_journal_is_rebuilt_from_lancedb(open_facts, tmp_path):
    with open_facts(tmp_path) as facts:
        facts.write("5432", key="db.port")
        facts.write("6543", key="db.port")
    for file in tmp_path.glob("journal.db*"):
        file.unlink()
    with open_facts(tmp_path) as facts:
        assert [fact.status for fact in facts.history("db.port")] == ["superseded", "active"]


def test_a_failed_write_leaves_exactly_one_value(facts, memory, monkeypatch):
    facts.write("5432", key="db.port")
    store = Store.open(memory)
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(store.journal, "write", lambda **_: (_ for _ in ()).throw(StoreError("the disk is full")))
        facts.write("6543", key="db.port")
    store.release()
    assert believed(facts) == ["5432"]
    facts.write("6543", key="db.port")
    assert [fact.status for fact in facts.history("db.port")] == ["superseded", "active"]


def test_writing_again_refreshes_and_disturbs_nothing(facts, clock):
    first = facts.write("the build is green", key="build", kind="temporal")
    resting = facts.write("we can ship", kind="inference", derived_from=[first.id])
    clock.now += 29 * MINUTE
    assert facts.write("the build is green", key="build", kind="temporal").id == first.id
    clock.now += 29 * MINUTE
    assert believed(facts) == ["the build is green", "we can ship"]
    clock.now += 2 * MINUTE
    assert believed(facts) == []
    assert (facts.get(first).status, facts.get(first).ended) == ("expired", clock.now - MINUTE)
    assert facts.needing_revalidation() == [facts.get(resting)]


def test_a_fact_may_derive_from_the_one_that_it_replaces(facts):
    ledger = facts.write("the ledger is audited")
    one = facts.write(1, key="count", derived_from=[ledger])
    assert facts.write(2, key="count", derived_from=[one]).status == "active"
    facts.obsolete(ledger)
    assert believed(facts) == []


def test_a_lower_tier_cannot_replace_a_fact_or_change_its_terms(facts, clock, caplog):
    high = facts.write("Pro", key="plan", authority=2)
    low = facts.write("Free", key="plan", authority=1)
    assert (low.status, low.superseded_by) == ("outranked", high.id) and low.id in caplog.text
    assert facts.write("other", key="tier", supersedes=[high]).status == "outranked"
    facts.write("Pro", key="plan", ttl=1)
    clock.now += 5
    assert believed(facts) == ["Pro"]
    facts.write("Cancelled", key="billing", authority=3, supersedes=[high.id])
    assert believed(facts) == ["Cancelled"]


def test_the_flusher_records_an_expiry_that_nobody_reads(facts, clock):
    facts.write("brief", ttl=5)
    clock.now += 6
    deadline = time.monotonic() + 20
    while facts.all()[0].is_active and time.monotonic() < deadline:
        time.sleep(0.05)
    assert facts.all()[0].status == "expired"


def test_only_noise_fades(facts, clock):
    start, lifetime = clock.now, math.log(1 / 0.15) / 0.02 * MINUTE
    idle, used = facts.write("idle", kind="noise"), facts.write("used", kind="noise")
    facts.write("lasting")
    facts.use(used)
    assert facts.get(used).relevance(clock.now) == 1
    clock.now += 30 * MINUTE
    facts.use(used)
    assert facts.get(used).relevance(clock.now) == pytest.approx(1.15 * math.exp(-0.6))
    clock.now = start + lifetime + 1
    assert believed(facts) == ["used", "lasting"]
    assert (facts.get(idle).status, facts.get(idle).ended) == ("decayed", pytest.approx(start + lifetime))
    clock.now += 10**9
    assert believed(facts) == ["lasting"]


def test_each_new_stage_costs_noise_its_penalty(open_facts, clock):
    facts = open_facts(decay=Decay(per_minute=0, floor=0.3, stage_penalty={"build": 0.5, "ship": 0.5}))
    noise = facts.write("chatter", kind="noise")
    for facts.stage in ("plan", "build", "build"):
        pass
    assert facts.get(noise).relevance(clock.now) == 0.5
    facts.stage = "ship"
    assert believed(facts) == [] and facts.write("shipped").stage == "ship"


def test_an_inference_with_no_provenance_is_marked_after_twenty_minutes(facts, clock):
    guess = facts.write("they seem unhappy", kind="inference")
    clock.now += 20 * MINUTE - 1
    assert believed(facts) == [guess.content]
    clock.now += 1
    assert believed(facts) == [] and facts.get(guess).needs_revalidation
    again = facts.write(guess.content, kind="inference")
    assert facts.needing_revalidation() == [] and facts.get(guess).superseded_by == again.id


def test_a_cascade_goes_down_a_long_chain_and_through_a_diamond(facts):
    root = link = facts.write("root")
    for number in range(10_000):
        link = facts.write(number, derived_from=[link])
    left, right = (facts.write(side, derived_from=[link]) for side in ("left", "right"))
    facts.write("both", derived_from=[left, right, facts.write("apart")])
    facts.obsolete(root.id, "it was a typo")
    assert believed(facts) == ["apart"] and facts.get(root).reason == "it was a typo"
    assert len(facts.needing_revalidation()) == len(facts.dependents(root)) == 10_003
    assert facts.write("late", derived_from=[left]).status == "unfounded"


def test_revalidate_derives_again_from_the_successors(open_facts):
    def derive(fact):
        if fact.key == "broken":
            raise RuntimeError
        return {"total": lambda: 12 * facts.get("price").content, "positive": lambda: True, "cheap": bool}[fact.key]()

    facts = open_facts(revalidate=derive)
    facts.write(10, key="price")
    facts.write(120, key="total", derived_from=["price"])
    for key in ("positive", "cheap", "broken"):
        facts.write(f"it is {key}", key=key, derived_from=["total"])
    facts.write(20, key="price")
    assert believed(facts) == [20, 240, "it is positive"]
    assert [fact.key for fact in facts.needing_revalidation()] == ["broken"]
    facts.obsolete("price")
    assert not any(fact.is_active for fact in facts.all())


def test_a_new_instruction_ends_what_rests_on_the_old(facts):
    draft = facts.write("Dear Sir", derived_from=[facts.instruct("tone", "Be formal.")])
    facts.instruct("tone", "Be formal.")
    assert facts.get(draft).is_active
    facts.instruct("tone", "Be casual.")
    assert believed(facts) == ["Be casual."] and facts.get(draft).status == "obsolete"


def test_each_source_check_evicts_when_its_source_changes(facts, tmp_path):
    code, flag, database = tmp_path / "app.py", tmp_path / "flag", tmp_path / "app.db"
    code.write_text("def load(): ...\ndef save(): ...")
    flag.touch()
    db = sqlite3.connect(database, isolation_level=None)
    db.execute("CREATE TABLE users (id, email)")
    same = facts.write("same", requires=[file_unchanged(code)])
    facts.write("follows", derived_from=[same])
    facts.write("load", requires=[file_has(code, "load")])
    facts.write("save", requires=[file_has(code, "save")])
    facts.write("flag", requires=[path_exists(flag)])
    facts.write("email", requires=[column_exists(database, "users", "email")])
    code.write_text(code.read_text())
    assert len(facts.active()) == 6
    code.write_text("def loads(): ..\ndef save(): ...")
    flag.unlink()
    db.execute("ALTER TABLE users DROP COLUMN email")
    db.close()
    assert facts.get(same).status == "invalid" and "app.py" in facts.get(same).reason
    assert believed(facts) == ["save"]
    flag.touch()
    assert believed(facts) == ["save"]


def test_a_check_that_depends_on_the_reader_only_withholds(open_facts, tmp_path, monkeypatch):
    facts, other = open_facts(), open_facts()
    (flag := tmp_path / "flag").touch()
    monkeypatch.setenv("PAGER_TEST_TOKEN", "x")
    facts.register("reachable", lambda name: True)
    other.register("reachable", lambda name: 1 / 0)
    facts.write("follows", derived_from=[facts.write("token", requires=[env_set("PAGER_TEST_TOKEN")])])
    facts.write("disk", requires=[path_exists(flag)])
    facts.write("service", requires=[check("reachable", "billing")])
    with monkeypatch.context() as elsewhere:
        elsewhere.delenv("PAGER_TEST_TOKEN")
        elsewhere.setattr(socket, "gethostname", lambda: "another-host")
        flag.unlink()
        assert believed(other) == believed(open_facts()) == []
        flag.touch()
    assert believed(facts) == ["token", "follows", "disk", "service"]


def test_a_slow_check_is_trusted_for_a_while_but_not_after_a_sync(facts):
    answers = [True, False]
    facts.register("up", lambda: answers.pop(0), every_seconds=60)
    facts.write("it is up", requires=[check("up")])
    assert believed(facts) == believed(facts) == ["it is up"]
    facts.sync()
    assert believed(facts) == []


@pytest.mark.parametrize(
    "options",
    [
        {"content": ""},
        {"content": None},
        {"content": object()},
        {"content": "x" * 1_000_001},
        {"key": " "},
        {"key": 7},
        {"kind": "rumour"},
        {"ttl": 0},
        {"ttl": math.nan},
        {"ttl": "5"},
        {"authority": -1},
        {"derived_from": ["f000000000000"]},
        {"derived_from": 3},
        {"supersedes": [None]},
        {"requires": ["a path"]},
    ],
    ids=lambda options: str(options)[:30],
)
def test_bad_input_is_refused_and_writes_nothing(facts, options):
    with pytest.raises(InputError):
        facts.write(**{"content": "fine"} | options)
    assert facts.all() == []


def test_odd_text_comes_back_unchanged(facts):
    texts = ["\ud800 \x00 {{ 7 * 7 }}", "<|endoftext|>", "計画: プロ", "5"]
    for number, text in enumerate(texts):
        facts.write(text, key=f"k{number}")
    assert facts.write(5, key="k3").supersedes
    assert believed(facts) == [*texts[:3], 5]
    facts.close()
    with pytest.raises(PagerError, match="closed"):
        facts.active()


def test_namespaces_and_stores_are_apart(facts, memory):
    facts.write("ours")
    assert Facts(memory, "others").all() == Facts(MemoryBackend(), "team").all() == []


def race(store, worker, barrier, results):
    facts = Facts(store, "race", embed=False)
    barrier.wait()
    for number in range(40):
        facts.write(f"{worker}/{number}", key=f"key {number % 4}")
    barrier.wait()
    results.put([(fact.id, fact.key, fact.status) for fact in facts.all()])


def test_eight_processes_racing_on_the_same_keys_agree(tmp_path):
    context = multiprocessing.get_context("spawn")
    barrier, results = context.Barrier(8, timeout=100), context.Queue()
    workers = [context.Process(target=race, args=(tmp_path, number, barrier, results)) for number in range(8)]
    for worker in workers:
        worker.start()
    first, *others = [results.get(timeout=120) for _ in workers]
    for worker in workers:
        worker.join()
    assert len(first) == 320 and others == [first] * 7
    assert sorted(key for _, key, status in first if status == "active") == [f"key {n}" for n in range(4)]


def test_threads_share_one_object(facts):
    def work(name):
        for number in range(50):
            facts.write(f"{name}/{number}", key="shared")
            counts.add(len(facts.active()))

    counts = set()
    threads = [threading.Thread(target=work, args=(name,)) for name in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert counts == {1} and len(facts.history("shared")) == 200
