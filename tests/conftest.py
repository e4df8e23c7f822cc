import pytest
from hypothesis import HealthCheck, settings

from pager import Pager
from pager.backends import MemoryBackend

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture
def make(tmp_path):
    """Makes pagers on one real store, and closes them afterwards."""
    made = []

    def make(budget=2000, **options):
        made.append(Pager(budget, **{"store": tmp_path / "store"} | options))
        return made[-1]

    yield make
    for pager in made:
        pager.close()


@pytest.fixture
def memory():
    return MemoryBackend()
