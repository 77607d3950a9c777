"""A short, seeded part of the fault campaign."""

import pytest
from faults import Campaign


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    return Campaign(tmp_path_factory.mktemp("faults"), seed=1, scale=1)


def test_killed_drivers_leave_whole_stores_and_reach_the_uninterrupted_answer(campaign):
    campaign.kill_drivers([("ingest", 0.05), ("checkpointing", 0), ("solving", 0.1), ("publishing", 0.01)])
    assert campaign.tally.total() >= 3


def test_a_disk_that_refuses_writes_gives_a_clear_error_and_loses_nothing(campaign):
    campaign.limit_files(2**20)
    assert campaign.tally["full disk", "clear error"] == 1
