import pytest

from tests.soak import Soak


@pytest.mark.slow
def test_a_short_soak(workspace):
    kills, _ = Soak(workspace.root, seed=1).run(runs=2, kills=8)
    assert kills["worker"]
