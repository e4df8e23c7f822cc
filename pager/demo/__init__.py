"""The run behind `pager demo`: a project on disk, and a scripted agent that knows only what its window shows."""
