"""Short versions of the soak tests, which kill processes and damage files at random."""

import pytest

from tests.damage_soak import DamageSoak
from tests.soak import Soak
from tests.support.processes import kill_all


@pytest.mark.slow
def test_a_short_soak(workspace):
    kills, _ = Soak(workspace.root, seed=1).run(runs=2, kills=8)
    assert kills["worker"]


@pytest.mark.slow
def test_a_short_soak_with_damage(tmp_path, quick):
    soak = DamageSoak(tmp_path, seed=1)
    try:
        assert len(soak.run(faults=60)) > 10
    finally:
        kill_all(soak.root)
    assert soak.results
