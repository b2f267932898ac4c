import pytest

from keepsake_ros import InputError, Memory


@pytest.mark.parametrize("policy", ["keepsake", "kcenter", "mce", "threshold"])
def test_policies_that_compare_all_pairs_refuse_a_buildings_budget(policy):
    with pytest.raises(InputError, match="at most 4096, not 65536: use keepsake_plus"):
        Memory(policy=policy, budget=65536)
