"""Threads, tasks and processes on one store."""

import asyncio
import json
import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import lancedb
import pytest
from runs import drive, histories, listing, opening, turn, user, work
from stores import open_pager, processes


def agent(store, number):
    with open_pager(store, f"agent-{number}", namespace="team") as pager, open_pager(store, "common") as common:
        drive(pager, opening() + work(12, 100 * number), tools=[])
        pager.facts.write(f"agent {number} has finished", key=f"agent:{number}")
        shared = [common.add(user(f"note {n} of {number}")) for n in range(5)]
        return shared, pager.search(f"row_{100 * number + 3}_1", 1)[0].text


def check_agents(store, results):
    assert [found for _, found in results] == [listing(100 * number + 3) for number in range(len(results))]
    with open_pager(store, "common", namespace="team") as common:
        assert len(common.facts.active()) == len(results)
        for number, (ids, _) in enumerate(results):
            assert [common.read(id) for id in ids] == [f"note {n} of {number}" for n in range(5)]
        common.search("note")
    rows = lancedb.connect(store).open_table("pages").to_arrow()["row"].to_pylist()
    assert len(rows) == len(set(rows)) == len(results) * (1 + 24 + 5)


def test_eight_processes_create_and_share_a_store(tmp_path):
    with ProcessPoolExecutor(8, processes()) as pool:
        check_agents(tmp_path / "store", list(pool.map(agent, [tmp_path / "store"] * 8, range(8))))


def test_threads_share_a_store(tmp_path):
    with ThreadPoolExecutor(6) as pool:
        check_agents(tmp_path, list(pool.map(agent, [tmp_path] * 6, range(6))))


def test_tasks_share_a_pager(tmp_path):
    runs = [opening(f"Task {number}.") + work(15, 100 * number) for number in range(4)]

    async def converse(pager, messages):
        return [(await pager.afit(history, tools=[])).messages for history in histories(messages)]

    async def together():
        async with open_pager(tmp_path, "together") as pager:
            return await asyncio.gather(*(converse(pager, messages) for messages in runs))

    for number, windows in enumerate(asyncio.run(together())):
        with open_pager(tmp_path, f"alone-{number}") as pager:
            assert windows == [window.messages for window in drive(pager, runs[number], tools=[])]


def request(store, body):
    with open_pager(store, "web") as pager:
        return pager.fit(json.loads(body), tools=[]).request


def test_four_web_workers_send_what_one_would(tmp_path):
    rng, messages = random.Random(0), opening()
    for number in range(50):
        old = rng.randrange(number + 1)
        messages += turn("scan", listing(old, rng.choice([3, 20, 90])), f"c{number}", row=f"row_{old}_2")
        messages += [user(f"Always check table_{old} twice.")] if number % 9 == 8 else []
    with open_pager(tmp_path / "one") as pager:
        expected = [window.request for window in drive(pager, messages, tools=[])]
    workers = [ProcessPoolExecutor(1, processes()) for _ in range(4)]
    sent = [
        workers[step % 4].submit(request, tmp_path / "four", json.dumps(history)).result()
        for step, history in enumerate(histories(messages))
    ]
    for worker in workers:
        worker.shutdown()
    assert sent == expected


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_goes_on_with_its_parents_pager(tmp_path):
    def child(number):
        id = pager.add(user(f"from child {number}"))
        assert pager.search(str(number))[0].id == id
        pager.close()

    with open_pager(tmp_path) as pager:
        pager.add(user("from the parent"))
        pager.search("parent")
        children = [multiprocessing.get_context("fork").Process(target=child, args=[n], daemon=True) for n in range(2)]
        for process in children:
            process.start()
        for process in children:
            process.join(60)
        assert [process.exitcode for process in children] == [0, 0]
        pager.add(user("from the parent again"))
        assert len(pager.search("from")) == len(pager.fit().messages) == 4
