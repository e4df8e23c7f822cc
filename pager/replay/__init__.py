"""Replaying recorded runs, to see what a pager would have done to them."""

from pager.replay.logs import read_runs
from pager.replay.measure import Recording, Result, Tally, paged, suggest_budget
from pager.replay.runs import Run

__all__ = ["Recording", "Result", "Run", "Tally", "paged", "read_runs", "suggest_budget"]
