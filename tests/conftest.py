import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of real data, which is kept outside the project."""
    folder = Path(os.environ.get("HDSCALE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"no real data in {folder}")
    return folder


@pytest.fixture
def starved(monkeypatch):
    """A budget so small that test-sized data are cut into many blocks, read again on each pass, and spilled."""
    from hdscale.execution import budget, runtime
    from hdscale.store import blocks

    def starve(size=2**18):
        monkeypatch.setattr(runtime, "free_memory", lambda *_: size)
        monkeypatch.setattr(budget.Budget, "require", lambda *_: None)
        monkeypatch.setattr(blocks, "_LEAST_CELLS", 64)
        monkeypatch.setattr(blocks, "_LEAST_ENTRIES", 64)

    return starve
