"""`pager facts`."""

import json

import pytest

from pager.cli import main


@pytest.fixture
def run(tmp_path, capsys):
    def run(*arguments, status=0):
        assert main(["facts", *arguments, "--store", str(tmp_path / "store")]) == status
        printed = capsys.readouterr()
        return printed.out + printed.err

    return run


def test_add_list_retract_and_explain(run):
    old = run("add", "Pro", "--key", "plan").split()[0]
    resting = run("add", "Offer \x1b[2J support", "--derived-from", "plan").split()[0]
    assert "\\x1b" in run("list") and "\x1b" not in run("list", "--json")
    new = run("add", "Free", "--key", "plan", "--authority", "1").split()[0]
    assert "outranked" in run("add", "Gold", "--key", "plan", status=1)
    assert [json.loads(line)["content"] for line in run("list", "--json").splitlines()] == ["Free"]
    explained = " ".join(run("explain", old).split())
    assert f"successor {new}" in explained and f"resting on it {resting} unfounded" in explained
    run("retract", "plan", "--reason", "the account was closed")
    assert "the account was closed" in run("explain", new)
    assert run("list") == run("list", "--at", "2001-01-01") == ""
    assert len(run("list", "--all").splitlines()) == 4


def test_a_sessions_private_facts(run, make):
    pager = make(session="chat", embed=False)
    pager.facts.write("private", key="k")
    assert "private" in run("list", "--session", "chat")
    run("retract", "k", "--session", "chat")
    assert pager.facts.active() == []


def test_mistakes_get_one_line(run, tmp_path):
    assert run("list", status=1).count("\n") == 1 and not (tmp_path / "store").exists()
    run("add", "x", "--namespace", "shop")
    assert "its namespaces: shop" in run("list", "--namespace", "shpo", status=1)
    assert "no fact" in run("explain", "nonesuch", "--namespace", "shop", status=1)
    assert "ttl" in run("add", "x", "--ttl", "-1", status=1)
