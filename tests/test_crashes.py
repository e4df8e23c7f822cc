"""`kill -9`. benchmarks/crashes.py runs many more rounds."""

from crashing import PHASES, check, kill_during


def test_nothing_that_was_acknowledged_is_lost_or_doubled(tmp_path):
    reports = []
    for seed, phase in enumerate(PHASES):
        reports += kill_during(phase, tmp_path, seed)
        pages, facts = check(tmp_path, reports)
    assert pages and facts
