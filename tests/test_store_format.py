"""Stores written by earlier versions. stored_format.py makes them."""

import json
import tarfile

import pytest
from stored_format import FIXTURES, contents, open_pager
from stores import lose_journal

from pager.backends.base import FORMAT


@pytest.mark.parametrize("source", ["journal", "tables"])
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_an_earlier_store_opens_whole(tmp_path, version, source):
    with tarfile.open(FIXTURES / f"format-{version}.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    if source == "tables":
        lose_journal(tmp_path / "store")
    for session, expected in json.loads((tmp_path / "expected.json").read_text()).items():
        with open_pager(tmp_path / "store", session) as pager:
            assert contents(pager, expected["pages"]) == expected
            assert "row_3_4 " in expected["pages"][pager.search("row_3_4")[0].id]
            assert "Never touch prod." in json.dumps(pager.fit(tools=[]).messages)
